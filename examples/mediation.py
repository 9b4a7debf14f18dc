"""Does a story's place in a newspaper change what readers will do, and how? (Tal-Or et al., 2010)"""

import semkit

MODEL = """
# Two mediators: the influence that the story is presumed to have on others, and the topic's importance
pmi ~ cond
import ~ cond
reaction ~ cond + pmi + import
pmi ~~ import
"""

fit = semkit.sem(MODEL, semkit.datasets.load("tal_or"))
boot = fit.bootstrap(draws=5000, seed=1)
print(boot.summary())

for title, standardized in (("Effects", False), ("Standardized effects", True)):
    effects = boot.effects("cond", "reaction", ci="bca", standardized=standardized)
    print(f"\n{title} of the condition on the reaction, with 95% BCa intervals")
    print(effects[["kind", "via", "est", "se", "ci_lower", "ci_upper"]].round(3).to_string(index=False))
