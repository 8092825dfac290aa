"""Blocks, dense or coded, against formulaic's matrix."""

import numpy as np
import pandas as pd
import pytest
from formulaic import model_matrix
from hypothesis import given
from hypothesis import strategies as st

from countfit.data.inputs import as_table
from countfit.design.matrix import Matrix
from countfit.design.prepare import training_rows
from countfit.design.rows import MemoryRows
from countfit.families import make_family
from countfit.model.options import Options
from countfit.model.specify import specify

_rng = np.random.default_rng(0)
DATA = pd.DataFrame({"y": 1, "x": _rng.normal(size=50), "z": _rng.normal(size=50)})
for _name, _levels in {"a": "pq", "b": "rst", "c": "uvwk"}.items():
    DATA[_name] = _rng.choice(list(_levels), 50)
TERM = st.lists(st.sampled_from(["a", "b", "c", "x", "poly(z, 2)"]), min_size=1, max_size=3, unique=True).map(":".join)
TERMS = st.tuples(st.sampled_from("01"), st.lists(TERM, min_size=1, max_size=4)).map(
    lambda t: " + ".join([t[0], *t[1]])
)


def block_matrix(terms, use_codes):
    """The matrix, the position of each column in it, and the names."""
    family = make_family("poisson")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("countfit.design.design._codes_pay", lambda pieces, rows: use_codes)
        rows = training_rows(specify(f"y ~ {terms}", Options(), family, DATA, {}), as_table(DATA), family)[0]
    assert isinstance(rows, MemoryRows)
    layout = rows.design.layouts[0]
    return rows.block(slice(0, 50)).matrices[0], layout.slots, layout.names


def as_dense(matrix):
    return matrix.times(np.eye(matrix.width)).T


@given(TERMS, st.booleans())
def test_columns_span_what_formulaic_spans(terms, use_codes):
    matrix, slots, _ = block_matrix(terms, use_codes)
    ours, theirs = as_dense(matrix)[:, slots], model_matrix(terms, DATA).to_numpy(float)
    rank = np.linalg.matrix_rank
    assert ours.shape == theirs.shape
    assert rank(ours) == rank(theirs) == rank(np.hstack([ours, theirs]))


@pytest.mark.parametrize("use_codes", [False, True])
@pytest.mark.parametrize(
    "terms", ["b * c * x", "0 + b * c", "b / c", "x:b + c", "c * poly(z, 2) * a", "0 + b:c", "b:c"]
)
def test_names_and_values_are_formulaic_s(terms, use_codes):
    matrix, slots, names = block_matrix(terms, use_codes)
    pd.testing.assert_frame_equal(
        pd.DataFrame(as_dense(matrix)[:, slots], columns=names),
        pd.DataFrame(model_matrix(terms, DATA)),
        check_dtype=False,
        check_column_type=False,
        check_like=terms == "b:c",
    )


@given(TERMS, TERMS, st.booleans(), st.booleans())
def test_products_equal_dense_algebra(first, second, first_coded, same):
    left = block_matrix(first, first_coded)[0]
    right = left if same else block_matrix(second, True)[0]
    x, z, rng = as_dense(left), as_dense(right), np.random.default_rng(1)
    weights, middle = rng.normal(size=50), rng.normal(size=(left.width, right.width))
    middle = middle + middle.T if same else middle
    np.testing.assert_allclose(left.transposed_times(weights), weights @ x, atol=1e-10)
    np.testing.assert_allclose(left.cross(right, weights), x.T * weights @ z, atol=1e-10)
    np.testing.assert_allclose(left.quadratic(right, middle), ((x @ middle) * z).sum(axis=1), atol=1e-10)
    np.testing.assert_allclose(as_dense(left.take(np.array([7, 3]))), x[[7, 3]])


@pytest.mark.parametrize("columns", [1, 4, 7, 21])
def test_the_compiled_gram_equals_blas(columns):
    rng = np.random.default_rng(columns)
    dense, weights = rng.normal(size=(columns, 1300)), rng.normal(size=1300)
    matrix = Matrix(dense, compiled=True)
    np.testing.assert_allclose(matrix.cross(matrix, weights), dense * weights @ dense.T, atol=1e-11)
