"""The options of a saved fit, under the names of the fitting functions' keywords."""

from collections.abc import Iterable, Mapping
from dataclasses import fields
from typing import Any

from semkit.options import Options, read_options
from semkit.saving.values import Part, read_tagged, tagged

_NAMES = tuple(field.name for field in fields(Options))
_SETS = ("group_equal", "class_free", "effect_coding")


def describe_options(options: Options, names: Iterable[str] = _NAMES) -> Part:
    return {name: _described(name, getattr(options, name)) for name in names}


def describe_given(kind: str, given: Mapping[str, Any]) -> Part:
    """The options that the user passed. Data that came among them are none."""
    stated = {name: value for name, value in given.items() if name in _NAMES and value is not None}
    return describe_options(read_options(kind, stated), sorted(stated))


def _described(name: str, value: Any) -> Any:
    if isinstance(value, frozenset):
        return sorted(value)
    if name == "family":
        return dict(value)
    return tagged(list(value) if isinstance(value, tuple) else value)


def restore_given(part: Part) -> dict[str, Any]:
    return {name: value if name == "family" else read_tagged(value) for name, value in part.items()}


def restore_options(part: Part) -> Options:
    """An option that is newer than the file has its default."""
    values = restore_given(part)
    values["family"] = list(values["family"].items())
    lists = {name: value for name, value in values.items() if isinstance(value, list)}
    values |= {name: (frozenset if name in _SETS else tuple)(x) for name, x in lists.items()}
    return Options(**values)
