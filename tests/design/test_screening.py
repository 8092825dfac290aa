import unicodedata

import numpy as np
import pandas as pd
import pytest

import countfit as cf

DATA = pd.DataFrame(
    {"y": [2, 0, 5, 3, 1, 4], "x": [0.1, 0.5, 2, 1, 0.3, 1.4], "g": list("ababab"), "t": 1.0}, index=list("ABCDEF")
)


def edited(**cells):
    data = DATA.astype(dict.fromkeys(cells, object))
    for name, value in cells.items():
        data.loc["C", name] = value
    return data


@pytest.mark.parametrize(
    ("cells", "options", "mentions"),
    [
        ({"y": -1}, {}, r"'y' is negative in row C \(-1\)"),
        ({"y": np.inf}, {}, "'y' is infinite in row C"),
        ({"y": "10+"}, {}, r"'y' must be numeric.*'10\+' in row C"),
        ({"y": 0.5}, {"family": "negbin"}, "'y' is not a whole number in row C"),
        ({}, {"family": "gamma"}, "'y' is not positive in row B"),
        ({}, {"family": "binomial"}, "'y' is outside 0 to 1 in rows A, C, D, F.*cbind"),
        ({"x": -np.inf}, {}, "'x' is infinite in row C"),
        ({"t": 0}, {"exposure": "t"}, "'t' gives no exposure.* in row C"),
        ({"t": 0}, {"offset": "log(t)"}, "gives no exposure.* in row C"),
        ({"t": -2}, {"exposure": "t"}, "'t' is negative in row C"),
        ({"t": np.inf}, {"exposure": "t"}, "'t' is infinite in row C"),
        ({"t": -2}, {"weights": "t"}, "'t' is negative in row C"),
        ({"t": 1.5}, {"freq": "t"}, "'t' is not a whole number in row C"),
        ({"g": "A"}, {}, "'g' has levels that differ only in letter case: 'A', 'a'.*row C"),
        ({}, {"weights": [1, 2]}, "shape"),
        ({}, {"weights": 0}, "No row can be used"),
    ],
)
def test_bad_values_are_named(cells, options, mentions):
    with pytest.raises(cf.DataError, match=mentions):
        cf.fit("y ~ x + g", edited(**cells), **options)


@pytest.mark.parametrize(
    ("cells", "options", "code"),
    [
        ({"y": None}, {}, "missing"),
        ({"g": " "}, {}, "missing"),
        ({"t": np.nan}, {"exposure": "t"}, "missing"),
        ({"t": 0, "y": -7, "g": "other"}, {"weights": "t"}, "zero_weight"),
        ({"t": 0, "y": 0}, {"exposure": "t"}, "zero_exposure"),
        ({"t": 0, "y": 0}, {"offset": "log(t)"}, "zero_exposure"),
    ],
)
def test_rows_that_are_left_out(cells, options, code):
    fit = cf.fit("y ~ x + g", edited(**cells), **options)
    pd.testing.assert_frame_equal(fit.table(), cf.fit("y ~ x + g", DATA.drop("C")).table())
    assert [note.code for note in fit.notes] == [code]
    assert (fit.nobs, fit.fitted.index.to_list()) == (5, list("ABDEF"))


@pytest.mark.parametrize("stray", ["<0.5", "n/a"])
def test_numbers_stored_as_text_dont_become_a_factor(stray):
    data = {"y": np.arange(30) % 4, "dose": [f"{0.7 * j:.1f}" for j in range(29)] + [stray]}
    with pytest.raises(cf.DataError, match=f"'dose' is text.*'{stray}' in row 29.*factor"):
        cf.fit("y ~ dose", data)
    assert len(cf.fit("y ~ factor(dose)", data).coef) == 30
    assert len(cf.fit("y ~ dose", pd.DataFrame(data).astype({"dose": "category"})).coef) == 30


@pytest.mark.parametrize("levels", [["0", "1", "2", "3+"], [f"{month:02}" for month in range(1, 13)]])
def test_a_few_numerals_or_codes_are_a_factor(levels):
    assert len(cf.fit("y ~ g", {"y": 1, "g": levels}).coef) == len(levels)


def test_spaces_and_unicode_form_make_no_new_level():
    towns = ["Århus", " Århus ", unicodedata.normalize("NFD", "Århus"), "Vejle\u00a0"]
    for column in (towns, pd.Categorical(towns)):
        fit = cf.fit("y ~ town", {"y": [1, 2, 3, 8], "town": column})
        np.testing.assert_allclose(fit.predict({"town": [towns[2], "Vejle"]})["estimate"], [2, 8])


def test_declared_levels_may_differ_in_case():
    assert cf.fit("y ~ factor(g)", {"y": [1, 2, 3], "g": ["AA", "Aa", "aa"]}).df_resid == 0


def test_an_id_column_is_refused_before_anything_is_built():
    data = {"y": np.ones(20_000), "id": [f"p{j}" for j in range(20_000)]}
    with pytest.raises(cf.DataError, match=r"limit is 5,000.*'id' has 20,000 levels.*ID column"):
        cf.fit("y ~ id", data)


def test_binomial_responses():
    want = np.log(2)
    assert cf.fit("y ~ 1", {"y": ["yes", "no", "yes"]}, "binomial").coef.item() == pytest.approx(want)
    assert cf.fit("cbind(s, f) ~ 1", {"s": [4, 0], "f": [2, 0]}, "binomial").nobs == 1
    with pytest.raises(cf.DataError, match="unknown total"):
        cf.fit("y ~ 1", {"y": [0.5, 0.2]}, "binomial")
    with pytest.raises(cf.DataError, match="multinomial"):
        cf.fit("y ~ 1", {"y": list("abc")}, "binomial")
