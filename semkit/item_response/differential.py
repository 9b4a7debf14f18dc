"""Differential item functioning: refits that free an item across groups, and the size of what they find."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from semkit.algebra.dense import Array
from semkit.data.design import label_text
from semkit.errors import ConvergenceError, IdentificationError
from semkit.graph.table import Status
from semkit.inference.analysis import Analysis
from semkit.inference.likelihood_ratio import is_scaled, likelihood_ratio
from semkit.item_response.information import trait_nodes
from semkit.item_response.scale import Scale
from semkit.lisrel.mapping import parameter_map
from semkit.marginal.families import Nominal
from semkit.marginal.sample import empty_categories
from semkit.marginal.solving.descent import Descent
from semkit.marginal.solving.search import Search
from semkit.messages import listing

_COLUMNS = ["chisq", "df", "pvalue", "pvalue_adjusted", "signed", "unsigned", "group", "note"]
# Of m p-values in rising order
ADJUSTMENTS: dict[str, Callable[[Array, int], Array]] = {
    "fdr": lambda p, m: np.minimum.accumulate((p * m / np.arange(1, m + 1))[::-1])[::-1],
    "holm": lambda p, m: np.maximum.accumulate(p * np.arange(m, 0, -1)),
    "bonferroni": lambda p, m: p * m,
}


class Scan:
    """`equal` are the items that the fit holds equal across groups, in part or whole."""

    def __init__(self, scale: Scale) -> None:
        self._scale, self._fitted = scale, scale.analysis
        self._releases = {name: self._release(name) for name in scale.families}
        self.equal = [name for name, release in self._releases.items() if release]

    def _release(self, name: str) -> dict[int, int]:
        """Return new leaders for an item's rows, such that ties within a group stay.

        A parameter that other items share, such as a common slope, is not the item's to free.
        """
        table, own = self._fitted.table, self._scale.rows_of(name)
        shared = {table.leaders[i] for i in set(range(len(table.rows))) - set(own)}
        first: dict[tuple[int, int], int] = {}
        leaders = {
            i: first.setdefault((table.leaders[i], table.rows[i].block), i)
            for i in own
            if table.rows[i].status is Status.FREE and table.leaders[i] not in shared
        }
        return {i: leader for i, leader in leaders.items() if leader != table.leaders[i]}

    def table(self, tested: Sequence[str], free: Sequence[str] | None, adjust: str) -> pd.DataFrame:
        """`free` are all items but the anchors, or None if each item has all others for anchors."""
        obstacles = {name: text for name in free or tested if (text := self._empty_category(name))}
        freed = {name for name in free or () if name not in obstacles}
        base = self._refit(freed, self._fitted) if freed else self._fitted
        if not base.solution.converged:
            raise ConvergenceError(
                "The fit with all but the anchors free did not converge. Add anchors.", None
            )
        rows = [{"note": obstacles[x]} if x in obstacles else self._test(x, freed, base) for x in tested]
        table = pd.DataFrame(rows, index=list(tested), columns=_COLUMNS).fillna({"note": ""})
        ranked = table["pvalue"].dropna().sort_values()
        adjusted = np.minimum(ADJUSTMENTS[adjust](ranked.to_numpy(float), len(ranked)), 1)
        table["pvalue_adjusted"] = pd.Series(adjusted, ranked.index)
        return table if table["note"].any() else table.drop(columns="note")

    def _empty_category(self, name: str) -> str:
        sample = self._fitted.sample
        for group, cases in zip(sample.groups, sample.cases, strict=True):
            if codes := empty_categories(sample, name, [cases]):
                empty = [label_text(sample.categories[name][k]) for k in codes]
                return f"Not tested, since nobody in group {group} answered {listing(empty, 'or')}."
        return ""

    def _test(self, name: str, freed: set[str], base: Analysis) -> dict[str, Any]:
        try:
            other = self._refit(freed ^ {name}, base)
        except IdentificationError:
            return {"note": "With this item free, the model is not identified."}
        if not other.solution.converged:
            return {"note": "The refit did not converge."}
        loose, tight = (base, other) if name in freed else (other, base)
        test, _, note = likelihood_ratio(loose, tight, is_scaled(base))
        known = {problem.text for problem in self._fitted.problems}
        notes = [note, *(x.text for x in loose.solution_problems() if x.serious and x.text not in known)]
        cells = {"chisq": test.statistic, "df": test.df, "pvalue": test.pvalue}
        return cells | _effect(loose, name) | {"note": " ".join(notes).strip()}

    def _refit(self, freed: Collection[str], near: Analysis) -> Analysis:
        """Only the parameter map changes, so the rows, the plans and the level of the rule are reused."""
        solution = self._scale.solution
        structure, leaders = solution.structure, {i: x for y in freed for i, x in self._releases[y].items()}
        table = replace(
            structure.table, leaders=tuple(leaders.get(i, x) for i, x in enumerate(structure.table.leaders))
        )
        mapping = parameter_map(table, structure.layout)
        mapping = replace(mapping, offset=np.where(mapping.varies, mapping.offset, structure.map.offset))
        objective = replace(solution.objective, structure=replace(structure, table=table, map=mapping))
        values = near.state.values.ravel()[mapping.cells]
        start = objective(np.where(mapping.owners < 0, 0.0, values[mapping.owners]))
        found = Search(start, near.options.max_iter).finished(Descent(start, start.steering.matrix))
        return replace(self._fitted, solution=found)


def _effect(analysis: Analysis, name: str) -> dict[str, Any]:
    """Compare each group's expected score with the reference group's, over its own traits.

    A nominal item has no score. Its `unsigned` is the share of answers that would have to change.
    """
    reference, *others = (Scale.of(analysis, g, "Effect sizes") for g in range(len(analysis.sample.groups)))
    effects: list[dict[str, Any]] = []
    for scale in others:
        refinement = 8.0 if len(scale.traits) == 1 else 1.0  # An absolute value has kinks.
        traits, weights = trait_nodes(scale, refinement)
        gaps = scale.items[name].probabilities(traits) - reference.items[name].probabilities(traits)
        if isinstance(scale.families[name], Nominal):
            signed, unsigned = np.nan, weights @ np.abs(gaps).sum(1) / 2
        else:
            scores = gaps @ np.arange(gaps.shape[1])
            signed, unsigned = float(weights @ scores), weights @ np.abs(scores)
        effects.append({"signed": signed, "unsigned": unsigned, "group": analysis.sample.groups[scale.block]})
    return max(effects, key=lambda effect: effect["unsigned"])
