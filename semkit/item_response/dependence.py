"""Local dependence: what two items share beyond the traits."""

import numpy as np
import pandas as pd
from scipy import special

from semkit.algebra.dense import Array
from semkit.item_response.responses import Responses


def dependence_table(group: Responses) -> pd.DataFrame:
    """Chen and Thissen's (1997) X² and Yen's (1984) Q3, each over the rows that have both items."""
    i, j = np.triu_indices(len(group.names), 1)
    observed = group.tables[i, :, j]
    counts = observed.sum((1, 2))
    expected = counts[:, None, None] * group.joint[i, :, j]
    with np.errstate(all="ignore"):
        x2 = np.where(expected > 0, (observed - expected) ** 2 / expected, 0.0).sum((1, 2))
        x2 = np.where(counts > 0, x2, np.nan)
        most = counts * (np.minimum(group.sizes[i], group.sizes[j]) - 1)
        v = np.sign(group.correlation_residuals()) * np.sqrt(x2 / most)
        q3 = _residual_correlations(group)[i, j]
    df, names = (group.sizes[i] - 1) * (group.sizes[j] - 1), np.array(group.names)
    columns = {"n": counts, "x2": x2, "df": df, "pvalue": special.chdtrc(df, x2), "cramers_v": v, "q3": q3}
    return pd.DataFrame({"lhs": names[i], "rhs": names[j], **columns})


def _residual_correlations(group: Responses) -> Array:
    counts, sums, squares, products = np.zeros((4, len(group.names), len(group.names)))
    for residuals, _, weights in group.residuals():
        seen = 1.0 * (weights > 0)
        counts += weights @ seen.T
        sums += weights * residuals @ seen.T
        squares += weights * residuals**2 @ seen.T
        products += weights * residuals @ (seen * residuals).T
    spread = np.sqrt(squares - sums**2 / counts)
    return np.asarray((products - sums * sums.T / counts) / (spread * spread.T))
