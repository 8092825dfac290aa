"""Whatever is asked of a fit has the same answer from files, from Dask and in memory."""

import pandas as pd
import pytest

import countfit as cf
from countfit.checking.battery import usual_checks
from tests.large import claims, write

DATA = claims(1_500).assign(holder=lambda data: ("p" + data["policy"].astype("str")).mask(data.index == 7))
FORMULA = "y ~ x + region"
RESULTS = {
    "anova": lambda fit: fit.anova(),
    "score test": lambda fit: [fit.test("x = 0.2", "score").statistic],
    "gof": lambda fit: fit.gof(method="moments")[["statistic", "p_value"]],
    "gof by another column": lambda fit: fit.gof(by="share").table,
    "gof by a late level": lambda fit: fit.gof(by="region").table,
    "marginal": lambda fit: fit.marginal(),
    "residuals": lambda fit: fit.residuals("quantile", standardized=True),
    "influence": lambda fit: fit.influence(),
    "prediction intervals": lambda fit: fit.predict_interval(),
    "effects": lambda fit: fit.effects(),
    "another column of a sample": lambda fit: column_of(fit._estimate.rows.sample(100), "amount"),
    "summary": lambda fit: [str(fit)],
}


def column_of(rows, name):
    return rows.frame.table[name][rows.positions]


@pytest.fixture(params=["files", "dask"])
def data(request, streaming, tmp_path):
    if request.param == "files":
        yield write(DATA, tmp_path, files=2)
        return
    with pytest.importorskip("dask").config.set(scheduler="sync"):
        yield pytest.importorskip("dask.dataframe").from_pandas(DATA, npartitions=2)


def test_every_result_is_the_same(data):
    found, expected = (cf.fit(FORMULA, each, exposure="years") for each in (data, DATA))
    for name, result in RESULTS.items():
        ours = result(found)
        ours = ours.compute() if hasattr(ours, "compute") else ours
        pd.testing.assert_frame_equal(pd.DataFrame(ours), pd.DataFrame(result(expected)), rtol=1e-7, obj=name)


def test_a_report_leaves_out_what_needs_the_rows_in_memory(data):
    fit = cf.fit("y ~ x", data)
    with pytest.raises(cf.OptionError, match="needs the rows in memory"):
        fit.plot.influence()
    checks = usual_checks(fit._estimate, fit._estimate)
    assert "gof" in checks
    assert all(check.verdict for check in checks.values())


@pytest.mark.parametrize("options", [{"cov": "HC3"}, {"cluster": "policy"}, {"cluster": ["holder", "age"]}], ids=str)
def test_robust_errors_are_the_same(data, options, monkeypatch):
    monkeypatch.setattr("countfit.data.conversion.MANY_WORDS", 10)
    found, expected = (cf.fit(FORMULA, each, **options) for each in (data, DATA))
    pd.testing.assert_frame_equal(found.table(), expected.table(), rtol=1e-8)
