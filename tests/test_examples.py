"""Every example runs, from any folder, and prints what lavaan gives for the same model."""

import re
import runpy
from pathlib import Path

import pytest

EXAMPLES = {path.stem: path for path in sorted((Path(__file__).parents[1] / "examples").glob("*.py"))}
FIGURES = {
    "holzinger_cfa": [r"Chi-square +85\.306", r"Degrees of freedom +24\n", r"x7 +-0\.14 "],
    "political_democracy": [r"Chi-square +40\.179", r"Degrees of freedom +38\n", r"indirect +1\.273 +0\.358"],
    "exploratory_factors": [r"keeps 3 components", r"22\.897 +12", r"x5 +0\.895 +0\.009 +-0\.083"],
    "latent_curve": [r"Model +-875\.970", r" i +251\.405 +6\.632", r" s +10\.467 +1\.502"],
    "two_level_curve": [r"wide: log-likelihood -875\.970", r"long: log-likelihood -875\.970"],
    "congeneric_tests": [
        r"congeneric +0\.000 +0 +NaN +0\.886 +0\.011",
        r"tau-equivalent +11\.254 +2 +0\.004 +0\.879 +0\.012",
        r"parallel +17\.389 +4 +0\.002 +0\.883 +0\.012",
    ],
    "measurement_invariance": [
        r"metric +71\.520 +12 +16\.226 +4 +0\.003",
        r"scalar +203\.406 +16 +129\.659 +4 ",
        r"scalar +0\.312 \(standard error 0\.047\)",
        r"partial +0\.336 \(standard error 0\.050\)",
    ],
    "two_parameter_logistic": [r"Model +-2658\.805", r"Statistic +11\.9[34]", r"q1 +0\.988 +0\.177 +1\.856"],
    # From poLCA, and from a likelihood written out: see reference/class_tools/.
    "latent_class_analysis": [
        r"3 classes +-7925\.463 +17 +\S+ +15985\.2",
        r"Model +-7878\.260",
        r"G² +20\.263 +8 ",
    ],
    "growth_mixture": [r"Model +-4157\.153", r"treated +-1\.140", r" s +-2\.963"],
    "ordinal_cfa": [
        r"Chi-square +1274\.416 +1526\.107",
        r"Degrees of freedom +34 +34\n",
        r"N1 +1\.000 +0\.764 +0\.608 +0\.437 +0\.420",
    ],
}


@pytest.mark.parametrize("name", sorted(EXAMPLES.keys() | FIGURES.keys()))
def test_example_runs_and_prints_its_figures(name, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.argv", [str(EXAMPLES[name])])

    runpy.run_path(str(EXAMPLES[name]), run_name="__main__")

    output = capsys.readouterr().out
    assert output.strip()
    for figure in FIGURES.get(name, ()):
        assert re.search(figure, output), figure
