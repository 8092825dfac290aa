"""The small_sample correction, against glmmTMB's REML, a direct Cox-Reid maximization, and closed forms."""

import pickle
from importlib import import_module

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats

import countfit as cf
from countfit.errors import ConvergenceError

# The package's attribute of this name is the function.
small_sample = import_module("countfit.model.corrections.small_sample")

GROUPS = pd.DataFrame(
    {"g": np.repeat(np.arange(6), [4, 6, 8, 5, 7, 6]), "w": np.arange(36) % 4, "h": np.arange(36) % 5}
)
GROUPS["x"] = GROUPS.g % 2
GROUPS["y"] = np.ravel(
    [
        [7, 11, 10, 12, 37, 45, 37, 20, 34, 47, 18, 12, 20, 12, 11, 15, 18, 14],
        [24, 15, 8, 11, 9, 55, 53, 59, 53, 60, 44, 45, 60, 37, 27, 23, 37, 83],
    ]
)
GROUPS["rest"] = 200 - GROUPS.y
ROWS = pd.DataFrame({"y": [3, 14, 0, 9, 22, 5, 7, 31, 2, 12], "x": [0.1, 0.9, 0.3, 0.2, 1.4, 1.1, 0.5, 1.0, 0.8, 0.4]})


def codes(fit):
    return [note.code for note in fit.corrections]


@pytest.fixture
def reml_estimates(monkeypatch):
    """The REML estimates of the variance parameters in each corrected fit, which a fit doesn't report."""
    found = []
    estimate = small_sample.cox_reid_estimate

    def recorded(joint, is_coefficient, is_variance):
        point = estimate(joint, is_coefficient, is_variance)
        found.append(point.x[is_variance])
        return point

    monkeypatch.setattr(small_sample, "cox_reid_estimate", recorded)
    return found


# From glmmTMB(REML = TRUE), which takes the determinant at the joint mode, and so agrees only to about 1%.
@pytest.mark.parametrize(
    ("formula", "family", "variances", "errors"),
    [
        ("y ~ x + w + (1 | g)", "poisson", [0.7621554], [0.4465215, 0.6274409, 0.02736589]),
        ("y ~ x + w + (1 | g)", "negbin", [np.log(15.73062), 0.7542875], [0.4503751, 0.6270458, 0.05024082]),
        ("y ~ x + w + (1 | g) + (1 | h)", "poisson", [0.7573971, 0.1512721], [0.4491687, 0.6236487, 0.02935155]),
        ("cbind(y, rest) ~ x + w + (1 | g)", "binomial", [0.8823712], [0.5158113, 0.7253913, 0.03060862]),
    ],
)
def test_against_glmmtmb(formula, family, variances, errors, reml_estimates):
    fit = cf.fit(formula, GROUPS, family)
    np.testing.assert_allclose(fit.se, errors, 0.01)
    np.testing.assert_allclose(np.abs(reml_estimates[0]), variances, 0.01)
    textbook = cf.fit(formula, GROUPS, family, correct=False)
    assert (codes(fit), codes(textbook)) == (["small_sample"], [])
    assert (fit.coef.tolist(), fit.loglik) == (textbook.coef.tolist(), textbook.loglik)
    pd.testing.assert_frame_equal(fit.random_table(), textbook.random_table())


def test_random_slopes_against_glmmtmb():
    fit = cf.fit("y ~ x + w + (w | g)", GROUPS, "poisson")
    np.testing.assert_allclose(fit.se, [0.4736426, 0.6471474, 0.07773595], 0.02)
    assert fit.df_test.between(4, 6).all()


def negbin_information(columns, y, mu, theta):
    return columns.T * (mu * theta * (theta + y) / (theta + mu) ** 2) @ columns


def direct_cox_reid(data):
    """The Cox-Reid log(theta) of y ~ x, and the coefficients' information there."""
    columns = np.column_stack([np.ones(len(data)), data.x])
    y = data.y.to_numpy()

    def profile(log_theta):
        theta = np.exp(log_theta)

        def loss(beta):
            return -stats.nbinom.logpmf(y, theta, theta / (theta + np.exp(columns @ beta))).sum()

        best = optimize.minimize(loss, [2.0, 0.0], tol=1e-9)
        return best.fun, negbin_information(columns, y, np.exp(columns @ best.x), theta)

    def adjusted(log_theta):
        loss, information = profile(log_theta)
        return loss + np.linalg.slogdet(information)[1] / 2

    log_theta = optimize.minimize_scalar(adjusted, bounds=(-2, 9), options={"xatol": 1e-4}).x
    return log_theta, profile(log_theta)[1]


def test_theta_against_a_direct_maximization(reml_estimates):
    fit = cf.fit("y ~ x", ROWS, "negbin")
    log_theta, information = direct_cox_reid(ROWS)
    np.testing.assert_allclose(fit.vcov, np.linalg.inv(information), 0.01)
    assert reml_estimates[0] == pytest.approx([log_theta], abs=2e-3)
    assert fit.theta == cf.fit("y ~ x", ROWS, "negbin", correct=False).theta
    assert fit.table().conf_high.tolist() == pytest.approx((fit.coef + stats.t.ppf(0.975, 8) * fit.se).tolist())


def test_an_alpha_of_zero_can_have_a_positive_reml_estimate():
    data = pd.DataFrame({"y": [7, 13, 10, 6, 14, 16, 24, 20, 14, 25], "x": np.arange(10) // 5})
    fit = cf.fit("y ~ x", data, "negbin")
    assert fit.theta == np.inf
    np.testing.assert_allclose(fit.vcov, np.linalg.inv(direct_cox_reid(data)[1]), 2e-3)
    assert (fit.se > 1.05 * cf.fit("y ~ x", data, "poisson").se).all()


@pytest.mark.parametrize(("formula", "family", "df"), [("y ~ x", "negbin", 10), ("y ~ x + (1 | g)", "poisson", 4)])
def test_a_variance_that_reml_too_puts_at_zero_gives_poisson_errors_with_t(formula, family, df):
    data = pd.DataFrame({"y": [9, 12, 10, 11] * 3, "g": np.arange(12) // 2, "x": np.arange(12) // 2 % 2})
    fit = cf.fit(formula, data, family)
    np.testing.assert_allclose(fit.se, cf.fit("y ~ x", data, "poisson").se, 1e-4)
    np.testing.assert_allclose(fit.df_test, df, 0.02)


class Normal(cf.Family):
    name = "normal"
    links = ("identity",)
    mean_range = (-np.inf, np.inf)
    extra = ("sigma",)

    def loglik(self, obs, eta):
        return stats.norm.logpdf(obs.y, eta[0], np.exp(eta[1]))


def test_a_users_normal_family_gets_the_t_tests_of_least_squares():
    fit = cf.fit("y ~ x", ROWS, Normal)
    line = stats.linregress(ROWS.x, ROWS.y)
    assert fit.se["x"] == pytest.approx(line.stderr, 1e-3)
    assert fit.table().p_value["x"] == pytest.approx(line.pvalue, 5e-3)


def test_each_coefficient_has_the_df_of_its_own_stratum():
    rng = np.random.default_rng(0)
    plot = np.arange(240) // 10
    block = plot // 4
    y = rng.poisson(np.exp(3 + rng.normal(0, 0.4, 6)[block] + rng.normal(0, 0.3, 24)[plot]))
    data = {"y": y, "block": block, "plot": plot, "a": block % 2, "b": plot % 2, "c": np.arange(240) % 2}
    df = cf.fit("y ~ a + b + c + (1 | block/plot)", data, "poisson").df_test
    assert df["a"] == pytest.approx(4, abs=0.1)
    assert 17 <= df["b"] <= 22
    assert df["c"] == 236


def test_the_design_alone_decides():
    rng = np.random.default_rng(1)
    g = np.arange(160) // 4
    data = pd.DataFrame(rng.normal(size=(160, 9)), columns=list("abcdefhij")).assign(g=g, y=rng.poisson(5, 160))
    formula = "y ~ a + b + c + d + e + f + h + i + j"
    assert codes(cf.fit(f"{formula} + (1 | g)", data, "poisson")) == []
    between = data.groupby("g").transform("first").assign(g=g, y=data.y)
    assert codes(cf.fit(f"{formula} + (1 | g)", between, "poisson")) == ["small_sample"]
    assert codes(cf.fit(formula, data, "negbin")) == []
    assert codes(cf.fit(formula, data[:40], "negbin")) == ["small_sample"]
    assert codes(cf.fit("y ~ x", ROWS, "negbin", theta=2)) == []
    assert "small_sample" not in codes(cf.fit("y ~ x", ROWS.assign(y=0), "negbin"))
    assert "small_sample" not in codes(cf.fit("y ~ x", ROWS, "negbin", cov="HC3"))


def test_frequencies_count_as_rows():
    data = ROWS.assign(n=[1, 2, 1, 1, 3, 1, 1, 2, 1, 1])
    long = cf.fit("y ~ x", data.loc[data.index.repeat(data.n)], "negbin")
    pd.testing.assert_frame_equal(cf.fit("y ~ x", data, "negbin", freq="n").table(), long.table(), rtol=1e-3)
    assert long.df_test.tolist() == [12, 12]


def test_a_level_without_events_adds_no_df():
    data = pd.concat([ROWS.assign(f="a"), pd.DataFrame({"y": 0, "x": np.linspace(0, 1, 60), "f": "b"})])
    table = cf.fit("y ~ x + f", data, "negbin").table()
    pd.testing.assert_frame_equal(table[:2], cf.fit("y ~ x", ROWS, "negbin").table(), rtol=1e-3)


def test_a_hurdle_counts_its_positive_rows_and_keeps_its_zero_part():
    data = pd.concat([ROWS, pd.DataFrame({"y": 0, "x": np.linspace(0, 1.5, 90)})])
    fit = cf.fit("y ~ x | x", data, "hurdle_negbin")
    assert fit.df_test.tolist() == [7, 7, np.inf, np.inf]
    np.testing.assert_allclose(fit.se[:2], cf.fit("y ~ x", data[data.y > 0], "truncated_negbin").se, 1e-3)
    np.testing.assert_allclose(fit.se[2:], cf.fit("y ~ x | x", data, "hurdle_negbin", correct=False).se[2:])


def test_without_a_reml_estimate_the_table_has_a_note(monkeypatch):
    def fail(*arguments):
        raise ConvergenceError("no maximum")

    monkeypatch.setattr(small_sample, "cox_reid_estimate", fail)
    for formula, data, family, df in [("y ~ x", ROWS, "negbin", 8), ("y ~ x + (1 | x)", GROUPS, "poisson", 1)]:
        fit = cf.fit(formula, data, family)
        assert fit.se.tolist() == cf.fit(formula, data, family, correct=False).se.tolist()
        assert fit.df_test.tolist() == pytest.approx([df, df], 0.05)
        assert "REML has no estimate" in fit.corrections[0].message


def test_groups_that_the_coefficients_use_up_leave_the_df_within_them():
    fit = cf.fit("y ~ factor(g) + w + (1 | g)", GROUPS, "poisson")
    assert "REML has no estimate" in fit.corrections[0].message
    assert fit.df_test["w"] == 29


@pytest.mark.parametrize(("size", "deviation"), [(1e5, 0.002), (1e7, 0.5), (1e9, 0.5)])
def test_large_counts_give_the_t_test_of_the_groups_logs(size, deviation):
    rng = np.random.default_rng(2)
    g = np.arange(60) // 10
    y = rng.poisson(size * np.exp(rng.normal(0, deviation, 6))[g])
    fit = cf.fit("y ~ x + (1 | g)", {"y": y, "g": g, "x": g % 2}, "poisson")
    line = stats.linregress(np.arange(6) % 2, np.log(np.bincount(g, y)))
    assert (fit.se["x"], fit.df_test["x"]) == pytest.approx((line.stderr, 4), 0.01)


@pytest.mark.parametrize(("formula", "data"), [("y ~ x", ROWS), ("y ~ x + w + (1 | g)", GROUPS)])
def test_saved_and_pickled_fits_keep_the_correction(formula, data, tmp_path):
    fit = cf.fit(formula, data, "negbin")
    copies = [pickle.loads(pickle.dumps(fit))]
    fit.save(tmp_path / "fit.json")
    for copy in [*copies, cf.load(tmp_path / "fit.json")]:
        assert copy.corrections == fit.corrections
        pd.testing.assert_frame_equal(copy.table(), fit.table())
        pd.testing.assert_frame_equal(copy.predict(data), fit.predict(data))


def test_a_new_group_has_the_reml_variance(tmp_path):
    fit = cf.fit("y ~ x + w + (1 | g)", GROUPS)
    fit.save(tmp_path / "model.json")
    new = {"x": [0], "w": [0]}
    deviation = 0.7621554  # from glmmTMB(REML = TRUE)
    for each in (fit, cf.load(tmp_path / "model.json")):
        error = each.predict(new, kind="link", group="new")["std_error"].item()
        assert error == pytest.approx(np.hypot(fit.se["Intercept"], deviation), rel=0.01)
        average = each.predict(new, group="average")["estimate"].item()
        assert average == pytest.approx(np.exp(fit.coef["Intercept"] + deviation**2 / 2), rel=0.01)
    plain = fit.update(correct=False)
    error = plain.predict(new, kind="link", group="new")["std_error"].item()
    assert error == pytest.approx(np.hypot(plain.se["Intercept"], plain.random_sd.item()))


def test_two_events_do_not_take_the_reml_variance_to_infinity():
    data = pd.DataFrame({"g": np.repeat(np.arange(6), 5), "y": np.isin(np.arange(30), [11, 27]).astype(int)})
    data["x"] = np.random.default_rng(202).normal(size=30).round(1)
    data["t"] = data.g % 2
    error = cf.fit("y ~ x + t + (1 | g)", data, "binomial").table().std_error["t"]
    plain = cf.fit("y ~ x + t", data, "binomial").table().std_error["t"]
    # Two means of three groups each, at a standard deviation of 10 at most, and the error from their rows.
    assert plain < error < np.hypot(10 * np.sqrt(2 / 3), plain)
    reversed_rows = cf.fit("y ~ x + t + (1 | g)", data[::-1], "binomial")
    assert reversed_rows.table().std_error["t"] == pytest.approx(error, rel=1e-3)


@pytest.mark.slow
def test_an_adjustment_that_rises_with_the_deviation_gives_the_same_errors_with_freq():
    data = pd.DataFrame(
        {
            "y": [0, 0, 0, 0, 1, 0, 5, 2, 0, 0, 0, 0],
            "f": list("cabbcbabbbaa"),
            "g": [5, 0, 3, 2, 4, 3, 4, 2, 2, 1, 5, 1],
            "k": [2, 3, 1, 3, 2, 3, 3, 2, 3, 3, 1, 1],
            "x": [-0.7, -0.76, -0.32, 0.38, 0.27, -0.05, 0.25, -0.25, -1.83, -1.39, 0.83, 0.98],
            "z": [-0.22, 0.22, -0.99, -1.56, -1.63, 0.02, 0.94, 0.41, -0.21, 0.71, 0.46, 0.37],
            "e": [1.22, 0.66, 1.95, 1.69, 1.09, 0.67, 1.61, 1.56, 1.6, 1.54, 1.34, 1.26],
        }
    )
    formula = "y ~ x + z + f + (1 | g)"
    counted = cf.fit(formula, data, "negbin", exposure="e", freq="k")
    repeated = cf.fit(formula, data.loc[data.index.repeat(data.k)], "negbin", exposure="e")
    assert counted.se.tolist() == pytest.approx(repeated.se.tolist(), rel=1e-4)
    assert (counted.se > counted.update(correct=False).se).all()
