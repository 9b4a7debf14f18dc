"""Times latent profiles in scikit-learn, which has no standard errors."""

from sklearn.mixture import GaussianMixture
from timing import class_rows, read_job, timed, write_answer

job, data = read_job()
search = {"n_init": job["options"]["starts"], "random_state": job["seed"], **job["settings"]}
fit, timing = timed(job, lambda: GaussianMixture(job["options"]["classes"], **search).fit(data))

rows = class_rows(data.columns, fit.means_, fit.covariances_)
write_answer(timing, measures={"logl": fit.score(data) * len(data)}, estimates=rows)
