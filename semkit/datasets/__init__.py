"""Public data sets for examples and tests."""

from importlib.resources import as_file, files

import pandas as pd

from semkit.data.files import read_data
from semkit.errors import DataError
from semkit.messages import listing, suggestion

SOURCES = {
    "bfi": "25 personality items from the SAPA project. Revelle, Wilt and Rosenthal (2010); from R's psych.",
    "growth": "Four simulated waves with covariates; from R's lavaan.",
    "holzinger1939": "Nine ability tests in two schools. Holzinger and Swineford (1939); from R's lavaan.",
    "political_democracy": "Industrialisation and democracy in 75 countries. Bollen (1989); from R's lavaan.",
    "sleepstudy": "Reaction times over ten days, in wide form. Belenky et al. (2003); from R's lme4.",
    "tal_or": "A mediation experiment. Tal-Or, Cohen, Tsfati and Gunther (2010); from R's psych.",
}


def load(name: str) -> pd.DataFrame:
    """Return one of the data sets that SOURCES describes and credits."""
    if name not in SOURCES:
        advice = suggestion(str(name), SOURCES, f"The data sets are {listing(SOURCES)}.")
        raise DataError(f"There is no data set {name!r}. {advice}")
    with as_file(files(__name__) / f"{name}.csv") as path:
        return read_data(path)
