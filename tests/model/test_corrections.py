"""The robust and jackknife corrections, against the formulas with whole hat matrices and against closed forms."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import countfit as cf
from countfit.model.covariance import cluster_information


def codes(fit):
    return [note.code for note in fit.corrections]


def trial(sizes, treated, seed=0):
    rng = np.random.default_rng(seed)
    g = np.repeat(np.arange(len(sizes)), sizes)
    table = pd.DataFrame({"g": g, "law": 1.0 * (g < treated), "x": rng.normal(3, 1, len(g))})
    return table.assign(y=rng.poisson(3 * np.exp(0.2 * table.x) * rng.gamma(10, 0.1, len(sizes))[g]))


def by_hat_matrix(columns, y, mu, clusters):
    """CR3's covariance and each coefficient's Satterthwaite df for a Poisson fit."""
    weighted = columns * np.sqrt(mu)[:, None]
    bread = np.linalg.inv(weighted.T @ weighted)
    residual_maker = np.eye(len(y)) - weighted @ bread @ weighted.T
    forms = []
    for cluster in np.unique(clusters):
        own = clusters == cluster
        adjusted = bread @ weighted[own].T @ np.linalg.pinv(residual_maker[np.ix_(own, own)], 1e-9, hermitian=True)
        forms.append(adjusted @ residual_maker[own])
    forms = np.array(forms)
    moves = forms @ ((y - mu) / np.sqrt(mu))
    between = np.einsum("gpn,hpn->pgh", forms, forms)
    return moves.T @ moves, np.einsum("pgg->p", between) ** 2 / (between**2).sum(axis=(1, 2))


@pytest.mark.parametrize("route", [{}, {"FEW_TO_FACTOR": 0}])
def test_cr3_and_its_df(route, monkeypatch):
    for name, value in route.items():
        monkeypatch.setattr(cluster_information, name, value)
    data = trial([1, 2, 3, 9, 14, 5, 2, 30, 4, 3], 4)
    fit = cf.fit("y ~ law + x", data, "poisson", cluster="g")
    columns = np.column_stack([np.ones(len(data)), data.law, data.x])
    covariance, df = by_hat_matrix(columns, data.y.to_numpy(), fit.fitted.to_numpy(), data.g.to_numpy())
    assert codes(fit) == ["jackknife"]
    np.testing.assert_allclose(fit.vcov, covariance, 1e-5)
    np.testing.assert_allclose(fit.df_test, df, 1e-6)
    assert fit.table().conf_high.tolist() == pytest.approx((fit.coef + stats.t.ppf(0.975, df) * fit.se).tolist())


def test_a_named_sandwich_keeps_its_errors_and_gets_the_df():
    data = trial([1] * 60, 3)
    fit = cf.fit("y ~ law + x", data, "poisson", cov="HC1")
    columns = np.column_stack([np.ones(60), data.law, data.x])
    df = by_hat_matrix(columns, data.y.to_numpy(), fit.fitted.to_numpy(), np.arange(60))[1]
    assert fit.se.tolist() == fit.update(correct=False).se.tolist()
    np.testing.assert_allclose(fit.df_test, df, 0.02)


def test_a_frequency_counts_as_that_many_rows():
    data = trial([1] * 30, 2).assign(n=np.arange(30) % 3 + 1)
    counted = cf.fit("y ~ law", data, "poisson", cov="HC3", freq="n")
    repeated = cf.fit("y ~ law", data.loc[data.index.repeat(data.n)], "poisson", cov="HC3")
    assert counted.df_test["law"] == pytest.approx(repeated.df_test["law"], rel=1e-3)
    assert counted.df_test["law"] < 3


def test_large_designs_leave_out_only_what_is_negligible(monkeypatch):
    data = trial([2] * 1500, 3)
    exact = cf.fit("y ~ law + x", data, "poisson", cluster="g").table()
    monkeypatch.setattr(cluster_information, "SMALL_DESIGN", 0)
    np.testing.assert_allclose(
        cf.fit("y ~ law + x", data, "poisson", cluster="g").table().conf_low, exact.conf_low, 2e-3
    )


@pytest.mark.parametrize("rows", [20, 1_000])
def test_many_equal_clusters_keep_the_textbooks_numbers(rows):
    fit = cf.fit("y ~ law + x", trial([rows] * 60, 30), "poisson", cluster="g")
    assert fit.corrections == ()
    pd.testing.assert_frame_equal(fit.table(), fit.update(correct=False).table())


def test_a_rare_treatment_is_found_in_large_data():
    fit = cf.fit("y ~ law + x", trial([3] * 20_000, 2), "poisson", cluster="g")
    assert fit.df_test["law"] == pytest.approx(1, abs=0.05)


@pytest.mark.parametrize("absorbed", [False, True])
def test_a_law_in_one_state_has_no_error(absorbed, tmp_path):
    data = trial([6] * 15, 1).assign(year=np.arange(90) % 6)
    data["law"] *= data.year > 2
    formula, options = ("y ~ law + x", {"absorb": ["g", "year"]}) if absorbed else ("y ~ law + x + factor(year)", {})
    fit = cf.fit(formula, data, "poisson", cluster="g", **options)
    fit.save(tmp_path / "model.json")
    for model in (fit, cf.load(tmp_path / "model.json")):
        assert np.isnan(model.table().loc["law", ["std_error", "p_value", "conf_low"]]).all()
        assert model.se["x"] > 0
        assert "no standard error for law" in model.corrections[0].message
        assert model.predict(data[:6]).std_error.isna().tolist() == [False] * 3 + [True] * 3


def test_a_prediction_takes_the_least_df_of_its_coefficients(tmp_path):
    fit = cf.fit("y ~ law + x", trial([8] * 20, 3), "poisson", cluster="g")
    fit.save(tmp_path / "model.json")
    new = pd.DataFrame({"law": [0.0, 1.0], "x": 2.0})
    df = [fit.df_test[["Intercept", "x"]].min(), fit.df_test.min()]
    for model in (fit, cf.load(tmp_path / "model.json")):
        link = model.predict(new, kind="link")
        assert ((link.conf_high - link.estimate) / link.std_error).tolist() == pytest.approx(stats.t.ppf(0.975, df))


@pytest.mark.parametrize(("formula", "family"), [("y ~ law | 1", "zinb"), ("y ~ law + (1 | g)", "poisson")])
def test_two_treated_clusters_give_one_df_in_any_model(formula, family):
    data = trial([30] * 24, 2)
    data.loc[::5, "y"] = 0
    fit = cf.fit(formula, data, family, cluster="g")
    assert fit.df_test["law"] == pytest.approx(1.1, abs=0.15)
    assert fit.se["law"] > fit.update(correct=False).se["law"]


def test_overdispersion_gives_robust_errors_unless_the_family_is_named(tmp_path):
    crabs = cf.datasets.load("crabs")
    fit = cf.fit("satellites ~ width", crabs)
    assert codes(fit) == ["robust"]
    assert "overdispersion" not in [note.code for note in fit.notes]
    assert fit.se.tolist() == cf.fit("satellites ~ width", crabs, "poisson", cov="HC3", correct=False).se.tolist()
    for textbook in (fit.update(family="poisson"), fit.update(correct=False)):
        assert textbook.corrections == ()
        assert textbook.se["width"] == pytest.approx(0.01997, abs=1e-5)
    fit.save(tmp_path / "model.json")
    for loaded in (cf.load(tmp_path / "model.json"), cf.load(tmp_path / "model.json", data=crabs)):
        assert str(loaded) == str(fit)


def test_errors_of_amounts_do_not_depend_on_their_unit():
    data = trial([5] * 30, 15)
    small, large = (cf.fit("y ~ x", data.assign(y=data.y * unit), absorb="g") for unit in (0.013, 130.7))
    assert "clustered by g" in small.corrections[0].message
    assert small.se["x"] == pytest.approx(large.se["x"])


def test_errors_do_not_depend_on_the_unit_of_weights_that_are_no_precisions():
    data = trial([5] * 30, 15).assign(w=np.linspace(1, 3, 150))
    small, large = (cf.fit("y ~ x", data, "negbin", weights=data.w * unit) for unit in (1, 900))
    assert codes(small) == ["robust"]
    assert small.se.tolist() == pytest.approx(large.se.tolist(), rel=1e-5)
