"""Files that a format wrote must give the same results in every release. Never edit or write them again."""

import json
from pathlib import Path

import numpy as np
import pytest

import countfit as cf
from tests.model.saving.typed_fits import table

FOLDERS = [Path(__file__).parent / name for name in ("format_1_types", "format_2")]
SAMPLES = [
    pytest.param(folder / f"{name}.json", predictions, id=f"{folder.name}-{name}")
    for folder in FOLDERS
    for name, predictions in json.loads((folder / "expected.json").read_text()).items()
]


@pytest.mark.filterwarnings("ignore::countfit.CountfitWarning")
@pytest.mark.parametrize(("path", "predictions"), SAMPLES)
def test_a_sample_predicts_as_it_did(path, predictions, tmp_path):
    new = table(path.stem, tmp_path, is_new=True)
    cf.load(path).save(tmp_path / "again.json")
    for each in (path, tmp_path / "again.json"):
        np.testing.assert_allclose(cf.load(each).predict(new), np.array(predictions, float), rtol=1e-8)


@pytest.mark.parametrize("folder", FOLDERS)
@pytest.mark.parametrize("name", ["float32", "zoned", "period", "labelled"])
def test_a_sample_takes_its_rows(folder, name, tmp_path):
    saved = cf.load(folder / f"{name}.json")
    assert cf.load(folder / f"{name}.json", data=table(name, tmp_path)).deviance == pytest.approx(saved.deviance)


def test_the_labels_of_clusters_are_not_saved(tmp_path):
    cf.fit("y ~ x", table("labelled", tmp_path), cluster="grade").save(tmp_path / "model.json")
    assert "middle" not in (tmp_path / "model.json").read_text()
