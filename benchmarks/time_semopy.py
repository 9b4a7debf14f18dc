"""Times one job in semopy: time_semopy.py JOB.json ANSWER.json."""

import json
import sys
from pathlib import Path

import pandas as pd
import semopy
from timing import timed


def measure(job: dict) -> dict:
    data = pd.read_csv(job["csv"])

    def work() -> tuple:
        model = semopy.Model(job["model"])
        model.fit(data, **job["semopy"])
        return model, model.inspect(), semopy.calc_stats(model)

    (model, table, stats), answer = timed(work, job["repeats"], job["budget"])
    latent, rows = model.vars["latent"], []
    for lhs, op, rhs, est, se in table[["lval", "op", "rval", "Estimate", "Std. Err"]].to_numpy():
        if op == "~" and rhs in latent and lhs not in latent:  # semopy writes a loading as a regression.
            lhs, op, rhs = rhs, "=~", lhs
        se = 0.0 if se == "-" else float(se)
        rows.append({"lhs": lhs, "op": op, "rhs": rhs, "group": 1, "est": est, "se": se})
    measures = {"chisq": float(stats["chi2"].iloc[0]), "df": float(stats["DoF"].iloc[0])}
    return answer | {"measures": measures, "estimates": rows}


if __name__ == "__main__":
    Path(sys.argv[2]).write_text(json.dumps(measure(json.loads(Path(sys.argv[1]).read_text()))))
