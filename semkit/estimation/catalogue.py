"""The discrepancies by the names that estimators.py gives them."""

from collections.abc import Callable

from semkit.estimation import ordinal, weights
from semkit.estimation.discrepancy import Discrepancy
from semkit.estimation.incomplete import Incomplete
from semkit.estimation.normal import Normal
from semkit.estimation.setting import Setting

DISCREPANCIES: dict[str, Callable[[Setting], Discrepancy]] = {
    "normal": Normal.of,
    "incomplete": Incomplete,
    "generalized": weights.generalized,
    "unweighted": weights.unweighted,
    "diagonal": lambda setting: weights.diagonally_weighted(weights.unweighted(setting)),
    "diagonal.nt": lambda setting: weights.normal_diagonally_weighted(weights.unweighted(setting)),
    "full": lambda setting: weights.fully_weighted(weights.unweighted(setting)),
    "ordinal.unweighted": ordinal.unweighted,
    "ordinal.diagonal": lambda setting: weights.diagonally_weighted(ordinal.unweighted(setting)),
    "ordinal.full": lambda setting: weights.fully_weighted(ordinal.unweighted(setting)),
}
