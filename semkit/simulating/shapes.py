"""Variables of a given skewness and kurtosis, as cubics in normal ones (Fleishman; Vale and Maurelli)."""

from functools import cache

import numpy as np
lazy from scipy.optimize import least_squares

from semkit.algebra.dense import Array, cholesky, outer
from semkit.errors import OptionError


@cache
def cubic(skewness: float, kurtosis: float) -> tuple[float, float, float] | None:
    """Return b, c, d for which bz + c(z² - 1) + dz³ has unit variance and this shape, if there are any."""
    z, weights = np.polynomial.hermite_e.hermegauss(7)  # Exact up to the 13th power

    def gaps(coefficients: Array) -> Array:
        values = coefficients @ np.array([z, z * z - 1, z**3])
        moments = values ** np.array([[2], [3], [4]]) @ weights / weights.sum()
        return np.asarray(moments - [1, skewness, 3 + kurtosis])

    found = least_squares(gaps, [1.0, 0.0, 0.0], xtol=1e-15, ftol=1e-15, gtol=1e-15)
    b, c, d = found.x.tolist()
    return (b, c, d) if found.cost < 1e-18 else None


def cubics(names: tuple[str, ...], skewness: Array, kurtosis: Array) -> Array:
    """Return the coefficients (3, p)."""
    found = []
    for name, *shape in zip(names, skewness.tolist(), kurtosis.tolist(), strict=True):
        if (coefficients := cubic(*shape)) is None:
            raise OptionError(
                f"{name} cannot be given skewness {shape[0]:g} with excess kurtosis {shape[1]:g}. The "
                "kurtosis has to be at least about 1.6 × skewness² - 1.15."
            )
        found.append(coefficients)
    return np.array(found).T


def shaped(normal: Array, correlations: Array, coefficients: Array) -> Array:
    """Turn independent normal rows (n, p) into standardized ones with these correlations and cubics."""
    b, c, d = coefficients
    terms = outer(b + 3 * d), 2 * outer(c), 6 * outer(d)  # Of ρ, ρ² and ρ³, for normal correlation ρ
    rho = correlations
    for _ in range(50):
        gap = rho * (terms[0] + rho * (terms[1] + rho * terms[2])) - correlations
        rho = rho - gap / (terms[0] + rho * (2 * terms[1] + 3 * rho * terms[2]))
    root = cholesky(rho)
    if not (np.abs(gap).max() < 1e-8 and np.isfinite(root).all()):
        raise OptionError(
            "Variables of this skewness and kurtosis cannot have the correlations that the model implies. "
            "Choose milder values."
        )
    z = normal @ root.T
    return np.asarray(z * (b + z * (c + z * d)) - c)
