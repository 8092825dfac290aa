import numpy as np
import pandas as pd
import pytest

import countfit as cf
from countfit.model.many import correcting, models

RNG = np.random.default_rng(3)
SITE = np.repeat(np.arange(10), [12, 16, 20, 30, 40, 50, 60, 80, 120, 300])
DATA = pd.DataFrame({"site": SITE, "x": RNG.normal(9, 1, len(SITE)), "z": np.arange(len(SITE)) % 3 == 0})
DATA = DATA.assign(t=RNG.uniform(0.5, 2, len(SITE)), f=RNG.integers(1, 3, len(SITE)))
DATA["y"] = RNG.poisson(6 * DATA.t * np.where(SITE % 4 == 1, 1.0, RNG.gamma(2, 0.5, len(SITE))))


def forbid_lone_fits(monkeypatch):
    monkeypatch.setattr(models, "fit_model", lambda *arguments, **options: pytest.fail("A model was fitted alone."))


def assert_equal(many, key, fit):
    expected = fit.table()
    np.testing.assert_allclose(many.table().loc[key][expected.columns], expected, rtol=1e-4, atol=1e-7)
    assert many.statistics.corrections[key] == ", ".join(note.code for note in fit.corrections)


@pytest.mark.parametrize(
    ("formula", "options", "code"),
    [
        ("y ~ x + z", {"exposure": "t"}, "robust, jackknife"),
        ("y ~ x + z + offset(log(t))", {"weights": "t", "freq": "f"}, "robust"),
        ("I(y / 3) ~ 0 + x", {}, "robust"),
        ("y ~ x + z", {"family": "negbin", "exposure": "t"}, "small_sample"),
        ("y ~ x", {"family": "negbin", "weights": "t"}, "robust"),
    ],
)
def test_corrected_groups_equal_their_own_fits_without_being_fitted_alone(formula, options, code, monkeypatch):
    forbid_lone_fits(monkeypatch)
    many = cf.fit_many(formula, DATA, by="site", **options)
    assert code in set(many.statistics.corrections)
    for site, rows in DATA.groupby("site"):
        assert_equal(many, site, cf.fit(formula, rows, **options))


@pytest.mark.parametrize("option", ["exposure", "offset"])
@pytest.mark.parametrize("family", [None, "negbin"])
def test_few_responses_are_corrected_on_their_own_rows(option, family):
    rng = np.random.default_rng(0)
    data = DATA[:18]
    given = rng.uniform(0.5, 2, (18, 3))
    counts = np.where(rng.random(given.shape) < 0.1, np.nan, rng.negative_binomial(2, 0.1, given.shape))
    many = cf.fit_many("~ x", data, family, responses=counts, **{option: given})
    assert (many.statistics.corrections != "").all()
    for j in range(3):
        assert_equal(many, j, cf.fit("y ~ x", data.assign(y=counts[:, j]), family, **{option: given[:, j]}))


def test_a_large_group_needs_no_jackknife_of_its_own(monkeypatch):
    monkeypatch.setattr(correcting, "few_clusters", lambda *arguments: pytest.fail("The screen let a group through."))
    many = cf.fit_many("y ~ x + z", DATA[DATA.site >= 7], by="site")
    assert list(many.statistics.corrections) == ["robust"] * 3


def test_a_row_that_is_fitted_exactly_leaves_its_coefficient_without_an_error():
    data = DATA[DATA.site.isin([3, 4])]
    data = data.assign(lone=~data.site.duplicated(), y=data.y + 1)
    many = cf.fit_many("y ~ x + lone", data, by="site")
    assert many.table().std_error.isna().sum() == 2
    for site, rows in data.groupby("site"):
        assert_equal(many, site, cf.fit("y ~ x + lone", rows))
