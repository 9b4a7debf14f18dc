"""The family of mixtures: any model, with classes=."""

from dataclasses import replace

from semkit.errors import ModelError, OptionError
from semkit.estimation.setting import Setting
from semkit.graph import checks
from semkit.graph.build import parameter_table, refuse_unsupported
from semkit.graph.table import ParameterTable
from semkit.limits import MOST_CLASSES
from semkit.marginal.family import objective_for
from semkit.marginal.model import families_of, read_linked
from semkit.marginal.problems import coding_notes
from semkit.marginal.solving.start import first_point
from semkit.messages import Problem
from semkit.mixture.analysis import MixtureAnalysis
from semkit.mixture.blocks import Classes, classes_of, for_reading, pooled, require_classes
from semkit.mixture.search import MixtureSearch
from semkit.mixture.ties import ClassTies
from semkit.options import Options
from semkit.preparation import Inputs, Job
from semkit.syntax.statements import Syntax

NAME = "A mixture"
STARTS = 40


def applies(job: Job) -> bool:
    options = job.options
    has_blocks = any(kind == "class" for s in job.syntax.statements for kind, _ in s.block)
    return has_blocks or any(
        x is not None for x in (options.classes, options.class_free, options.starts, options.seed)
    )


def analyse(job: Job) -> MixtureAnalysis:
    count = _require_options(job.options)
    require_classes(job.syntax, count)
    refuse_unsupported(pooled(job.syntax), allowed=("products of latent variables",))
    sample, options, columns = read_linked(job._replace(syntax=for_reading(job.syntax)), NAME)
    starts, seed = options.starts or STARTS, options.seed or 0
    options = replace(
        options,
        estimator=job.options.estimator or ("MML" if options.family else "ML"),
        class_free=frozenset({"means"}) if options.class_free is None else options.class_free,
        starts=starts,
        seed=seed,
    )
    if sample.total <= count:
        raise ModelError(
            f"classes={count} needs more rows than the {sample.total:g} that there are. Take fewer."
        )
    classes = classes_of(job.syntax, families_of(options, sample.categories), sample, count)
    inputs = Inputs(classes.blocks, sample, options, columns)
    table, problems = class_table(job.syntax, classes, inputs, job.options.class_free)
    origin = first_point(*objective_for(table, classes.families, sample, options))
    solution, tally = MixtureSearch(origin, options.max_iter, seed, _is_exchangeable(classes)).solve(starts)
    found = (*sample.problems, *problems, *coding_notes(table, sample))
    return MixtureAnalysis(Setting.of(table, sample, options), solution, found, classes.families, tally)


def _require_options(options: Options) -> int:
    if options.classes is None:
        raise OptionError(
            "class: blocks, class_free=, starts= and seed= are for mixtures. Pass classes=, the number of "
            "classes."
        )
    if options.classes > MOST_CLASSES:
        raise OptionError(f"classes={options.classes} is more than the limit of {MOST_CLASSES}. Take fewer.")
    require_likelihood(options, NAME)
    if options.group:
        raise OptionError(
            f"classes= does not go with group=. To let the shares differ by {options.group}, regress the "
            "membership on its 0/1 dummies (class ~ x); or fit each group alone."
        )
    return options.classes


def require_likelihood(options: Options, what: str) -> None:
    if options.estimator not in (None, "ML", "MLR", "MLF", "MML"):
        raise OptionError(
            f"{what} needs a likelihood, not estimator={options.estimator!r}. Remove it, or choose 'MLR'."
        )


def class_table(
    syntax: Syntax, classes: Classes, inputs: Inputs, asked: frozenset[str] | None
) -> tuple[ParameterTable, list[Problem]]:
    """`asked` is class_free as the user gave it."""
    blocks, sample, options, columns = inputs
    ties = ClassTies(classes, options.class_free or (), "intercepts" in (options.effect_coding or ()))
    variances = [dict(zip(sample.variables, sample.cov[0].diagonal().tolist(), strict=True))] * len(blocks)
    labels = {"latent_class": tuple(range(1, len(blocks) + 1))}
    table = parameter_table(blocks, syntax.formulas, options, labels, variances, ties)
    checks.require_scales(table)
    return table, [
        *checks.model_problems(table, columns),
        *ties.problems(table.rows, table.leaders, asked or ()),
    ]


def _is_exchangeable(classes: Classes) -> bool:
    """Whether nothing that the user wrote tells the classes apart."""
    first, *others = (
        {(s.lhs, s.op, s.rhs): setting for s, setting in block.stated} for block in classes.blocks
    )
    return all(other == first for other in others) and all(
        each == classes.restated[0] for each in classes.restated
    )
