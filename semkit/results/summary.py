"""What the summary says: problems, method, fit, then the parameters."""

from collections.abc import Iterator

from semkit.inference.analysis import Analysis
from semkit.results.document import Section, Summary
from semkit.results.fit_sections import fit_sections
from semkit.results.formats import count
from semkit.results.parameter_sections import parameter_sections
from semkit.results.tables import NOT_CONVERGED
from semkit.version import VERSION


def summary(analysis: Analysis) -> Summary:
    sections = [*_problems(analysis), _overview(analysis)]
    if analysis.solution.converged:
        sections += fit_sections(analysis)
    return Summary.of([*sections, *parameter_sections(analysis)])


def _problems(analysis: Analysis) -> Iterator[Section]:
    for title, serious in (("Problems", True), ("Notes", False)):
        if texts := [problem.text for problem in analysis.problems if problem.serious is serious]:
            yield Section(title, paragraphs=texts)


def _overview(analysis: Analysis) -> Section:
    sample, options, solution = analysis.sample, analysis.options, analysis.solution
    rows = [("Estimator", options.estimator + (" (Wishart)" if options.likelihood == "wishart" else ""))]
    rows.append(("Standard errors", "none" if options.se == "none" else f"{options.information} information"))
    rows.append(("Free parameters", count(solution.structure.map.size)))
    rows.append(("Rows used", count(sample.total)))
    if dropped := sample.rows_given - sample.total:
        rows.append((f"Rows dropped ({options.missing or 'no values'})", count(dropped)))
    outcome = "converged" if solution.converged else NOT_CONVERGED
    return Section(f"semkit {VERSION}: {outcome} after {solution.iterations} iterations", rows)
