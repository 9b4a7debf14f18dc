"""Analytic derivatives against finite differences, and the batch axis against a loop."""

from dataclasses import replace

import numpy as np
import pytest
from reference_cases import CASES

from semkit.estimation.newton import minimize
from semkit.estimation.objective import MomentObjective
from semkit.inference.standardize import Standardizer

NAMES = [
    "ml-democracy",
    "ml-effect_coding",
    "ml-error_covaries_with_factor",
    "ml-feedback_loop",
    "ml-growth_basis",
    "ml-product_of_a_mediator",
    "robust-composites",
    "robust-fiml_weights",
    "robust-gls_covariates",
    "groups-blocks_with_other_variables",
    "groups-fiml_mlr",
    "groups-vectors",
    "groups-wls",
    "ordinal-covariates",
    "ordinal-equal_intercepts",
    "ordinal-probit_paths_delta",
    "ordinal-probit_paths_theta",
    "ordinal-wls",
]


@pytest.fixture(params=NAMES, scope="module")
def analysis(request):
    return CASES[request.param].fit()._analysis


def objective_of(analysis):
    return MomentObjective(analysis.solution.structure, analysis.solution.discrepancy)


def near_solution(analysis, *batch):
    theta = analysis.solution.point.theta
    return theta * np.random.default_rng(1).uniform(0.97, 1.03, (*batch, len(theta)))


def differences(function, theta, step=1e-5):
    columns = [
        (function(theta + shift) - function(theta - shift)) / (2 * step)
        for shift in step * np.eye(len(theta))
    ]
    return np.stack(columns, axis=-1)


def test_gradient(analysis):
    objective, theta = objective_of(analysis), near_solution(analysis)

    np.testing.assert_allclose(
        objective(theta).gradient, differences(lambda t: objective(t).value, theta), atol=1e-7
    )


def test_hessian(analysis):
    objective, theta = objective_of(analysis), near_solution(analysis)
    real = np.ix_(*[analysis.solution.structure.map.owners >= 0] * 2)

    expected = differences(lambda t: objective(t).gradient, theta)

    np.testing.assert_allclose(objective(theta).hessian.dense()[real], expected[real], rtol=1e-6, atol=1e-6)


def test_information_is_the_hessian_where_the_model_holds():
    analysis = CASES["ml-feedback_loop"].fit()._analysis
    solution = analysis.solution
    exact = replace(solution.discrepancy, target=analysis.state.moments)
    objective = MomentObjective(solution.structure, exact)

    expected = differences(lambda t: objective(t).gradient, solution.point.theta)

    np.testing.assert_allclose(solution.point.information.dense(), expected, rtol=1e-6, atol=1e-6)


def test_jacobian_of_the_standardized_solution(analysis):
    structure, theta = analysis.solution.structure, analysis.solution.point.theta
    rows = list(range(len(analysis.table.rows)))

    def standardized(t):
        return Standardizer(structure.at(t), analysis.sample).values().ravel()[structure.map.cells]

    actual = analysis.state.row_gradients(rows, analysis.standardizer.jacobian()).T

    np.testing.assert_allclose(actual, differences(standardized, theta), rtol=1e-6, atol=1e-7)


def test_a_batch_gives_what_its_members_give_alone(analysis):
    objective, thetas = objective_of(analysis), near_solution(analysis, 3)

    batch = objective(thetas)

    for i, theta in enumerate(thetas):
        np.testing.assert_allclose(batch.value[i], objective(theta).value)
        np.testing.assert_allclose(batch.hessian.terms[i], objective(theta).hessian.terms, atol=1e-10)


def test_a_batch_converges_past_an_inadmissible_member():
    analysis = CASES["ml-democracy"].fit()._analysis
    objective, thetas = objective_of(analysis), near_solution(analysis, 4)
    thetas[2] *= -1

    found = minimize(objective, objective(thetas), 50)

    assert found.converged.tolist() == [True, True, False, True]
    np.testing.assert_allclose(found.point.theta[[0, 1, 3]], [analysis.solution.point.theta] * 3, atol=1e-7)
