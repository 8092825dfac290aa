import json

import numpy as np
import pandas as pd
import pytest
from scipy import sparse, stats

import countfit as cf
from countfit.api.numbers import NUMBERS
from tests.model.saving.fits import CASES, TABLE, fitted, make_table

NEW = make_table(30, seed=4)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.json"


def assert_identical(first, second):
    pd.testing.assert_frame_equal(first, second, check_exact=True)


@pytest.mark.filterwarnings("ignore::countfit.CountfitWarning")
@pytest.mark.parametrize("case", CASES)
def test_a_loaded_fit_is_identical(case, path):
    fit = fitted(case)
    fit.save(path)
    loaded = cf.load(path)
    for kind in ("mean", "link"):
        found, expected = loaded.predict(NEW, kind), fit.predict(NEW, kind)
        assert found.estimate.equals(expected.estimate)
        # An absorbed fit saves sums over its cells, which round differently from sums over its rows.
        pd.testing.assert_frame_equal(found, expected, check_exact=case != "absorbed", rtol=1e-12, atol=0)
    if fit.family not in ("gaussian", "gamma", "tweedie", "quasipoisson", "quasibinomial"):
        assert_identical(loaded.probabilities(NEW), fit.probabilities(NEW))
    assert_identical(loaded.table(), fit.table())
    assert_identical(loaded.vcov, fit.vcov)
    np.testing.assert_equal(*([getattr(each, name) for name in NUMBERS] for each in (loaded, fit)))
    assert (str(loaded), loaded.notes) == (str(fit), fit.notes)
    assert cf.load(path, data=TABLE[::-1]).fitted.shape == fit.fitted.shape
    text = path.read_text()
    loaded.save(path)
    assert path.read_text() == text


@pytest.mark.parametrize("levels", [["south", "north", "east"], ["a", "a.", "b"]])
def test_supplied_text_takes_the_saved_levels(levels, path):
    text = pd.DataFrame({"y": [1, 3, 4, 2, 5, 9], "g": levels * 2})
    cf.fit("y ~ g", text.astype({"g": pd.CategoricalDtype(levels)})).save(path)
    loaded = cf.load(path, data=text)
    np.testing.assert_allclose(np.exp(loaded.coef), [1.5, 4 / 1.5, 6.5 / 1.5])
    assert loaded.update(family="negbin").coef.index.equals(loaded.coef.index)
    with pytest.raises(cf.DataError, match="the coefficients differ"):
        cf.load(path, data=text.replace(levels[1], "other"))


def test_supplied_rows_give_the_saved_one_of_two_maxima(path, monkeypatch):
    x, y = np.array([-1.0, 0, 0, 1]), np.array([1.0, 30, 40, 1.5])
    data = pd.DataFrame({"x": x, "y": y})
    with monkeypatch.context() as other_release:
        other_release.setattr("countfit.solver.starts.constant_start", lambda *_: np.array([20.0, -18.0]))
        lower = cf.fit("y ~ x", data, "gamma", "identity")
    lower.save(path)
    assert cf.fit("y ~ x", data, "gamma", "identity").coef["x"] > 0
    loaded = cf.load(path, data=data)
    assert loaded.coef["x"] < 0
    mu = loaded.fitted.to_numpy()
    np.testing.assert_allclose(np.array([np.ones(4), x]) @ ((y - mu) / mu**2), 0, atol=1e-8)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_arrays(form, path, monkeypatch):
    monkeypatch.setattr("countfit.model.arrays.DENSIFIED_CELLS", 0)
    X = form(TABLE[["u", "flag", "n"]].to_numpy(float))
    fit = cf.fit_arrays(X, TABLE.y)
    fit.save(path)
    assert_identical(cf.load(path).predict(X[:9]), fit.predict(X[:9]))
    assert cf.load(path, data=(X, TABLE.y)).fitted.equals(fit.fitted)


def test_factors_held_as_codes(path):
    data = make_table(4000).assign(many=np.arange(4000) % 150)
    fit = cf.fit("y ~ x + factor(many)", data)
    fit.save(path)
    assert_identical(cf.load(path).predict(data[:50]), fit.predict(data[:50]))


def test_no_rows_are_saved_and_values_are_asked_for_again(path):
    fit = cf.fit("y ~ x + g", TABLE, exposure=TABLE.t.to_numpy(), weights=TABLE.u.tolist())
    fit.save(path)
    text = path.read_text()
    assert not any(repr(value) in text for value in [*TABLE.x, *TABLE.t, *TABLE.u])
    assert json.loads(text)["options"]["exposure"] == {"given_as": "values"}
    loaded = cf.load(path)
    assert_identical(loaded.predict(NEW, exposure=NEW.t), fit.predict(NEW, exposure=NEW.t))
    with pytest.raises(cf.DataError, match="need exposure="):
        loaded.predict(NEW)
    with pytest.raises(cf.DataError, match="Pass weights= again"):
        cf.load(path, data=TABLE, exposure=TABLE.t)
    assert cf.load(path, data=TABLE, exposure=TABLE.t, weights=TABLE.u).fitted.equals(fit.fitted)


def test_clusters_keep_their_number_and_not_their_labels(path):
    clusters = ["site", ("patient " + TABLE.even.astype(str)).to_numpy()]
    fit = cf.fit("y ~ x", TABLE, cluster=clusters)
    fit.save(path)
    assert "patient" not in path.read_text()
    assert_identical(cf.load(path).table(), fit.table())
    assert_identical(cf.load(path, TABLE, cluster=clusters).table(), fit.table())


@pytest.mark.parametrize("method", ["predict", "residuals", "marginal", "simulate", "update"])
def test_methods_that_need_rows_say_how_to_supply_them(method, path):
    fitted("negbin").save(path)
    with pytest.raises(cf.DataError, match=r"cf\.load\(path, data="):
        getattr(cf.load(path), method)()


@pytest.mark.parametrize(
    "other",
    [
        TABLE[1:],
        NEW,
        TABLE.assign(y=TABLE.y + (TABLE.index == 7)),
        TABLE.assign(x=TABLE.x + 0.1 * (TABLE.index == 7)),
        TABLE.assign(x=TABLE.x + 1),
        TABLE.assign(g=TABLE.g.str.upper()),
    ],
)
@pytest.mark.parametrize("case", ["poisson", "quasipoisson"])
def test_other_rows_are_refused(case, other, path):
    fitted(case).save(path)
    with pytest.raises(cf.DataError, match="not the rows"):
        cf.load(path, data=other)
    assert cf.load(path).update(data=other).nobs == len(other)


class Waiting(cf.CountFamily):
    name = "waiting"

    def __init__(self, link=None, size=1):
        super().__init__(link)
        self.size = size

    def loglik(self, obs, eta):
        return stats.nbinom.logpmf(obs.y, self.size, self.size / (self.size + self.mu(obs, eta)))


def test_a_users_family_must_be_passed_and_be_the_same(path):
    fit = cf.fit("y ~ u", TABLE, family=Waiting("sqrt"))
    fit.save(path)
    for family in (Waiting, Waiting("sqrt")):
        assert_identical(cf.load(path, family=family).predict(NEW), fit.predict(NEW))
        assert cf.load(path, TABLE, family).loglik == fit.loglik
    with pytest.raises(cf.OptionError, match="family of your own"):
        cf.load(path)
    with pytest.raises(cf.OptionError, match="not the one"):
        cf.load(path, family=Waiting("sqrt", size=2))


def test_pearsons_statistic_at_a_limit_doesnt_decide_whether_rows_are_the_same(path, monkeypatch):
    data = pd.DataFrame({"y": [1, 1, 2, 3, 5], "g": list("aabbb")})
    fit = cf.fit("y ~ g", data, "truncated_poisson")
    with monkeypatch.context() as patch:
        patch.setattr(type(fit._estimate), "pearson_chi2", np.inf)
        fit.save(path)
    assert cf.load(path).pearson_chi2 == np.inf
    assert cf.load(path, data=data).pearson_chi2 == pytest.approx(fit.pearson_chi2)


def test_a_numpy_flag_is_saved_as_a_flag(path):
    fit = cf.fit("satellites ~ width", cf.datasets.load("crabs"), correct=np.False_)
    fit.save(path)
    pd.testing.assert_frame_equal(cf.load(path).table(), fit.table())
