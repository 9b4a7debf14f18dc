"""Model text, line by line, with the user's names kept apart from those that a template makes up."""

from collections import Counter
from collections.abc import Iterable
from unicodedata import normalize

from semkit.errors import OptionError
from semkit.syntax.printer import quoted
from semkit.templates.arguments import names

WIDTH = 94  # With an indent and a plus sign, lines stay within 100 characters.


class Text:
    """Names go in through columns() and new(), and come out as model text must spell them."""

    def __init__(self, heading: str, call: str, prefix: str) -> None:
        self._prefix = names("prefix", [prefix])[0] if prefix != "" else ""
        self._lines = [f"# {heading}", f"# Fit with semkit.{call}."]
        self._columns: list[str] = []
        self._made: list[str] = []
        self._comment = ""

    def columns(self, columns: Iterable[str]) -> list[str]:
        columns = list(columns)
        self._columns += columns
        return [quoted(name) for name in columns]

    def new(self, name: str, process: str = "") -> str:
        """Make up a factor or a label."""
        self._made.append(self._prefix + name + (f"_{process}" if process else ""))
        return quoted(self._made[-1])

    def section(self, comment: str) -> None:
        """The comment shows only if a line follows it."""
        self._comment = comment

    def line(self, line: str) -> None:
        if self._comment:
            self._lines += ["", f"# {self._comment}"]
        self._lines.append(line)
        self._comment = ""

    def relate(self, left: str | Iterable[str], op: str, terms: Iterable[str]) -> None:
        """Write nothing if a side is empty."""
        left, right = left if isinstance(left, str) else " + ".join(left), list(terms)
        if left and right:
            self.line(_filled([f"{left} {op} {right[0]}", *right[1:]], " + ", " +\n    "))

    def several(self, statements: Iterable[str]) -> None:
        """Put short statements side by side."""
        if line := _filled(statements, "; ", "\n"):
            self.line(line)

    def variances(self, variables: Iterable[str], modifier: str = "") -> None:
        self.several(f"{name} ~~ {modified(modifier, name)}" for name in variables)

    def covariances(self, variables: list[str], modifier: str = "") -> None:
        for i, name in enumerate(variables):
            self.relate(name, "~~", (modified(modifier, other) for other in variables[i + 1 :]))

    def finished(self) -> str:
        columns, made = (Counter(normalize("NFC", x) for x in some) for some in (self._columns, self._made))
        for name, count in columns.items():
            if count > 1:
                raise OptionError(f"The column {name} is named more than once. Give each column one role.")
            if name in made:
                raise OptionError(
                    f"The column {name} has the name of one of the template's factors or labels. "
                    "Rename it, or pass prefix='my_' to rename those."
                )
        for name, count in made.items():
            if count > 1:
                raise OptionError(f"Two factors or labels would both be named {name}. Rename a process.")
        return "\n".join(self._lines) + "\n"


def _filled(pieces: Iterable[str], joint: str, line_break: str) -> str:
    lines: list[str] = []
    for piece in pieces:
        if lines and len(lines[-1] + joint + piece) <= WIDTH:
            lines[-1] += joint + piece
        else:
            lines.append(piece)
    return line_break.join(lines)


def modified(modifier: str, name: str) -> str:
    return f"{modifier}*{name}" if modifier else name


def number(value: float) -> str:
    """Fifteen digits hide rounding, as in 0.1 squared; adding zero turns -0 into 0."""
    return f"{value + 0.0:.15g}"
