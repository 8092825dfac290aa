"""Each factorization against dense algebra, and the limits on its size."""

import numpy as np
import pytest

import countfit as cf
from countfit.latent.random import sparse
from countfit.latent.random.modes import GroupedBlock
from countfit.latent.random.structure import Structure
from tests.grouped import simulated


def grouped_rows(terms, data):
    rows = cf.fit(f"y ~ {terms}", data)._estimate.rows
    block = rows.whole_block()
    return GroupedBlock.of(Structure.learn(rows.design, block), block)


@pytest.mark.parametrize(
    "terms",
    ["(x + I(x^2) | g)", "(1 | top) + (1 | h)", "(1 | top/g)", "(x | g) + (1 | h)", "(x | h) + (1 | top/g)"],
)
def test_against_dense_algebra(terms):
    grouped, rng = grouped_rows(terms, simulated(groups=210, rows=1050, others=30)), np.random.default_rng(0)
    z_matrix, size = grouped.z_matrix, grouped.structure.size
    z = np.array([z_matrix.times(unit)[0] for unit in np.eye(size)]).T
    weights, change, right = rng.random(len(z)), rng.standard_normal(len(z)), rng.standard_normal(size)
    matrix, factor = np.eye(size) + z.T * weights @ z, grouped.pattern.factor(z_matrix.gram({(0, 0): weights}))
    inverse = np.linalg.inv(matrix)
    assert factor.log_determinant == pytest.approx(np.linalg.slogdet(matrix)[1])
    assert factor.solve(right) == pytest.approx(inverse @ right)
    assert z_matrix.quadratic(factor.inverse)[0, 0] == pytest.approx((z @ inverse * z).sum(axis=1))
    moved = -(z @ inverse @ (z.T * change @ z) @ inverse * z).sum(axis=1)
    assert z_matrix.quadratic(factor.inverse_change(z_matrix.gram({(0, 0): change})))[0, 0] == pytest.approx(
        moved, abs=1e-4
    )
    root = np.array([factor.correlated(unit) for unit in np.eye(size)])
    assert np.abs(root.T @ root - inverse).max() < 1e-10
    assert grouped.pattern.factor(z_matrix.gram({(0, 0): -weights})) is None


def test_nested_groupings_cause_no_fill():
    pattern = grouped_rows("(1 | top/g)", simulated(groups=3000, rows=6000)).pattern
    assert len(pattern.rows) <= 3000
    assert pattern.dense < 20


def test_too_many_crossed_effects_are_refused(monkeypatch):
    monkeypatch.setattr(sparse, "MOST_DENSE", 100)
    with pytest.raises(cf.DataError, match=r"too much memory: 'g' has 300 levels, 'h' has 200 levels"):
        cf.fit("y ~ (1 | g) + (1 | h)", simulated(groups=300, rows=6000, others=200))
