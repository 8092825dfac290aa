import numpy as np
import pytest

import countfit as cf
from tests.checking.examples import counts, fit_of
from tests.reference import from_r


@pytest.mark.parametrize("name", ["days", "days_nb", "claims", "girls", "mileage"])
def test_leverage_and_cooks_distance_match_r(name):
    found, expected = fit_of(name).influence(), from_r("checking")["rows"][name]
    for column in ("leverage", "cooks_d"):
        np.testing.assert_allclose(found[column][:12], expected[column], rtol=2e-5, atol=1e-9)


@pytest.mark.parametrize(
    ("formula", "family", "error"), [("x ~ z + t", "gaussian", 1e-8), ("y ~ x | z", "hurdle_poisson", 0.01)]
)
def test_dfbetas_are_the_changes_from_deleting_a_row(formula, family, error):
    data = counts(zeros=0.2)
    fit = cf.fit(formula, data, family, information="expected")
    for row in (0, 11, 57):
        change = (fit.coef - fit.update(data=data.drop(index=row)).coef) / fit.se
        np.testing.assert_allclose(fit.influence().filter(like="dfbetas:").loc[row], change, atol=error)


def test_a_frequency_gives_the_influence_of_one_copy():
    data = counts(60)
    repeated = cf.fit("y ~ x", data.loc[data.index.repeat(data["times"])]).influence()
    np.testing.assert_allclose(cf.fit("y ~ x", data, freq="times").influence(), repeated.groupby(level=0).first())


def test_a_row_with_a_level_of_its_own_has_no_distance():
    data = counts(40, 9).assign(alone=lambda d: d.index == 3)
    found = cf.fit("y ~ x + alone", data).influence()
    assert found["cooks_d"].isna().tolist() == data["alone"].tolist()


@pytest.mark.parametrize("name", ["days", "days_nb", "mileage"])
def test_variance_inflation_matches_car(name):
    np.testing.assert_allclose(fit_of(name).vif()["gvif"], from_r("checking")["gvif"][name], rtol=1e-5)


def test_variance_inflation_names_the_collinear_term_and_passes_over_an_aliased_one():
    data = counts().assign(near=lambda d: d["x"] + 0.05 * d["t"])
    found = cf.fit("y ~ x + z + near + I(2 * z)", data).vif()
    assert found["gvif"].gt(100).tolist() == [True, False, True, False]
    assert found["df"].tolist() == [1, 1, 1, 0]
    assert found.verdict.startswith("Collinearity widens")


@pytest.mark.parametrize("link", ["identity", "sqrt"])
def test_variance_inflation_on_the_edge_of_a_link_is_that_of_the_columns(link):
    data = {"y": [0, 0, 0, 1, 9, 30], "x": [0, 0, 1, 2, 3, 4], "z": [1, 2, 5, 1, 3, 2], "n": [1, 2, 1, 3, 1, 1]}
    fit = cf.fit("y ~ x + z", data, link=link, freq="n")
    correlation = np.corrcoef(*(np.repeat(data[name], data["n"]) for name in "xz"))[0, 1]
    assert "boundary" in [note.code for note in fit.notes]
    np.testing.assert_allclose(fit.vif()["gvif"], 1 / (1 - correlation**2))


def test_a_row_at_its_limit_has_no_influence():
    data = {"y": [9, 5, 3, 7, 0, 0], "x": [1, 2, 3, 4, 1, 2], "arm": list("aaaabb")}
    assert (cf.fit("y ~ x + arm", data).influence().iloc[4:, :5] == 0).all(axis=None)
