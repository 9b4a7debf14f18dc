"""Times one job in semopy."""

import semopy
from timing import read_job, row, timed, write_answer

job, data = read_job()


def work() -> tuple:
    model = semopy.Model(job["model"])
    model.fit(data, **job["settings"])
    return model, model.inspect(), semopy.calc_stats(model)


(model, table, stats), timing = timed(job, work)
latent, rows = model.vars["latent"], []
for lhs, op, rhs, est, se in table[["lval", "op", "rval", "Estimate", "Std. Err"]].to_numpy():
    if op == "~" and rhs in latent and lhs not in latent:  # semopy writes a loading as a regression.
        lhs, op, rhs = rhs, "=~", lhs
    rows.append(row(lhs, op, rhs, est, se=0.0 if se == "-" else float(se)))
measures = {"chisq": float(stats["chi2"].iloc[0]), "df": float(stats["DoF"].iloc[0])}
write_answer(timing, measures=measures, estimates=rows)
