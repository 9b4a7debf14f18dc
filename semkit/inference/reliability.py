"""The reliability of each factor's sum score, and how distinct the factors' items are.

An item has a *score*, which is what gets summed, and a *response*, which is what loads on the factors: the
score itself, a latent response, or a linear predictor. A family of models supplies a `Measurement`.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import combinations
from typing import NamedTuple, Protocol

import numpy as np

from semkit.algebra.dense import Array, correlation, diagonal, inverse, outer, unit_scale, where_true
from semkit.errors import DataError, ModelError
from semkit.inference.admissibility import proper_blocks
from semkit.lisrel.structure import State
from semkit.messages import listing

_LATENT = ("ordinal", "guessing")  # The kinds of item that have a latent response


class Sums(Protocol):
    """What the model says of the sum of some items' scores. A ModelError says why it is silent."""

    def variance(self, items: Sequence[str]) -> float: ...

    def covariance(self, items: Sequence[str], cross: Array) -> float:
        """That of two such sums, whose k responses have the cross-covariance (k, k)."""


class Observed(Protocol):
    """The sample's covariances (k, k) of some items. A DataError says why there are none."""

    def of_scores(self, items: Sequence[str]) -> Array: ...

    def of_responses(self, items: Sequence[str]) -> Array:
        """Polychoric and polyserial, for items with ordered categories."""


@dataclass(frozen=True, eq=False)
class Measurement:
    """One block of a fit, with p observed and m structural variables."""

    state: State
    block: int
    implied: Array  # (p, p), of the responses; NaN where the model gives none
    structural: Array  # (m, m)
    sums: Sums
    observed: Observed
    kinds: Mapping[str, str] = field(default_factory=dict)  # Of the items that are not normal, as in family=
    owners: Mapping[str, str] = field(default_factory=dict)  # The item of a nominal category, such as y[2]
    unscaled: Collection[str] = ()  # The factors that have no items of their own to sum
    caveat: str = ""  # What a reader must know of the implied moments


class Coefficients(NamedTuple):
    values: dict[str, float]
    gaps: dict[str, str]  # Why a value is NaN


def among(cov: Array, names: Sequence[str], items: Sequence[str]) -> Array:
    """The part (k, k) of a matrix (p, p) that is for some of its variables."""
    at = [names.index(name) for name in items]
    return np.asarray(cov[np.ix_(at, at)])


def items_of(factor: str, indicators: Mapping[str, Sequence[str]]) -> list[str]:
    """Return the observed variables that measure a factor, directly or through factors below it."""
    below = (items_of(name, indicators) if name in indicators else [name] for name in indicators[factor])
    return list(dict.fromkeys(item for items in below for item in items))


def _loadings(state: State, block: int) -> tuple[dict[str, list[str]], Array]:
    """Return each factor's indicators, and the loadings among all nodes. One fixed at zero does not count."""
    table, layout, values = state.structure.table, state.structure.layout, state.values[block]
    counts = state.structure.map.varies[block] | (values != 0)
    # A loading that data() reads is shown at the column's mean, which may well be zero.
    counts[[layout.slots[row.key] for row in table.rows if row.data and row.block == block]] = True
    loadings = np.zeros((len(layout.observed) + len(layout.structural),) * 2)
    indicators = {}
    for factor, names in table.roles[block].indicators.items():
        slots = {x: layout.slots[factor, "=~", x] for x in names if x}
        indicators[factor] = [x for x, slot in slots.items() if counts[slot]]
        loadings[[layout.nodes[x] for x in slots], layout.nodes[factor]] = values[list(slots.values())]
    return indicators, loadings


class Scales:
    """The factors of one block, each with the sum of its items."""

    def __init__(self, model: Measurement) -> None:
        self._model, self._layout = model, model.state.structure.layout
        self._indicators, self._loadings = _loadings(model.state, model.block)
        self._reach = inverse(np.eye(len(self._loadings)) - self._loadings)  # Through lower factors too
        self._variances = np.concatenate([diagonal(model.implied), diagonal(model.structural)])
        every = {factor: items_of(factor, self._indicators) for factor in self._indicators}
        self.has_factors, self.caveat = any(every.values()), model.caveat
        self.is_proper = bool(proper_blocks(model.state)[model.block])
        self.items = {f: items for f, items in every.items() if items and f not in model.unscaled}

    def coefficients(self, factor: str) -> Coefficients:
        items, observed = self.items[factor], self._model.observed
        formulas: dict[str, Callable[[], float]] = {
            "alpha": lambda: alpha(observed.of_scores(items)),
            "omega": lambda: self._omega(items, self._common(items)),
            "omega_hierarchical": lambda: self._omega(items, self._due_to(factor, items)),
            "ave": lambda: self._variance_extracted(factor),
        }
        if self._of_kind(items, _LATENT):
            formulas["alpha_ordinal"] = lambda: self._ordinal_alpha(items)
            formulas["omega_ordinal"] = lambda: self._ordinal_omega(items)
        result = Coefficients(dict.fromkeys(formulas, np.nan), {})
        for name, formula in formulas.items():
            try:
                self._require_order(items)
                value = formula()
                if not (self.is_proper or name.startswith("alpha") or 0 <= value <= 1):
                    raise ModelError("The improper solution puts the value outside 0 to 1.")
                result.values[name] = value
            except (DataError, ModelError) as cause:
                result.gaps[name] = str(cause)
        return result

    def reversed_items(self, factor: str) -> list[str]:
        """Name the items on the lighter side of the first principal component of the factor's items."""
        items = self.items[factor]
        if (
            not self.is_proper
            or self._of_kind(items, ["nominal"])
            or np.isnan(implied := self._implied(items)).any()
        ):
            return []
        component = np.linalg.eigh(correlation(implied))[1][:, -1]
        return [items[i] for i in where_true(component * np.sign(component.sum()) < -1e-8)]

    def htmt(self, geometric: bool) -> tuple[list[str], Array]:
        """Return the factors of observed indicators, and their heterotrait-monotrait ratios."""
        scales = {f: items for f, items in self.items.items() if items == self._indicators[f]}
        ordered = [f for f, items in scales.items() if not self._of_kind(items, ["nominal"])]
        if not ordered:
            self._require_order([x for items in scales.values() for x in items])
        names = list(dict.fromkeys(x for f in ordered for x in scales[f]))
        sizes = np.abs(correlation(self._model.observed.of_responses(names)))
        members = [[names.index(x) for x in items] if f in ordered else [] for f, items in scales.items()]
        return list(scales), htmt(sizes, members, geometric)

    def _omega(self, items: Sequence[str], shared: Array) -> float:
        self._require_moments(items)
        return self._model.sums.covariance(items, shared) / self._model.sums.variance(items)

    def _ordinal_omega(self, items: Sequence[str]) -> float:
        self._require_responses(items)
        units = self._units(items, diagonal(self._implied(items)))
        return float(units @ self._common(items) @ units / (units @ self._implied(items) @ units))

    def _ordinal_alpha(self, items: Sequence[str]) -> float:
        self._require_latent(items)
        if guessed := self._of_kind(items, ["guessing"]):
            raise ModelError(
                f"Under guessing, the tetrachoric correlations of {listing(guessed)} are not those of the "
                "latent responses. Use omega_ordinal."
            )
        cov = self._model.observed.of_responses(items)
        return alpha(cov * outer(self._units(items, diagonal(cov))))

    def _variance_extracted(self, factor: str) -> float:
        names = self._indicators[factor]
        self._require_responses(names)
        nodes, own = self._nodes(names), self._layout.nodes[factor]
        weights = self._units(names, self._variances[nodes]) ** 2
        extracted = weights @ self._loadings[nodes, own] ** 2 * self._variances[own]
        return float(extracted / (weights @ self._variances[nodes]))

    def _implied(self, items: Sequence[str]) -> Array:
        return among(self._model.implied, self._layout.observed, items)

    def _common(self, items: Sequence[str]) -> Array:
        """The covariance of the responses that is due to all factors."""
        loadings = self._loadings[self._nodes(items), len(self._layout.observed) :]
        used = np.flatnonzero(loadings.any(0))  # Other variables may have no moments.
        return np.asarray(
            loadings[:, used] @ self._model.structural[np.ix_(used, used)] @ loadings[:, used].T
        )

    def _due_to(self, factor: str, items: Sequence[str]) -> Array:
        own = self._layout.nodes[factor]
        return np.asarray(outer(self._reach[self._nodes(items), own]) * self._variances[own])

    def _nodes(self, names: Sequence[str]) -> list[int]:
        return [self._layout.nodes[name] for name in names]

    def _units(self, names: Sequence[str], variances: Array) -> Array:
        """A latent response has no scale of its own, and counts with unit variance."""
        return np.where(np.isin(names, self._of_kind(names, _LATENT)), unit_scale(variances), 1.0)

    def _of_kind(self, names: Sequence[str], kinds: Collection[str]) -> list[str]:
        items = dict.fromkeys(self._model.owners.get(name, name) for name in names)
        return [item for item in items if self._model.kinds.get(item) in kinds]

    def _require_order(self, items: Sequence[str]) -> None:
        if nominal := self._of_kind(items, ["nominal"]):
            raise ModelError(
                f"Nominal items ({listing(nominal)}) have no sum and no correlations. If their categories "
                "have an order, name them in ordered=; or see marginal_reliability()."
            )

    def _require_latent(self, names: Sequence[str]) -> None:
        if without := self._of_kind(names, set(self._model.kinds.values()) - set(_LATENT)):
            raise ModelError(f"Counts and partial-credit items ({listing(without)}) have no latent response.")

    def _require_moments(self, names: Sequence[str]) -> None:
        if unknown := [x for x in names if np.isnan(self._variances[self._layout.nodes[x]])]:
            raise ModelError(
                f"The model implies no variance for {listing(unknown)}, because a modelled variable acts "
                "there by its observed value, through a link or a product. Fit the factors without that path."
            )

    def _require_responses(self, names: Sequence[str]) -> None:
        self._require_latent(names)
        self._require_moments(names)


def alpha(cov: Array) -> float:
    items = len(cov)
    return float(items / (items - 1) * (1 - np.trace(cov) / cov.sum())) if items > 1 else np.nan


def htmt(sizes: Array, members: Sequence[Sequence[int]], geometric: bool) -> Array:
    """Return the ratios (f, f), given the items' absolute correlations and the positions of each factor's.

    A ratio needs two factors that each have two items, and none in common.
    """

    def average(values: Array) -> float:
        with np.errstate(divide="ignore"):
            return float(np.exp(np.log(values).mean()) if geometric else values.mean())

    ratios = np.where(np.eye(len(members)), 1.0, np.nan)
    within = {
        i: average(sizes[np.ix_(at, at)][np.triu_indices(len(at), 1)])
        for i, at in enumerate(members)
        if len(at) > 1
    }
    for i, j in combinations(within, 2):
        if set(members[i]).isdisjoint(members[j]):
            between = average(sizes[np.ix_(members[i], members[j])])
            ratios[i, j] = ratios[j, i] = between / np.sqrt(within[i] * within[j])
    return ratios
