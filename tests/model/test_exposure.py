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
