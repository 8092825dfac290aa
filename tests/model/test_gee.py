"""GEE: against geepack, against its own definition with whole matrices, and with the rest of a fit's methods."""

import json

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.linalg import block_diag

import countfit as cf
from countfit.cli import main
from tests.reference import from_r, public_data

KINDS = ["independence", "exchangeable", "ar1", "unstructured"]
FORMULA = "y ~ lbase + trt + V4"


@pytest.fixture(scope="module")
def epil():
    return public_data("MASS", "epil")


@pytest.fixture(scope="module")
def fit(epil):
    return cf.fit(FORMULA, epil, "poisson", cluster="subject", correlation="ar1", time="period")


def visits(seed, clusters=25):
    """Clusters that each lack some of five visits, with their rows in no order."""
    rng = np.random.default_rng(seed)
    g, t = np.divmod(np.arange(5 * clusters), 5)
    x = rng.normal(size=len(g))
    y = rng.poisson(np.exp(1 + 0.3 * x + rng.normal(0, 0.3, clusters)[g]))
    return pd.DataFrame({"y": y, "x": x, "g": g, "t": t}).sample(frac=0.8, random_state=seed)


def by_definition(fit, rows, kind):
    """Each cluster's score and information, from its whole working covariance."""
    for _, own in rows.groupby("g"):
        mu = fit.fitted[own.index].to_numpy()
        gaps = np.abs(np.subtract.outer(*[own["t"].to_numpy()] * 2))
        correlation = fit.correlation ** (gaps if kind == "ar1" else np.sign(gaps))
        deviations = np.sqrt(mu + (fit.alpha or 0.0) * mu**2)
        slopes = mu[:, None] * np.c_[np.ones(len(own)), own["x"]]
        weighted = np.linalg.solve(correlation * np.outer(deviations, deviations), slopes).T
        yield weighted @ (own["y"].to_numpy() - mu), weighted @ slopes


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("family", ["poisson", "binomial", "gaussian"])
def test_against_geepack(epil, family, kind):
    options = {"correlation": kind, "correct": False}
    if family == "binomial":
        rows = public_data("geepack", "respiratory")
        fit = cf.fit("outcome ~ baseline + treat + age", rows, family, cluster="center:id", time="visit", **options)
    else:
        formula = FORMULA if family == "poisson" else "sqrt(y) ~ lbase + trt + V4"
        fit = cf.fit(formula, epil.sample(frac=1, random_state=0), family, cluster="subject", time="period", **options)
    expected = from_r("gee")[family][kind]
    assert_allclose(fit.coef, expected["coef"], rtol=1e-4)
    assert_allclose(fit.se, expected["se"], rtol=1e-5)
    assert_allclose([fit.scale, fit.qic], [expected["scale"], expected["qic"]], rtol=1e-5)
    found = fit.correlation.to_numpy()[np.triu_indices(4, 1)] if kind == "unstructured" else fit.correlation
    assert_allclose(found, expected["correlation"] or 0.0, rtol=1e-5)
    assert fit.aic is None
    assert np.isinf(fit.df_test).all()


@settings(max_examples=6)
@given(st.integers(0, 1000), st.sampled_from(["exchangeable", "ar1"]), st.sampled_from(["poisson", "negbin"]))
def test_the_equations_and_sandwiches_are_those_of_whole_matrices(seed, kind, family):
    rows = visits(seed)
    fit = cf.fit("y ~ x", rows, family, cluster="g", time="t", correlation=kind, correct=False)
    scores, informations = map(np.array, zip(*by_definition(fit, rows, kind), strict=True))
    total = informations.sum(axis=0)
    assert_allclose(np.linalg.solve(total, scores.sum(axis=0)), 0, atol=1e-6)
    moves = np.linalg.solve(total, scores.T)
    assert_allclose(fit.se, np.linalg.norm(moves, axis=1), rtol=1e-5)
    if family == "poisson":
        # Mancl and DeRouen's correction is one step from the estimates without each cluster.
        moves = np.linalg.solve(total - informations, scores[..., None])[..., 0]
        assert_allclose(fit.update(cov="CR3").se, np.linalg.norm(moves, axis=0), rtol=1e-5)


def test_few_clusters_get_the_jackknife():
    fit = cf.fit("y ~ x", visits(1, clusters=8), "poisson", cluster="g", correlation="exchangeable")
    assert [note.code for note in fit.corrections] == ["jackknife"]
    assert_allclose(fit.se, fit.update(cov="CR3", correct=False).se)
    assert (fit.df_test <= 7).all()


def test_an_unstructured_correlation_from_few_clusters_widens_the_errors_or_is_refused():
    g, t = np.divmod(np.arange(400), 4)
    data = pd.DataFrame({"g": g, "t": t, "y": np.random.default_rng(1).normal(size=400)})
    many = cf.fit("y ~ 1", data, "gaussian", cluster="g", time="t", correlation="unstructured", cov="CR3")
    assert not many.corrections
    errors = [many.update(subset="g < 25", correct=each).table()["std_error"].iloc[0] for each in (True, False)]
    assert errors[0] == pytest.approx(errors[1] / (1 - 3 / 25))
    with pytest.raises(cf.DataError, match="9 clusters are too few"):
        many.update(subset="g < 9")


def test_an_arm_without_events_leaves_the_other_arms_fit(epil, fit):
    is_placebo = epil["trt"] == "placebo"
    whole = fit.update("y ~ trt", data=epil.assign(y=epil["y"] * is_placebo), correct=False)
    alone = fit.update("y ~ 1", data=epil[is_placebo], correct=False)
    assert_allclose(whole.coef, [alone.coef.iloc[0], -np.inf], rtol=1e-6)
    assert whole.correlation == pytest.approx(alone.correlation, rel=1e-5)
    assert "Clusters 59" in " ".join(str(whole).split())


def test_dates_count_in_their_own_step(epil, fit):
    dated = fit.update(data=epil.assign(period=pd.Timestamp("2020-01-01") + pd.to_timedelta(14 * epil["period"], "D")))
    assert dated.correlation == pytest.approx(fit.correlation)
    assert "at a gap of 14 days" in str(dated)


def test_a_repeated_time_is_named(epil, fit):
    with pytest.raises(cf.DataError, match="'subject' 2 has 'period' 2 more than once, in rows 5, 236"):
        fit.update(data=pd.concat([epil, epil[5:6]], ignore_index=True))


@pytest.mark.parametrize("correct", [True, False])
def test_an_impossible_correlation_is_named(correct):
    rows = {"y": [*[1, 9] * 40, 5, 5, 5], "g": [*np.arange(80) // 2, 40, 40, 40]}
    with pytest.raises(cf.DataError, match=r"isn't positive definite for 'g' 40 \(rows 80, 81, 82\)"):
        cf.fit("y ~ 1", rows, "poisson", cluster="g", correlation="exchangeable", correct=correct)


def test_a_correlation_below_its_bound_by_chance_is_taken_as_zero():
    rows = {"y": [*[3, 7] * 11, 5, 6], "g": np.repeat(np.arange(6), [8, 4, 4, 4, 2, 2])}
    fit = cf.fit("y ~ 1", rows, "poisson", cluster="g", correlation="exchangeable")
    assert fit.correlation == 0
    assert np.exp(fit.coef.iloc[0]) == pytest.approx(np.mean(rows["y"]))
    assert "zero_correlation" in [note.code for note in fit.notes]
    with pytest.raises(cf.DataError, match="positive definite"):
        fit.update(correct=False)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda fit: fit.update(cluster=None), "Name their column in cluster="),
        (lambda fit: fit.update(time=None), "needs time="),
        (lambda fit: fit.update(cluster=["subject", "age"]), "outermost as cluster="),
        (lambda fit: fit.update(family="zip"), "models only the mean"),
        (lambda fit: fit.update(freq="period"), "repeat the rows"),
        (lambda fit: fit.update(". ~ . + (1 | subject)"), "for a GEE, take them out"),
        (lambda fit: fit.test("trt", method="lr"), 'Use method="wald"'),
        (lambda fit: fit.simulate(), "Fit a full model"),
        (lambda fit: fit.predict_interval(), "Fit a full model"),
        (lambda fit: fit.probabilities(), "Fit a full model"),
        (lambda fit: fit.overdispersion(), "GEE"),
        (lambda fit: fit.bootstrap(20, kind="parametric"), 'kind="cluster"'),
    ],
)
def test_what_a_gee_lacks_is_refused(fit, call, message):
    with pytest.raises(cf.OptionError, match=message):
        call(fit)


def test_a_large_file_gives_the_same_fit(epil, fit, streaming, tmp_path):
    epil.to_csv(tmp_path / "epil.csv", index=False)
    assert_allclose(fit.update(data=tmp_path / "epil.csv").se, fit.se)


def test_compare_has_walds_test_and_qic(fit):
    table = cf.compare(fit.update("y ~ lbase"), fit)
    assert table["p_value"].iloc[1] == pytest.approx(fit.test(["trt", "V4"]).p_value)
    assert table["qic"].iloc[1] == fit.qic


def test_the_totals_in_bins_find_a_wrong_mean_and_pass_a_right_one():
    rows = visits(0, clusters=80)
    rows["y"] = np.random.default_rng(0).poisson(np.exp(1 + 0.3 * np.abs(rows["x"])) * (0.5 + rows["g"] % 2))
    wrong = cf.fit("y ~ x", rows, "poisson", cluster="g", correlation="exchangeable")
    assert wrong.gof(by="x").loc["pearson", "p_value"] <= 0.01
    assert wrong.update("y ~ abs(x)").gof(by="x").loc["pearson", "p_value"] > 0.05


@pytest.mark.parametrize("kind", ["ar1", "unstructured"])
def test_a_saved_gee_is_the_same(epil, fit, kind, tmp_path):
    fit = fit.update(correlation=kind)
    fit.save(tmp_path / "gee.json")
    loaded = cf.load(tmp_path / "gee.json")
    assert str(loaded) == str(fit)
    assert_allclose(loaded.correlation, fit.correlation)
    assert_allclose(loaded.predict(epil), fit.predict(epil))


@pytest.mark.usefixtures("few_draws", "unrendered")
def test_the_report_and_the_command_line_name_the_correlation(epil, fit, tmp_path):
    fit.report(tmp_path / "gee.html")
    assert "generalized estimating equations, with an ar1 working" in (tmp_path / "gee.html").read_text("utf-8")
    assert "ar1, 0.5" in str(cf.side_by_side(fit))
    epil.to_csv(path := tmp_path / "epil.csv", index=False)
    flags = ["--cluster", "subject", "--correlation", "ar1", "--time", "period", "--json"]
    printed = json.loads(CliRunner().invoke(main, ["fit", str(path), FORMULA, *flags]).stdout)
    assert_allclose([printed["correlation"], printed["qic"]], [fit.correlation, fit.qic])


@pytest.mark.parametrize("cov", ["CR2", "CR3"])
def test_adjusted_clusters_against_sandwich(epil, cov):
    fit = cf.fit("y ~ lbase + trt", epil, "poisson", cluster="subject", cov=cov, correct=False)
    assert_allclose(fit.se, from_r("gee")[cov], rtol=1e-6)


def test_cr2_takes_the_symmetric_root_where_the_weights_vary():
    rows = visits(3).sort_values("g")
    fit = cf.fit("y ~ x", rows, "poisson", cluster="g", cov="CR2", correct=False)
    columns = np.sqrt(fit.fitted.to_numpy())[:, None] * np.c_[np.ones(len(rows)), rows["x"]]
    spread = np.linalg.pinv(columns)
    members = pd.get_dummies(rows["g"]).to_numpy()
    values, vectors = np.linalg.eigh(block_diag(*(columns[own] @ spread[:, own] for own in members.T)))
    adjusted = vectors / np.sqrt(1 - values) @ vectors.T @ fit.residuals("pearson").to_numpy()
    assert_allclose(fit.se, np.linalg.norm(spread * adjusted @ members, axis=1), rtol=1e-6)


def test_three_clusterings_against_sandwich(epil):
    fit = cf.fit("y ~ lbase + trt", epil, "poisson", cluster=["base", "age", "period"], correct=False)
    assert_allclose(fit.se, from_r("gee")["three_way"], rtol=1e-6)
