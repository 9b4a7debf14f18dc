"""Whether the items share factors at all, and how many: KMO, Bartlett's test and parallel analysis."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Unpack

import numpy as np
import pandas as pd
lazy from matplotlib.figure import Figure

from semkit.algebra.dense import Array, correlation, diagonal, inverse, log_determinant, plus_diagonal
from semkit.algebra.threads import threads_for
from semkit.arguments import number, whole_number
from semkit.data.columns import Columns
from semkit.data.files import DataLike
from semkit.data.sample import Sample
from semkit.errors import DataError
from semkit.exploratory.items import SampleOptions, has_plain_moments, read_sample, sample_of
from semkit.inference.chisquare import ChiSquare
from semkit.messages import counted
from semkit.options import one_of
from semkit.results.formats import probability
from semkit.tasks import read_seed
lazy from semkit.plots.scree import scree_figure

_BATCH = 2**20  # Numbers in a batch of simulated matrices
_NO_REFERENCE = "no p-value, since it holds only for unweighted Pearson correlations"


@dataclass(frozen=True, slots=True, eq=False)
class Factorability:
    kmo: float
    kmo_by_item: pd.Series[float]
    bartlett: ChiSquare  # Of the hypothesis that all correlations are zero

    def __repr__(self) -> str:
        test = self.bartlett
        verdict = f"p {probability(test.pvalue)}" if test.has_reference else _NO_REFERENCE
        return (
            f"Bartlett's test: chi-square {test.statistic:.3f} on {test.df:g} df, {verdict}\n"
            f"Kaiser-Meyer-Olkin: {self.kmo:.3f}\n{self.kmo_by_item.round(3).to_string()}"
        )


def factorability(data: DataLike = None, **options: Unpack[SampleOptions]) -> Factorability:
    """Return the Kaiser-Meyer-Olkin measure of sampling adequacy and Bartlett's test of sphericity."""
    _, sample = read_sample(data, options)
    correlations, size = _definite_correlations(sample), len(sample.variables)
    apart = 1 - np.eye(size)
    plain, partial = (((r * apart) ** 2).sum(0) for r in (correlations, correlation(inverse(correlations))))
    rows = sample.total * sample.coverage[0][apart > 0].mean()  # What a correlation rests on, on average
    statistic = -(rows - 1 - (2 * size + 5) / 6) * float(log_determinant(correlations))
    is_pearson = not sample.categories and options.get("sampling_weights") is None
    with np.errstate(invalid="ignore"):  # An item that correlates with nothing has no measure.
        return Factorability(
            float(plain.sum() / (plain + partial).sum()),
            pd.Series(plain / (plain + partial), index=list(sample.variables), name="kmo"),
            ChiSquare(float(statistic), size * (size - 1) // 2, has_reference=is_pearson),
        )


def _definite_correlations(sample: Sample) -> Array:
    correlations = correlation(sample.cov[0])
    if np.isnan(log_determinant(correlations)):
        raise DataError(
            "The polychoric correlations are not positive definite, so they have no partial correlations. "
            "Merge rare categories, remove an item that nearly repeats another, or pass ordered=False."
        )
    return correlations


@dataclass(frozen=True, slots=True, eq=False)
class ParallelAnalysis:
    """`table` has the `observed` eigenvalues, and the `mean` and the `threshold` of those of noise."""

    table: pd.DataFrame
    factors: int  # The leading eigenvalues that exceed their thresholds
    method: str
    quantile: float

    def plot(self) -> Figure:
        """The scree plot, with the thresholds."""
        noise = self.table["threshold"].to_numpy(), f"Unrelated items, {self.quantile:g} quantile"
        return scree_figure(self.table["observed"].to_numpy(), self.method[:-1].title(), noise, self.factors)

    def __repr__(self) -> str:
        shown = self.table.head(max(self.factors + 3, 10)).round(3)
        return (
            f"Parallel analysis keeps {counted(self.factors, self.method[:-1])} (see also .plot())\n{shown}"
        )


def parallel_analysis(
    data: DataLike = None,
    *,
    method: str = "components",
    draws: int = 200,
    quantile: float = 0.95,
    seed: int | None = 0,
    **options: Unpack[SampleOptions],
) -> ParallelAnalysis:
    """Count the eigenvalues that exceed those of unrelated items (Horn, 1965).

    With method='factors', squared multiple correlations stand on the diagonal. Noise is normal for complete
    continuous data; otherwise each column is shuffled, and the same kind of correlations is computed again.
    """
    method = one_of("components", "factors")("method", method)
    draws, quantile = whole_number("draws", draws), number("quantile", quantile, 0, 1)
    random = np.random.default_rng(read_seed(seed))
    frame, sample = read_sample(data, options)
    observed = _definite_correlations(sample) if method == "factors" else correlation(sample.cov[0])
    if has_plain_moments(sample, options):
        noise = _normal(len(observed), sample.total, draws, random)
    else:
        assert frame is not None
        noise = _shuffled(frame, sample, options, draws, random)
    with threads_for(len(observed)):
        by_chance = np.concatenate([_eigenvalues(matrices, method) for matrices in noise])
    table = pd.DataFrame(
        {
            "observed": _eigenvalues(observed, method),
            "mean": by_chance.mean(0),
            "threshold": np.quantile(by_chance, quantile, axis=0),
        },
        index=pd.RangeIndex(1, len(observed) + 1, name=method[:-1]),
    )
    exceeds = (table["observed"] > table["threshold"].clip(lower=0)).to_numpy()
    return ParallelAnalysis(table, int(exceeds.cumprod().sum()), method, quantile)


def _eigenvalues(correlations: Array, method: str) -> Array:
    if method == "factors":
        correlations = plus_diagonal(correlations, -1 / diagonal(inverse(correlations)))
    return np.linalg.eigvalsh(correlations)[..., ::-1]


def _normal(size: int, rows: float, draws: int, random: np.random.Generator) -> Iterator[Array]:
    """Yield correlations (·, p, p) of normal noise by Bartlett's decomposition, which needs no rows."""
    step = max(_BATCH // size**2, 1)
    for start in range(0, draws, step):
        count = min(step, draws - start)
        lengths = np.sqrt(random.chisquare(rows - 1 - np.arange(size), (count, size)))
        roots = plus_diagonal(np.tril(random.normal(size=(count, size, size)), -1), lengths)
        yield correlation(roots @ roots.mT)


def _shuffled(
    frame: pd.DataFrame, sample: Sample, options: Mapping[str, Any], draws: int, random: np.random.Generator
) -> Iterator[Array]:
    """Yield correlations (1, p, p) of columns that keep their values and their gaps, but not their order."""
    columns, given = Columns(frame.columns), dict(options)
    labels = [columns[item] for item in sample.variables]
    if frequency := given.pop("frequency", None):
        frame = frame.iloc[np.repeat(np.arange(len(frame)), frame[columns[frequency]].to_numpy(dtype=int))]
    if str(given.get("missing")).lower() == "listwise":
        frame = frame.dropna(subset=labels)
    seen = {label: np.flatnonzero(frame[label].notna()) for label in labels}
    for _ in range(draws):
        shuffled = {label: column.array for label, column in frame.items()}
        for label, rows in seen.items():
            order = np.arange(len(frame))
            order[rows] = random.permutation(rows)
            shuffled[label] = shuffled[label].take(order)
        yield correlation(sample_of(pd.DataFrame(shuffled), sample.variables, given).cov)
