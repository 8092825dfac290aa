import io
import json

import numpy as np
import pandas as pd
import pytest

import countfit as cf

FORMULA = "incidents ~ type + year"
MODEL = ("ships.csv", FORMULA, "--exposure", "service")


@pytest.fixture
def fit(ships):
    return cf.fit(FORMULA, ships, exposure="service")


def table_of(result):
    return pd.read_csv(io.StringIO(result.stdout), index_col=0)


def test_hypotheses(run, fit):
    hypotheses = ["year = 0.05", "type"]
    rows = json.loads(run("test", *MODEL, *hypotheses, "--test", "lr", "--json").stdout)["rows"]
    expected = [(text, fit.test(text, "lr").p_value) for text in hypotheses]
    assert [(row["hypothesis"], row["p_value"]) for row in rows] == expected
    assert "Did you mean" in run("test", *MODEL, "yaer = 0", status=2).stderr


def test_anova(run, fit):
    np.testing.assert_allclose(table_of(run("anova", *MODEL, "--type", "1", "--csv")), fit.anova(1))
    assert f"{fit.anova().statistic['year']:.5g}" in run("anova", *MODEL).stdout


def test_contrasts(run, fit):
    result = run("contrasts", *MODEL, "type", "--adjust", "holm", "--csv")
    np.testing.assert_allclose(table_of(result), fit.contrasts("type", "holm"))
    assert "Each estimate is the ratio" in result.stderr


def test_compare_reads_standard_input_once(run, ships, fit):
    arguments = ("-", "incidents ~ type", FORMULA, FORMULA, "--exposure", "service", "--csv")
    families = ("--family", "poisson", "--family", "poisson", "--family", "negbin")
    found = table_of(run("compare", *arguments, *families, stdin=ships.to_csv(index=False)))
    poisson = fit.update(family="poisson")
    expected = cf.compare(poisson.update("incidents ~ type"), poisson, fit.update(family="negbin"))
    np.testing.assert_allclose(found[["aic", "p_value"]], expected[["aic", "p_value"]])
    assert "several formulas" in run("compare", *MODEL, status=2).stderr


def test_check(run, fit):
    found = table_of(run("check", *MODEL, "--csv"))
    expected = [*fit.gof().p_value, *fit.overdispersion().p_value, *fit.zero_inflation().p_value]
    expected += [*fit.specification().p_value, *fit.independence().p_value]
    np.testing.assert_allclose(found.p_value, expected, rtol=1e-9)
    assert "<=0.005  simulation" in run("check", "ships.csv", "incidents ~ 1").stdout
    assert "concerns counts" in run("check", "ships.csv", "service ~ year", "--family", "gaussian").stdout
