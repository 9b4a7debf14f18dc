"""The fits that tests/reference/item_response/generate.R makes with R's mirt."""

import json
from functools import cache
from pathlib import Path

import pandas as pd

import semkit

HERE = Path(__file__).parent
MIRT = json.loads((HERE / "reference" / "item_response" / "mirt.json").read_text())
DIRECT = json.loads((HERE / "reference" / "item_response" / "direct.json").read_text())
MIRT["bifactor"] = DIRECT["bifactor"]
N = ["N1", "N2", "N3", "N4", "N5"]
BFI = semkit.datasets.load("bfi")
WHOLE = BFI.dropna(subset=N)
CUT = 1 * (WHOLE[N] > 3)
BIFACTOR = f"""
g =~ {" + ".join(f"y{i}" for i in range(1, 13))}
s1 =~ y1 + y2 + y3 + y4; s2 =~ y5 + y6 + y7 + y8; s3 =~ y9 + y10 + y11 + y12
"""


def read(name):
    return pd.read_csv(HERE / "data" / f"{name}.csv")


_FITS = {
    "2PL": lambda: semkit.irt(read("lsat7")),
    "Rasch": lambda: semkit.irt(read("lsat7"), "Rasch"),
    "3PL": lambda: semkit.irt(read("exam_patterns"), "3PL", frequency="count"),
    "graded": lambda: semkit.irt(read("science"), "graded"),
    "partial_credit": lambda: semkit.irt(read("science"), "partial_credit"),
    "nominal": lambda: semkit.irt(read("science"), "nominal"),
    "neuroticism": lambda: semkit.irt(CUT),
    "ratings": lambda: semkit.irt(WHOLE[N], "graded"),
    "long": lambda: semkit.irt(read("testlets"), "graded"),
    "gaps": lambda: semkit.irt(BFI[N], "graded"),
    "two": lambda: semkit.irt(
        BFI[[*N, "C1", "C2", "C3"]].dropna()[:1000], "graded", factors="N =~ N1+N2+N3+N4+N5; C =~ C1+C2+C3"
    ),
    "bifactor": lambda: semkit.irt(read("testlets"), "graded", factors=BIFACTOR, orthogonal=True),
    "groups": lambda: semkit.irt(CUT.assign(gender=WHOLE["gender"]), group="gender"),
}


@cache
def fitted(name):
    return _FITS[name]()
