"""Reaction times (Belenky et al., 2003) as a latent curve of wide data, and as two levels of long data.

Both are lme4's lmer(Reaction ~ Days + (Days | Subject), REML = FALSE), whose log-likelihood is -875.970.
"""

import semkit

long = semkit.datasets.load("sleepstudy").melt("subject", var_name="day", value_name="reaction")
long["day"] = long["day"].str.removeprefix("d").astype(int)

waves = semkit.from_long(long, id="subject", time="day", value="reaction")
curve = semkit.growth(waves.latent_curve(residuals="equal"), waves.data)

model = """
level: 1
    reaction ~ rv("slope")*day
level: 2
    reaction ~~ slope
"""
mixed = semkit.sem(model, long, cluster="subject")

for form, fit in (("wide", curve), ("long", mixed)):
    print(f"{form}: log-likelihood {fit.fit_measures()['logl']:.3f}")
print(mixed.scores(level=2).head().round(1))
