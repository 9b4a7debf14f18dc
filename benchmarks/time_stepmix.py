"""Times latent classes or profiles in StepMix, which has standard errors only from a bootstrap."""

from scipy.special import logit
from stepmix import StepMix
from timing import class_rows, read_job, timed, write_answer

job, data = read_job()
search = {"n_init": job["options"]["starts"], "random_state": job["seed"], "progress_bar": 0}
fit, timing = timed(job, lambda: StepMix(job["options"]["classes"], **search, **job["settings"]).fit(data))

found = fit.get_parameters()["measurement"]
arrays = [logit(found["pis"])] if job["kind"] == "lca" else [found["means"], found["covariances"]]
logl = fit.score(data) * len(data)
write_answer(timing, measures={"logl": logl}, estimates=class_rows(data.columns, *arrays))
