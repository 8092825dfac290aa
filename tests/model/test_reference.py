"""The `reference` correction: the first level with events is the reference."""

import pickle

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import countfit as cf
from countfit.design.rows import MemoryRows
from countfit.design.streamed.rows import StreamedRows
from countfit.model.corrections import reference
from countfit.model.fitting import Choices, fit_model
from countfit.model.options import Options


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(1)
    g = np.tile(list("abcde"), 60)
    x = rng.normal(size=300)
    y = rng.negative_binomial(3, 3 / (3 + np.exp(0.7 + 0.3 * x))) * ~np.isin(g, ["a", "b"])
    return pd.DataFrame({"y": y, "x": x, "g": g, "site": rng.integers(0, 10, 300), "code": np.arange(300) % 5})


def moved(fit):
    return [note.message for note in fit.corrections if note.code == "reference"]


def test_the_contrasts_are_the_log_ratios_to_the_first_level_with_events(data):
    fit = cf.fit("y ~ g", data, "poisson")
    logs = np.log(data[data.g > "b"].groupby("g").y.mean())
    assert list(fit.coef.index) == ["Intercept", "g[T.a]", "g[T.b]", "g[T.d]", "g[T.e]"]
    assert_allclose(fit.coef, [logs.c, -np.inf, -np.inf, logs.d - logs.c, logs.e - logs.c])
    assert "g = c in place of a" in moved(fit)[0]
    assert_allclose(fit.predict({"g": ["e", "a"]}).estimate, [np.exp(logs.e), 0])


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ x * {}", {"family": "negbin"}),
        ("y ~ x + {}", {"family": "hurdle_poisson"}),
        ("y ~ x + {} | 1", {"family": "hurdle_poisson"}),
        ("y ~ x | {}", {"family": "hurdle_poisson"}),
        ("y ~ x + {}", {"family": "zip"}),
        ("y ~ x + {}", {"family": "poisson", "absorb": "site"}),
        ("y ~ x + {} + (1 | site)", {"family": "poisson"}),
        ("I(y > 1) ~ x + {}", {"family": "binomial"}),
        ("I(y < 2) ~ x + {}", {"family": "binomial"}),
    ],
)
def test_it_is_the_fit_with_relevel(data, formula, options):
    fit = cf.fit(formula.format("g"), data, **options)
    chosen = cf.fit(formula.format('relevel(g, "c")'), data, **options)
    assert moved(fit)
    assert not moved(chosen)
    assert list(fit.coef.index) == [name.replace('relevel(g, "c")', "g") for name in chosen.coef.index]
    assert_allclose(fit.coef, chosen.coef, atol=1e-6)
    assert np.isfinite(fit.coef.filter(like="T.d")).all()


@pytest.mark.parametrize(
    "term", ['relevel(g, "a")', 'factor(g, ref = "a")', 'factor(g, levels = c("a", "b", "c", "d", "e"))', "0 + g"]
)
def test_a_chosen_reference_or_none_at_all_is_left(data, term):
    fit = cf.fit(f"y ~ {term}", data, "poisson")
    assert not moved(fit)
    assert fit.coef.iloc[0] == -np.inf


def test_it_needs_two_levels_with_events_and_the_corrections(data):
    assert "g[T.c]" in cf.fit("y ~ g", data[data.g < "d"], "poisson").coef
    assert "g[T.c]" in cf.fit("y ~ g", data, "poisson", correct=False).coef


def test_an_ordinary_fit_counts_no_events(data, monkeypatch):
    counted = []
    monkeypatch.setattr(reference, "references_with_events", lambda *arguments: counted.append(arguments) or {})
    cf.fit("y ~ x + g", data[data.g > "b"], "poisson")
    assert not counted
    cf.fit("y ~ x + g", data, "poisson")
    assert len(counted) == 1


@pytest.mark.parametrize("term", ["g", "factor(code)"])
def test_files_pickles_and_refits_keep_it(data, tmp_path, term):
    fit = cf.fit(f"y ~ x + {term}", data, "poisson")
    fit.save(tmp_path / "m.json")
    loaded = [cf.load(tmp_path / "m.json", data=rows) for rows in (None, data[::-1])]
    for other in (*loaded, pickle.loads(pickle.dumps(fit)), fit.update()):
        pd.testing.assert_series_equal(other.coef, fit.coef)
        assert other.corrections == fit.corrections


def test_a_bootstrap_keeps_it(data):
    fit = cf.fit("y ~ x + g", data, "poisson")
    assert np.isfinite(fit.bootstrap(20, seed=1).draws["g[T.d]"]).all()


def test_a_streamed_fit_has_it(data, monkeypatch):
    frame = dd.from_pandas(data, npartitions=3)
    monkeypatch.setattr("countfit.data.large.source.LargeData.is_small", lambda *_: False)
    fit = cf.fit("y ~ x + g", frame, "poisson")
    assert isinstance(fit._estimate.rows, StreamedRows)
    pd.testing.assert_series_equal(fit.coef, cf.fit("y ~ x + g", data, "poisson").coef)


def test_references_can_be_given_or_turned_off(data):
    options = Options(family="poisson")
    plain = fit_model("y ~ g", data, options, Choices(references={}))
    assert isinstance(plain.rows, MemoryRows)
    assert plain.design.variables["`g`"].levels == tuple("abcde")
    assert reference.references_with_events(plain.rows, plain.family) == {"`g`": "c"}
    given = fit_model("y ~ g", data, options, Choices(references={"`g`": "d"}))
    assert given.design.variables["`g`"].levels == tuple("dabce")
