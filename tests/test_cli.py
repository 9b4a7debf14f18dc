"""The command line: what it prints where, and its exit codes."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

import semkit
from semkit.cli import main

HOLZINGER = (Path(__file__).parents[1] / "examples" / "holzinger.lav").read_text(encoding="utf-8")


@pytest.fixture
def command(tmp_path):
    def command(model=HOLZINGER, data="holzinger1939"):
        (tmp_path / "model.lav").write_text(model, encoding="utf-8")
        semkit.datasets.load(data).to_csv(tmp_path / "data.csv", index=False)
        return ["fit", str(tmp_path / "model.lav"), str(tmp_path / "data.csv")]

    return command


def strict_json(text):
    return json.loads(text, parse_constant=lambda name: pytest.fail(f"{name} is not JSON"))


def test_summary(command, capsys):
    assert main(command()) == 0
    out, err = capsys.readouterr()
    assert "85.306" in out  # The chi-square in lavaan's tutorial, as are the figures below.
    assert err == ""


def test_json(command, capsys):
    assert main([*command(), "--json"]) == 0
    result = strict_json(capsys.readouterr().out)
    rows = {(row["lhs"], row["op"], row["rhs"]): row for row in result["estimates"]}
    assert (result["nobs"], result["problems"]) == (301, [])
    assert result["fit_measures"]["chisq"] == pytest.approx(85.306, abs=1e-3)
    assert rows["visual", "=~", "x2"]["est"] == pytest.approx(0.554, abs=1e-3)
    assert rows["visual", "=~", "x2"]["se"] == pytest.approx(0.100, abs=1e-3)
    assert rows["visual", "=~", "x1"]["z"] is None


def test_flags_reach_the_fit(command, capsys):
    assert main([*command(), "--json", "--orthogonal", "--meanstructure"]) == 0
    measures = strict_json(capsys.readouterr().out)["fit_measures"]
    assert (measures["df"], measures["npar"]) == (24 + 3, 21 - 3 + 9)


def test_reading_flags(command, capsys, tmp_path):
    arguments = command()
    data = semkit.datasets.load("holzinger1939").filter(regex=r"^x\d")
    data.loc[len(data)] = [-999] * 8 + [77]
    data.to_csv(tmp_path / "data.csv", sep=" ", header=False, index=False)

    assert main(arguments) == 1
    assert "give them with --names" in capsys.readouterr().err
    assert main([*arguments, "--json", "--names", "x1-x9", "--missing-codes", "-999", "x9=77"]) == 0
    assert strict_json(capsys.readouterr().out)["fit_measures"]["chisq"] == pytest.approx(85.306, abs=1e-3)


def test_kind_growth(command, capsys):
    model = "i =~ 1*t1 + 1*t2 + 1*t3 + 1*t4\ns =~ 0*t1 + 1*t2 + 2*t3 + 3*t4"
    assert main([*command(model, "growth"), "--json", "--kind", "growth"]) == 0
    assert strict_json(capsys.readouterr().out)["fit_measures"]["chisq"] == pytest.approx(8.069, abs=1e-3)


@pytest.mark.parametrize(
    ("model", "flags", "cause"),
    [
        ("f =~ x1 + * x2", [], "^"),
        ("f =~ x1 + x2 + agemon", [], "'agemo'"),
        ("f =~ x1 + x2 + school", [], "school"),
        ("f =~ x1 + x2", [], "identif"),
        ("", [], "no parameter"),
        (HOLZINGER, ["--likelihood", "wishard"], "'wishart'"),
        (HOLZINGER, ["--max-iter", "1"], "converge"),
    ],
    ids=["syntax", "misspelling", "text", "unidentified", "empty", "option", "unconverged"],
)
def test_errors_exit_with_1(command, capsys, model, flags, cause):
    assert main([*command(model), *flags]) == 1
    out, err = capsys.readouterr()
    assert out == ""
    assert err.startswith("semkit: ")
    assert cause in err


@pytest.mark.parametrize("arguments", [[], ["fit", "model.lav"], ["fit", "m", "d", "--jsno"]])
def test_wrong_usage_exits_with_2(capsys, arguments):
    with pytest.raises(SystemExit, match="2"):
        main(arguments)
    assert "usage: semkit" in capsys.readouterr().err


def test_version(capsys):
    with pytest.raises(SystemExit, match="0"):
        main(["--version"])
    assert capsys.readouterr().out == f"semkit {semkit.__version__}\n"


def process(arguments, **environment):
    command = [sys.executable, "-P", "-m", "semkit", *arguments]  # -P: the installed package, not the folder.
    return subprocess.run(command, capture_output=True, text=True, env=os.environ | environment, check=False)


def test_process_fails_without_a_traceback(command):
    done = process([*command()[:2], "absent.csv"])
    assert (done.returncode, done.stdout) == (1, "")
    assert done.stderr.startswith("semkit: Cannot open the data file absent.csv")
    assert "Traceback" not in done.stderr


def test_process_prints_any_name_on_an_ascii_terminal(command):
    done = process(command("视觉 =~ x1 + x2 + x3"), PYTHONIOENCODING="ascii")
    assert (done.returncode, done.stderr) == (0, "")
    assert r"\u89c6" in done.stdout
