"""What the items can tell about a trait, along it and on the whole."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from semkit.algebra.dense import Array, diagonal
from semkit.errors import OptionError
from semkit.item_response.scale import Scale
from semkit.marginal.fitted.nodes import in_chunks, normal_nodes
from semkit.messages import listing

_REACH, _POINTS = 4.0, 161  # Of the default values, in standard deviations


class Information(NamedTuple):
    """Fisher's information, indexed by the trait's values. `test` is the items' sum, and `se` 1/√test."""

    items: pd.DataFrame
    test: pd.Series[float]
    se: pd.Series[float]


class Transect(NamedTuple):
    """Values along one trait, with the others at their means."""

    trait: int
    values: pd.Index[float]
    traits: Array  # (T, Q)


def along(scale: Scale, trait: str | None, at: ArrayLike | None) -> Transect:
    if trait not in scale.traits and (trait is not None or len(scale.traits) > 1):
        raise OptionError(f"Say which trait is meant: pass trait={listing(map(repr, scale.traits), 'or')}.")
    t, (mean, cov) = 0 if trait is None else scale.traits.index(trait), scale.distribution
    if at is None:
        at = mean[t] + np.sqrt(cov[t, t]) * np.linspace(-_REACH, _REACH, _POINTS)
    values = np.atleast_1d(at)
    if values.dtype.kind not in "fiu" or values.ndim > 1 or not values.size or not np.isfinite(values).all():
        raise OptionError("at must be finite values of the trait, such as [-2, 0, 2].")
    traits = np.repeat(mean[:, None], len(values), axis=1)
    traits[t] = values
    return Transect(t, pd.Index(traits[t], name=scale.traits[t]), traits)


def information_along(scale: Scale, transect: Transect) -> Information:
    t, index, traits = transect
    items = pd.DataFrame(
        {name: item.information(traits)[:, t, t] for name, item in scale.items.items()}, index
    )
    test = items.sum(axis=1).rename("test")
    return Information(items, test, (test**-0.5).rename("se"))


def category_curves(scale: Scale, transect: Transect) -> dict[str, pd.DataFrame]:
    """Each item's probabilities, with its categories as the data name them."""
    labels = scale.analysis.sample.categories
    return {
        name: pd.DataFrame(item.probabilities(transect.traits), transect.values, list(labels[name]))
        for name, item in scale.items.items()
    }


def trait_nodes(scale: Scale, refinement: float = 1.0) -> tuple[Array, Array]:
    """Return nodes (T, Q) and weights (Q,) for the traits' distribution that suit the steepest item."""
    mean, cov = scale.distribution
    variances, vectors = np.linalg.eigh(cov)
    root = vectors * np.sqrt(np.maximum(variances, 0))
    sharpness = [item.family.information * (item.slopes @ np.abs(root)) ** 2 for item in scale.items.values()]
    at, weights = normal_nodes(refinement**2 * (1 + 3 * np.max(sharpness, 0)) - 1)
    return mean[:, None] + root @ at, weights


def marginal_reliability(scale: Scale) -> pd.Series[float]:
    """One less the mean error variance, (I(θ) + Φ⁻¹)⁻¹, as a share of the trait's variance."""
    cov, error = scale.distribution[1], np.zeros(len(scale.traits))
    for traits, weights in in_chunks(*trait_nodes(scale)):
        information = np.sum([item.information(traits) for item in scale.items.values()], 0)
        error += weights @ diagonal(np.linalg.inv(cov @ information + np.eye(len(cov))) @ cov)
    variances = np.where(diagonal(cov) > 0, diagonal(cov), np.nan)
    return pd.Series(1 - error / variances, scale.traits, name="marginal_reliability")
