"""Likelihood-ratio tests between fits that need not have a moment structure."""

from collections.abc import Iterator

import numpy as np

from semkit.estimation.constraints import Constraints
from semkit.graph.table import Status
from semkit.inference.analysis import Analysis
from semkit.inference.chisquare import ChiSquare
from semkit.inference.difference import Difference
from semkit.messages import listing
from semkit.syntax.statements import Key

# A family, and those that hold it as a special case
_WITHIN = {"poisson": "negative_binomial", "partial_credit": "nominal", "logit": "guessing logit"}
_WITHIN |= {"probit": "guessing probit"}
_CONSERVATIVE = "lies on the edge of the parameter space, so the p-value is conservative."


def is_scaled(analysis: Analysis) -> bool:
    return "scaling_factor_h0" in analysis.measures


def likelihood_ratio(loose: Analysis, tight: Analysis, scaled: bool) -> Difference:
    """If `scaled`, by Satorra and Bentler's (2001) difference of the fits' traces."""
    a, b = loose.measures, tight.measures
    test = ChiSquare(max(2 * (a["logl"] - b["logl"]), 0.0), a["npar"] - b["npar"])
    if not scaled:
        return Difference(test, "likelihood ratio")
    trace = a["npar"] * a["scaling_factor_h0"] - b["npar"] * b["scaling_factor_h0"]
    note = "" if trace > 0 else "The scale of the difference is not positive. Use a Wald test."
    return Difference(test.with_mean(trace), "likelihood ratio, Satorra-Bentler 2001", note)


def classes_of(analysis: Analysis) -> int:
    return len(set(analysis.table.labels.get("latent_class", [1])))


def _families(analysis: Analysis) -> dict[str, str]:
    """Name each family so that those which are the same model have the same name."""
    link, categories = str(analysis.options.link), analysis.sample.categories
    names = {"ordinal": link, "guessing": f"guessing {link}"}
    binary = names | {"partial_credit": "logit", "nominal": "logit"}
    return {
        name: (binary if len(categories.get(name, ())) == 2 else names).get(kind, kind)
        for name, kind in analysis.options.family
    }


def unnested_families(loose: Analysis, tight: Analysis) -> list[str]:
    """The variables whose family in the tighter model is no special case of that in the looser one."""
    wider = _families(loose)
    return [name for name, kind in _families(tight).items() if wider[name] not in (kind, _WITHIN.get(kind))]


def edge_notes(loose: Analysis, tight: Analysis) -> Iterator[str]:
    wider = _families(loose)
    if names := [y for y, kind in _families(tight).items() if wider[y] not in (kind, "nominal")]:
        yield f"The simpler family of {listing(names)} {_CONSERVATIVE}"
    kept = {row.key for row in tight.table.rows if row.status is Status.FREE or row.value}
    variances = (row for row in loose.table.rows if row.op == "~~" and row.lhs == row.rhs)
    free = dict.fromkeys(row.lhs for row in variances if row.status is Status.FREE and row.key not in kept)
    if names := [name for name in free if name not in wider]:
        yield f"A variance of 0 for {listing(names)} {_CONSERVATIVE}"


def is_restriction(loose: Analysis, tight: Analysis) -> bool:
    """Whether the looser model can take the tighter one's estimates as they are, with 0 for what it lacks.

    That shows nesting. Its failure shows nothing, since the models may scale their factors differently.
    """
    values, names, structure = _by_name(tight), list(_by_name(loose)), loose.solution.structure
    if _data_sources(loose) != _data_sources(tight) or any(values[name] for name in values.keys() - names):
        return False
    wanted = np.array([values.get(name, 0.0) for name in names])
    state = structure.at(structure.map.theta_of(wanted))
    is_own = np.array([row.status in (Status.FREE, Status.FIXED) for row in loose.table.rows])
    if not np.allclose(state.by_row[is_own], wanted[is_own], rtol=1e-7, atol=1e-10):
        return False
    constraints = Constraints(structure)
    slack = constraints.at(state)[0] if constraints else np.zeros(0)
    return bool((np.where(constraints.is_equality, -np.abs(slack), slack) > -1e-6).all())


def _data_sources(analysis: Analysis) -> set[tuple[Key, str]]:
    return {(row.key, row.data) for row in analysis.table.rows if row.data}


def _by_name(analysis: Analysis) -> dict[tuple[str, Key], float]:
    """The estimates of the table's rows. Covariates' moments count as 0: the likelihood is without them."""
    table = analysis.table
    return {
        (table.block_name(row.block), row.key): 0.0 if row.status is Status.SAMPLE else value
        for row, value in zip(table.rows, analysis.state.by_row, strict=True)
    }
