"""The tree of integrals on one chunk of rows: likelihoods go up it, and posterior weights come down."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from semkit.algebra.dense import Array
from semkit.marginal.likelihood.factors import Factor, Piece
from semkit.marginal.likelihood.plan import Branch
from semkit.marginal.likelihood.rules import Rule

Factors = Mapping[tuple[int, ...], Sequence[Factor]]  # By the path of their branch


def normalise(log: Array, axis: int) -> tuple[Array, Array]:
    """Turn log-weights into probabilities along an axis, in place. Return those, and the log of the total."""
    if log.shape[axis] == 1:
        return np.ones(log.shape), log.squeeze(axis)
    top = log.max(axis, keepdims=True)
    log -= top
    # Subnormal numbers would slow every later product a hundredfold.
    np.exp(np.maximum(log, -230.0, out=log), out=log)
    total = log.sum(axis, keepdims=True)
    log *= 1 / total
    return log, (top + np.log(total)).squeeze(axis)


class Posterior:
    """A branch at its Q nodes: each of the A nodes of the branches above, with each point of its own axis."""

    log: Array

    def __init__(
        self, branch: Branch, factors: Factors, rule: Rule, chunk: slice, shape: tuple[int, int]
    ) -> None:
        """`shape` is (B, n)."""
        self.path, self.nodes = branch.path, rule.nodes(branch.path, chunk)
        self._pieces: list[Piece] = [factor.at(self.nodes, chunk) for factor in factors[branch.path]]
        self.children = [Posterior(child, factors, rule, chunk, shape) for child in branch.children]
        self._shape = batch, count, rows = shape[0], rule.size(branch.path), shape[1]
        logs = [*(piece.log for piece in self._pieces), *(child.log for child in self.children)]
        # Every log is a fresh array, so the first of full size can take the sum.
        whole = next((i for i, log in enumerate(logs) if log.shape == self._shape), None)
        log = np.zeros(self._shape) if whole is None else logs.pop(whole)
        for other in (*logs, *([self.nodes.log_weights] if branch.path else [])):
            log += other
        own = rule.size(branch.path[-1:])
        # Given the nodes above: (B, A, Q/A, n) and (B, A, n)
        self._given, self.log = normalise(log.reshape(batch, count // own, own, rows), 2)

    def weights(self, above: Array) -> Array:
        """Spread the weights of the nodes above, (B, A, n), over this branch's, (B, Q, n)."""
        return (self._given * above[:, :, None]).reshape(self._shape) if self.path else above

    def walk(self, above: Array) -> Iterator[tuple[Posterior, Array]]:
        """Yield this branch and all below it, with their weights."""
        yield self, (weights := self.weights(above))
        for child in self.children:
            yield from child.walk(weights)

    def add(self, above: Array) -> None:
        """Add the weighted rows to the factors' sums."""
        for branch, weights in self.walk(above):
            for piece in branch._pieces:
                piece.add(weights)

    def scores(self, above: Array, variance: Array | None) -> Array:
        """Return the posterior mean of the complete-data scores given the nodes above, (B, R, A, n).

        Their weighted posterior variance, which is the missing information (Louis, 1982), is added to
        `variance` (B, R, R) a branch at a time, by the law of total variance. Scores are in the order of
        walk().
        """
        weights = self.weights(above)
        if self.path and not self.children and len(self._pieces) == 1 and self._pieces[0].spread:
            means, squares = self._pieces[0].spread(self._given, None if variance is None else weights)
            if variance is not None and squares is not None:
                variance[:, : means.shape[1], : means.shape[1]] += squares - weighted_products(means, above)
            return means
        parts = [piece.scores() for piece in self._pieces]
        for child in self.children:
            start = sum(part.shape[1] for part in parts)
            parts.append(child.scores(weights, None if variance is None else variance[:, start:, start:]))
        return self._averaged(parts, weights, variance)

    def _averaged(self, parts: list[Array], weights: Array, variance: Array | None) -> Array:
        batch, *points = self._shape
        whole = [np.broadcast_to(part, (batch, part.shape[1], *points)) for part in parts]
        scores = (
            parts[0] if len(parts) == 1 and parts[0].shape == whole[0].shape else np.concatenate(whole, 1)
        )
        if not self.path:
            return scores
        scores = scores.reshape(batch, scores.shape[1], *self._given.shape[1:])
        means = np.einsum("bfarn,barn->bfan", scores, self._given)
        if variance is not None:
            scores -= means[:, :, :, None]
            size = scores.shape[1]
            variance[:, :size, :size] += weighted_products(scores, weights)
        return np.asarray(means)


def weighted_products(scores: Array, weights: Array) -> Array:
    """Sum w·ss' over all trailing axes of (B, R, ...), whose weights are (B, ...)."""
    root = scores.reshape(*scores.shape[:2], weights[0].size) * np.sqrt(weights).reshape(len(weights), 1, -1)
    return np.array([each @ each.T for each in root])  # One at a time, NumPy sees that it is symmetric.
