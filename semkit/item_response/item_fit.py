"""The fit of single items: S-X² (Orlando and Thissen, 2000; Kang and Chen, 2008), infit and outfit."""

import math
from collections.abc import Callable, Iterator, Sequence

import numpy as np
import pandas as pd

from semkit.algebra.dense import Array
from semkit.inference.chisquare import ChiSquare
from semkit.item_response.responses import Responses
from semkit.marginal.fitted.nodes import in_chunks


def item_fit_table(group: Responses, parameters: Sequence[int], least: float) -> pd.DataFrame:
    """`parameters` counts each item's free ones. Cells are merged until each expects `least` rows."""
    whole = (group.codes >= 0).all(0)
    codes, weights = group.codes[:, whole].astype(np.intp), group.weights[whole]
    totals, size, rows = codes.sum(0), weights.sum(), []
    for own, joint, used in zip(codes, _joint_with_total(group), parameters, strict=True):
        observed = np.bincount(totals * joint.shape[1] + own, weights, joint.size).reshape(joint.shape)
        statistic, cells = _pearson(observed.astype(float), joint, least)
        test = ChiSquare(statistic if cells else math.nan, max(cells - used, 0))
        rmsea = math.sqrt(max(statistic / test.df - 1, 0) / (size - 1)) if test.df and size > 1 else math.nan
        rows.append((size, test.statistic, test.df, test.pvalue, rmsea))
    table = pd.DataFrame(rows, list(group.names), ["n", "s_x2", "df", "pvalue", "rmsea"])
    return table.assign(**_mean_squares(group))


def _joint_with_total(group: Responses) -> list[Array]:
    """Return for each item the probabilities (totals, K) of the total score together with its own."""
    top = int((group.sizes - 1).sum())
    joint = [np.zeros((top + 1, size)) for size in group.sizes]
    for at, weights in in_chunks(*group.nodes(len(group.names))):
        items = [own[:size] for own, size in zip(group.traces(at).probabilities, group.sizes, strict=True)]
        for table, own, rest in zip(joint, items, _without_each(weights[None], items), strict=True):
            for k, column in enumerate(own @ rest.T):
                table[k : k + len(column), k] += column
    return joint


def _without_each(scores: Array, items: Sequence[Array]) -> Iterator[Array]:
    """Yield the distribution (totals, Q) with all items added but the first, then all but the second, ...

    Each half shares the sum of the other, so there are p·log p additions in place of p².
    """
    if len(items) == 1:
        yield scores
        return
    left, right = items[: len(items) // 2], items[len(items) // 2 :]
    yield from _without_each(_added(scores, right), left)
    yield from _without_each(_added(scores, left), right)


def _added(scores: Array, items: Sequence[Array]) -> Array:
    """Lord and Wingersky's (1984) recursion."""
    for item in items:
        longer = np.zeros((len(scores) + len(item) - 1, scores.shape[1]))
        for k, probability in enumerate(item):
            longer[k : k + len(scores)] += probability * scores
        scores = longer
    return scores


def _pearson(observed: Array, joint: Array, least: float) -> tuple[float, int]:
    """Return X² over a table of totals by categories, and the number of its independent cells."""
    expected = joint * (observed.sum(1) / np.maximum(joint.sum(1), 1e-300))[:, None]
    # The lowest and highest totals leave no choice. Their neighbours, which rule out some categories, join
    # the nearest total that allows all.
    cells, top = np.stack([observed, expected], -1)[1:-1], joint.shape[1] - 1
    if len(cells) < 1:
        return math.nan, 0
    starts = [0, *range(top, len(cells) - top + 1)]
    rows = [row for row in np.add.reduceat(cells, starts) if row[:, 0].any()]
    # A total with too few rows for two categories joins its neighbour.
    rows = _merged(rows, lambda row: row[:, 1].sum() - row[:, 1].max(), least)
    statistic, count = 0.0, 0
    for row in rows:
        seen, due = np.array(_merged(list(row), lambda cell: cell[1], least)).T
        statistic += float(((seen - due) ** 2 / np.maximum(due, 1e-300)).sum())
        count += len(due) - 1
    return statistic, count


def _merged(parts: list[Array], size: Callable[[Array], float], least: float) -> list[Array]:
    """Add the smallest part to its smaller neighbour, until none is below `least`."""
    sizes = [size(part) for part in parts]
    while len(parts) > 1 and min(sizes) < least:
        i = sizes.index(min(sizes))
        j = min((j for j in (i - 1, i + 1) if 0 <= j < len(parts)), key=sizes.__getitem__)
        parts[j] = parts[j] + parts[i]
        sizes[j] = size(parts[j])
        del parts[i], sizes[i]
    return parts


@np.errstate(divide="ignore", invalid="ignore")
def _mean_squares(group: Responses) -> dict[str, Array]:
    """Wright and Masters's (1982) mean squares, at the EAP scores, over the rows that have the item."""
    counts, standardized, squares, variances = np.zeros((4, len(group.names)))
    for residuals, variance, weights in group.residuals():
        counts += weights.sum(1)
        standardized += (weights * residuals**2 / np.maximum(variance, 1e-300)).sum(1)
        squares += (weights * residuals**2).sum(1)
        variances += (weights * variance).sum(1)
    return {"infit": squares / variances, "outfit": standardized / counts}
