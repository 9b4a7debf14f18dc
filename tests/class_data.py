"""Simulated classes whose parameters are known."""

import numpy as np
import pandas as pd

ITEMS = [f"u{j + 1}" for j in range(6)]
CHANCES = np.array([[0.85] * 6, [0.85] * 3 + [0.15] * 3, [0.15] * 6])
LOGITS = np.array([[0.0, 0.0], [-0.6, 0.7], [-1.3, -0.5]])  # Intercept, and slope on x
MEANS, SPREADS = np.array([0.0, 1.0, -0.5]), np.array([1.0, 1.3, 0.8])
KINDS = np.array([[0.6, 0.3, 0.1], [0.2, 0.5, 0.3], [0.3, 0.2, 0.5]])


def three_classes(size, seed):
    """Six binary items, a covariate x, and the outcomes y (normal) and kind (a, b or c)."""
    random = np.random.default_rng(seed)
    x = random.normal(size=size)
    classes = (LOGITS[:, 0] + x[:, None] * LOGITS[:, 1] + random.gumbel(size=(size, 3))).argmax(1)
    frame = pd.DataFrame(1 * (random.random((size, 6)) < CHANCES[classes]), columns=ITEMS)
    kinds = (np.log(KINDS[classes]) + random.gumbel(size=(size, 3))).argmax(1)
    y = random.normal(MEANS[classes], SPREADS[classes])
    return frame.assign(x=x.round(3), y=y.round(3), kind=np.array(list("abc"))[kinds])
