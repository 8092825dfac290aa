import itertools
import json
import os
import socket
from contextlib import suppress

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import countfit as cf
from countfit.cli import main
from countfit.families.poisson import Poisson
from tests.large import assert_same_fit, claims, write

dask = pytest.importorskip("dask")
dd = pytest.importorskip("dask.dataframe")
distributed = pytest.importorskip("distributed")

DATA = claims()
FORMULA = "y ~ x + age + region"


@pytest.fixture(scope="module")
def client():
    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": 50}
    with (
        distributed.LocalCluster(n_workers=2, threads_per_worker=1, **local) as cluster,
        distributed.Client(cluster) as client,
    ):
        assert list(client.nthreads().values()) == [1, 1]
        yield client


@pytest.fixture
def frame(client):
    return dd.from_pandas(DATA, npartitions=3)


@pytest.fixture
def no_client():
    with dask.config.set(scheduler="threads"):
        yield


@pytest.mark.parametrize(
    ("formula", "family"),
    [("y ~ ns(x, 3) + region", "negbin"), ("y ~ x | region", "hurdle_poisson"), ("size ~ x", "multinomial")],
)
def test_a_fit_on_the_workers_equals_the_fit_in_memory(frame, formula, family):
    found, expected = cf.fit(formula, frame, family), cf.fit(formula, DATA, family)
    assert found._estimate.rows.data.client is not None
    assert_same_fit(found, expected)
    assert found._estimate.notes == expected._estimate.notes


@pytest.mark.slow
def test_the_jackknife_on_the_workers_equals_that_in_memory(frame):
    found, expected = (cf.fit("y ~ x", data, cluster="region") for data in (frame, DATA))
    assert [note.code for note in found.corrections] == ["jackknife"]
    assert_same_fit(found, expected)
    pd.testing.assert_series_equal(found.df_test, expected.df_test)


@pytest.mark.parametrize(
    "options",
    [
        {"cov": "HAC", "time": "age"},
        {"sampling_weights": "share", "strata": "times", "cluster": "policy", "subset": "age > 70"},
    ],
    ids=["HAC", "survey"],
)
@pytest.mark.slow
def test_errors_for_dependent_rows_on_the_workers_equal_those_in_memory(frame, options):
    found, expected = (cf.fit("y ~ age", data, **options) for data in (frame, DATA))
    assert_same_fit(found, expected)
    pd.testing.assert_series_equal(found.df_test, expected.df_test)


@pytest.mark.slow
def test_results_by_row_are_dask_collections(frame):
    found, expected = (cf.fit(FORMULA, data, "negbin", exposure=data["share"] * 2) for data in (frame, DATA))
    assert isinstance(found.fitted, dd.Series)
    pd.testing.assert_series_equal(found.fitted.compute(), expected.fitted)
    pd.testing.assert_frame_equal(found.predict().compute(), expected.predict())
    pd.testing.assert_frame_equal(found.probabilities(up_to=2).compute(), expected.probabilities(up_to=2))
    for exposure in (2.0, "years"):
        new = expected.predict(frame, exposure=exposure)
        assert new.divisions == frame.divisions
        pd.testing.assert_frame_equal(new.compute(), expected.predict(DATA, exposure=exposure))


def test_errors_count_the_rows_of_all_partitions(frame):
    with pytest.raises(cf.DataError) as expected:
        cf.fit("y ~ log(x - 1)", DATA)
    with pytest.raises(cf.DataError) as found:
        cf.fit("y ~ log(x - 1)", frame)
    assert str(found.value) == str(expected.value)
    with pytest.raises(cf.OptionError, match=r"simulate\(\) needs the rows in memory.*compute\(\)"):
        cf.fit("y ~ x", frame).simulate()


@pytest.mark.usefixtures("streaming")
@pytest.mark.parametrize("suffix", ["parquet", "csv"])
@pytest.mark.slow
def test_the_command_line_fits_files_on_the_workers(client, tmp_path, suffix):
    command = ["fit", write(DATA, tmp_path, suffix), FORMULA, "--json", "--scheduler", client.scheduler.address]
    before = client.cluster.scheduler.n_tasks
    done = CliRunner().invoke(main, command, catch_exceptions=False)
    found = [row["estimate"] for row in json.loads(done.stdout)["coefficients"].values()]
    np.testing.assert_allclose(found, cf.fit(FORMULA, DATA).coef, rtol=1e-8)
    assert client.cluster.scheduler.n_tasks > before + 10


def test_a_scheduler_that_does_not_answer_is_one_message(tmp_path, monkeypatch):
    monkeypatch.setattr("countfit.cli.scheduler.TIMEOUT_SECONDS", 0.1)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{deaf.getsockname()[1]}"
        done = CliRunner().invoke(main, ["fit", write(DATA, tmp_path), FORMULA, "--scheduler", address])
    assert done.exit_code == 2
    assert f"No Dask scheduler answers at {address!r}" in done.stderr


@pytest.mark.slow
def test_a_worker_that_dies_during_the_fit_changes_nothing(frame, tmp_path, monkeypatch):
    monkeypatch.setattr("countfit.data.large.cluster.REPEATED_BYTES", 0)
    here, marker = os.getpid(), tmp_path / "died"

    class Fatal(Poisson):
        """Ends the first worker that gets as far as Newton's second step."""

        def jet(self, obs, eta, order):
            if os.getpid() != here and np.std(eta[0]) > 0:
                with suppress(FileExistsError):
                    marker.touch(exist_ok=False)
                    os._exit(1)
            return super().jet(obs, eta, order)

    fit = cf.fit(FORMULA, frame, Fatal)
    assert marker.exists()
    assert_same_fit(fit, cf.fit(FORMULA, DATA, "poisson"))


@pytest.mark.usefixtures("no_client")
@pytest.mark.slow
def test_without_a_client_dasks_own_scheduler_runs_many_uneven_partitions():
    data = DATA.assign(y=DATA["y"] * (DATA["region"] != "east"), row=DATA.index)
    frame = dd.from_pandas(data, npartitions=20)
    found, expected = (cf.fit("y ~ region", d[d["row"] // 400 != 1]) for d in (frame, data))
    assert_same_fit(found, expected)
    assert found._estimate.notes == expected._estimate.notes


@pytest.mark.usefixtures("no_client")
def test_a_frame_that_comes_out_differently_each_time_is_refused():
    calls = itertools.count()
    frame = dd.from_pandas(DATA, npartitions=2).map_partitions(lambda part: part.assign(x=part["x"] + next(calls)))
    with pytest.raises(cf.DataError, match="came out differently"):
        cf.fit(FORMULA, frame)


def test_a_series_is_not_a_table():
    with pytest.raises(cf.DataError, match="can't be of type Series"):
        cf.fit(FORMULA, dd.from_pandas(DATA["y"], npartitions=2))
