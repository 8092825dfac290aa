"""countfit leaves the process that hosts it as it found it."""

import sys
import threading
import types

import numba.core.caching
import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

import countfit as cf
from countfit.numerics.compiling import compiler
from countfit.numerics.threads import single_threaded_blas
from countfit.progress import tracked


def blas_threads():
    return [each["num_threads"] for each in threadpool_info() if each["user_api"] == "blas"]


def test_blas_gets_its_threads_back_when_fits_overlap():
    second_began, first_ended = threading.Event(), threading.Event()

    def second():
        with single_threaded_blas():
            second_began.set()
            first_ended.wait(10)

    with threadpool_limits(2, "blas"):
        before, other = blas_threads(), threading.Thread(target=second)
        with single_threaded_blas():
            assert set(blas_threads()) <= {1}
            other.start()
            second_began.wait(10)
        first_ended.set()
        other.join()
        assert blas_threads() == before


def test_kernels_compile_where_no_cache_can_be_written(monkeypatch):
    monkeypatch.setattr(numba.core.caching.CacheImpl, "_locator_classes", [])

    def doubled(x):
        return 2 * x

    with pytest.raises(RuntimeError, match="no locator"):
        numba.njit(doubled, cache=True)
    assert compiler()(doubled)(np.arange(3)).tolist() == [0, 2, 4]


def test_a_notebook_gets_a_bar_without_widgets(monkeypatch, capsys, recwarn):
    monkeypatch.setitem(sys.modules, "ipykernel", types.ModuleType("ipykernel"))
    monkeypatch.setattr("countfit.progress.PATIENCE", -1.0)
    monkeypatch.setattr("countfit.progress.REDRAWN_EVERY", -1.0)
    assert list(tracked("ab", 2, "Working")) == ["a", "b"]
    *bars, cleared, _ = capsys.readouterr().err.split("\r")
    assert bars[-1] == f"Working [{'#' * 15}{' ' * 15}]  50%"
    assert cleared == " " * len(bars[-1])
    assert not recwarn


def test_a_wrong_keyword_names_the_public_class():
    with pytest.raises(TypeError, match=r"^Fit\.means\(\) got an unexpected keyword argument 'colour'"):
        cf.fit("y ~ 1", {"y": [1, 2]}).means(colour="red")
