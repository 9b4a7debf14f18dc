"""From a job with level: blocks to its analysis."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import pandas as pd

from semkit.algebra.dense import diagonal
from semkit.data.frames import sample_from_rows
from semkit.data.rows import Rows
from semkit.data.sample import Sample
from semkit.errors import DataError, OptionError
from semkit.estimation.setting import Setting
from semkit.estimators import Facts, refuse_conflicts, resolve_rowwise, rowwise_conflicts
from semkit.graph import checks
from semkit.graph.build import refuse_unsupported
from semkit.graph.groups import idle_requests
from semkit.graph.levels import Slope, has_levels, level_blocks, slopes_in, without_levels
from semkit.graph.table import ParameterTable
from semkit.inference.covariance import FEW_CLUSTERS
from semkit.messages import Problem, counted
from semkit.options import Options
from semkit.preparation import Job, read
from semkit.twolevel.analysis import LevelAnalysis
from semkit.twolevel.assembly import by_level, moments_offered, objective_for, unrestricted_fit
from semkit.twolevel.solving import solved
from semkit.twolevel.table import level_table, require_meaning, table_problems


def applies(job: Job) -> bool:
    return has_levels(job.syntax) or bool(slopes_in(job.syntax))


def analyse(job: Job) -> LevelAnalysis:
    slopes, flat = slopes_in(job.syntax), without_levels(job.syntax)
    refuse_unsupported(flat)
    frame = job.rows_for("A model with level: blocks")
    if job.options.cluster is None:
        raise OptionError("The model has level: blocks. Name the column of the clusters in cluster=.")
    _, rows, facts, columns = read(flat, frame, job.options)
    blocks = level_blocks(job.syntax, rows.design.labels)
    require_meaning(blocks, slopes)
    options = _resolved(job.options, facts, bool(slopes))
    _require_slope_covariates(rows, slopes, options)
    sample = by_level(sample_from_rows(rows, options.missing))
    roles = tuple(block.roles for block in blocks)
    labels = pd.unique(frame[columns[job.options.cluster]].dropna()).tolist()
    data, best, _ = unrestricted = unrestricted_fit(sample, roles, options, labels)

    variances = [
        {name: variance for name, variance in zip(sample.variables, row, strict=True) if name in own.observed}
        for own, row in zip(roles, diagonal(best.moments.cov).tolist(), strict=True)
    ]
    table = level_table(blocks, slopes, job.syntax.formulas, options, sample.groups, variances)
    objective = objective_for(_with_slope_starts(table, slopes, sample), slopes, sample, unrestricted)
    solution, problems = solved(objective, slopes, moments_offered(sample, data, slopes), options.max_iter)

    problems += [*sample.problems, *table_problems(table, slopes, columns)]
    problems += [*checks.labels_across_groups(flat, len(sample.nobs)), *_few_clusters(sample)]
    if options.group_equal:
        problems += idle_requests(table.rows, roles, options)
    return LevelAnalysis(Setting.of(table, sample, options), solution, tuple(problems), data, best, slopes)


def _resolved(options: Options, facts: Facts, has_slopes: bool) -> Options:
    """Resolve as for full-information ML. The model, not a sandwich, accounts for the clusters."""
    refused = {
        "ordinal variables": (facts.ordinal, "Pass ordered=False to treat numbers as continuous."),
        **rowwise_conflicts(options),
        "conditional_x=True": (options.conditional_x, "Remove it."),
        "aux=": (options.aux, "Add those variables to the model, with free covariances."),
        "sampling_weights=": (options.sampling_weights, "Remove it, or fit one level with cluster=."),
        "frequency=": (options.frequency, "Repeat the rows instead."),
        "information='expected' and rv()": (
            options.information == "expected" and has_slopes,
            "Leave it out, for the observed information.",
        ),
    }
    refuse_conflicts("A model with level: blocks", refused)
    facts = facts._replace(states_means="two levels need means")
    resolved = resolve_rowwise(replace(options, cluster=None), facts, "twolevel")
    return replace(resolved, cluster=options.cluster)


def _require_slope_covariates(rows: Rows, slopes: Sequence[Slope], options: Options) -> None:
    for slope in slopes:
        if slope.covariate in rows.gaps and options.missing != "listwise":
            raise DataError(
                f"{slope.covariate} is missing in {counted(rows.gaps[slope.covariate], 'row')}, but its "
                f"slope is random (model line {slope.line}), which needs its value. Drop those rows, "
                "impute it, or pass missing='listwise'."
            )


def _with_slope_starts(table: ParameterTable, slopes: Sequence[Slope], sample: Sample) -> ParameterTable:
    """Start each slope with a variance that accounts for a small part of its outcome's."""
    variances, squares = diagonal(sample.cov)[0], diagonal(sample.cov)[0] + sample.mean[0] ** 2
    starts, indicators = {}, table.roles[0].indicators
    for name, outcome, covariate, _ in slopes:
        for _ in indicators:
            outcome = indicators.get(outcome, (outcome,))[0]
        spread = variances[sample.variables.index(outcome)] if outcome in sample.variables else 1.0
        starts[name, "~~", name] = float(0.05 * spread / squares[sample.variables.index(covariate)])
    rows = (
        row._replace(value=starts[row.key]) if row.key in starts and row.value is None else row
        for row in table.rows
    )
    return replace(table, rows=tuple(rows)) if slopes else table


def _few_clusters(sample: Sample) -> Iterator[Problem]:
    clusters = min(cases.units for cases in sample.cases)
    if clusters < FEW_CLUSTERS:
        yield Problem(
            f"Level 2 rests on {clusters} clusters{' in a group' if sample.groups else ''}. With so few, ML "
            "tends to understate its variances and standard errors.",
            serious=False,
        )
