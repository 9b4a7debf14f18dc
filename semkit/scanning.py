"""A scan for differential item functioning: likelihood-ratio tests of one item at a time."""

from collections.abc import Iterable, Sequence

import pandas as pd

from semkit.algebra.threads import threads_for
from semkit.comparison import converged
from semkit.errors import ModelError, OptionError
from semkit.fit import Fit
from semkit.item_response.differential import ADJUSTMENTS, Scan
from semkit.item_response.scale import Scale, require_one_population
from semkit.messages import listing
from semkit.options import one_of


def dif(
    fit: Fit, *, anchors: Iterable[str] | None = None, items: Iterable[str] | None = None, adjust: str = "fdr"
) -> pd.DataFrame:
    """Test whether each item works alike in all groups, given a fit that holds the items equal.

    Without `anchors`, each item is freed in turn while all others stay equal. With them, all other items are
    freed, and each is made equal in turn. `items` are those to test. `adjust` is 'fdr' (Benjamini and
    Hochberg), 'holm' or 'bonferroni'. `signed` and `unsigned` are the mean and the mean absolute difference
    in the item's expected score, over the trait of the `group` that differs most from the reference group.
    """
    (analysis,) = converged(iter([("fit", fit)])).values()
    adjust = one_of(*ADJUSTMENTS)("adjust", adjust)
    require_one_population(analysis, "Tests of differential item functioning")
    if len(fit.groups) < 2:
        raise ModelError(
            "dif() compares groups, but the fit has none. Fit it with irt(data, group='column')."
        )
    scale = Scale.of(analysis, 0, "Tests of differential item functioning")
    scan = Scan(scale)
    if not scan.equal:
        raise ModelError(
            "dif() needs a fit whose items are equal across groups, and none is. Fit it with irt(), or with "
            "group_equal=['loadings', 'thresholds']."
        )
    held = [] if anchors is None else _among(scale.named(anchors, "anchors"), scan.equal, "anchors")
    others = [name for name in scan.equal if name not in held]
    tested = others if items is None else _among(scale.named(items, "items"), scan.equal, "items")
    if both := [name for name in tested if name in held]:
        raise OptionError(f"An anchor is not tested, but items= names {listing(both)}. Remove it from one.")
    if not tested or len(scan.equal) < 2:
        raise OptionError("dif() needs an item to test and another that stays equal across groups.")
    with threads_for(len(analysis.sample.variables)):
        return scan.table(tested, others if held else None, adjust)


def _among(names: list[str], equal: Sequence[str], option: str) -> list[str]:
    if free := [name for name in names if name not in equal]:
        raise OptionError(
            f"{option}= names {listing(free)}, which the fit does not hold equal across groups. Remove it."
        )
    return names
