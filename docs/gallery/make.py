"""Draw the gallery: `python docs/gallery/make.py` writes an SVG beside this file for each function here."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd

import semkit
from semkit.datasets import load
from semkit.diagram import Diagram

HERE = Path(__file__).parent
ABILITIES = HERE.parents[1] / "examples" / "holzinger.lav"
GALLERY: dict[str, Callable[[], Diagram]] = {}


def picture(draw: Callable[[], Diagram]) -> Callable[[], Diagram]:
    GALLERY[draw.__name__] = draw
    return draw


@picture
def holzinger() -> Diagram:
    return semkit.sem(ABILITIES, load("holzinger1939")).diagram()


@picture
def democracy() -> Diagram:
    model = """
        ind60 =~ x1 + x2 + x3
        dem60 =~ y1 + y2 + y3 + y4
        dem65 =~ y5 + y6 + y7 + y8
        dem60 ~ ind60
        dem65 ~ ind60 + dem60
        y1 ~~ y5
        y2 ~~ y4 + y6
        y3 ~~ y7
        y4 ~~ y8
        y6 ~~ y8
    """
    names = {"ind60": "Industry\n1960", "dem60": "Democracy\n1960", "dem65": "Democracy\n1965"}
    return semkit.sem(model, load("political_democracy")).diagram(show="standardized", names=names)


@picture
def bfi() -> Diagram:
    traits = ["Agreeableness", "Conscientiousness", "Extraversion", "Neuroticism", "Openness"]
    model = "\n".join(f"{trait} =~ " + " + ".join(f"{trait[0]}{i}" for i in range(1, 6)) for trait in traits)
    return semkit.cfa(model, load("bfi"), missing="listwise").diagram(show="standardized")


@picture
def second_order() -> Diagram:
    model = ABILITIES.read_text() + "g =~ visual + textual + speed"
    return semkit.cfa(model, load("holzinger1939")).diagram(show="standardized")


@picture
def bifactor() -> Diagram:
    model = """
        general =~ A2 + A3 + A4 + A5 + C1 + C2 + C3 + C4 + E1 + E2 + E3 + E4
        agreeable =~ A2 + A3 + A4 + A5
        careful =~ C1 + C2 + C3 + C4
        reserved =~ E1 + E2 + E3 + E4
    """
    fit = semkit.cfa(model, load("bfi"), missing="listwise", orthogonal=True, std_lv=True)
    return fit.diagram(show="standardized")


@picture
def mimic() -> Diagram:
    model = """
        visual =~ x1 + x2 + x3
        textual =~ x4 + x5 + x6
        visual + textual ~ sex + ageyr + grade
    """
    fit = semkit.sem(model, load("holzinger1939"), missing="listwise")
    return fit.diagram(stars=True, names={"ageyr": "age"})


@picture
def mediation() -> Diagram:
    model = """
        pmi ~ cond
        reaction ~ pmi + cond
    """
    names = {"cond": "Front-page\nstory", "pmi": "Presumed\ninfluence", "reaction": "Intention\nto buy"}
    return semkit.sem(model, load("tal_or")).diagram(uncertainty="ci", residuals=False, names=names)


@picture
def parallel_mediation() -> Diagram:
    model = """
        pmi + import ~ cond
        reaction ~ pmi + import + cond
        pmi ~~ import
    """
    return semkit.sem(model, load("tal_or")).diagram(stars=True, uncertainty="se")


@picture
def feedback() -> Diagram:
    model = """
        x4 ~ x1 + x5
        x1 ~ x4 + x3
        x1 ~~ x4
    """
    return semkit.sem(model, load("holzinger1939")).diagram()


@picture
def growth() -> Diagram:
    model = """
        i =~ 1*t1 + 1*t2 + 1*t3 + 1*t4
        s =~ 0*t1 + 1*t2 + 2*t3 + 3*t4
        i + s ~ x1 + x2
        t1 ~ c1
        t2 ~ c2
        t3 ~ c3
        t4 ~ c4
    """
    return semkit.growth(model, load("growth")).diagram(names={"i": "Intercept", "s": "Slope"})


@picture
def cross_lagged() -> Diagram:
    """Four simulated waves, in which x drives y more than y drives x."""
    random = np.random.default_rng(1)
    waves = [random.multivariate_normal([0, 0], [[1, 0.4], [0.4, 1]], 400)]
    for _ in range(3):
        noise = random.multivariate_normal([0, 0], [[0.6, 0.15], [0.15, 0.6]], 400)
        waves.append(waves[-1] @ [[0.55, 0.25], [0.05, 0.5]] + noise)
    data = pd.DataFrame(np.hstack(waves), columns=[f"{v}{t}" for t in range(1, 5) for v in "xy"])
    model = "\n".join(f"x{t} + y{t} ~ x{t - 1} + y{t - 1}\nx{t} ~~ y{t}" for t in range(2, 5))
    return semkit.sem(model, data).diagram(show="standardized", stars=True)


@picture
def two_groups() -> Diagram:
    fit = semkit.cfa(ABILITIES, load("holzinger1939"), group="school", group_equal=["loadings", "intercepts"])
    return fit.diagram()


@picture
def ordinal() -> Diagram:
    fit = semkit.cfa("Neuroticism =~ N1 + N2 + N3 + N4 + N5", load("bfi"), ordered=True)
    return fit.diagram(show="standardized", thresholds=True)


@picture
def unfitted() -> Diagram:
    model = """
        status <~ income + education + occupation
        stress =~ s1 + s2 + s3
        health =~ h1 + h2 + h3
        stress ~ a*status
        health ~ b*stress + c*status
    """
    return semkit.Model(model).diagram()


@picture
def two_levels() -> Diagram:
    model = """
        level: within
            skill =~ y1 + a*y2 + b*y3
            skill ~ effort
        level: between
            climate =~ y1 + a*y2 + b*y3
            climate ~ size + funding
    """
    return semkit.Model(model).diagram()


if __name__ == "__main__":
    for name, draw in GALLERY.items():
        draw().save(HERE / f"{name}.svg")
