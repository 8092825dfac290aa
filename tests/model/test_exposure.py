import numpy as np
import pandas as pd
import pytest

import countfit as cf

RNG = np.random.default_rng(3)
DATA = pd.DataFrame({"g": np.tile(list("abc"), 80), "x": RNG.normal(size=240), "t": RNG.uniform(2, 30, 240)})
DATA = DATA.assign(y=RNG.poisson(0.1 * DATA.t * np.exp(0.3 * DATA.x)), log_t=np.log(DATA.t), half=DATA.t / 2, two=2.0)
SPELLINGS = [
    ("+ offset(log(t))", {}),
    ("+ offset(log(half) + log(2))", {}),
    ("+ offset(log(half)) + offset(np.log(two))", {}),
    ("+ offset(log_t)", {}),
    ("", {"offset": "log(t)"}),
    ("", {"offset": DATA.log_t}),
]


@pytest.mark.parametrize(("term", "options"), SPELLINGS)
@pytest.mark.parametrize("family", ["poisson", "zip", "hurdle_poisson"])
def test_an_offset_gives_the_rates_of_its_exposure(term, options, family):
    bar = " | 1" if family != "poisson" else ""
    right = cf.fit(f"y ~ g + x{bar}", DATA, family, exposure="t")
    fit = cf.fit(f"y ~ g + x {term}{bar}", DATA, family, **options)
    new = DATA[["g", "x"]].head(4)
    for result in (
        lambda fit: fit.predict(kind="rate", per=1000),
        lambda fit: fit.predict(new, exposure=7),
        lambda fit: fit.predict(new, kind="rate", exposure=7),
        lambda fit: fit.means("g", per=1000),
        lambda fit: fit.contrasts("g", measure="difference", per=1000),
        lambda fit: fit.effects(per=1000),
        lambda fit: fit.ratio("g", measure="difference", per=1000),
    ):
        pd.testing.assert_frame_equal(result(fit), result(right), rtol=1e-5)


def test_rates_are_events_over_exposure_and_need_no_exposure_in_new_data():
    totals = DATA.groupby("g")[["y", "t"]].sum()
    fit = cf.fit("y ~ g + offset(log(t))", DATA)
    rates = fit.predict({"g": list("abc")}, kind="rate", per=100_000).estimate
    np.testing.assert_allclose(rates, 100_000 * totals.y / totals.t)


def test_a_known_coefficient_stays_in_the_rate():
    fit = cf.fit("y ~ 1 + offset(log(t)) + offset(0.3 * x)", DATA)
    expected = np.exp(fit.coef["Intercept"] + 0.3 * DATA.x)
    np.testing.assert_allclose(fit.predict(kind="rate").estimate, expected)
    np.testing.assert_allclose(fit.predict(DATA[["x"]], kind="rate").estimate, expected)


@pytest.mark.parametrize(("formula", "family"), [("y ~ x | log(t)", "hurdle_negbin"), ("y ~ x", "truncated_poisson")])
def test_a_truncated_rate_is_at_the_rows_own_exposure(formula, family):
    data = DATA if "|" in formula else DATA[DATA.y > 0]
    fit = cf.fit(formula, data, family, exposure="t")
    for per in (1, 1000):
        np.testing.assert_allclose(fit.predict(data, kind="rate", per=per).estimate, per * fit.fitted / data.t)
    typical = fit.predict({"x": [data.x.mean()], "t": [data.t.mean()]}, kind="rate", per=1000)
    np.testing.assert_allclose(fit.means(per=1000)[typical.columns], typical)
    if "|" in formula:
        long = fit.predict({"x": [0], "t": [50]}, kind="rate")
        np.testing.assert_allclose(fit.means(at={"x": 0, "t": 50})[long.columns], long)
    else:
        with pytest.raises(cf.DataError, match="even the rate depends on it"):
            fit.predict({"x": [0]}, kind="rate")


@pytest.mark.parametrize(("offset", "is_noted"), [("t", True), ("t / 3", True), ("log(t)", False), ("log_t", False)])
def test_an_offset_without_its_logarithm_is_noted(offset, is_noted):
    fit = cf.fit(f"y ~ x + offset({offset})", DATA, "negbin")
    assert ("offset" in [note.code for note in fit.notes]) == is_noted


@pytest.mark.parametrize(
    ("formula", "options"),
    [("y ~ offset(log(t))", {"exposure": "t"}), ("y ~ offset(log(t / 12))", {"offset": "log(t)"})],
)
def test_an_exposure_is_not_counted_twice(formula, options):
    table = {"y": [1, 4, 2, 7, 3], "t": [1.0, 3, 2, 6, 4], "effort": [2.0, 1, 1, 3, 1]}
    with pytest.raises(cf.OptionError, match="counts one exposure twice"):
        cf.fit(formula, table, **options)
    product = cf.fit("y ~ offset(log(effort))", table, exposure="t")
    assert product.coef.iloc[0] == pytest.approx(np.log(17 / 29))


@pytest.mark.parametrize("offset", ["log(t)", np.log(DATA.t[:4])])
@pytest.mark.parametrize("family", ["poisson", "zip", "hurdle_poisson"])
def test_a_rate_is_per_unit_of_an_offset_that_is_given_for_new_data(offset, family):
    fit = cf.fit("y ~ x", DATA, family, offset="log(t)")
    rates = fit.predict(DATA[:4], kind="rate", offset=offset)["estimate"]
    np.testing.assert_allclose(rates, (fit.fitted / DATA.t)[:4])


@pytest.mark.parametrize(
    ("name", "term", "text", "values"),
    [("exposure", "log(`exposure=`)", "t", DATA.t), ("offset", "`offset=`", "log(t)", DATA.log_t)],
)
def test_a_term_of_an_input_that_was_given_as_values_follows_it_to_new_data(name, term, text, values):
    fit = cf.fit(f"y ~ x + {term}", DATA, "poisson", **{name: values})
    right = cf.fit("y ~ x + log(t)", DATA, "poisson", **{name: text})
    new = DATA[:4]
    for given in (text, values[:4]):
        for kind in ("mean", "rate", "link"):
            pd.testing.assert_frame_equal(fit.predict(new, kind, **{name: given}), right.predict(new, kind))
        pd.testing.assert_series_equal(fit.score(new, **{name: given}), right.score(new))
    with pytest.raises(cf.DataError, match=f"is in a term, so new data need {name}="):
        fit.predict(new, "rate")


@pytest.mark.parametrize(("formula", "family"), [("I(y > 1) ~ x", "binomial"), ("g ~ x", "multinomial")])
def test_new_data_have_no_exposure_where_the_mean_is_a_probability(formula, family):
    fit = cf.fit(formula, DATA, family)
    for call in (fit.predict, fit.probabilities):
        with pytest.raises(cf.OptionError, match="would multiply"):
            call(DATA, exposure=5)


def test_a_summary_in_the_exposure_of_new_data_is_that_of_the_fit():
    fit = cf.fit("y ~ x", DATA, "poisson", exposure="t / mean(t)")
    np.testing.assert_allclose(fit.predict(DATA[:4], exposure="2 * t / mean(t)")["estimate"], 2 * fit.fitted[:4])
    with pytest.raises(cf.OptionError, match=r"can't compute median\(t\) on new data"):
        fit.predict(DATA[:4], exposure="t / median(t)")
