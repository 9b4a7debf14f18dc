"""A fit's methods that resample its rows."""

import warnings

from semkit.arguments import whole_number
from semkit.bootstrap import BollenStine, Bootstrap, Tally
from semkit.errors import ModelError, SemkitWarning
from semkit.options import flag
from semkit.resampling.null import exact_fit_test, null_of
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
        """The bootstrap test of exact fit, which does not assume normality: .statistic, .df and .pvalue.

        Its .method says how the model was made to hold in the draws.
        """
        draws, keep_improper = whole_number("draws", draws, least=2), flag("keep_improper", keep_improper)
        analysis, seed = self._analysis, read_seed(seed)
        require_rows(analysis)
        statistic, df = exact_fit_test(analysis)
        if df <= 0:
            raise ModelError("The model is saturated, so there is no fit to test.")
        null = null_of(analysis)
        refits = Refitter(analysis, null).bootstrap(draws, seed)
        return _warned(BollenStine(statistic, df, null.method, refits, seed, keep_improper))


def _warned[T: Tally](result: T) -> T:
    if problems := result.problems:
        warnings.warn("\n".join(problems), SemkitWarning, stacklevel=3)
    return result
