"""Principal components."""

from typing import Unpack

import numpy as np
import pandas as pd
lazy from matplotlib.figure import Figure

from semkit.algebra.dense import Array, diagonal, outer, symmetric_inverse
from semkit.arguments import whole_number
from semkit.data.columns import Columns, numbers
from semkit.data.files import DataLike, as_frame
from semkit.data.sample import Sample
from semkit.errors import DataError, OptionError
from semkit.exploratory.items import SampleOptions, read_sample
from semkit.messages import listing
from semkit.options import flag
lazy from semkit.plots.scree import scree_figure


class Components:
    """`eigenvalues` and `explained` cover all components; `weights`, `loadings` and scores those kept.

    Weights are the unit eigenvectors. Loadings are weights times the components' standard deviations, which
    for a correlation matrix makes them correlations of items with components.
    """

    def __init__(self, sample: Sample, frame: pd.DataFrame | None, kept: int, standardize: bool) -> None:
        self._sample, self._frame = sample, None if frame is None else frame.copy()
        cov = sample.cov[0] * sample.total / (sample.total - 1)
        self._units = np.sqrt(diagonal(cov)) if standardize else np.ones(len(cov))
        self._matrix = cov / outer(self._units)
        values, vectors = (part[..., ::-1] for part in np.linalg.eigh(self._matrix))
        vectors = (vectors * np.where(vectors.sum(0) < -1e-12, -1, 1))[:, :kept]
        names = [f"pc{j + 1}" for j in range(len(values))]
        self.eigenvalues: pd.Series[float] = pd.Series(values, index=names, name="eigenvalue")
        self.explained: pd.Series[float] = pd.Series(values / values.sum(), index=names, name="explained")
        self.weights = pd.DataFrame(vectors, index=list(sample.variables), columns=names[:kept])
        self.loadings = self.weights * np.sqrt(np.maximum(values[:kept], 0))
        self.nobs = round(sample.total)
        self.problems = [problem.text for problem in sample.problems]

    def scores(self, data: DataLike = None) -> pd.DataFrame:
        """A row for each row of the data, centred and scaled as the fitted rows were.

        The variances are the eigenvalues. A missing value is replaced by its regression on the row's others.
        """
        if self._frame is None:
            raise OptionError(
                "Scores need the items' means, but only sample_cov was given. Pass data to pca()."
            )
        if ordinal := self._sample.categories:
            raise DataError(
                f"The components are of the latent responses behind {listing(ordinal)}, which no row shows. "
                "For scores, pass ordered=False to pca()."
            )
        frame = self._frame if data is None else as_frame(data)
        columns, items = Columns(frame.columns), self._sample.variables
        columns.require(dict.fromkeys(items, "scores()"))
        values = np.array([numbers(frame[columns[item]]) for item in items]).T
        if infinite := [item for item, column in zip(items, values.T, strict=True) if np.isinf(column).any()]:
            raise DataError(
                f"There are infinite values in {listing(infinite)}. Correct them, or make them NaN."
            )
        filled = _completed((values - self._sample.mean[0]) / self._units, self._matrix)
        return pd.DataFrame(filled @ self.weights.to_numpy(), index=frame.index, columns=self.weights.columns)

    def plot(self) -> Figure:
        """The scree plot."""
        return scree_figure(self.eigenvalues.to_numpy(), "Component")

    def __repr__(self) -> str:
        table = pd.concat(
            [self.eigenvalues, self.explained, self.explained.cumsum().rename("cumulative")], axis=1
        )
        return f"Principal components of {self.nobs} rows (see also .loadings, .scores())\n{table.round(3)}"


def _completed(values: Array, cov: Array) -> Array:
    """Fill the gaps of centred rows (n, p) with conditional means. A row without any value stays empty."""
    gaps, precision = np.isnan(values), symmetric_inverse(cov)
    filled, counts = np.nan_to_num(values), gaps.sum(1)
    for count in np.unique(counts[counts > 0]):
        rows = np.flatnonzero(counts == count)[:, None]
        lacking = np.nonzero(gaps[rows[:, 0]])[1].reshape(-1, count)
        pull = np.take_along_axis(filled[rows[:, 0]] @ precision, lacking, 1)[..., None]
        among_lacking = precision[lacking[..., None], lacking[:, None]]
        filled[rows, lacking] = -np.linalg.solve(among_lacking, pull)[..., 0]
    return np.where((counts == len(cov))[:, None], np.nan, filled)


def pca(
    data: DataLike = None,
    components: int | None = None,
    *,
    standardize: bool = True,
    **options: Unpack[SampleOptions],
) -> Components:
    """Find the principal components of all columns' correlations, or with standardize=False covariances.

    With missing values the matrix is the full-information ML estimate; with ordinal items it is polychoric.
    """
    frame, sample = read_sample(data, options)
    size = len(sample.variables)
    kept = size if components is None else whole_number("components", components)
    if kept > size:
        raise OptionError(f"components={kept} is more than the {size} items have. Ask for at most {size}.")
    return Components(sample, frame, kept, flag("standardize", standardize))
