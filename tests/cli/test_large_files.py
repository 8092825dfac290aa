import pandas as pd
import pytest

import countfit as cf
from tests.large import claims, write

pytestmark = pytest.mark.usefixtures("streaming")

DATA = claims()


@pytest.mark.parametrize("suffix", ["parquet", "csv"])
def test_predictions_go_from_file_to_file_without_loading_the_rows(run, tmp_path, monkeypatch, suffix):
    monkeypatch.setattr("countfit.data.large.memory.HEADROOM", 10**12)
    pattern = write(DATA, tmp_path, suffix).replace("*", "part*")
    run("fit", pattern, "y ~ x + region", "--exposure", "years", "--save", "model.json")
    run("predict", "model.json", pattern, "--keep", "policy", "-o", "out.txt")
    found, expected = pd.read_csv("out.txt", index_col="row"), cf.fit("y ~ x + region", DATA, exposure="years")
    pd.testing.assert_frame_equal(found, DATA[["policy"]].join(expected.predict(DATA)), check_names=False)


def test_an_unseen_level_in_a_late_file_is_named_and_leaves_no_output(run, tmp_path):
    cf.fit("y ~ region", DATA[:2_000]).save("model.json")
    done = run("predict", "model.json", write(DATA, tmp_path), "-o", "out.csv", status=2)
    assert "'east' in rows 940 of part2.parquet" in done.stderr
    assert not (tmp_path / "out.csv").exists()


def test_a_condition_applies_to_all_files(run, tmp_path):
    done = run("fit", write(DATA, tmp_path), "y ~ age", "--where", "region == 'east'")
    assert f"keeps {(DATA['region'] == 'east').sum()} of 3,000 rows" in done.stderr


@pytest.mark.parametrize("command", [["analyze"], ["fit", "--where", "year > 60"]])
def test_what_a_cluster_cannot_do_is_refused_before_connecting(run, command):
    assert "--scheduler" in run(*command, "ships.csv", "incidents ~ type", "--scheduler", "", status=2).stderr
