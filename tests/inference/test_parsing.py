import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import countfit as cf

RNG = np.random.default_rng(0)
DATA = pd.DataFrame(RNG.normal(size=(200, 5)), columns=["a", "b", "a-b", "two words", "1"]).assign(
    g=RNG.choice(["(0, 5]", "50-54", "x = 1, y", "a b", "ab"], 200), y=RNG.poisson(3, 200)
)
FIT = cf.fit("y ~ a * g + b + `a-b` + `two words` + `1` + I(b^2) + log(b + 9)", DATA)


@pytest.mark.parametrize(
    ("text", "weights", "target"),
    [
        ("a = 0.2", {"a": 1}, 0.2),
        ("a - b", {"a": 1, "b": -1}, 0),
        ("a-b = 1e-1", {"a-b": 1}, 0.1),
        ("2 * (a - b) / 4 == -two words + 1", {"a": 0.5, "b": -0.5, "two words": 1}, 1),
        ("`two words` * 3 = `1`", {"two words": 3, "1": -1}, 0),
        ("I( b ^ 2 ) = log(2)", {"I(b^2)": 1}, np.log(2)),
        ("log(b+9) = 1", {"log(b + 9)": 1}, 1),
        ("g[T.50-54]-g[T.x = 1, y]=0", {"g[T.50-54]": 1, "g[T.x = 1, y]": -1}, 0),
        ("g[T.a b] = g[T.ab]", {"g[T.a b]": 1, "g[T.ab]": -1}, 0),
        ("a : g[T.ab] = -.5", {"a:g[T.ab]": 1}, -0.5),
        ("(Intercept) = 1", {"Intercept": 1}, 1),
    ],
)
def test_an_equation_is_read_as_written(text, weights, target):
    weights = pd.Series(weights, dtype=float).reindex(FIT.coef.index, fill_value=0)
    want = (weights @ FIT.coef - target) / np.sqrt(weights @ FIT.vcov @ weights)
    assert FIT.test(text, alternative="greater").statistic == pytest.approx(want)


@pytest.mark.parametrize(
    ("text", "df"),
    [("g", 4), ("g = 0", 4), ("g:a, b", 5), ("a = b = 0", 2), ("a = b, b = 0, a = 0", 2), (["a", "b"], 2)],
)
def test_df_counts_independent_equations(text, df):
    assert FIT.test(text).df == df


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("g[T.ac] = 0", "Did you mean 'g[T.ab]'"),
        ("a2 = 0", "no coefficient or term 'a2'"),
        ("a * b = 1", "linear"),
        ("a > 0", "alternative="),
        ("a = ", "a name or a number"),
        ("", "a name or a number"),
        ("g = 1", "is a term"),
        ("a = a", "constrains no coefficient"),
        ("a = 1 / 0", "isn't finite"),
        ("a b", "a comma or the end"),
        ("(" * 500, "nested too deeply"),
    ],
)
def test_a_bad_hypothesis_is_explained_with_the_valid_names(text, words):
    with pytest.raises(cf.FormulaError, match="Choose from: Intercept, a, ") as error:
        FIT.test(text)
    assert words in str(error.value)


def test_contradictions_are_refused():
    with pytest.raises(cf.OptionError, match="contradict"):
        FIT.test("a = 0, b = 1, a = b")


@given(st.lists(st.sampled_from([*"ab g=,+-*/()[]:`012.", "g[T.ab]", "log(", "1e999"]), max_size=8).map("".join))
def test_any_text_gives_a_p_value_or_a_clear_error(text):
    try:
        p = FIT.test(text).p_value
    except cf.CountfitError:
        return
    assert 0 <= p <= 1
