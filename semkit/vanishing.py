"""Tetrads, σ_ab·σ_cd - σ_ac·σ_bd, and the test that those vanish which a model says should.

See Bollen (1990), Bollen and Ting (1993) and, for ordinal items, Hipp and Bollen (2003).
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Any, Unpack

import numpy as np
import pandas as pd
from scipy import special

from semkit.algebra.dense import Array, Index, correlation, solve_definite
from semkit.correlating import correlations
from semkit.data.columns import Columns
from semkit.data.files import DataLike, as_frame
from semkit.data.sample import Sample
from semkit.errors import DataError, ModelError, OptionError
from semkit.exploratory.items import SampleOptions, has_plain_moments, read_sample
from semkit.fitting import ModelLike
from semkit.graph.blocks import blocks_of
from semkit.graph.build import parameter_table, refuse_unsupported
from semkit.graph.efa import without_efa
from semkit.inference.chisquare import ChiSquare
from semkit.lisrel.moments import Moments
from semkit.lisrel.structure import compile_model
from semkit.messages import counted
from semkit.model import Model
from semkit.options import Options, flag
from semkit.results.formats import probability

MOST_ITEMS = 50  # They have 690,900 tetrads.
_ORDERS = [[0, 1, 2, 3], [0, 1, 3, 2], [0, 2, 3, 1]]  # The three tetrads of four items


@dataclass(frozen=True, slots=True, eq=False)
class Tetrads:
    """`table` has every tetrad of the correlations, and the test is of those marked `vanishes`."""

    table: pd.DataFrame
    statistic: float
    df: int
    pvalue: float
    robust: bool

    def __repr__(self) -> str:
        tested = self.table[self.table["vanishes"]].drop(columns="vanishes")
        largest = tested.loc[tested["z"].abs().nlargest(10).index].round(3).to_string(index=False)
        return (
            f"{counted(len(tested), 'tetrad')} of {len(self.table)} should vanish: chi-square "
            f"{self.statistic:.3f} on {self.df} df, p {probability(self.pvalue)} "
            f"({'distribution-free' if self.robust else 'normal theory'})\nFurthest from zero:\n{largest}"
        )


def tetrads(
    data: DataLike = None,
    model: ModelLike | None = None,
    *,
    robust: bool | None = None,
    **options: Unpack[SampleOptions],
) -> Tetrads:
    """Test the tetrads that a model makes vanish; by default, one factor behind all columns.

    The model is not fitted and need not be identified. The test is distribution-free if `robust`, which is
    the default, and the only choice, with ordinal items, missing values or sampling weights.
    """
    implied = None
    if model is not None:
        items, implied = _generic_correlations(model if isinstance(model, Model) else Model(model))
        data, options = _restricted(data, options, items)
    frame, sample = read_sample(data, options, least=4)
    size = len(sample.variables)
    if size > MOST_ITEMS:
        raise DataError(f"{size} items have too many tetrads to list. Select at most {MOST_ITEMS}.")
    if implied is None:
        loadings = np.random.default_rng(0).uniform(0.5, 0.9, size)
        implied = np.outer(loadings, loadings)
    robust = _is_robust(robust, sample, options)
    observed, gamma = _distribution_free(frame, options) if robust else _normal_theory(sample)
    quadruples = np.array(list(combinations(range(size), 4)))[:, _ORDERS].reshape(-1, 4)
    cells, upper = _cells(quadruples, size), np.triu_indices(size, 1)
    products = implied[upper][cells[:, ::2]] * implied[upper][cells[:, 1::2]]
    vanishes = np.abs(products[:, 0] - products[:, 1]) <= 1e-9 * np.abs(products).sum(1)
    df = int(np.linalg.matrix_rank(_gram(cells[vanishes], implied[upper]), rtol=1e-11, hermitian=True))
    if not df:
        raise ModelError("The model makes no tetrad vanish, so there is nothing to test. Fit it with sem().")
    test = ChiSquare(_wald(cells[vanishes], observed[upper], gamma, df), df)
    table = _table(sample.variables, quadruples, cells, observed[upper], gamma).assign(vanishes=vanishes)
    return Tetrads(table, test.statistic, df, test.pvalue, robust)


def _generic_correlations(model: Model) -> tuple[tuple[str, ...], Array]:
    """Return the items and their correlations at arbitrary values, where only the model's tetrads vanish."""
    syntax = without_efa(model.syntax)
    refuse_unsupported(syntax)
    blocks = blocks_of(syntax, ())
    table = parameter_table(blocks, syntax.formulas, Options(fixed_x=False), {}, [{}])
    nonlinear = any(c.op == "==" and not table.formulas.is_linear(c) for c in table.formulas.constraints)
    if nonlinear or any(row.data for row in table.rows):
        raise ModelError(
            "tetrads() cannot follow nonlinear constraints or data(). Remove them from the model."
        )
    items, random = blocks[0].roles.observed, np.random.default_rng(0)
    noise = np.atleast_2d(np.cov(random.normal(size=(len(items), 3 * len(items)))))
    structure = compile_model(table, items, Moments(noise[None], np.zeros((1, len(items)))))
    rows = [table.rows[owner] for owner in structure.map.owners]
    sizes = [(1.5 if row.lhs == row.rhs else 0.5) if row.op == "~~" else 0.9 for row in rows]
    return items, correlation(structure.at(sizes * random.uniform(0.5, 1, len(rows))).moments.cov[0])


def _restricted(data: DataLike, options: Any, items: Sequence[str]) -> tuple[DataLike, Any]:
    """Keep the model's columns, in its order, and those of the design."""
    source = options.get("sample_cov") if data is None else as_frame(data)
    if not isinstance(source, pd.DataFrame):
        return data, options
    if data is None and isinstance(source.index, pd.RangeIndex) and len(source) == source.shape[1]:
        source = source.set_axis(source.columns)
    columns = Columns(source.columns)
    columns.require(dict.fromkeys(items, "The model"))
    design = [name for name in map(options.get, ("sampling_weights", "frequency")) if name in columns]
    kept = source[[columns[name] for name in (*items, *design)]]
    return (None, {**options, "sample_cov": kept}) if data is None else (kept, options)


def _is_robust(asked: bool | None, sample: Sample, options: Mapping[str, Any]) -> bool:
    needed = not has_plain_moments(sample, options)
    robust = needed if asked is None else flag("robust", asked)
    if needed and not robust:
        raise OptionError("robust=False needs complete, continuous and unweighted data. Leave it out.")
    if robust and not sample.cases:
        raise OptionError("robust=True needs rows, but only sample_cov was given. Pass data.")
    return robust


def _normal_theory(sample: Sample) -> tuple[Array, Array]:
    """Return the correlations, and the sampling covariance (d, d) of the standardized covariances."""
    r = correlation(sample.cov[0])
    i, j = np.triu_indices(len(r), 1)
    return r, (r[np.ix_(i, i)] * r[np.ix_(j, j)] + r[np.ix_(i, j)] * r[np.ix_(j, i)]) / sample.total


def _distribution_free(frame: pd.DataFrame | None, options: Mapping[str, Any]) -> tuple[Array, Array]:
    found = correlations(frame, **{name: value for name, value in options.items() if value is not None})
    first = len(found.thresholds)
    return found.cor.to_numpy(), found.vcov().to_numpy()[first:, first:]


def _cells(quadruples: Index, size: int) -> Index:
    """Return the places (t, 4) of each tetrad's ab, cd, ac and bd among the d correlations."""
    places = np.zeros((size, size), dtype=np.intp)
    places[np.triu_indices(size, 1)] = np.arange(size * (size - 1) // 2)
    return np.asarray((places + places.T)[quadruples[:, [0, 2, 0, 1]], quadruples[:, [1, 3, 2, 3]]])


def _slopes(cells: Index, r: Array) -> Array:
    """Return each tetrad's derivatives (t, 4) by its own correlations: the nonzero part of D (t, d)."""
    return np.asarray(r[cells[:, [1, 0, 3, 2]]] * [1, 1, -1, -1])


def _gram(cells: Index, r: Array) -> Array:
    """Return D'D, (d, d)."""
    slopes, places = _slopes(cells, r), cells[:, :, None] * len(r) + cells[:, None]
    products = slopes[:, :, None] * slopes[:, None]
    return np.bincount(places.ravel(), products.ravel(), len(r) ** 2).reshape(len(r), -1).astype(float)


def _wald(cells: Index, r: Array, gamma: Array, df: int) -> float:
    """Test the df leading combinations of all the tetrads, so that no arbitrary subset has to be chosen.

    Tetrads are quadratic, τ = Dr/2. Along D's right singular vectors V that leaves V'r/2, with variance V'ΓV.
    """
    axes = np.linalg.eigh(_gram(cells, r))[1][:, -df:]
    combinations = axes.T @ r / 2
    variance = axes.T @ gamma @ axes
    if np.linalg.matrix_rank(variance, hermitian=True) < df:
        raise DataError(f"There are too few rows to test {df} tetrads at once. Select fewer items.")
    return float(combinations @ solve_definite(variance, combinations[:, None])[:, 0])


def _table(items: Sequence[str], quadruples: Index, cells: Index, r: Array, gamma: Array) -> pd.DataFrame:
    slopes = _slopes(cells, r)
    est = (slopes * r[cells]).sum(1) / 2
    se = np.sqrt(np.einsum("ti,tij,tj->t", slopes, gamma[cells[:, :, None], cells[:, None]], slopes))
    z = est / np.where(se > 0, se, np.nan)
    names = dict(zip("abcd", np.array(items, dtype=object)[quadruples.T], strict=True))
    return pd.DataFrame(names | {"est": est, "se": se, "z": z, "pvalue": 2 * special.ndtr(-np.abs(z))})
