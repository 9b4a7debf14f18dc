"""One pass over one set of rows: the log-likelihood, and such derivatives by the slots as are asked for.

A row's likelihood is the sum over its group's C classes, each with the probability of the class as one of
its factors. Without classes, C is 1. The B problems are S sets of parameters times the C classes.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from semkit.algebra.dense import Array, Index
from semkit.marginal.likelihood.factors import Factor, Rowwise
from semkit.marginal.likelihood.gaussian import Gaussian
from semkit.marginal.likelihood.integration import is_tabular
from semkit.marginal.likelihood.patterns import Patterns
from semkit.marginal.likelihood.plan import Branch, Linked, Plan
from semkit.marginal.likelihood.posterior import Posterior, normalise, weighted_products
from semkit.marginal.likelihood.reduced import Reduced
from semkit.marginal.likelihood.rules import Rule
from semkit.marginal.likelihood.tabled import Tabled

_CHUNK = 2**17  # Numbers in a chunk's largest array: small enough to stay in the processor's cache
_SCORE_CHUNK = 2**19
_LEAST_SCORE_ROWS = 192  # Tables spend a step on each node of each chunk.


@dataclass(frozen=True, slots=True, eq=False)
class Stratum:
    """Rows of one group that share a plan."""

    group: int
    blocks: slice
    plan: Plan
    patterns: Patterns


class Chunk(NamedTuple):
    rows: slice
    posterior: Posterior
    loglik: Array  # (S, n)
    shares: Array  # (S, C, n), the posterior probabilities of the classes


class Integrand:
    def __init__(self, stratum: Stratum, reduced: Reduced, rule: Rule, kinds: tuple[bool, ...] = ()) -> None:
        """`kinds` are the curvatures that will be asked for, as Rowwise takes them."""
        self.stratum, self.reduced, self._rule = stratum, reduced, rule
        self._by_path = {
            branch.path: list(self.factors_in(branch, kinds)) for branch in stratum.plan.root.walk()
        }
        self.factors = [factor for factors in self._by_path.values() for factor in factors]

    def factors_in(self, branch: Branch, kinds: tuple[bool, ...]) -> Iterator[Factor]:
        plan, patterns = self.stratum.plan, self.stratum.patterns
        is_shared, tabled = self._rule.is_shared or not branch.path, []
        for term in branch.terms:
            if not isinstance(term, Linked):
                yield Gaussian(term, self.reduced, patterns)
            elif is_shared and is_tabular(term, len(plan.variables.inputs)):
                tabled.append(term)
            else:
                yield Rowwise(term, self.reduced, patterns, kinds)
        if tabled:
            yield Tabled(tabled, self._rule.nodes(branch.path, slice(None)), plan, self.reduced, patterns)

    def chunks(self, for_scores: bool = False) -> Iterator[Chunk]:
        patterns, batch = self.stratum.patterns, len(self.reduced.flat)
        width = max(
            self._rule.size(path) * max((factor.width for factor in factors), default=1)
            for path, factors in self._by_path.items()
        )
        size, least = (_SCORE_CHUNK if for_scores else _CHUNK), max(1024 // int(np.sqrt(width)), 4)
        if for_scores and self._rule.is_shared:
            least = max(least, min(_LEAST_SCORE_ROWS, 16 * size // (width * batch)))
        step = min(max(size // (width * batch), least), 2**13)
        for rows in patterns.chunks(step):
            count = len(patterns.weights[rows])
            posterior = Posterior(self.stratum.plan.root, self._by_path, self._rule, rows, (batch, count))
            shares, loglik = normalise(posterior.log.reshape(-1, patterns.classes, count), 1)
            yield Chunk(rows, posterior, loglik, shares)


class Sweep:
    """The log-likelihood (S,), with its gradient and the complete data's curvature by the slots."""

    def __init__(self, integrand: Integrand, shares: Array | None = None) -> None:
        """With `shares` (S, C, n), these stand in for the posterior probabilities of the classes."""
        self._integrand, weights = integrand, integrand.stratum.patterns.weights
        self.loglik: Array = np.zeros(1)
        self.sizes: Array = np.zeros(1)  # (S, C), the expected rows in each class
        for chunk in self._chunks():
            self.loglik = self.loglik + chunk.loglik @ weights[chunk.rows]
            by_class = (chunk.shares if shares is None else shares[..., chunk.rows]) * weights[chunk.rows]
            self.sizes = self.sizes + by_class.sum(-1)
            self._add(chunk, by_class.reshape(-1, 1, by_class.shape[-1]))

    def _chunks(self) -> Iterator[Chunk]:
        return self._integrand.chunks()

    def _add(self, chunk: Chunk, weights: Array) -> None:
        chunk.posterior.add(weights)

    @cached_property
    def _by_entry(self) -> Array:
        gradient = np.zeros_like(self._integrand.reduced.flat)
        for factor in self._integrand.factors:
            for places, values in factor.gradients():
                gradient[:, places] += values
        return gradient

    @property
    def gradient(self) -> Array:
        """(B, k)"""
        return self._integrand.reduced.pull(self._by_entry)

    def complete(self, exact: bool, along: Reduced | None = None) -> Array:
        """Minus the complete data's Hessian, (B, k, k); unless `exact`, a semi-definite stand-in.

        With `along`, the slots move the reduced form as they do at that other point.
        """
        reduced = along or self._integrand.reduced
        batch, moving = len(reduced.flat), reduced.jacobian.shape[-1]
        result = -reduced.bend(self._by_entry) if exact else np.zeros((batch, moving, moving))
        for factor in self._integrand.factors:
            for places, values in factor.curvatures(exact):
                jacobian = reduced.jacobian[:, places]
                stacked = jacobian.reshape(len(jacobian), places.size, moving)
                result += stacked.mT @ (values @ jacobian).reshape(batch, places.size, moving)
        return result


class ScoreSweep(Sweep):
    """Adds, for one set of parameters, sums of products of the rows' scores. They are by C·R entries."""

    def __init__(self, integrand: Integrand, with_missing: bool) -> None:
        patterns = integrand.stratum.patterns
        batch = len(integrand.reduced.flat)
        parts = [factor.jacobian for factor in integrand.factors]
        self.jacobian = np.concatenate([np.broadcast_to(part, (batch, *part.shape[1:])) for part in parts], 1)
        size = self.jacobian.shape[1]
        self._within = np.zeros((batch, size, size)) if with_missing else None
        self.products = np.zeros((batch * size, batch * size))  # Weighted as the likelihood is
        is_plain = np.array_equal(patterns.weights, patterns.squares)
        self.meat = self.products if is_plain else np.zeros_like(self.products)  # With squared weights
        self.by_cluster: list[tuple[Index, Array]] = []  # Clusters' numbers, and their totals (C·R, ·)
        super().__init__(integrand)

    def _chunks(self) -> Iterator[Chunk]:
        return self._integrand.chunks(for_scores=True)

    def _add(self, chunk: Chunk, weights: Array) -> None:
        super()._add(chunk, weights)
        patterns = self._integrand.stratum.patterns
        scores = chunk.posterior.scores(weights, self._within)[:, :, 0]
        if len(scores) > 1:
            if self._within is not None:
                self._within += weighted_products(scores, weights)
            scores = scores * chunk.shares[0][:, None]
        scores = scores.reshape(1, -1, scores.shape[-1])
        self.products += weighted_products(scores, patterns.weights[None, chunk.rows])[0]
        if patterns.clusters is not None:
            clusters = patterns.clusters[chunk.rows]
            starts = np.flatnonzero(np.diff(clusters, prepend=-1))
            totals = np.add.reduceat(scores[0] * patterns.weights[chunk.rows], starts, axis=1)
            self.by_cluster.append((clusters[starts], totals))
        elif self.meat is not self.products:
            self.meat += weighted_products(scores, patterns.squares[None, chunk.rows])[0]

    def missing(self) -> Array:
        """The posterior variance of the complete data's scores, over axes and classes, (C·R, C·R)."""
        assert self._within is not None
        classes, size = self._within.shape[:2]
        result = -self.products if classes > 1 else np.zeros_like(self.products)
        for i, block in enumerate(self._within):
            result[i * size : (i + 1) * size, i * size : (i + 1) * size] += block
        return result
