"""The text on an edge, and the caption that says what it means."""

import math
from collections.abc import Collection

from semkit.diagram.style import Style
from semkit.diagram.terms import Term
from semkit.graph.levels import slope_of
from semkit.graph.table import Status
from semkit.messages import listing

_STARS = ((0.001, "***"), (0.01, "**"), (0.05, "*"))
_METRICS = {
    "estimates": "Unstandardized estimates",
    "standardized": "Standardized estimates (std.all)",
    "labels": "Parameter labels and fixed values",
}


def edge_text(term: Term, style: Style) -> str:
    parameter = term.parameter
    if style.show == "none":
        return ""
    if slope := slope_of(parameter):  # Its values are in the panel of level 2.
        return slope
    if parameter.data and style.show != "standardized":  # No one number stands for every row's own.
        return parameter.data
    if style.show == "labels":
        fixed = parameter.status is Status.FIXED and parameter.value is not None
        return parameter.label or (_signed(f"{parameter.value:.4g}") if fixed else "")
    text = _number(term.est, style.digits)
    if parameter.status is Status.FIXED and term.est == parameter.value and term.est.is_integer():
        text = _number(term.est, 0)
    if not term.se > 0:
        return text
    if style.stars:
        text += next((stars for limit, stars in _STARS if term.pvalue < limit), "")
    if style.uncertainty == "se":
        text += f"\n({_number(term.se, style.digits)})"
    if style.uncertainty == "ci":
        text += f"\n[{_number(term.ci_lower, style.digits)}, {_number(term.ci_upper, style.digits)}]"
    return text


def _number(value: float, digits: int) -> str:
    # A small negative value keeps its sign: −0.00 is how a tiny negative variance gives itself away.
    return "NA" if math.isnan(value) else _signed(f"{value + 0.0:.{digits}f}")


def _signed(number: str) -> str:
    return number.replace("-", "−")


def caption(
    style: Style, omitted: Collection[str], keys: Collection[str], *, dashed: bool, ordinal: bool
) -> str:
    """Say which metric the picture shows, which conventions it uses and what it leaves out."""
    detail = {"se": " with standard errors", "ci": f" with {100 * style.level:.4g}% confidence intervals"}
    moments = [item.removeprefix("covariates' ") for item in omitted if item.startswith("covariates' ")]
    left_out = [item for item in omitted if not item.startswith("covariates' ")]
    left_out += [f"the {listing(moments)} of covariates"] if moments else []
    sentences = {
        f"{_METRICS.get(style.show)}{detail.get(style.uncertainty or '', '')}.": style.show in _METRICS,
        # No-break spaces keep the key on one line.
        ", ".join(f"{s} p < {limit}" for limit, s in _STARS[::-1]).replace(" ", "\xa0") + ".": style.stars,
        "Dashed paths are fixed.": dashed,
        "Divided boxes are ordinal, with a cell for each category.": ordinal,
        **dict.fromkeys(keys, True),
        f"Not\xa0shown: {'; '.join(left_out)}.": bool(left_out),
    }
    return " ".join(sentence for sentence, applies in sentences.items() if applies)
