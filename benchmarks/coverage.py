"""How often 95% intervals cover the population's values: python benchmarks/coverage.py [replications]

It fails if a design's mean coverage is outside 94% to 96%, or a parameter's outside 92.5% to 97.5%.
"""

import sys

import pandas as pd

import semkit

ROWS = 1000
POPULATION = """
f =~ 0.8*y1 + 0.7*y2 + 0.6*y3 + 0.7*y4
g =~ 0.8*y5 + 0.7*y6 + 0.6*y7 + 0.7*y8
g ~ 0.4*f
"""
CUTS = "y1 + y2 + y3 + y4 + y5 + y6 + y7 + y8 | -1.2*t1 + -0.4*t2 + 0.3*t3 + 1.1*t4"
MODEL = "f =~ y1 + y2 + y3 + y4; g =~ y5 + y6 + y7 + y8; g ~ f"
SKEWED = {"skewness": 1.5, "kurtosis": 4}
DESIGNS = {
    "ML": (POPULATION, {}),
    "MLR, skewed": (POPULATION, {"estimator": "MLR", **SKEWED}),
    "FIML, 20% missing": (POPULATION, {"missing_rate": 0.2}),
    "WLSMV, five points": (POPULATION + CUTS, {}),
}
CONTROL = {"ML, skewed (should fall short)": (POPULATION, SKEWED)}


def coverage(population: str, options: dict, replications: int) -> dict[str, float]:
    table = semkit.power(
        population, ROWS, MODEL, replications=replications, seed=1, standardized=True, **options
    )
    covered = table["coverage"]
    counts = {"parameters": len(table), "failed": table["failed"].max()}
    return counts | {"mean": covered.mean(), "lowest": covered.min(), "highest": covered.max()}


def main(replications: int = 2000) -> bool:
    results = {name: coverage(*design, replications) for name, design in (DESIGNS | CONTROL).items()}
    table = pd.DataFrame.from_dict(results, orient="index")
    print(f"{replications} replications of {ROWS} rows\n{table.round(3)}")
    held = table.loc[list(DESIGNS)]
    return bool(
        (held["mean"].between(0.94, 0.96) & (held["lowest"] >= 0.925) & (held["highest"] <= 0.975)).all()
    )


if __name__ == "__main__":
    sys.exit(0 if main(*map(int, sys.argv[1:])) else 1)
