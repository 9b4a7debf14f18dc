"""The results of latent Markov models."""

from collections.abc import Mapping

import pandas as pd

from semkit.data.coding import CodedRows
from semkit.data.files import DataLike
from semkit.errors import ModelError
from semkit.markov.analysis import MarkovAnalysis
from semkit.options import flag
from semkit.results.tables import marked
from semkit.views.classes import LatentClasses


class LatentStates(LatentClasses):
    def transitions(self, *, se: bool = False, at: Mapping[str, float] | None = None) -> pd.DataFrame:
        """The probability of moving from each state (rows) to each (columns).

        Unless stationary, the rows are also by the wave arrived at. With `se` there is a row per move, with
        its probability and standard error. Covariates are at their means, except those given in `at`.
        """
        analysis = self._chain()
        shares, errors = analysis.transitions(at)
        waves = [] if analysis.panel.stationary else [self._waves()[1:]]
        index = pd.MultiIndex.from_product([*waves, self._states("from"), self._states("to")])
        table = pd.DataFrame({"probability": shares.ravel(), "se": errors.ravel()}, index)
        return self._marked(table.reset_index() if flag("se", se) else table["probability"].unstack())

    def initial_probabilities(self, *, at: Mapping[str, float] | None = None) -> pd.DataFrame:
        """Each state's probability at the first wave, and its standard error. `at` is as in transitions()."""
        shares, errors = self._chain().initial(at)
        return self._marked(pd.DataFrame({"probability": shares, "se": errors}, self._states()))

    def state_shares(self) -> pd.DataFrame:
        """The mean posterior probability of each state (columns) at each wave (rows)."""
        return self._marked(pd.DataFrame(self._chain().wave_shares, self._waves(), self._states()))

    def posterior(self, data: DataLike = None) -> pd.DataFrame:
        """Each row's probability of each class, given the values that it has, indexed like the data.

        A row that lacks a covariate has none. For a latent Markov model the index ends in a level `wave`, and
        the probabilities are given the values at all waves.
        """
        if not isinstance(self._analysis, MarkovAnalysis):
            return super().posterior(data)
        persons, rows = self._coded(data)
        shares, waves = self._analysis.posterior_of(rows), self._waves()
        table = pd.DataFrame(
            shares.reshape(-1, shares.shape[-1]), persons.repeat(len(waves)), self._classes()
        )
        return table.set_index(pd.Index([*waves] * len(persons), name=waves.name), append=True)

    def most_probable_paths(self, data: DataLike = None) -> pd.DataFrame:
        """Each row's most probable sequence of states (Viterbi), with a column per wave."""
        persons, rows = self._coded(data)
        return pd.DataFrame(self._chain().paths_of(rows), persons, self._waves()).astype("Int64")

    def _coded(self, data: DataLike) -> tuple[pd.Index[int], CodedRows]:
        return self._rows_to_classify(data, self._chain().codebook)

    def _chain(self) -> MarkovAnalysis:
        if not isinstance(self._analysis, MarkovAnalysis):
            raise ModelError("The fit has no latent states that change over waves. Fit with latent_markov().")
        return self._analysis

    def _marked(self, table: pd.DataFrame) -> pd.DataFrame:
        """A mark on an index of several levels goes to the columns."""
        return (
            marked(table, self._analysis) if table.index.nlevels == 1 else marked(table.T, self._analysis).T
        )

    def _states(self, name: str = "state") -> pd.Index[int]:
        return self._classes().rename(name)

    def _waves(self) -> pd.Index[int]:
        return pd.RangeIndex(1, self._chain().panel.waves + 1, name="wave")
