"""Functions of coefficients, standardized rates, attributable events, chosen rows, Dunnett's method and R2."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import countfit as cf
from tests.large import write
from tests.reference import from_r, public_data

R = from_r("summaries")
SHIPS = cf.datasets.load("ships")


@pytest.mark.parametrize("family", ["poisson", "quasipoisson"])
def test_dunnett_matches_emmeans(family):
    fit = cf.fit("incidents ~ type + factor(year) + period", SHIPS, family, exposure="service", correct=False)
    table = fit.contrasts("type", reference="D")
    expected = pd.DataFrame(R["dunnett"][family], ["A / D", "B / D", "C / D", "E / D"])
    pd.testing.assert_frame_equal(table[expected.columns], expected, check_names=False, rtol=5e-3, atol=1e-3)
    np.testing.assert_allclose(table.std_error, expected.std_error, rtol=1e-6)


def test_standardized_risks_match_emmeans():
    fit = cf.fit("low ~ factor(race) * smoke + lwt", public_data("MASS", "birthwt"), "binomial", correct=False)
    for column, values in R["standardized"].items():
        np.testing.assert_allclose(fit.means("race", over="rows")[column], values, rtol=1e-6)


def test_a_saturated_model_gives_the_directly_standardized_rate(table):
    standard = pd.DataFrame({"h": ["u", "v"], "t": [3.0, 7.0]})
    found = cf.fit("y ~ g * h", table, "poisson", exposure="t").means("g", over=standard, per=100)
    totals = table.groupby(["g", "h"])[["y", "t"]].sum()
    np.testing.assert_allclose(found.estimate, (totals.y / totals.t).unstack() @ [30, 70])
    np.testing.assert_allclose(found.std_error**2, (totals.y / totals.t**2).unstack() @ [900, 4900])
    np.testing.assert_allclose(found.conf_low * found.conf_high, found.estimate**2)


def test_the_attributable_fraction_is_levins(table):
    found = cf.fit("y ~ h", table, "poisson", exposure="t").attributable(h="u")
    (y0, t0), (y1, t1) = table.groupby("h")[["y", "t"]].sum().to_numpy()
    excess = t1 / (t0 + t1) * ((y1 / t1) / (y0 / t0) - 1)
    np.testing.assert_allclose(found.estimate, [y1 - y0 * t1 / t0, excess / (1 + excess)])
    assert found.std_error["number"] == pytest.approx(np.sqrt(y1 + y0 * (t1 / t0) ** 2))
    reach = stats.norm.ppf(0.975) * np.sqrt(y1 / (y0 * (y0 + y1)))
    assert 1 - found.conf_low["fraction"] == pytest.approx(np.exp(reach) / (1 + excess))


def test_a_function_of_coefficients_has_the_delta_methods_error(table):
    fit = cf.fit("y ~ x + z + g", table, "negbin")
    found = fit.estimate({"ratio": "x / z", "rise": "exp(x + g[T.b]) - 1", "theta": "theta"})
    x, z, b = fit.coef[["x", "z", "g[T.b]"]]
    gradients = np.array([[1 / z, -x / z**2, 0], [np.exp(x + b), 0, np.exp(x + b)]])
    covariance = fit.vcov.loc[["x", "z", "g[T.b]"], ["x", "z", "g[T.b]"]].to_numpy()
    np.testing.assert_allclose(found.estimate, [x / z, np.expm1(x + b), fit.theta])
    np.testing.assert_allclose(found.std_error[:2] ** 2, np.diag(gradients @ covariance @ gradients.T))
    assert found.std_error["theta"] == pytest.approx(fit.dispersion.std_error["theta"])


def test_intervals_have_the_degrees_of_freedom_of_the_corrections(table):
    fit = cf.fit("y ~ x + h", table, "poisson", cluster="unit")
    np.testing.assert_allclose(fit.estimate("x").iloc[0], fit.table().loc["x"])
    number = fit.attributable(h="u").loc["number"]
    assert (number.conf_high - number.estimate) / number.std_error >= stats.t.ppf(0.975, 11) - 1e-9
    rate = fit.means("h", over="rows").iloc[0]
    assert np.log(rate.conf_high / rate.estimate) * rate.estimate / rate.std_error >= stats.t.ppf(0.975, 11) - 1e-9


@pytest.mark.parametrize(
    ("formula", "family", "options"),
    [
        ("y ~ x * h + g | h", "zip", {}),
        ("y ~ x * h + g", "hurdle_poisson", {}),
        ("y ~ x * h + g", "poisson", {"absorb": "unit"}),
        ("y ~ x * h + g + (1 | unit)", "poisson", {}),
        ("y ~ x * h + g", "poisson", {"sampling_weights": "n", "cluster": "unit"}),
    ],
)
def test_attributable_events_are_differences_of_predictions(table, formula, family, options):
    fit = cf.fit(formula, table, family, exposure="t", **options)
    weights = table.n if "sampling_weights" in options else 1
    change = weights * (fit.predict(table).estimate - fit.predict(table.assign(h="u")).estimate)
    assert fit.attributable(h="u").estimate["number"] == pytest.approx(change.sum())
    assert fit.attributable(h="u", where="z > 0").estimate["number"] == pytest.approx(change[table.z > 0].sum())


def test_effects_are_averaged_within_the_chosen_rows(table):
    fit = cf.fit("y ~ x * h + z | h", table, "zip")
    u, v = (fit.predict(table.assign(h=level)).estimate for level in "uv")
    kept = table.z > 0
    by_group = fit.effects("h", by="g", where="z > 0")
    np.testing.assert_allclose(by_group.estimate, (v - u)[kept].groupby(table.g).mean())
    assert fit.ratio("h", where="z > 0").estimate.item() == pytest.approx(v[kept].sum() / u[kept].sum())


def test_streamed_rows_give_the_same_summaries(table, tmp_path, request):
    data = table.assign(law=1 * (table.x > 3))
    held = cf.fit("y ~ x * law + g", data, "poisson")
    request.getfixturevalue("streaming")
    streamed = cf.fit("y ~ x * law + g", write(data, tmp_path), "poisson")
    for call in (
        lambda fit: fit.effects(by="h", where="z > 0"),
        lambda fit: fit.means("law", over="rows"),
        lambda fit: fit.attributable(g="a", where="z > 0"),
        lambda fit: fit.r2.to_frame(),
    ):
        pd.testing.assert_frame_equal(call(streamed), call(held), rtol=1e-7)


def test_r2_matches_r():
    r2 = cf.fit("Days ~ Eth + Age", public_data("MASS", "quine"), "negbin", correct=False).r2
    assert r2.to_dict() == pytest.approx(R["r2"], rel=1e-6)


def test_sampling_weights_give_the_r2_of_frequencies(table):
    survey, counted = (cf.fit("y ~ x", table, "poisson", **{name: "n"}) for name in ("sampling_weights", "freq"))
    pd.testing.assert_series_equal(survey.r2, counted.r2)


def test_summary_is_what_a_fit_prints(table):
    fit = cf.fit("y ~ x", table)
    assert (repr(fit.summary()), fit.summary()._repr_html_()) == (repr(fit), fit._repr_html_())


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda fit: fit.estimate("exp(xx)"), "no coefficient 'xx'"),
        (lambda fit: fit.estimate("exp(x"), "closing bracket"),
        (lambda fit: fit.estimate("1 + 2"), "uses no coefficient"),
        (lambda fit: fit.attributable(), "needs a column"),
        (lambda fit: fit.attributable(g=["a", "b"]), "one value"),
        (lambda fit: fit.effects(where="x > 99"), "where="),
        (lambda fit: fit.effects(0.9), "level=0.9"),
        (lambda fit: fit.means("g", over="all"), 'over must be "rows"'),
        (lambda fit: fit.means("g", over={"x": [1.0, np.nan]}), "missing values"),
        (lambda fit: fit.means("g", where="x > 1"), 'Add over="rows"'),
        (lambda fit: fit.contrasts("g", reference="d"), "no level 'd'"),
        (lambda fit: fit.contrasts("g", "dunnett"), "reference="),
    ],
)
def test_bad_arguments_name_the_remedy(table, call, message):
    with pytest.raises(cf.CountfitError, match=message):
        call(cf.fit("y ~ g + x", table, "poisson"))


def test_a_value_that_the_formula_learned_is_a_constant(table):
    assert "whatever the values" in cf.fit("y ~ I(x - quantile(x, 0.3)) + z", table).ratio("x").attrs["note"]
    data = table.assign(month=table.unit + 1)
    learned, written = (cf.fit(f"y ~ harmonic(month, {period})", data).explain() for period in ("max(month)", 12))
    assert str(learned) == str(written)


def test_streamed_rows_refuse_a_condition_that_needs_them_all(table, tmp_path, monkeypatch):
    monkeypatch.setattr("countfit.data.large.files.LOADED_BYTES", 0)
    fit = cf.fit("y ~ x", write(table, tmp_path), "poisson")
    with pytest.raises(cf.OptionError, match=r"can't compute quantile\(x, 0.5\)"):
        fit.effects(where="x > quantile(x, 0.5)")


@pytest.mark.parametrize("where", ["x > median(x)", "lump(g, 3) == 'Other'"])
def test_a_condition_counts_a_row_by_its_frequency(where):
    data = pd.DataFrame({"y": [1, 2, 2, 5, 4, 9], "x": range(6), "g": list("abbbcd"), "n": [9, 1, 1, 1, 1, 1]})
    grouped = cf.fit("y ~ x", data, "poisson", freq="n")
    single = cf.fit("y ~ x", data.loc[data.index.repeat(data["n"])], "poisson")
    np.testing.assert_allclose(grouped.effects(where=where), single.effects(where=where), rtol=1e-6)
