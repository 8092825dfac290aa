import gc

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "quick", max_examples=40, deadline=None, derandomize=True, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("quick")
# The collector would otherwise go through every module and test again and again.
gc.set_threshold(50_000)


def pytest_collection_finish():
    gc.freeze()


@pytest.fixture
def streaming(monkeypatch):
    """Every text or Parquet file counts as large, and comes in pieces of a few hundred rows."""
    monkeypatch.setattr("countfit.data.large.files.LOADED_BYTES", 0)
    monkeypatch.setattr("countfit.data.large.spool.UNWRITTEN_BYTES", 10_000)
    monkeypatch.setattr("countfit.data.large.parquet.PIECE_ROWS", 700)
    monkeypatch.setattr("countfit.data.large.text.BLOCK_CHARACTERS", 4_000)


@pytest.fixture
def few_draws(monkeypatch):
    """A simulated check refits the model 39 times, which is the least that can reach 5% on two sides."""
    for module in ("reference", "collapsed"):
        monkeypatch.setattr(f"countfit.checking.{module}.DRAWS", 39)


@pytest.fixture
def unrendered(monkeypatch):
    """Plots are built but not rendered, which halves the time of a test that reads only a report's text."""
    monkeypatch.setattr("matplotlib.figure.Figure.savefig", lambda *_, **__: None)
