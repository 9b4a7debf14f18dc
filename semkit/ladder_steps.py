"""The steps of an invariance ladder: what each holds equal, and which of them a model can be tested on."""

from collections.abc import Sequence
from typing import NamedTuple

from semkit.errors import ModelError, OptionError
from semkit.fit import Fit
from semkit.graph.blocks import block_labels
from semkit.graph.checks import curves_without_means
from semkit.graph.groups import kind_of
from semkit.graph.table import Status
from semkit.messages import listing
from semkit.model import Model
from semkit.syntax.printer import quoted

_STEPS = {"thresholds": "thresholds", "metric": "loadings", "scalar": "intercepts", "strict": "residuals"}


class Step(NamedTuple):
    model: Model
    equal: tuple[str, ...]  # In group_equal's words


def refuse_curve(model: Model) -> None:
    """The steps take the defaults of cfa(), which would hold a curve's means at zero."""
    if curves := curves_without_means(model.syntax):
        level, slope = curves[0]
        raise ModelError(
            f"invariance() tests a measurement model, but {level} and {slope} look like a growth model. Fit "
            "it with growth(), with and without group_equal=, and compare() the fits. If it is none, state "
            f"the means of both factors, as in {quoted(level)} + {quoted(slope)} ~ 0*1."
        )


def steps_after(configural: Fit) -> tuple[dict[str, Step], list[str]]:
    """Return the steps that can be tested (Wu and Estabrook, 2016), and why the others are left out."""
    roles, model = configural._analysis.table.roles, configural.model
    if len(configural.groups) < 2:
        raise OptionError("invariance() needs at least two groups. Pass group='column'.")
    if not any(block.indicators for block in roles):
        raise ModelError("invariance() tests a measurement model, but this one has no =~. Use compare().")
    if any(block.linked for block in roles):
        return _linked_steps(configural)
    thresholds = {name: count for block in roles for name, count in block.thresholds.items()}
    binary = [name for name, count in thresholds.items() if count == 1]
    rescaled = _with_free_scales(configural, binary)
    steps: dict[str, Step] = {}
    equal: tuple[str, ...] = ()
    for name, word in _STEPS.items():
        if thresholds or word != "thresholds":
            equal += (word,)
            steps[name] = Step(rescaled if "loadings" in equal else model, equal)
    notes = []
    if factors := [name for name, items in roles[0].indicators.items() if set(items) <= set(binary)]:
        del steps["metric"]
        notes.append(
            f"There is no metric step: with only binary items for {listing(factors)}, equal loadings can "
            "be tested only together with equal intercepts."
        )
    if configural.options.parameterization == "delta":
        del steps["strict"]
        notes.append("There is no strict step: to equate residual variances, pass parameterization='theta'.")
    return steps, notes


def _linked_steps(configural: Fit) -> tuple[dict[str, Step], list[str]]:
    """A link fixes each item's scale, so loadings are tested first, and thresholds stand for intercepts."""
    table, model = configural._analysis.table, configural.model
    kinds = {kind_of(row, table.roles[row.block]) for row in table.rows if row.status is Status.FREE}
    scalar = ("loadings", *(word for word in ("thresholds", "intercepts") if word in kinds))
    steps = {"metric": Step(model, ("loadings",)), "scalar": Step(model, scalar)}
    roles = table.roles[0]
    if set(roles.measuring) <= {*roles.linked, *roles.latent}:
        return steps, ["There is no strict step: under a link, items have no residual variances."]
    return steps | {"strict": Step(model, (*scalar, "residuals"))}, []


def _with_free_scales(configural: Fit, binary: Sequence[str]) -> Model:
    """Free the scales of binary items in the later groups, which equal loadings identify.

    group_equal leaves them at 1, and so would test equal scales along with the loadings.
    """
    model, op = configural.model, "~~" if configural.options.parameterization == "theta" else "~*~"
    stated = {s.lhs for s in model.syntax.statements if s.op == op and s.lhs == s.rhs}
    items = set(configural._analysis.table.roles[0].measuring)
    names = [name for name in binary if name in items - stated]
    if not names:
        return model
    if block_labels(model.syntax):
        raise ModelError(
            f"invariance() cannot free the scales of the binary items {listing(names)} within group: "
            "blocks. Write the model once for all groups, with c() where they differ."
        )
    values = f"c(1{', NA' * (len(configural.groups) - 1)})"
    return Model("\n".join([str(model), *(f"{quoted(x)} {op} {values}*{quoted(x)}" for x in names)]))
