"""Models in which each wave depends on the one before: latent change scores and cross-lagged panels."""

from collections.abc import Mapping, Sequence
from itertools import chain, combinations, pairwise

from semkit.errors import OptionError
from semkit.options import one_of
from semkit.templates.arguments import names, processes_of
from semkit.templates.residuals import read_equality, write_concurrent, write_residuals
from semkit.templates.text import Text, modified

_Waves = dict[str, list[str]]  # Each process's variables, wave by wave


def latent_change(
    outcomes: Sequence[str] | Mapping[str, Sequence[str]],
    *,
    change: str = "dual",
    residuals: str | None = None,
    coupling: bool | None = None,
    covariates: Sequence[str] = (),
    prefix: str = "",
) -> str:
    """Return the text of a latent change score model for semkit.growth().

    outcomes: the columns, wave by wave, or a mapping from several processes' names to theirs.
    change: each change is a person's own 'constant' (the factor slope), 'proportional' to the score
        before it, or both ('dual'). A 'free' change has its own mean, variance and dependence on the
        score before it, and the scores have no error; that is the model for two waves.
    residuals: 'equal' (the default) or 'free' error variances, unless the change is free.
    coupling: whether each change also depends on the other processes' scores; by default it does.
    covariates: columns that predict the first score, and the slope or the free changes.
    prefix: goes before every factor and label.
    """
    change = one_of("dual", "constant", "proportional", "free")("change", change)
    is_free = change == "free"
    columns = (
        processes_of(outcomes, 1, 2)
        if isinstance(outcomes, Mapping)
        else {"": names("outcomes", outcomes, 2)}
    )
    if not is_free and len(next(iter(columns.values()))) < 3:
        raise OptionError(f"change={change!r} needs at least 3 waves. For two, pass change='free'.")
    if is_free and residuals is not None:
        raise OptionError("With change='free' the scores have no residuals. Remove residuals=.")
    if coupling is not None and (len(columns) < 2 or not isinstance(coupling, bool)):
        raise OptionError("coupling is True or False, for two or more processes. Pass a mapping of them.")
    text = Text(f"Latent change scores: {change} change", "growth(text, data)", prefix)
    observed = {process: text.columns(own) for process, own in columns.items()}
    scores, changes = _write_scores(text, observed)
    text.section("Change depends on the scores before it")
    _write_lags(text, changes, scores, not is_free, own=change != "constant", cross=coupling is not False)
    drivers = _write_free_changes(text, changes) if is_free else _write_slopes(text, changes, change)
    firsts = [own[0] for own in scores.values()]
    text.section("The first scores and the slopes covary")
    text.covariances(firsts if is_free else firsts + drivers)
    text.section("Covariates")
    text.relate(firsts + drivers, "~", text.columns(names("covariates", covariates)))
    if is_free:
        text.section("The scores are taken to be free of error")
        text.variances(chain(*observed.values()), "0")
    else:
        _write_errors(text, observed, read_equality("residuals", "equal" if residuals is None else residuals))
    return text.finished()


def ri_clpm(
    processes: Mapping[str, Sequence[str]],
    *,
    lags: str = "free",
    covariates: Sequence[str] = (),
    prefix: str = "",
) -> str:
    """Return the text of a random-intercept cross-lagged panel for semkit.sem().

    `processes` maps each name to its columns, wave
    by wave. `lags` are 'free' or 'equal' over time. `covariates` predict the random intercepts.
    """
    columns, is_equal = processes_of(processes, 2, 3), read_equality("lags", lags) == "equal"
    text = Text("Random-intercept cross-lagged panel", "sem(text, data)", prefix)
    observed = {process: text.columns(own) for process, own in columns.items()}
    text.section("Between persons: a stable level of each process")
    between = [text.new("between", process) for process in observed]
    for factor, own in zip(between, observed.values(), strict=True):
        text.relate(factor, "=~", (f"1*{name}" for name in own))
    text.covariances(between)
    predictors = text.columns(names("covariates", covariates))
    text.relate(between, "~", predictors)
    text.section("Within persons: each wave's departure from that level, which leaves no error")
    within = _write_stand_ins(text, "within", observed)
    for own in observed.values():
        text.variances(own, "0")
        text.relate(own, "~", ["1"])
    text.section("Carry-over and cross-lagged effects")
    _write_lags(text, {process: own[1:] for process, own in within.items()}, within, is_equal)
    write_concurrent(text, within, "free", "Departures of the same wave covary")
    text.section("What is stable is unrelated to the first departures")
    firsts = [own[0] for own in within.values()]
    text.relate(between, "~~", (f"0*{name}" for name in firsts))
    text.relate(firsts, "~", (f"0*{name}" for name in predictors))
    if predictors:  # Outcomes that predict nothing would covary by default.
        text.section("Nor to the last")
        text.relate(between, "~~", (f"0*{own[-1]}" for own in within.values()))
    return text.finished()


def _write_stand_ins(text: Text, stem: str, observed: _Waves) -> _Waves:
    """Give each observed variable a factor of its own."""
    factors = {}
    for process, own in observed.items():
        factors[process] = [text.new(f"{stem}{wave}", process) for wave in range(1, len(own) + 1)]
        text.several(f"{f} =~ 1*{name}" for f, name in zip(factors[process], own, strict=True))
    return factors


def _write_lags(
    text: Text, later: _Waves, earlier: _Waves, is_equal: bool, own: bool = True, cross: bool = True
) -> None:
    """Regress each of `later` on the variables of `earlier` in the same position."""
    for process, outcomes in later.items():
        labels = {process: text.new("carry", process) if is_equal else ""} if own else {}
        for other in (other for other in earlier if cross and other != process):
            labels[other] = text.new(f"{other}_to_{process}") if is_equal else ""
        for wave, outcome in enumerate(outcomes):
            text.relate(outcome, "~", (modified(label, earlier[x][wave]) for x, label in labels.items()))


def _write_scores(text: Text, observed: _Waves) -> tuple[_Waves, _Waves]:
    text.section("True scores")
    scores, changes = _write_stand_ins(text, "true", observed), {}
    text.section("Each is the one before it plus a change, and nothing else")
    for process, own in scores.items():
        changes[process] = [text.new(f"change{wave}", process) for wave in range(2, len(own) + 1)]
        for change, (before, after) in zip(changes[process], pairwise(own), strict=True):
            text.line(f"{after} ~ 1*{before} + 0*1; {change} =~ 1*{after}; {after} ~~ 0*{after}")
    return scores, changes


def _write_slopes(text: Text, changes: _Waves, change: str) -> list[str]:
    """Return the slopes, if the changes have a constant part."""
    slopes = []
    text.section("A constant amount of change, which differs between persons")
    for process, own in changes.items() if change != "proportional" else ():
        slopes.append(text.new("slope", process))
        text.relate(slopes[-1], "=~", (f"1*{name}" for name in own))
    text.section("Nothing else drives change")
    for own in changes.values():
        text.variances(own, "0")
        text.relate(own, "~", ["0*1"])
    if not slopes:  # Outcomes that measure no factor would covary by default.
        text.covariances(list(chain(*changes.values())), "0")
    return slopes


def _write_free_changes(text: Text, changes: _Waves) -> list[str]:
    write_concurrent(text, changes, "free", "Changes of the same interval covary")
    text.section("Changes of different intervals are related only through the scores")
    for earlier, later in combinations(zip(*changes.values(), strict=True), 2):
        text.relate(earlier, "~~", (f"0*{name}" for name in later))
    return list(chain(*changes.values()))


def _write_errors(text: Text, observed: _Waves, residuals: str) -> None:
    for process, own in observed.items():
        write_residuals(text, own, residuals, (), process)
        if residuals == "free":  # A factor's only indicator has no error by default.
            text.section("A residual variance for each wave")
            text.variances(own)
    write_concurrent(text, observed, residuals, "Residuals of the same wave covary")
