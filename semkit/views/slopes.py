"""Probing an interaction."""

from collections.abc import Mapping, Sequence
from typing import Unpack

import numpy as np
lazy from matplotlib.figure import Figure

from semkit.algebra.dense import Array
from semkit.errors import ModelError, OptionError
from semkit.inference.analysis import Analysis
from semkit.inference.slopes import (
    Interaction,
    interactions_in,
    intercept_of,
    location,
    simple_slope,
    terms_of,
)
from semkit.messages import listing, suggestion
from semkit.results.slopes import Slopes
from semkit.templates.arguments import finite_numbers
from semkit.views.base import BlockChoice, View
lazy from semkit.plots.slopes import slopes_figure


class SimpleSlopes(Slopes):
    """How the slope of an outcome on a predictor changes with a moderator."""

    __slots__ = ()

    def plot(self) -> Figure:
        """The outcome's lines, beside the slope with its band and the Johnson-Neyman regions."""
        return slopes_figure(self)


class Moderation(View):
    def simple_slopes(
        self,
        outcome: str | None = None,
        predictor: str | None = None,
        moderator: str | None = None,
        *,
        at: float | Sequence[float] | None = None,
        hold: Mapping[str, float] | None = None,
        alpha: float = 0.05,
        **block: Unpack[BlockChoice],
    ) -> SimpleSlopes:
        """The slope of `outcome` on `predictor` at values of `moderator`: `.table`, `.regions`, `.plot()`.

        With one product, y ~ x:z, they are y, x and z by default. `at` is by default the moderator's mean and
        one standard deviation to each side, or its two values. The outcome's other predictors stay at their
        means, unless `hold` gives them values. `alpha` sets the intervals and the regions.
        """
        analysis, index = self._converged("simple slopes"), self._block(block)
        if not isinstance(alpha, float) or not 0 < alpha < 1:
            raise OptionError(f"alpha must be a significance level such as 0.05, not {alpha!r}.")
        of = _chosen(analysis, index, outcome, predictor, moderator)
        terms = terms_of(analysis, index, of.outcome)
        places = {x: location(analysis, index, x) for term in terms for x in term.parts}
        held = {x: mean for x, (mean, _) in places.items() if x != of.moderator}
        for name, value in (hold or {}).items():
            if name not in held:
                advice = suggestion(str(name), held, "The moderator's values go in at=.")
                raise OptionError(
                    f"hold= names {name!r}, which is no other predictor of {of.outcome}. {advice}"
                )
            (held[name],) = finite_numbers("hold", [value])
        seen = {x: _observed_values(analysis, index, x) for x in (of.predictor, of.moderator)}
        mean, sd = places[of.moderator]
        usual = seen[of.moderator] if len(seen[of.moderator]) == 2 else mean + sd * np.arange(-1, 2)
        values = usual if at is None else np.array(finite_numbers("at", at))
        slope = simple_slope(analysis, terms, of, held)
        if not (len(values) and np.isfinite(values).all() and np.isfinite(slope.coefficients).all()):
            raise OptionError(
                f"The slope needs values of {of.moderator} and of what else moderates it, and the fit has no "
                "means to offer. Give them in at= and hold=."
            )
        spans = {x: _span(*places[x], own, values if x == of.moderator else own) for x, own in seen.items()}
        intercept = intercept_of(analysis, index, of.outcome, terms)
        return SimpleSlopes(
            of, values, held, spans, 1 - alpha, _scale(analysis, index, of.outcome), slope, intercept, terms
        )


def _chosen(analysis: Analysis, block: int, *names: str | None) -> Interaction:
    known = interactions_in(analysis, block)
    if not known:
        raise ModelError("Simple slopes need a product in the model. Add one, as in y ~ x + z + x:z.")
    found = [
        each for each in known if all(name in (None, own) for name, own in zip(names, each, strict=True))
    ]
    if len({(each.outcome, frozenset(each[1:])) for each in found}) != 1:
        choices = listing((repr(tuple(each)) for each in found or known), "or")
        fault = "Several products match" if found else "No product matches"
        raise OptionError(f"{fault}. As outcome, predictor and moderator, name {choices}.")
    return found[0]


def _observed_values(analysis: Analysis, block: int, name: str) -> Array:
    """The distinct values, if the fit holds any on the scale of the variable's paths."""
    sample = analysis.sample
    if name not in sample.variables or not sample.cases or (name in sample.categories and sample.latent):
        return np.empty(0)
    cases = sample.cases[block * len(sample.cases) // len(analysis.table.roles)]
    return cases.distinct(sample.variables.index(name))


def _span(mean: float, sd: float, seen: Array, wanted: Array) -> tuple[float, float]:
    ends = np.concatenate([seen if len(seen) else [mean - 2.5 * sd, mean + 2.5 * sd], wanted])
    return float(np.fmin.reduce(ends)), float(np.fmax.reduce(ends))


def _scale(analysis: Analysis, block: int, outcome: str) -> str:
    roles = analysis.table.roles[block]
    if outcome in roles.linked:
        return " (linear predictor)"
    return " (latent response)" if outcome in roles.thresholds else ""
