import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import countfit as cf
from countfit.model.many import models
from countfit.model.many.moderated.deviances import chi_square_equivalents
from countfit.model.many.moderated.empirical_bayes import shrink

SAMPLES = pd.DataFrame({"x": np.arange(8) % 2, "z": [3.0, 5, 4, 9, 7, 6, 8, 4], "t": np.geomspace(0.4, 3, 8)})


def make_counts(count, level=4.0, alpha=0.1, seed=0):
    """Counts without any effect, whose alphas are spread around `alpha`."""
    rng = np.random.default_rng(seed)
    mean = np.outer(SAMPLES.t, np.exp(rng.normal(level, 1, count)))
    shape = np.exp(rng.normal(-np.log(alpha), 0.5, count))
    return rng.poisson(rng.gamma(shape, mean / shape)).astype(float)


def awkward_counts():
    counts = make_counts(60, level=2)
    counts[:, 0] = 0
    counts[::2, 1] = 0
    counts[1::2, 2] = 0
    counts[3, 3] = np.nan
    counts[1::2, 4] = np.nan
    counts[0, 6] = -1
    return counts


def test_the_prior_is_recovered_with_its_trend():
    rng = np.random.default_rng(0)
    covariate = rng.uniform(0, 3, 6000)
    truth = np.exp(covariate) * 8 / rng.chisquare(8, 6000)
    shrunk = shrink(truth * rng.chisquare(4, 6000) / 4, np.full(6000, 4.0), covariate)
    assert np.median(shrunk.prior_df) == pytest.approx(8, rel=0.2)
    np.testing.assert_allclose(shrunk.trend, np.exp(covariate), rtol=0.15)


def test_an_outlying_variance_keeps_its_own_value():
    variances = np.random.default_rng(0).chisquare(4, 500) / 4
    variances[0] = 100
    shrunk = shrink(variances, np.full(500, 4.0), np.zeros(500))
    assert shrunk.variances[0] == pytest.approx(100, rel=0.02)
    assert np.median(shrunk.variances) == pytest.approx(1, rel=0.2)


def test_a_large_poisson_count_has_a_deviance_on_one_degree_of_freedom():
    factor, df = chi_square_equivalents(np.array([1e4, 1e-6]), np.zeros(2))
    assert (factor[0], df[0], df[1]) == pytest.approx((1, 1, 0), abs=0.01)


@pytest.mark.parametrize("family", [None, "negbin"])
def test_without_effects_the_tests_hold_their_level(family):
    fits = cf.fit_many("~ x", SAMPLES, family, responses=make_counts(4000), exposure="t")
    effects = fits.table().xs("x", level="term")
    assert (effects.p_value < 0.05).mean() == pytest.approx(0.05, abs=0.012)
    assert (effects.p_adjusted < 0.05).sum() <= 1
    assert fits.statistics.alpha.median() == pytest.approx(0.1, rel=0.15)


@pytest.mark.parametrize("family", [None, "negbin", "quasipoisson", "gaussian"])
def test_a_whole_fit_agrees_with_its_rows(family):
    fits = cf.fit_many("~ x + z", SAMPLES, family, responses=awkward_counts(), exposure="t")
    table = fits.table(0.9)
    ratios = fits.table(method="lr")
    for key in (1, 2, 3, 4, 5) if family == "gaussian" else range(6):
        fit = fits[key]
        own = fit.table(0.9)
        np.testing.assert_allclose(table.loc[key, own.columns], own, rtol=1e-4, atol=1e-6)
        for name in ("nobs", "deviance", "scale", "aic"):
            value = getattr(fit, name)
            assert fits.statistics[name][key] == pytest.approx(
                np.nan if value is None else value, abs=1e-6, nan_ok=True
            )
        for term in own.index[own.estimate.notna()]:
            assert ratios.p_value[key, term] == pytest.approx(fit.test(term, "lr").p_value, rel=1e-4)
        assert "moderated" in [note.code for note in fit.corrections]


def test_a_group_of_zeros_has_the_ratio_test_and_a_bound(monkeypatch):
    counts = make_counts(200)
    counts[1::2, :40] = 0
    calls = []
    original = models.fit_model
    monkeypatch.setattr(models, "fit_model", lambda *given, **more: calls.append(1) or original(*given, **more))
    fits = cf.fit_many("~ x", SAMPLES, responses=counts, exposure="t")
    row = fits.table().loc[(0, "x")]
    assert len(calls) == 1
    data = SAMPLES.assign(y=counts[:, 0])
    options = {"family": "negbin", "theta": fits.statistics.theta[0], "exposure": "t", "correct": False}
    null = cf.fit("y ~ 1", data, **options).deviance
    at_bound = cf.fit("y ~ 1", data, offset=row.conf_high * data.x, **options).deviance
    best = cf.fit("y ~ x", data, **options).deviance
    df = fits[0].df_test["x"]
    assert (row.estimate, row.conf_low) == (-np.inf, -np.inf)
    assert row.p_value == pytest.approx(stats.f.sf(null - best, 1, df), rel=1e-5)
    assert at_bound - best == pytest.approx(stats.f.ppf(0.95, 1, df), rel=1e-5)


def test_a_group_of_zeros_is_shrunk_to_the_trend_like_any_other():
    counts = make_counts(1000, level=2, alpha=0.4)
    counts[1::2, :100] = 0
    alpha = cf.fit_many("~ x", SAMPLES, responses=counts, exposure="t").statistics.alpha
    assert alpha[:100].median() == pytest.approx(alpha[100:].median(), rel=0.15)


@pytest.mark.parametrize(
    ("count", "options"), [(49, {}), (60, {"family": "poisson"}), (60, {"family": "negbin", "correct": False})]
)
def test_where_nothing_is_shrunk_each_has_its_ordinary_fit(count, options):
    counts = make_counts(count)
    fits = cf.fit_many("~ x", SAMPLES, responses=counts, **options)
    own = cf.fit("y ~ x", SAMPLES.assign(y=counts[:, 0]), **options).table()
    np.testing.assert_allclose(fits.table().loc[0, own.columns], own, rtol=1e-5)
    assert "moderated" not in [note.code for note in fits.corrections]


def test_amounts_give_the_same_tests_in_any_unit():
    amounts = make_counts(80) + 0.5
    small, smaller = (cf.fit_many("~ x", SAMPLES, responses=amounts * unit).table() for unit in (1e-5, 1e-8))
    np.testing.assert_allclose(small.p_value.xs("x", level="term"), smaller.p_value.xs("x", level="term"), rtol=1e-3)


def test_a_negative_binomial_refuses_a_fraction_as_a_single_fit_does():
    counts = make_counts(60)
    counts[0, 3] += 0.5
    errors = cf.fit_many("~ x", SAMPLES, "negbin", responses=counts).statistics.error.dropna()
    assert errors.index.tolist() == [3]
    assert "whole number" in errors[3]


def test_the_correction_is_said_and_kept(tmp_path):
    fits = pickle.loads(pickle.dumps(cf.fit_many("~ x", SAMPLES, responses=awkward_counts())))
    assert {note.code for note in fits.corrections} == {"moderated", "limit"}
    assert "shrunk towards the trend" in str(fits)
    assert "negative" in fits.statistics.error[6]
    fits[9].save(tmp_path / "model.json")
    pd.testing.assert_frame_equal(cf.load(tmp_path / "model.json").table(), fits[9].table())
    pd.testing.assert_frame_equal(pickle.loads(pickle.dumps(fits[9])).table(), fits[9].table())


@pytest.mark.parametrize("name", ["offset", "exposure"])
@pytest.mark.parametrize("family", ["poisson", "negbin", "hurdle_poisson"])
def test_each_response_can_have_its_own_offset(name, family):
    rng = np.random.default_rng(2)
    data = pd.DataFrame({"x": rng.normal(size=80), "base": rng.normal(0, 0.2, 80)}, np.arange(80) + 5)
    sizes = pd.DataFrame(rng.uniform(0.5, 3, (80, 4)), data.index, list("abcd"))
    counts = pd.DataFrame(rng.poisson(sizes * rng.gamma(3, 0.5, (80, 4))), data.index, sizes.columns)
    sizes.iloc[0, 0] = np.nan
    sizes.iloc[1, 1:3] = 0
    counts.iloc[1, 1:3] = [0, 4]
    with np.errstate(divide="ignore"):
        given = np.log(sizes) if name == "offset" else sizes
    fits = cf.fit_many("~ x + offset(base)", data, family, responses=counts, **{name: given.iloc[::-1, ::-1]})
    assert fits.statistics.error.dropna().index.tolist() == ["c"]
    for key in "abd":
        own = cf.fit("y ~ x + offset(base)", data.assign(y=counts[key]), family, **{name: given[key]}).table()
        np.testing.assert_allclose(fits.table().loc[key, own.columns], own, rtol=1e-5)


def test_shrunken_dispersions_allow_for_a_matrix_of_offsets():
    counts = make_counts(60)
    shifts = np.arange(60) / 10
    shared = cf.fit_many("~ x", SAMPLES, responses=counts, exposure="t").table()
    own = cf.fit_many("~ x", SAMPLES, responses=counts, offset=np.log(SAMPLES[["t"]].to_numpy()) + shifts).table()
    np.testing.assert_allclose(own.estimate[:, "Intercept"], shared.estimate[:, "Intercept"] - shifts, atol=1e-6)
    np.testing.assert_allclose(own.p_value[:, "x"], shared.p_value[:, "x"], rtol=1e-5)


def test_a_matrix_of_offsets_must_match_the_responses():
    counts = pd.DataFrame(make_counts(2), columns=["a", "b"])
    with pytest.raises(cf.DataError, match="that of the responses"):
        cf.fit_many("~ x", SAMPLES, responses=counts, offset=np.zeros((2, 8)))
    with pytest.raises(cf.DataError, match="same name"):
        cf.fit_many("~ x", SAMPLES, responses=counts, offset=counts.add_prefix("log "))


def test_absorbed_pairs_hold_the_level_of_the_tests():
    pairs = SAMPLES.assign(pair=np.arange(8) // 2)
    fits = cf.fit_many("~ x", pairs, responses=make_counts(2000), exposure="t", absorb="pair")
    assert set(fits.table().index.get_level_values("term")) == {"x"}
    assert 0.003 < (fits.table().p_value < 0.01).mean() < 0.02


@pytest.mark.parametrize(("family", "absorb"), [(None, "pair"), ("negbin", "half:side"), ("quasipoisson", ["pair"])])
@pytest.mark.slow
def test_absorbed_effects_are_moderated_as_a_factor_is(family, absorb):
    pair = np.arange(8) // 2
    data = SAMPLES.assign(pair=pair, half=pair // 2, side=pair % 2)
    counts = awkward_counts()
    counts[:2, 5] = 0
    fits = cf.fit_many("~ x", data, family, responses=counts, absorb=absorb)
    as_factor = cf.fit_many("~ x + factor(pair)", data, family, responses=counts)
    columns = ["estimate", "std_error", "p_value", "conf_low", "conf_high"]
    keys = [1, 2, 3, 5, 7]
    for method in ("wald", "lr"):
        found, expected = (each.table(method=method).xs("x", level="term").loc[keys] for each in (fits, as_factor))
        np.testing.assert_allclose(found[columns], expected[columns], rtol=1e-5)
    table = fits.table()
    for key in keys:
        np.testing.assert_allclose(fits[key].table()[columns], table.loc[key][columns], rtol=1e-4)
        # An empty absorbed level changes only the whole fit's predictions, and nothing in the table.
        is_finite = np.isfinite(fits[key].coef).all()
        codes = sorted(note.code for note in fits[key].corrections if not (is_finite and note.code == "limit"))
        assert fits.statistics.corrections[key] == ", ".join(codes)


def test_a_variance_of_zero_leaves_the_prior_of_the_others_as_it_is():
    variances = np.random.default_rng(0).chisquare(4, 60) / 4
    without = shrink(variances, np.full(60, 4.0), np.zeros(60))
    shrunk = shrink(np.append(variances, 0.0), np.full(61, 4.0), np.zeros(61))
    np.testing.assert_allclose(shrunk.variances[:60], without.variances)
    assert 0.5 < shrunk.variances[60] < 1.2


def test_a_transposed_frame_of_responses_is_called_so():
    with pytest.raises(cf.DataError, match="Is it transposed"):
        cf.fit_many("~ x", SAMPLES, responses=pd.DataFrame(make_counts(60)).T)
