"""What each estimator stands for. Options are resolved here once, and nothing later asks for its name."""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

from semkit.errors import DataError, OptionError
from semkit.messages import listing
from semkit.options import Options


class Recipe(NamedTuple):
    discrepancy: str
    se: str = "standard"
    test: str = "standard"
    information: str = "expected"


class Facts(NamedTuple):
    """What the model and the data contribute to the choice of method."""

    has_rows: bool
    groups: int
    states_means: str  # Why the model needs a mean structure, if it does
    has_means: bool  # Whether the data offer means
    gaps: str = ""  # Where values are missing, if any are
    ordinal: tuple[str, ...] = ()


_CONTINUOUS = {
    "ML": Recipe("normal"),
    "MLF": Recipe("normal", information="first.order"),
    "MLR": Recipe("normal", "robust.huber.white", "yuan.bentler.mplus", "observed"),
    "MLM": Recipe("normal", "robust.sem", "satorra.bentler"),
    "MLMV": Recipe("normal", "robust.sem", "scaled.shifted"),
    "GLS": Recipe("generalized"),
    "WLS": Recipe("full"),
    "ULS": Recipe("unweighted", "robust.sem.nt", "browne.residual.nt"),
    "DWLS": Recipe("diagonal.nt", "robust.sem.nt", "browne.residual.nt"),
    "WLSM": Recipe("diagonal", "robust.sem", "satorra.bentler"),
    "WLSMV": Recipe("diagonal", "robust.sem", "scaled.shifted"),
    "ULSM": Recipe("unweighted", "robust.sem", "satorra.bentler"),
    "ULSMV": Recipe("unweighted", "robust.sem", "scaled.shifted"),
}
# With sampling weights or clusters, normal theory does not hold even for normal data.
_SURVEY = {
    "ML": _CONTINUOUS["MLR"],
    "GLS": Recipe("generalized", "robust.sem", "satorra.bentler"),
    "ULS": Recipe("unweighted", "robust.sem", "browne.residual.adf"),
    "DWLS": Recipe("diagonal", "robust.sem", "browne.residual.adf"),
}
_ORDINAL = {
    "WLSMV": Recipe("ordinal.diagonal", "robust.sem", "scaled.shifted"),
    "WLSM": Recipe("ordinal.diagonal", "robust.sem", "satorra.bentler"),
    "DWLS": Recipe("ordinal.diagonal", "robust.sem"),
    "ULSMV": Recipe("ordinal.unweighted", "robust.sem", "scaled.shifted"),
    "ULSM": Recipe("ordinal.unweighted", "robust.sem", "satorra.bentler"),
    "ULS": Recipe("ordinal.unweighted", "robust.sem"),
    "WLS": Recipe("ordinal.full"),
}
_LIKELIHOODS = ("normal", "incomplete")
_FULL_INFORMATION = ("ML", "MLR", "MLF")


def resolve(options: Options, facts: Facts) -> Options:
    """Return the options with every default filled in, or raise an error for those that cannot hold."""
    for name in ("link", "family", "integration_points"):
        if getattr(options, name):
            raise OptionError(f"{name}= applies to marginal ML. Pass estimator='MML', or remove it.")
    estimator = options.estimator or ("WLSMV" if facts.ordinal else "ML")
    recipe = _recipe(estimator, options, facts)
    missing = _missing(estimator, options, facts)
    if missing == "fiml":
        information = "observed" if recipe.information == "expected" else recipe.information
        recipe = recipe._replace(discrepancy="incomplete", information=information)
    se = _standard_errors(estimator, recipe, options)
    information = options.information or ("observed" if se == "robust.huber.white" else recipe.information)
    fixed_x, conditional_x = _covariates(recipe, options, facts)
    resolved = replace(
        options,
        estimator=estimator,
        missing=missing,
        ordered=facts.ordinal,
        parameterization=options.parameterization or ("delta" if facts.ordinal else None),
        se=se,
        information=information,
        fixed_x=fixed_x,
        conditional_x=conditional_x,
        discrepancy=recipe.discrepancy,
        test=recipe.test,
    )
    _refuse_contradictions(resolved, facts)
    return replace(resolved, meanstructure=_mean_structure(resolved, facts))


def resolve_rowwise(options: Options, facts: Facts, discrepancy: str) -> Options:
    """Resolve as for full-information ML, for a family whose likelihood also works row by row."""
    resolved = resolve(replace(options, missing="fiml"), facts)
    missing = options.missing or ("fiml" if facts.gaps else None)
    return replace(resolved, missing=missing, discrepancy=discrepancy)


def rowwise_conflicts(options: Options) -> dict[str, tuple[object, str]]:
    """Name what no such family can do, each with whether it was asked for and the remedy."""
    return {
        f"estimator={options.estimator!r}": (
            options.estimator not in (None, *_FULL_INFORMATION),
            f"Choose {listing(_FULL_INFORMATION, 'or')}.",
        ),
        "missing='pairwise'": (options.missing == "pairwise", "Use 'fiml' or 'listwise'."),
        "likelihood='wishart'": (options.likelihood == "wishart", "Remove it."),
    }


def refuse_conflicts(subject: str, conflicts: Mapping[str, tuple[object, str]]) -> None:
    """Refuse the first that was asked for, with its remedy."""
    for what, (is_asked, remedy) in conflicts.items():
        if is_asked:
            raise OptionError(f"{subject} does not go with {what}. {remedy}")


def _recipe(estimator: str, options: Options, facts: Facts) -> Recipe:
    if facts.ordinal:
        if estimator not in _ORDINAL:
            raise OptionError(
                f"estimator={estimator!r} is for continuous data, but {listing(facts.ordinal)} are ordinal. "
                f"Choose {listing([*_ORDINAL, 'MML'], 'or')}, or pass ordered=False to treat numbers as "
                "continuous."
            )
        return _ORDINAL[estimator]
    if estimator in ("DWLS", "WLSM", "WLSMV") and options.ordered is not False:
        raise OptionError(
            f"estimator={estimator!r} is meant for ordinal items, but none is declared. Name them in "
            "ordered=[...], or pass ordered=True for all, or ordered=False if they are continuous on purpose."
        )
    if options.cluster or options.sampling_weights:
        return _SURVEY.get(estimator, _CONTINUOUS[estimator])
    return _CONTINUOUS[estimator]


def _missing(estimator: str, options: Options, facts: Facts) -> str | None:
    able = "pairwise" if facts.ordinal else "fiml" if estimator in _FULL_INFORMATION else None
    choices = "estimator='MLR' uses every observed value, and missing='listwise' only the complete rows."
    if options.missing not in (None, "listwise", able):
        instead = f"Use missing={able!r} or 'listwise'." if able else f"Choose: {choices}"
        raise OptionError(f"missing={options.missing!r} is not available for {estimator}. {instead}")
    if options.missing or not (facts.gaps or options.aux):
        return options.missing
    if able is None and facts.gaps:
        raise DataError(f"{facts.gaps} {estimator} cannot use incomplete rows. Choose: {choices}")
    return able


def _covariates(recipe: Recipe, options: Options, facts: Facts) -> tuple[bool, bool]:
    """Return fixed_x and conditional_x."""
    fixed, conditional = options.fixed_x, options.conditional_x
    if fixed is None and facts.ordinal:  # There, fixed covariates are those conditioned on.
        fixed = conditional is not False
    elif fixed is None:  # As in lavaan, least squares on continuous data takes covariates as random.
        fixed = recipe.discrepancy in _LIKELIHOODS and not options.aux
    return fixed, bool(facts.ordinal and fixed) if conditional is None else conditional


def _standard_errors(estimator: str, recipe: Recipe, options: Options) -> str:
    if options.se in (None, "none"):
        return options.se or recipe.se
    se = options.se
    if se == "robust":
        casewise = recipe.discrepancy == "incomplete" or recipe.se == "robust.huber.white"
        se = "robust.huber.white" if casewise else "robust.sem"
    allowed = {"normal": ["robust.sem", "robust.huber.white"], "incomplete": ["robust.huber.white"]}
    choices = allowed.get(recipe.discrepancy, ["robust.sem"])
    if recipe.se == "standard":
        choices = ["standard", *choices]
    if se not in choices:
        raise OptionError(
            f"se={se!r} would be wrong for {estimator} with these data and options. "
            f"Leave it out, or choose {listing(map(repr, choices), 'or')}."
        )
    return se


def _refuse_contradictions(options: Options, facts: Facts) -> None:
    estimator, is_ml = options.estimator, options.discrepancy in _LIKELIHOODS
    is_survey = bool(options.cluster or options.sampling_weights)
    is_plain = options.se in ("standard", "none")
    casewise, needs_rows = options.is_casewise, options.needs_rows
    by_group = next((n for n in ("group_equal", "group_partial") if getattr(options, n)), None)
    rules = [
        (needs_rows and not facts.has_rows, f"{estimator} with se={options.se!r} needs rows. Pass data."),
        (by_group and facts.groups < 2, f"{by_group} needs at least two groups. Pass group='column'."),
        (options.group_partial and not options.group_equal, "group_partial needs group_equal. Pass both."),
        (options.likelihood and not is_ml, f"likelihood= applies to ML, not to {estimator}. Remove it."),
        (
            options.likelihood == "wishart"
            and (options.missing == "fiml" or not is_plain or casewise or is_survey),
            "likelihood='wishart' needs complete data and plain ML. Remove it, or pass missing='listwise'.",
        ),
        (
            options.information == "first.order" and (not is_ml or is_survey or not is_plain),
            "First-order information (MLF) needs plain ML, without weights or clusters. Use MLR.",
        ),
        (
            options.information == "observed" and options.se != "robust.huber.white" and not is_plain,
            f"information='observed' does not go with se={options.se!r}. Remove it, or use MLR.",
        ),
        (
            options.aux and options.missing != "fiml",
            "aux= needs full-information ML. Use ML or MLR with FIML.",
        ),
        (options.aux and options.fixed_x, "aux= makes the covariates random. Remove fixed_x=True."),
        (
            options.parameterization and not facts.ordinal,
            "parameterization= applies to ordinal variables, and there are none. Name them in ordered=.",
        ),
        (
            options.conditional_x and not options.fixed_x,
            "conditional_x=True takes the covariates as fixed. Remove fixed_x=False or aux=.",
        ),
        (
            facts.ordinal and options.fixed_x and not options.conditional_x,
            "With ordinal data, conditional_x=False takes the covariates as random. Remove fixed_x=True.",
        ),
        (
            "thresholds" in options.group_equal and not facts.ordinal,
            "group_equal holds thresholds equal, but no variable is ordinal. Name them in ordered=.",
        ),
        (
            options.conditional_x and not facts.ordinal and not is_ml,
            f"With continuous data, conditional_x=True is available for ML, not for {estimator}. Remove it.",
        ),
    ]
    for broken, message in rules:
        if broken:
            raise OptionError(message)


def _mean_structure(options: Options, facts: Facts) -> bool:
    reasons = {
        "growth() models means": options.kind == "growth",
        facts.states_means: facts.states_means,
        "full-information ML models means": options.missing == "fiml",
        "ordinal variables have thresholds": facts.ordinal,
        "conditional_x=True models intercepts": options.conditional_x,
        "effect_coding='intercepts' codes means": options.effect_coding == {"intercepts"},
        "group_equal holds intercepts or means equal": options.group_equal & {"intercepts", "means"},
    }
    reason = next((text for text, applies in reasons.items() if applies), None)
    if reason and options.meanstructure is False:
        raise OptionError(f"meanstructure=False cannot hold, because {reason}. Remove one of the two.")
    if (reason or options.meanstructure) and not facts.has_means:
        raise OptionError(
            f"Means are needed, because {reason or 'meanstructure=True'}. Pass sample_mean too."
        )
    by_default = facts.has_means and (facts.groups > 1 or options.cluster is not None)
    return bool(reason) or (by_default if options.meanstructure is None else options.meanstructure)
