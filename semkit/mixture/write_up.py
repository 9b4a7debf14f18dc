"""What the methods paragraph says, and the report shows, of a mixture."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

from semkit.errors import ModelError
from semkit.marginal.analysis import MarginalAnalysis
from semkit.marginal.plan import MEMBERSHIP
from semkit.messages import WriteUp, counted, listing
from semkit.mixture.analysis import MixtureAnalysis
from semkit.mixture.structure import covariance_structures, membership_predictors
from semkit.results.formats import rounded
from semkit.results.trajectories import processes_in
lazy from semkit.plots.classes import class_trajectory_figure, profile_figure


def class_write_up(analysis: MixtureAnalysis) -> WriteUp:
    indicators = {name: family for name, family in analysis.families.items() if name != MEMBERSHIP}
    links = MarginalAnalysis.write_up(replace(analysis, families=indicators)).sentences
    if len(analysis.shares) < 2 or not analysis.solution.converged:
        return WriteUp(links)
    return WriteUp([*_sentences(analysis), *links], list(_figures(analysis)))


def _sentences(analysis: MixtureAnalysis) -> Iterator[str]:
    table, tally, shares = analysis.table, analysis.tally, analysis.shares
    yield (
        f"The model was a mixture of {len(shares)} latent classes, with shares of "
        f"{listing((f'{share:.1%}' for share in shares), most=len(shares))} and a relative entropy of "
        f"{rounded(analysis.measures['entropy'])}."
    )
    yield from (f"{caption} were {words}." for caption, words in covariance_structures(table))
    if predictors := membership_predictors(table):
        yield f"Membership was regressed on {listing(predictors)}, as multinomial logits against class 1."
    yield (
        f"Of {counted(tally.starts, 'random start')} (seed {analysis.options.seed}), {len(tally.logliks)} "
        f"were run to a maximum, and {tally.reached} of those reached the best log-likelihood."
    )


def _figures(analysis: MixtureAnalysis) -> Iterator[tuple[str, Callable[[], Any]]]:
    if not set(membership_predictors(analysis.table)) <= set(analysis.table.roles[0].covariates):
        return
    if analysis.options.kind == "growth":
        with suppress(ModelError):  # No factor looks like the level of a curve.
            processes_in(analysis, None)
            draw = partial(class_trajectory_figure, analysis, None, None, 0, 0, 0.95, (None, None))
            yield "Mean Trajectories of the Classes", draw
            return
    yield "Profiles of the Classes", partial(profile_figure, analysis, None, False, 0.95)
