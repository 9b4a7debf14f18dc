"""What the summary says: problems, method, fit, then the parameters."""

from collections.abc import Iterator

import numpy as np

from semkit.inference.analysis import Analysis
from semkit.messages import Section, counted, listing
from semkit.results.document import Summary
from semkit.results.fit_sections import fit_sections
from semkit.results.formats import count, rounded
from semkit.results.parameter_sections import parameter_sections
from semkit.results.ratios import ratio_sections
from semkit.results.tables import NOT_CONVERGED

_ERRORS = {
    "none": "none",
    "standard": "{} information",
    "robust.huber.white": "sandwich, {} information",
    "robust.sem": "robust (Satorra-Bentler sandwich)",
    "robust.sem.nt": "sandwich, for normal data",
}
_FAMILIES = {
    "binary": "Binary, {} link",
    "ordinal": "Ordinal, cumulative {} link",
    "guessing": "Binary with guessing, {} link",
    "partial_credit": "Partial credit, adjacent logits",
    "nominal": "Nominal, multinomial logits",
    "poisson": "Poisson, log link",
    "negative_binomial": "Negative binomial, log link",
}
_MISSING = {"fiml": "full-information ML", "pairwise": "pairwise", "listwise": "listwise deletion"}


def summary(analysis: Analysis) -> Summary:
    sections = [*_problems(analysis), _overview(analysis), _data(analysis)]
    if analysis.solution.converged:
        sections += [*fit_sections(analysis), *analysis.sections()]
    ratios = ratio_sections(analysis) if analysis.solution.converged else ()
    sections += analysis.parameter_sections() or [*parameter_sections(analysis), *ratios]
    return Summary.of(sections)


def _problems(analysis: Analysis) -> Iterator[Section]:
    for title, serious in (("Problems", True), ("Notes", False)):
        if texts := [problem.text for problem in analysis.problems if problem.serious is serious]:
            yield Section(title, paragraphs=texts)


def _overview(analysis: Analysis) -> Section:
    options, solution = analysis.options, analysis.solution
    rows = [("Estimator", f"{options.estimator}{' (Wishart)' if options.likelihood == 'wishart' else ''}")]
    rows.append(("Standard errors", _ERRORS[str(options.se)].format(options.information)))
    if options.parameterization:
        rows.append(("Parameterization", options.parameterization))
    rows += _families(analysis)
    rows.append(("Free parameters", count(solution.parameters)))
    outcome = "converged" if solution.converged else NOT_CONVERGED
    version = analysis.software["semkit"]
    return Section(f"semkit {version}: {outcome} after {counted(solution.iterations, 'iteration')}", rows)


def _families(analysis: Analysis) -> Iterator[tuple[str, str]]:
    options, categories = analysis.options, analysis.sample.categories
    members: dict[str, list[str]] = {}
    for name, kind in options.family:
        is_binary = kind == "ordinal" and len(categories[name]) == 2
        members.setdefault(_FAMILIES["binary" if is_binary else kind].format(options.link), []).append(name)
    for caption, names in members.items():
        named = listing(names)
        yield caption, named if len(caption + named) < 56 else counted(len(names), "variable")


def _data(analysis: Analysis) -> Section:
    sample, options = analysis.sample, analysis.options
    rows = [("Rows used", count(sample.total))]
    for block, label in enumerate(sample.groups):
        rows.append((f"  {label}{'' if block else ' (reference group)'}", count(sample.nobs[block])))
    rows += [(f"Rows dropped ({reason})", count(number)) for reason, number in sample.dropped.items()]
    if options.missing:
        rows.append(("Missing values", _MISSING[options.missing]))
    if options.missing in ("fiml", "pairwise"):
        patterns = sum(cases.patterns for cases in sample.cases)
        present = sample.present
        coverage = np.where(present[:, None] & present[..., None], sample.coverage, 1.0)
        _, i, j = np.unravel_index(coverage.argmin(), coverage.shape)
        pair = listing(dict.fromkeys((sample.variables[i], sample.variables[j])))
        rows += [("  Patterns", count(patterns)), (f"  Lowest coverage ({pair})", rounded(coverage.min()))]
    if options.aux:
        rows.append(("Auxiliary variables", listing(options.aux)))
    if options.cluster:
        rows.append((f"Clusters ({options.cluster})", count(sum(cases.units for cases in sample.cases))))
    weights = (("Sampling weights", options.sampling_weights), ("Frequencies", options.frequency))
    return Section("Data", rows + [(caption, name) for caption, name in weights if name])
