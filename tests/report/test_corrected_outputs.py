"""The outputs of one corrected fit agree with each other, and say what was done."""

import numpy as np
import pandas as pd
import pytest

import countfit as cf


@pytest.fixture
def rows():
    """Overdispersed counts in four arms of ten rows."""
    random = np.random.default_rng(3)
    x = random.normal(size=40)
    y = random.negative_binomial(1.5, 1.5 / (1.5 + np.exp(1.3 + 0.3 * x)))
    return pd.DataFrame({"y": y, "x": x, "g": list("abcd") * 10, "site": np.arange(40) // 5})


def without_events(rows, level):
    return rows.assign(y=rows["y"].where(rows["g"] != level, 0))


def with_lone_row(rows):
    rows.loc[0, ["g", "y"]] = ["e", 3]
    return rows


def texts_of(figure):
    return " ".join(" ".join(text.get_text().split()) for text in figure.findobj(lambda o: hasattr(o, "get_text")))


def test_an_arm_without_events_is_explained_by_its_profile_bound():
    fit = cf.fit("y ~ arm", {"y": [9, 5, 0, 0], "arm": ["placebo"] * 2 + ["vaccine"] * 2})
    # With equal exposures and 14 events, the likelihood ratio at a rate ratio r is 28 log(1 + r).
    bound = np.expm1(3.841459 / 28)
    assert f"ends at {100 * (1 - bound):.1f}% fewer" in fit.explain()[0]
    assert fit.ratio("arm")["conf_high"].item() > bound
    assert "more cautious than the likelihood ratio" in fit.ratio("arm").attrs["note"]


@pytest.mark.parametrize(
    ("formula", "family"), [("y ~ g", None), ("y ~ g", "quasipoisson"), ("y ~ g + (1 | site)", None)]
)
def test_explain_agrees_with_the_table_on_an_infinite_estimate(rows, formula, family):
    fit = cf.fit(formula, without_events(rows, "c"), family)
    bound = fit.table(0.9, exp=True).loc["g[T.c]", "conf_high"]
    assert f"90% CI ends at {100 * (1 - bound):.1f}% fewer" in fit.explain(level=0.9)[1]


@pytest.mark.usefixtures("few_draws", "unrendered")
def test_the_report_has_the_tests_of_anova_and_names_the_profile(rows, tmp_path):
    fit = cf.fit("y ~ x + g", without_events(rows, "c"))
    assert fit.corrections[0].code == "robust"
    fit.report(tmp_path / "fit.html")
    page = (tmp_path / "fit.html").read_text(encoding="utf-8")
    assert f">{fit.anova().loc['g', 'statistic']:.2f}<" in page
    assert "denominator df" in page
    assert "they are from the likelihood ratio and its profile" in page


def test_the_summary_gives_the_divisor_of_the_scale(rows):
    fit = cf.fit("y ~ x + g", without_events(rows, "c"), "quasipoisson")
    assert fit.scale == pytest.approx(fit.pearson_chi2 / 26)
    assert "(Pearson X2 / 26 df)" in str(fit)


def test_a_part_whose_tests_are_normal_is_headed_z(rows):
    fit = cf.fit("y ~ x | x", rows.head(18), "hurdle_negbin")
    assert fit.df_test["x"] < 18
    assert fit.df_test["zero:x"] == np.inf
    count, zero = (line.split()[3:5] for line in str(fit).splitlines() if "estimate  std. error" in line)
    assert count == ["t", "df"]
    assert zero == ["z", "p"]


def test_fits_shown_together_say_that_their_references_differ(rows):
    usual = cf.fit("y ~ g", rows)
    other = usual.update(data=without_events(rows, "a"))
    assert "reference levels differ" in texts_of(usual.plot.forest(others=[other]))
    assert "reference" not in texts_of(usual.plot.forest())
    note = cf.side_by_side(usual, other).note
    assert "In (1), the reference is g = a. In (2), the reference is g = b." in note
    assert "reference" not in cf.side_by_side(usual, usual.update("y ~ x")).note


def test_the_dispersion_verdict_says_what_still_takes_the_poisson_variance(rows):
    assert "Its likelihood and simulations don't" in cf.fit("y ~ x", rows).overdispersion().verdict
    named = cf.fit("y ~ x", rows, "poisson", cov="HC3")
    assert "Its probabilities and prediction intervals don't" in named.overdispersion().verdict


def test_a_missing_error_comes_with_advice_that_works(rows):
    fit = cf.fit("y ~ x + g", with_lone_row(rows))
    assert 'family="negbin"' in fit.test("g").note
    assert 0 < fit.update(family="negbin").test("g").p_value < 1
    law = cf.fit("y ~ x + law", rows.assign(law=rows["site"] == 2), cluster="site").test("law").note
    assert "no standard error for law" in law
    assert "negbin" not in law


def test_plots_say_where_an_interval_is_missing(rows):
    usual = cf.fit("y ~ x + g", rows)
    lone = usual.update(data=with_lone_row(rows.copy()))
    for fit, is_missing in ((usual, False), (lone, True)):
        assert ("has no standard error" in texts_of(fit.plot.forest())) == is_missing
        assert ("has no standard error" in texts_of(fit.plot.curve("g"))) == is_missing


def test_resampling_gives_no_interval_for_a_law_in_one_cluster(rows):
    fit = cf.fit("y ~ x + law", rows.assign(law=rows["site"] == 2), cluster="site")
    refits = fit.bootstrap(20)
    table = refits.table()
    assert table.loc["law", "estimate"] == pytest.approx(fit.coef["law"])
    assert table.loc["law"].iloc[1:].isna().all()
    assert table.loc["x"].notna().all()
    assert "No resample shows how law would vary" in str(refits)
    assert fit.update(correct=False).bootstrap(20).table().notna().all(axis=None)


def test_confint_of_a_clustered_fit_has_the_tables_bound(rows, tmp_path):
    fit = cf.fit("y ~ x + g", without_events(rows, "c"), cluster="site")
    expected = fit.table()[["estimate", "conf_low", "conf_high"]]
    assert expected.loc["g[T.c]", "conf_high"] < 0
    fit.save(tmp_path / "fit.json")
    for each in (fit, cf.load(tmp_path / "fit.json")):
        np.testing.assert_allclose(each.confint(), expected)
        np.testing.assert_allclose(each.confint("x"), expected.loc[["x"]])
    assert np.isnan(fit.confint(method="wald").loc["g[T.c]", "conf_high"])
