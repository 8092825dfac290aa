import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

import countfit as cf
from tests.checking.examples import counts
from tests.reference import public_data

ROWS = 320


def rows_with(missed, mean=6.0, seed=0):
    """Poisson counts whose log mean has x, and whatever `missed` makes of the table and a generator."""
    rng = np.random.default_rng(seed)
    data = pd.DataFrame({"x": rng.normal(size=ROWS), "z": rng.lognormal(size=ROWS), "week": rng.permutation(ROWS)})
    data["years"] = rng.uniform(0.5, 4, ROWS)
    data["clinic"] = rng.integers(40, size=ROWS).astype(str)
    return data.assign(y=rng.poisson(mean * np.exp(0.3 * data["x"] + missed(data, rng))))


def by_clinic(data, rng):
    return rng.normal(0, 0.4, 40)[data["clinic"].astype(int)]


def by_week(data, rng):
    return lfilter([1], [1, -0.7], rng.normal(0, 0.25, ROWS))[data["week"]]


@pytest.mark.slow
def test_poisson_counts_with_a_missing_square_stay_poisson():
    data = rows_with(lambda d, _: -0.3 * d["x"] ** 2)
    analysis = cf.analyze("y ~ x", data)
    assert (analysis.best.formula, analysis.recommended, analysis.adequate) == ("y ~ s(x)", "poisson", True)
    diagnosed = cf.analyze("y ~ x", data, ["poisson", "negbin"], repair=False)
    assert (diagnosed.best.formula, diagnosed.repairs, diagnosed.adequate) == ("y ~ x", (), False)
    assert diagnosed.conclusion.startswith("No model is adequate: the effect of x is curved.")


@pytest.mark.parametrize(
    ("formula", "missed", "options", "repaired"),
    [
        ("y ~ x + z", lambda d, _: 0.5 * np.log(d["z"]), {}, "y ~ x + log(z)"),
        ("y ~ x", lambda d, _: 0.4 * np.log(d["years"]), {"exposure": "years"}, "y ~ x + log(years)"),
        ("y ~ x + offset(log(years))", lambda *_: 0, {}, "y ~ x + offset(log(years)) + log(years)"),
        ("y ~ x", lambda d, _: -0.3 * d["x"] ** 2, {"absorb": "clinic"}, "y ~ ns(x, df=4)"),
        ("y ~ x", by_clinic, {}, "y ~ x + (1 | clinic)"),
        ("y ~ x", by_week, {}, "y ~ x + ar1(week)"),
        ("y ~ x", lambda d, _: 0.5 * d["z"].clip(upper=2), {}, "y ~ x"),
    ],
)
def test_each_fault_gets_its_repair(formula, missed, options, repaired):
    assert cf.analyze(formula, rows_with(missed), "poisson", **options).best.formula == repaired


def test_errors_are_repaired_where_random_effects_cannot_be_used():
    data = rows_with(by_clinic)
    expected = cf.fit("y ~ x", data, "quasipoisson", cluster="clinic")
    pd.testing.assert_series_equal(cf.analyze("y ~ x", data, "quasipoisson").best.se, expected.se)
    series = rows_with(by_week)
    expected = cf.fit("y ~ x", series, "poisson", cov="HAC", time="week")
    in_order = series.sort_values("week")[["x", "y"]]
    pd.testing.assert_series_equal(cf.analyze("y ~ x", in_order, "poisson").best.se, expected.se)


def test_a_strong_interaction_is_pointed_out_and_not_added():
    analysis = cf.analyze("y ~ x + years", rows_with(lambda d, _: 0.25 * d["x"] * (d["years"] - 2)), "poisson")
    assert (analysis.best.formula, analysis.adequate) == ("y ~ x + years", False)
    assert "the interaction x:years is missing" in analysis.conclusion


def test_an_order_or_labels_made_from_the_response_get_no_repair():
    data = counts(400, 5, 2).sort_values("y")[["x", "y"]]
    labels = {"band": pd.qcut(data["y"], 6).astype(str), "last": (data["y"] % 6).astype(str), "time": np.arange(400)}
    analysis = cf.analyze("y ~ x", data.assign(**labels), "negbin")
    assert (analysis.repairs, analysis.adequate) == ((), True)


def test_a_zero_part_that_bends_the_mean_is_no_curve():
    rng = np.random.default_rng(1)
    x = rng.normal(size=800)
    data = {"x": x, "y": rng.poisson(6 * np.exp(0.3 * x)) * (rng.logistic(size=800) > 2 * x - 1)}
    assert cf.fit("y ~ x", data).specification()["failed"].any()
    assert cf.analyze("y ~ x", data, ["poisson", "zip"]).repairs == ()


def test_the_british_doctors_have_a_curve_and_an_interaction():
    doctors = public_data("boot", "breslow").astype({"age": float})
    analysis = cf.analyze("y ~ smoke + age", doctors, ["poisson", "negbin"], exposure="n")
    assert ([repair.kind for repair in analysis.repairs], analysis.recommended) == (["curvature"], "poisson")
    assert "the interaction smoke:age is missing" in analysis.conclusion
    moved = analysis.repair_effects.loc["smoke + 1", "estimate"]
    assert moved.to_list() == pytest.approx([np.exp(fit.coef["smoke"]) for fit in (analysis.original, analysis.best)])


def test_the_seat_belts_are_a_series_with_a_season():
    belts = public_data("datasets", "Seatbelts")[["DriversKilled", "law"]].assign(month=np.arange(192))
    analysis = cf.analyze("DriversKilled ~ law", belts, "poisson")
    assert analysis.best.formula == "DriversKilled ~ law + ar1(month)"
    assert "peaks again at lag 12" in " ".join(analysis.reasons)


def test_a_surveys_repairs_do_not_depend_on_the_unit_of_its_weights():
    data = rows_with(lambda d, rng: 0.5 * np.log(d["z"]) + by_clinic(d, rng))
    first, second = (cf.analyze("y ~ x + z", data, "poisson", sampling_weights=k * data["years"]) for k in (1, 1e4))
    assert [repair.kind for repair in first.repairs] == ["curvature", "grouping"]
    assert str(first) == str(second)


def test_the_newer_families_are_found():
    rng = np.random.default_rng(0)
    x = rng.normal(size=600)
    mu = 8 * np.exp(0.8 * x)
    linear = rng.negative_binomial(mu / 3, 0.25) * (rng.random(600) > 0.3)
    assert cf.analyze("y ~ x", {"x": x, "y": linear}).best.family in ("zi_negbin1", "hurdle_negbin1")
    amounts = cf.analyze("y ~ x", {"x": x, "y": rng.gamma(2 * rng.poisson(np.sqrt(mu) / 2), np.sqrt(mu))})
    assert (amounts.best.family, amounts.adequate) == ("tweedie", True)


def test_repair_must_be_true_or_false():
    with pytest.raises(cf.OptionError, match="True or False"):
        cf.analyze("y ~ x", counts(), repair="no")


def test_many_rows_can_be_fitted_without_coefficients_as_a_reports_variance_plot_does():
    y = np.random.default_rng(0).poisson(1.0, 100_000)
    assert cf.fit("y ~ 0", {"y": y}, "poisson").pearson_chi2 == pytest.approx(((y - 1) ** 2).sum())
