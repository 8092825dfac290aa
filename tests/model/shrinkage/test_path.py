"""The strength of a penalty by cross-validation."""

import warnings

import numpy as np
import pandas as pd
import pytest
from scipy import special

import countfit as cf
from countfit.design.folds import FOLDS, SEED, seeded_folds
from tests.reference import from_r, public_data

RNG = np.random.default_rng(0)
DATA = pd.DataFrame({"x": RNG.lognormal(size=80), "z": RNG.normal(size=80), "g": RNG.choice(list("abc"), 80)})
DATA["y"] = RNG.poisson(np.exp(1 + np.log(DATA["x"]) / 2 + (DATA["g"] == "b") / 2))


def test_the_path_against_cv_glmnet(monkeypatch):
    monkeypatch.setattr("countfit.design.folds.seeded_folds", lambda count, folds, seed: np.arange(count) % folds)
    theirs = from_r("penalties")["path"]
    fit = cf.fit("carb ~ mpg + disp + hp + wt + qsec", public_data("datasets", "mtcars"), penalty="lasso")
    path = fit.path()
    assert path["strength"].to_numpy() == pytest.approx(theirs["strength"], rel=1e-6)
    for name in ("score", "std_error"):
        assert path[name].to_numpy() == pytest.approx(theirs[name], abs=0.1 * min(theirs["std_error"]))
    assert (path["nonzero"] == theirs["nonzero"]).mean() > 0.95
    assert fit.strength == pytest.approx(theirs["cv"], rel=0.11)
    assert fit.update(strength="cv1se").strength == pytest.approx(theirs["cv1se"], rel=1e-6)


@pytest.mark.parametrize("formula", ["y ~ x + z + g", "y ~ ns(x, 3) + g"])
def test_each_fold_is_the_fit_to_its_own_rows(formula):
    """Held-out rows would move the knots and the standardization. One level is in a single fold."""
    data = DATA.assign(g=DATA["g"].where(DATA.index != 3, "rare"))
    point = cf.fit(formula, data, "poisson", penalty="elastic_net").path().iloc[30]
    folds = seeded_folds(len(data), FOLDS, SEED)
    deviance = 0
    for fold in range(10):
        fit = cf.fit(formula, data[folds != fold], "poisson", penalty="elastic_net", strength=point["strength"])
        held = data[folds == fold]
        with warnings.catch_warnings(action="ignore", category=cf.CountfitWarning):  # of rows beyond the knots
            deviance += 2 * special.kl_div(held["y"], fit.predict(held)["estimate"]).sum()
    assert point["score"] == pytest.approx(deviance / len(data), rel=3e-3)


@pytest.mark.parametrize(("family", "penalize"), [("poisson", None), ("poisson", "z"), ("hurdle_poisson", None)])
def test_a_fold_without_events_or_without_a_level_is_scored(family, penalize):
    data = DATA.assign(y=2 * (DATA.index == 5), g=DATA["g"].where(DATA.index != 3, "rare"))
    assert np.isfinite(cf.fit("y ~ z + g", data, family, penalty="lasso", penalize=penalize).path()).all(axis=None)


def test_the_origin_of_a_gaussian_response_changes_nothing():
    near, far = (cf.fit(f"I(y + {shift}) ~ x + z + g", DATA, "gaussian", penalty="lasso") for shift in (0, 10**8))
    assert near.coef["x"] > 0
    assert far.path()["score"].to_numpy() == pytest.approx(near.path()["score"], rel=1e-3)


def test_columns_nearly_collinear_with_the_intercept_are_found():
    year = 2000 + DATA["z"]
    y = np.random.default_rng(1).poisson(np.exp(2 + DATA["z"] * np.where(DATA["g"] == "a", 0.6, 0.1)))
    own = cf.fit_arrays(np.column_stack([np.ones(80), year]), y, penalty="lasso")
    assert own.coef["x1"] == pytest.approx(cf.fit("y ~ year", {"y": y, "year": year}).coef["year"], rel=0.15)
    by_level = cf.fit("y ~ year * g", DATA.assign(y=y, year=year), penalty="lasso", penalize="year:g")
    assert by_level.coef["year:g[a]"] - by_level.coef["year:g[b]"] > 0.3


def test_a_row_with_a_frequency_is_shared_among_the_folds():
    counts = DATA.assign(y=DATA["y"].clip(upper=5)).value_counts(["y", "g"]).mul(20).reset_index()
    path = cf.fit("y ~ g", counts, penalty="ridge", freq="count").path()
    # Among 1,600 copies, leaving a tenth out costs next to nothing. Leaving whole rows out would.
    assert path["score"].min() == pytest.approx(cf.fit("y ~ g", counts, freq="count").deviance / 1600, rel=0.01)


def test_too_few_rows_are_refused():
    with pytest.raises(cf.DataError, match="Give a number as strength="):
        cf.fit("y ~ x", DATA.head(2), penalty="ridge")


def test_clusters_stay_whole_in_the_folds(tmp_path):
    """Copies of a row in other folds would reward a fit to its noise."""
    data = DATA.assign(id=DATA.index)
    once = cf.fit("y ~ x + z + g", data, penalty="lasso")
    thrice = cf.fit("y ~ x + z + g", pd.concat([data] * 3), penalty="lasso", cluster="id")
    assert thrice.path()["score"].iloc[-1] == pytest.approx(once.path()["score"].iloc[-1], rel=0.005)
    weighted = cf.fit("y ~ x + z + g", data.assign(n=3), penalty="lasso", cluster="id", freq="n")
    assert weighted.path()["score"].to_numpy() == pytest.approx(thrice.path()["score"].to_numpy(), rel=1e-3)
    thrice.save(tmp_path / "model.json")
    assert "keeps clusters whole" in " ".join(str(cf.load(tmp_path / "model.json")).split())
    assert thrice.se.isna().all()
    with pytest.raises(cf.DataError, match="too few clusters"):
        cf.fit("y ~ x + z", data.assign(id=data.index % 2), penalty="ridge", cluster="id")


def test_a_strength_at_which_the_dispersion_collapses_is_not_chosen():
    rng = np.random.default_rng(3)
    data = pd.DataFrame(rng.normal(size=(20, 30))).add_prefix("x")
    data["y"] = rng.poisson(np.exp(1 + data["x0"] / 2) * rng.gamma(3, 1 / 3, 20))
    fit = cf.fit("y ~ .", data, "genpoisson", penalty="lasso")
    assert np.isinf(fit.path()["score"].iloc[-1])
    assert fit.coef.to_numpy() == pytest.approx(fit.update(strength=fit.strength).coef.to_numpy())


def test_a_strength_of_zero_reports_separation_as_a_plain_fit_does():
    data = DATA.assign(y=DATA["y"].where(DATA["g"] != "b", 0))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        fit = cf.fit("y ~ z + g", data, penalty="ridge", strength=0)
        plain = cf.fit("y ~ z + g", data, "poisson")
    assert fit.coef["g[b]"] == -np.inf
    assert fit.fitted.to_numpy() == pytest.approx(plain.fitted.to_numpy())
    assert "infinite" in str(fit)


@pytest.mark.slow
def test_a_dense_ridge_has_the_path_of_exact_steps(monkeypatch):
    monkeypatch.setattr("countfit.solver.penalties.elastic_net.information.FEW_COEFFICIENTS", 0)
    rng = np.random.default_rng(0)
    x = rng.normal(size=(60, 70))
    y = rng.negative_binomial(3, 3 / (3 + np.exp(1 + 0.5 * x[:, 0])))
    data = pd.DataFrame(x * np.geomspace(1e-15, 1e15, 70)).add_prefix("x").assign(y=y, constant=2.0)
    exact = cf.fit("y ~ .", data, "negbin", penalty="ridge")
    monkeypatch.setattr("countfit.solver.penalties.elastic_net.dense_ridge.FEWEST_ROWS", 0)
    rough = cf.fit("y ~ .", data, "negbin", penalty="ridge")
    assert rough.path().score[:50].to_numpy() == pytest.approx(exact.path().score[:50].to_numpy(), rel=5e-3)
