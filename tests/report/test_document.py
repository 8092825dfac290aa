import html
import re

import matplotlib
import numpy as np
import pandas as pd
import pytest

import countfit as cf
from countfit.report.term_tests import term_tests
from tests import large

pytestmark = pytest.mark.usefixtures("few_draws")


def written(result, path, **options):
    result.report(path, **options)
    return path.read_text("utf-8")


def words(page):
    body = page[page.index("<body>") :]
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", body)).split())


def reproduced(page, folder, monkeypatch, **variables):
    folder.mkdir()
    monkeypatch.chdir(folder)
    exec(html.unescape(re.search(r"<pre><code>(.*)</code></pre>", page, re.DOTALL)[1]), variables)
    (path,) = folder.iterdir()
    return path.read_text("utf-8")


def test_an_analysis_concludes_first_and_its_code_makes_the_same_file(tmp_path, monkeypatch):
    analysis = cf.analyze("t4 ~ hodgkin", cf.datasets.load("hodgkin"))
    page = written(analysis, tmp_path / "t4.html")
    assert re.findall("<h2>(.*)</h2>", page) == ["Conclusion", "Effects", "Comparison", "Checks", "Data", "Methods"]
    assert "Conclusion Use negative binomial regression. What the model says" in words(page)
    assert f"negbin recommended 3 {analysis.best.aic:.1f} {analysis.best.bic:.1f}" in words(page)
    with matplotlib.rc_context({"text.usetex": True, "font.size": 30, "axes.facecolor": "black"}):
        before = dict(matplotlib.rcParams)
        assert reproduced(page, tmp_path / "again", monkeypatch) == page
        assert dict(matplotlib.rcParams) == before


@pytest.mark.usefixtures("unrendered")
def test_the_code_names_the_file_and_every_option(tmp_path, monkeypatch):
    cf.datasets.load("ships").to_csv(tmp_path / "it's.csv", index=False)
    fit = cf.fit("incidents ~ 1", tmp_path / "it's.csv", "quasipoisson", "sqrt", exposure="service", cov="HC1")
    page = written(fit, tmp_path / "ships.html", title='A "title"')
    assert reproduced(page, tmp_path / "again", monkeypatch) == page
    assert "Left out: the rootogram. The quasipoisson family gives only a mean and a variance" in words(page)
    assert "Standard errors are robust (HC1)." in words(page)


@pytest.mark.usefixtures("unrendered")
def test_edited_data_are_not_passed_off_as_the_bundled_ones(tmp_path, monkeypatch):
    data, exposure = cf.datasets.load("aids"), np.arange(1.0, 15)
    data.loc[3, "deaths"] = 30
    page = written(cf.fit("deaths ~ 1", data, exposure=exposure), tmp_path / "aids.html")
    assert "datasets.load" not in page
    assert reproduced(page, tmp_path / "again", monkeypatch, data=data, exposure=exposure) == page
    assert re.search(
        r"Poisson regression, fitted to 14 observations, is flagged by the checks of overall fit", words(page)
    )


@pytest.mark.parametrize(
    ("formula", "family", "said"),
    [
        ("y ~ g", "poisson", "g[T.b] is -inf"),
        ("y ~ factor(day)", "poisson", "leaves nothing that could be checked"),
        ("y ~ day", "negbin", "days in day"),
        ("g ~ 1", "multinomial", "b against a"),
        ("y ~ 1 + (1 | g)", "poisson", "Normal random effects (g:Intercept)"),
    ],
)
@pytest.mark.slow
def test_awkward_fits_get_a_report(tmp_path, formula, family, said):
    data = {"y": [3, 5, 4, 0, 0, 0], "g": list("aaabbb"), "day": pd.date_range("2020", periods=6, freq="100D")}
    assert said in words(written(cf.fit(formula, data, family=family), tmp_path / "out.html"))


@pytest.mark.usefixtures("unrendered")
def test_too_little_variance_shows_its_own_p_value(tmp_path):
    page = words(written(cf.fit("y ~ 1", {"y": [4, 5, 6] * 200}), tmp_path / "out.html"))
    assert "X2/df 0.13 1.0000 <0.0001" in page
    assert "Dispersion flagged Under-dispersed" in page


@pytest.mark.usefixtures("unrendered")
def test_a_significant_test_that_does_no_harm_is_not_called_passed(tmp_path):
    page = words(written(cf.fit("art ~ 1", cf.datasets.load("articles")), tmp_path / "out.html"))
    assert "Dispersion allowed for Overdispersed" in page


@pytest.mark.usefixtures("unrendered")
def test_streamed_rows_get_a_report(tmp_path, streaming):
    pattern = large.write(large.claims(), tmp_path)
    page = written(cf.fit("y ~ x", pattern, exposure="years"), tmp_path / "out.html")
    assert f'data = "{pattern}"' in words(page)
    assert {"the QQ plot", "the rootogram", "the fit by x"} <= set(re.findall('alt="Plot: (.*?)"', page))


def test_a_failure_keeps_the_old_report(tmp_path, monkeypatch):
    path, fit = tmp_path / "out.html", cf.fit("deaths ~ 1", cf.datasets.load("aids"))
    path.write_text("old")
    monkeypatch.setattr("countfit.report.document.usual_checks", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        fit.report(path)
    with pytest.raises(cf.DataError, match="Create its folder"):
        fit.report(tmp_path / "absent" / "out.html")
    assert [each.read_text() for each in tmp_path.iterdir()] == ["old"]


@pytest.mark.usefixtures("unrendered")
def test_a_repair_has_its_evidence_and_its_place_in_the_methods(tmp_path):
    page = written(cf.analyze("art ~ ment", cf.datasets.load("articles"), "negbin"), tmp_path / "out.html")
    assert 'alt="Plot: the curvature in ment"' in page
    assert "Repaired negative binomial regression of art ~ log1p(ment)" in words(page)
    assert "We assumed that the rows are independent. The data gave no means to test that." in words(page)
    assert "We tested the mean for curvature in log1p(ment)." in words(page)


def test_no_test_of_a_whole_term_is_blank():
    data = cf.datasets.load("articles")[::3].reset_index(drop=True)
    data = data.assign(g=np.resize(list("abc"), len(data)), copy=data["kid5"])
    fit = cf.fit("art ~ g + kid5 + copy", data.assign(art=data["art"] * (data["g"] != "c")), cov="HC3")
    (table,) = term_tests(fit._estimate)
    g, kid5, _ = table.section.rows
    assert float(g[1]) == pytest.approx(fit.anova(method="lr").loc["g", "statistic"], abs=0.005)
    assert (g[-1], kid5[-1]) == ("<0.0001", "no test")
    assert re.match("Likelihood-ratio.* no test of kid5", table.section.reading)
