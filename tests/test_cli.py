"""The command line: what it prints where, and its exit codes."""

import json
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from saved_cases import CLASSES, DATA, LEVELS, SIX, SLOPES, TWO, fitted, read

import semkit
from semkit.cli import main
from semkit.cli.commands import COMMANDS
from semkit.cli.parser import parsed
from semkit.cli.wording import in_flags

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


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Run a line in a folder with a model and its data. Return what it prints, or its error."""
    monkeypatch.chdir(tmp_path)
    Path("m.lav").write_text(TWO)
    read("holzinger1939").to_csv("d.csv", index=False)

    def run(line, code=0):
        words = [str(DATA / word[1:]) if word.startswith("@") else word for word in shlex.split(line)]
        found, (out, err) = main(words), capsys.readouterr()
        assert found == code, err
        return err if code else strict_json(out) if "--json" in words else out

    return run


WAVES = "--item a a1 a2 a3 --item b b1 b2 b3 --item c c1 c2 c3"
SAME_AS = {
    "irt": ("irt @lsat7.csv", None, "items"),
    "irt_groups": (
        "irt @holzinger1939_ordinal.csv --model graded --items o4 o5 o6 --group school",
        None,
        "items",
    ),
    "efa": (f"efa d.csv --factors 2 --items {' '.join(SIX)} --rotation-args rstarts=3", None, "standardized"),
    "lca": (
        f"lca @three_classes.csv --items {' '.join(CLASSES)} --covariates x --classes 2 --starts 4",
        None,
        "item_probabilities",
    ),
    "lpa": ("lpa d.csv --items x4 x5 --items x6 --classes 2 --starts 4", None, "class_shares"),
    "markov": (f"markov @panel_states.csv {WAVES} --states 2 --starts 3", None, "transitions"),
    "two_level": ("fit m.lav @pupils.csv --cluster school", LEVELS, "icc"),
    "random_slopes": ("fit m.lav @pupils.csv --cluster school", SLOPES, "icc"),
    "groups": ("fit m.lav d.csv --group school --group-equal loadings --estimator MLR", TWO, "standardized"),
    "effect_coding": (
        "fit m.lav d.csv --effect-coding --meanstructure --likelihood wishart",
        TWO,
        "standardized",
    ),
    "counts": (
        "fit m.lav d.csv --estimator MML --family agemo=negative_binomial",
        "agemo ~ a*x1 + b*x2",
        "standardized",
    ),
}


@pytest.mark.parametrize("name", SAME_AS)
def test_a_command_gives_the_fit_of_its_function(name, run):
    line, model, table = SAME_AS[name]
    Path("m.lav").write_text(model or "")
    result, fit = run(f"{line} --json --save fit.json"), fitted(name)[0]

    assert [row["est"] for row in result["estimates"]] == pytest.approx(
        list(fit.estimates()["est"]), abs=1e-6
    )
    assert result[table]
    shown = run("show fit.json --json")
    assert (list(shown), shown["fit_measures"]) == (list(result), result["fit_measures"])


def test_fit_has_a_flag_for_every_option():
    assert semkit.FitOptions.__annotations__.keys() <= vars(parsed(["fit", "m", "d"])).keys()


@pytest.mark.parametrize("name", [*COMMANDS, "diagram"])
def test_help_has_an_example_that_parses(name, capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "200")
    with pytest.raises(SystemExit, match="0"):
        main([name, "--help"])
    assert parsed(shlex.split(capsys.readouterr().out.partition("For example: semkit")[2])).command == name


def test_the_commands_in_the_manual_parse():
    page = (Path(__file__).parents[1] / "docs" / "command_line.md").read_text(encoding="utf-8")
    lines = re.findall(r"^semkit (.*)", page, re.MULTILINE)
    assert {parsed(shlex.split(line)).command for line in lines} == {*COMMANDS, "diagram"}


def test_summary_statistics(run):
    data = read("holzinger1939").filter(regex=r"^x\d")
    cov = data.cov()
    Path("cov.txt").write_text("\n".join(" ".join([x, *map(str, cov.loc[x, :x])]) for x in cov))
    data.mean().to_frame().T.to_csv("means.csv", index=False)
    Path("m.lav").write_text(HOLZINGER)

    measures = run("fit m.lav --sample-cov cov.txt --sample-mean means.csv --sample-nobs 301 --json")[
        "fit_measures"
    ]
    assert (measures["chisq"], measures["npar"]) == (pytest.approx(85.306, abs=1e-3), 30)
    assert run("fit m.lav --sample-cov cov.txt cov.txt --sample-nobs 301 301 --json")["nobs"] == 602
    assert run("efa --factors 3 --sample-cov cov.txt --sample-nobs 301 --json")["fit_measures"]["df"] == 12


def test_every_file_at_once(run):
    run(
        "fit m.lav d.csv --save fit.json --report r.html --table t.md --table-kind fit standardized "
        "--diagram d.dot --uncertainty ci --hide residuals --rename x1=Cubes --confidence 0.9 --digits 3 "
        "--scores s.csv --score-se --score-method bartlett --predictions p.tsv --outcomes x6 --keep id school"
    )
    fit, names = semkit.sem(TWO, "d.csv"), {"x1": "Cubes"}
    scores = pd.read_csv("s.csv", index_col=["id", "school"]).reset_index(drop=True)

    pd.testing.assert_frame_equal(scores, fit.scores(method="bartlett", se=True))
    assert list(pd.read_csv("p.tsv", sep="\t")) == ["id", "school", "x6", "x6_se"]
    assert (
        Path("d.dot").read_text()
        == fit.diagram(uncertainty="ci", residuals=False, names=names, level=0.9, digits=3).dot()
    )
    assert all(word in Path("t.md").read_text() for word in ("Table 2", "Cubes", "90% CI", "RMSEA"))
    assert "Cubes" in Path("r.html").read_text()
    assert run("show fit.json --table t.docx") == fit.summary() + "\n"
    assert Path("t.docx").read_bytes().startswith(b"PK")


def test_a_saved_fit_scores_new_rows(run):
    fit, data = fitted("irt")
    fit.save("fit.json")
    data.iloc[::300].assign(who=["=1+1", "b", "-c", "d"]).to_csv("new.csv", index=False)
    run("show fit.json new.csv --scores s.csv --keep who")
    scores = pd.read_csv("s.csv")

    assert list(scores["theta"]) == pytest.approx(list(fit.scores()["theta"][::300]))
    assert list(scores["who"]) == ["'=1+1", "b", "'-c", "d"]


def test_states_by_wave_and_scores_by_cluster(run):
    chain, levels = fitted("markov")[0], fitted("two_level")[0]
    chain.save("chain.json")
    levels.save("levels.json")
    run("show chain.json @panel_states.csv --posterior p.csv")
    run("show levels.json @pupils.csv --scores s.csv --score-level 2")
    states = pd.read_csv("p.csv")

    assert states[["row", "wave"]][:4].to_numpy().tolist() == [[1, 1], [1, 2], [1, 3], [2, 1]]
    assert list(states["class_2"]) == pytest.approx(list(chain.posterior()[2]))
    assert list(states["on_path"]) == chain.most_probable_paths().to_numpy().ravel().tolist()
    pd.testing.assert_frame_equal(pd.read_csv("s.csv", index_col="school"), levels.scores(level=2))


@pytest.mark.parametrize("target", ["d.csv", "./d.csv", "soft.csv", "hard.csv"])
def test_no_output_replaces_an_input(target, run):
    Path("soft.csv").symlink_to("d.csv")
    Path("hard.csv").hardlink_to("d.csv")
    before = Path("d.csv").read_bytes()

    assert "which is an input" in run(f"fit m.lav d.csv --scores {target}", 1)
    assert Path("d.csv").read_bytes() == before


def test_one_failed_file_costs_no_other(run, capsys):
    assert main(["fit", "m.lav", "d.csv", "--posterior", "p.csv", "--save", "fit.json"]) == 1
    out, err = capsys.readouterr()

    assert "p.csv was not written. The fit has no latent classes. Fit with --classes, semkit lca" in err
    assert out == semkit.load("fit.json").summary() + "\n"


@pytest.mark.parametrize(
    ("line", "remedy"),
    [
        (
            "fit m.lav d.csv --estimator WLSMV",
            "Name them in --ordered, or pass --ordered for all, or --no-ordered",
        ),
        (
            "fit m.lav d.csv --group-equal loadings",
            "--group-equal needs at least two groups. Pass --group COLUMN",
        ),
        ("fit m.lav d.csv --link probit", "Pass --estimator MML"),
        ("fit m.lav d.csv --max-iter 1", "Raise --max-iter"),
        ("fit m.lav d.csv --ordered --no-ordered", "Remove one"),
        ("fit m.lav d.csv --table t.doc", "Did you mean '.docx'"),
        ("fit m.lav d.csv --scores s.csv --predictions s.csv", "the file of --scores too"),
        ("fit m.lav d.csv --keep id", "Add --scores, --predictions or --posterior"),
        ("fit m.lav d.csv --scores s.csv --keep idd", "Did you mean 'id'"),
        ("fit m.lav d.csv --scores s.csv --score-method mop", "--score-method mop is not available"),
        ("fit m.lav d.csv --diagram d.svg --uncertainty se --confidence 0.9", "or --uncertainty ci"),
        ("efa d.csv --factors 1 --items x1 x2 x3 --link probit", "Pass --estimator MML"),
        ("lca d.csv", "semkit lca needs the number of classes. Pass --classes 2"),
        ("irt d.csv --items x1 x2 x3", "Choose --model graded"),
        ("efa d.csv --factors 1 --items x1 x2 x33", "--items: 'x33' is not a column"),
        ("markov d.csv --states 2 --wave x1 x2", "as in --wave a1 b1 --wave a2 b2. For one, use semkit lca"),
        ("markov d.csv --states 2", "a --wave for each wave"),
        ("show d.csv", "d.csv is not a saved fit. Choose a file that --save wrote"),
        ("show fit.json --scores s.csv", "Name a DATA file"),
        ("show fit.json --save fit.json", "which is an input"),
    ],
)
def test_remedies_are_flags(line, remedy, run):
    assert remedy in run(line, 1)


@pytest.mark.parametrize(
    ("python", "shell"),
    [
        ("as in family={'visits': 'poisson'}.", "as in --family visits=poisson."),
        ("Remove fixed_x=False or aux=.", "Remove --no-fixed-x or --aux."),
        ("Pass starts=160, or", "Pass --starts 160, or"),
        ("or sem(classes=).", "or semkit fit --classes."),
        ("to read_data(path,\n  missing=...).", "to --missing-codes."),
        ("Add group=~ x1 + se==1 and efa(), data(t).", "Add group=~ x1 + se==1 and efa(), data(t)."),
    ],
)
def test_spelling_as_flags(python, shell):
    assert in_flags(python, parsed(["fit", "m", "d"])) == shell
