"""Random starts: classes grown around random rows, and random shifts of what differs between classes."""

from collections.abc import Sequence

import numpy as np

from semkit.algebra.dense import Array, unit_scale
from semkit.marginal.likelihood.objective import MarginalPoint
from semkit.marginal.likelihood.posterior import normalise
from semkit.marginal.likelihood.sweep import Stratum

_SHARPNESS = 3.0  # The standard deviation of a seeded start's logits of membership
_FLOOR = 0.05  # The share of each row that is dealt out evenly, so that no probability starts at 0


def _features(stratum: Stratum) -> Array:
    """The rows as standardized numbers, (f, n); a missing value is at the mean."""
    patterns, columns = stratum.patterns, []
    for name, values in patterns.responses.items():
        family = stratum.plan.variables.linked.get(name)
        if family is None:
            columns.append(values[None])
        elif not family.categories:
            columns.append(np.where(values < 0, np.nan, np.sqrt(np.abs(values)))[None])
        else:
            columns.append(np.where(values < 0, np.nan, values == np.arange(family.categories)[:, None]))
    scaled = []
    for block in columns:
        weights = ~np.isnan(block[0]) * patterns.weights
        weights /= weights.sum() or 1.0
        centred = np.nan_to_num(block - (np.nan_to_num(block) @ weights)[:, None])
        scaled.append(centred * unit_scale((centred**2 @ weights).sum(keepdims=True)))
    return np.vstack(scaled)


def even_shares(stratum: Stratum, count: int) -> Array:
    """Return class probabilities (S, C, n) that are all alike."""
    patterns = stratum.patterns
    return np.full((count, patterns.classes, len(patterns.weights)), 1 / patterns.classes)


def seeded_shares(strata: Sequence[Stratum], count: int, random: np.random.Generator) -> list[Array]:
    """Return each stratum's class probabilities (S, C, n), falling with the distance from C random rows."""
    largest = max(strata, key=lambda stratum: len(stratum.patterns.weights))
    features, patterns = _features(largest), largest.patterns
    chances = np.sqrt(patterns.weights) / np.sqrt(patterns.weights).sum()
    seeds = features.T[random.choice(len(chances), (count, patterns.classes), p=chances)]  # (S, C, f)
    # Each start weighs the variables in its own way, so that the largest contrast does not decide them all.
    stress = random.exponential(size=(count, 1, len(features)))
    products = (stress * seeds).reshape(-1, len(features)) @ features
    nearness = products.reshape(count, patterns.classes, -1) - 0.5 * (stress * seeds**2).sum(-1)[..., None]
    nearness -= nearness.mean(1, keepdims=True)
    nearness *= _SHARPNESS * unit_scale((nearness**2).mean((1, 2)))[:, None, None]
    shares = (1 - _FLOOR) * normalise(nearness, 1)[0] + _FLOOR / patterns.classes
    return [shares if stratum is largest else even_shares(stratum, count) for stratum in strata]


def shifted(centre: MarginalPoint, count: int, random: np.random.Generator) -> Array:
    """Return θ (S, q) with each class's own parameters moved by about what one row can tell apart."""
    mapping = centre.objective.structure.map
    is_own = (np.arange(len(centre.theta)) >= mapping.shared) & (mapping.owners >= 0)
    shifts = random.uniform(-1, 1, (count, len(centre.theta))) * is_own
    size = 1.5 * min(1.0, 3 / np.sqrt(is_own.sum() / len(mapping.offset) + 1e-9))
    return np.asarray(
        centre.theta + size * shifts * unit_scale(len(mapping.offset) * centre.complete.diagonal())
    )
