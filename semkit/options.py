"""The options of the fitting functions: their names and types, and their checked, frozen form."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, TypedDict

import numpy as np
import pandas as pd

from semkit.arguments import whole_number
from semkit.errors import OptionError
from semkit.messages import listing, suggestion

type Means = "pd.Series[float] | Mapping[str, float]"


class FitOptions(TypedDict, total=False):
    """The keyword arguments of cfa(), sem() and growth(). None means the default."""

    sample_cov: pd.DataFrame | Sequence[pd.DataFrame] | Mapping[Any, pd.DataFrame] | None
    sample_mean: Means | Sequence[Means] | Mapping[Any, Means] | None
    sample_nobs: int | Sequence[int] | Mapping[Any, int] | None
    estimator: str | None
    missing: str | None
    aux: str | Sequence[str] | None
    ordered: bool | str | Sequence[str] | None
    link: str | None
    family: Mapping[str, str] | None
    integration_points: int | None
    parameterization: str | None
    group: str | None
    group_label: Sequence[Hashable] | None
    group_equal: str | Sequence[str] | None
    group_partial: str | Sequence[str] | None
    classes: int | None
    class_free: str | Sequence[str] | None
    starts: int | None
    seed: int | None
    cluster: str | None
    sampling_weights: str | None
    frequency: str | None
    likelihood: str | None
    information: str | None
    se: str | None
    meanstructure: bool | None
    fixed_x: bool | None
    conditional_x: bool | None
    std_lv: bool | None
    orthogonal: bool | None
    effect_coding: bool | str | Sequence[str] | None
    bounds: bool | str | None
    max_iter: int | None
    rotation: str | None
    rotation_args: Mapping[str, Any] | None


@dataclass(frozen=True, slots=True)
class Options:
    """Checked options. Those that are None depend on the model or the data; see estimators.py."""

    kind: str = "sem"  # cfa, sem or growth
    estimator: str | None = None
    missing: str | None = None
    aux: tuple[str, ...] = ()
    ordered: bool | tuple[str, ...] | None = None
    link: str | None = None
    family: tuple[tuple[str, str], ...] = ()  # Variables and their families
    integration_points: int | None = None
    parameterization: str | None = None
    group: str | None = None
    group_label: tuple[Hashable, ...] = ()
    group_equal: frozenset[str] = frozenset()
    group_partial: tuple[str, ...] = ()
    classes: int | None = None
    class_free: frozenset[str] | None = None
    starts: int | None = None
    seed: int | None = None
    cluster: str | None = None
    sampling_weights: str | None = None
    frequency: str | None = None
    likelihood: str | None = None
    information: str | None = None
    se: str | None = None
    meanstructure: bool | None = None
    fixed_x: bool | None = None
    conditional_x: bool | None = None
    std_lv: bool = False
    orthogonal: bool = False
    effect_coding: frozenset[str] = frozenset()
    bounds: str = "none"
    max_iter: int = 200
    rotation: str | None = None
    rotation_args: Mapping[str, Any] | None = None  # Checked in exploratory/methods.py
    # What the estimator stands for, besides `se` and `information`:
    discrepancy: str = "normal"
    test: str = "standard"

    @property
    def has_efficient_weights(self) -> bool:
        return not self.discrepancy.endswith(("unweighted", "diagonal", "diagonal.nt"))

    @property
    def is_casewise(self) -> bool:
        """Whether the standard errors are summed over rows."""
        return self.information == "first.order" or self.se in ("robust.sem", "robust.huber.white")

    @property
    def assumes_normal_gamma(self) -> bool:
        """Whether the sample's moments are taken to vary as those of complete normal data do."""
        by_weights = self.discrepancy in ("normal", "generalized", "unweighted", "diagonal.nt")
        return by_weights and self.se not in ("robust.sem", "robust.huber.white")

    @property
    def needs_rows(self) -> bool:
        tests = ("satorra.bentler", "scaled.shifted", "yuan.bentler.mplus", "browne.residual.adf")
        return self.is_casewise or self.test in tests or self.discrepancy in ("full", "diagonal")


GROUP_EQUAL = (
    "loadings",
    "composite.weights",
    "intercepts",
    "means",
    "thresholds",
    "regressions",
    "residuals",
    "residual.covariances",
    "lv.variances",
    "lv.covariances",
)
SUMMARY_DATA = ("sample_cov", "sample_mean", "sample_nobs")
_Reader = Callable[[str, Any], Any]


def flag(name: str, value: Any) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise OptionError(f"{name} must be True or False, not {value!r}.")
    return bool(value)


def one_of(*choices: str, **synonyms: str) -> Callable[[str, Any], str]:
    """Return a reader of these choices, in any case. In a synonym, an underscore stands for a dot."""
    known = {choice.lower(): choice for choice in choices}
    known |= {synonym.replace("_", "."): choice for synonym, choice in synonyms.items()}

    def read(name: str, value: Any) -> str:
        if isinstance(value, str) and value.lower() in known:
            return known[value.lower()]
        raise OptionError(
            f"{name}={value!r} is not available. The choices are {listing(map(repr, choices), most=20)}. "
            f"{suggestion(str(value), choices)}".strip()
        )

    return read


def _some_of(*choices: str) -> _Reader:
    """Read one choice or a list of them; True stands for all, and False for none."""
    read_one = one_of(*choices)

    def read(name: str, value: Any) -> frozenset[str]:
        if isinstance(value, bool | np.bool_):
            return frozenset(choices if value else ())
        return frozenset(read_one(name, item) for item in _as_list(value))

    return read


def _as_list(value: Any) -> list[Any]:
    return list(value) if pd.api.types.is_list_like(value) else [value]


def _text(name: str, value: Any) -> str:
    if not isinstance(value, str):
        raise OptionError(f"{name} takes names as text, not {type(value).__name__}. Pass a name in quotes.")
    return value


def _texts(name: str, value: Any) -> tuple[str, ...]:
    return tuple(dict.fromkeys(_text(name, item) for item in _as_list(value)))


def _labels(name: str, value: Any) -> tuple[Hashable, ...]:
    labels = tuple(_as_list(value))
    if len(set(map(str, labels))) < len(labels):
        raise OptionError(f"{name} names a group twice. List each once.")
    return labels


def _settings(name: str, value: Any) -> dict[str, Any]:
    if not isinstance(value, Mapping):
        raise OptionError(f"{name} takes a dict of settings, not {type(value).__name__}.")
    return {key: _plain(item) for key, item in value.items()}


def _plain(value: Any) -> Any:
    """Copy into dicts, lists and None, which can be compared and saved."""
    if isinstance(value, pd.DataFrame):
        value = value.rename(index=str, columns=str).to_dict("split")
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    if pd.api.types.is_list_like(value):
        return [_plain(item) for item in (value.tolist() if isinstance(value, np.ndarray) else value)]
    return None if pd.isna(value) else value


def _ordered(name: str, value: Any) -> bool | tuple[str, ...]:
    return bool(value) if isinstance(value, bool | np.bool_) else _texts(name, value)


def _families(name: str, value: Any) -> tuple[tuple[str, str], ...]:
    if not isinstance(value, Mapping):
        raise OptionError(f"{name} maps columns to families, as in {name}={{'visits': 'poisson'}}.")
    read = one_of(
        "normal", "ordinal", "guessing", "partial_credit", "nominal", "poisson", "negative_binomial"
    )
    return tuple((_text(name, column), read(name, kind)) for column, kind in value.items())


def _errors(name: str, value: Any) -> str:
    if str(value).lower() in ("boot", "bootstrap"):
        raise OptionError(
            f"{name}={value!r} is not an option here. Fit without it, then call fit.bootstrap()."
        )
    return one_of("standard", "robust", "robust.sem", "robust.huber.white", "none")(name, value)


def _points(name: str, value: Any) -> int:
    if not 3 <= whole_number(name, value) <= 200:
        raise OptionError(f"{name} must be from 3 to 200, not {value!r}.")
    return int(value)


def _bounds(name: str, value: Any) -> str:
    if isinstance(value, bool | np.bool_):
        return "wide" if value else "none"
    return one_of("none", "standard", "wide", "pos.var", "pos.ov.var", "pos.lv.var")(name, value)


def _group_equal(name: str, value: Any) -> frozenset[str]:
    return frozenset(one_of(*GROUP_EQUAL, "all")(name, item) for item in _as_list(value))


_READERS: dict[str, _Reader] = {
    "estimator": one_of(
        *["ML", "MLR", "MLM", "MLMV", "MLF", "GLS", "WLS", "ULS", "DWLS", "WLSM", "WLSMV", "ULSM", "ULSMV"],
        "MML",
    ),
    "missing": one_of("fiml", "pairwise", "listwise", ml="fiml", ml_x="fiml", fiml_x="fiml", direct="fiml"),
    "aux": _texts,
    "ordered": _ordered,
    "link": one_of("logit", "probit"),
    "family": _families,
    "integration_points": _points,
    "parameterization": one_of("delta", "theta"),
    "group": _text,
    "group_label": _labels,
    "group_equal": _group_equal,
    "group_partial": _texts,
    "classes": whole_number,
    "class_free": _group_equal,
    "starts": whole_number,
    "seed": partial(whole_number, least=0),
    "cluster": _text,
    "sampling_weights": _text,
    "frequency": _text,
    "likelihood": one_of("normal", "wishart"),
    "information": one_of("expected", "observed", "first.order"),
    "se": _errors,
    "meanstructure": flag,
    "fixed_x": flag,
    "conditional_x": flag,
    "std_lv": flag,
    "orthogonal": flag,
    "effect_coding": _some_of("loadings", "intercepts"),
    "bounds": _bounds,
    "max_iter": whole_number,
    "rotation": _text,
    "rotation_args": _settings,
}


def read_options(kind: str, given: Mapping[str, Any]) -> Options:
    """Check what the user passed. Nothing is ignored: an option is used or refused."""
    values: dict[str, Any] = {}
    for name, value in given.items():
        if name not in _READERS and name not in SUMMARY_DATA:
            known = [*_READERS, *SUMMARY_DATA]
            advice = suggestion(name, known, f"The options are {listing(sorted(known), most=len(known))}.")
            raise OptionError(f"There is no option {name!r}. {advice}")
        if name in _READERS and value is not None:
            values[name] = _READERS[name](name, value)
    options = Options(kind, **values)
    if options.std_lv and "loadings" in options.effect_coding:
        raise OptionError("std_lv=True and effect_coding both set the factors' scales. Choose one.")
    return options
