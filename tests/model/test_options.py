import pandas as pd
import pytest

import countfit as cf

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
