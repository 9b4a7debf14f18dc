"""A fit's methods that resample its rows."""

import warnings

from semkit.arguments import whole_number
from semkit.bootstrap import BollenStine, Bootstrap, Tally
from semkit.errors import ModelError, SemkitWarning
from semkit.inference.moments import of_moments
from semkit.options import flag
from semkit.resampling.null import null_sample
from semkit.resampling.refits import Refitter, require_rows
from semkit.tasks import read_seed
from semkit.views.effects import Mediation


class Resampling(Mediation):
    def bootstrap(
        self, draws: int = 1000, seed: int | None = None, *, keep_improper: bool = True
    ) -> Bootstrap:
        """Refit the model to rows drawn with replacement: within groups, and by cluster if the fit has any.

        The result has estimates(), standardized() and effects() with percentile or BCa intervals.
        """
        draws, keep_improper = whole_number("draws", draws, least=2), flag("keep_improper", keep_improper)
        return _warned(Bootstrap(self._analysis, self.effects, draws, read_seed(seed), keep_improper))

    def bollen_stine(
        self, draws: int = 1000, seed: int | None = None, *, keep_improper: bool = True
    ) -> BollenStine:
        """The bootstrap test of exact fit, which does not assume normality: .statistic, .df and .pvalue."""
        draws, keep_improper = whole_number("draws", draws, least=2), flag("keep_improper", keep_improper)
        analysis = of_moments(self._analysis, "Bollen-Stine tests", "Compare log-likelihoods instead.")
        require_rows(analysis)
        solution, df, seed = analysis.solution, analysis.test.plain.df, read_seed(seed)
        if df <= 0:
            raise ModelError("The model is saturated, so there is no fit to test.")
        refits = Refitter(analysis, null_sample(analysis)).bootstrap(draws, seed)
        statistic = 2 * float(solution.point.value) * solution.size
        return _warned(BollenStine(statistic, df, refits, seed, keep_improper))


def _warned[T: Tally](result: T) -> T:
    if problems := result.problems:
        warnings.warn("\n".join(problems), SemkitWarning, stacklevel=3)
    return result
