import mpmath as mp
import numpy as np
import pandas as pd
import pytest

import countfit as cf
from tests.reference import public_data


def counts(n, seed=0):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame({"x": rng.uniform(-1, 1, n), "z": rng.normal(size=n), "g": rng.choice(list("abc"), n)})
    return data.assign(y=rng.poisson(np.exp(1 + data.x - data.x**3 + 0.2 * data.z)))


def test_longley_to_nine_digits():
    data = public_data("datasets", "longley")
    with mp.workdps(80):
        x = mp.matrix([[1, *row] for row in data.iloc[:, :6].to_numpy().tolist()])
        inverse = (x.T * x) ** -1
        exact = np.array((inverse * x.T * mp.matrix(data.Employed.tolist())).tolist(), dtype=float).ravel()
        spread = [float(mp.sqrt(inverse[j, j])) for j in range(7)]
    fit = cf.fit("Employed ~ .", data, "gaussian")
    np.testing.assert_allclose(fit.coef, exact, rtol=1e-10)
    np.testing.assert_allclose(fit.se / np.sqrt(fit.scale), spread, rtol=1e-9)


@pytest.mark.parametrize("scale", [1e-200, 1e-12, 1e12, 1e200])
def test_units_dont_matter(scale):
    data = counts(200)
    plain, scaled = cf.fit("y ~ x * g + z", data), cf.fit("y ~ x * g + z", data.assign(x=data.x * scale))
    factor = np.where(plain.coef.index.str.startswith("x"), scale, 1)
    np.testing.assert_allclose(scaled.coef * factor, plain.coef, rtol=1e-9)
    np.testing.assert_allclose(scaled.se * factor, plain.se, rtol=1e-6)


@pytest.mark.parametrize(
    ("centre", "spread", "degree", "n"), [(2000, 15, 3, 100), (1.7e9, 3e7, 3, 100), (2000, 15, 2, 90_000)]
)
@pytest.mark.parametrize("rest", ["", "+ g", "+ t:g + g - 1"])
def test_uncentred_polynomials(centre, spread, degree, n, rest):
    data = counts(n)
    formula = "y ~ " + " + ".join(["t", *(f"I(t^{power})" for power in range(2, degree + 1))]) + rest
    plain, raw = cf.fit(formula, data.assign(t=data.x)), cf.fit(formula, data.assign(t=centre + spread * data.x))
    pd.testing.assert_frame_equal(raw.predict().head(50), plain.predict().head(50), rtol=2e-6)
    highest = f"I(t^{degree})"
    assert raw.table().loc[highest, "statistic"] == pytest.approx(plain.table().loc[highest, "statistic"], rel=1e-5)


@pytest.mark.parametrize(("gap", "aliased"), [(1e-9, False), (1e-13, True), (0, True)])
def test_only_exact_collinearity_is_aliased(gap, aliased):
    data = counts(100)
    fit = cf.fit("y ~ x + near + g", data.assign(near=data.x + gap * data.z))
    same_span = cf.fit("y ~ x + g" if aliased else "y ~ x + z + g", data)
    assert np.isnan(fit.coef["near"]) == aliased == ("aliased" in [note.code for note in fit.notes])
    assert (fit.deviance, fit.df_resid) == pytest.approx((same_span.deviance, same_span.df_resid), rel=1e-6)


def test_rounding_in_a_large_column_isnt_information():
    data = counts(100)
    data = data.assign(constant=np.where(data.z > 0, 0.1 + 0.2, 0.3), shifted=data.x + 1e10)
    assert cf.fit("y ~ x + constant + shifted", data).coef.isna().to_list() == [False, False, True, True]


def test_more_columns_than_rows():
    rng = np.random.default_rng(0)
    y = rng.poisson(20, 10)
    fit = cf.fit_arrays(rng.normal(size=(10, 300)), y)
    assert fit.coef.notna().to_list() == [True] * 10 + [False] * 290
    np.testing.assert_allclose(fit.fitted, y)


def test_an_empty_cell_has_no_prediction():
    data = counts(100).assign(h=lambda d: np.where((d.z > 0) & (d.g != "c"), "v", "u"))
    with pytest.warns(cf.CountfitWarning):
        means = cf.fit("y ~ g * h", data).predict({"g": ["c", "c"], "h": ["u", "v"]})["estimate"]
    np.testing.assert_allclose(means, [data.y[data.g == "c"].mean(), np.nan])


def test_a_small_reference_level_beside_huge_counts():
    fit = cf.fit("y ~ g", {"y": [2, 3, 1e12, 1e12 + 2e6], "g": list("aabb")})
    np.testing.assert_allclose(fit.coef, np.log([2.5, (1e12 + 1e6) / 2.5]), rtol=1e-12)
    np.testing.assert_allclose(fit.se, np.sqrt([0.2, 0.2]), rtol=1e-6)


@pytest.mark.parametrize("outlier", [999.0, 1e9, -1e9])
def test_a_far_outlier(outlier):
    data = counts(60)
    data.loc[0, ["x", "y"]] = outlier, 0
    fit = cf.fit("y ~ x", data)
    residuals = data.y - fit.fitted
    assert (residuals.sum(), residuals @ data.x) == pytest.approx((0, 0), abs=1e-6)


def test_nested_factors_in_many_rows():
    rng = np.random.default_rng(0)
    county = rng.integers(0, 150, 30_000)
    data = pd.DataFrame(
        {"county": pd.Categorical(county), "state": pd.Categorical(county // 10), "y": rng.poisson(3, 30_000)}
    )
    fit = cf.fit("y ~ state + county", data)
    assert fit.coef.isna().sum() == 14
    np.testing.assert_allclose(fit.fitted, data.groupby("county", observed=True).y.transform("mean"), rtol=1e-10)


@pytest.mark.parametrize("family", ["poisson", "negbin", "zip"])
def test_row_order_and_rare_levels_change_neither_the_answer_nor_the_work(family):
    data = counts(100_000)
    data["y"] *= np.random.default_rng(1).choice([0, 1, 2], len(data))
    data.loc[:5, ["g", "y"]] = [["rare", y] for y in (9, 12, 30, 14, 0, 8)]
    shuffled, *ordered = (
        cf.fit("y ~ x + g", d, family) for d in (data, data.sort_values("y"), data.sort_values(["g", "x"]))
    )
    for fit in ordered:
        np.testing.assert_allclose(fit.coef, shuffled.coef, rtol=1e-9)
        np.testing.assert_allclose(fit.se, shuffled.se, rtol=2e-6)
        assert fit.iterations <= 2 * shuffled.iterations


def test_the_number_of_threads_changes_no_digit(monkeypatch):
    data, tables = counts(120_000), []
    for threads in "13":
        monkeypatch.setenv("COUNTFIT_THREADS", threads)
        tables.append(cf.fit("y ~ x * g + z", data).table())
    pd.testing.assert_frame_equal(*tables, check_exact=True)


def test_a_fit_that_doesnt_converge_raises(monkeypatch):
    monkeypatch.setattr("countfit.solver.newton.MOST_ITERATIONS", 2)
    with pytest.raises(cf.ConvergenceError, match="was still moving"):
        cf.fit("y ~ x", counts(50))


@pytest.mark.parametrize("family", ["poisson", "negbin"])
def test_standard_errors_dont_depend_on_the_starting_sample(family):
    data = counts(60_000)
    data["y"] *= np.random.default_rng(1).choice([1, 3], len(data))
    first, *others = (cf.fit("y ~ x + z + g", data.sample(frac=1, random_state=seed), family) for seed in range(4))
    for fit in others:
        np.testing.assert_allclose(fit.se, first.se, rtol=1e-8)
