"""The routes of large problems, taken by small ones."""

import numpy as np
import pandas as pd
import pytest

import countfit as cf
from countfit.latent.absorbed.system import System
from tests.model.absorbed.panels import assert_same, both, panel

SYSTEM = "countfit.latent.absorbed.system"
ROUTES = {
    "plain steps": {f"{SYSTEM}.CHEAP_WORK": 0, f"{SYSTEM}.PLAIN_TRIAL": 1000},
    "plain steps, then dense": {f"{SYSTEM}.CHEAP_WORK": 0, f"{SYSTEM}.PLAIN_TRIAL": 1},
    "approximate factor": {f"{SYSTEM}.CHEAP_WORK": np.inf, f"{SYSTEM}.DENSE_IN_PASSES": 0},
    "threads, and separation from the graph": {
        f"{SYSTEM}.THREADED_ROWS": 0,
        "countfit.latent.absorbed.problem.THREADED_ROWS": 0,
        "countfit.design.rows.UNTHREADED_CELLS": 0,
    },
}


@pytest.mark.parametrize("absorb", [["g", "t"], ["g", "t", "h"]])
@pytest.mark.parametrize("route", ROUTES)
def test_every_route_gives_the_fit_with_dummies(route, absorb, monkeypatch):
    for name, value in ROUTES[route].items():
        monkeypatch.setattr(name, value)
    data = panel(400, (30, 3, 4)).assign(t=lambda d: d.t + d.g // 2 + 9 * (d.g > 19), c=lambda d: d.x + np.sin(d.t))
    data.loc[0, ["g", "t", "y"]] = 0, data.t.max(), 0
    absorbed, dummies = both("y ~ x + c + w", data, "negbin", absorb, cluster="g")
    assert_same(absorbed, dummies)
    assert absorbed.fitted[0] == 0
    assert np.isnan(absorbed.coef["c"])


def test_a_start_from_a_sample_saves_passes_and_changes_nothing(monkeypatch):
    data = panel(4000, (200, 3)).assign(y=lambda d: np.random.default_rng(0).poisson(np.exp(1 + d.w)))
    cold = cf.fit("y ~ x + w", data, absorb=["g", "t"])
    monkeypatch.setattr("countfit.latent.absorbed.starts.SAMPLE_ROWS", 600)
    sampled = cf.fit("y ~ x + w", data, absorb=["g", "t"])
    np.testing.assert_allclose(sampled.table(), cold.table(), 1e-4)
    assert sampled.iterations < cold.iterations


def test_a_long_chain_of_levels_takes_few_steps(monkeypatch):
    rng, steps, eliminate = np.random.default_rng(0), [], System._eliminate
    monkeypatch.setattr(System, "_eliminate", lambda *arguments: steps.append(1) or eliminate(*arguments))
    g = np.repeat(np.arange(5_000), 6)
    data = pd.DataFrame({"g": g, "t": g + np.arange(len(g)) % 3, "w": rng.normal(size=len(g)) + np.sin(g / 300)})
    data["y"] = 2 * data.w + rng.normal(size=5_002).cumsum()[data.t] + rng.normal(size=5_000)[g]
    fit = cf.fit("y ~ w", data, "gaussian", absorb=["g", "t"])
    np.testing.assert_allclose(fit.fitted, data.y, atol=1e-7)
    assert fit.coef["w"] == pytest.approx(2, 1e-9)
    assert len(steps) < 500
