"""Checks on what the user passes to a template."""

import math
from collections.abc import Iterable, Mapping, Sequence, Set
from numbers import Real
from typing import Any

from semkit.errors import OptionError
from semkit.messages import counted, listing


def as_list(option: str, value: Any) -> list[Any]:
    """Read one item or several. Their order matters, so a set will not do."""
    if isinstance(value, Set | Mapping):
        raise OptionError(f"{option} must be a list, not a {type(value).__name__}. Pass it in order.")
    return list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]


def names(option: str, value: Any, least: int = 0) -> list[str]:
    found = as_list(option, value)
    for name in found:
        if not isinstance(name, str):
            raise OptionError(f"{option} takes column names as text, not {name!r}.")
        if "`" in name or name.splitlines() != [name]:
            raise OptionError(
                f"{option} has {name!r}, but model text cannot spell a name that is empty or holds a "
                "backtick or a line break. Rename the column."
            )
    if len(found) < least:
        raise OptionError(f"{option} names {counted(len(found), 'column')}. Give at least {least}.")
    return found


def finite_numbers(option: str, value: Any) -> list[float]:
    found = as_list(option, value)
    for number in found:
        if isinstance(number, bool) or not isinstance(number, Real) or not math.isfinite(number):
            raise OptionError(f"{option} takes finite numbers, not {number!r}.")
    return [float(number) for number in found]


def rising(option: str, value: Any) -> list[float]:
    found = finite_numbers(option, value)
    if found != sorted(set(found)):
        raise OptionError(
            f"{option} must rise, but they are {listing(f'{x:g}' for x in found)}. Put them in order."
        )
    return found


def one_for_each_wave(option: str, items: Sequence[object], waves: int) -> None:
    if len(items) != waves:
        raise OptionError(f"{option} has {counted(len(items), 'item')} for {waves} waves. Give one for each.")


def processes_of(value: Any, least_processes: int, least_waves: int) -> dict[str, list[str]]:
    """Read a mapping from each process's name to its columns, wave by wave."""
    if not isinstance(value, Mapping) or len(value) < least_processes:
        raise OptionError(
            f"processes must map at least {counted(least_processes, 'name')} to columns, as in "
            "{'x': ['x1', 'x2', 'x3'], 'y': ['y1', 'y2', 'y3']}."
        )
    found = {
        key: names(f"processes[{key!r}]", value[key], least_waves) for key in names("processes", list(value))
    }
    for key, columns in found.items():
        one_for_each_wave(f"processes[{key!r}]", columns, len(next(iter(found.values()))))
    return found
