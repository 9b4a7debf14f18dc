"""The families of models. Each takes a job through the pipeline in its own way, to an Analysis."""

from typing import Protocol

from semkit import twolevel, varying
from semkit.algebra.threads import threads_for
from semkit.errors import OptionError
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
    _refuse_ignored(job)
    family = next((family for family in FAMILIES if family.applies(job)), None)
    with threads_for(job.variables, moments_only=family is None):
        return moments.analyse(*prepare(job)) if family is None else family.analyse(job)


def _refuse_ignored(job: Job) -> None:
    """Refuse the options that the family which takes the job would never look at."""
    features = {
        "level: blocks": twolevel,
        "rotation (efa(), rotation= or rotation_args=)": exploratory,
        "latent classes (classes=, class_free=, starts= or seed=)": mixture,
    }
    if len(asked := [feature for feature, family in features.items() if family.applies(job)]) > 1:
        raise OptionError(f"A model cannot have both {asked[0]} and {asked[1]}. Remove one of the two.")
