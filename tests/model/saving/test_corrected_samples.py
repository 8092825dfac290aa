"""Files that format 2 wrote for corrected fits must give the same results in every release. Never write them again."""

import json
from pathlib import Path

import numpy as np
import pytest

import countfit as cf

FOLDER = Path(__file__).parent / "format_2_corrections"
EXPECTED = json.loads((FOLDER / "expected.json").read_text())


@pytest.mark.parametrize("name", EXPECTED["samples"])
def test_a_sample_keeps_its_corrections(name):
    fit = cf.load(FOLDER / f"{name}.json")
    expected = EXPECTED["samples"][name]
    assert name in expected["codes"]
    assert [note.code for note in fit.corrections] == expected["codes"]
    np.testing.assert_allclose(fit.table(), np.array(expected["table"], float), rtol=1e-8)
    for method in ("predict", "predict_interval"):
        found = getattr(fit, method)(EXPECTED["rows"], **expected["options"])
        np.testing.assert_allclose(found, np.array(expected[method], float), rtol=1e-8)
