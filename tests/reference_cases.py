"""The models in reference/cases/, and the results that lavaan gave for them."""

import json
import tomllib
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

import semkit

HERE = Path(__file__).parent
HS3 = "visual =~ x1 + x2 + x3\ntextual =~ x4 + x5 + x6\nspeed =~ x7 + x8 + x9"


def load(name):
    path = HERE / "data" / f"{name}.csv"
    return pd.read_csv(path) if path.exists() else semkit.datasets.load(name)


@dataclass(frozen=True)
class Case:
    name: str
    model: str = HS3
    data: str = "holzinger1939"
    kind: str = "sem"
    options: dict = field(default_factory=dict)
    lavaan: dict = field(default_factory=dict)  # Options that lavaan needs to fit the same model
    differs: dict = field(
        default_factory=dict
    )  # Results that differ on purpose (as patterns), with the reason

    def frame(self):
        return load(self.data)

    def fit(self):
        return getattr(semkit, self.kind)(self.model, self.frame(), **self.options)

    def expected(self):
        return json.loads((HERE / "reference" / "lavaan" / f"{self.name}.json").read_text())


CASES = {
    f"{path.stem}-{name}": Case(f"{path.stem}-{name}", **fields)
    for path in sorted((HERE / "reference" / "cases").glob("*.toml"))
    for name, fields in tomllib.loads(path.read_text(encoding="utf-8")).items()
}
