"""A profile's search takes few refits, and its bounds are still where the likelihood ratio says."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import countfit as cf
from countfit.inference import profile_search


def test_saving_shares_refits_among_the_levels(monkeypatch, tmp_path):
    fit = cf.fit("y ~ 0 + g", pd.DataFrame({"g": list("aaaabbbb"), "y": [0, 0, 0, 0, 3, 9, 1, 14]}), "poisson")
    refits = []
    restricted = profile_search.restricted
    monkeypatch.setattr(profile_search, "restricted", lambda *given: refits.append(given) or restricted(*given))
    fit.save(tmp_path / "fit.json")
    assert 0 < len(refits) < 30
    for level in (0.5, 0.95, 0.999):
        # Four zeros have the likelihood ratio 8 exp(b).
        bound = cf.load(tmp_path / "fit.json").table(level).conf_high.iloc[0]
        assert bound == pytest.approx(np.log(stats.chi2.ppf(level, 1) / 8), abs=1e-7)
