"""The part of the summary that reports tests and fit indices."""

from collections.abc import Callable, Iterator

from semkit.inference.analysis import Analysis
from semkit.results.document import Section
from semkit.results.formats import count, probability, rounded

_Line = tuple[str, str, Callable[[float], str]]  # Caption, measure and format

_TESTS: dict[str, list[_Line]] = {
    "Model test": [
        ("Chi-square", "chisq", rounded),
        ("Degrees of freedom", "df", count),
        ("P-value", "pvalue", probability),
    ],
    "Baseline model test": [
        ("Chi-square", "baseline_chisq", rounded),
        ("Degrees of freedom", "baseline_df", count),
        ("P-value", "baseline_pvalue", probability),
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
    ("Akaike (AIC)", "aic", rounded),
    ("Bayesian (BIC)", "bic", rounded),
    ("Sample-size adjusted BIC", "bic2", rounded),
]


def fit_sections(analysis: Analysis) -> Iterator[Section]:
    measures = analysis.measures
    if measures["df"] > 0:
        yield from (_section(title, lines, measures) for title, lines in _TESTS.items())
    else:
        remark = "The model is saturated (0 degrees of freedom), so its fit cannot be tested or indexed."
        if measures["chisq"] > 1e-4:
            remark += f" Even so it does not reproduce the data: chi-square is {rounded(measures['chisq'])}."
        yield Section("Model test", paragraphs=[remark])
    if "logl" in measures:
        yield _section("Log-likelihood and information criteria", _LIKELIHOOD, measures)


def _section(title: str, lines: list[_Line], measures: dict[str, float]) -> Section:
    return Section(
        title, [(caption, show(measures[name])) for caption, name, show in lines if name in measures]
    )
