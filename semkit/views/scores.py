"""Factor scores and predictions, for the fitted rows or for new ones."""

import warnings
from collections.abc import Hashable, Sequence

import numpy as np
import pandas as pd

from semkit.algebra.threads import threads_for
from semkit.data.coding import Codebook, CodedRows, coded_rows
from semkit.data.columns import Columns
from semkit.data.design import label_text
from semkit.data.files import DataLike, as_frame
from semkit.errors import DataError, ModelError, OptionError, SemkitWarning
from semkit.inference.analysis import Analysis
from semkit.inference.moments import MomentAnalysis
from semkit.inference.scoring import METHODS, Request, Scores
from semkit.marginal.fitted.probits import as_probits
from semkit.marginal.fitted.scores import linked_scores
from semkit.messages import listing
from semkit.options import one_of
from semkit.views.base import View, variables_named


class Scoring(View):
    def scores(
        self,
        data: DataLike = None,
        method: str | None = None,
        *,
        se: bool = False,
        group: Hashable | None = None,
        level: int | None = None,
    ) -> pd.DataFrame:
        """A column per latent variable, indexed like the data. Each row is scored from the values it has.

        For normal variables 'regression' (the default), 'map' and 'eap' are the posterior mean, and
        'bartlett' and 'ml' the unbiased score. With ordinal variables or links 'eap' (the default) and
        'regression' are the posterior mean, 'map' its mode, and 'ml' and 'bartlett' maximise the likelihood.
        `se` adds a column `<name>_se` for each. `group` scores all rows as members of one group, in place of
        reading the group column. With two levels, `level=1` keeps the variables of that level, and `level=2`
        gives a row per cluster, with the random intercepts.
        """
        self._analysis.require_paths()
        method = None if method is None else one_of(*METHODS)("method", method)
        if level is not None:
            self._block({"level": level, "group": next(iter(self._analysis.sample.groups), None)})
            level = int(level)
        if level != 2 and not any(roles.latent for roles in self._analysis.table.roles):
            raise ModelError("The model has no latent variable to score. For its outcomes, use predict().")
        return self._scored(data, self._analysis.codebook, Request(method, se, level=level), group)

    def predict(
        self,
        data: DataLike = None,
        outcomes: str | Sequence[str] | None = None,
        *,
        predictors: str | Sequence[str] | None = None,
        se: bool = False,
        group: Hashable | None = None,
    ) -> pd.DataFrame:
        """The expected value of observed `outcomes`, given the `predictors` that each row has.

        By default the outcomes are the dependent variables that predict nothing, a factor's indicators
        standing for it, and the predictors are all other variables. The outcomes' own values are never read.
        `se` adds the standard deviation of each outcome about its prediction.
        """
        book = self._analysis.codebook
        given = None if predictors is None else _variables(predictors, "predictors", book)
        if outcomes is None:
            outcomes = [name for name in self._analysis.final_variables if name not in (given or ())]
        wanted = _variables(outcomes, "outcomes", book)
        if not wanted:
            raise OptionError("There is no outcome to predict. Name observed variables in outcomes=.")
        if given is not None:
            if both := [name for name in wanted if name in given]:
                raise OptionError(f"Both outcomes= and predictors= name {listing(both)}. Remove it from one.")
            read = (x for x in book.read if x in given or set(book.products.get(x, (x,))) <= set(given))
            book = book._replace(read=tuple(read))
        if not (book := book.without(wanted)).read:
            raise OptionError("There is no variable left to predict from. Name fewer in outcomes=.")
        return self._scored(data, book, Request(None, se, wanted), group)

    def _scored(
        self, data: DataLike, book: Codebook, request: Request, group: Hashable | None
    ) -> pd.DataFrame:
        analysis = self._converged("scores or predictions")
        frame = self._data if data is None else as_frame(data)
        if frame is None:
            raise DataError("The fit holds no rows. Pass those to score as data.")
        position = None if group is None else _position(group, book)
        rows = coded_rows(frame, book, group=position, is_fitted=data is None)
        if rows.problems:
            warnings.warn("\n".join(problem.text for problem in rows.problems), SemkitWarning, stacklevel=3)
        with threads_for(len(book.variables)):
            names, mean, sd = _score_rows(analysis, rows, request)
        if request.errors and sd is not None:
            names, mean = (*names, *(f"{name}_se" for name in names)), np.hstack([mean, sd])
        scores = pd.DataFrame(mean, frame.index, list(names), copy=False)
        if request.level == 2:
            clusters = pd.Index(frame[Columns(frame.columns)[str(book.cluster_column)]])
            return scores.set_axis(clusters).groupby(level=0, sort=False, observed=True).first()
        return scores


def _score_rows(analysis: Analysis, rows: CodedRows, request: Request) -> Scores:
    if isinstance(analysis, MomentAnalysis) and analysis.sample.categories:
        return linked_scores(as_probits(analysis.state, analysis.sample), rows, request)
    return analysis.score_rows(rows, request)


def _variables(names: str | Sequence[str], option: str, book: Codebook) -> tuple[str, ...]:
    return variables_named(option, names, book.read, "no observed variable of the model")


def _position(group: Hashable, book: Codebook) -> int:
    labels = [label_text(label) for label in book.groups]
    if label_text(group) not in labels:
        advice = f"It has {listing(labels)}." if labels else "Remove it."
        raise OptionError(f"group={group!r} was given, but the fit has no such group. {advice}")
    return labels.index(label_text(group))
