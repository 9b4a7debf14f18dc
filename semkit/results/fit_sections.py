"""The part of the summary that reports tests and fit indices."""

from collections.abc import Callable, Iterator

from semkit.inference.analysis import Analysis
from semkit.messages import Section
from semkit.results.formats import count, probability, rounded

_Line = tuple[str, str, Callable[[float], str]]  # Caption, measure and format

_TESTS: dict[str, list[_Line]] = {
    "Model test": [
        ("Chi-square", "chisq", rounded),
        ("Degrees of freedom", "df", count),
        ("P-value", "pvalue", probability),
        ("Scaling factor", "chisq_scaling_factor", rounded),
        ("Shift", "chisq_shift_parameter", rounded),
    ],
    "Baseline model test": [
        ("Chi-square", "baseline_chisq", rounded),
        ("Degrees of freedom", "baseline_df", count),
        ("P-value", "baseline_pvalue", probability),
        ("Scaling factor", "baseline_chisq_scaling_factor", rounded),
    ],
    "Fit indices": [
        ("Comparative fit index (CFI)", "cfi", rounded),
        ("Tucker-Lewis index (TLI)", "tli", rounded),
        ("RMSEA", "rmsea", rounded),
        ("  90% interval, lower", "rmsea_ci_lower", rounded),
        ("  90% interval, upper", "rmsea_ci_upper", rounded),
        ("  P-value, H0: RMSEA <= 0.05", "rmsea_pvalue", probability),
        ("  P-value, H0: RMSEA >= 0.08", "rmsea_notclose_pvalue", probability),
        ("SRMR", "srmr", rounded),
        ("Goodness of fit index (GFI)", "gfi", rounded),
        ("  90% interval, lower", "gfi_ci_lower", rounded),
        ("  90% interval, upper", "gfi_ci_upper", rounded),
    ],
}
_LIKELIHOOD: list[_Line] = [
    ("Model", "logl", rounded),
    ("Unrestricted model", "unrestricted_logl", rounded),
    ("Scaling factor, model", "scaling_factor_h0", rounded),
    ("Scaling factor, unrestricted model", "scaling_factor_h1", rounded),
    ("Akaike (AIC)", "aic", rounded),
    ("Bayesian (BIC)", "bic", rounded),
    ("Sample-size adjusted BIC", "bic2", rounded),
]
_METHODS = {
    "satorra.bentler": " (scaled: Satorra-Bentler)",
    "scaled.shifted": " (scaled and shifted)",
    "yuan.bentler.mplus": " (scaled: Yuan-Bentler, as in Mplus)",
    "browne.residual.nt": " (Browne's residual-based, for normal data)",
    "browne.residual.adf": " (Browne's residual-based, distribution-free)",
}


def fit_sections(analysis: Analysis) -> Iterator[Section]:
    measures = analysis.measures
    if measures.get("df", 0) > 0:
        test, *others = (_section(title, lines, measures) for title, lines in _TESTS.items())
        yield test._replace(title=test.title + _METHODS.get(analysis.options.test, ""))
        yield from others
    elif "df" in measures:
        remark = "The model is saturated (0 degrees of freedom), so its fit cannot be tested or indexed."
        if measures["chisq"] > 1e-4:
            remark += f" Even so it does not reproduce the data: chi-square is {rounded(measures['chisq'])}."
        yield Section("Model test", paragraphs=[remark])
    if "logl" in measures:
        yield _section("Log-likelihood and information criteria", _LIKELIHOOD, measures)


def _section(title: str, lines: list[_Line], measures: dict[str, float]) -> Section:
    """Give each version of the measures that exists a column of its own."""
    versions = {
        heading: suffix
        for heading, suffix in (("Standard", ""), ("Scaled", "_scaled"), ("Robust", "_robust"))
        if any(name + suffix in measures for _, name, _ in lines)
    }
    rows = []
    for caption, name, show in lines:
        if name.endswith(("scaling_factor", "shift_parameter")):
            cells = ["", show(measures[name])] if measures.get(name) else []
        else:
            cells = [show(measures[name + s]) if name + s in measures else "" for s in versions.values()]
        if any(cells):
            rows.append((caption, *cells))
    return Section(title, rows, tuple(versions) if len(versions) > 1 else ())
