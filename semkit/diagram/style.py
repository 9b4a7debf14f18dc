"""The options of a diagram: their names and types, and their checked, frozen form."""

from collections.abc import Callable, Collection, Hashable, Mapping
from dataclasses import dataclass, field
from functools import partial
from numbers import Integral
from typing import Any, Literal, TypedDict

from semkit.arguments import number, require_known, whole_number
from semkit.errors import OptionError
from semkit.messages import listing, suggestion
from semkit.options import flag, one_of


class DiagramOptions(TypedDict, total=False):
    """The keyword arguments of diagram(). None means the default; docs/diagrams.md describes each."""

    show: Literal["estimates", "standardized", "labels", "none"] | None
    stars: bool | None
    uncertainty: Literal["se", "ci"] | None
    level: float | None  # A confidence level; or 1 or 2, to draw that level of the model alone
    group: Hashable | None
    latent_class: int | None
    digits: int | None
    names: Mapping[str, str] | None
    residuals: bool | None
    variances: bool | None
    covariances: bool | None
    means: bool | None
    thresholds: bool | None
    measurement: bool | None
    caption: bool | None
    direction: Literal["right", "down", "left", "up"] | None
    font: str | None
    font_size: float | None
    spacing: float | None
    pin: Mapping[str, tuple[float, float]] | None


@dataclass(frozen=True, slots=True)
class Style:
    """Checked options. Where one is None, the model decides."""

    show: str
    stars: bool = False
    uncertainty: str | None = None
    level: float = 0.95
    digits: int = 2
    names: Mapping[str, str] = field(default_factory=dict)
    residuals: bool = True
    variances: bool | None = None
    covariances: bool | None = None
    means: bool | None = None
    thresholds: bool = False
    measurement: bool = True
    caption: bool = True
    direction: str | None = None
    font: str = "DejaVu Sans"  # It comes with matplotlib, so every machine makes the same layout.
    font_size: float = 10.0
    spacing: float = 1.0
    pin: Mapping[str, complex] = field(default_factory=dict)
    only: Mapping[str, Hashable] = field(default_factory=dict)  # The group, level or class to draw

    @property
    def label_size(self) -> float:
        return 0.85 * self.font_size


_Reader = Callable[[str, Any], Any]
_FARTHEST_PIN = 10_000


def _text(name: str, value: Any) -> str:
    if not isinstance(value, str):
        raise OptionError(f"{name} must be text, not {value!r}.")
    return value


def _point(name: str, value: Any) -> complex:
    if not isinstance(value, tuple | list) or len(value) != 2:
        raise OptionError(f"{name} must be a pair (x, y) in points, not {value!r}.")
    return complex(*(number(f"Each part of {name}", x, -_FARTHEST_PIN, _FARTHEST_PIN) for x in value))


def _by_variable(read_one: _Reader) -> _Reader:
    def read(name: str, value: Any) -> dict[str, Any]:
        if not isinstance(value, Mapping):
            raise OptionError(f"{name} must be a dict with variables as keys, not {value!r}.")
        return {key: read_one(f"{name}[{key!r}]", item) for key, item in value.items()}

    return read


_READERS: dict[str, _Reader] = {
    "show": one_of("estimates", "standardized", "labels", "none"),
    "stars": flag,
    "uncertainty": one_of("se", "ci"),
    "level": partial(number, least=0.5, most=0.9999),
    "digits": partial(whole_number, least=0, most=8),
    "names": _by_variable(_text),
    "residuals": flag,
    "variances": flag,
    "covariances": flag,
    "means": flag,
    "thresholds": flag,
    "measurement": flag,
    "caption": flag,
    "direction": one_of("right", "down", "left", "up"),
    "font": _text,
    "font_size": partial(number, least=4, most=48),
    "spacing": partial(number, least=0.5, most=5),
    "pin": _by_variable(_point),
}
_PARTS = ("group", "latent_class")


def read_style(given: Mapping[str, Any], *, fitted: bool) -> Style:
    """Check what the user passed. Nothing is ignored: an option is used or refused."""
    values: dict[str, Any] = {"show": "estimates" if fitted else "labels", "only": {}}
    require_known(given, [*_READERS, *_PARTS], "A diagram")
    for name, value in given.items():
        # No confidence level is 1 or 2.
        is_part = name in _PARTS or (name == "level" and isinstance(value, Integral) and value in (1, 2))
        if value is not None and is_part:
            values["only"][name] = value
        elif value is not None:
            values[name] = _READERS[name](name, value)
    style = Style(**values)
    _refuse_contradictions(style, values.keys(), fitted)
    return style


def _refuse_contradictions(style: Style, given: Collection[str], fitted: bool) -> None:
    numeric = style.show in ("estimates", "standardized")
    if numeric and not fitted:
        raise OptionError(f"show={style.show!r} needs a fitted model. Fit it, then call fit.diagram().")
    for name in ("stars", "uncertainty", "thresholds"):
        if getattr(style, name) and not numeric:
            remedy = "Use show='estimates'." if fitted else "Fit the model, then call fit.diagram()."
            raise OptionError(f"{name} goes with estimates, but show={style.show!r} has none. {remedy}")
    if "digits" in given and not numeric:
        raise OptionError(f"digits rounds estimates, but show={style.show!r} has none. Remove it.")
    if "level" in given and style.uncertainty != "ci":
        raise OptionError("level is that of the intervals, which are not shown. Add uncertainty='ci'.")


def require_variables(option: str, named: Collection[str], variables: Collection[str]) -> None:
    """Raise OptionError if `names` or `pin` has a key that is not among the variables."""
    for name in named:
        if name not in variables:
            advice = suggestion(str(name), variables, f"The variables are {listing(variables)}.")
            raise OptionError(f"{option} has {name!r}, which is not in the diagram. {advice}")
