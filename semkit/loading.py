"""Opening a saved fit."""

import os
import warnings
from pathlib import Path

from semkit.data.text import read_bytes
from semkit.errors import DataError, SemkitWarning
from semkit.fit import Fit
from semkit.storage import PathLike
lazy from semkit.saving.document import fit_in


def load(path: PathLike) -> Fit:
    """Open what fit.save() wrote. It gives the same tables and diagram, and scores new data.

    What needs the fitted rows raises NoRowsError. Serious problems are warned of, as they were by the fit.
    """
    if not isinstance(path, str | os.PathLike):
        raise DataError(f"load() takes the path of a saved fit, not {type(path).__name__}.")
    model, analysis, given = fit_in(read_bytes(Path(path).expanduser(), "fit", DataError), os.fspath(path))
    if serious := [problem.text for problem in analysis.problems if problem.serious]:
        warnings.warn("\n".join(serious), SemkitWarning, stacklevel=2)
    return Fit(model, analysis, None, given)
