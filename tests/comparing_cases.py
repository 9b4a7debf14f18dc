"""The cases of reference/comparing/generate.R, with the results of lavaan and mitml."""

import json

from reference_cases import HERE, load

import semkit

FOLDER = HERE / "reference" / "comparing"
EXPECTED = json.loads((FOLDER / "expected.json").read_text())


def data_of(case):
    if case["data"] != "bfi_binary":
        return load(case["data"])[: case["rows"]]
    data, cuts = load("bfi"), {"N1": 4, "N2": 2, "N3": 4, "N4": 2, "N5": 3}
    return data.assign(
        **{item: (1.0 * (data[item] > cut)).mask(data[item].isna()) for item, cut in cuts.items()}
    )


def fits_of(case):
    return [semkit.sem(data=data_of(case), **spec) for spec in case["fits"]]
