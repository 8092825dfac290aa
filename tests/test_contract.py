"""Every public member of a fit, on every family: it works, or says why it has no meaning there."""

import warnings

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import countfit as cf
from countfit.families import FAMILIES

NEW = {"x": [0.2], "g": ["b"], "site": [3]}
# The arguments of each method; an attribute has None.
MEMBERS = dict.fromkeys(name for name in dir(cf.Fit) if not callable(getattr(cf.Fit, name)) and name[0] != "_") | {
    **dict.fromkeys(["absorbed_effects", "anova", "effects", "explain", "gof", "influence", "marginal"], ()),
    **dict.fromkeys(["overdispersion", "random_table", "ranef", "residuals", "simulate", "table", "vif"], ()),
    **dict.fromkeys(["predict", "predict_interval", "probabilities"], (NEW,)),
    **dict.fromkeys(["contrasts", "means", "test"], ("g",)),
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
# What no fit may refuse.
ALWAYS = {"anova", "coef", "confint", "effects", "explain", "fitted", "means", "predict", "report", "save", "test"}
MODELS = {name: ("y ~ x + g", {"family": name}) for name in FAMILIES}
MODELS |= {"mixed": ("y ~ x + g + (1 | site)", {}), "absorbed": ("y ~ x + g", {"absorb": ["site"]})}


@pytest.fixture(scope="module", params=MODELS)
def fit(request):
    formula, options = MODELS[request.param]
    rng, rows = np.random.default_rng(7), 320
    data = pd.DataFrame({"x": rng.normal(size=rows), "g": rng.choice(["a", "b"], rows), "site": np.arange(rows) % 8})
    y = rng.poisson(np.exp(1 + 0.3 * data.x + 0.05 * data.site) * rng.gamma(6, 1 / 6, rows)) * (rng.random(rows) > 0.1)
    response = FAMILIES[options.get("family", "poisson")][0].response
    y = {"proportion": y > 2, "category": np.digitize(y, [2, 5])}.get(response, y)
    return cf.fit(formula, data.assign(y=y + 1 if request.param.startswith(("trunc", "gamma")) else y), **options)


def outcome(owner, name, arguments, fit):
    slope = next(label for label in fit.coef.index if label.endswith("x"))
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", cf.CountfitWarning)
            member = getattr(owner, name)
            return member if arguments is None else member(*(slope if a == "SLOPE" else a for a in arguments))
    except (cf.OptionError, cf.DataError) as refusal:
        assert len(str(refusal).split()) >= 6, f"{name} doesn't say why"  # noqa: PT017
        return refusal


def test_every_member_is_listed():
    assert set(MEMBERS) == {name for name in dir(cf.Fit) if name[0] != "_"}


def test_members(fit, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    results = {name: outcome(fit, name, arguments, fit) for name, arguments in MEMBERS.items()}
    assert not ALWAYS & {name for name, result in results.items() if isinstance(result, Exception)}
    for name in ("table", "predict", "effects", "means", "contrasts", "ratio"):
        assert np.isfinite(results[name][["estimate", "std_error", "conf_low", "conf_high"]]).all(axis=None), name
    assert results["anova"]["p_value"].between(0, 1).all()
    pd.testing.assert_frame_equal(cf.load("model.json").predict(NEW), results["predict"])


def test_plots(fit):
    for name in (name for name in dir(fit.plot) if name[0] != "_"):
        result = outcome(fit.plot, name, ("SLOPE",) if name == "profile" else (), fit)
        assert isinstance(result, Exception) or (isinstance(result, Figure) and result.axes[0].has_data()), name
