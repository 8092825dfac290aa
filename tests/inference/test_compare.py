import numpy as np
import pytest
from scipy import stats

import countfit as cf
from tests.reference import from_r


def fitted(data, model):
    terms, options = model if isinstance(model, tuple) else (model, {})
    return cf.fit(f"Days ~ {terms}", data, correct=False, **options)


NEGBIN = {"family": "negbin"}


@pytest.mark.parametrize(
    ("smaller", "larger", "df"),
    [
        ("log(row)", "ns(row, 6)", None),
        ("row", "ns(row, 4)", 3),
        ("poly(row, 2)", "row + I(row^2) + I(row^3)", 1),
        ("I(row %% 4)", "factor(row %% 4)", 2),
        ("I(row == 7)", "I(row == 8) + Eth", None),
        ("Eth / Sex", "Sex * Eth", 0),
        ("Eth", "0 + Eth + Sex", 1),
        ("Eth", "Age + Sex", None),
        (("Eth", {"exposure": "row"}), "Eth + log(row)", 1),
        (("Eth", {"exposure": "row"}), "Eth + Sex", None),
        (("Eth", {"exposure": "row"}), "Eth + Sex + offset(log(2 * row))", 1),
        ("Eth + Sex", ("Eth + Sex + row", {"link": "sqrt"}), None),
        ("1", ("Eth", {"link": "identity"}), 1),
        ("Eth", ("Eth + Sex", {"family": "hurdle_poisson"}), None),
        ("Eth", ("Eth", {"family": "genpoisson"}), 1),
        (("Eth", NEGBIN | {"theta": 2}), ("Eth", NEGBIN), 1),
        (("Eth", NEGBIN), ("Eth + Sex", NEGBIN | {"theta": 2}), None),
        (("Eth", NEGBIN), ("Eth + Sex", {"family": "negbin1"}), None),
        (("Eth", NEGBIN), ("Eth", NEGBIN | {"dispersion": "~ Age"}), 3),
        ("Eth + I(Age == 'F1')", ("Eth", {"absorb": "Age"}), 2),
        (("Eth", {"absorb": "Age"}), "Eth + Sex * Lrn + row", None),
    ],
)
def test_nesting_is_a_matter_of_what_the_models_span(quine, smaller, larger, df):
    row = cf.compare(fitted(quine, smaller), fitted(quine, larger)).iloc[1]
    assert row.df == df if df is not None else np.isnan(row.df)
    assert row.p_value == pytest.approx(
        stats.chi2.sf(row.statistic, df) if df else np.nan, nan_ok=True, rel=1e-9, abs=0
    )


@pytest.mark.parametrize("family", ["negbin", "negbin1", "zip"])
def test_one_boundary_parameter_takes_a_mixture(family):
    data = cf.datasets.load("articles").iloc[::9]
    poisson = cf.fit("art ~ ment", data)
    alone, beside = (cf.compare(poisson, poisson.update(f, family=family)).iloc[1] for f in (". ~ .", ". ~ . + kid5"))
    assert alone.p_value == pytest.approx(stats.chi2.sf(alone.statistic, 1) / 2, abs=0)
    assert beside.p_value == pytest.approx(stats.chi2.sf(beside.statistic, [1, 2]).mean(), abs=0)


@pytest.mark.parametrize(("formula", "family"), [("Days ~ Eth | Sex", "zip"), ("Days ~ Eth", "zinb")])
def test_other_boundaries_need_the_bootstrap(quine, formula, family):
    fits = cf.fit("Days ~ Eth", quine), cf.fit(formula, quine, family)
    assert np.isnan(cf.compare(*fits, bootstrap=0).p_value.iloc[1])
    assert cf.compare(*fits, bootstrap=4).p_value.iloc[1] == 1 / 5


def test_mixed_fits_share_one_approximation(epil):
    scalar = cf.fit("y ~ lbase + (1 | subject)", epil)
    table = cf.compare(cf.fit("y ~ lbase", epil), scalar, cf.fit("y ~ lbase + V4 + (1 + V4 | subject)", epil))
    assert table.loglik.iloc[1] == pytest.approx(scalar.update(quadrature=1).loglik, abs=1e-6)
    assert table.statistic.iloc[2] == pytest.approx(from_r("inference")["mixed"], abs=0.01)
    assert table.p_value.iloc[2] == pytest.approx(stats.chi2.sf(table.statistic.iloc[2], [2, 3]).mean())
    assert np.isnan(cf.compare(scalar, cf.fit("y ~ lbase + V4 + trt", epil)).p_value.iloc[1])


def test_quasi_fits_take_f_from_the_fullest_model(quine):
    fits = [cf.fit(f"Days ~ {terms}", quine, "quasipoisson") for terms in ("1", "Eth", "Eth + Age")]
    table = cf.compare(fits)
    np.testing.assert_allclose(table[["statistic", "df", "p_value"]][1:], fits[2].anova(1).iloc[:, :3])
    assert table.aic.isna().all()
    assert "negbin" in table.note.iloc[0]


def test_the_table_has_each_fits_pearson_statistic_and_residual_df(quine):
    table = cf.compare(cf.fit("Days ~ 1", quine), cf.fit("Days ~ Age", quine))
    means = [quine.Days.mean(), quine.groupby("Age").Days.transform("mean")]
    np.testing.assert_allclose(table.pearson_chi2, [((quine.Days - mean) ** 2 / mean).sum() for mean in means])
    assert table.df_resid.tolist() == [145, 142]


def test_where_there_is_no_test_the_table_says_why(quine):
    small, large = cf.fit("Days ~ 1", quine), cf.fit("Days ~ Eth", quine)
    for pair, reason in [
        ((large, small), "smaller model first"),
        ((small.update(cov="HC0"), large), "give the larger fit"),
        ((small, large.update(penalty="firth")), "penalties"),
    ]:
        row = cf.compare(*pair).iloc[1]
        assert np.isnan(row.p_value)
        assert reason in row.test
    assert "density" in cf.compare(large, large.update(family="gaussian")).note.iloc[1]


def test_fits_of_different_data_are_refused(quine):
    data = quine.assign(u=quine.row.where(quine.row != 5), v=quine.row.where(quine.row != 6), w=1 + quine.row % 2)
    data.loc[[4, 5], "Days"] = 3
    fit = cf.fit("Days ~ 1", data)
    for pair, words in [
        ((fit, fit.update("Days ~ u")), "146 and fit 2 has 145"),
        ((fit.update("Days ~ u"), fit.update("Days ~ v")), "different ones"),
        ((fit, fit.update("I(Days + (row == 9)) ~ 1")), "their response"),
        ((fit, fit.update(weights="w")), "their weights"),
    ]:
        with pytest.raises(cf.DataError, match=words):
            cf.compare(*pair)


def test_vuong_agrees_with_r(quine):
    negbin, inflated = cf.fit("Days ~ Eth + Sex", quine, "negbin"), cf.fit("Days ~ Eth + Sex | Eth", quine, "zip")
    assert cf.vuong(inflated, negbin).statistic == pytest.approx(-from_r("inference")["vuong"], rel=1e-5)
    assert "special case" in cf.vuong(cf.fit("Days ~ Eth", quine), inflated).note
    assert np.isnan(cf.vuong(negbin, negbin).statistic)


def test_vuong_counts_every_copy_of_a_row(fit_of_family):
    counted, repeated = (
        cf.vuong(fit_of_family("negbin", **options), fit_of_family("zip", **options))
        for options in ({"freq": "n"}, {"repeat": True})
    )
    assert counted.statistic == pytest.approx(repeated.statistic)
