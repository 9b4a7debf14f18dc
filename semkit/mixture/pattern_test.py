"""G² and Pearson's X²: the frequencies of whole patterns of answers against those that the model expects."""

import math
from collections.abc import Callable, Iterator, Mapping, Sized
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from semkit.algebra.dense import Array, Index
from semkit.data.sample import Cases
from semkit.inference.chisquare import ChiSquare
from semkit.marginal.analysis import MarginalAnalysis
from semkit.messages import Section, listing
from semkit.mixture.rows import by_row, objective_on, weights_of
from semkit.results.formats import count, probability, rounded

_MOST_CELLS = 2**53  # Beyond this, degrees of freedom cannot even be counted in a float.
_MOST_WORK = 10**6  # Cells times patterns of missing values
_MOST_ROUNDS = 2000
_SETTLED = 1e-7  # The rise in the unrestricted log-likelihood at which EM stops
_FEW, _SPARSE = 5.0, 0.2  # Cochran's rule: an expected count, and the share of cells that may lie below it


@dataclass(frozen=True, slots=True)
class PatternTest:
    """Each test has a statistic, df and a pvalue."""

    g2: ChiSquare
    x2: ChiSquare
    cells: int
    notes: tuple[str, ...]


class PatternModel(NamedTuple):
    """The categories of the sample's variables, and the model's log-probability of each row of them."""

    categories: Mapping[str, Sized]
    logliks: Callable[[Cases | None], Array]  # None stands for the fitted rows.

    @classmethod
    def of(cls, analysis: MarginalAnalysis) -> PatternModel:
        def logliks(cases: Cases | None) -> Array:
            point = analysis.solution.point
            return by_row(point if cases is None else objective_on(analysis, cases)(point.theta)).loglik

        return cls(analysis.sample.categories, logliks)


def why_no_pattern_test(analysis: MarginalAnalysis, model: PatternModel) -> str | None:
    sample, categories = analysis.sample, model.categories
    if others := [name for name in sample.variables if name not in categories]:
        return f"the model has variables that are no categorical items: {listing(others)}"
    cells = math.prod(map(len, categories.values()))
    if cells > _MOST_CELLS:
        return "the table of patterns has too many cells"
    gaps = np.isnan(sample.cases[0].values)
    if gaps.any() and (cells > _MOST_WORK or cells * np.unique(gaps, axis=1).shape[1] > _MOST_WORK):
        return f"values are missing, and a table of {cells} cells is too large to estimate without a model"
    return None


def pattern_test(analysis: MarginalAnalysis, model: PatternModel) -> PatternTest:
    sample, options = analysis.sample, analysis.options
    cases, shape = sample.cases[0], tuple(len(model.categories[name]) for name in sample.variables)
    notes, cells = [], math.prod(shape)
    if np.isnan(cases.values).any():
        g2, x2, expected = _with_gaps(cases, model, shape)
        notes.append(
            "Values are missing, so the model is compared with the unrestricted table estimated from all "
            "answers. G² takes them as missing at random, X² as missing completely at random."
        )
    else:
        codes = pd.factorize(np.ravel_multi_index(tuple(cases.values.astype(np.intp)), shape))[0]
        observed, expected = np.bincount(codes, weights_of(cases)), np.empty(codes.max() + 1)
        expected[codes] = sample.total * np.exp(model.logliks(None))
        # Patterns that nobody gave add to X² just what is expected of them.
        g2, x2 = 2 * special.rel_entr(observed, expected).sum(), (observed**2 / expected).sum() - sample.total
    df = cells - 1 - analysis.solution.parameters
    is_survey = bool(options.sampling_weights or options.cluster)
    if is_survey:
        notes.append("Under sampling weights or clusters neither follows chi-square, so there is no p-value.")
    elif df and (sparse := cells - int((expected >= _FEW).sum())) > _SPARSE * cells:
        notes.append(
            f"The table is sparse: {sparse} of {cells} cells expect fewer than {_FEW:g} rows or have none. "
            "Do not trust the p-values; see bivariate_residuals() and compare_classes()."
        )
    test = ChiSquare(max(float(g2), 0.0), df, has_reference=not is_survey)
    return PatternTest(test, replace(test, statistic=max(float(x2), 0.0)), cells, tuple(notes))


def _with_gaps(cases: Cases, source: PatternModel, shape: tuple[int, ...]) -> tuple[float, float, Array]:
    """Return G², X² and the expected counts. Each pattern of gaps sees one margin of the table."""
    every = Cases(np.indices(shape, dtype=float).reshape(len(shape), -1), np.zeros(len(shape)))
    model = np.exp(source.logliks(every))
    places, counts, totals = _margins(cases, shape)

    def margins(table: Array) -> Array:
        return np.asarray(np.bincount(places.ravel(), np.tile(table, len(places))), float)

    # EM never leaves a zero, and the model may have some.
    free, loglik = 0.99 * model + 0.01 / len(model), -np.inf
    for _ in range(_MOST_ROUNDS):
        fitted = margins(free)
        before, loglik = loglik, special.xlogy(counts, fitted).sum()
        if loglik - before < _SETTLED:
            break
        free = free * (counts / np.maximum(fitted, 1e-300))[places].sum(0) / counts.sum()
    implied = np.maximum(margins(model), 1e-300)
    g2 = 2 * (loglik - special.xlogy(counts, implied).sum())
    return g2, float(totals @ ((fitted - implied) ** 2 / implied)), model * counts.sum()


def _margins(cases: Cases, shape: tuple[int, ...]) -> tuple[Index, Array, Array]:
    """Lay the P margins end to end.

    Return each cell's place in each, (P, cells), and for every place the rows that were seen there and in its
    whole margin.
    """
    gaps, of_rows = np.unique(np.isnan(cases.values), axis=1, return_inverse=True)
    cells, codes = np.indices(shape).reshape(len(shape), -1), np.nan_to_num(cases.values).astype(np.intp)
    places, counts, start = [], [], 0
    for number, lacking in enumerate(gaps.T):
        sizes, rows = np.array(shape)[~lacking].tolist(), of_rows == number
        places.append(start + np.ravel_multi_index(tuple(cells[~lacking]), sizes))
        seen = np.ravel_multi_index(tuple(codes[~lacking][:, rows]), sizes)
        counts.append(np.bincount(seen, weights_of(cases)[rows], math.prod(sizes)))
        start += math.prod(sizes)
    return np.array(places), np.concatenate(counts), np.concatenate([0 * x + x.sum() for x in counts])


def pattern_measures(analysis: MarginalAnalysis, model: PatternModel) -> dict[str, float]:
    """For complete rows only, where the test costs one pass over the distinct ones."""
    if (analysis.sample.coverage < 1).any() or why_no_pattern_test(analysis, model):
        return {}
    test = pattern_test(analysis, model)
    return {
        "g2": test.g2.statistic,
        "x2": test.x2.statistic,
        "pattern_df": test.g2.df,
        "g2_pvalue": test.g2.pvalue,
        "x2_pvalue": test.x2.pvalue,
    }


def pattern_sections(analysis: MarginalAnalysis, model: PatternModel) -> Iterator[Section]:
    if not why_no_pattern_test(analysis, model):
        test = pattern_test(analysis, model)
        rows = [
            (caption, rounded(each.statistic), count(each.df), probability(each.pvalue))
            for caption, each in (("Likelihood ratio G²", test.g2), ("Pearson's X²", test.x2))
        ]
        yield Section("Fit to the pattern frequencies", rows, ("Statistic", "df", "P-value"), test.notes)
