"""The options of the fitting functions: their names and types, and their checked, frozen form."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any, TypedDict

import numpy as np
import pandas as pd

from semkit.errors import OptionError
from semkit.messages import listing, suggestion


class FitOptions(TypedDict, total=False):
    """The keyword arguments of cfa(), sem() and growth(). None means the default."""

    sample_cov: pd.DataFrame | None
    sample_mean: "pd.Series[float] | Mapping[str, float] | None"
    sample_nobs: int | None
    estimator: str | None
    missing: str | None
    likelihood: str | None
    information: str | None
    se: str | None
    meanstructure: bool | None
    fixed_x: bool | None
    std_lv: bool | None
    orthogonal: bool | None
    effect_coding: bool | str | Sequence[str] | None
    max_iter: int | None


@dataclass(frozen=True, slots=True)
class Options:
    """Checked options. Those that are None depend on the model or the data, and are filled in later."""

    kind: str = "sem"  # cfa, sem or growth
    estimator: str = "ML"
    missing: str | None = None
    likelihood: str = "normal"
    information: str = "expected"
    se: str = "standard"
    meanstructure: bool | None = None
    fixed_x: bool = True
    std_lv: bool = False
    orthogonal: bool = False
    effect_coding: frozenset[str] = frozenset()
    max_iter: int = 200


SUMMARY_DATA = ("sample_cov", "sample_mean", "sample_nobs")
_Reader = Callable[[str, Any], Any]


def _flag(name: str, value: Any) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise OptionError(f"{name} must be True or False, not {value!r}.")
    return bool(value)


def _count(name: str, value: Any) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < 1:
        raise OptionError(f"{name} must be a whole number of at least 1, not {value!r}.")
    return int(value)


def _one_of(*choices: str, **synonyms: str) -> _Reader:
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
    read_one = _one_of(*choices)

    def read(name: str, value: Any) -> frozenset[str]:
        if isinstance(value, bool | np.bool_):
            return frozenset(choices if value else ())
        return frozenset(read_one(name, item) for item in _as_list(value))

    return read


def _as_list(value: Any) -> list[Any]:
    return list(value) if pd.api.types.is_list_like(value) else [value]


_READERS: dict[str, _Reader] = {
    "estimator": _one_of("ML"),
    "missing": _one_of("listwise"),
    "likelihood": _one_of("normal", "wishart"),
    "information": _one_of("expected", "observed"),
    "se": _one_of("standard", "none"),
    "meanstructure": _flag,
    "fixed_x": _flag,
    "std_lv": _flag,
    "orthogonal": _flag,
    "effect_coding": _some_of("loadings", "intercepts"),
    "max_iter": _count,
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
