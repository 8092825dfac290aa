import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from countfit.data.files.source import Source
from countfit.data.inputs import as_table
from countfit.data.large.files import Stamp
from countfit.data.large.whole import WholeFiles
from countfit.design.streamed.learning import StreamedSample
from countfit.formula.syntax import column_node

SHARES = np.linspace(0, 1, 8)


def sample_of(values, freq):
    frame = pd.DataFrame({"x": values, "n": freq})
    tables = [as_table(frame.iloc[rows]) for rows in np.array_split(np.arange(len(frame)), 3)]
    files = WholeFiles([Stamp.of(Source(f"{j}.dta", b"")) for j in range(3)], tables)
    return StreamedSample(files, column_node("x"), column_node("n"), {})


@settings(max_examples=40)
@given(st.lists(st.tuples(st.floats(-1e150, 1e150) | st.integers(0, 3), st.integers(1, 3)), min_size=1, max_size=40))
def test_quantiles_are_those_of_the_repeated_values(rows):
    values, freq = np.array(rows, dtype=float).T
    expected = np.quantile(np.repeat(values, freq.astype(int)), SHARES)
    np.testing.assert_allclose(sample_of(values, freq).quantiles(SHARES), expected, atol=1e-13 * np.abs(values).max())


def test_quantiles_are_exact_among_crowded_values_and_within_bounds():
    values = np.append(1.7e9 + np.random.default_rng(0).lognormal(0, 4, 50_001), [0.0, np.nan])
    sample = sample_of(values, 1)
    assert sample.quantiles(np.array([0.25, 0.5]), low=1.0) == np.quantile(values[:-2], [0.25, 0.5]).tolist()
    with pytest.raises(ValueError, match="no value lies between"):
        sample.quantiles(SHARES, 1.0, 2.0)
