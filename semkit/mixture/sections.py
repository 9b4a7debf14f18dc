"""A mixture's summary: the search, the classes' sizes, and their parameters side by side."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from semkit.algebra.dense import Array
from semkit.data.design import label_text
from semkit.graph.table import Parameter
from semkit.marginal.analysis import MarginalAnalysis
from semkit.messages import Section
from semkit.mixture.blocks import is_membership
from semkit.mixture.items import item_probabilities
from semkit.mixture.search import Tally
from semkit.mixture.structure import covariance_structures, membership_predictors, shared_keys
from semkit.results import tables
from semkit.results.formats import count, number, probability, rounded
from semkit.results.matrices import r_squared
from semkit.results.parameter_sections import TITLES, formula_sections, is_shown, kind_sections, kind_shown

_Rows = list[tuple[Parameter, Any]]  # Each with its row of estimates()
LEVEL = 0.95


def search_rows(tally: Tally, entropy: float) -> Iterator[tuple[str, str]]:
    yield "Random starts", count(tally.starts)
    yield "  Run to a maximum", count(len(tally.logliks))
    yield "  Reached the best", count(tally.reached)
    if lower := sorted({round(x, 1) for x in tally.logliks[tally.reached :]}, reverse=True)[:3]:
        yield "  Next best log-likelihoods", ", ".join(f"{x:.1f}" for x in lower)
    if tally.spikes:
        yield "  Rejected as spikes", count(tally.spikes)
    yield "Relative entropy (1 is perfect separation)", rounded(entropy)


def size_section(shares: Array, assignments: Array, total: float) -> Section:
    """`assignments` (C, C) are the expected rows in each class, by the most probable class."""
    assigned = assignments.sum(1)
    certainty = assignments.diagonal() / np.where(assigned > 0, assigned, np.nan)
    rows = [
        (f"Class {t + 1}", rounded(share), f"{share * total:.1f}", count(round(size)), rounded(mean))
        for t, (share, size, mean) in enumerate(zip(shares, assigned, certainty, strict=True))
    ]
    return Section("Classes", rows, ("Share", "Rows", "Assigned", "Mean posterior"))


def class_sections(analysis: MarginalAnalysis) -> Iterator[Section]:
    """The parameters, with what the classes share shown only once."""
    table, classes = analysis.table, range(len(analysis.table.roles))
    rows, formulas = shown_rows(analysis)
    header = [f"Class {t + 1}" for t in classes]
    if len(classes) > 1 and (structures := list(covariance_structures(table))):
        yield Section("Structure within the classes", structures)
    if analysis.sample.categories:
        yield item_section(analysis, header)
    membership = [(row, result) for row, result in rows if is_membership(row.lhs) and not row.block]
    if membership_predictors(table) or any(row.label for row, _ in membership):
        yield _membership_section(membership)
    paths = [row for row, _ in rows if row.op in ("=~", "~") and not is_membership(row.lhs)]
    plain = _plain_items(analysis, paths)
    rows = [(r, result) for r, result in rows if not is_membership(r.lhs) and (r.label or r.lhs not in plain)]
    shared = shared_keys(table) if len(classes) > 1 else set()
    own = [(row, result) for row, result in rows if row.key not in shared]
    explained = [r_squared(analysis, t) for t in classes] if paths else []
    dependent = [name for name in explained[0].index if not is_membership(name)] if paths else []
    if paths:
        for t in classes:
            ending = f", class {t + 1}" * (len(classes) > 1)
            yield from kind_sections([each for each in own if each[0].block == t], ending, set(dependent))
    else:
        yield from profile_sections(analysis, own, header)
    yield from _shared_sections([each for each in rows if each[0].key in shared], set(dependent))
    if dependent:
        cells = [(name, *(rounded(each[name]) for each in explained)) for name in dependent]
        yield Section("R-square", cells, header)
    yield from formula_sections(table, formulas, "")


def shown_rows(analysis: MarginalAnalysis) -> tuple[_Rows, list[Any]]:
    """Return the parameters that a summary shows, and the results of the formulas."""
    reported = tables.reported_rows(analysis.table)
    results = list(tables.estimates(analysis, LEVEL).itertuples())
    rows = [(row, result) for row, result in zip(reported, results, strict=False) if is_shown(row)]
    return rows, results[len(reported) :]


def with_error(value: float, se: float) -> str:
    return f"{number(value)} ({number(se)})" if se > 0 else number(value)


def logit_section(title: str, terms: Iterable[tuple[str, str, Any]], level: float) -> Section:
    """Each term is a class's heading, a name, and a row with the columns of estimates()."""
    lines: dict[str, list[tuple[str, ...]]] = {}
    for heading, name, row in terms:
        cells = [number(row.est), *([number(row.se), probability(row.pvalue)] if row.se > 0 else ["", ""])]
        if not name.startswith("(intercept)"):
            with np.errstate(over="ignore"):
                odds = np.exp([row.est, row.ci_lower, row.ci_upper] if row.se > 0 else [row.est])
            cells += map(number, odds)
        lines.setdefault(heading, [(heading,)]).append((f"  {name}", *cells))
    header = ("Estimate", "Std.Err", "P(>|z|)", "Odds ratio", f"{100 * level:g}% from", "to")
    return Section(title, [line for each in lines.values() for line in each], header)


def _labelled(name: str, result: Any) -> str:
    return f"{name} ({result.label})" if result.label else name


def _membership_section(rows: _Rows) -> Section:
    terms = [
        (
            row.lhs.capitalize().replace("[", " ").rstrip("]"),
            _labelled(row.rhs or "(intercept)", result),
            result,
        )
        for row, result in sorted(rows, key=lambda each: each[0].op != "~1")
    ]
    return logit_section("Membership, as logits against class 1", terms, LEVEL)


def _plain_items(analysis: MarginalAnalysis, paths: Sequence[Parameter]) -> set[str]:
    """The table's names for the categorical items whose probabilities say all about them."""
    entered = {row.rhs if row.op == "=~" else row.lhs for row in paths}
    own = (
        {name, *(line.variable for line in analysis.families[name].lines(name))}
        for name in analysis.sample.categories
    )
    return {name for names in own if names.isdisjoint(entered) for name in names}


def item_section(analysis: MarginalAnalysis, header: Sequence[str]) -> Section:
    cells: dict[str, dict[str, list[str]]] = {}
    for _, item, category, chance, se in item_probabilities(analysis).itertuples(index=False):
        error = f" ({rounded(se)})" if se > 0 and 0 < round(chance, 4) < 1 else " " * 8 * (not np.isnan(se))
        cells.setdefault(item, {}).setdefault(label_text(category), []).append(rounded(chance) + error)
    rows: list[Sequence[str]] = []
    for item, by_category in cells.items():
        rows += [(item,), *((f"  {category}", *each) for category, each in by_category.items())]
    roles = analysis.table.roles[0]
    remarks = ["They are averaged over the factors."] * bool(roles.latent)
    if any(not is_membership(name) for name in roles.predictors):
        remarks.append("Covariates are at their means.")
    title = "Item probabilities" + ", with standard errors" * (analysis.covariance is not None)
    return Section(title, rows, header, remarks)


def profile_sections(analysis: MarginalAnalysis, rows: _Rows, header: Sequence[str]) -> Iterator[Section]:
    """Without paths there are no residuals, and intercepts are means, on the scale of the link."""
    linked, counts = analysis.table.roles[0].linked, analysis.families.keys() - analysis.sample.categories
    for kind in dict.fromkeys(("~1", "var", *TITLES)):
        title = "Means" if kind == "~1" else TITLES[kind]
        cells: dict[str, list[str]] = {}
        for row, result in (each for each in rows if kind_shown(each[0]) == kind):
            name = row.lhs if kind in ("~1", "var") else str(row)
            if row.lhs in counts:
                name += " (log rate)" if kind == "~1" else " (dispersion)"
            elif row.lhs in linked and kind == "~1":
                name += " (logit)"
            text = with_error(result.est, result.se) + f" [{result.label}]" * bool(result.label)
            cells.setdefault(name, [""] * len(header))[row.block] = text
        if cells:
            title += ", with standard errors" * any(result.se > 0 for _, result in rows)
            yield Section(title, [(name, *each) for name, each in cells.items()], header)


def _shared_sections(rows: _Rows, dependent: set[str]) -> Iterator[Section]:
    """A shared parameter's standardized value is shown only if the classes share that too."""
    first = {row.key: result.std_all for row, result in rows if not row.block}
    differs = {row.key for row, result in rows if abs(result.std_all - first[row.key]) > 1e-8}
    once = [(r, x._replace(std_all=np.nan) if r.key in differs else x) for r, x in rows if not r.block]
    for section in kind_sections(once, ", equal in all classes", dependent):
        lines = [(*line[:-1], "") if len(line) > 1 and line[-1] == "NA" else line for line in section.rows]
        yield section._replace(rows=lines)
