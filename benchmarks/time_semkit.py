"""Times one job in semkit, and measures its peak memory."""

import re
from pathlib import Path

import pandas as pd
from timing import read_job, timed, write_answer

import semkit

STATUS = Path("/proc/self/status")
job, data = read_job()


def memory(field: str) -> int:
    """Return bytes. getrusage() would not do: its peak starts from that of the parent process."""
    return 1024 * int(re.search(rf"{field}:\s*(\d+)", STATUS.read_text())[1])


def fitted() -> semkit.Fit:
    call, options = getattr(semkit, job["kind"]), job["options"]
    if job["kind"] == "irt":
        return call(data, factors=job["model"], **options)
    return call(job["model"], data, **options) if job["model"] else call(data, **options)


def rows(table: pd.DataFrame) -> list[dict]:
    """Number the groups, levels or classes in order of appearance, and name a binary item without `[1]`."""
    blocks = table.filter(["group", "level", "latent_class"]).squeeze(axis="columns")
    table = table.assign(
        block=1 if blocks.empty else blocks.factorize()[0] + 1, lhs=table["lhs"].str.removesuffix("[1]")
    )
    return table[["lhs", "op", "rhs", "block", "est", "se"]].to_dict("records")


def time_fit() -> dict:
    def work() -> tuple:
        fit = fitted()
        return fit.estimates(), fit.fit_measures(), fit.converged

    (table, measures, converged), timing = timed(job, work)
    if not converged:
        raise SystemExit("The fit did not converge.")
    return timing | {"measures": measures.to_dict(), "estimates": rows(table)}


def time_bootstrap() -> dict:
    def work(fit: semkit.Fit) -> tuple:
        bootstrap = fit.bootstrap(job["draws"], job["seed"])
        return bootstrap.estimates(), bootstrap.kept

    (table, kept), timing = timed(job, work, lambda: (fitted(),))
    return timing | {"estimates": rows(table), "kept": kept}


def time_modification_indices() -> dict:
    table, timing = timed(job, semkit.Fit.modification_indices, lambda: (fitted(),))
    return timing | {"values": {f"{x.lhs} {x.op} {x.rhs}": x.mi for x in table.itertuples()}}


def time_scores() -> dict:
    table, timing = timed(job, semkit.Fit.scores, lambda: (fitted(),))
    shown = table.iloc[:: job["stride"]]
    return timing | {"values": {f"{f} {i}": x for f in shown for i, x in enumerate(shown[f], 1)}}


TASKS = {
    "fit": time_fit,
    "bootstrap": time_bootstrap,
    "modification_indices": time_modification_indices,
    "scores": time_scores,
}
before = memory("VmRSS") if STATUS.exists() else None
answer = TASKS[job["task"]]()
write_answer(answer, bytes=None if before is None else memory("VmHWM") - before)
