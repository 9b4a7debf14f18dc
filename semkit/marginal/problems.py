"""What a user should know of a marginal solution: edges reached, infinite estimates and integration error."""

from collections.abc import Iterator
from contextlib import contextmanager

from semkit.data.sample import Sample
from semkit.errors import IdentificationError
from semkit.graph.table import ParameterTable
from semkit.marginal.solving.edges import STEEPEST
from semkit.marginal.solving.search import MarginalSolution
from semkit.messages import Problem, listing
from semkit.options import Options

NOTICEABLE_SHIFT = 0.1  # Standard errors
NOTICEABLE_CHANGE = 0.5
_ORDINAL_CURVE = (
    "A curve of ordinal outcomes usually needs each threshold equal over the waves (y1 + y2 + y3 | a*t1) and "
    "the level's mean fixed (i ~ 0*1), as templates.latent_curve(categories=, family='ordinal') writes them."
)
_HELD = "It is held there, and standard errors take it as known."
_EDGES = {
    "variance": (
        "There is no variance left in {}, beyond what the other factors and predictors explain: a variance "
        f"has reached 0, or a correlation 1. {_HELD} Fix the variance at 0, or merge the factors."
    ),
    "residual": f"The residual variance of {{}} has reached 0. {_HELD} The model may be misspecified.",
    "slope": (
        f"The slope of {{}} runs away: it is held at {STEEPEST:g} for each standard deviation, and is no "
        "estimate. The item may duplicate another, or the sample be too small. Remove the item, or fix or "
        "bound its loading."
    ),
    "gap": f"A category of {{}} has a probability of 0, so two thresholds meet. {_HELD}",
    "guessing": f"The guessing parameter of {{}} has reached 0. {_HELD}",
    "dispersion": f"The dispersion of {{}} has reached 0. {_HELD} The family 'poisson' fits as well.",
}


@contextmanager
def growth_advice(table: ParameterTable, options: Options) -> Iterator[None]:
    """Add the usual remedy to the refusal of a growth curve whose thresholds are undetermined."""
    try:
        yield
    except IdentificationError as error:
        thresholds = {table.name(i) for i, row in enumerate(table.rows) if row.op == "|"}
        if options.kind != "growth" or thresholds.isdisjoint(error.parameters):
            raise
        raise IdentificationError(f"{error} {_ORDINAL_CURVE}", error.parameters) from None


def coding_notes(table: ParameterTable, sample: Sample) -> Iterator[Problem]:
    predictors = dict.fromkeys(
        row.rhs for row in table.rows if row.op == "~" and row.rhs in sample.categories
    )
    if names := [x for x in predictors if sample.categories[x] != tuple(range(len(sample.categories[x])))]:
        yield Problem(
            f"As a predictor, {listing(names)} is coded 0, 1, ... in the order of the categories.", False
        )


def edge_problems(solution: MarginalSolution) -> Iterator[Problem]:
    table = solution.structure.table
    for kind, text in _EDGES.items():
        names = dict.fromkeys(
            edge.name + table.where(block) for block, edge in solution.edges if edge.kind == kind
        )
        if names:
            yield Problem(text.format(listing(names)), kind not in ("guessing", "gap"))


def runaway_problems(solution: MarginalSolution) -> Iterator[Problem]:
    if solution.runaways:
        yield Problem(
            "These parameters run away to infinity, so their values are no estimates: "
            f"{listing(map(solution.structure.table.name, solution.runaways))}. Some response is predicted "
            "perfectly, or never occurs (separation). Merge categories, or remove or bound the parameters."
        )


def integration_problems(solution: MarginalSolution) -> Iterator[Problem]:
    if (change := abs(solution.check.change)) > NOTICEABLE_CHANGE:
        yield Problem(
            f"The last two integration rules differ by {change:.1f} in the log-likelihood, and the finer "
            "one's is reported. Do not rest a comparison of models on a difference as small as that.",
            False,
        )
    if solution.check.shift > NOTICEABLE_SHIFT:
        points = solution.objective.fineness.finer().count(solution.objective.depth)
        yield Problem(
            f"The integration is rough: a finer rule would move an estimate by {solution.check.shift:.2f} "
            f"standard errors. Pass integration_points={points} or more, which takes longer."
        )
