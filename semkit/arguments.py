"""Checks of the numbers and keywords that users pass to a fit and to the tools around it."""

import math
from collections.abc import Collection, Iterable
from numbers import Integral, Real
from typing import Any

from semkit.errors import OptionError
from semkit.messages import listing, suggestion


def is_whole(value: object) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool)


def whole_number(name: str, value: Any, least: int = 1, most: float = math.inf) -> int:
    if not (is_whole(value) and least <= value <= most):
        raise OptionError(f"{name} must be a whole number{_range(least, most)}, not {value!r}.")
    return int(value)


def number(name: str, value: Any, least: float = -math.inf, most: float = math.inf) -> float:
    is_finite = isinstance(value, Real) and not isinstance(value, bool) and math.isfinite(value)
    if not (is_finite and least <= value <= most):
        raise OptionError(f"{name} must be a number{_range(least, most)}, not {value!r}.")
    return float(value)


def _range(least: float, most: float) -> str:
    if most == math.inf:
        return "" if least == -math.inf else f" of at least {least:g}"
    return f" of at most {most:g}" if least == -math.inf else f" from {least:g} to {most:g}"


def require_known(given: Iterable[str], known: Collection[str], owner: str) -> None:
    """Refuse a keyword that `owner`, such as 'A table', does not take."""
    for name in given:
        if name not in known:
            advice = suggestion(name, known, f"The options are {listing(known, most=len(known))}.")
            raise OptionError(f"{owner} has no option {name!r}. {advice}")
