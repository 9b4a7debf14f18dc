"""The results of mixtures."""

import warnings

import numpy as np
import pandas as pd

from semkit.algebra.threads import threads_for
from semkit.data.coding import Codebook, CodedRows, coded_rows
from semkit.data.files import DataLike, as_frame
from semkit.errors import ConvergenceError, DataError, ModelError, SemkitWarning
from semkit.mixture.analysis import MixtureAnalysis
from semkit.mixture.items import item_probabilities
from semkit.results.tables import marked
from semkit.views.base import View


class LatentClasses(View):
    def class_shares(self) -> pd.Series[float]:
        """Each class's mean posterior probability."""
        analysis = self._mixture()
        return marked(pd.Series(analysis.shares, self._classes(), name="share"), analysis)

    def posterior(self, data: DataLike = None) -> pd.DataFrame:
        """Each row's probability of each class, given the values that it has, indexed like the data.

        A row that lacks a covariate has none.
        """
        analysis = self._mixture()
        book = analysis.codebook
        index, rows = self._rows_to_classify(data, book)
        with threads_for(len(book.variables)):
            return pd.DataFrame(analysis.posterior_of(rows), index, self._classes(), copy=False)

    def classify(self, data: DataLike = None) -> pd.Series[int]:
        """Each row's most probable class, indexed like the data."""
        posterior = self.posterior(data)
        best = pd.Series(posterior.to_numpy().argmax(1) + 1, posterior.index, "Int64", "latent_class")
        return best.mask(posterior.iloc[:, 0].isna().to_numpy())

    def classification_table(self) -> pd.DataFrame:
        """The mean posterior probability of each class (columns), by the most probable class (rows)."""
        analysis = self._mixture()
        totals = analysis.assignments.sum(1, keepdims=True)
        means = analysis.assignments / np.where(totals > 0, totals, np.nan)
        return marked(pd.DataFrame(means, self._classes().rename("most_probable"), self._classes()), analysis)

    def item_probabilities(self) -> pd.DataFrame:
        """A row per class, item and category: its probability within the class, and the standard error."""
        return marked(item_probabilities(self._mixture()), self._analysis)

    def _rows_to_classify(self, data: DataLike, book: Codebook) -> tuple[pd.Index[int], CodedRows]:
        if not self._analysis.solution.converged:
            raise ConvergenceError("The fit did not converge, so it classifies no rows.", self)
        frame = self._data if data is None else as_frame(data)
        if frame is None:
            raise DataError("The fit holds no rows. Pass those to classify as data.")
        rows = coded_rows(frame, book, is_fitted=data is None)
        if rows.problems:
            warnings.warn("\n".join(problem.text for problem in rows.problems), SemkitWarning, stacklevel=3)
        return frame.index, rows

    def _mixture(self) -> MixtureAnalysis:
        if not isinstance(self._analysis, MixtureAnalysis):
            raise ModelError("The fit has no latent classes. Fit with classes=, lca() or lpa().")
        return self._analysis

    def _classes(self) -> pd.Index[int]:
        return pd.Index(self._analysis.table.labels["latent_class"], name="latent_class")
