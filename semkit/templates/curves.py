"""Latent curves: of one outcome, of several side by side, and of a factor."""

from collections.abc import Mapping, Sequence
from itertools import chain
from numbers import Integral
from typing import Any

from semkit.errors import OptionError
from semkit.messages import counted, suggestion
from semkit.options import flag, one_of
from semkit.templates.arguments import as_list, names, one_for_each_wave, processes_of
from semkit.templates.residuals import read_equality, read_residuals, write_concurrent, write_residuals
from semkit.templates.shapes import Curve, curve_of
from semkit.templates.text import Text, modified

type Times = Sequence[float] | Sequence[str] | None
type Knots = float | Sequence[float] | None
_GROWTH = "growth(text, data)"


def latent_curve(
    outcomes: Sequence[str],
    *,
    shape: str = "linear",
    times: Times = None,
    knots: Knots = None,
    origin: float | None = None,
    covariates: Sequence[str] = (),
    time_varying: Sequence[str] | Sequence[Sequence[str]] = (),
    time_varying_effects: str = "free",
    residuals: str = "free",
    categories: int | None = None,
    family: str | None = None,
    prefix: str = "",
) -> str:
    """Return the text of a latent curve for semkit.growth(). `outcomes` are the columns, wave by wave.

    shape: 'intercept' (the factor i), 'linear' (i, s), 'quadratic' (i, s, q), 'cubic' (i, s, q, c),
        'basis' (i, s with loadings estimated between 0 and 1) or 'piecewise' (i, s1, s2, ...).
    times: a number for each wave (0, 1, 2, ... by default), or a column with each row's own time.
    knots: the times at which a piecewise curve changes its slope.
    origin: the time at which i is the level; 0 by default.
    covariates: columns that predict every growth factor.
    time_varying: a covariate's columns, wave by wave, or a list of such lists.
    time_varying_effects: 'free', or 'equal' over the waves.
    residuals: 'free' variances, 'equal' ones, or equal and 'autocorrelated' to the first order.
    categories: how many an ordinal outcome has. Its thresholds are held equal over the waves.
    family: writes the curve for estimator='MML': 'ordinal' (with categories), 'poisson' or
        'negative_binomial', whose dispersions are 'free' or 'equal' as `residuals` says.
    prefix: goes before every factor and label, to avoid a column's name or to join two texts.
    """
    columns, residuals = names("outcomes", outcomes, 2), read_residuals("residuals", residuals)
    curve = curve_of(len(columns), shape, times, knots, origin, residuals == "autocorrelated")
    is_ordinal = categories is not None
    call = _ordinal_call(columns, categories, curve, residuals) if is_ordinal else _GROWTH
    if family is not None:
        family = one_of("ordinal", "poisson", "negative_binomial")("family", family)
        call = _linked_call(columns, family, is_ordinal, curve, residuals)
    text = Text(f"Latent curve: {curve.shape}, {len(columns)} waves", call, prefix)
    waves = text.columns(columns)
    (factors,) = _write_curves(text, curve, {"": waves}, covariates)
    _write_time_varying(
        text, waves, time_varying, read_equality("time_varying_effects", time_varying_effects)
    )
    if categories is not None:
        _write_thresholds(text, waves, factors[0], categories, free_scales=residuals == "free" and not family)
    if family is None:
        write_residuals(text, waves, residuals, curve.positions, unit=is_ordinal)
    elif family == "negative_binomial" and residuals == "equal":
        text.section("One dispersion for all waves")
        text.variances(waves, text.new("dispersion"))
    return text.finished()


def parallel_curves(
    processes: Mapping[str, Sequence[str]],
    *,
    shape: str = "linear",
    times: Times = None,
    knots: Knots = None,
    origin: float | None = None,
    covariates: Sequence[str] = (),
    residuals: str = "free",
    concurrent: str = "free",
    prefix: str = "",
) -> str:
    """Return the text of curves whose growth factors all covary, for semkit.growth().

    `processes` maps each name to its columns, wave by wave; the factors of 'x' are i_x, s_x and so on.
    `concurrent` residuals of different processes have 'free', 'equal' or 'zero' covariances.
    The other options are those of latent_curve().
    """
    columns, residuals = processes_of(processes, 2, 2), read_residuals("residuals", residuals)
    count = len(next(iter(columns.values())))
    curve = curve_of(count, shape, times, knots, origin, residuals == "autocorrelated")
    text = Text(f"Parallel latent curves: {curve.shape}, {count} waves", _GROWTH, prefix)
    waves = {process: text.columns(own) for process, own in columns.items()}
    _write_curves(text, curve, waves, covariates)
    for process, own in waves.items():
        write_residuals(text, own, residuals, curve.positions, process)
    concurrent = one_of("free", "equal", "zero")("concurrent", concurrent)
    write_concurrent(text, waves, concurrent, "Residuals of the same wave covary")
    return text.finished()


def second_order_curve(
    waves: Sequence[Sequence[str]],
    *,
    shape: str = "linear",
    times: Times = None,
    knots: Knots = None,
    origin: float | None = None,
    covariates: Sequence[str] = (),
    residuals: str = "free",
    invariance: str = "scalar",
    partial: Sequence[str] = (),
    correlated_items: bool = True,
    prefix: str = "",
) -> str:
    """Return the text of a curve through a factor (f1, f2, ...) measured at each wave, for semkit.growth().

    `waves` lists each wave's items in the same order; the first item gives the factor its scale and origin.
    `invariance` holds loadings and intercepts equal over time ('scalar'), or error variances too ('strict').
    `partial` names columns that are exempt. With `correlated_items`, each item's errors covary over time.
    `residuals` are the factors'. The other options are those of latent_curve().
    """
    partial = names("partial", partial)
    columns = _items_by_wave(waves, partial)
    residuals = read_residuals("residuals", residuals)
    is_strict = one_of("scalar", "strict", strong="scalar")("invariance", invariance) == "strict"
    correlated_items = flag("correlated_items", correlated_items)
    curve = curve_of(len(columns), shape, times, knots, origin, residuals == "autocorrelated")
    text = Text(f"Second-order latent curve: {curve.shape}, {len(columns)} waves", _GROWTH, prefix)
    items = [text.columns(wave) for wave in columns]
    named = zip(chain(*columns), chain(*items), strict=True)
    exempt = {item for column, item in named if column in partial}
    factors = _write_invariant_factors(text, items, exempt, is_strict)
    text.section("Each item's errors covary over time")
    for repeats in zip(*items, strict=True) if correlated_items else ():
        text.covariances(list(repeats))
    _write_curves(text, curve, {"": factors}, covariates)
    text.section("The curve alone explains the factors' means")
    text.relate(factors, "~", ["0*1"])
    write_residuals(text, factors, residuals, curve.positions)
    return text.finished()


def _write_curves(
    text: Text, curve: Curve, waves: Mapping[str, list[str]], covariates: Any
) -> list[list[str]]:
    """Return each process's growth factors."""
    text.section(curve.comment)
    factors = [[text.new(name, process) for name in curve.loadings] for process in waves]
    for own, indicators in zip(factors, waves.values(), strict=True):
        for factor, loadings in zip(own, curve.loadings.values(), strict=True):
            text.relate(factor, "=~", map(modified, loadings, indicators, strict=True))
    predictors = names("covariates", covariates)
    # A time may be a covariate too, as the age at the first wave often is.
    text.columns(column for column in curve.columns if column not in predictors)
    text.section("Covariates of the growth factors")
    text.relate((factor for own in factors for factor in own), "~", text.columns(predictors))
    return factors


def _write_time_varying(text: Text, waves: list[str], given: Any, effects: str) -> None:
    lists = as_list("time_varying", given)
    if not lists:
        if effects != "free":
            raise OptionError("time_varying_effects needs covariates. Name their columns in time_varying=.")
        return
    terms = []
    for i, each in enumerate([lists] if isinstance(lists[0], str) else lists, 1):
        columns = names("time_varying", each)
        one_for_each_wave("time_varying", columns, len(waves))
        label = text.new(f"effect{i}") if effects == "equal" else ""
        terms.append([modified(label, column) for column in text.columns(columns)])
    text.section("Time-varying covariates")
    for wave, *own in zip(waves, *terms, strict=True):
        text.relate(wave, "~", own)


def _ordinal_call(columns: list[str], categories: Any, curve: Curve, residuals: str) -> str:
    if isinstance(categories, bool) or not isinstance(categories, Integral) or int(categories) < 2:
        raise OptionError(f"categories is the outcome's number of categories, 2 or more, not {categories!r}.")
    if curve.columns:
        raise OptionError(
            "Ordinal outcomes need shared times. Give times= as numbers, or remove categories=."
        )
    theta = "" if residuals == "free" else ", parameterization='theta'"
    return f"growth(text, data, ordered={[str(name) for name in columns]!r}{theta})"


def _linked_call(columns: list[str], family: str, has_categories: bool, curve: Curve, residuals: str) -> str:
    if has_categories != (family == "ordinal"):
        remedy = "Remove categories=." if has_categories else "Give their number in categories=."
        raise OptionError(
            f"family={family!r} is for {'counts' if has_categories else 'categories'}. {remedy}"
        )
    if curve.columns:
        raise OptionError("A link needs shared times. Give times= as numbers, or remove family=.")
    if residuals not in ("free", "equal" if family == "negative_binomial" else "free"):
        raise OptionError(f"family={family!r} has no residuals that could be {residuals}. Remove residuals=.")
    waves = [str(name) for name in columns]
    declared = f"ordered={waves!r}" if has_categories else f"family=dict.fromkeys({waves!r}, {family!r})"
    return f"growth(text, data, estimator='MML', {declared})"


def _write_thresholds(text: Text, waves: list[str], level: str, categories: int, free_scales: bool) -> None:
    text.section(f"Equal thresholds between the {categories} categories put all waves on one scale")
    thresholds = [f"{text.new(f'threshold{k}')}*t{k}" for k in range(1, categories)]
    text.relate(waves, "|", thresholds)
    text.line(f"{level} ~ 0*1")
    if free_scales:
        text.section("The first wave sets the unit, and the others' spread is estimated")
        text.several(f"{wave} ~*~ NA*{wave}" for wave in waves[1:])


def _items_by_wave(waves: Any, partial: list[str]) -> list[list[str]]:
    columns = [names("Each of waves", wave, 2) for wave in as_list("waves", waves)]
    if len(columns) < 2 or len({len(wave) for wave in columns}) > 1:
        sizes = ", ".join(counted(len(wave), "item") for wave in columns)
        raise OptionError(f"waves must list the same items for two or more waves, but has [{sizes}].")
    choices = [item for wave in columns for item in wave[1:]]
    for name in partial:
        if name not in choices:
            advice = suggestion(name, choices, "Name a column of waves.")
            if any(name == wave[0] for wave in columns):
                advice = "The first item sets the scale: put an invariant one first."
            raise OptionError(f"partial has {name!r}, which is not an item that can be freed. {advice}")
    return columns


def _write_invariant_factors(
    text: Text, items: list[list[str]], exempt: set[str], is_strict: bool
) -> list[str]:
    def held(label: str, item: str) -> str:
        return "" if item in exempt else label

    factors = [text.new(f"f{wave}") for wave in range(1, len(items) + 1)]
    repeats = list(enumerate(zip(*items, strict=True), 1))
    text.section("The same loadings at every wave")
    loadings = ["1", *(text.new(f"loading{j}") for j, _ in repeats[1:])]
    for factor, wave in zip(factors, items, strict=True):
        text.relate(factor, "=~", map(modified, map(held, loadings, wave, strict=True), wave, strict=True))
    text.section("The same intercepts at every wave")
    for j, same in repeats:
        label = text.new(f"intercept{j}") if j > 1 else "0"
        text.relate((item for item in same if item not in exempt), "~", [f"{label}*1"])
        text.relate((item for item in same if item in exempt), "~", ["1"])
    text.section("The same error variances at every wave")
    for j, same in repeats if is_strict else ():
        text.variances((item for item in same if item not in exempt), text.new(f"error{j}"))
    return factors
