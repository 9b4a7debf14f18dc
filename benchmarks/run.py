"""Time semkit beside the installed peers, check that the answers agree, and print Markdown tables.

A job runs from a DataFrame and model text to the table of estimates and the fit measures, or is one step
after a fit. Each program times it in a process of its own, and each row is printed as soon as it is measured.
The exit code is 1 if a program fails or the answers disagree.
"""

import argparse
import json
import os
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from functools import cache
from importlib.resources import as_file, files
from itertools import groupby
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from agreement import disagreement
from timing import write_data
from workloads import HOLZINGER, WORKLOADS, Peer, Workload

HERE = Path(__file__).resolve().parent
# Without cached bytecode an editable install would be compiled at every start, unlike an installed one.
UNSET = ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE", "PYTHONDONTWRITEBYTECODE")
ENVIRONMENT = {name: value for name, value in os.environ.items() if name not in UNSET}
PROGRAMS = {  # The library that each peer needs, and the script that times it
    "lavaan": ("lavaan", "time_lavaan.R"),
    "OpenMx": ("OpenMx", "time_openmx.R"),
    "R mirt": ("mirt", "time_mirt.R"),
    "poLCA": ("poLCA", "time_polca.R"),
    "semopy": ("semopy", "time_semopy.py"),
    "Python mirt": ("mirt", "time_mirt.py"),
    "StepMix": ("stepmix", "time_stepmix.py"),
    "scikit-learn": ("sklearn", "time_sklearn.py"),
}
SEMKIT = [sys.executable, "time_semkit.py"]
SCORE_STRIDE = 1000  # The scores of every so-manyth row are compared.
MEMORY_TARGET = 2e9
STARTUP_TARGET = 1.3
IMPORTS = "import lark, numpy, pandas, networkx, scipy.special"
HEADERS = {
    "peers": ["workload", "semkit", "peer", "peer's time", "ratio", "target", "note", "result"],
    "scale": ["workload", "semkit", "growth", "peak memory beyond the data", "target", "result"],
    "startup": ["workload", "semkit fit", "imports", "ratio", "target", "result"],
}


def execute(command: list, limit: float | None = None) -> subprocess.CompletedProcess:
    return subprocess.run(command, cwd=HERE, env=ENVIRONMENT, capture_output=True, text=True, timeout=limit)


@cache
def peer_command(name: str, rscripts: tuple[str, ...], python: str) -> list[str] | None:
    """Return the command that times a job, with the first interpreter that can load the peer."""
    library, script = PROGRAMS[name]
    if script.endswith(".R"):
        programs, probe = rscripts, ["-e", f"library({library}); library(jsonlite)"]
    else:
        programs, probe = (python,), ["-c", f"import pandas, {library}"]
    found = map(os.path.abspath, filter(None, map(shutil.which, programs)))
    return next(([program, script] for program in found if execute([program, *probe]).returncode == 0), None)


def job_for(workload: Workload, folder: Path, args: argparse.Namespace) -> dict:
    """Write the data to the folder, and return what every program is told."""
    data = workload.data(np.random.default_rng(args.seed))
    write_data(data, folder / "data.npz")
    if workload.peers:
        data.to_csv(folder / "data.csv", index=False)
    return (
        {name: getattr(workload, name) for name in ("kind", "task", "model", "options", "draws")}
        | {name: getattr(args, name) for name in ("seed", "repeats", "budget", "limit", "cpu")}
        | {"csv": str(folder / "data.csv"), "npz": str(folder / "data.npz"), "stride": SCORE_STRIDE}
    )


def failure(done: subprocess.CompletedProcess) -> str:
    return f"FAILED with code {done.returncode}: {' '.join(done.stderr.split())[-300:]}"


def answer_of(command: list, job: dict) -> dict:
    question, answer = (Path(job["npz"]).with_name(name) for name in ("job.json", "answer.json"))
    question.write_text(json.dumps(job))
    try:
        done = execute([*command, question, answer], job["limit"])
    except subprocess.TimeoutExpired:
        return {"error": f"FAILED to finish in {job['limit']:g} s"}
    return {"error": failure(done)} if done.returncode else json.loads(answer.read_text())


def duration(seconds: float) -> str:
    return f"{seconds:.3g} s" if seconds >= 0.9995 else f"{1000 * seconds:.3g} ms"


def time_cell(answer: dict) -> str:
    if "error" in answer:
        return ""
    return duration(answer["seconds"]) + ("" if answer["warm_runs"] else " (one cold run)")


def verdict(met: bool) -> str:
    return "met" if met else "missed"


def compared(ours: dict, peer: Peer, job: dict, args: argparse.Namespace) -> tuple[str, str, str]:
    """Return the cells of the peer's time, the ratio and the result."""
    command = peer_command(peer.name, tuple(args.rscript or ["Rscript"]), args.peer_python)
    if "error" in ours or command is None:
        return "", "", ours.get("error", "peer not installed")
    theirs = answer_of(command, job | {"settings": peer.settings, "draws": peer.draws or job["draws"]})
    if "error" in theirs:
        return "", "", f"{theirs['error']} (in the peer)"
    if difference := disagreement(ours, theirs, has_classes="classes" in job["options"]):
        return time_cell(theirs), "", f"DISAGREE: {difference}"
    ratio = theirs["seconds"] / ours["seconds"] * (job["draws"] / peer.draws if peer.draws else 1)
    return time_cell(theirs), f"{ratio:.1f}", f"agree, {verdict(ratio >= peer.target)}"


def peer_rows(names: list[str], args: argparse.Namespace) -> Iterator[list[str]]:
    for name in names:
        with TemporaryDirectory() as folder:
            job = job_for(WORKLOADS[name], Path(folder), args)
            for matching, peers in groupby(WORKLOADS[name].peers, lambda peer: peer.matching):
                ours = answer_of(SEMKIT, job | {"options": job["options"] | matching})
                for peer in peers:
                    seconds, ratio, result = compared(ours, peer, job, args)
                    fewer = peer.draws and f"per draw: the peer ran {peer.draws} of {job['draws']}"
                    note = "; ".join(filter(None, [peer.note, fewer]))
                    yield [name, time_cell(ours), peer.name, seconds, ratio, f"{peer.target:g}", note, result]


def memory_cells(ours: dict) -> list[str]:
    target = f"{MEMORY_TARGET / 1e9:g} GB"
    if ours.get("bytes") is None:
        return ["", target, ours.get("error", "memory is measured on Linux only")]
    return [f"{ours['bytes'] / 1e6:.0f} MB", target, verdict(ours["bytes"] <= MEMORY_TARGET)]


def scale_rows(names: list[str], args: argparse.Namespace) -> Iterator[list[str]]:
    seconds: dict[str | None, float] = {}
    for name in names:
        with TemporaryDirectory() as folder:
            ours = answer_of(SEMKIT, job_for(WORKLOADS[name], Path(folder), args))
        growth, tenth = "", WORKLOADS[name].tenth
        if "error" not in ours:
            seconds[name] = ours["seconds"]
            growth = f"{seconds[name] / seconds[tenth]:.1f} times {tenth}" if tenth in seconds else ""
        yield [name, time_cell(ours), growth, *memory_cells(ours)]


def startup_row(args: argparse.Namespace) -> list[str]:
    """Time whole processes, in turns so that a change in the machine's load reaches both."""
    times: tuple[list[float], list[float]] = ([], [])
    with as_file(files("semkit.datasets") / "holzinger1939.csv") as data:
        commands = (["-P", "-m", "semkit", "fit", HOLZINGER, data], ["-c", IMPORTS])
        while len(times[0]) < 2 or (len(times[0]) <= args.repeats and sum(times[0]) < args.budget):
            for command, record in zip(commands, times, strict=True):
                start = time.perf_counter()
                if (done := execute([sys.executable, *command])).returncode:
                    return ["startup", "", "", "", "", failure(done)]
                record.append(time.perf_counter() - start)
    ours, imports = (statistics.median(record[1:]) for record in times)
    cells = [f"{ours / imports:.2f}", f"at most {STARTUP_TARGET}", verdict(ours / imports <= STARTUP_TARGET)]
    return ["startup", duration(ours), duration(imports), *cells]


def print_row(cells: list[str]) -> None:
    print("|", " | ".join(" ".join(cell.split()).replace("|", r"\|") for cell in cells), "|", flush=True)


def arguments() -> argparse.Namespace:
    names = [*WORKLOADS, "startup"]
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("workloads", nargs="*", metavar="WORKLOAD", default=names, help=f"default: {', '.join(names)}")
    add(
        "--rscript",
        action="append",
        metavar="PATH",
        help="an Rscript with jsonlite and peers; may be repeated",
    )
    add("--peer-python", default=sys.executable, metavar="PATH", help="a Python with pandas and peers")
    add("--seed", type=int, default=1, help="of the simulated data (default: 1)")
    add("--repeats", type=int, default=50, help="the most warm runs of a job (default: 50)")
    add("--budget", type=float, default=4, help="seconds after which no further run starts (default: 4)")
    add("--limit", type=float, default=150, help="seconds after which a program is stopped (default: 150)")
    add("--cpu", action="store_true", help="time jobs by CPU, for rough figures on a busy machine")
    args = parser.parse_args()
    if unknown := [name for name in args.workloads if name not in names]:
        parser.error(f"There is no workload {unknown[0]!r}. The workloads are {', '.join(names)}.")
    return args


def main() -> int:
    args = arguments()
    jobs = [name for name in args.workloads if name in WORKLOADS]
    tables = {
        "peers": peer_rows([name for name in jobs if WORKLOADS[name].peers], args),
        "scale": scale_rows([name for name in jobs if not WORKLOADS[name].peers], args),
        "startup": (startup_row(args) for name in args.workloads if name == "startup"),
    }
    failed = False
    for title, rows in tables.items():
        for number, row in enumerate(rows):
            if number == 0:
                print()
                print_row(HEADERS[title])
                print_row(["---"] * len(row))
            print_row(row)
            failed |= row[-1].startswith(("FAILED", "DISAGREE"))
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
