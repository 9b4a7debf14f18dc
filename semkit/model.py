"""A parsed model."""

from os import PathLike
from typing import Any, Unpack

import pandas as pd

from semkit.data.files import read_model_text
from semkit.errors import ModelError, OptionError
from semkit.graph.efa import without_efa
from semkit.graph.paths import PathGraph, path_graph
from semkit.syntax.parser import parse
from semkit.syntax.printer import unparse
from semkit.syntax.statements import Setting, Statement, Syntax
lazy from semkit.diagram import Diagram, DiagramOptions, model_diagram

_COLUMNS = (
    "lhs",
    "op",
    "rhs",
    "label",
    "fixed",
    *(f for f in Setting._fields if f not in ("label", "fixed")),
)


class Model:
    """A model in lavaan's syntax, from text or from the `Path` of a file. It needs no data.

    A file is UTF-8, UTF-16 or Windows-1252 unless `encoding` names another.
    Raises ModelSyntaxError, with line, column and remedy, for text that cannot be read.
    """

    def __init__(self, text: str | PathLike[str], *, encoding: str | None = None) -> None:
        if isinstance(text, PathLike):
            text = read_model_text(text, encoding)
        elif encoding is not None:
            raise OptionError("encoding= is for the Path of a model file. Remove it.")
        if not isinstance(text, str):
            raise ModelError(f"A model is text or the Path of a file, not {type(text).__name__}.")
        if text.endswith((".txt", ".lav", ".inp")) and "~" not in text:
            raise ModelError(f"{text!r} is read as model text. For a file, pass pathlib.Path({text!r}).")
        self.syntax: Syntax = parse(text)
        if not self.syntax.statements:
            raise ModelError("The model states no parameter. Add a line such as f =~ x1 + x2 + x3.")

    @property
    def graph(self) -> PathGraph:
        """The stated paths as a new networkx.MultiDiGraph.

        Nodes are marked `latent` or `observed`. Edges run from cause to effect and carry their `op`.
        """
        return path_graph(self.syntax.statements)

    def statements(self) -> pd.DataFrame:
        """A row per stated parameter, definition or constraint. A c() modifier shows as a tuple."""
        rows = [_statement_row(statement) for statement in self.syntax.statements]
        rows += [
            {"lhs": f.lhs, "op": f.op, "rhs": f.rhs, "free": False, "line": f.line}
            for f in self.syntax.formulas
        ]
        blocks = dict.fromkeys(kind for statement in self.syntax.statements for kind, _ in statement.block)
        frame = pd.DataFrame(rows, columns=[*_COLUMNS, "efa", *blocks, "line"])
        return frame.assign(label=[row.get("label", "") for row in rows])

    def diagram(self, *, kind: str = "sem", **options: Unpack[DiagramOptions]) -> Diagram:
        """The path diagram, with the default parameters of the fitting function that `kind` names."""
        return model_diagram(without_efa(self.syntax), kind, options)

    def __str__(self) -> str:
        return unparse(self.syntax)

    def __repr__(self) -> str:
        return f"Model({str(self)!r})"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Model) and self.syntax == other.syntax

    def __hash__(self) -> int:
        return hash(self.syntax)


def _statement_row(statement: Statement) -> dict[str, Any]:
    row = {"lhs": statement.lhs, "op": statement.op, "rhs": statement.rhs, "line": statement.line}
    for field, values in zip(Setting._fields, zip(*statement.settings, strict=True), strict=True):
        if any(value is not None for value in values):
            row[field] = values[0] if len(set(values)) == 1 else values
    return row | dict(statement.block) | {"efa": statement.efa}
