"""Short runs of Newton's method, on the log-likelihood y * b - exp(b) of one Poisson count."""

import numpy as np
import pytest

from countfit.solver import newton
from countfit.solver.accumulate import Sums
from countfit.solver.maximize import run_until
from countfit.solver.stopping import AccurateRatio, OrdinaryMaximum, SmallGain

SCALING = newton.StepScaling(np.ones(1), np.ones(1))


def iterates(y):
    def objective(b):
        return Sums(float(y * b[0] - np.exp(b[0])), y - np.exp(b), np.exp(b)[None])

    return newton.iterates(objective, np.zeros(1), SCALING)


def test_an_ordinary_maximum_is_accepted():
    last = run_until(OrdinaryMaximum(), iterates(3.0)).accepted
    assert last.free + last.step == pytest.approx(np.log(3), abs=1e-10)


def test_a_diverging_run_is_given_up_early():
    run = run_until(OrdinaryMaximum(), iterates(0.0))
    assert run.accepted is None
    assert len(run.path) == 3


def test_a_run_ends_after_the_most_steps():
    run = run_until(SmallGain(SCALING, 0.0, most_steps=2), iterates(3.0))
    assert run.accepted is None
    assert len(run.path) == 2


def test_a_ratio_is_as_accurate_as_asked():
    rule = AccurateRatio(unrestricted=1.0, absolute=1e-8, relative=0.0)
    last = run_until(rule, iterates(3.0)).accepted
    assert rule.statistic(last) == pytest.approx(2 * (1 - 3 * np.log(3) + 3), abs=1e-8)


def test_long_steps_whose_decrement_is_stuck_at_rounding_have_converged():
    def plateau(free):
        return Sums(0.0, np.array([1e-30]), np.array([[1e-30]]))

    run = newton.iterates(plateau, np.zeros(1), SCALING)
    assert [next(run).converged for _ in range(2)] == [False, True]
