"""Polychoric, tetrachoric, polyserial and Pearson correlations, without a model."""

import warnings
from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np
import pandas as pd

from semkit.algebra.dense import Array, correlation, diagonal
from semkit.algebra.threads import threads_for
from semkit.data.categories import ordinal_columns
from semkit.data.columns import Columns
from semkit.data.design import read_design
from semkit.data.files import DataLike, as_frame
from semkit.data.ordinal import ordinal_sample
from semkit.data.rows import Wanted, read_rows
from semkit.data.sample import Sample
from semkit.errors import DataError, OptionError, SemkitWarning
from semkit.estimation.gamma import gram
from semkit.options import read_options


class Correlations:
    """`cor` and `thresholds`, with their sampling errors on request."""

    def __init__(self, sample: Sample) -> None:
        self._sample, self._latent = sample, sample.latent[0]
        self._pairs = np.triu_indices(len(sample.variables), 1)
        names = list(sample.variables)
        cuts = [f"{y}|t{k}" for y in names for k in range(1, len(sample.categories.get(y, ())))]
        self.cor = pd.DataFrame(correlation(self._latent.cov), index=names, columns=names)
        self.thresholds: pd.Series[float] = pd.Series(self._latent.thresholds, index=cuts, copy=True)
        self.nobs = round(sample.total)
        self.problems = [problem.text for problem in sample.problems]

    def _influence(self, start: int, stop: int) -> Array:
        """The rows' influence on the thresholds and correlations, from that on variances and covariances."""
        (rows, columns), variances = self._pairs, diagonal(self._latent.cov)
        terms = self._latent.influence(start, stop)
        continuous = [name not in self._sample.categories for name in self._sample.variables]
        first = len(terms) - len(rows)
        log_sd = np.zeros((len(variances), stop - start))
        log_sd[continuous] = terms[first - sum(continuous) : first] / (2 * variances[continuous, None])
        by_pair = terms[first:] / np.sqrt(variances[rows] * variances[columns])[:, None]
        by_pair -= self.cor.to_numpy()[rows, columns, None] * (log_sd[rows] + log_sd[columns])
        return np.concatenate([terms[: len(self.thresholds)], by_pair])

    def _chunks(self) -> Iterator[Array]:
        return self._sample.cases[0].by_unit(self._influence, len(self._latent.vector))

    @cached_property
    def se(self) -> pd.DataFrame:
        """The standard errors of the correlations."""
        variances = np.sum([np.einsum("ij,ij->i", chunk, chunk) for chunk in self._chunks()], axis=0)
        upper = np.zeros(self.cor.shape)
        upper[self._pairs] = np.sqrt(variances[len(self.thresholds) :] / (self._sample.total - 1))
        return pd.DataFrame(upper + upper.T, index=self.cor.index, columns=self.cor.columns)

    def vcov(self) -> pd.DataFrame:
        """The asymptotic covariance matrix of the thresholds and correlations."""
        variables = self._sample.variables
        names = [
            *self.thresholds.index,
            *(f"{variables[i]}~~{variables[j]}" for i, j in zip(*self._pairs, strict=True)),
        ]
        return pd.DataFrame(gram(self._chunks()) / (self._sample.total - 1), index=names, columns=names)

    def __repr__(self) -> str:
        return f"Correlations of {self.nobs} rows (see also .thresholds, .se, .vcov())\n{self.cor.round(3)}"


def correlations(
    data: DataLike,
    *,
    ordered: bool | str | Sequence[str] | None = None,
    missing: str | None = None,
    sampling_weights: str | None = None,
    frequency: str | None = None,
    cluster: str | None = None,
) -> Correlations:
    """Correlate all columns but those of the design, each ordinal one through its latent normal response.

    `ordered` is as in sem(). Incomplete rows are used pair by pair, unless `missing` is 'listwise'.
    """
    design = {"sampling_weights": sampling_weights, "frequency": frequency, "cluster": cluster}
    options = read_options("sem", {"ordered": ordered, "missing": missing, **design})
    if options.missing == "fiml":
        raise OptionError("missing='fiml' needs a model. Choose 'pairwise' or 'listwise', or use sem().")
    frame = as_frame(data)
    columns = Columns(frame.columns)
    names = [name for name in columns.names if name not in design.values()]
    if len(names) < 2:
        raise DataError("Correlations need at least two columns. Add another.")
    ordinal = ordinal_columns(frame, columns, options.ordered, names)
    wanted = Wanted(dict.fromkeys(names, "data"), {}, [names], ordinal)
    rows = read_rows(frame, columns, wanted, read_design(frame, columns, options, ()))
    with threads_for(len(names)):
        sample = ordinal_sample(
            rows, {name: frame[columns[name]] for name in ordinal}, (), options.missing == "listwise"
        )
    if serious := [problem.text for problem in sample.problems if problem.serious]:
        warnings.warn("\n".join(serious), SemkitWarning, stacklevel=2)
    return Correlations(sample)
