"""A fit as the content of a file, and back."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from semkit.algebra.threads import threads_for
from semkit.errors import ModelError, SemkitError
from semkit.estimation.setting import Setting
from semkit.exploratory.family import RotatedAnalysis
from semkit.exploratory.linked import RotatedItems
from semkit.inference.analysis import Analysis
from semkit.inference.moments import MomentAnalysis
from semkit.marginal.analysis import MarginalAnalysis
from semkit.markov.analysis import MarkovAnalysis
from semkit.messages import Problem, Section
from semkit.mixture.analysis import MixtureAnalysis
from semkit.model import Model
from semkit.saving import envelope, parameters
from semkit.saving.linked import StoredMarginal, StoredMarkov, StoredMixture
from semkit.saving.normal import StoredLevels, StoredMoments, StoredVarying
from semkit.saving.options import describe_given, describe_options, restore_given, restore_options
from semkit.saving.rotated import StoredRotated, StoredRotatedItems
from semkit.saving.sample import describe_problem, describe_sample, restore_sample
from semkit.saving.stored import Outcome, Record, Stored, describe_sections
from semkit.saving.values import Part, by_name, read_by_name
from semkit.twolevel.analysis import LevelAnalysis
from semkit.varying import VaryingAnalysis

# All that a file can name. A family's name never changes.
_FAMILIES: dict[str, tuple[type[Analysis], type[Stored]]] = {
    "moments": (MomentAnalysis, StoredMoments),
    "exploratory": (RotatedAnalysis, StoredRotated),
    "exploratory_marginal": (RotatedItems, StoredRotatedItems),
    "varying": (VaryingAnalysis, StoredVarying),
    "two_level": (LevelAnalysis, StoredLevels),
    "marginal": (MarginalAnalysis, StoredMarginal),
    "mixture": (MixtureAnalysis, StoredMixture),
    "markov": (MarkovAnalysis, StoredMarkov),
}


class Loaded(NamedTuple):
    model: Model
    analysis: Analysis
    given: dict[str, Any]


def file_of(model: Model, analysis: Analysis, given: Mapping[str, Any]) -> bytes:
    if isinstance(analysis, Stored):  # Derived values would otherwise drift from version to version.
        return analysis.record.source
    with threads_for(len(analysis.sample.variables)):
        return envelope.sealed(_content(model, analysis, given))


def _content(model: Model, analysis: Analysis, given: Mapping[str, Any]) -> Part:
    family = next((name for name, (kind, _) in _FAMILIES.items() if type(analysis) is kind), None)
    if family is None:
        raise ModelError("This kind of fit cannot be saved. Save its tables with fit.table().")
    solution, covariance = analysis.solution, analysis.covariance
    products = {x for roles in analysis.table.roles for parts in roles.products.values() for x in parts}
    return {
        "software": analysis.software,
        "family": family,
        "model": str(model),
        "options": describe_options(analysis.options),
        "given": describe_given(analysis.options.kind, given),
        "search": {
            "converged": solution.converged,
            "iterations": int(solution.iterations),
            "nonlinear_equalities": int(solution.equalities),
            "active_bounds": solution.active,
            "size": float(solution.size),
        },
        "problems": [describe_problem(problem) for problem in analysis.problems],
        "measures": by_name(analysis.measures) if solution.converged else {},
        "sections": describe_sections(analysis.sections() if solution.converged else ()),
        "methods": list(analysis.write_up().sentences),
        "sample": describe_sample(analysis.sample, products),
        "results": _FAMILIES[family][1].describe(analysis),
        "table": parameters.describe_table(analysis.state),
        "covariance": covariance and parameters.describe_covariance(covariance, solution.structure.map),
    }


def fit_in(source: bytes, name: str) -> Loaded:
    """Read the file with this name, or raise DataError."""
    content = envelope.opened(source, name)
    try:
        model = Model(content["model"])
        return Loaded(model, _analysis(content, model, source), restore_given(content["given"]))
    except (SemkitError, ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
        raise envelope.inconsistent(name) from error


def _analysis(content: Part, model: Model, source: bytes) -> Stored:
    seam, search = _FAMILIES[content["family"]][1], content["search"]
    sample = restore_sample(content["sample"])
    state = parameters.restore_state(content["table"], model.syntax.formulas, sample.given)
    structure = state.structure
    record = Record(
        source,
        content["software"],
        tuple(Problem(**problem) for problem in content["problems"]),
        content["covariance"] and parameters.restore_covariance(content["covariance"], structure.map),
        read_by_name(content["measures"]),
        tuple(Section(**section) for section in content["sections"]),
        tuple(content["methods"]),
        content["results"],
    )
    outcome = Outcome(
        state,
        search["size"],
        search["iterations"],
        search["converged"],
        search["nonlinear_equalities"],
        tuple(search["active_bounds"]),
    )
    setting = Setting.of(structure.table, sample, restore_options(content["options"]))
    return seam.restore(setting, outcome, record)
