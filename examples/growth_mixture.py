"""A growth mixture on simulated symptom scores: most people recover, and some stay as they were."""

import numpy as np
import pandas as pd

import semkit

random, size = np.random.default_rng(1), 400
treated = random.integers(2, size=size)
stays = random.random(size) < np.where(treated, 0.2, 0.45)
level = random.normal(np.where(stays, 22, 20), 2.5)
slope = random.normal(np.where(stays, 0, -3), 0.5)
waves = {f"week{t}": level + slope * t + random.normal(0, 1.5, size) for t in range(5)}
data = pd.DataFrame(waves).mask(random.random((size, 5)) < 0.1).assign(treated=treated)

text = semkit.templates.latent_curve(list(waves), residuals="equal")
# Without draws=0 each number of classes is also tested against one fewer, by the bootstrap.
counts = semkit.compare_classes(semkit.growth, text, data, classes=3, draws=0, starts=10)
print(counts)

fit = semkit.growth(text + "\nclass ~ treated", data, classes=2)
print(fit.summary())
fit.plot_trajectories(xlabel="Week", ylabel="Symptoms").savefig("recovery.png")
