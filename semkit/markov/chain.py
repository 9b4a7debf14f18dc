"""The recursions along a hidden chain of C states, for S sets of parameters and n persons at once.

A person's likelihood is a sum over paths of a product of *steps*. A step's value depends on the current state
and, if the step is a move, on the next one too. So its arrays are (..., C, D, n), where D is C for a move and
otherwise 1.
"""

from collections.abc import Iterable, Sequence

import numpy as np

from semkit.algebra.dense import Array, Index


def _onward(joint: Array, axis: int) -> Array:
    """Sum a step's terms by the state that holds after it. `axis` is that of the current state."""
    return joint.squeeze(axis + 1) if joint.shape[axis + 1] == 1 else np.asarray(joint.sum(axis))


def forward_backward(steps: Sequence[Array]) -> tuple[Array, list[Array]]:
    """Return the log-likelihoods (S, n), and the posterior probabilities (S, C, D, n) at each step."""
    filtered: Array = np.ones((*steps[0].shape[:2], 1))
    loglik: Array = np.zeros(1)
    earlier: list[Array | None] = []  # At a move, P(state | next state, the data so far)
    for step in steps:
        joint = filtered[:, :, None] * step
        filtered = _onward(joint, 1)
        earlier.append(np.divide(joint, filtered[:, None], out=joint) if step.shape[2] > 1 else None)
        total = filtered.sum(1, keepdims=True)
        filtered /= total
        loglik = loglik + np.log(total[:, 0])
    smoothed = filtered
    chances: list[Array] = []
    for given in reversed(earlier):
        chances.append(smoothed[:, :, None] if given is None else given * smoothed[:, None])
        smoothed = smoothed if given is None else chances[-1].sum(2)
    return loglik, chances[::-1]


def viterbi(steps: Sequence[Array]) -> Index:
    """Return the states (T, n) on each person's most probable path. The steps are (C, D, n)."""
    best, origins = np.zeros((1, 1)), []
    for step in steps:
        joint = best[:, None] + np.log(step)
        if step.shape[1] > 1:
            origins.append(joint.argmax(0))
        best = joint.max(0) if step.shape[1] > 1 else joint[:, 0]
    path = [best.argmax(0)]
    for origin in reversed(origins):
        path.append(np.take_along_axis(origin, path[-1][None], 0)[0])
    return np.array(path[::-1])


def score_moments(
    steps: Iterable[tuple[Array, Array, Array]], weights: Array, states: int, size: int
) -> tuple[Array, Array]:
    """Return each person's score (n, q), and the weighted sum of E(ss' | data) for complete scores s, (q, q).

    A step is its posterior (C, D, n), its scores by r entries (C, D, n, r), and their Jacobian (C, r, q).
    A path's score is the sum of its steps' scores. So the products of a step with all earlier ones need only
    the expected sum so far on the paths through each state, which is carried forward.
    """
    carried: Array = np.zeros((len(weights), states, size))
    half = np.zeros((size, size))
    for chance, scores, jacobian in steps:
        # Where each wave has its own parameters, a step moves few of them.
        live = scores.any((0, 1, 2))
        used = np.flatnonzero(jacobian[:, live].any((0, 1)))
        scores, jacobian = scores[..., live], jacobian[:, live][..., used]
        branching = chance / np.maximum(chance.sum(1, keepdims=True), np.finfo(float).tiny)
        weighted, own = scores * weights[:, None], chance[..., None] * scores
        earlier = carried.transpose(1, 2, 0) @ (branching[..., None] * weighted).sum(1)
        earlier[:, used] += 0.5 * jacobian.mT @ (own.mT @ weighted).sum(1)
        half[:, used] += (earlier @ jacobian).sum(0)
        if chance.shape[1] > 1:
            carried = np.ascontiguousarray(branching.T) @ carried
        carried[..., used] += _onward(own @ jacobian[:, None], 0).swapaxes(0, 1)
    return carried.sum(1), half + half.T
