"""The `smoothness` correction: errors averaged over how much a curve may bend."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import countfit as cf
from countfit.design.smooths.terms import smooth_terms
from countfit.model.smooths.freedom import smoothing_of

SAVED = Path(__file__).parent.parent / "saving" / "format_3_smooth"


def hump(rows, seed=3, height=0.3):
    rng = np.random.default_rng(seed)
    x = rng.random(rows)
    return pd.DataFrame({"x": x, "y": rng.poisson(np.exp(0.5 + height * np.sin(2 * np.pi * x)))})


def codes(fit):
    return [note.code for note in fit.corrections]


def test_the_errors_are_the_posteriors_of_a_normal_model_summed_over_a_grid_of_strengths():
    table = hump(60)
    fit = cf.fit("y ~ s(x, k=6)", table, "gaussian")
    assert codes(fit) == ["smoothness"]
    estimate = fit._estimate
    (term,) = smooth_terms(estimate.design, estimate.family)
    columns = np.column_stack([np.ones(60), term.basis.columns(table["x"].to_numpy()[None]).T])
    penalty = np.append(0, term.basis.penalties[0])
    smoothing = smoothing_of(estimate)
    chosen = smoothing.selection.best.parameters[0]
    y = table["y"].to_numpy(float)

    def posterior(log_strength):
        precision = columns.T @ columns + np.diag(np.exp(log_strength) * penalty)
        mean = np.linalg.solve(precision, columns.T @ y)
        evidence = y @ columns @ mean / smoothing.scale - np.linalg.slogdet(precision)[1]
        evidence += np.count_nonzero(penalty) * log_strength
        variance = smoothing.scale * np.sum(columns @ np.linalg.inv(precision) * columns, axis=1)
        return (evidence - log_strength) / 2, variance + (columns @ mean - fit.fitted.to_numpy()) ** 2

    log_weights, squared_errors = map(np.array, zip(*map(posterior, chosen + np.arange(-25, 25, 0.1)), strict=True))
    expected = np.sqrt(np.average(squared_errors, axis=0, weights=np.exp(log_weights - log_weights.max())))
    found = fit.predict()["std_error"].to_numpy()
    # No direction is made narrower than at the chosen strength, so the errors are a little above the posterior's.
    assert found == pytest.approx(1.02 * expected, rel=0.03)
    assert np.mean(found / fit.update(correct=False).predict()["std_error"]) > 1.1


def test_the_interval_of_a_flattened_hump_holds_its_height():
    fit = cf.fit("y ~ s(x)", hump(60, seed=7, height=0.4), "poisson")
    given, averaged = (each.ratio("x", 0.5, at={"x": 0.25}).iloc[0] for each in (fit.update(correct=False), fit))
    assert averaged["estimate"] == pytest.approx(given["estimate"])
    assert averaged["conf_low"] < np.exp(-0.8) < given["conf_low"]


def test_tests_of_a_smooth_are_not_corrected():
    table = hump(80)
    line = cf.fit("y ~ x", table, "poisson")
    fit = cf.fit("y ~ s(x)", table, "poisson")
    plain = fit.update(correct=False)
    assert codes(fit) == ["smoothness"]
    pd.testing.assert_frame_equal(fit.smooths(), plain.smooths())
    assert cf.compare(line, fit)["p_value"].iloc[1] == pytest.approx(cf.compare(line, plain)["p_value"].iloc[1])


@pytest.mark.parametrize(
    ("formula", "options", "seed"),
    [
        ("y ~ x", {"family": "negbin", "dispersion": "~ s(w)"}, 6),
        ("y ~ x | s(w)", {"family": "zip"}, 3),
        ("y ~ x + s(w)", {"family": "gaussian", "link": "log"}, 11),
        ("I(y > 1) ~ x + s(w)", {"family": "binomial", "link": "cauchit"}, 10),
    ],
)
def test_a_smooth_of_an_unrelated_variable_barely_widens_the_error_of_a_slope(formula, options, seed):
    # In these samples the observed information is about zero along a bend.
    rng = np.random.default_rng(seed)
    table = pd.DataFrame({"x": rng.normal(size=60), "w": rng.random(60)})
    table["y"] = rng.poisson(np.exp(0.3 * table["x"]) * rng.gamma(5, 0.2, 60))
    fit = cf.fit(formula, table, **options)
    averaged, given = (each.table().loc["x", "std_error"] for each in (fit, fit.update(correct=False)))
    assert given <= averaged < 1.5 * given


def test_a_smooth_at_its_limit_gets_no_note():
    table = hump(80).assign(y=lambda rows: rows["y"] + 1)
    assert "smoothness" not in codes(cf.fit("y ~ 1 | s(x)", table, "hurdle_poisson"))


def test_many_events_keep_mgcvs_errors():
    assert not codes(cf.fit("y ~ s(x)", hump(3000, height=0), "poisson"))


def test_a_saved_fit_keeps_its_averaged_errors(tmp_path):
    table = hump(80)
    fit = cf.fit("y ~ s(x)", table, "poisson")
    fit.save(tmp_path / "model.json")
    for rows in (None, table):
        loaded = cf.load(tmp_path / "model.json", data=rows)
        assert codes(loaded) == ["smoothness"]
        pd.testing.assert_frame_equal(loaded.predict(table), fit.predict(table))


def test_a_file_without_the_correction_keeps_its_errors_with_its_rows():
    table = pd.read_csv(SAVED / "rows.csv")
    saved = cf.load(SAVED / "weak.json")
    pd.testing.assert_frame_equal(cf.load(SAVED / "weak.json", data=table).predict(table), saved.predict(table))
    assert codes(saved.update(data=table)) == ["smoothness"]
