"""What to draw: the variables of each panel, and a link for each parameter that is shown."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum
from typing import NamedTuple

from semkit.diagram.style import Style
from semkit.diagram.terms import Term
from semkit.diagram.wording import edge_text
from semkit.graph.levels import slope_of
from semkit.graph.paths import arrow
from semkit.graph.table import Status
from semkit.mixture.blocks import is_membership

# Beyond this many covariates, the arcs between them bury the model, and they are not part of it.
_MOST_COVARIATES = 3


class Kind(Enum):
    LOADING = "loading"
    WEIGHT = "weight"  # Of a composite
    REGRESSION = "regression"
    COVARIANCE = "covariance"
    RESIDUAL = "residual"
    VARIANCE = "variance"
    MEAN = "mean"


PATHS = (Kind.LOADING, Kind.WEIGHT, Kind.REGRESSION)
_PATH_OF = dict(zip(("=~", "<~", "~"), PATHS, strict=True))


class Variable(NamedTuple):
    name: str
    text: str
    shape: str  # rectangle, ellipse or hexagon
    categories: int = 0  # Of an ordinal variable
    detail: str = ""  # Small text under the name


class Link(NamedTuple):
    """One parameter as an edge. A variance, a residual and a mean have the same source and target."""

    kind: Kind
    source: str
    target: str
    text: str
    fixed: bool
    row: int  # Its position in the estimates


@dataclass(frozen=True, slots=True)
class Panel:
    title: str
    variables: dict[str, Variable]
    links: tuple[Link, ...]
    omitted: tuple[str, ...]  # The kinds of parameter that the model has and the picture does not
    keys: tuple[str, ...] = ()  # Sentences for the caption, on what is drawn in a special way


def panels(terms: Sequence[Term], shapes: Mapping[str, str], style: Style) -> list[Panel]:
    """Return a panel for each group, level or class."""
    titles = dict.fromkeys(term.panel for term in terms)
    return [_panel(title, [t for t in terms if t.panel == title], shapes, style) for title in titles]


def ends(term: Term) -> tuple[str, str]:
    """Return the source and the target of a term's edge."""
    lhs, op, rhs = term.parameter[:3]
    return (lhs, lhs) if op in ("~1", "|", "~*~") else arrow(lhs, op, rhs)


def _panel(title: str, terms: Sequence[Term], shapes: Mapping[str, str], style: Style) -> Panel:
    # A composite's weights leave it no residual.
    dependent = {ends(t)[1] for t in terms if t.parameter.op in ("=~", "~")}
    covariates = {t.parameter.lhs for t in terms if t.parameter.status is Status.SAMPLE}
    hidden = set() if style.measurement else _pure_indicators(terms, shapes)
    links, omitted = [], ["the measurement model"] if hidden else []
    for term in terms:
        kind = _kind(term, dependent)
        if not hidden.isdisjoint(ends(term)):
            continue
        if term.parameter.op == "|" and not style.thresholds:
            omitted.append("thresholds")
        if term.parameter.op == "~*~" and term.parameter.status is Status.FREE:
            omitted.append("scale factors")
        # An absent edge already means zero, but a zero that was written on a path is part of the design.
        if kind is None or (term.is_zero and kind not in PATHS):
            continue
        if kind is Kind.VARIANCE and style.show == "standardized" and style.variances is None:
            continue  # It is 1.
        if reason := _left_out(term, kind, term.parameter.lhs in shapes, len(covariates), style):
            omitted.append(reason)
        else:
            fixed = term.parameter.status in (Status.FIXED, Status.SAMPLE) and not slope_of(term.parameter)
            links.append(Link(kind, *ends(term), edge_text(term, style), fixed, term.row))
    names = dict.fromkeys(name for term in terms for name in ends(term) if name not in hidden)
    thresholds = [term for term in terms if term.parameter.op == "|"]
    variables = {name: _variable(name, shapes.get(name, "rectangle"), thresholds, style) for name in names}
    return Panel(title, variables, tuple(links), tuple(dict.fromkeys(omitted)))


def _kind(term: Term, dependent: Collection[str]) -> Kind | None:
    lhs, op, rhs = term.parameter[:3]
    if op == "~~" and lhs == rhs:
        return Kind.RESIDUAL if lhs in dependent else Kind.VARIANCE
    return {**_PATH_OF, "~~": Kind.COVARIANCE, "~1": Kind.MEAN}.get(op)


def _left_out(term: Term, kind: Kind, latent: bool, covariates: int, style: Style) -> str:
    """Return the caption's words for a parameter that the style leaves out, or '' to draw it."""
    of_sample = term.parameter.status is Status.SAMPLE
    if kind is Kind.RESIDUAL:
        return "" if style.residuals else "residual variances"
    if kind in PATHS:
        return ""
    option = {Kind.COVARIANCE: "covariances", Kind.VARIANCE: "variances", Kind.MEAN: "means"}[kind]
    if (chosen := getattr(style, option)) is not None:
        return "" if chosen else option
    if of_sample:
        few = kind is Kind.COVARIANCE and covariates <= _MOST_COVARIATES
        return "" if few else f"covariates' {option}"
    # Before fitting, an intercept that was written out is something the author wants seen.
    written = term.parameter.line and style.show == "labels"
    if kind is Kind.MEAN and "latent_class" in dict(term.block) and is_membership(term.parameter.lhs):
        return "the intercepts of the classes' logits"
    is_notable = latent or written or term.tells_classes_apart
    return "observed intercepts" if kind is Kind.MEAN and not is_notable else ""


def _pure_indicators(terms: Sequence[Term], latent: Collection[str]) -> set[str]:
    """Return the observed variables that measure a factor or form a composite, and are in no regression."""
    measuring = {t.parameter.rhs for t in terms if t.parameter.op in ("=~", "<~")}
    structural = {name for t in terms if t.parameter.op == "~" for name in ends(t)}
    return measuring - structural - set(latent)


def _variable(name: str, shape: str, thresholds: Sequence[Term], style: Style) -> Variable:
    own = [term for term in thresholds if term.parameter.lhs == name]
    symbols = (term.parameter.rhs.replace("t", "τ") for term in own)  # g is a guessing probability.
    lines = [
        f"{x} = {edge_text(term, style)}".replace("\n", " ") for x, term in zip(symbols, own, strict=True)
    ]
    cuts = sum(term.parameter.rhs != "g" for term in own)
    detail = "\n".join(lines) if style.thresholds else ""
    return Variable(name, style.names.get(name, name), shape, cuts + 1 if cuts else 0, detail)
