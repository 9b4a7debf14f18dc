"""The API page is complete, the tutorial gives what it says, and fits follow the methods page."""

import re
import runpy
import shutil
from pathlib import Path

import docx
import numpy as np
import pandas as pd
import pyreadstat
import pytest
from reference_cases import HS3, load
from scipy import linalg, stats

import semkit

ROOT = Path(__file__).parents[1]
PAGES = {page.name: page.read_text(encoding="utf-8") for page in sorted((ROOT / "docs").glob("*.md"))}
HS = load("holzinger1939")


def test_the_api_page_lists_each_public_name_once():
    modules = {"templates": semkit.templates.__all__, "datasets": ["load", "SOURCES"]}
    public = [f"semkit.{name}" for name in semkit.__all__ if name not in modules]
    for module, names in modules.items():
        public += [f"semkit.{module}.{name}" for name in names if hasattr(getattr(semkit, module), name)]
    public += [f"fit.{name}" for name in dir(semkit.sem("x1 ~ x2", HS)) if not name.startswith("_")]
    public += [f"{name}=" for name in semkit.FitOptions.__annotations__]

    listed = re.findall(r"^\| \[`(.+?)`\]", PAGES["api.md"], re.MULTILINE)

    assert sorted(listed) == sorted(public)


def anchors(text):
    prose = re.sub(r"```.*?```", "", text, flags=re.DOTALL)
    headings = re.findall(r"^#+ (.*)", prose, re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_links_lead_to_headings():
    broken = [
        (name, page, anchor)
        for name, text in PAGES.items()
        for page, anchor in re.findall(r"\]\((\w+\.md)?#(.+?)\)", text)
        if anchor not in anchors(PAGES[page or name])
    ]

    assert broken == []


def test_the_tutorials_file_is_what_its_script_makes(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    runpy.run_path(str(ROOT / "examples" / "make_personality_sav.py"))

    (made, made_facts), (shipped, facts) = (
        pyreadstat.read_sav(folder / "personality.sav", user_missing=True)
        for folder in (tmp_path, ROOT / "examples")
    )

    pd.testing.assert_frame_equal(shipped, made)
    assert facts.variable_value_labels == made_facts.variable_value_labels
    assert (shipped.drop(columns="age") == 9).sum(axis=None) == 36
    data = semkit.read_data(ROOT / "examples" / "personality.sav")
    np.testing.assert_array_equal(data, load("bfi").head(600)[data.columns])


def test_the_tutorial_gives_lavaans_figures_and_its_files(tmp_path, monkeypatch):
    text, scope = PAGES["tutorial.md"], {}
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)

    exec("\n".join(re.findall(r"```python\n(.*?)```", text, re.DOTALL)), scope)

    # lavaan 0.7-2 on bfi[1:600, ], with ordered = TRUE and missing = "pairwise"
    lavaan = {"fit": [269.514, 34, 0.863, 0.119, 0.076], "revised": [203.118, 33, 0.914, 0.095, 0.068]}
    for name, figures in lavaan.items():
        assert scope[name].fit_measures()[scope["measures"]].tolist() == pytest.approx(figures, abs=1e-3)
        assert scope[name].problems == []
        assert f"| `{name}` | {' | '.join(map(str, figures))} |" in text
    difference = semkit.compare(scope["fit"], scope["revised"])["chisq_diff"].iloc[1]
    assert difference == pytest.approx(71.603, abs=1e-3)
    largest = scope["fit"].modification_indices().head(3)
    assert {*largest["lhs"], *largest["rhs"]} == {"N1", "N2", "N4"}
    assert len(docx.Document("tables.docx").tables) >= 2
    assert Path("model.pdf").read_bytes().startswith(b"%PDF")
    assert "Conscientiousness" in Path("report.html").read_text(encoding="utf-8")


def moments_of(matrices):
    """Σ and μ, as the page writes them."""
    parts = {name: matrix.to_numpy() for name, matrix in matrices.items()}
    paths = np.hstack([parts["B"], parts["Gamma"]])
    paths = np.vstack([paths, np.zeros((len(parts["Phi"]), paths.shape[1]))])
    reach = parts["Lambda"] @ np.linalg.inv(np.eye(len(paths)) - paths)
    cov = reach @ linalg.block_diag(parts["Psi"], parts["Phi"]) @ reach.T + parts["Theta"]
    return cov, parts["nu"].ravel() + reach @ np.append(parts["alpha"], parts["kappa"])


def test_the_formulas_of_the_model_and_the_indices():
    fit = semkit.sem(f"{HS3}; speed ~ visual + textual; visual ~ ageyr", HS, meanstructure=True)
    found, data = fit.fit_measures(), HS[fit.matrices()["Lambda"].index]
    (n, p), (sigma, mu) = data.shape, moments_of(fit.matrices())
    s, gap = data.cov(ddof=0).to_numpy(), data.mean().to_numpy() - mu

    ratio = np.linalg.solve(sigma, s)
    t = n * (np.trace(ratio) - np.log(np.linalg.det(ratio)) - p + gap @ np.linalg.solve(sigma, gap))
    t0, df0 = -n * np.log(np.linalg.det(data.corr())), p * (p - 1) / 2
    q = found["npar"]
    df = p * (p + 3) / 2 - 2 - q
    excess, excess0, sd = t - df, t0 - df0, np.sqrt(np.diag(s))
    residuals = np.append(((s - sigma) / np.outer(sd, sd))[np.triu_indices(p)], gap / sd)
    logl = stats.multivariate_normal(mu, sigma).logpdf(data).sum()
    logl -= stats.norm(HS["ageyr"].mean(), HS["ageyr"].std(ddof=0)).logpdf(HS["ageyr"]).sum()
    expected = {
        "chisq": t,
        "df": df,
        "fmin": t / (2 * n),
        "cfi": 1 - excess / excess0,
        "tli": 1 - (excess / df) / (excess0 / df0),
        "pnfi": (1 - t / t0) * df / df0,
        "rfi": 1 - (t / df) / (t0 / df0),
        "ifi": (t0 - t) / (t0 - df),
        "rmsea": np.sqrt(excess / (n * df)),
        "mfi": np.exp(-excess / (2 * n)),
        "ecvi": (t + 2 * q) / n,
        "cn_05": 1 + n * stats.chi2.isf(0.05, df) / t,
        "bic2": -2 * logl + q * np.log((n + 2) / 24),
        "srmr": np.sqrt(np.mean(residuals**2)),
    }

    assert found[list(expected)].to_dict() == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize("estimator", ["MLM", "MLMV", "GLS", "WLS", "ULS", "ULSM", "WLSMV"])
def test_the_formulas_of_weights_errors_and_tests(estimator):
    data, pairs = HS[["x1", "x2", "x3", "x4", "x5"]], np.triu_indices(5)
    fit = semkit.cfa("f =~ x1 + x2 + x3 + x4 + x5", data, estimator=estimator, std_lv=True, ordered=False)
    is_ml, (i, j), table = estimator.startswith("ML"), pairs, fit.estimates().query("se > 0")
    n, df, loadings = len(data) - (not is_ml), 5, table["est"].to_numpy()[:5]
    centred = (data - data.mean()).to_numpy()
    s, sigma = centred.T @ centred / n, fit.implied().cov.to_numpy()

    def normal_gamma(cov):
        return cov[np.ix_(i, i)] * cov[np.ix_(j, j)] + cov[np.ix_(i, j)] * cov[np.ix_(j, i)]

    def residual_weights(w):
        return w - w @ delta @ np.linalg.solve(delta.T @ w @ delta, delta.T @ w)

    unit, e = np.eye(5), (s - sigma)[pairs]
    delta = np.hstack([unit[i] * loadings[j, None] + unit[j] * loadings[i, None], unit[i] * unit[j]])
    gamma = np.cov((centred[:, i] * centred[:, j]).T, ddof=0)
    gamma = normal_gamma(s) if estimator in ("GLS", "ULS") else gamma
    by_estimator = {"GLS": gamma, "WLS": gamma, "WLSMV": np.diag(np.diag(gamma))}
    w = np.linalg.inv(normal_gamma(sigma) if is_ml else by_estimator.get(estimator, np.eye(len(e))))
    bread, u_gamma = np.linalg.inv(delta.T @ w @ delta), residual_weights(w) @ gamma
    errors = np.sqrt(np.diag(bread @ delta.T @ w @ gamma @ w @ delta @ bread) / n)
    found, ratio = fit.fit_measures(), np.linalg.solve(sigma, s)
    t = n * (np.trace(ratio) - np.log(np.linalg.det(ratio)) - 5 if is_ml else e @ w @ e)
    if estimator == "ULS":
        t = n * e @ residual_weights(np.linalg.inv(gamma)) @ e
    expected = {"chisq": t}
    if estimator.endswith("M"):
        expected["chisq_scaled"] = t * df / np.trace(u_gamma)
        expected["rmsea_robust"] = np.sqrt((t - np.trace(u_gamma)) / (n * df))
    if estimator.endswith("MV"):
        expected["chisq_scaled"] = df + (t - np.trace(u_gamma)) / np.sqrt(np.trace(u_gamma @ u_gamma) / df)

    np.testing.assert_allclose(table["se"], errors, rtol=1e-6)
    assert found[list(expected)].to_dict() == pytest.approx(expected, rel=1e-6)
