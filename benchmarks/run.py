"""Time semkit beside the installed peers, check that the answers agree, and print Markdown tables.

A job runs from a DataFrame and model text to the table of estimates and the fit measures. Each program
times it in a process of its own. The exit code is 1 if a program fails or the answers disagree.
"""

import argparse
import json
import os
import shutil
import statistics
import subprocess
import sys
import time
from importlib.resources import as_file, files
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from agreement import disagreement
from workloads import HOLZINGER, WORKLOADS, Workload

HERE = Path(__file__).resolve().parent
# Without cached bytecode an editable install would be compiled at every start, unlike an installed one.
UNSET = ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE", "PYTHONDONTWRITEBYTECODE")
ENVIRONMENT = {name: value for name, value in os.environ.items() if name not in UNSET}
PEER_TARGET = 2  # Against every peer but the reference.
MEMORY_TARGET = 2e9
STARTUP_TARGET = 1.3
IMPORTS = "import lark, numpy, pandas, networkx, scipy.special"
HEADERS = {
    "peers": ["workload", "semkit", "peer", "peer's time", "ratio", "target", "result"],
    "scale": ["workload", "semkit", "peak memory beyond the data", "target", "result"],
    "startup": ["workload", "semkit fit", "imports", "ratio", "target", "result"],
}


def execute(command: list) -> subprocess.CompletedProcess:
    return subprocess.run(command, env=ENVIRONMENT, capture_output=True, text=True, check=False)


def installed_peers(args: argparse.Namespace) -> dict[str, list]:
    """Return the command that times a job, for each peer that can be loaded."""
    candidates = {
        "lavaan": (args.rscript, ["-e", "library(lavaan); library(jsonlite)"], "time_lavaan.R"),
        "semopy": (args.peer_python, ["-c", "import semopy"], "time_semopy.py"),
    }
    wanted = {peer for name in args.workloads if name in WORKLOADS for peer in WORKLOADS[name].peers}
    return {
        peer: [program, HERE / script]
        for peer, (program, probe, script) in candidates.items()
        if peer in wanted and shutil.which(program) and execute([program, *probe]).returncode == 0
    }


def write_job(workload: Workload, folder: Path, args: argparse.Namespace) -> Path:
    data = workload.data(np.random.default_rng(args.seed))
    job = {name: getattr(workload, name) for name in ("kind", "model", "options", "lavaan", "semopy")}
    job |= {"csv": str(folder / "data.csv"), "pickle": str(folder / "data.pickle")}
    data.to_pickle(job["pickle"])
    if workload.peers:
        data.to_csv(job["csv"], index=False)
    path = folder / "job.json"
    path.write_text(json.dumps(job | {"repeats": args.repeats, "budget": args.budget}))
    return path


def failure(done: subprocess.CompletedProcess) -> str:
    return f"FAILED with code {done.returncode}: {' '.join(done.stderr.strip().splitlines()[-2:])}"


def answer_of(command: list, job: Path) -> dict:
    path = job.with_name("answer.json")
    done = execute([*command, job, path])
    return {"error": failure(done)} if done.returncode else json.loads(path.read_text())


def duration(seconds: float) -> str:
    return f"{seconds:.3g} s" if seconds >= 0.9995 else f"{1000 * seconds:.3g} ms"


def time_cell(answer: dict) -> str:
    if "error" in answer:
        return ""
    return duration(answer["seconds"]) + ("" if answer["warm_runs"] else " (one cold run)")


def verdict(met: bool) -> str:
    return "met" if met else "missed"


def peer_cells(ours: dict, command: list | None, job: Path, target: float) -> list[str]:
    if "error" in ours or command is None:
        return ["", "", f"{target:g}", ours.get("error", "peer not installed")]
    theirs = answer_of(command, job)
    if "error" in theirs:
        return ["", "", f"{target:g}", f"{theirs['error']} (in the peer)"]
    if difference := disagreement(ours, theirs):
        return [time_cell(theirs), "", f"{target:g}", f"DISAGREE: {difference}"]
    ratio = theirs["seconds"] / ours["seconds"]
    return [time_cell(theirs), f"{ratio:.1f}", f"{target:g}", f"agree, {verdict(ratio >= target)}"]


def scale_cells(ours: dict) -> list[str]:
    target = f"{MEMORY_TARGET / 1e9:g} GB"
    if ours.get("bytes") is None:
        return ["", target, ours.get("error", "memory is measured on Linux only")]
    return [f"{ours['bytes'] / 1e6:.0f} MB", target, verdict(ours["bytes"] <= MEMORY_TARGET)]


def workload_rows(name: str, peers: dict[str, list], args: argparse.Namespace) -> list[list[str]]:
    workload = WORKLOADS[name]
    with TemporaryDirectory() as folder:
        job = write_job(workload, Path(folder), args)
        ours = answer_of([sys.executable, HERE / "time_semkit.py"], job)
        if not workload.peers:
            return [[name, time_cell(ours), *scale_cells(ours)]]
        targets = dict.fromkeys(workload.peers, PEER_TARGET)
        targets[workload.peers[0]] = workload.target or PEER_TARGET
        return [
            [name, time_cell(ours), peer, *peer_cells(ours, peers.get(peer), job, target)]
            for peer, target in targets.items()
        ]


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


def markdown(header: list[str], rows: list[list[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    cells = [[" ".join(cell.split()).replace("|", r"\|") for cell in line] for line in lines]
    return "\n".join(f"| {' | '.join(line)} |" for line in cells)


def arguments() -> argparse.Namespace:
    names = [*WORKLOADS, "startup"]
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("workloads", nargs="*", metavar="WORKLOAD", default=names, help=f"default: {', '.join(names)}")
    add("--rscript", default="Rscript", metavar="PATH", help="an Rscript with lavaan and jsonlite")
    add("--peer-python", default=sys.executable, metavar="PATH", help="a Python with semopy")
    add("--seed", type=int, default=1, help="of the simulated data (default: 1)")
    add("--repeats", type=int, default=50, help="the most warm runs of a job (default: 50)")
    add("--budget", type=float, default=20, help="seconds for each program on each job (default: 20)")
    args = parser.parse_args()
    if unknown := [name for name in args.workloads if name not in names]:
        parser.error(f"There is no workload {unknown[0]!r}. The workloads are {', '.join(names)}.")
    return args


def main() -> int:
    args = arguments()
    peers = installed_peers(args)
    tables: dict[str, list[list[str]]] = {name: [] for name in HEADERS}
    for name in args.workloads:
        print(f"Timing {name}", file=sys.stderr)
        if name == "startup":
            tables["startup"].append(startup_row(args))
        else:
            tables["peers" if WORKLOADS[name].peers else "scale"] += workload_rows(name, peers, args)
    print("\n\n".join(markdown(HEADERS[name], rows) for name, rows in tables.items() if rows))
    return int(any(row[-1].startswith(("FAILED", "DISAGREE")) for rows in tables.values() for row in rows))


if __name__ == "__main__":
    sys.exit(main())
