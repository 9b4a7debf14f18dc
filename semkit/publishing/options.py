"""The options of a table: their names and types, and their checked, frozen form."""

from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, TypedDict

from semkit.arguments import is_whole, require_known
from semkit.errors import OptionError
from semkit.messages import suggestion
from semkit.results.tables import require_level


class TableOptions(TypedDict, total=False):
    """The keyword arguments of table(). None means the default; docs/publishing.md describes each."""

    title: str | None
    number: int | str | None
    note: str | None
    digits: int | None
    level: float | None
    names: Mapping[Any, str] | None


@dataclass(frozen=True, slots=True)
class Look:
    title: str | None = None
    number: int | str = ""
    note: str = ""
    digits: int = 2
    level: float | None = None
    names: Mapping[Any, str] = field(default_factory=dict)

    def name(self, label: Hashable) -> str:
        return self.names.get(label, str(label))

    def require_names(self, known: Iterable[Hashable]) -> None:
        labels = set(known)
        for name in (name for name in self.names if name not in labels):
            advice = suggestion(str(name), map(str, labels), "Remove it.")
            raise OptionError(f"names has {name!r}, which is not in this table. {advice}")


def read_look(given: Mapping[str, Any]) -> Look:
    require_known(given, TableOptions.__annotations__, "A table")
    look = Look(**{name: value for name, value in given.items() if value is not None})
    is_labels = isinstance(look.names, Mapping) and all(isinstance(x, str) for x in look.names.values())
    rules = {
        "title": (isinstance(look.title, str | None), "text"),
        "note": (isinstance(look.note, str), "text"),
        "number": (isinstance(look.number, str) or is_whole(look.number), "a whole number, or text as 'S1'"),
        "digits": (is_whole(look.digits) and 0 <= look.digits <= 10, "a whole number from 0 to 10"),
        "names": (is_labels, "a mapping from names to the text to show, such as {'x1': 'Cubes'}"),
    }
    for name, (holds, wanted) in rules.items():
        if not holds:
            raise OptionError(f"{name} must be {wanted}, not {given[name]!r}.")
    if look.level is not None:
        require_level(look.level)
    return look
