"""How many people does a study of mediation through a latent variable need?"""

import semkit

# What we expect, on a standardized scale
POPULATION = """
coping =~ 0.8*c1 + 0.7*c2 + 0.6*c3
coping ~ 0.3*support
strain ~ -0.25*coping + -0.1*support
"""
# What we will fit
MODEL = """
coping =~ c1 + c2 + c3
coping ~ a*support
strain ~ b*coping + c*support
indirect := a*b
"""

table = semkit.power(POPULATION, [150, 300], MODEL, standardized=True, replications=200, seed=1)
shown = ["n", "label", "population", "bias", "coverage", "power", "failed"]
print(table.loc[table["label"] != "", shown].round(3).to_string(index=False))

print("\nRows needed to reject close fit (RMSEA 0.05) on the model's 4 df, if the RMSEA is 0.08")
print(semkit.rmsea_power(df=4, rmsea=0.08, power=0.8).round(3).to_string(index=False))
