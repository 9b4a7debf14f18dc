"""The families of models. Each takes a job through the pipeline in its own way, to an Analysis."""

from typing import Protocol

from semkit import twolevel, varying
from semkit.algebra.threads import threads_for
from semkit.exploratory import family as exploratory
from semkit.inference import moments
from semkit.inference.analysis import Analysis
from semkit.marginal import family as marginal
from semkit.mixture import family as mixture
from semkit.preparation import Job, prepare


class Family(Protocol):
    def applies(self, job: Job) -> bool: ...

    def analyse(self, job: Job) -> Analysis: ...


# The first that applies takes the job, and refuses what it cannot combine with its own feature.
FAMILIES: tuple[Family, ...] = (twolevel, exploratory, mixture, marginal, varying)


def analyse(job: Job) -> Analysis:
    family = next((family for family in FAMILIES if family.applies(job)), None)
    if family is None:
        return moments.analyse(*prepare(job))
    with threads_for(job.variables):  # These work on the rows themselves.
        return family.analyse(job)
