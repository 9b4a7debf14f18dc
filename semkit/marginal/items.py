"""Item parameters in the conventions of item response theory."""

from collections.abc import Iterator

import pandas as pd

from semkit.marginal.analysis import MarginalAnalysis
from semkit.marginal.families import Nominal, thresholds_of
from semkit.syntax.statements import Key


def item_table(analysis: MarginalAnalysis, block: int) -> pd.DataFrame:
    """A row per categorical item: logit = a·θ + d, and for one trait b = -d/a."""
    layout, roles = analysis.solution.structure.layout, analysis.table.roles[block]
    values: dict[Key, float] = dict(zip(layout.slots, analysis.state.values[block].tolist(), strict=True))
    traits = [f for f, names in roles.indicators.items() if not roles.linked.keys().isdisjoint(names)]
    most = max((family.categories for family in analysis.families.values()), default=0)

    def cells(name: str) -> Iterator[tuple[str, float]]:
        family = analysis.families[name]
        if isinstance(family, Nominal):
            for k, line in enumerate(family.lines(name), start=1):
                for f in traits:
                    yield f"a{k}" + f"_{f}" * (len(traits) > 1), values.get((f, "=~", line.variable), 0.0)
                yield f"d{k}", values[line.variable, "~1", ""]
            return
        slopes = {f: values.get((f, "=~", name), 0.0) for f in traits}
        yield from (("a" + f"_{f}" * (len(traits) > 1), slope) for f, slope in slopes.items())
        own = [slope for slope in slopes.values() if slope]
        for k, key in enumerate(thresholds_of(name, family.categories - 1), start=1):
            yield "d" + str(k) * (most > 2), -values[key]
            if len(own) == 1:
                yield "b" + str(k) * (most > 2), values[key] / own[0]
        if (name, "|", "g") in values:
            yield "g", values[name, "|", "g"]

    table = pd.DataFrame.from_dict({name: dict(cells(name)) for name in analysis.sample.categories}, "index")
    return table[sorted(table.columns, key=lambda column: "adbg".index(column[0]))]
