"""One call that fits a mixture with 1, 2, ... classes, and compares the fits."""

import math
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from numbers import Integral
from types import MappingProxyType
from typing import Any

import pandas as pd
lazy from matplotlib.figure import Figure

from semkit.algebra.dense import Array
from semkit.errors import ConvergenceError, IdentificationError, ModelError, OptionError, SemkitWarning
from semkit.fit import Fit
from semkit.latent_states import latent_markov
from semkit.messages import Section, counted, listing
from semkit.mixture.ratio_test import RatioTest, ratio_test
from semkit.results.document import Summary
from semkit.results.formats import count, probability, rounded
lazy from semkit.plots.classes import criteria_figure

DRAWS = 99
_MEASURES = ["logl", "npar", "aic", "bic", "bic2", "entropy"]
_COLUMNS = [*_MEASURES, "smallest", "reached", "starts", "lr", "pvalue", "draws", "failed", "note"]
_CRITERIA = {"aic": "AIC", "bic": "BIC", "bic2": "Adjusted BIC"}


def compare_classes(
    function: Callable[..., Fit],
    /,
    *arguments: Any,
    classes: int | Iterable[int] | None = None,
    draws: int | None = None,
    **options: Any,
) -> ClassComparison:
    """Call lca, lpa, sem, cfa, growth or latent_markov with these arguments, for 1 to `classes` classes.

    `classes` may also list the numbers. Each is tested against one fewer by a parametric bootstrap of at most
    `draws` draws: by default 99, and 0 for no test. `seed` serves both the starts and the draws.
    """
    if not callable(function):
        raise OptionError(
            "Pass the fitting function first, as in compare_classes(semkit.lca, data, classes=4)."
        )
    if classes is None or "states" in options:
        raise OptionError("Pass the most classes or states to try as classes=, and no states=.")
    is_survey = bool(options.get("sampling_weights") or options.get("cluster"))
    most, counts = _most_draws(draws, is_survey), _counts(classes)
    keyword = "states" if function is latent_markov else "classes"
    fits, errors = _fitted(lambda k: function(*arguments, **{keyword: k}, **options), counts)
    tests = {
        k: ratio_test(fits[k - 1]._mixture(), fit._mixture(), most, fit.options.seed or 0)
        for k, fit in fits.items()
        if most and k - 1 in fits
    }
    rows = [
        _row(fits[k], fits.get(k - 1), tests.get(k)) if k in fits else {"note": f"Not fitted. {errors[k]}"}
        for k in counts
    ]
    table = pd.DataFrame(rows, pd.Index(counts, name="classes"), _COLUMNS)
    table = table.astype(dict.fromkeys(("npar", "reached", "starts", "draws", "failed"), "Int64"))
    if noted := table.index[table["note"] != ""].tolist():
        text = f"There are problems with classes={listing(noted)}. See the summary, or the table's notes."
        warnings.warn(text, SemkitWarning, stacklevel=2)
    statistics = {k: test.draws for k, test in tests.items()}
    return ClassComparison(table, MappingProxyType(fits), MappingProxyType(statistics), is_survey)


def _most_draws(draws: int | None, is_survey: bool) -> int:
    if draws is None:
        return 0 if is_survey else DRAWS
    if not _is_whole(draws, 0):
        raise OptionError(f"draws must be a whole number, 0 for no test, not {draws!r}.")
    if is_survey and draws:
        raise OptionError(
            "The bootstrap test draws independent rows of equal weight, so it does not go with "
            "sampling_weights= or cluster=. Remove draws=."
        )
    return draws


def _fitted(fit: Callable[[int], Fit], counts: list[int]) -> tuple[dict[int, Fit], dict[int, Exception]]:
    """Return the fits, and the errors of the numbers that have none. If all fail, raise the first."""
    fits: dict[int, Fit] = {}
    errors: dict[int, Exception] = {}
    for k in counts:
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", SemkitWarning)  # They become notes.
                fits[k] = fit(k)
        except (ConvergenceError, IdentificationError, ModelError) as error:
            errors[k] = error
    if not fits:
        raise errors[counts[0]]
    return fits, errors


def _is_whole(value: object, least: int) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool) and int(value) >= least


def _counts(classes: int | Iterable[int]) -> list[int]:
    counts = list(classes) if isinstance(classes, Iterable) else [classes]
    if not counts or not all(_is_whole(k, 1) for k in counts):
        raise OptionError(f"classes must be the most classes to try, or a list of numbers, not {classes!r}.")
    return sorted(set(map(int, counts))) if isinstance(classes, Iterable) else list(range(1, classes + 1))


def _row(fit: Fit, fewer: Fit | None, test: RatioTest | None) -> dict[str, Any]:
    analysis = fit._mixture()
    row: dict[str, Any] = {name: analysis.measures[name] for name in _MEASURES}
    row |= {"smallest": analysis.shares.min()}
    notes = [problem.text for problem in analysis.problems if problem.serious]
    if len(analysis.shares) > 1:
        row |= {"reached": analysis.tally.reached, "starts": analysis.tally.starts}
    if fewer is not None:
        row["lr"] = 2 * (row["logl"] - fewer._mixture().measures["logl"])
        if row["lr"] < -0.1:
            notes.append("It fits worse than one class fewer, so this is a local maximum. Raise starts=.")
    if test is not None:
        row |= {"pvalue": test.pvalue, "draws": len(test.draws), "failed": test.failed}
        if test.failed > 0.05 * len(test.draws):
            outcome = "there is no p-value" if math.isnan(test.pvalue) else "the p-value rests on the others"
            notes.append(f"Of {counted(len(test.draws), 'draw')}, {test.failed} failed, so {outcome}.")
    return row | {"note": " ".join(notes)}


@dataclass(frozen=True, eq=False, repr=False)
class ClassComparison:
    """Fits of one model with different numbers of classes. All are keyed by that number."""

    table: pd.DataFrame
    fits: Mapping[int, Fit]  # Without those that could not be fitted
    draws: Mapping[int, Array]  # The bootstrap's likelihood ratios; NaN where a draw failed
    _is_survey: bool

    def summary(self) -> Summary:
        """The table and its notes, as text to print; in a notebook, as HTML."""
        return Summary.of(list(self._sections()))

    def plot(self) -> Figure:
        """The information criteria against the number of classes, each with its lowest point filled."""
        return criteria_figure(self.table[list(_CRITERIA)].rename(columns=_CRITERIA))

    def __repr__(self) -> str:
        return str(self.summary())

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()

    def _sections(self) -> Iterator[Section]:
        table = self.table
        if notes := [f"{_named(k)}: {note}" for k, note in table["note"].items() if note]:
            yield Section("Problems", paragraphs=notes)
        tenths = "{:.1f}".format
        criteria = {name: (title, tenths) for name, title in _CRITERIA.items()}
        fit = _section(
            "Fit", table, {"logl": ("Log-lik.", rounded), "npar": ("Parameters", count), **criteria}
        )
        lowest = ("Lowest at", "", "", *(str(table[name].idxmin()) for name in _CRITERIA))
        yield fit._replace(rows=[*fit.rows, lowest])
        columns = {
            "entropy": ("Relative entropy", rounded),
            "smallest": ("Smallest share", rounded),
            "starts": ("Starts", count),
            "reached": ("Reached the best", count),
        }
        if table["starts"].notna().any():
            yield _section("Classes", table[table["starts"].notna()], columns)
        columns = {
            "lr": ("2 x gain", rounded),
            "pvalue": ("P-value", probability),
            "draws": ("Draws", count),
            "failed": ("Failed", count),
        }
        title = "Bootstrap likelihood-ratio test against one class fewer"
        if self.draws:
            tested = table.loc[list(self.draws)]
            is_least = tested["pvalue"] * (tested["draws"] - tested["failed"] + 1) < 1.5
            remark = (
                f"For classes={listing(tested.index[is_least.fillna(False)])} no draw reached the data's "
                "ratio, so the p-value is the least that so many draws can give."
            )
            yield _section(title, tested, columns)._replace(paragraphs=[remark] * bool(is_least.any()))
        elif self._is_survey:
            yield Section(title, paragraphs=["There is none under sampling weights or clusters."])


def _named(classes: Any) -> str:
    return f"{classes} class{'es' * (classes != 1)}"


def _section(
    title: str, table: pd.DataFrame, columns: Mapping[str, tuple[str, Callable[[float], str]]]
) -> Section:
    rows = [
        (_named(k), *("" if pd.isna(row[name]) else show(row[name]) for name, (_, show) in columns.items()))
        for k, row in table.iterrows()
    ]
    return Section(title, rows, [heading for heading, _ in columns.values()])
