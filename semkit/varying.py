"""What data() changes in preparing a fit: the methods on offer, the sample, and the table's values."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import networkx as nx

from semkit.data.definitions import Use, column_mean
from semkit.data.sample import Sample
from semkit.errors import ModelError, OptionError
from semkit.estimators import Facts, resolve
from semkit.graph.blocks import Block
from semkit.graph.paths import arrow
from semkit.graph.table import ParameterTable
from semkit.messages import Problem
from semkit.options import Options
from semkit.syntax.statements import Setting, spelled

AT_THE_MEANS = Problem(
    "data() gives each row its own parameters. Their estimates, the standardized values, R-square and the "
    "implied moments are shown at the means of those columns.",
    serious=False,
)


def uses_in(blocks: Sequence[Block]) -> list[Use]:
    """Return the model's data() modifiers, or raise ModelError for one that can have no meaning."""
    return [use for number, block in enumerate(blocks) for use in _uses(block, number)]


def _uses(block: Block, number: int) -> Iterator[Use]:
    stated = [(s, setting, setting.data) for s, setting in block.stated if setting.data]
    if not stated:
        return
    paths: nx.DiGraph[str] = nx.DiGraph()
    paths.add_nodes_from(block.graph)
    paths.add_edges_from((a, b) for a, b, edge in block.graph.edges(data=True) if edge["op"] != "~~")
    for s, setting, source in stated:
        place = f"Model line {s.line}: {spelled(s.lhs, s.op, s.rhs)} is read from {source}"
        if setting != Setting(data=source):
            raise ModelError(f"{place}, so it takes no label, start or bound. Keep data() alone.")
        if block.roles.composites:
            raise ModelError(f"{place}, which does not go with composites (<~). Use factors (=~).")
        ends = (s.lhs, s.rhs) if s.op == "~~" else (arrow(s.lhs, s.op, s.rhs)[1],)
        reached = ({end, *nx.descendants(paths, end)} for end in ends)
        reach = tuple(tuple(name for name in block.roles.observed if name in names) for names in reached)
        yield Use(source, number, s.line, reach)


def resolve_varying(options: Options, facts: Facts, has_covariates: bool) -> Options:
    """Resolve the options as for full-information ML, which also works row by row."""
    refused = {
        "ordinal variables": (facts.ordinal, "Give them shared times, as numbers."),
        f"estimator={options.estimator!r}": (
            options.estimator not in (None, "ML", "MLR", "MLF"),
            "Choose ML, MLR or MLF.",
        ),
        "missing='pairwise'": (options.missing == "pairwise", "Use 'fiml' or 'listwise'."),
        "likelihood='wishart'": (options.likelihood == "wishart", "Remove it."),
        "conditional_x=True": (options.conditional_x, "Remove it: logl is conditional on fixed covariates."),
        # It would average over covariates as if they were unrelated to the times.
        "information='expected' and covariates": (
            options.information == "expected" and has_covariates,
            "Leave it out, for the observed information.",
        ),
    }
    for what, (applies, remedy) in refused.items():
        if applies:
            raise OptionError(
                f"data() gives each row its own moments, so it does not go with {what}. {remedy}"
            )
    resolved = resolve(replace(options, missing="fiml"), facts._replace(states_means="data() models means"))
    return replace(
        resolved, missing=options.missing or ("fiml" if facts.gaps else None), discrepancy="varying"
    )


def at_column_means(table: ParameterTable, sample: Sample) -> ParameterTable:
    """Fix each data() parameter at its block's mean of the column, which is where results show it."""
    _refuse_ties(table)
    rows = (
        row._replace(value=column_mean(sample.cases[row.block], row.data), label=f"data({row.data})")
        if row.data
        else row
        for row in table.rows
    )
    return replace(table, rows=tuple(rows))


def _refuse_ties(table: ParameterTable) -> None:
    """A tie would fix the other parameter at one value, and not at each row's."""
    for row, leader in enumerate(table.leaders):
        if bool(table.rows[row].data) != bool(table.rows[leader].data):
            raise ModelError(
                f"{table.name(leader)} and {table.name(row)} are held equal, but only one is read by data(). "
                "Use data() for both, or remove the equal() or group_equal that ties them."
            )
