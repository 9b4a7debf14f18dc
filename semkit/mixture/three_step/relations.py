"""The result of a three-step analysis."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import pandas as pd

from semkit.messages import Section
from semkit.mixture.sections import logit_section, with_error
from semkit.mixture.three_step.external import term_name
from semkit.results.document import Summary
from semkit.results.formats import count, probability, rounded

_METHODS = {"ml": "three-step ML", "bch": "BCH"}


@dataclass(frozen=True, eq=False, repr=False)
class ClassRelations:
    """How the classes relate to variables outside the model, corrected for errors of classification."""

    method: str
    level: float
    estimates: pd.DataFrame  # Logits against class 1, or means and probabilities by class
    tests: pd.DataFrame  # A Wald test for each variable, with the rows that it used and lacked
    pairwise: pd.DataFrame  # The same for each two classes, with no correction for their number
    errors: pd.DataFrame  # The probability that a member of a class is assigned to each class
    problems: tuple[str, ...]

    def summary(self) -> Summary:
        """The estimates and tests, as text to print; in a notebook, as HTML."""
        return Summary.of(list(self._sections()))

    def __repr__(self) -> str:
        return str(self.summary())

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()

    def _sections(self) -> Iterator[Section]:
        if self.problems:
            yield Section("Problems", paragraphs=self.problems)
        rows: list[Any] = list(self.estimates.itertuples())
        method = _METHODS[self.method]
        if "odds_ratio" in self.estimates:
            terms = [(f"Class {r.latent_class}", term_name(r.variable, r.category), r) for r in rows]
            yield logit_section(f"Membership, as logits against class 1 ({method})", terms, self.level)
        else:
            cells: dict[str, list[str]] = {}
            for r in rows:
                cells.setdefault(term_name(r.variable, r.category), []).append(with_error(r.est, r.se))
            yield Section(
                f"Means and probabilities by class, with standard errors ({method})",
                [(name, *each) for name, each in cells.items()],
                [f"Class {t}" for t in self.errors.index],
            )
        yield Section(
            "Wald tests that the classes do not differ",
            list(self._test_rows()),
            ("Chi-square", "df", "P-value", "Rows", "Missing"),
        )

    def _test_rows(self) -> Iterator[tuple[str, ...]]:
        def cells(test: Any) -> tuple[str, ...]:
            return rounded(test["statistic"]), count(test["df"]), probability(test["pvalue"])

        for name, test in self.tests.iterrows():
            yield (str(name), *cells(test), count(test["nobs"]), count(test["missing"]))
            if len(self.errors) > 2:
                for _, pair in self.pairwise[self.pairwise["variable"] == name].iterrows():
                    yield (f"  Class {pair['latent_class']} against {pair['against']}", *cells(pair))
