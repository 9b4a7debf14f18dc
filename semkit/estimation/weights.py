"""The weight matrices of the least-squares estimators."""

from dataclasses import replace

import numpy as np

from semkit.algebra.dense import Array, diagonal, outer, plus_diagonal, unit_scale, whitening
from semkit.data.sample import in_group
from semkit.errors import DataError
from semkit.estimation.gamma import gram
from semkit.estimation.least_squares import LeastSquares, normal_theory
from semkit.estimation.setting import Setting
from semkit.estimation.statistics import MeansAndCovariances
from semkit.lisrel.moments import Moments
from semkit.messages import counted

MOST_FULL_WEIGHTS = 6000  # Statistics; a full weight matrix of this order takes about 1 GB to invert.


def generalized(setting: Setting) -> LeastSquares:
    sizes = setting.sample.nobs - 1
    target = setting.moments(sizes)
    return normal_theory(setting, target.cov, target, sizes)


def unweighted(setting: Setting) -> LeastSquares:
    statistics, sizes = MeansAndCovariances(setting), setting.sample.nobs - 1
    target = setting.moments(sizes)
    unit = float(np.exp(2 * np.log(diagonal(target.cov)).mean()))
    return LeastSquares(setting, statistics, statistics.modelled(), target, target, sizes, unit)


def diagonally_weighted[Squares: LeastSquares](plain: Squares) -> Squares:
    """Weigh each statistic of an unweighted sum by the inverse of its variance.

    The variances ignore clusters, so that clusters change the errors and the test but not the estimates.
    """
    sample, options = plain.setting.sample, plain.setting.options
    independent = replace(sample, cases=tuple(replace(cases, clusters=None) for cases in sample.cases))
    unclustered = replace(plain, setting=replace(plain.setting, sample=independent))
    if options.se == "none" and options.test == "standard":  # Nothing will ask for the rest of Γ.
        chunks = map(unclustered.influence, range(len(plain.sizes)))
        variances = np.array([sum(np.vecdot(z, z) for z in block) for block in chunks])
        return replace(plain, root=plain.root * unit_scale(variances), unit=1.0)
    gammas = unclustered.new_gammas()
    root = plain.root * np.array([gamma.standardize() for gamma in gammas])
    return replace(plain, root=root, unit=1.0, known_gammas=None if options.cluster else gammas)


def normal_diagonally_weighted(plain: LeastSquares) -> LeastSquares:
    """As diagonally_weighted(), with the variances that normal data would have."""
    cov, explained = plain.target.cov, explained_cov(plain)
    variances = outer(diagonal(cov)) + cov**2 - outer(diagonal(explained)) - explained**2
    scales = unit_scale(plain.statistics.vector(Moments(variances, diagonal(cov - explained))))
    return replace(plain, root=plain.root * scales, unit=1.0)


def explained_cov(squares: LeastSquares) -> Array:
    """Return the part of the covariances that is due to fixed covariates, (G, p, p)."""
    projections = (squares.setting.projection(block) for block in range(len(squares.sizes)))
    pairs = zip(projections, squares.target.cov, strict=True)
    return np.array([0 * cov if projection is None else projection @ cov for projection, cov in pairs])


def fully_weighted[Squares: LeastSquares](plain: Squares) -> Squares:
    """Weigh the statistics of an unweighted sum by the inverse of Γ."""
    sample, roots = plain.setting.sample, []
    for block, (cases, modelled) in enumerate(zip(sample.casewise, plain.root, strict=True)):
        d = int(modelled.sum())
        root = np.full((), np.nan)
        if d < min(cases.units, MOST_FULL_WEIGHTS):
            gamma = plus_diagonal(gram(plain.influence(block)), 1 - modelled)
            root = whitening(gamma) * modelled
        # An exact dependence among the statistics can slip through the factorisation by rounding.
        if np.isnan(root).any() or (diagonal(root) ** 2 * diagonal(gamma)).max() > 1e10:
            units = counted(cases.units, "row" if cases.clusters is None else "cluster")
            raise DataError(
                f"The full weight matrix of {d} statistics cannot be inverted with {units}"
                f"{in_group(sample.groups, block)}: it needs more of those than statistics, at most "
                f"{MOST_FULL_WEIGHTS} statistics, and no product or binary variable unless it is "
                "ordinal or, with fixed_x=True, a covariate. Use MLR or WLSMV."
            )
        roots.append(root)
    return replace(plain, root=np.array(roots), unit=1.0)
