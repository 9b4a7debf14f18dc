"""Writes tests/data/pupils.csv: simulated pupils in 80 schools of unequal size."""

from pathlib import Path

import numpy as np
import pandas as pd

random = np.random.default_rng(2024)
school = np.repeat(np.arange(80), random.integers(1, 15, 80))
n = len(school)


def by_school(sd=1.0):
    return random.normal(0, sd, 80)[school]


w1, w2 = by_school(), by_school()
x1, x2, x3 = random.normal(1, 1, n), random.normal(size=n), random.normal(size=n) + by_school(0.8)
climate = 0.5 * w1 + by_school(0.8)
slope = 0.5 + 0.2 * w1 + 0.15 * climate + by_school(0.35)
ability = slope * x1 + (0.3 + by_school(0.4)) * x2 + 0.3 * x3 + random.standard_t(8, n) * 0.7
items = {
    f"y{i + 1}": i + loading * (ability + climate) + by_school(0.5) + random.normal(0, 0.8, n)
    for i, loading in enumerate([1.0, 0.8, 0.7, 1.1])
}
z = 0.6 * climate + 0.3 * w2 + by_school(0.6)
frame = pd.DataFrame({"school": school + 101, "sector": np.where(school % 2, "b", "a"), **items})
frame = frame.assign(x1=x1, x2=x2, x3=x3, w1=w1, w2=w2, z=z, c1=x1 - x1.mean())
# Incomplete copies. m2 is also missing in whole schools, as mz is.
frame["m1"] = frame["y1"].mask(random.random(n) < 0.2)
frame["m2"] = frame["y2"].mask((random.random(n) < 0.1) | (school % 13 == 0))
frame["mz"] = frame["z"].mask(school % 9 == 0)
frame.round(3).to_csv(Path(__file__).parents[2] / "data" / "pupils.csv", index=False)
