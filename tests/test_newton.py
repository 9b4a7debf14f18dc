"""The optimiser's stopping rules."""

import pytest
from test_twolevel import PUPILS, SLOPE, fitted

import semkit
from semkit.estimation import newton


def test_a_search_that_is_lost_in_rounding_stops(monkeypatch):
    steps, search = [], newton._line_search
    monkeypatch.setattr(newton, "_line_search", lambda *args: steps.append(1) or search(*args))
    with pytest.raises(semkit.IdentificationError, match="x1 are far"):
        fitted(SLOPE, "y1 ~~ s", data=PUPILS.assign(x1=PUPILS["x1"] + 2000))
    assert 0 < len(steps) < 100  # Half of max_iter
