"""The rows of a table of parameters: named in words and arrows, under headings, block by block."""

from collections.abc import Collection, Iterator, Sequence
from typing import Any

import pandas as pd

from semkit.graph.table import Parameter, ParameterTable
from semkit.publishing.grid import Cell, Row, plain
from semkit.publishing.options import Look

_BLOCKS = {"group": "Group:", "level": "Level", "latent_class": "Class"}
NAMING = ("lhs", "op", "rhs", "label", *_BLOCKS)
# In their order: for an exogenous variable, for a dependent one, and where the model is not at hand
_HEADINGS = {
    "=~": ("Factor loadings",) * 3,
    "<~": ("Composite weights",) * 3,
    "~": ("Regressions",) * 3,
    "~~": ("Covariances", "Residual covariances", "Covariances and residual covariances"),
    "~1": ("Means", "Intercepts", "Means and intercepts"),
    "|": ("Thresholds",) * 3,
    "guessing": ("Guessing probabilities",) * 3,
    "dispersion": ("Dispersions",) * 3,
    "variance": ("Variances", "Residual variances", "Variances and residual variances"),
    "~*~": ("Scale factors",) * 3,
    ":=": ("Defined parameters",) * 3,
}
_RANKS = {heading: rank for rank, heading in enumerate(h for kind in _HEADINGS.values() for h in kind)}
_NAMES = {"=~": "{0} → {1}", "<~": "{1} → {0}", "~": "{1} → {0}", "~~": "{0} ↔ {1}", "|": "{0}, {1}"}
DEFINED = _HEADINGS[":="][0]


def _headings(row: Any, linked: Collection[str] = ()) -> tuple[str, ...]:
    kind = "guessing" if (row.op, row.rhs) == ("|", "g") else row.op
    if row.op == "~~" and row.lhs == row.rhs:
        kind = "dispersion" if row.lhs in linked else "variance"
    return _HEADINGS.get(kind, (kind,) * 3)


def headings_of(rows: Sequence[Parameter], table: ParameterTable) -> list[str]:
    dependent = [
        {*roles.predictors, *(name for names in roles.indicators.values() for name in names)}
        for roles in table.roles
    ]
    return [
        _headings(row, table.roles[row.block].linked)[bool({row.lhs, row.rhs} & dependent[row.block])]
        for row in rows
    ]


def parameter_name(row: Any, look: Look) -> str:
    """Return 'x → y' for a path, and the variable's name alone for its mean or variance."""
    is_own = row.op in ("~~", "~*~") and row.lhs == row.rhs
    pattern = "{0}" if is_own or row.op in ("~1", ":=") else _NAMES.get(row.op, "{0} {2} {1}")
    return pattern.format(look.name(row.lhs), look.name(row.rhs), row.op)


def block_name(row: Any, look: Look) -> str:
    labels = ((word, getattr(row, kind, None)) for kind, word in _BLOCKS.items())
    return ", ".join(f"{word} {look.name(label)}" for word, label in labels if not pd.isna(label))


def parameter_rows(
    frame: pd.DataFrame, cells: Sequence[tuple[Cell, ...]], headings: Sequence[str], look: Look
) -> Iterator[Row]:
    rows: list[Any] = list(frame[[name for name in NAMING if name in frame]].itertuples())
    if "est" not in frame:  # A ranking, such as of modification indices, keeps its order and the syntax.
        for row, values in zip(rows, cells, strict=True):
            name, block = f"{look.name(row.lhs)} {row.op} {look.name(row.rhs)}", block_name(row, look)
            yield Row((plain(f"{name.strip()} ({block})" if block else name.strip()), *values))
        return
    blocks: dict[str, dict[str, list[Row]]] = {}
    for row, values, heading in zip(rows, cells, headings or [_headings(r)[2] for r in rows], strict=True):
        label = getattr(row, "label", "")
        name = parameter_name(row, look) + (f" ({label})" if label and row.op != ":=" else "")
        listed = blocks.setdefault(block_name(row, look), {}).setdefault(heading, [])
        listed.append(Row((plain(name), *values), "item"))
    for block, kinds in blocks.items():
        if block or len(blocks) > 1:
            yield Row((plain(block or "Whole model"),), "block")
        for heading in sorted(kinds, key=lambda heading: _RANKS.get(heading, len(_RANKS))):
            yield Row((plain(heading),), "heading")
            yield from kinds[heading]
