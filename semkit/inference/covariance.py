"""The sampling covariance of the free parameters."""

from semkit.algebra.arrow import Covariance
from semkit.estimation.solve import Solution
from semkit.options import Options


def parameter_covariance(solution: Solution, options: Options) -> Covariance | None:
    if solution.inverse_information is None or options.se == "none":
        return None
    expected = options.information == "expected"
    inverse = solution.inverse_information if expected else solution.point.hessian.inverse()
    return inverse * (1 / solution.size)
