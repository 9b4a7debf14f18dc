"""Writes the simulated data, and StepMix's three-step estimates for them. Run it from tests/."""

import json
import sys
from pathlib import Path

import numpy as np
import stepmix

sys.path.insert(0, ".")
from class_data import ITEMS, three_classes

data = three_classes(600, seed=1)
data.to_csv("data/three_classes.csv", index=False)
outside = {
    "x": ("covariate", data[["x"]], {"method": "newton-raphson", "lr": 1.0, "max_iter": 30}),
    "y": ("gaussian_diag", data[["y"]], {}),
    "kind": ("categorical", data[["kind"]].map("abc".index), {}),
}
found = {"version": stepmix.__version__}
for method in ("ML", "BCH"):
    for name, (kind, values, settings) in outside.items():
        model = stepmix.StepMix(
            3, n_steps=3, measurement="binary", structural=kind, structural_params=settings,
            assignment="modal", correction=method, n_init=3, abs_tol=1e-13, max_iter=5000, random_state=1,
            progress_bar=0,
        ).fit(data[ITEMS], values)  # fmt: skip
        parameters = model.get_parameters()
        order = np.argsort(-parameters["measurement"]["pis"].mean(1))
        own = parameters["structural"][{"x": "beta", "y": "means", "kind": "pis"}[name]][order]
        found[f"{method.lower()} {name}"] = (own[1:] - own[0] if name == "x" else own).ravel().tolist()
Path("reference/class_tools/stepmix.json").write_text(json.dumps(found, indent=1) + "\n")
