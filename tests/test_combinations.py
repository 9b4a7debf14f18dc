"""Every pair of features works or is refused, as docs/combinations.md says."""

from pathlib import Path

import pytest
from combination_cases import KINDS, OPTIONS, TOOLS, outcome

import semkit

PAGE = Path(__file__).parents[1] / "docs" / "combinations.md"
CHECKS = OPTIONS | TOOLS


def documented():
    """Return the page's cells by row, then by kind of fit."""
    lines = [line for line in PAGE.read_text().splitlines() if line.startswith("|")]
    rows = [[cell.strip() for cell in line.strip("|").split("|")] for line in lines]
    wide = [row for row in rows if len(row) == 1 + len(KINDS) and row[0] != "---"]
    assert all(kinds == list(KINDS) for name, *kinds in wide if not name)
    return {name: dict(zip(KINDS, cells, strict=True)) for name, *cells in wide if name}


def test_the_page_has_every_check():
    assert list(documented()) == list(CHECKS)


def test_every_method_of_a_fit_has_a_row():
    methods = {name for name in dir(semkit.Fit) if name[0] != "_" and callable(getattr(semkit.Fit, name))}
    assert {f"`{name}`" for name in methods} <= set(TOOLS)


@pytest.mark.parametrize("name", CHECKS)
def test_each_pair_works_or_is_refused_as_the_page_says(name):
    assert {kind: outcome(KINDS[kind], CHECKS[name]) for kind in KINDS} == documented()[name]
