"""score() and lift(), against their definitions."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, stats
from sklearn import metrics

import countfit as cf
from tests.validation.portfolio import DATA, NEW

FIT = cf.fit("y ~ x + g", DATA, "poisson", exposure="t")


def test_poisson_scores_are_those_of_scipy_and_scikit_learn():
    mu = FIT.predict(NEW)["estimate"]
    y = NEW["y"]
    constant = NEW["t"] * y.sum() / NEW["t"].sum()
    deviance = metrics.mean_poisson_deviance(y, mu)
    order = np.argsort(mu / NEW["t"])
    events, exposure = (np.append(0, each[order].cumsum() / each.sum()) for each in (y, NEW["t"]))
    assert FIT.score(NEW).to_dict() == pytest.approx(
        {
            "log_score": stats.poisson.logpmf(y, mu).mean(),
            "deviance": deviance,
            "d2": 1 - deviance / metrics.mean_poisson_deviance(y, constant),
            "actual_expected": y.sum() / mu.sum(),
            "gini": 1 - 2 * metrics.auc(exposure, events),
            "rmse": metrics.root_mean_squared_error(y, mu),
        }
    )


@pytest.mark.parametrize("family", ["negbin", "zip", "hurdle_negbin", "genpoisson", None])
def test_the_log_score_is_that_of_the_predicted_probabilities(family):
    fit = cf.fit("y ~ x + g", DATA, family, exposure="t")
    chances = fit.probabilities(NEW, up_to=NEW["y"].max()).to_numpy()[np.arange(len(NEW)), NEW["y"]]
    assert fit.score(NEW)["log_score"] == pytest.approx(np.log(chances).mean())


@pytest.mark.parametrize(
    ("formula", "family"), [("cbind(y, 3) ~ x", "binomial"), ("g ~ x", "multinomial"), ("y ~ x", "truncated_poisson")]
)
def test_a_fits_own_rows_score_its_likelihood(formula, family):
    data = DATA[DATA["y"] > 0]
    fit = cf.fit(formula, data, family)
    assert fit.score()["log_score"] == pytest.approx(fit.loglik / fit.nobs)
    pd.testing.assert_series_equal(fit.score(data), fit.score())


def test_an_offset_a_frequency_and_a_saved_model_change_no_score(tmp_path):
    expected = FIT.score(pd.concat([NEW, NEW.head(40)]))
    counted = cf.fit("y ~ x + g + offset(log(t))", DATA.assign(n=1), "poisson", freq="n")
    counted.save(tmp_path / "model.json")
    found = cf.load(tmp_path / "model.json").score(NEW.assign(n=1 + (np.arange(len(NEW)) < 40)))
    pd.testing.assert_series_equal(found, expected)


def test_a_new_group_is_scored_by_its_marginal_probability():
    fit = cf.fit("y ~ x + (1 | g)", DATA, "poisson", correct=False)
    row = {"y": [4], "x": [0.0], "g": ["new"]}
    sd = fit.random_sd.iloc[0]
    chance = integrate.quad(
        lambda u: stats.poisson.pmf(4, np.exp(fit.coef.iloc[0] + u)) * stats.norm.pdf(u, 0, sd), -5, 5
    )
    scores = fit.score(row)
    assert scores["log_score"] == pytest.approx(np.log(chance[0]), 1e-6)
    assert scores["actual_expected"] == pytest.approx(4 / np.exp(fit.coef.iloc[0] + sd**2 / 2), 1e-6)


def test_events_where_none_were_thought_possible_score_minus_infinity_with_the_remedy():
    fit = FIT.update(data=DATA.assign(y=DATA["y"] * (DATA["g"] != "d")))
    with pytest.warns(cf.CountfitWarning, match="ridge"):
        scores = fit.score(NEW)
    assert (scores["log_score"], scores["deviance"]) == (-np.inf, np.inf)


def test_rows_that_are_left_out_or_averaged_are_mentioned():
    with pytest.warns(cf.CountfitWarning, match="1 row with a missing value"):
        found = FIT.score(NEW.assign(x=NEW["x"].mask(NEW.index == 0)))
    pd.testing.assert_series_equal(found, FIT.score(NEW[1:]))
    with pytest.warns(cf.CountfitWarning, match="'g' has a level that the fit never saw"):
        FIT.score(NEW.assign(g="z"))


@pytest.mark.parametrize(
    ("data", "words"),
    [(NEW.drop(columns="y"), "'y'"), (NEW.drop(columns="t"), "exposure"), (NEW.assign(y=-1), "negative")],
)
def test_rows_that_cannot_be_scored_are_refused(data, words):
    with pytest.raises(cf.CountfitError, match=words):
        FIT.score(data)


def test_a_constant_rate_ranks_nothing():
    flat = FIT.update("y ~ 1")
    assert flat.score(NEW)["gini"] == pytest.approx(0, abs=1e-12)
    assert flat.lift(NEW, 3)["observed"].to_numpy() == pytest.approx(NEW["y"].sum() / NEW["t"].sum())


@given(st.integers(1, 200), st.integers(0, 100))
def test_lift_adds_up_and_ignores_the_order_of_the_rows(bins, seed):
    table = FIT.lift(NEW.sample(frac=1, random_state=seed), bins)
    totals = [table["exposure"].sum(), table["exposure"] @ table["observed"], table["exposure"] @ table["predicted"]]
    assert totals == pytest.approx([NEW["t"].sum(), NEW["y"].sum(), FIT.predict(NEW)["estimate"].sum()])
    assert table["predicted"].is_monotonic_increasing
    pd.testing.assert_frame_equal(table, FIT.lift(NEW, bins))


def test_the_lift_chart_draws_the_table():
    lines = FIT.plot.lift(NEW, 4).axes[0].lines
    assert [list(line.get_ydata()) for line in lines] == FIT.lift(NEW, 4)[
        ["predicted", "observed"]
    ].T.to_numpy().tolist()


@pytest.mark.parametrize("power", [None, 1.5])
def test_a_tweedie_total_and_its_weighted_rate_score_alike(power):
    data = DATA.assign(cost=DATA["y"] * np.exp(DATA["x"] ** 2 % 1))
    total = cf.fit("cost ~ x", data, "tweedie", exposure="t", power=power).score(data)
    rate = cf.fit("I(cost / t) ~ x", data, "tweedie", weights="t", power=power).score(data)
    # A density is divided by the exposure that its amount is multiplied by.
    rate["log_score"] -= np.log(data["t"][data["cost"] > 0]).sum() / len(data)
    pd.testing.assert_series_equal(total, rate)


def test_ranges_have_a_log_score_and_no_events():
    data = DATA.assign(low=DATA["y"].clip(upper=4), high=DATA["y"].mask(DATA["y"] >= 4))
    fit = cf.fit("between(low, high) ~ x + g", data, "negbin")
    assert fit.score(data).dropna().to_dict() == {"log_score": pytest.approx(fit.loglik / fit.nobs)}
    assert fit.rating_table()["events"].isna().all()
    with pytest.raises(cf.DataError, match="range"):
        fit.lift()


def test_a_gamma_weight_is_a_precision():
    fit = cf.fit("I(y + 1) ~ x", DATA, "gamma", "log", weights="t")
    shape = DATA["t"] / fit.scale
    assert fit.score()["log_score"] == pytest.approx(
        stats.gamma.logpdf(DATA["y"] + 1, shape, scale=fit.fitted / shape).mean()
    )


def test_a_tweedie_with_an_estimated_power_has_the_deviance_of_that_power():
    rng = np.random.default_rng(0)
    data = DATA.assign(cost=rng.gamma(DATA["y"], 2.0))
    fit = cf.fit("cost ~ x", data, "tweedie")
    power = fit.dispersion.loc["power", "estimate"]
    score = fit.score(data)
    assert score["deviance"] == pytest.approx(metrics.mean_tweedie_deviance(data["cost"], fit.fitted, power=power))
    assert score["d2"] == pytest.approx(metrics.d2_tweedie_score(data["cost"], fit.fitted, power=power))


def test_dates_may_be_served_as_iso_text():
    data = DATA.assign(day=pd.Timestamp("2020-01-01") + pd.to_timedelta(np.arange(len(DATA)) % 90, "D"))
    texts = ["2020-02-03", None, "2020-03-01T12:00:00"]
    for zone in (None, "Asia/Tokyo"):
        fit = cf.fit("y ~ day", data.assign(day=data["day"].dt.tz_localize(zone)), "poisson")
        expected = fit.predict({"day": pd.to_datetime(texts, format="ISO8601")})["estimate"].to_numpy()
        served = fit.predict([{"day": text} for text in texts], level=None)["estimate"].to_numpy()
        assert served == pytest.approx(expected, nan_ok=True)
    assert fit.predict({"day": "2020-03-01T03:00:00Z"}, level=None).iloc[0, 0] == pytest.approx(expected[2])
    for unclear in ("03/02/2020", "2020-13-01"):
        with pytest.raises(cf.DataError, match="day"):
            fit.predict({"day": unclear})


def test_refusals_name_remedies_that_work():
    with pytest.raises(cf.DataError, match=r"add include\.lowest = TRUE"):
        cf.fit("y ~ cut(x, quantile(x, c(0, 0.5, 1)))", DATA, "poisson")
    with pytest.raises(cf.DataError, match="over= lacks 't'"):
        FIT.means("g", over=NEW.drop(columns="t"))


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_infinite_predictions_fill_the_last_bins():
    # The positive counts rise without end in x, and the last four rows lie beyond them.
    rows = pd.DataFrame({"x": [0, 0, 0, 0, 1, 1, 2, 2, 2, 2], "y": [1, 1, 1, 0, 2, 3, 0, 0, 0, 0]})
    fit = cf.fit("y ~ x | 1", rows, "hurdle_poisson")
    lift = fit.lift(bins=5)
    assert lift["predicted"].to_numpy() == pytest.approx([0.5, 0.5, 1.25, np.inf, np.inf])
    assert lift["observed"].to_numpy() == pytest.approx([0.75, 0.75, 2.5, 0, 0])
    assert fit.plot.residuals().axes
