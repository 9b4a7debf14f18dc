"""From a model, data and options as the user gave them, to a parameter table and a sample."""

from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import pandas as pd

from semkit.algebra.dense import diagonal
from semkit.data.categories import ordinal_columns
from semkit.data.columns import Columns
from semkit.data.design import DESIGN_OPTIONS, read_design
from semkit.data.files import DataLike, as_frame
from semkit.data.frames import sample_from_rows
from semkit.data.ordinal import ordinal_sample
from semkit.data.partitions import group_labels, is_partitioned, sample_from_partitions
from semkit.data.rows import Rows, Wanted, read_rows
from semkit.data.sample import Sample
from semkit.data.summaries import sample_from_summary, summary_groups
from semkit.errors import DataError, ModelError, OptionError
from semkit.estimators import Facts, resolve
from semkit.graph import checks
from semkit.graph.blocks import Block, block_labels, blocks_of
from semkit.graph.build import parameter_table, refuse_unsupported
from semkit.graph.groups import idle_requests
from semkit.graph.table import ParameterTable
from semkit.messages import Problem, listing
from semkit.options import SUMMARY_DATA, Options
from semkit.syntax.statements import Syntax


class Job(NamedTuple):
    """What the user asked for. Without a frame, `given` holds summary statistics, or `partitions`."""

    syntax: Syntax
    frame: pd.DataFrame | None
    options: Options
    given: Mapping[str, Any]

    @property
    def variables(self) -> int:
        """About how many the model has."""
        return len({statement.rhs or statement.lhs for statement in self.syntax.statements})

    def rows_for(self, what: str) -> pd.DataFrame:
        if "partitions" in self.given:
            raise OptionError(f"{what} needs the rows in memory. Collect them with data.compute().")
        if self.frame is None:
            raise OptionError(f"{what} reads rows, but only sample_cov was given. Pass data.")
        return self.frame


class Prepared(NamedTuple):
    table: ParameterTable
    sample: Sample
    options: Options
    problems: list[Problem]


class Inputs(NamedTuple):
    blocks: list[Block]
    sample: Sample
    options: Options  # Resolved
    columns: Columns


class Reading(NamedTuple):
    """The model's blocks and their rows, before a method is chosen."""

    blocks: list[Block]
    rows: Rows
    facts: Facts
    columns: Columns


def job_of(syntax: Syntax, data: DataLike, options: Options, given: Mapping[str, Any]) -> Job:
    summaries = [name for name in SUMMARY_DATA if given.get(name) is not None]
    if data is not None and summaries:
        raise OptionError(f"Both data and {summaries[0]} were given. Pass either rows or summary statistics.")
    if data is None and "sample_cov" not in summaries:
        raise OptionError("There are no data. Pass a DataFrame or a path, or sample_cov and sample_nobs.")
    if is_partitioned(data):
        return Job(syntax, None, options, {**given, "partitions": data})
    return Job(syntax, None if data is None else as_frame(data), options, given)


def prepare(job: Job) -> Prepared:
    """Prepare a moment structure."""
    syntax, frame, options, given = job
    refuse_unsupported(syntax)
    if "partitions" in given:
        return tabulate(syntax, _from_partitions(syntax, given["partitions"], options))
    inputs = _from_summary(syntax, options, given) if frame is None else _from_rows(syntax, frame, options)
    return tabulate(syntax, inputs)


def tabulate(syntax: Syntax, inputs: Inputs) -> Prepared:
    """Build and check the parameter table of a model whose blocks are its groups."""
    blocks, sample, options, columns = inputs
    variances = [dict(zip(sample.variables, row, strict=True)) for row in diagonal(sample.cov).tolist()]
    labels = {"group": sample.groups} if sample.groups else {}
    table = parameter_table(blocks, syntax.formulas, options, labels, variances)
    checks.require_scales(table)
    problems = [*checks.model_problems(table, columns), *checks.labels_across_groups(syntax, len(blocks))]
    if options.group_equal:
        problems += idle_requests(table.rows, table.roles, options)
    return Prepared(table, sample, options, problems)


def read(syntax: Syntax, frame: pd.DataFrame, options: Options) -> Reading:
    columns = Columns(frame.columns)
    checks.refuse_label_for_product(syntax, columns)
    design = read_design(frame, columns, options, block_labels(syntax))
    blocks = _blocks(syntax, design.labels, options)
    wanted = _wanted(blocks, options)
    covariates = covariates_in(blocks)
    explained = [name for name in wanted.places if name not in covariates and name not in options.aux]
    ordinal = ordinal_columns(frame, columns, options.ordered, explained)
    rows = read_rows(frame, columns, wanted._replace(ordinal=ordinal), design)
    rows = replace(rows, problems=(*rows.problems, *_ordinal_covariates(options, covariates, wanted.places)))
    facts = Facts(True, len(blocks), _states_means(syntax), True, rows.describe_gaps(), ordinal)
    return Reading(blocks, rows, facts, columns)


def covariates_in(blocks: Sequence[Block]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(name for block in blocks for name in block.roles.covariates))


def _from_rows(syntax: Syntax, frame: pd.DataFrame, options: Options) -> Inputs:
    blocks, rows, facts, columns = read(syntax, frame, options)
    ordinal, covariates = facts.ordinal, covariates_in(blocks)
    options = resolve(options, facts)
    if not ordinal:
        return Inputs(blocks, sample_from_rows(rows, options.missing), options, columns)
    if any(set(block.roles.covariates) != set(covariates) for block in blocks):
        raise ModelError(
            "With ordinal variables, every group: block needs the same covariates. Add 0*x paths."
        )
    given = covariates if options.conditional_x else ()
    sample = ordinal_sample(
        rows, {name: frame[columns[name]] for name in ordinal}, given, options.missing == "listwise"
    )
    thresholds = {name: len(categories) - 1 for name, categories in sample.categories.items()}
    blocks = [block._replace(roles=replace(block.roles, thresholds=thresholds)) for block in blocks]
    return Inputs(blocks, sample, options, columns)


def _ordinal_covariates(
    options: Options, covariates: Sequence[str], modelled: Iterable[str]
) -> Iterator[Problem]:
    if options.ordered and isinstance(options.ordered, tuple) and set(options.ordered).isdisjoint(modelled):
        raise OptionError(
            f"ordered= names {listing(options.ordered)}, but the model has none of them. Remove it."
        )
    if isinstance(options.ordered, tuple) and (names := [x for x in covariates if x in options.ordered]):
        yield Problem(
            f"ordered= names {listing(names)}, but a predictor that the model does not explain enters by its "
            "numbers. Unless it is binary or a scale, replace it with 0/1 dummies."
        )


def _from_summary(syntax: Syntax, options: Options, given: Mapping[str, Any]) -> Inputs:
    for name in (*DESIGN_OPTIONS, "missing", "aux", "ordered"):
        if getattr(options, name):
            raise OptionError(
                f"{name}= applies to rows, but only sample_cov was given. Remove it, or pass data."
            )
    cov, mean, nobs = (given.get(name) for name in SUMMARY_DATA)
    groups = summary_groups(cov, options.group_label)
    columns = Columns(cov.columns if isinstance(cov, pd.DataFrame) else ())
    checks.refuse_label_for_product(syntax, columns)
    blocks = _blocks(syntax, groups, options)
    reason = _states_means(syntax) or ("" if mean is None else "sample_mean was given")
    options = resolve(options, Facts(False, len(blocks), reason, mean is not None))
    sample = sample_from_summary(cov, mean, nobs, _wanted(blocks, options), groups)
    return Inputs(blocks, sample, options, columns)


def _from_partitions(syntax: Syntax, data: Any, options: Options) -> Inputs:
    by_row = ("cluster", "sampling_weights", "frequency", "aux", "ordered")
    refused = [f"{name}=" for name in by_row if getattr(options, name)]
    if options.missing not in (None, "listwise"):
        refused.append(f"missing={options.missing!r}")
    if refused:
        raise OptionError(
            f"{refused[0]} needs the rows in memory. Remove it, or collect them with data.compute()."
        )
    columns = Columns(data.columns)
    checks.refuse_label_for_product(syntax, columns)
    labels = group_labels(data, options, block_labels(syntax))
    blocks = _blocks(syntax, labels, options)
    wanted, covariates = _wanted(blocks, options), covariates_in(blocks)
    explained = [name for name in wanted.places if name not in covariates]
    if ordinal := ordinal_columns(data, columns, options.ordered, explained):
        raise DataError(
            f"Ordinal variables ({listing(ordinal)}) need the rows in memory. Use data.compute()."
        )
    options = resolve(options, Facts(True, len(blocks), _states_means(syntax), True))
    return Inputs(blocks, sample_from_partitions(data, wanted, labels, options), options, columns)


def _states_means(syntax: Syntax) -> str:
    return "the model states an intercept" if any(s.op == "~1" for s in syntax.statements) else ""


def _blocks(syntax: Syntax, groups: Sequence[Hashable], options: Options) -> list[Block]:
    blocks = blocks_of(syntax, groups)
    named = [("aux", name) for name in options.aux] + [("group", options.group)]
    for option, name in named:
        if any(name in block.graph for block in blocks):
            raise OptionError(
                f"{option}= names {name}, which is in the model. Remove it from one of the two."
            )
    if not options.aux:
        return blocks
    return [block._replace(roles=replace(block.roles, auxiliary=options.aux)) for block in blocks]


def _wanted(blocks: Sequence[Block], options: Options) -> Wanted:
    places: dict[str, str] = {}
    for _, graph, roles in blocks:
        places |= {
            name: f"Model line {graph.nodes[name]['line']}" for name in roles.observed if name not in places
        }
    products = {
        name: parts for block in blocks for name, parts in block.roles.products.items() if name in places
    }
    variables = [block.roles.observed + options.aux for block in blocks]
    return Wanted(places | dict.fromkeys(options.aux, "aux="), products, variables)
