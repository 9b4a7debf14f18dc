"""The derivatives of the marginal likelihood, against finite differences on fixed nodes."""

import numpy as np
import pytest
from linked_models import MODELS, fitted

from semkit.algebra import tape
from semkit.marginal.likelihood.integration import Fineness


@pytest.mark.parametrize("name", MODELS)
def test_gradient_and_hessian(name):
    solution = fitted(name)._analysis.solution
    random = np.random.default_rng(1)
    scale = solution.point.complete.diagonal() ** -0.5
    moves = 0.02 * scale * random.normal(size=(3, len(scale))) * (solution.structure.map.owners >= 0)
    theta = solution.point.theta + moves[0] * (np.abs(solution.point.theta) > 1e-3)
    objective = solution.objective.fixed_at(theta, Fineness(0))
    point = objective(theta)
    for move in moves[1:] * 1e-3 * (np.abs(theta) > 1e-3):
        up, down = objective(theta + move), objective(theta - move)
        assert (up.value - down.value) / 2 == pytest.approx(point.gradient @ move, rel=1e-5, abs=1e-14)
        found, expected = (up.gradient - down.gradient) / 2 * scale, point.hessian @ move * scale
        np.testing.assert_allclose(found, expected, atol=1e-5 * np.abs(expected).max())


@pytest.mark.parametrize("name", ["classes", "growth classes", "classes on a factor"])
def test_a_batch_is_its_members(name):
    solution = fitted(name)._analysis.solution
    objective = solution.objective
    objective = type(objective)(objective.structure, objective.strata, objective.joint, Fineness(1))
    thetas = solution.point.theta * np.array([[1.0], [1.02], [0.97]])
    batch = objective(thetas)
    for i, point in enumerate(map(objective, thetas)):
        assert batch.value[i] == pytest.approx(point.value, rel=1e-7)
        np.testing.assert_allclose(batch.gradient[i], point.gradient, atol=1e-6)
        np.testing.assert_allclose(batch.complete.terms[i], point.complete.terms, atol=1e-5)


def test_the_tape_differentiates_twice():
    def formula(values):
        start = tape.variables(values[None], 4)
        matrix = start.reshaped(2, 2)
        gram = matrix @ matrix.T + tape.constant(np.eye(2))
        return start, tape.side_by_side([gram.inverse() @ matrix - gram, (start @ start.T).power(-0.5)])

    random = np.random.default_rng(0)
    values, weights, step = random.normal(size=4), random.normal(size=(1, 1, 5)), 1e-6 * np.eye(4)

    def gradient(at):
        start, result = formula(at)
        return result.pull(weights, start)[0]

    start, result = formula(values)
    slopes = [(formula(values + h)[1].value - formula(values - h)[1].value) / 2e-6 for h in step]
    np.testing.assert_allclose(result.tangent, slopes, atol=1e-8)
    np.testing.assert_allclose(gradient(values), (slopes * weights).sum((1, 2, 3)), atol=1e-8)
    bends = [(gradient(values + h) - gradient(values - h)) / 2e-6 for h in step]
    np.testing.assert_allclose(result.pull(weights, start, bend=True)[0], bends, atol=1e-7)
