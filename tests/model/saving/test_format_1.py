"""Files that format 1 wrote must give the same results in every release. Never edit or write them again."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import countfit as cf

FOLDER = Path(__file__).parent / "format_1"
EXPECTED = json.loads((FOLDER / "expected.json").read_text())
NEW = pd.DataFrame(EXPECTED["rows"])


@pytest.mark.filterwarnings("ignore::countfit.CountfitWarning")
@pytest.mark.parametrize("name", EXPECTED["predictions"])
def test_a_sample_predicts_as_it_did(name):
    fit = cf.load(FOLDER / f"{name}.json")
    new = NEW[["u", "n"]].to_numpy() if name == "sparse" else NEW
    np.testing.assert_allclose(fit.predict(new), np.array(EXPECTED["predictions"][name], float), rtol=1e-8)
    assert fit.coef.index[-1].rpartition(":")[2] in str(fit)


def test_every_sample_is_tested():
    assert {path.stem for path in FOLDER.iterdir()} == {"expected", *EXPECTED["predictions"]}
