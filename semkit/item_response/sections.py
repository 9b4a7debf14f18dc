"""What the summary says of the fit of an item response model."""

from collections.abc import Iterator

from semkit.errors import ModelError
from semkit.inference.analysis import Analysis
from semkit.item_response.limited import LimitedTest
from semkit.messages import Section
from semkit.results.formats import count, probability, rounded

_CHEAP = 2e9  # Multiplications: a fraction of a second
_LINES = (
    ("Statistic", "m2", rounded),
    ("Degrees of freedom", "df", count),
    ("P-value", "pvalue", probability),
    ("Comparative fit index (CFI)", "cfi", rounded),
    ("Tucker-Lewis index (TLI)", "tli", rounded),
    ("RMSEA", "rmsea", rounded),
    ("  90% interval, lower", "rmsea_ci_lower", rounded),
    ("  90% interval, upper", "rmsea_ci_upper", rounded),
    ("SRMSR", "srmsr", rounded),
)


def limited_test_section(analysis: Analysis) -> Iterator[Section]:
    """Nothing, for a model that the test is not made for."""
    try:
        test = LimitedTest(analysis)
    except ModelError:
        return
    title = f"Limited-information test ({test.kind})"
    if test.work > _CHEAP:
        yield Section(title, paragraphs=["For a model of this size it takes a while. Call fit.m2()."])
        return
    try:
        measures = test.measures()
    except ModelError as error:
        yield Section(title, paragraphs=[str(error)])
        return
    remarks = ["It takes answers to be missing completely at random."] if test.has_gaps else []
    yield Section(title, [(caption, show(measures[name])) for caption, name, show in _LINES], (), remarks)
