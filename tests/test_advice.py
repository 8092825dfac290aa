"""Advice can be followed: what a note, a warning or an error names exists, and doing as it says works."""

import ast
import inspect
import re
import warnings
from functools import partial, reduce
from pathlib import Path

import click
import numpy as np
import pandas as pd
import pytest
from scipy import special

import countfit as cf
from countfit.cli import main
from countfit.formula.bases import LEARNED
from countfit.formula.functions import FUNCTIONS
from countfit.plots.gallery import Plots
from tests.public import CALLS, choices, parameters

SOURCE = Path(cf.__file__).parent
# Stands in a message for each value that it is formatted with.
BLANK = "\N{HORIZONTAL ELLIPSIS}"
# An option, with any value in quotes and the alternatives to that: family="zip" or "zinb".
OPTION = re.compile(r"""(?<![\w-])([a-z_]+)=(?!=)("[^"]*"(?:(?:,| or) "[^"]*")*)?""")
# A call, with its arguments up to the first parenthesis of either kind.
CALL = re.compile(rf"(?<![\w.{BLANK}])([A-Za-z][\w.]*)\((?=([^()]*))")
MEMBER = re.compile(r"(?<![\w.-])(cf|fit|analysis)((?:\.[A-Za-z_]\w*)+)")
FORMULA_CALLS = {"s", "te", *FUNCTIONS, *LEARNED, "offset", "cbind", "ar1", "lump"}
FORMULA_OPTIONS = {"knots", "labels", "levels", "ref", "df", "k", "bs"}
# Python's, pandas' and Dask's calls, and mathematics.
FOREIGN_CALLS = {"print", "map", "asfreq", "data.compute", "data.sample", "P", "N", "corr", "logit"}
FOREIGN_OPTIONS = {"frac"}


def messages():
    """The place and the text of each string of several words in the source, but for docstrings, patterns and HTML."""
    for path in sorted(SOURCE.rglob("*.py")):
        nodes = list(ast.walk(ast.parse(path.read_text("utf-8"))))
        skipped = {node.value for node in nodes if isinstance(node, ast.Expr)}
        skipped |= {piece for node in nodes if isinstance(node, ast.JoinedStr) for piece in node.values}
        for node in nodes:
            if node in skipped or not isinstance(node, ast.JoinedStr | ast.Constant):
                continue
            pieces = node.values if isinstance(node, ast.JoinedStr) else [node]
            text = "".join(str(piece.value) if isinstance(piece, ast.Constant) else BLANK for piece in pieces)
            if " " in text and not re.search(r"\\[dswW]|\(\?|<[a-z]+ ", text):
                yield f"{path.relative_to(SOURCE)}:{node.lineno}", text


def wrong_options(text, calls):
    """The options and values in the text that none of these calls takes."""
    for name, values in OPTION.findall(text):
        takers = [signature[name] for signature in calls if name in signature]
        if not takers and name not in FORMULA_OPTIONS | FOREIGN_OPTIONS:
            yield f"{name}="
        if valid := set().union(*(choices(each.annotation) for each in takers)):
            yield from (
                f'{name}="{each}"'
                for each in re.findall('"([^"]*)"', values)
                if each not in valid and BLANK not in each
            )


def wrong_names(text, signatures, flags):
    """Each option, choice, call, member and flag in the text that doesn't exist."""
    yield from wrong_options(text, signatures.values())
    for root, path in MEMBER.findall(text):
        owner = {"cf": cf, "fit": cf.Fit, "analysis": cf.Analysis}[root]
        names = path.split(".")[1:]
        if root == "fit" and names[0] == "plot":
            owner = Plots
            names = names[1:]
        if reduce(lambda found, name: getattr(found, name, None), names, owner) is None:
            yield root + path
    for name, arguments in CALL.findall(text):
        last = name.rpartition(".")[2]
        calls = [signature for call, signature in signatures.items() if call.rpartition(".")[2] == last]
        if name in FOREIGN_CALLS or name in FORMULA_CALLS or hasattr(cf.Family, name):
            continue
        if not calls:
            yield f"{name}()"
        yield from (f"{name}({each})" for each in wrong_options(arguments, calls))
    yield from (flag for flag in re.findall(r"(?<![\w-])--[a-z][a-z-]*", text) if flag not in flags)


@pytest.fixture(scope="module")
def wrong():
    context = click.Context(main)
    flags = {flag for command in main.commands.values() for each in command.get_params(context) for flag in each.opts}
    return partial(wrong_names, signatures={name: parameters(call) for name, call in CALLS.items()}, flags=flags)


def test_all_that_a_message_names_exists(wrong):
    found = list(messages())
    assert sum(bool(OPTION.search(text)) for _, text in found) > 100
    assert [(place, name) for place, text in found for name in wrong(text)] == []


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ("Give it as exposures=.", "exposures="),
        ('Use family="negbin" or "nb2".', 'family="nb2"'),
        ("See cf.analyse.", "cf.analyse"),
        ("See fit.plot.histogram for it.", "fit.plot.histogram"),
        ("Use synopsis() instead.", "synopsis()"),
        ('Use test(method="chi2").', 'test(method="chi2")'),
        ("Use means(bins=3).", "means(bins=)"),
        ("Leave out --filter.", "--filter"),
    ],
)
def test_a_name_that_does_not_exist_is_found(wrong, text, name):
    assert list(wrong(text)) == [name]


CRABS = cf.datasets.load("crabs")
_rng = np.random.default_rng(1)
DATA = pd.DataFrame({"x": _rng.uniform(0, 1, 120), "g": np.arange(120) % 12, "h": np.arange(120) % 5})
DATA = DATA.assign(
    y=_rng.poisson(np.exp(1 + DATA.x + _rng.normal(0, 0.5, 12)[DATA.g])),
    steady=_rng.binomial(8, 0.6, 120),
    spread=_rng.negative_binomial(1, 0.2, 120) * _rng.integers(0, 2, 120),
    event=_rng.integers(0, 2, 120),
    kind=_rng.choice(["a", "b", "c"], 120),
    t=_rng.uniform(1, 3, 120),
)
DATA["in_time"] = _rng.poisson(10 * DATA.t)
TRIAL = {"cases": [9, 5, 7, 0, 0, 0], "arm": ["placebo"] * 3 + ["vaccine"] * 3}


def fit(formula="y ~ x", family="poisson", data=DATA, **options):
    return cf.fit(formula, data, family, **options)


def mixed(**options):
    return fit("y ~ x + (1 | g)", **options)


def separated(**options):
    return fit("cases ~ arm", data=TRIAL, **options)


def remarks(call):
    """All that a call tells the user: its error, or its warnings and the notes or verdict of its result."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", cf.CountfitWarning)
        try:
            result = call()
        except cf.CountfitError as error:
            return f"Error: {error}"
    told = [str(each.message) for each in caught]
    told += [note.message for note in result.notes] if isinstance(result, cf.Fit) else []
    return " ".join([*told, getattr(result, "verdict", ""), getattr(result, "note", "")])


# A call, and words of the complaint that it draws. The options that follow those words are taken from the message.
SUGGESTING_OPTIONS = {
    "overdispersed": (partial(fit, "satellites ~ width", data=CRABS), "standard errors are too small"),
    "overdispersed zip": (partial(fit, "I(spread * y) ~ x", family="zip"), "standard errors are too small"),
    "overdispersed mixed": (partial(fit, "spread ~ x + (1 | g)"), "standard errors are too small"),
    "overdispersed absorbed": (partial(fit, "spread ~ x", absorb="g"), "standard errors are too small"),
    "overdispersed binomial": (partial(fit, "cbind(spread, steady) ~ x", family="binomial"), "are too small"),
    "under-dispersed": (lambda **o: fit("steady ~ x", **o).overdispersion("moments"), "Try"),
    "zeros": (lambda **o: fit("spread ~ x", **o).zero_inflation(draws=39), "can do that too"),
    "fractions": (partial(fit, "t ~ x", family="negbin1"), "needs counts"),
    "gamma with zeros": (partial(fit, "spread ~ x", family="gamma"), "gamma family needs"),
    "two columns": (partial(fit, "cbind(y, steady) ~ x"), "has several columns"),
    "three categories": (partial(fit, "kind ~ x", family="binomial"), "For more"),
    "no deviance": (partial(fit, family="zip", scale="deviance"), "has no deviance"),
    "deviance residuals": (lambda kind="deviance": fit(family="zip").residuals(kind), "has no deviance"),
    "working residuals": (lambda kind="working": fit("kind ~ x", "multinomial").residuals(kind), "no single working"),
    "units": (lambda kind="response": fit().residuals(kind, standardized=True), "has units"),
    "Wald at a limit": (lambda **o: separated().test("arm", **o), "Wald's test fails"),
    "penalized score": (lambda method="score": separated(penalty="firth").test("arm", method), "no score test"),
    "calibration": (lambda **o: fit().test("x", bootstrap=9, **o), "calibrates the likelihood ratio"),
    "mixed resampling": (lambda kind="case": mixed().bootstrap(3, kind), "would break up"),
    "scaled bootstrap": (lambda kind="parametric": fit(scale=2).bootstrap(5, kind), "would ignore scale="),
    "unit of a mean": (lambda **o: fit(exposure="t").predict(per=100, **o), "is the unit of a rate"),
    "unit of a ratio": (lambda **o: fit(exposure="t").ratio("x", per=100, **o), "the same per any unit"),
    "no count part": (lambda kind="count": fit("event ~ x", "binomial").predict(kind=kind), "has no count part"),
    "no exposure": (lambda **o: fit(exposure="t").predict({"x": [0.5]}, **o), "For a rate per unit"),
    "unseen group": (lambda **o: mixed().predict({"x": [0.5], "g": [99]}, **o), "never saw"),
    "improper posterior": (lambda **o: separated().posterior(**o), "is improper"),
}


@pytest.mark.parametrize("case", SUGGESTING_OPTIONS)
def test_each_option_suggested_ends_the_complaint(case):
    call, complaint = SUGGESTING_OPTIONS[case]
    _, found, advice = remarks(call).partition(complaint)
    assert found
    suggested = re.findall(r"(\w+)=(\d+\.?\d+|\d)\b", advice)
    suggested += [(name, each) for name, values in OPTION.findall(advice) for each in re.findall('"[^"]*"', values)]
    assert suggested
    for name, value in suggested:
        told = remarks(partial(call, **{name: ast.literal_eval(value)}))
        assert complaint not in told, (name, value)
        assert not told.startswith("Error"), (name, value)


# A fit, and what is asked of it. The calls that the answer suggests are taken from the message, and made on the fit.
SUGGESTING_CALLS = {
    "overdispersed events": (partial(fit, "event ~ x", "binomial"), lambda fit: fit.overdispersion()),
    "too close": (partial(fit, "steady ~ x"), lambda fit: fit.gof()),
    "interval of a category": (partial(fit, "kind ~ x", "multinomial"), lambda fit: fit.predict_interval()),
    "no variable": (partial(fit, "y ~ 1"), lambda fit: fit.effects()),
    "no zero part": (fit, lambda fit: fit.predict(kind="zero")),
    "frequencies of amounts": (partial(fit, "t ~ x"), lambda fit: fit.marginal()),
    "mixed posterior": (mixed, lambda fit: fit.posterior()),
    "penalized posterior": (partial(fit, penalty="firth"), lambda fit: fit.posterior()),
    "scaled posterior": (partial(fit, scale=2), lambda fit: fit.posterior()),
    "test of alpha": (partial(fit, "spread ~ x", "negbin"), lambda fit: fit.test("alpha = 1")),
    "main effect": (partial(fit, "y ~ x * kind"), lambda fit: fit.test("kind")),
    "continuous rootogram": (partial(fit, "t ~ x", "gamma"), lambda fit: fit.plot.rootogram()),
    "no predictors": (partial(fit, "y ~ 1"), lambda fit: fit.plot.predictors()),
}


@pytest.mark.parametrize("case", SUGGESTING_CALLS)
def test_each_call_suggested_runs(case):
    make, ask = SUGGESTING_CALLS[case]
    model = make()
    scope = {name: getattr(owner, name) for owner in (model.plot, model) for name in _methods(owner)}
    scope["bootstrap"] = partial(model.bootstrap, 3)
    advice = remarks(partial(ask, model))
    suggested = [each[0] for each in re.finditer(r"(\w+)\([^()]*\)(\.\w+\(\))?", advice) if each[1] in scope]
    # A message may begin with the call that it refuses.
    suggested = [code for code in suggested if not advice.startswith(f"Error: {code}")]
    assert suggested
    for code in suggested:
        assert not remarks(partial(eval, code, scope)).startswith("Error"), code


def _methods(owner):
    return [name for name, _ in inspect.getmembers(type(owner), inspect.isfunction) if not name.startswith("_")]


# A call, words of its advice that the user must fill in, and the call that follows that advice.
SUGGESTING_CHANGES = {
    "offset of an amount": (
        partial(fit, "in_time ~ x", offset="t"),
        "give it as exposure=",
        partial(fit, "in_time ~ x", exposure="t"),
    ),
    "analysis of categories": (
        partial(cf.analyze, "kind ~ x", DATA),
        '"multinomial"',
        partial(cf.analyze, "kind ~ x", DATA, family="multinomial"),
    ),
    "analysis of measurements": (
        partial(cf.analyze, "log(x) ~ t", DATA),
        'family="gaussian"',
        partial(cf.analyze, "log(x) ~ t", DATA, family="gaussian"),
    ),
    "exposure of a logarithm": (partial(fit, exposure="log(x)"), "logarithm as offset=", partial(fit, offset="log(x)")),
    "exposure of an event": (
        partial(fit, "event ~ x", "binomial", exposure="t"),
        'family="binomial", link="cloglog" and offset(log(t))',
        partial(fit, "event ~ x + offset(log(t))", "binomial", link="cloglog"),
    ),
    "exposure twice": (
        partial(fit, "y ~ x + offset(log(t))", exposure="t"),
        'exposure="a * b"',
        partial(fit, exposure="t * x"),
    ),
    "fractional frequencies": (partial(fit, freq="t"), "use weights=", partial(fit, weights="t")),
    "a rate as the response": (partial(fit, "y / t ~ x"), "the count and exposure=", partial(fit, exposure="t")),
    "fixed effects after a bar": (partial(fit, "y ~ x | g"), "go in absorb=", partial(fit, absorb="g")),
    "leverage in clusters": (
        partial(fit, cluster="g", cov="HC3"),
        'use "CR3"',
        partial(fit, cluster="g", cov="CR3"),
    ),
    "robust mixed": (partial(mixed, cov="HC0"), "grouping as cluster=", partial(mixed, cluster="g")),
    "smooth": (partial(fit, "y ~ lo(x)"), "ns(x, df = 4)", partial(fit, "y ~ ns(x, df = 4)")),
    "inequality": (
        lambda: fit().test("x > 0"),
        'alternative="greater"',
        lambda: fit().test("x = 0", alternative="greater"),
    ),
    "means of a number": (lambda: fit().means("x"), 'at={"x": [', lambda: fit().means("x", at={"x": [0.2, 0.8]})),
    "bootstrap by cluster": (
        lambda: fit().bootstrap(5, "cluster"),
        "bootstrap(cluster=",
        lambda: fit().bootstrap(5, cluster="g"),
    ),
}


@pytest.mark.parametrize("case", SUGGESTING_CHANGES)
def test_each_change_suggested_ends_the_complaint(case):
    call, advice, followed = SUGGESTING_CHANGES[case]
    assert advice in remarks(call)
    told = remarks(followed)
    assert advice not in told
    assert not told.startswith("Error")


def test_a_saved_fit_says_how_to_get_its_rows_back(tmp_path):
    model = fit()
    model.save(path := tmp_path / "model.json")
    assert "cf.load(path, data=...)" in remarks(cf.load(path).residuals)
    np.testing.assert_allclose(cf.load(path, data=DATA).residuals(), model.residuals())
    assert "cf.load(path).update(data=...)" in remarks(partial(cf.load, path, data=DATA[:60]))
    assert cf.load(path).update(data=DATA[:60]).nobs == 60


@pytest.mark.parametrize(("groups", "option"), [("", {"cov": "HC3"}), (" + (1 | h)", {"cluster": "h"})])
@pytest.mark.slow
def test_an_analysis_suggests_the_robust_errors_that_its_model_takes(groups, option):
    analysis = cf.analyze(f"spread ~ x{groups}", DATA, ["poisson"])
    ((name, value),) = option.items()
    assert f'family="poisson" with {name}="{value}" gives' in " ".join(analysis.reasons)
    assert ("quasipoisson" in " ".join(analysis.cautions)) == (not groups)
    assert analysis.best.update(**option).se["x"] > analysis.best.se["x"]


def test_robust_errors_are_not_offered_for_a_fault_that_they_leave():
    analysis = cf.analyze("I(y * y) ~ x", DATA, ["poisson"], repair=False)
    assert "correlated within 'g'" in analysis.conclusion
    assert "HC3" not in " ".join(analysis.reasons)


@pytest.mark.parametrize(
    ("function", "equal"),
    [
        ("sinh", np.sinh),
        ("cosh", np.cosh),
        ("atanh", np.arctanh),
        ("qlogis", special.logit),
        ("plogis", special.expit),
    ],
)
def test_the_formula_suggested_for_a_function_equals_it(function, equal):
    term = re.search(r"Write (.*\))", remarks(partial(fit, f"y ~ {function}(x)")))[1]
    np.testing.assert_allclose(fit(f"y ~ {term}").coef, fit(data=DATA.assign(x=equal(DATA.x))).coef)


def test_a_term_in_an_exposure_that_was_given_as_values_says_how_to_change_the_exposure():
    data = DATA.assign(t=np.linspace(1, 3, len(DATA)))
    fit = cf.fit("y ~ x + log(`exposure=`)", data, exposure=data.t.to_numpy())
    with pytest.raises(cf.OptionError, match="write a column's name in that term"):
        fit.update(exposure="t")
    np.testing.assert_allclose(fit.update("y ~ x + log(t)", exposure="t").coef, fit.coef)


def test_a_list_of_keys_gets_the_keys_to_choose_from():
    with pytest.raises(cf.OptionError, match="Choose from: 'a', 'b'"):
        cf.fit_many("y ~ 1", {"y": [1, 2, 3, 5], "g": list("aabb")}, by="g")[["a"]]
