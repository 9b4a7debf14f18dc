"""Stores lavaan's results for the reference cases: python tests/reference/generate.py RSCRIPT [NAME ...]"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

HERE = Path(__file__).parent
sys.path.insert(0, str(HERE.parent))

from reference_cases import CASES  # noqa: E402


def main(rscript, *prefixes):
    with tempfile.TemporaryDirectory() as folder:
        jobs = []
        for name, case in CASES.items():
            if name.startswith(prefixes or ""):
                path = Path(folder, f"{name}.csv")
                case.frame().to_csv(path, index=False)
                job = {"name": name, "model": case.model, "kind": case.kind, "path": str(path)}
                jobs.append(job | {"lavaan": case.options | case.lavaan})
        Path(folder, "jobs.json").write_text(json.dumps(jobs))
        subprocess.run([rscript, HERE / "generate.R", Path(folder, "jobs.json"), HERE / "lavaan"], check=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
