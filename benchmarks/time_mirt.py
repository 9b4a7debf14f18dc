"""Times an item response model of one trait in Python's mirt, with errors from the observed information."""

import mirt
import numpy as np
from timing import read_job, row, timed, write_answer

job, data = read_job()
fit, timing = timed(job, lambda: mirt.fit_mirt(data.to_numpy(), **job["settings"]))

values = fit.model.parameters
slopes, errors = values["discrimination"], fit.standard_errors["discrimination"]
difficulties = values["difficulty" if job["settings"]["model"] == "2PL" else "thresholds"]
thresholds = slopes[:, None] * difficulties.reshape(len(slopes), -1)
rows = [row("f1", "=~", item, slopes[j], se=errors[j]) for j, item in enumerate(data)]
rows += [row(data.columns[j], "|", f"t{k + 1}", est) for (j, k), est in np.ndenumerate(thresholds)]
write_answer(timing, measures={"logl": fit.log_likelihood}, estimates=rows)
