import pandas as pd
import pytest
from scipy import stats

import countfit as cf
from tests.reference import from_r


def test_agrees_with_r(quine):
    want = from_r("inference")["cmh"]
    data = quine.assign(first=quine.Age == "F1")
    assert cf.cmh(data, "Sex", "Lrn", ["Eth", "first"]).statistic == pytest.approx(want["two_by_two"])
    counted = quine.groupby(["Age", "Lrn", "Sex"]).size().reset_index(name="n")
    general = cf.cmh(counted, "Age", "Lrn", "Sex", count="n")
    assert (general.statistic, general.df) == pytest.approx((want["general"], 3))


def test_one_stratum_gives_pearsons_statistic_and_a_lone_row_adds_nothing(quine):
    lone = pd.DataFrame({"Age": ["F9", None], "Sex": "F", "all": [1, 0]})
    test = cf.cmh(pd.concat([quine.assign(all=0), lone]), "Age", "Sex", "all")
    pearson = stats.chi2_contingency(pd.crosstab(quine.Age, quine.Sex))
    assert (test.statistic, test.df) == pytest.approx((pearson.statistic * 145 / 146, 3))
    assert "1 row with a missing value" in str(test)


def test_bad_tables_are_refused(quine):
    with pytest.raises(cf.DataError, match="nothing to test"):
        cf.cmh(quine, "Eth", "Sex", "row")
    with pytest.raises(cf.DataError, match="isn't a count"):
        cf.cmh(quine.assign(n=0.5), "Eth", "Sex", "Age", count="n")
    with pytest.raises(cf.FormulaError, match="'Sex'"):
        cf.cmh(quine, "Eth", "Sexx", "Age")
