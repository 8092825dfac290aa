"""countfit leaves the process that hosts it as it found it."""

import gc
import subprocess
import sys
import threading
import types

import numba.core.caching
import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

import countfit as cf
from countfit.importing import without_collection
from countfit.numerics.compiling import NEWEST_CHECKED, compiler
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


def printed_by(script):
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.split()


def test_a_plain_fit_imports_only_what_it_needs():
    imported = printed_by(
        "import sys, countfit as cf\n"
        "cf.fit('y ~ x + g', {'y': [1, 3, 2, 4, 3, 6], 'x': [1, 2, 3, 4, 5, 6], 'g': list('aabbab')}).table()\n"
        "print(*sys.modules)"
    )
    ours = ["analysis", "checking", "cli", "effects", "plots", "report", "validation", "data.files", "design.smooths"]
    ours += ["latent.absorbed", "latent.gee", "latent.random", "model.many", "model.saving", "model.smooths"]
    ours += ["design.streamed.rows", "inference.testing", "model.covariance.jackknife", "solver.penalties.smooth"]
    others = ["numba", "matplotlib", "jinja2", "scipy.optimize", "scipy.sparse", "scipy.stats"]
    assert "countfit.model.fitting" in imported
    # In some versions, SciPy's own modules import each other.
    unavoidable = printed_by("import sys, scipy.linalg, scipy.special; print(*sys.modules)")
    assert {*others, *(f"countfit.{name}" for name in ours)} & {*imported} - {*unavoidable} == set()


@pytest.mark.slow
def test_a_long_narrow_fit_loads_numba_only_when_it_is_repeated():
    script = (
        "import sys, numpy as np, countfit as cf\n"
        "rng = np.random.default_rng(0)\n"
        "data = {f'x{j}': rng.random(120_000) for j in range(30)} | {'y': rng.poisson(2, 120_000)}\n"
        "for _ in range(2):\n"
        "    fit = cf.fit('y ~ .', data)\n"
        "    print('numba' in sys.modules, fit.coef['x0'], fit.se['x0'])"
    )
    first, second = np.reshape(printed_by(script), (2, 3))
    assert [first[0], second[0]] == ["False", "True"]
    np.testing.assert_allclose(first[1:].astype(float), second[1:].astype(float), rtol=1e-11)


def test_a_cached_kernel_loads_without_the_compiler():
    if numba.version_info.short > NEWEST_CHECKED:
        pytest.skip("This release of Numba uses its own cache.")
    script = (
        "import sys, numpy as np\n"
        "from countfit.design.kernels import add_times\n"
        "out = np.zeros((1, 1))\n"
        "add_times(np.ones((1, 1), np.uint16), np.full((1, 1), 3.0), np.array([[2.0, 5.0]]), out)\n"
    )
    exec(script, {})  # so that it is in the cache
    report = "print(out.item(), len(add_times.stats.cache_hits), 'numba.np.linalg' in sys.modules)"
    assert printed_by(script + report) == ["15.0", "1", "False"]


@pytest.mark.parametrize("is_enabled", [True, False])
def test_the_garbage_collector_is_left_as_it_was(is_enabled):
    (gc.enable if is_enabled else gc.disable)()
    gc.freeze()
    try:
        with pytest.raises(ImportError), without_collection():
            raise ImportError
        assert gc.isenabled() == is_enabled
        assert gc.get_freeze_count() > 0
    finally:
        gc.unfreeze()
        gc.enable()


def test_kernels_run_where_numba_is_turned_off(monkeypatch):
    monkeypatch.setenv("NUMBA_DISABLE_JIT", "1")
    script = (
        "import numpy as np\n"
        "from countfit.design.kernels import narrow_gram\n"
        "print(*narrow_gram(np.array([[1.0, 2.0], [3.0, 4.0]]), np.array([1.0, 2.0])).ravel())"
    )
    assert printed_by(script) == ["9.0", "19.0", "19.0", "41.0"]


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
