"""Simulated rows, and models with links or classes that together reach every part of the likelihood."""

from functools import cache

import numpy as np
import pandas as pd
from scipy.special import expit

import semkit


@cache
def rows(n=400):
    random = np.random.default_rng(7)
    noise = lambda: random.normal(size=n)  # noqa: E731
    cut = lambda eta, *at: np.digitize(eta + random.logistic(size=n), at)  # noqa: E731
    x, w, site = noise() * 2 + 10, random.integers(0, 2, n), random.integers(0, 2, n)
    m = 0.3 * x + noise()
    f = 0.2 * (x - 10) + 0.3 * (m - 3) + noise()
    g = 0.5 * f + noise()
    member = random.random(n) < expit(0.8 * w - 0.6 + 0.9 * f)
    data = {"x": x, "w": w, "m": m, "site": np.where(site, "north", "south"), "unit": np.arange(n) // 8}
    data |= {"weight": random.uniform(0.5, 2, n)}
    for i in (1, 2, 3):
        data[f"b{i}"], data[f"o{i}"] = cut(1.3 * f, 0.4 * i - 1), cut(1.2 * g, -1, 0.2, 1.5)
        data[f"y{i}"], data[f"z{i}"] = 5 + f + 0.7 * noise(), g + 0.8 * noise()
        data[f"u{i}"], data[f"v{i}"] = cut(4 * member, 2), 2.5 * member + noise()
        data[f"s{i}"] = 1 + (0.4 + 1.2 * member) * i + 2 * member + 0.6 * f + 0.6 * noise()
    data["count"] = random.poisson(np.exp(0.5 + 0.4 * f))
    data["spread"] = random.poisson(np.exp(1 + 0.3 * g) * random.gamma(2, 0.5, n))
    data["guessed"] = np.where(random.random(n) < 0.25, 1, cut(2.5 * f, 1))
    choice = np.array([0 * f, f, -0.7 * f + 0.3]) + random.gumbel(size=(3, n))
    data["choice"] = np.array(["bus", "car", "foot"])[choice.argmax(0)]
    data["outcome"] = 0.5 * f + 0.3 * g + 0.4 * f * g + 0.7 * noise()
    frame = pd.DataFrame(data)
    for name in ("b1", "o2", "y2", "z1", "m", "v2", "u3", "s2", "count"):
        frame[f"{name}_"] = frame[name].mask(random.random(n) < 0.15)
    return frame


BINARY, ORDINAL = ["b1_", "b2", "b3"], ["o1", "o2_", "o3"]
MML = {"estimator": "MML"}
MODELS = {
    "two factors on a grid": ("f =~ b1_ + b2 + b3; g =~ o1 + o2_ + o3", MML | {"ordered": True}),
    "every family": (
        "f =~ y1 + y2_ + b1_ + count_ + spread + guessed + choice + o1; f ~ x; y1 ~~ y2_",
        MML
        | {
            "ordered": ["b1_"],
            "family": {
                "count_": "poisson",
                "spread": "negative_binomial",
                "guessed": "guessing",
                "choice": "nominal",
                "o1": "partial_credit",
            },
        },
    ),
    "probit paths": (
        "f =~ b1_ + b2 + b3; g =~ o1 + o2_ + o3; g ~ f + w; f ~ x; b2 ~ w",
        MML | {"ordered": True, "link": "probit"},
    ),
    "second order": (
        "f =~ b1_ + b2 + b3; g =~ o1 + o2_ + o3; h =~ z1 + z2 + z3; top =~ f + g + h",
        MML | {"ordered": BINARY + ORDINAL},
    ),
    "mediator with gaps": ("m_ ~ x; b2 ~ m_ + x; o1 ~ b2 + m_", MML | {"ordered": ["b2", "o1"]}),
    "outcome of two factors": (
        "f =~ y1 + y2_ + y3; g =~ z1_ + z2 + z3; b2 ~ f + g",
        MML | {"ordered": ["b2"]},
    ),
    "products": (
        "f =~ y1 + y2_ + y3; g =~ z1 + z2 + z3; f ~ w; g ~ f; outcome ~ f + g + w + f:g + f:w + f:f",
        {},
    ),
    "groups and weights": (
        "f =~ b1_ + b2 + b3 + o1 + y1",
        MML
        | {
            "ordered": [*BINARY, "o1"],
            "group": "site",
            "group_equal": ["loadings", "thresholds"],
            "sampling_weights": "weight",
        },
    ),
    "classes": (
        "u1 + u2 + u3_ | t1; v1 + v2_ ~ 1; class ~ w",
        {"classes": 2, "ordered": ["u1", "u2", "u3_"]},
    ),
    "growth classes": (
        "i =~ 1*s1 + 1*s2_ + 1*s3; s =~ 0*s1 + 1*s2_ + 2*s3; s ~~ 0*s + 0*i; i ~ x\n"
        "s1 + s2_ + s3 ~ 0*1\nclass: 2\ni ~~ i",
        {"classes": 2},
    ),
    "classes on a factor": (
        "f =~ y1 + y2_ + y3; u1 + u2 | t1; v1 ~ 1; class ~ f + w",
        {"classes": 2, "ordered": ["u1", "u2"], "starts": 6},
    ),
}


@cache
def fitted(name):
    model, options = MODELS[name]
    return semkit.sem(model, rows(), **options)
