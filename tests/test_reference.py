"""Every estimate, standard error and fit measure against lavaan's."""

import math
import re

import pandas as pd
import pytest
from reference_cases import CASES

# The tolerances allow for where lavaan's optimiser stops, and for its numerical derivatives.
RTOL, ATOL = 3e-4, 1e-4
COLUMNS = {"est": "est", "se": "se", "std.lv": "std_lv", "std.all": "std_all", "std.se": "std_se"}


def key(row, group):
    lhs, rhs = sorted([row["lhs"], row["rhs"]]) if row["op"] == "~~" else (row["lhs"], row["rhs"])
    return lhs, row["op"], rhs, 0 if row["op"] == ":=" else group


def disagreements(case, pairs):
    return [
        f"{name}: {got} for {want}"
        for name, got, want in pairs
        if not any(re.fullmatch(pattern, name) for pattern in case.differs)
        if not pd.isna(want) and not math.isclose(got, want, rel_tol=RTOL, abs_tol=ATOL)
    ]


def parameter_pairs(case, fit):
    table = fit.estimates().assign(std_se=fit.standardized()["se"])
    groups = pd.factorize(table["group"])[0] + 1 if "group" in table else [1] * len(table)
    actual = {key(row, group): row for row, group in zip(table.to_dict("records"), groups, strict=True)}
    expected = pd.DataFrame(case.expected()["estimates"]).to_dict("records")
    assert actual.keys() == {key(row, row.get("group", 1)) for row in expected}
    for row in expected:
        name = key(row, row.get("group", 1))
        for theirs, ours in COLUMNS.items():
            yield f"{ours} of {''.join(name[:3])}", actual[name][ours], row.get(theirs)


def measure_pairs(case, fit):
    measures = fit.fit_measures()
    has_fixed_covariates = fit.options.fixed_x and "~" in set(fit.estimates()["op"])
    for name, want in case.expected()["measures"].items():
        name = name.replace(".", "_")
        # See "Differences from lavaan" in the docs for these.
        if re.fullmatch("gfi(_ci_(lower|upper))?(_robust)?", name) and has_fixed_covariates:
            continue
        if name in ("gfi_lisrel", "agfi_lisrel", "pgfi") and (
            fit.options.ordered or fit.options.missing == "fiml"
        ):
            continue
        if name in ("rmr", "crmr", "srmr_bentler") and fit.options.ordered:
            continue
        if name.startswith("rfi") and want == 1 and measures[name] < 0:
            continue
        yield name, measures.get(name, math.nan), want


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_results_match_lavaan(case):
    fit = case.fit()

    faults = disagreements(case, [*measure_pairs(case, fit), *parameter_pairs(case, fit)])

    assert not faults, "; ".join(faults)
