"""Times one job in semkit: time_semkit.py JOB.json ANSWER.json."""

import json
import re
import sys
from pathlib import Path

import pandas as pd
from timing import timed

import semkit

STATUS = Path("/proc/self/status")


def memory(field: str) -> int:
    """Return bytes. getrusage() would not do: its peak starts from that of the parent process."""
    return 1024 * int(re.search(rf"{field}:\s*(\d+)", STATUS.read_text())[1])


def measure(job: dict) -> dict:
    data = pd.read_pickle(job["pickle"])
    before = memory("VmRSS") if STATUS.exists() else None

    def work() -> tuple:
        fit = getattr(semkit, job["kind"])(job["model"], data, **job["options"])
        return fit.estimates(), fit.fit_measures()

    try:
        (table, measures), answer = timed(work, job["repeats"], job["budget"])
    except semkit.SemkitError as error:
        return {"error": f"refused: {error}"}
    answer["bytes"] = None if before is None else memory("VmHWM") - before
    labels = data[job["options"]["group"]].unique() if "group" in job["options"] else []
    numbers = {label: number for number, label in enumerate(labels, 1)}
    table = table.assign(group=table["group"].map(numbers) if numbers else 1)
    rows = table[["lhs", "op", "rhs", "group", "est", "se"]].to_dict("records")
    return answer | {"measures": measures.to_dict(), "estimates": rows}


if __name__ == "__main__":
    Path(sys.argv[2]).write_text(json.dumps(measure(json.loads(Path(sys.argv[1]).read_text()))))
