"""Quick versions of the two random searches."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import countfit as cf
from tests.search import fits, formulas
from tests.search.optimality import Wrong, check
from tests.search.problems import Problem, problem

# Problems on which the long search once found a fault. They are data, since a seed's draws can change with NumPy.
HARD = json.loads((Path(__file__).parent / "hard_problems.json").read_text())


@pytest.mark.slow
def test_random_fits_are_maxima():
    verdicts = {seed: fits.verdict(seed) for seed in range(150)}
    assert {seed: fault for seed, (_, fault) in verdicts.items() if fault} == {}
    assert {"interior", "separation", "boundary"} <= {kind for kind, _ in verdicts.values()}


@pytest.mark.filterwarnings("ignore::countfit.CountfitWarning")
@pytest.mark.slow
def test_corrections_keep_the_likelihood_and_give_intervals_that_hold_the_estimate():
    corrected = set()
    for case in map(problem, range(20, 56)):
        try:
            fit, plain = (cf.fit(case.formula, case.data, correct=each, **case.options) for each in (True, False))
        except cf.CountfitError:
            continue
        codes = {note.code for note in fit.corrections}
        corrected |= codes
        table = fit.table()
        assert not ((table.conf_low > table.estimate) | (table.conf_high < table.estimate)).any()
        if "zero_part" not in codes:
            assert fit.loglik == pytest.approx(plain.loglik, abs=1e-6)
    assert "limit" in corrected


@pytest.mark.parametrize("stored", HARD, ids=range(len(HARD)))
def test_hard_problems_reach_their_maxima(stored):
    kind, fault = fits.verdict_on(Problem(**stored | {"data": pd.DataFrame(stored["data"])}))
    assert fault is None
    assert kind != "ConvergenceError"


def test_the_check_rejects_a_fit_that_isnt_the_maximum():
    case = next(
        c
        for c in map(problem, range(500))
        if c.options == {"family": "gaussian", "link": "identity"} and len(c.data) > 20
    )
    slightly_off = case.data.assign(y=case.data.y + 0.05 * case.data.y.abs().max())
    with pytest.raises(Wrong, match="score"):
        check(case, cf.fit(case.formula, slightly_off, **case.options))


@pytest.mark.slow
def test_random_formulas_fit_or_are_refused():
    verdicts = {seed: formulas.verdict(seed) for seed in range(400)}
    assert {formulas.formula(seed): fault for seed, (_, fault) in verdicts.items() if fault} == {}
    assert {"fitted", "FormulaError", "DataError"} <= {kind for kind, _ in verdicts.values()}


@pytest.mark.parametrize("seed", range(25))
def test_a_multinomial_equals_its_poisson_form(seed):
    """With a level for each row, a Poisson model has the same maximum and the same limits."""
    case, rng = problem(seed), np.random.default_rng(seed)
    data = case.data.head(20).assign(y=lambda d: np.append([0, 1, 2], rng.integers(0, 3, len(d) - 3)))
    terms = rng.choice(["x", "g", "x + g", "x + z + h"])
    cells = data.reset_index(names="row").merge(pd.DataFrame({"level": [0, 1, 2]}), how="cross")
    poisson = cf.fit(f"I(y == level) ~ factor(row) + factor(level) * ({terms})", cells)
    np.testing.assert_allclose(
        cf.fit(f"y ~ {terms}", data, "multinomial").fitted.to_numpy().ravel(), poisson.fitted, atol=1e-7
    )
