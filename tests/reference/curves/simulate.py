"""Writes the simulated data of the latent curve tests: python tests/reference/curves/simulate.py"""

from pathlib import Path

import numpy as np
import pandas as pd

DATA = Path(__file__).parents[2] / "data"


def visits(random, n=150):
    """Long data: up to six visits a person, each at that person's own age."""
    rows = []
    for person in range(n):
        treated, site = person % 2, "north" if person % 5 < 3 else "south"
        level, slope, bend = random.multivariate_normal([0, 0, 0], [[4, 0.3, 0], [0.3, 0.5, 0], [0, 0, 0.02]])
        ages = 8 + np.arange(6) + random.uniform(-0.5, 0.5, 6) + random.normal(0, 0.5)
        weight = round(random.uniform(0.5, 2), 2)
        for visit, age in enumerate(ages, 1):
            stress, t = random.normal(), age - 10
            score = 20 + level + treated + (1.5 + slope + 0.5 * treated) * t + (bend - 0.2) * t**2
            score += 0.6 * stress + 0.8 * random.standard_t(6)
            if visit == 1 or random.uniform() > 0.05 * visit:
                rows.append((person, visit, age, score, stress, treated, site, weight))
    return pd.DataFrame(rows, columns=["id", "visit", "age", "score", "stress", "treated", "site", "weight"])


def panel(random, n=250, waves=5):
    """Wide data: growing x and y, stable v and w, and items a, b, c and ordinal u of a growing factor."""
    z = random.normal(size=n)
    state = random.normal(size=(2, n)) + 0.4 * z + [[2], [3]]
    drift = 0.6 * random.normal(size=(2, n)) + 0.2 * z + [[1.5], [1.0]]
    level, slope = random.normal([[0], [0.4]], [[1], [0.35]], size=(2, n)) + 0.2 * z
    unique, carried, columns = 0.4 * random.normal(size=(3, n)), np.zeros((2, n)), {"z": z}
    for wave in range(1, waves + 1):
        carried = 0.3 * carried + 0.6 * random.normal(size=(2, n)) + 0.3 * random.normal(size=n)
        columns[f"x{wave}"], columns[f"y{wave}"] = state + carried
        state = state + drift + np.array([[-0.2, 0.05], [0.1, -0.25]]) @ state
        factor = level + slope * (wave - 1) + 0.5 * random.normal(size=n)
        items = np.outer([1, 0.8, 1.2], factor) + unique + random.normal([[0], [1], [-1]], 0.5, (3, n))
        columns |= {f"{name}{wave}": item for name, item in zip("abc", items, strict=True)}
        columns[f"u{wave}"] = np.digitize(factor + 0.6 * random.normal(size=n), [0, 1.3])
    stable, departure = random.normal(size=(2, n)) + 0.4 * z, random.normal(size=(2, n))
    for wave in range(1, waves):
        columns[f"v{wave}"], columns[f"w{wave}"] = stable + departure
        departure = np.array([[0.3, 0.1], [0.2, 0.3]]) @ departure + random.normal(size=(2, n))
    return pd.DataFrame(columns)


if __name__ == "__main__":
    visits(np.random.default_rng(1)).round(3).to_csv(DATA / "visits.csv", index=False)
    panel(np.random.default_rng(2)).round(2).to_csv(DATA / "panel.csv", index=False)
