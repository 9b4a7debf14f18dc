"""The family of latent Markov models. Its waves are no part of model text, so latent_markov() chooses it."""

import math
from collections.abc import Mapping
from dataclasses import replace

from semkit.algebra.threads import threads_for
from semkit.data.sample import Sample
from semkit.estimation.setting import Setting
from semkit.graph.table import ParameterTable
from semkit.lisrel.structure import compile_model
from semkit.marginal.families import Family, Nominal
from semkit.marginal.family import require_cells
from semkit.marginal.likelihood.integration import Fineness
from semkit.marginal.likelihood.objective import MarginalPoint
from semkit.marginal.model import Linkage, families_of, with_link_errors
from semkit.marginal.solving.start import first_point, rough_moments
from semkit.markov.analysis import MarkovAnalysis
from semkit.markov.objective import MarkovObjective
from semkit.markov.panel import Panel, read_panel
from semkit.markov.search import MarkovSearch
from semkit.markov.steps import Stacker, distinct_persons
from semkit.mixture.blocks import classes_of
from semkit.mixture.family import STARTS, class_table
from semkit.preparation import Inputs, Job


def analyse(job: Job, panel: Panel) -> MarkovAnalysis:
    with threads_for(job.variables):
        sample, stacked = read_panel(job, panel)
        states, starts, seed = job.options.classes or 1, job.options.starts or STARTS, job.options.seed or 0
        options = replace(stacked.options, estimator=job.options.estimator or "ML", starts=starts, seed=seed)
        families = families_of(options, sample.categories)
        if states > 1:
            families |= dict.fromkeys(panel.moves, Nominal.numbered(states))
        classes = classes_of(job.syntax, families, stacked.sample, states)
        inputs = Inputs(classes.blocks, stacked.sample, options, stacked.columns)
        table, problems = class_table(job.syntax, classes, inputs, None)
        origin = _origin(table, classes.families, sample, stacked, panel)
        solution, tally = MarkovSearch(origin, options.max_iter, seed).solve(starts)
        setting, found = Setting.of(table, sample, options), (*sample.problems, *problems)
        return MarkovAnalysis(setting, solution, found, classes.families, tally, panel, origin.theta)


def _origin(
    table: ParameterTable, families: Mapping[str, Family], sample: Sample, stacked: Linkage, panel: Panel
) -> MarginalPoint:
    observed = tuple(dict.fromkeys((*stacked.sample.variables, *table.roles[0].linked)))
    rough = rough_moments(observed, families, stacked.sample, len(table.roles))
    structure = compile_model(with_link_errors(table, stacked.options), observed, rough.moments)
    if not panel.covariates and len(sample.categories) == len(panel.items):
        cells = math.prod(map(len, sample.categories.values())) ** panel.waves - 1
        require_cells(structure, cells, "all waves", "Add waves or items, or take fewer states.")
    stacker = Stacker(structure, families, replace(stacked.sample, cases=()), panel)
    persons = distinct_persons(sample.cases[0], sample.variables)
    strata, steps = stacker(persons)
    objective = MarkovObjective(
        structure, strata, rough.moments, Fineness(0, None), stacker=stacker, persons=persons, steps=steps
    )
    return first_point(objective, rough)
