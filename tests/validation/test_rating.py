"""rating_table()."""

import numpy as np
import pandas as pd
import pytest

import countfit as cf
from tests.validation.portfolio import DATA, NEW


@pytest.mark.parametrize("options", [{}, {"penalty": "ridge", "strength": 0.05}])
def test_the_relativities_multiply_to_the_predicted_rate(options):
    fit = cf.fit("y ~ g * h + x + factor(year)", DATA, "negbin", exposure="t", **options)
    table = fit.rating_table()
    relativity = table["relativity"].to_dict()
    rates = [
        relativity["g", row.g] * relativity["h", row.h] * relativity["g:h", f"{row.g}:{row.h}"]
        * relativity["year", row.year] * relativity["x", "per unit"] ** row.x
        for row in NEW.itertuples()
    ]  # fmt: skip
    assert table["base_rate"].iloc[0] * np.array(rates) == pytest.approx(fit.predict(NEW, "rate")["estimate"])


def test_the_totals_and_intervals_are_the_fits_and_survive_saving(tmp_path):
    fit = cf.fit("y ~ g * h + offset(log(t))", DATA, cluster="year")
    table = fit.rating_table(0.9)
    assert table.loc["g"][["exposure", "events"]].to_numpy() == pytest.approx(
        DATA.groupby("g")[["t", "y"]].sum().to_numpy()
    )
    assert table.loc[("g:h", "c:v"), "events"] == DATA.query("g == 'c' and h == 'v'")["y"].sum()
    ends = ["conf_low", "conf_high"]
    assert table.loc[("g", "c"), ends].tolist() == pytest.approx(fit.table(0.9, exp=True).loc["g[T.c]", ends].tolist())
    fit.save(tmp_path / "model.json")
    pd.testing.assert_frame_equal(cf.load(tmp_path / "model.json").rating_table(0.9), table)


def test_a_term_without_levels_is_named_as_left_out():
    with pytest.warns(cf.CountfitWarning, match=r"leaves out ns\(x, 3\)"):
        table = cf.fit("y ~ g + ns(x, 3)", DATA).rating_table()
    assert list(table.loc["g"].index) == list("abcd")


@pytest.mark.parametrize(
    ("formula", "family", "words"),
    [
        ("I(y > 0) ~ g", "binomial", "log link"),
        ("y ~ g | g", "zip", "zero part"),
        ("y ~ g", "hurdle_poisson", "no product"),
    ],
)
def test_a_mean_that_is_no_product_is_refused(formula, family, words):
    with pytest.raises(cf.OptionError, match=words):
        cf.fit(formula, DATA, family).rating_table()


@pytest.mark.parametrize("term", ["urban", "I(x > 0)"])
def test_a_logical_variable_is_rated_as_its_factor_is(term):
    data = DATA.assign(urban=DATA["x"] > 0, late=1 * (DATA["year"] > 2002))
    table, expected = (
        cf.fit(f"y ~ factor(late) + g * {each} + t", data, "poisson", exposure="t").rating_table()
        for each in (term, "factor(urban)")
    )
    np.testing.assert_allclose(table, expected, rtol=1e-6)
    assert list(table.loc[term].index) == ["False", "True"]
    assert list(table.loc["late"].index) == [0, 1]
    assert table.loc[(term, "True"), "events"] == data["y"][data["urban"]].sum()
