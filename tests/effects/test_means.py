import numpy as np
import pandas as pd
import pytest

import countfit as cf
from countfit.effects.multiplicity import ADJUSTMENTS
from tests.reference import from_r, public_data

R = from_r("effects")


def assert_matches(table, expected, rtol=1e-6):
    is_of_means = table.columns.name.startswith("mean")
    assert ("p_value" in table) != is_of_means
    for column, values in expected.items():
        if is_of_means and column == "p_value":
            continue
        np.testing.assert_allclose(table[column], values, rtol=rtol, atol=1e-9 * (column == "p_value"), err_msg=column)


@pytest.mark.parametrize("family", ["poisson", "quasipoisson"])
def test_rates_and_every_adjustment_match_emmeans(family):
    fit = cf.fit("incidents ~ type + factor(year) + period", cf.datasets.load("ships"), family, exposure="service")
    assert_matches(fit.means("type"), R[family]["means"])
    for adjust in set(ADJUSTMENTS) - {"dunnett"}:
        assert_matches(fit.contrasts("type", adjust), R[family][adjust], rtol=1e-5)
    assert list(fit.contrasts("type").index[:2]) == ["A / B", "A / C"]


def test_interactions_match_emmeans():
    fit = cf.fit("Days ~ Eth * Age + Sex * Lrn", public_data("MASS", "quine"), "poisson")
    assert_matches(fit.contrasts("Age", within="Eth"), R["within"], rtol=1e-5)
    assert_matches(fit.means(["Eth", "Sex"]), R["two_factors"])


def test_probabilities_odds_and_differences_match_emmeans():
    births = public_data("MASS", "birthwt")
    fit = cf.fit("low ~ factor(race) * smoke + log(lwt)", births, "binomial")
    assert_matches(fit.means("race"), R["logistic_means"])
    assert_matches(fit.contrasts("factor(race)", measure="odds"), R["logistic_odds"], rtol=1e-5)
    assert_matches(fit.means("lwt", at={"lwt": [100, 150], "smoke": 1}), R["logistic_at"])
    differences = cf.fit("bwt ~ factor(race) * lwt + poly(age, 2)", births, "gaussian").contrasts("race")
    assert_matches(differences, R["gaussian"], rtol=1e-5)
    assert differences.index[0] == "1 - 2"


@pytest.mark.parametrize(("family", "name"), [("zip", "zeroinfl"), ("hurdle_poisson", "hurdle")])
def test_two_part_means_match_emmeans(family, name):
    fit = cf.fit("art ~ fem + mar + ment | mar + ment", cf.datasets.load("articles"), family)
    assert_matches(fit.means("fem"), R[name], rtol=1e-4)


def test_one_factor_gives_the_observed_rates(table):
    fit, totals = cf.fit("y ~ g", table, "poisson", exposure="t"), table.groupby("g")[["y", "t"]].sum()
    means = fit.means("g", per=100_000)
    np.testing.assert_allclose(means.estimate, 1e5 * totals.y / totals.t)
    np.testing.assert_allclose(means.std_error, 1e5 * np.sqrt(totals.y) / totals.t)
    assert cf.fit("y ~ 1", table).means().estimate.item() == pytest.approx(table.y.mean())


def test_levels_follow_the_formula(table):
    fit = cf.fit('y ~ relevel(g, ref="c") + factor(n, levels=c(3, 1, 2), labels=c("hi", "lo", "mid"))', table)
    assert list(fit.means("g").index) == ["c", "a", "b"]
    assert list(fit.means("n", at={"n": ["lo", 3]}).index) == ["lo", "hi"]


def test_many_factors_need_no_whole_grid():
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.choice(list("abcdef"), (600, 14)), columns=[f"g{j}" for j in range(14)])
    fit = cf.fit("y ~ .", data.assign(y=rng.poisson(3, 600)))
    others = fit.coef[~fit.coef.index.str.startswith(("g0[", "Intercept"))]
    assert fit.means("g0").estimate["a"] == pytest.approx(np.exp(fit.coef["Intercept"] + others.sum() / 6))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda fit: fit.means("x"), "at="),
        (lambda fit: fit.means("gg"), "Did you mean 'g'"),
        (lambda fit: fit.means("g", at={"g": "d"}), "no level 'd'"),
        (lambda fit: fit.means("g", at={"x": "high"}), "finite numbers"),
        (lambda fit: fit.means("g", per=-1), "per must"),
        (lambda fit: fit.means(["g", "g"]), "twice"),
        (lambda fit: fit.contrasts("g", adjust="tuky"), "Did you mean 'tukey'"),
        (lambda fit: fit.contrasts("g", per=10), "same per any unit"),
        (lambda fit: fit.contrasts("g", measure="odds"), "probabilities"),
        (lambda fit: fit.contrasts("x", at={"x": range(300)}), "from 2 to 200"),
        (lambda fit: fit.predict(per=10), "rate"),
    ],
)
def test_bad_arguments_name_the_remedy(table, call, message):
    with pytest.raises(cf.CountfitError, match=message):
        call(cf.fit("y ~ g + x", table))


def test_a_saturated_fit_has_contrasts_without_errors():
    table = cf.fit("y ~ g", {"y": [1.0, 3.0, 4.0], "g": ["a", "b", "c"]}, "gaussian").contrasts("g")
    np.testing.assert_allclose(table.estimate, [-2, -3, -1])
    assert table.p_value.isna().all()


@pytest.mark.parametrize("term", ["lump(type, 7) * period", "relevel(lump(type, 7), 'C') * period"])
def test_lumped_levels_count_once_as_in_a_column_that_was_joined_beforehand(term):
    ships = cf.datasets.load("ships").query("service > 0 and not (type in ['A', 'D'] and year == 60)")
    joined = ships.assign(type=pd.Categorical(ships["type"].where(ships["type"].isin(["B", "C"]), "Other")))
    lumped = cf.fit(f"incidents ~ {term}", ships, "poisson", exposure="service")
    plain = cf.fit(f"incidents ~ {term.replace('lump(type, 7)', 'type')}", joined, "poisson", exposure="service")
    for result in (lambda fit: fit.means("period"), lambda fit: fit.contrasts("type"), lambda fit: fit.effects()):
        pd.testing.assert_frame_equal(result(lumped), result(plain))
    rare = lumped.means("type", at={"type": ["E", "Other"]}).estimate
    assert rare.to_dict() == pytest.approx(dict.fromkeys(["E", "Other"], plain.means("type").estimate["Other"]))
