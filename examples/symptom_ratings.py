"""Depression and anxiety, each measured by four symptoms rated 0 to 3. The data are simulated."""

import numpy as np
import pandas as pd

import semkit

SLOPES = {
    "depression": {"low_mood": 2.4, "no_interest": 2.0, "fatigue": 1.4, "poor_sleep": 1.1},
    "anxiety": {"nervous": 2.2, "worry": 2.5, "restless": 1.3, "irritable": 1.0},
}
THRESHOLDS, CORRELATION, PATIENTS = [-0.5, 1.2, 2.8], 0.6, 1500

random = np.random.default_rng(1)
traits = random.standard_normal((PATIENTS, 2)) @ np.linalg.cholesky([[1, CORRELATION], [CORRELATION, 1]]).T
ratings = pd.DataFrame(
    {
        symptom: np.digitize(slope * trait + random.logistic(size=PATIENTS), THRESHOLDS)
        for trait, slopes in zip(traits.T, SLOPES.values(), strict=True)
        for symptom, slope in slopes.items()
    }
)
ratings = ratings.mask(random.random(ratings.shape) < 0.03)  # Skipped questions cost no patient.

FACTORS = """
depression =~ low_mood + no_interest + fatigue + poor_sleep
anxiety    =~ nervous + worry + restless + irritable
"""
fit = semkit.irt(ratings, model="graded", factors=FACTORS)
print(fit.summary())

print("\nItem parameters")
print(fit.items().round(2).to_string())

print("\nMarginal reliability")
print(fit.marginal_reliability().round(3).to_string())

print("\nWould one factor do?")
one = semkit.irt(ratings, model="graded")
print(pd.DataFrame({"two factors": fit.m2(), "one factor": one.m2()}).loc[:"tli"].round(3))
