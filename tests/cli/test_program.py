import os
import subprocess
import sys
from pathlib import Path

import pytest

import countfit as cf

FIT = ("fit", "ships.csv", "incidents ~ type")


def process(*arguments, flags=(), **streams):
    environment = os.environ | {"PYTHONPATH": str(Path(cf.__file__).parent.parent)}
    command = [sys.executable, *flags, "-m", "countfit", *arguments]
    streams = {"stdout": subprocess.PIPE} | streams
    return subprocess.run(command, env=environment, stderr=subprocess.PIPE, text=True, check=False, **streams)


@pytest.mark.parametrize(
    ("arguments", "unwanted"),
    [
        (["--version"], {"numpy", "pandas"}),
        (["--help"], {"numpy", "pandas"}),
        (["fit", "--help"], {"numpy", "pandas"}),
        (FIT, {"numba", "scipy.stats", "scipy.optimize", "matplotlib", "dask"}),
    ],
)
def test_nothing_slow_is_imported_without_need(ships, arguments, unwanted):
    done = process(*arguments, flags=["-X", "importtime"])
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert done.returncode == 0
    assert "click" in imported
    assert not imported & unwanted


def test_a_closed_pipe_ends_quietly(ships):
    reader, writer = os.pipe()
    os.close(reader)
    done = process(*FIT, stdout=writer)
    os.close(writer)
    assert (done.returncode, done.stderr) == (141, "")


def test_redirected_streams_count_as_inputs_and_outputs(ships):
    with open("ships.csv") as source:
        assert "never overwrites" in process("fit", "-", FIT[2], "-o", "ships.csv", stdin=source).stderr
    with open("ships.csv", "a") as sink:
        assert "also an input" in process(*FIT, stdout=sink).stderr


def test_ctrl_c_ends_cleanly(run, monkeypatch):
    def interrupt(descriptor):
        raise KeyboardInterrupt

    monkeypatch.setattr(os, "fsync", interrupt)
    assert run(*FIT, "--save", "m.json", status=130).output.strip() == "Interrupted."
    assert os.listdir() == ["ships.csv"]
