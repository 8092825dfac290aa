"""Every public member of a fit, on every family: a table of which work, and which say why they have no meaning."""

import warnings

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import countfit as cf
from countfit.families import FAMILIES

NEW = {"x": [0.2], "g": ["b"], "site": [3], "y": [1], "failures": [5]}
# The arguments of each method; an attribute has None.
MEMBERS = dict.fromkeys(name for name in dir(cf.Fit) if not callable(getattr(cf.Fit, name)) and name[0] != "_") | {
    **dict.fromkeys(["absorbed_effects", "anova", "effects", "explain", "gof", "influence", "marginal"], ()),
    **dict.fromkeys(["overdispersion", "random_table", "ranef", "residuals", "simulate", "table", "vif"], ()),
    **dict.fromkeys(["predict", "predict_interval", "probabilities"], (NEW,)),
    **dict.fromkeys(["contrasts", "means", "test"], ("g",)),
    **dict.fromkeys(["independence", "lift", "rating_table", "score", "specification", "summary"], ()),
    "attributable": {"x": 0},
    "estimate": ("exp(`SLOPE`)",),
    "bootstrap": (5,),
    "confint": ("SLOPE",),
    "posterior": (200,),
    "profile": ("SLOPE", [0.1]),
    "ratio": ("x",),
    "report": ("report.html",),
    "save": ("model.json",),
    "update": (". ~ x",),
    "zero_inflation": (),
}
PLOTS = dict.fromkeys(["curve", "forest", "frequencies", "influence", "lift", "linearity", "predictors", "qq"], ())
PLOTS |= dict.fromkeys(["ranef", "residuals", "response", "rootogram", "scatter", "variance"], ()) | {
    "profile": ("SLOPE",)
}
# These need a time, a penalty or a smooth, and have tests of their own.
TESTED_APART = {"path", "smooths", "plot.acf", "plot.path", "plot.smooth"}
# The calls that some fit refuses. Every other member and plot must work on every fit.
COLUMNS = {
    "abs": ["absorbed_effects"],
    "ran": ["ranef", "random_table", "plot.ranef"],
    "pos": ["posterior"],
    "sim": ["simulate"],
    "int": ["predict_interval"],
    "pro": ["probabilities", "marginal", "plot.frequencies", "plot.rootogram"],
    "zer": ["zero_inflation"],
    "dis": ["overdispersion"],
    "var": ["plot.variance"],
    "lin": ["plot.linearity"],
    "lif": ["lift", "plot.lift"],
    "rat": ["rating_table"],
}
# + works, and - refuses. The binomial and quasi-binomial responses are 0 or 1.
TABLE = """
                   abs ran pos sim int pro zer dis var lin lif rat
poisson             -   -   +   +   +   +   +   +   +   +   +   +
quasipoisson        -   -   -   -   -   -   -   +   +   +   +   +
negbin              -   -   +   +   +   +   +   +   +   +   +   +
negbin1             -   -   +   +   +   +   +   +   +   +   +   +
zip                 -   -   +   +   +   +   +   +   +   +   +   +
zinb                -   -   +   +   +   +   +   +   +   +   +   +
hurdle_poisson      -   -   +   +   +   +   +   +   +   +   +   -
hurdle_negbin       -   -   +   +   +   +   +   +   +   +   +   -
truncated_poisson   -   -   +   +   +   +   -   +   +   +   +   -
truncated_negbin    -   -   +   +   +   +   -   +   +   +   +   -
genpoisson          -   -   +   +   +   +   +   +   +   +   +   +
compoisson          -   -   +   +   +   +   +   +   +   +   +   +
gaussian            -   -   +   +   +   -   -   -   +   +   +   -
binomial            -   -   +   +   +   +   -   -   -   +   +   -
quasibinomial       -   -   -   -   -   -   -   -   -   +   +   -
betabinomial        -   -   +   +   +   +   +   +   +   +   +   -
gamma               -   -   +   +   +   -   -   -   +   +   +   +
tweedie             -   -   +   +   +   -   -   -   +   +   +   +
tweedie_1.5         -   -   +   +   +   -   -   -   +   +   +   +
multinomial         -   -   +   +   -   +   -   -   -   -   -   -
ranges              -   -   +   +   +   +   +   +   +   +   -   +
mixed               -   +   -   +   +   +   +   +   +   +   +   +
absorbed            +   -   -   +   +   +   +   +   +   +   +   +
"""
HEADER, *ROWS = (line.split() for line in TABLE.strip().splitlines())
REFUSED = {
    model: {call for column, mark in zip(HEADER, marks, strict=True) if mark == "-" for call in COLUMNS[column]}
    for model, *marks in ROWS
}
MODELS = {name: ("y ~ x + g", {"family": name}) for name in FAMILIES}
MODELS |= {"mixed": ("y ~ x + g + (1 | site)", {}), "absorbed": ("y ~ x + g", {"absorb": ["site"]})}
MODELS["betabinomial"] = ("cbind(y, failures) ~ x + g", {"family": "betabinomial"})
MODELS["ranges"] = ("between(pmin(y, 6), ifelse(y < 6, y, Inf)) ~ x + g", {"family": "negbin"})
REFUSED["ranges"].add("marginal")
REFUSED["multinomial"].add("specification")
MODELS["tweedie_1.5"] = ("y ~ x + g", {"family": "tweedie", "power": 1.5})


@pytest.fixture(scope="module", params=MODELS)
def model(request):
    return request.param


@pytest.fixture(scope="module")
def fit(model):
    formula, options = MODELS[model]
    rng = np.random.default_rng(7)
    rows = 320
    data = pd.DataFrame({"x": rng.normal(size=rows), "g": rng.choice(["a", "b"], rows), "site": np.arange(rows) % 8})
    y = rng.poisson(np.exp(1 + 0.3 * data.x + 0.05 * data.site) * rng.gamma(6, 1 / 6, rows)) * (rng.random(rows) > 0.1)
    support = FAMILIES[options.get("family", "poisson")][0].support
    data["failures"] = rng.poisson(4, rows) + 1
    others = {"trials": y > 2, "nominal": np.digitize(y, [2, 5]), "semicontinuous": rng.gamma(y)}
    y = y if "cbind" in formula else others.get(support, y)
    return cf.fit(formula, data.assign(y=y + 1 if model.startswith(("trunc", "gamma")) else y), **options)


def outcome(owner, name, arguments, fit):
    slope = next(label for label in fit.coef.index if label.endswith("x"))
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", cf.CountfitWarning)
            member = getattr(owner, name)
            if arguments is None or isinstance(arguments, dict):
                return member if arguments is None else member(**arguments)
            return member(*(a.replace("SLOPE", slope) if isinstance(a, str) else a for a in arguments))
    except (cf.OptionError, cf.DataError) as refusal:
        assert len(str(refusal).split()) >= 6, f"{name} doesn't say why"  # noqa: PT017
        return refusal


def test_every_member_is_listed():
    assert set(MEMBERS) == {name for name in dir(cf.Fit) if name[0] != "_"} - TESTED_APART


def test_every_model_has_a_row():
    assert set(REFUSED) == set(MODELS)


def refusals(results):
    return {name for name, result in results.items() if isinstance(result, Exception)}


@pytest.mark.usefixtures("few_draws", "unrendered")
def test_members(model, fit, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    results = {name: outcome(fit, name, arguments, fit) for name, arguments in MEMBERS.items()}
    assert refusals(results) == REFUSED[model] & MEMBERS.keys()
    for name in ("table", "predict", "effects", "means", "contrasts", "ratio"):
        assert np.isfinite(results[name][["estimate", "std_error", "conf_low", "conf_high"]]).all(axis=None), name
    assert results["anova"]["p_value"].between(0, 1).all()
    pd.testing.assert_frame_equal(cf.load("model.json").predict(NEW), results["predict"])


@pytest.mark.usefixtures("few_draws")
@pytest.mark.slow
def test_plots(model, fit):
    assert set(PLOTS) == {name for name in dir(fit.plot) if name[0] != "_" and f"plot.{name}" not in TESTED_APART}
    results = {f"plot.{name}": outcome(fit.plot, name, arguments, fit) for name, arguments in PLOTS.items()}
    assert refusals(results) == REFUSED[model] - MEMBERS.keys()
    for name in results.keys() - REFUSED[model]:
        assert isinstance(results[name], Figure), name
        assert results[name].axes[0].has_data(), name
