"""Tests of single parameters and constraints, without fitting another model."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Real

import numpy as np
import pandas as pd
from scipy import special

from semkit.algebra.threads import threads_for
from semkit.errors import ModelError, OptionError, SemkitWarning
from semkit.inference.hypotheses import addition_tests, equality_tests, wald_test
from semkit.inference.modification import NOT_POSITIVE, OPERATORS, modification_indices
from semkit.inference.score import Yardstick
from semkit.messages import listing
from semkit.results.tables import block_columns
from semkit.views.base import View


@dataclass(frozen=True, slots=True, eq=False)
class HypothesisTest:
    """A chi-square test. `statistic` has been divided by `scale`, which is 1 for a plain estimator."""

    name: str
    statistic: float
    df: int
    pvalue: float
    scale: float = 1.0
    table: pd.DataFrame | None = None  # Of a score test: each constraint or parameter alone

    def __repr__(self) -> str:
        scaled = "" if self.scale == 1 else f" (scaled by {self.scale:.3f})"
        line = f"{self.name}: chi-square {self.statistic:.3f}{scaled} on {self.df} df, p = {self.pvalue:.3g}"
        return line if self.table is None else f"{line}\n\n{self.table}"


class Hypotheses(View):
    def modification_indices(
        self, *, op: str | Sequence[str] | None = None, minimum: float = 0.0, information: str | None = None
    ) -> pd.DataFrame:
        """For each fixed or absent parameter, the fall in chi-square and the change if it alone were freed.

        The largest comes first. Under a robust or inefficient estimator `mi_scaled` is the one to refer to
        chi-square, and the one that sorts and that `minimum` applies to.
        """
        ops = OPERATORS if op is None else (op,) if isinstance(op, str) else tuple(op)
        if not set(ops) <= set(OPERATORS):
            raise OptionError(f"op={op!r} is not available. The choices are {listing(map(repr, OPERATORS))}.")
        if not isinstance(minimum, Real):
            raise OptionError(f"minimum must be a number, not {minimum!r}.")
        analysis = self._converged("modification indices")
        with threads_for(len(analysis.sample.variables)):
            yardstick = Yardstick(analysis, information)
            rows, columns, untested = modification_indices(yardstick, ops)
        frame = pd.DataFrame([row[:3] for row in rows], columns=["lhs", "op", "rhs"])
        frame = frame.assign(**block_columns(analysis.table, [row.block for row in rows]), **columns)
        if any(common := [yardstick.candidates.is_common(row.key) for row in rows]):
            frame["latent_class"] = frame["latent_class"].astype(object).mask(common, None)
        index = "mi_scaled" if "mi_scaled" in columns else "mi"
        if untested:
            message = f"There is no index for {listing(untested)}. {next(iter(untested.values()))}"
            warnings.warn(message, SemkitWarning, stacklevel=2)
        elif op is None and yardstick.candidates.otherwise and frame[index].isna().all():
            message = "The model has no parameter to add, which says nothing of its fit."
            warnings.warn(f"{message} {yardstick.candidates.otherwise}", SemkitWarning, stacklevel=2)
        return frame[frame[index] >= minimum].sort_values(index, ascending=False, ignore_index=True)

    def score_test(
        self, add: str | None = None, *, release: str | None = None, information: str | None = None
    ) -> HypothesisTest:
        """The score test for releasing all equality constraints; `.table` tests each alone.

        `release` keeps to the constraints on some parameters, as in 'x3 ~ 1'. `add` tests freeing fixed or
        absent parameters instead, as in 'f =~ x4; x1 ~~ x2'.
        """
        if add is not None and release is not None:
            raise OptionError("Both add= and release= were given. Test one at a time.")
        analysis = self._converged("score test")
        yardstick = Yardstick(analysis, information)
        with threads_for(len(analysis.sample.variables)):
            if add is None:
                joint, names, singles = equality_tests(yardstick, release and _text(release, "release"))
            else:
                joint, names, singles = addition_tests(yardstick, _text(add, "add"))
        if not joint.df:
            raise ModelError(
                f"There is no test of {listing(names)}: the freer model is not identified, or the fit lies "
                "on its boundary."
            )
        if np.isnan(joint.statistic):
            warnings.warn(
                f"There is no joint test of {listing(names)}. {NOT_POSITIVE}", SemkitWarning, stacklevel=2
            )
        each = singles.statistic if singles.scaled is None else singles.scaled
        table = pd.DataFrame({"constraint" if add is None else "parameter": names, "statistic": each})
        table = table.assign(df=1 * np.isfinite(each), pvalue=special.chdtrc(1, each))
        table = table if add is None else table.assign(epc=singles.change)
        return HypothesisTest("Score test", joint.statistic, int(joint.df), joint.pvalue, joint.scale, table)

    def wald(self, constraints: str) -> HypothesisTest:
        """The Wald test of equalities among labels and definitions, as in 'a == b; c == 0'."""
        test = wald_test(self._converged("Wald test"), _text(constraints, "constraints"))
        return HypothesisTest("Wald test", test.statistic, int(test.df), test.pvalue)


def _text(value: object, option: str) -> str:
    if not isinstance(value, str):
        raise OptionError(
            f"{option} must be model text, not {type(value).__name__}. Separate lines with ';'."
        )
    return value
