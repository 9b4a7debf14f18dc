"""The family of models that are fitted by marginal maximum likelihood."""

import math
from collections.abc import Mapping

from semkit.data.design import label_text
from semkit.data.sample import Sample, in_group
from semkit.errors import DataError, IdentificationError, OptionError
from semkit.estimation.setting import Setting
from semkit.graph.build import refuse_unsupported
from semkit.graph.table import ParameterTable
from semkit.limits import MOST_NODES
from semkit.lisrel.structure import Structure, compile_model
from semkit.marginal.analysis import MarginalAnalysis
from semkit.marginal.families import Family, Nominal, category_name
from semkit.marginal.likelihood.integration import Fineness
from semkit.marginal.likelihood.objective import MarginalObjective
from semkit.marginal.likelihood.strata import strata_of
from semkit.marginal.model import families_of, linked_blocks, read_linked, with_link_errors
from semkit.marginal.problems import coding_notes, growth_advice
from semkit.marginal.sample import empty_categories
from semkit.marginal.solving.restarts import solved
from semkit.marginal.solving.start import Rough, rough_moments
from semkit.messages import Problem, counted, listing
from semkit.options import Options
from semkit.preparation import Inputs, Job, Prepared, tabulate
from semkit.syntax.statements import Syntax

NAME = "Marginal ML (MML)"


def has_latent_products(syntax: Syntax) -> bool:
    latent = {s.lhs for s in syntax.statements if s.op == "=~"}
    return any(not latent.isdisjoint(s.parts + s.lhs_parts) for s in syntax.statements)


def applies(job: Job) -> bool:
    return job.options.estimator == "MML" or has_latent_products(job.syntax)


def analyse(job: Job) -> MarginalAnalysis:
    (table, sample, options, problems), families = prepare(job)
    with growth_advice(table, options):
        return fitted(table, families, sample, options, problems)


def prepare(job: Job) -> tuple[Prepared, dict[str, Family]]:
    if job.options.estimator not in (None, "MML"):
        raise OptionError(
            f"A product of latent variables needs estimator='MML', not {job.options.estimator!r}. Remove it; "
            "se='robust' gives sandwich errors."
        )
    refuse_unsupported(job.syntax, allowed=("products of latent variables",))
    sample, options, columns = read_linked(job, NAME)
    families = families_of(options, sample.categories)
    blocks = linked_blocks(job.syntax, families, sample, sample.groups)
    return tabulate(job.syntax, Inputs(blocks, sample, options, columns)), families


def fitted(
    table: ParameterTable,
    families: Mapping[str, Family],
    sample: Sample,
    options: Options,
    problems: list[Problem],
) -> MarginalAnalysis:
    objective, rough = objective_for(table, families, sample, options)
    _require_categories(objective.structure, families, sample, options.group)
    solution = solved(objective, rough, options.max_iter)
    setting = Setting.of(table, sample, options)
    return MarginalAnalysis(
        setting, solution, (*sample.problems, *problems, *coding_notes(table, sample)), families
    )


def objective_for(
    table: ParameterTable, families: Mapping[str, Family], sample: Sample, options: Options
) -> tuple[MarginalObjective, Rough]:
    """Compile the table. Its variables are the sample's, and then the categories of nominal ones."""
    table = with_link_errors(table, options)
    observed = tuple(dict.fromkeys((*sample.variables, *table.roles[0].linked)))
    rough = rough_moments(observed, families, sample, len(table.roles) // len(sample.cases))
    structure = compile_model(table, observed, rough.moments)
    if all(name in sample.categories for name in sample.variables):
        cells = len(sample.cases) * (math.prod(families[name].categories for name in sample.variables) - 1)
        remedy = "Add items, take fewer factors or classes, or fix some parameters."
        require_cells(structure, cells, listing(sample.variables), remedy)
    strata = strata_of(structure, families, sample, sample.cases)
    objective = MarginalObjective(structure, strata, rough.moments, Fineness(0, options.integration_points))
    if options.integration_points:
        if not objective.depth:
            raise OptionError("integration_points was given, but this model needs no integration. Remove it.")
        if (nodes := objective.fineness.finer().count(objective.depth) ** objective.depth) > MOST_NODES:
            raise OptionError(
                f"integration_points={options.integration_points} in {objective.depth} dimensions needs "
                f"{nodes} nodes for each row, counting the finer rule that checks it; the limit is "
                f"{MOST_NODES}. Lower it."
            )
    return objective, rough


def require_cells(structure: Structure, cells: int, of: str, remedy: str) -> None:
    """A table of categories has only so many free probabilities to determine. `of` names its variables."""
    table, size = structure.table, structure.map.size
    if size - sum(c.op == "==" for c in table.formulas.constraints) > cells:
        raise IdentificationError(
            f"The model is not identified: it has {counted(size, 'free parameter')} for "
            f"{counted(cells, 'free cell')} in the table of {of}. {remedy}",
            tuple(table.name(row) for row in sorted(structure.map.owners.tolist()) if row >= 0),
        )


def _require_categories(
    structure: Structure, families: Mapping[str, Family], sample: Sample, group: str | None
) -> None:
    """A category that is empty in a group has no finite parameter there, unless the groups share it."""
    if not sample.groups:
        return
    table, mapping = structure.table, structure.map
    own = {
        (table.rows[i].block, table.rows[i].key) for i in mapping.owners[mapping.shared :].tolist() if i >= 0
    }
    for block, cases in enumerate(sample.cases):
        for name, labels in sample.categories.items():
            for k in empty_categories(sample, name, [cases]):
                keys = [(name, "|", f"t{k}"), (name, "|", f"t{k + 1}")]
                if isinstance(families[name], Nominal):
                    keys = [(category_name(name, label_text(labels[max(k, 1)])), "~1", "")]
                if any((block, key) in own for key in keys):
                    raise DataError(
                        f"{name} has no case in category {label_text(labels[k])}"
                        f"{in_group(sample.groups, block, group)}, so its thresholds have no estimates "
                        "there. Merge it with a neighbour in all groups, or hold the thresholds equal "
                        "across groups."
                    )
