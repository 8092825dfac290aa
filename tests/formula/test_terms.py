import pytest

import countfit as cf
from countfit.formula.terms import expand, updated


def terms(formula, columns=()):
    return [term.label for term in expand(formula, columns).mean.terms]


@pytest.mark.parametrize(
    ("formula", "want"),
    [
        ("y ~ a * b", "Intercept a b a:b"),
        ("y ~ a:b + b:a + a", "Intercept a a:b"),
        ("y ~ (a + b + c)^2 - a:c", "Intercept a b c a:b b:c"),
        ("y ~ (a + b)**5", "Intercept a b a:b"),
        ("y ~ a / b / c", "Intercept a a:b a:b:c"),
        ("y ~ (a + b) / c", "Intercept a b a:b:c"),
        ("y ~ a + b %in% a", "Intercept a b:a"),
        ("y ~ a * (b + c) - 1", "a b c a:b a:c"),
        ("y ~ -1 + a", "a"),
        ("y ~ 0 + a + 1", "Intercept a"),
        ("y ~ log( a ) + log(a) + offset(t)", "Intercept log(_a_)"),
        ("y ~ Solar.R + `a b` + Q('c d') + größe", "Intercept Solar.R a_b c_d größe"),
        ("log(y) ~ . - b", "Intercept a c"),
        ("y ~ .^2 - a:b", "Intercept a b c a:c b:c"),
    ],
)
def test_algebra(formula, want):
    assert [label.replace(" ", "_") for label in terms(formula, "yabc")] == want.split()


def test_bars():
    formula = expand("y ~ x + (1 + x || a/b) + I(p | q) | z")
    assert [term.label for term in formula.mean.terms] == ["Intercept", "x", "I(p | q)"]
    assert [term.label for term in formula.zero.terms] == ["Intercept", "z"]
    assert [(r.group.label, len(r.terms), r.correlated) for r in formula.mean.random] == [
        ("a", 2, False),
        ("a:b", 2, False),
    ]


@pytest.mark.parametrize(
    ("new", "want"),
    [
        (". ~ . + z", "y ~ a + b + z | w"),
        ("~ . - a", "y ~ a + b - a | w"),
        ("log(.) ~ . * z | . + v", "log((y)) ~ (a + b) * z | w + v"),
        ("n ~ z", "n ~ z"),
    ],
)
def test_update(new, want):
    assert updated("y ~ a + b | w", new) == want


@pytest.mark.parametrize(
    ("formula", "mentions"),
    [
        ("y + x", "has no ~"),
        ("y ~ x +", "its end"),
        ("y ~ (x", r"'\)'"),
        ("y ~ two words", "backticks"),
        ("y ~ x^2", r"I\(x\^2\)"),
        ("y ~ 2 * x", r"I\(\.\.\.\)"),
        ("y ~ 'x'", "backticks"),
        ("y / t ~ x", "exposure="),
        ("y ~ x + y", "also among the predictors"),
        ("y ~ a | b | c", "too many"),
        ("y ~ a:offset(t)", "stand alone"),
        ("y ~ data$x", r"'\$'"),
        (None, "must be text"),
    ],
)
def test_mistakes_are_named(formula, mentions):
    with pytest.raises(cf.FormulaError, match=mentions):
        expand(formula)


@pytest.mark.parametrize(
    ("formula", "mentions"),
    [
        ("y ~ " + "x + " * 30_000 + "x", "100,000"),
        ("y ~ " + "(" * 5000 + "x" + ")" * 5000, "nested more than 50"),
        ("y ~ I(" + "-" * 5000 + "x)", "nested more than 50"),
        ("y ~ I(" + "x * " * 5000 + "x)", "nested more than 50"),
        ("y ~ (" + " + ".join(f"x{j}" for j in range(400)) + ")^9", "5,000 terms"),
        ("y ~ " + " * ".join("abcdefghijklmnopqrstuvw"), "more than 10 variables"),
    ],
    ids=["long", "parentheses", "signs", "products", "terms", "order"],
)
def test_limits(formula, mentions):
    with pytest.raises(cf.FormulaError, match=mentions):
        expand(formula)


def test_a_long_sum_is_within_the_limits():
    assert len(terms("y ~ " + " + ".join(f"x{j}" for j in range(4000)))) == 4001
