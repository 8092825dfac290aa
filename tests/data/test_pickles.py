import copy
import multiprocessing
import os
import pickle

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import countfit as cf
from countfit.data.large.spool import Spool, Store

RNG = np.random.default_rng(4)
DATA = pd.DataFrame({"x": RNG.normal(size=80), "y": RNG.poisson(3, 80), "site": np.arange(80) % 2})
DATA["name"] = [f"secret-{k % 4}" for k in range(80)]


@pytest.mark.parametrize("formula", ["y ~ x", "y ~ . - name"])
def test_a_pickle_has_only_the_columns_of_its_model(formula):
    fit = cf.fit(formula, DATA)
    wider = fit.update(". ~ . + name")
    fit.gof(by="name")
    assert b"secret" not in pickle.dumps(fit)
    assert copy.deepcopy(fit).update(". ~ . + name").deviance == wider.deviance
    again = pickle.loads(pickle.dumps(fit))
    assert again.update(family="quasipoisson").deviance == pytest.approx(fit.deviance)
    for attempt in (lambda: again.update(". ~ . + name"), lambda: again.gof(by="name")):
        with pytest.raises(cf.DataError, match=r"A pickled fit keeps only .* isn't one"):
            attempt()
    assert again.update(data=DATA).update(". ~ . + name").deviance == wider.deviance


def test_many_fits_and_an_analysis_leave_unused_columns_out():
    fits, analysis = cf.fit_many("y ~ x", DATA, by="site"), cf.analyze("y ~ x", DATA, ["poisson", "negbin"])
    by_response = cf.fit_many("~ x", DATA, responses=["y", "site"])
    pickled = pickle.dumps((fits, by_response, analysis))
    assert b"secret" not in pickled
    again = pickle.loads(pickled)
    assert again[0][1].deviance == fits[1].deviance
    assert again[1]["site"].deviance == by_response["site"].deviance
    assert again[2].best.deviance == analysis.best.deviance


@pytest.mark.parametrize("loaded", [0, 10**6])
@pytest.mark.parametrize("suffix", ["csv", "parquet", "feather"])
def test_a_fit_to_files_can_be_pickled(tmp_path, monkeypatch, loaded, suffix):
    monkeypatch.setattr("countfit.data.large.files.LOADED_BYTES", loaded)
    for j, part in enumerate((DATA[:40], DATA[40:].reset_index(drop=True))):
        getattr(part, f"to_{suffix}")(tmp_path / f"{j}.{suffix}")
    fit = cf.fit("y ~ x", str(tmp_path / f"*.{suffix}"))
    fit.update(". ~ . + name")
    pickled = pickle.dumps(fit)
    assert b"secret" not in pickled
    pd.testing.assert_series_equal(pickle.loads(pickled).residuals(), fit.residuals())


def test_a_streamed_fit_that_started_from_a_sample_can_be_pickled(tmp_path, monkeypatch):
    monkeypatch.setattr("countfit.data.large.files.LOADED_BYTES", 0)
    pd.concat([DATA] * 1_000).to_csv(tmp_path / "data.csv", index=False)
    fit = cf.fit("y ~ x", tmp_path / "data.csv", cluster="site")
    pickled = pickle.dumps(fit)
    assert b"secret" not in pickled
    pd.testing.assert_frame_equal(pickle.loads(pickled).table(), fit.table())


def test_a_fit_to_dask_data_points_to_a_model_file():
    with pytest.raises(cf.DataError, match=r"fit\.save"):
        pickle.dumps(cf.fit("y ~ x", dd.from_pandas(DATA, npartitions=2)))


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_process_does_not_move_its_parents_place_in_the_temporary_file(monkeypatch):
    monkeypatch.setattr("countfit.data.large.spool.UNWRITTEN_BYTES", 1)
    spool = Spool(Store())
    for k in range(3):
        spool.append(pa.array(np.full(500, k)))
    assert spool[0][0].as_py() == 0
    child = multiprocessing.get_context("fork").Process(target=lambda: spool[2])
    child.start()
    child.join()
    assert [piece[0].as_py() for piece in spool] == [0, 1, 2]
