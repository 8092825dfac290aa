"""Shrunken dispersions in the families that are fitted one by one."""

import numpy as np
import pandas as pd
import pytest

import countfit as cf

GROUPS = pd.DataFrame({"x": np.arange(8) % 2})


@pytest.fixture(scope="module")
def counts():
    """Sixty responses whose variance is four times their mean. The first ten triple with x, and the last is invalid."""
    rng = np.random.default_rng(1)
    mean = np.exp(rng.uniform(3, 5, 60) + np.outer(GROUPS.x, np.log(3) * (np.arange(60) < 10)))
    counts = rng.poisson(rng.gamma(mean / 3, 3)).astype(float)
    counts[0, -1] = -1
    return counts


def test_a_common_dispersion_is_recovered_and_the_effects_are_found(counts):
    fits = cf.fit_many("~ x", GROUPS, "negbin1", responses=counts)
    alpha = fits.statistics.alpha.dropna()
    assert alpha.median() == pytest.approx(3, rel=0.25)
    assert alpha.quantile(0.9) / alpha.quantile(0.1) < 2
    slopes = fits.table().xs("x", level="term")
    assert list(slopes.index[slopes.p_adjusted < 0.01]) == list(range(10))
    assert "negative" in fits.statistics.error[59]
    alone = fits[20]
    assert [note.code for note in alone.corrections] == ["moderated"]
    assert alone.df_test["x"] > 12
    assert alone.table().p_value["x"] == pytest.approx(slopes.p_value[20])


@pytest.mark.slow
def test_structural_zeros_are_not_taken_for_dispersion(counts):
    with_zeros = counts[:, :52].copy()
    with_zeros[:2] = 0
    fits = cf.fit_many("~ x", GROUPS, "hurdle_negbin1", responses=with_zeros)
    assert fits.statistics.alpha.median() == pytest.approx(3, rel=0.3)
