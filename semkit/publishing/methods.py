"""The methods paragraph: what was done, in the words of a manuscript."""

import math
from collections.abc import Iterator

from semkit.inference.analysis import Analysis
from semkit.messages import counted, listing
from semkit.results.formats import count
from semkit.results.versions import best_version

# By the discrepancy's name. A family with another is named by its estimator, and adds its own sentence.
_DISCREPANCIES = {
    "normal": "maximum likelihood",
    "incomplete": "full-information maximum likelihood",
    "varying": "maximum likelihood",
    "twolevel": "maximum likelihood",
    "marginal": "marginal maximum likelihood",
    "generalized": "generalized least squares",
    "full": "weighted least squares",
    "unweighted": "unweighted least squares",
    "diagonal": "diagonally weighted least squares",
    "diagonal.nt": "diagonally weighted least squares",
}
_ERRORS = {
    "none": "No standard errors were computed.",
    "standard": "Standard errors were based on the {information} information.",
    "robust.huber.white": "Standard errors were robust (Huber-White sandwich){clusters}.",
    "robust.sem": "Standard errors were robust (sandwich){clusters}.",
    "robust.sem.nt": "Standard errors were of the sandwich form for normal data.",
}
_TESTS = {
    "satorra.bentler": "The χ² statistic was scaled (Satorra-Bentler).",
    "scaled.shifted": "The χ² statistic was scaled and shifted (mean and variance adjusted).",
    "yuan.bentler.mplus": "The χ² statistic was scaled (Yuan-Bentler, as in Mplus).",
    "browne.residual.nt": "The χ² statistic was Browne's residual-based one, for normal data.",
    "browne.residual.adf": "The χ² statistic was Browne's residual-based one, distribution-free.",
}
_EQUAL = {
    "composite.weights": "composite weights",
    "means": "latent means",
    "residuals": "residual variances",
    "residual.covariances": "residual covariances",
    "lv.variances": "latent variances",
    "lv.covariances": "latent covariances",
}
_MISSING = {
    "fiml": "by full-information maximum likelihood, which assumes that they are missing at random",
    "pairwise": "by pairwise deletion, which assumes that they are missing completely at random",
}


def methods_paragraph(analysis: Analysis) -> str:
    program, *libraries = (f"{name} {version}" for name, version in analysis.software.items())
    sentences = [
        "" if analysis.solution.converged else "The fit did not converge, so its values are not estimates.",
        estimator(analysis),
        *_ordinal(analysis),
        *analysis.write_up().sentences,
        *_sample(analysis),
        *_missing(analysis),
        *_equalities(analysis),
        errors(analysis),
        test(analysis),
        *_indices(analysis),
        f"The analysis used {program} with {listing(libraries)}.",
    ]
    return " ".join(filter(None, sentences))


def estimator(analysis: Analysis) -> str:
    options = analysis.options
    name = f"{options.estimator}{', Wishart likelihood' * (options.likelihood == 'wishart')}"
    words = _DISCREPANCIES.get(options.discrepancy.removeprefix("ordinal."))
    return f"Estimation was by {words} ({name})." if words else f"The estimator was {name}."


def errors(analysis: Analysis) -> str:
    options = analysis.options
    if options.se != "none" and analysis.covariance is None:
        return "Standard errors could not be computed."
    return _ERRORS.get(str(options.se), "Standard errors were of the kind {se}.").format(
        se=options.se,
        information=str(options.information).replace(".", "-"),
        clusters=" and allowed for clustering" * bool(options.cluster),
    )


def test(analysis: Analysis) -> str:
    measures = analysis.measures if analysis.solution.converged else {}
    if not measures.get("df") or math.isnan(measures["chisq"]):
        return ""
    if math.isnan(measures.get("chisq_scaled", 0.0)):
        return "No scaling factor could be computed, so the χ² statistic is the standard (unscaled) one."
    return _TESTS.get(analysis.options.test, "")


def _ordinal(analysis: Analysis) -> Iterator[str]:
    sample, options = analysis.sample, analysis.options
    if sample.latent:
        mixed = len(sample.categories) < len(sample.variables) - len(sample.given)
        yield (
            f"Ordinal variables ({listing(sample.categories)}) were modelled through their thresholds and "
            f"polychoric{' and polyserial' * mixed} correlations, in the {options.parameterization} "
            "parameterization."
        )


def _equalities(analysis: Analysis) -> Iterator[str]:
    equal, partial = analysis.options.group_equal, analysis.options.group_partial
    if equal:
        words = "parameters" if "all" in equal else listing(_EQUAL.get(word, word) for word in sorted(equal))
        freed = f", except for {listing(partial, most=len(partial))}" if partial else ""
        yield f"The {words} were held equal across groups{freed}."


def _sample(analysis: Analysis) -> Iterator[str]:
    sample, options = analysis.sample, analysis.options
    parts = [f"The analysis included {counted(sample.total, 'case')}"]
    if options.cluster:
        clusters = sum(cases.units for cases in sample.cases if cases.clusters is not None)
        within = " (counted within groups)" * bool(clusters and sample.groups)
        parts.append(f"{f'in {clusters} clusters' if clusters else 'clustered'} by {options.cluster}{within}")
    if sample.groups:
        sizes = (f"{label} (n = {count(n)})" for label, n in zip(sample.groups, sample.nobs, strict=False))
        parts.append(f"from {counted(len(sample.groups), 'group')}: {listing(sizes)}")
    yield " ".join(parts) + "."
    if options.sampling_weights:
        yield f"Cases were weighted by the sampling weights in {options.sampling_weights}."
    if options.frequency:
        yield f"Each row of the data stood for the number of cases in {options.frequency}."


def _missing(analysis: Analysis) -> Iterator[str]:
    sample, options = analysis.sample, analysis.options
    if not sample.cases and not sample.dropped:  # A Dask frame leaves no rows either, but may have lost some.
        yield "The input was summary statistics, so any missing values had been dealt with beforehand."
        return
    if incomplete := _incomplete(analysis):
        how = _MISSING.get(str(options.missing), "by using the values that each case had")
        yield f"Missing values, in {counted(incomplete, 'case')}, were handled {how}."
    elif options.missing == "listwise" and sample.dropped:
        yield "Missing values were handled by listwise deletion."
    else:
        yield "These cases had no missing values on the model's variables."
    if options.aux:
        yield f"The auxiliary variables were {listing(options.aux)}."
    if sample.dropped:
        dropped = ((reason.replace("listwise", "incomplete"), n) for reason, n in sample.dropped.items())
        reasons = (f"{counted(number, 'case')} ({reason})" for reason, number in dropped)
        yield f"The analysis left out {listing(reasons)}."


def _incomplete(analysis: Analysis) -> float:
    blocks = zip(analysis.sample.cases, analysis.sample.present, strict=False)
    return sum(cases.incomplete(present) for cases, present in blocks)


def _indices(analysis: Analysis) -> Iterator[str]:
    measures = analysis.measures if analysis.solution.converged else {}
    if measures.get("df") == 0:
        yield "The model was saturated (0 degrees of freedom), so its fit could not be tested or indexed."
        return
    versions: dict[str, list[str]] = {}
    for index in ("cfi", "tli", "rmsea"):
        versions.setdefault(best_version(index, [measures]), []).append(index.upper())
    for suffix, indices in versions.items():
        if suffix:
            verb = "are" if len(indices) > 1 else "is"
            yield f"The {suffix.removeprefix('_')} {listing(indices)} {verb} reported."
