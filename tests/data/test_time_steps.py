"""Times as whole steps."""

import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from countfit.data.conversion import as_column
from countfit.data.time_steps import TimeSteps
from countfit.entries import Entry
from countfit.errors import DataError


def column(values):
    return as_column(pd.Series(values), "t")


def dates(*texts):
    return pd.to_datetime(list(texts))


@pytest.mark.parametrize(
    ("times", "steps", "words"),
    [
        ([1986, 1982, 1984, 1983, 1982], [4, 0, 2, 1, 0], "1"),
        ([0, 2, 5], [0, 2, 5], "1"),
        ([10, 30, 70], [0, 1, 3], "20"),
        ([-0.3, -0.1, 0.1, 0.3, 0.1 + 0.2], [0, 1, 2, 3, 3], "0.2"),
        ([0, 0.2, 0.5], [0, 2, 5], "0.1"),
        (np.round(1969 + np.arange(193) / 12, 3), range(193), "0.0833333"),
        (pd.Categorical([4, 2, 8]), [1, 0, 3], "2"),
        ([7, 7], [0, 0], "1"),
        (dates("2020-01-06", "2020-01-13", "2020-02-03"), [0, 1, 4], "7 days"),
        (dates("2020-01-15", "2020-02-15", "2020-05-15"), [0, 1, 4], "1 month"),
        (dates("2019-12-31", "2020-02-29", "2020-04-30"), [0, 1, 2], "2 months"),
        (dates("2020-01-30", "2020-02-29", "2020-03-30"), [0, 1, 2], "1 month"),
        (dates("1959-07-01", "1960-07-01", "1962-07-01"), [0, 1, 3], "1 year"),
        (pd.period_range("2020Q1", periods=3, freq="Q"), [0, 1, 2], "3 months"),
        (pd.to_timedelta([0, 30, 90], unit="min"), [0, 1, 3], "30 minutes"),
        (pd.date_range("2021-10-30", periods=4, freq="D", tz="Europe/Berlin"), range(4), "1 day"),
        (pd.date_range("2021-10-31", periods=6, freq="60min", tz="Europe/Berlin"), range(6), "1 hour"),
    ],
)
def test_steps(times, steps, words):
    grid = TimeSteps.of(column(times), "t")
    assert grid.place(column(times)).tolist() == list(steps)
    assert grid.in_words() == words
    assert grid.place(column(grid.times_at(steps))).tolist() == list(steps)
    assert TimeSteps.read(Entry(json.loads(json.dumps(grid.written())), "file")) == grid


@settings(max_examples=25)
@given(st.lists(st.integers(2, 500), max_size=20), st.floats(-1e3, 1e3), st.floats(1e-2, 1e3))
def test_origin_and_unit_do_not_matter(later, origin, step):
    steps = np.array([*later, 1, 0])
    times = column(origin + step * steps)
    assert TimeSteps.of(times, "t").place(times).tolist() == steps.tolist()


def test_new_times():
    grid = TimeSteps.of(column(dates("2020-01-31", "2020-02-29", None)), "t")
    assert grid.place(column(dates("2021-02-28", "2019-11-30"))).tolist() == [13, -2]
    with pytest.raises(DataError, match=r"steps of 1 month from 2020-01-31, and 2020-03-15"):
        grid.place(column(dates("2020-03-15")))
    with pytest.raises(DataError, match="were dates"):
        grid.place(column([3]))
    with pytest.raises(DataError, match="missing"):
        grid.place(column(dates("2020-03-31", None)))


@pytest.mark.parametrize(
    ("times", "message"),
    [(["May", "June"], "'t' holds labels"), ([0, 1, np.inf], "infinite"), ([0, 1, np.e, np.pi], "whole steps apart")],
)
def test_unusable_times(times, message):
    with pytest.raises(DataError, match=message):
        TimeSteps.of(column(times), "t")
