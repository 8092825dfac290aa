import numpy as np
import pandas as pd
import polars as pl
import pytest

import countfit as cf
from tests.reference import public_data

CRABS = cf.datasets.load("crabs")


@pytest.mark.parametrize(
    ("options", "mentions"),
    [
        ({"family": "poison"}, "Did you mean 'poisson'"),
        ({"link": "logit"}, "For the poisson family.*Choose from: log, identity"),
        ({"exposures": "width"}, "Did you mean 'exposure'"),
        ({"theta": 2}, "only in negbin"),
        ({"family": "negbin", "theta": -1}, "positive number"),
        ({"family": "negbin", "theta": 1, "dispersion": "~ dark"}, "theta is fixed"),
        ({"zero_link": "probit"}, "no zero part"),
        ({"scale": 0}, "positive number"),
        ({"family": "zip", "scale": "deviance"}, "no deviance"),
        ({"family": "binomial", "exposure": "width"}, "cloglog"),
    ],
)
def test_options_without_a_meaning_are_refused(options, mentions):
    with pytest.raises(cf.OptionError, match=mentions):
        cf.fit("satellites ~ width", CRABS, **options)


def test_update_keeps_what_isnt_changed():
    fit = cf.fit("satellites ~ width | dark", CRABS, "zinb", exposure="width", zero_link="probit")
    want = cf.fit("satellites ~ width + dark | dark", CRABS.head(99), "zip", exposure="width", zero_link="probit")
    pd.testing.assert_frame_equal(fit.update(". ~ . + dark", CRABS.head(99), family="zip").table(), want.table())
    assert fit.update("satellites ~ width", family="poisson").family == "poisson"


def test_a_dot_leaves_out_the_columns_that_options_name():
    assert cf.fit("satellites ~ .", CRABS, exposure="width").coef.index.to_list() == ["Intercept", "dark", "good_spine"]


def test_one_sided_tables():
    fit = cf.fit("satellites ~ dark", CRABS)
    two_sided, less = fit.table(level=0.9).loc["dark"], fit.table(alternative="less").loc["dark"]
    assert (less.p_value, less.conf_low, less.conf_high) == pytest.approx(
        (two_sided.p_value / 2, -float("inf"), two_sided.conf_high)
    )


@pytest.mark.parametrize("rows", [CRABS.sample(frac=1, random_state=0), CRABS[CRABS.width > 25]])
def test_a_series_stays_with_its_rows_when_the_data_have_no_index(rows):
    want, matrix = cf.fit("satellites ~ dark", rows, exposure="width"), np.c_[np.ones(len(rows)), rows.dark]
    plain = {name: rows[name].to_numpy() for name in ("satellites", "dark")}
    fits = [cf.fit("satellites ~ dark", data, exposure=rows.width) for data in (plain, pl.DataFrame(plain))]
    fits += [cf.fit_arrays(matrix, y, exposure=rows.width) for y in (plain["satellites"], rows.satellites)]
    for fit in fits:
        np.testing.assert_allclose(fit.fitted, want.fitted)
    np.testing.assert_allclose(fits[-1].predict(matrix, exposure=rows.width)["estimate"], want.fitted)
    # Once y labels the rows, the exposure is aligned to them.
    pd.testing.assert_series_equal(cf.fit_arrays(matrix, rows.satellites, exposure=CRABS.width).fitted, want.fitted)


def test_successes_and_failures_are_aligned_to_a_labelled_matrix():
    trials = pd.DataFrame({"successes": CRABS.satellites, "failures": 20 - CRABS.satellites})
    want = cf.fit("cbind(satellites, 20 - satellites) ~ 0 + width", CRABS, "binomial").coef
    pd.testing.assert_series_equal(cf.fit_arrays(CRABS[["width"]], trials[::-1], "binomial").coef, want)


def test_a_labelled_response_of_another_length_is_refused():
    with pytest.raises(cf.DataError, match="have 5 rows"):
        cf.fit_arrays(np.ones((5, 1)), CRABS.satellites)


def test_a_family_without_a_zero_part_drops_the_old_one():
    fit = cf.fit("satellites ~ width | dark", CRABS, "zinb")
    assert fit.update(family="negbin").loglik == cf.fit("satellites ~ width", CRABS, "negbin").loglik
    assert fit.update(". ~ . + dark", family="poisson").formula == "satellites ~ width + dark"
    with pytest.raises(cf.FormulaError, match="no zero part"):
        fit.update(". ~ . | width", family="negbin")


@pytest.mark.parametrize(
    ("terms", "options", "remedy"),
    [
        ("splines::ns(x, 2)", {}, "without a prefix"),
        ("C(g, contr.sum)", {}, r"anova\(type=3\)"),
        ("C(g, Sum)", {}, r"anova\(type=3\)"),
        ("cut(x, c(0, 9), dig.lab = 5)", {}, "'dig.lab'"),
        ("ns(written, 2)", {}, "to_datetime"),
        ("I(day > '6/1/2024')", {}, "2024-01-31"),
        ("x", {"family": "negbin", "dispersion": "g"}, "one-sided"),
    ],
)
def test_habits_from_elsewhere_get_a_remedy(terms, options, remedy):
    written = [f"2024-0{month}-01" for month in range(1, 7)]
    data = {"y": [3, 40, 9, 200, 0, 70], "x": np.arange(1, 7), "g": list("aaabbb"), "written": written}
    data |= {"day": np.array(written, "datetime64[s]")}
    with pytest.raises(cf.CountfitError, match=remedy):
        cf.fit(f"y ~ {terms}", data, **options)


def test_an_offset_without_its_logarithm_is_suspected():
    with pytest.raises(cf.ConvergenceError, match="give it as exposure="):
        cf.fit("Claims ~ Age", public_data("MASS", "Insurance"), offset="Holders")


@pytest.mark.parametrize(("terms", "shared"), [("Intercept", "Intercept"), ("zero * width | width", "zero:width")])
def test_two_coefficients_cannot_share_a_name(terms, shared):
    with pytest.raises(cf.FormulaError, match=f"would be called '{shared}'"):
        cf.fit(f"satellites ~ {terms}", CRABS.assign(Intercept=1, zero=CRABS.index % 2), "zip")
