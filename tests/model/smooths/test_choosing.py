"""The choice of smoothness and of k: in every part, in sparse data, in large data, and beside random effects."""

import numpy as np
import pandas as pd
import pytest

import countfit as cf
from countfit.latent.smoothed.passes import MixedPasses
from countfit.numerics import linear
from tests.large import claims, write
from tests.search.sparse_curves import drawn


def codes(notes):
    return [note.code for note in notes]


@pytest.fixture(scope="module")
def waves():
    rng = np.random.default_rng(1)
    x = rng.random(600)
    return pd.DataFrame({"x": x, "y": rng.poisson(np.exp(2 + np.sin(40 * x))), "site": np.arange(600) % 50})


def test_a_default_k_that_is_too_small_is_enlarged(waves, tmp_path):
    fit = cf.fit("y ~ s(x)", waves, "poisson")
    assert codes(fit.corrections) == ["basis"]
    assert fit.smooths()["k_enough"].all()
    assert np.abs(np.log(fit.fitted) - 2 - np.sin(40 * waves["x"])).mean() < 0.1
    fit.save(tmp_path / "model.json")
    assert str(cf.load(tmp_path / "model.json", data=waves)) == str(fit)


@pytest.mark.parametrize(
    ("smooth", "options"), [("s(x, k=10)", {}), ("s(x)", {"correct": False}), ("s(x)", {"cluster": "site"})]
)
def test_a_k_that_is_kept_though_too_small_gets_a_note(waves, smooth, options):
    fit = cf.fit(f"y ~ {smooth}", waves, "poisson", **options)
    assert fit.smooths()[["k", "k_enough"]].iloc[0].tolist() == [10, False]
    assert "small_basis" in codes(fit.notes)


def test_without_a_family_overdispersion_is_not_taken_for_a_curve(data):
    default, quasi = (cf.fit("y ~ s(x) + s(w)", data, family) for family in (None, "quasipoisson"))
    assert default.smooths()["edf"].tolist() == pytest.approx(quasi.smooths()["edf"].tolist())
    assert default.edf < cf.fit("y ~ s(x) + s(w)", data, "poisson").edf - 1


def test_each_part_of_a_hurdle_is_smoothed_as_it_would_be_alone(data):
    table = data.assign(y=data["y"] * (np.sin(6 * data["w"]) + data["z"] < 1))
    hurdle = cf.fit("y ~ s(x) | s(w)", table, "hurdle_negbin")
    zeros = cf.fit("I(y == 0) ~ s(w)", table, "binomial")
    assert hurdle.smooths().loc["zero:s(w)", "edf"] == pytest.approx(zeros.smooths()["edf"].item(), abs=1e-3)


@pytest.mark.parametrize(
    ("family", "formula", "options"), [("zinb", " | s(w)", {}), ("negbin", "", {"dispersion": "~ s(w)"})]
)
def test_a_curve_in_another_part_is_recovered(family, formula, options):
    rng = np.random.default_rng(3)
    table = pd.DataFrame({"x": rng.random(1500), "w": rng.random(1500)})
    curve = 1.2 * np.sin(2 * np.pi * table["w"])
    theta = 5 if formula else np.exp(1 + curve)
    y = rng.poisson(rng.gamma(theta, np.exp(2 + np.sin(3 * table["x"])) / theta))
    table["y"] = y * (rng.random(1500) > 1 / (1 + np.exp(1 - curve))) if formula else y
    found = cf.fit(f"y ~ s(x){formula}", table, family, **options).predict(kind="terms").iloc[:, 1]
    assert np.abs(found - curve).mean() < 0.2


@pytest.mark.parametrize("random", ["", " + (1 | unit)"])
def test_theta_goes_to_its_limit_in_counts_that_are_not_overdispersed(data, random):
    table = data.assign(y=np.random.default_rng(0).binomial(8, 0.4 + 0.2 * np.cos(data["x"]) + data["unit"] / 100))
    negbin, poisson = (cf.fit(f"y ~ s(x){random}", table, family) for family in ("negbin", "poisson"))
    assert negbin.theta == np.inf
    assert negbin.edf == pytest.approx(poisson.edf, abs=0.01)


def test_a_level_without_events_is_infinite_beside_a_smooth(data):
    fit = cf.fit("y ~ g + s(x)", data.assign(y=data["y"] * (data["g"] == "a")), "negbin")
    assert fit.coef["g[T.b]"] == -np.inf
    assert 3 < fit.smooths()["edf"].item() < 7


@pytest.mark.parametrize(("seed", "edf"), [(78, 1.17), (82, 1.31), (117, 7.17)])
def test_the_search_finds_mgcvs_minimum_where_there_are_several(seed, edf):
    formula, family, table = drawn(seed)
    assert cf.fit(formula, table, family, correct=False).smooths()["edf"].item() == pytest.approx(edf, abs=0.02)


@pytest.mark.parametrize("seed", range(8))
def test_a_level_with_two_values_of_x_gets_the_line_through_them_in_any_order_of_the_rows(seed):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame({"x": rng.random(60), "g": ["b"] * 2 + ["a"] * 58, "y": 1 + rng.poisson(1, 60)})
    fit, backwards = (cf.fit("y ~ g + s(x, by=g)", rows, "poisson") for rows in (table, table[::-1]))
    assert fit.smooths().loc["s(x):gb", "edf"] == pytest.approx(1, abs=1e-6)
    assert fit.table()["std_error"].tolist() == pytest.approx(backwards.table()["std_error"].tolist(), rel=1e-3)


@pytest.mark.parametrize("seed", [3, 4])
def test_rounding_in_many_rows_does_not_roughen_the_curve_of_a_level_with_two_values_of_x(seed):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame({"x": rng.random(60_000), "g": ["a"] * 40_000 + ["b"] * 20_000, "y": rng.poisson(2, 60_000)})
    table.loc[40_000:, "x"] = np.tile([0.05, 0.95], 10_000)
    assert cf.fit("y ~ g + s(x, by=g)", table, "poisson").table().loc["g[T.b]", "std_error"] < 1


def test_a_curve_that_could_separate_the_responses_is_held_with_a_note():
    x = np.linspace(-1, 1, 40)
    fit = cf.fit("y ~ s(x)", {"x": x, "y": (np.abs(x) < 0.4) * 1}, "binomial")
    assert "separation" in codes(fit.notes)
    assert np.abs(fit.predict(kind="link")["estimate"]).max() < 30
    assert ((fit.fitted > 0.5) == (np.abs(x) < 0.4)).all()


def test_a_search_that_meets_the_edge_of_the_link_is_refused(data):
    with pytest.raises(cf.ConvergenceError, match="Use the log link"):
        cf.fit("y ~ s(x)", data.assign(y=data["y"] * (data["x"] < 1)), "poisson", link="identity")


def test_streamed_and_dask_rows_give_the_fit_in_memory(streaming, tmp_path):
    frames = pytest.importorskip("dask.dataframe")
    table = claims(1500)
    pattern = write(table, tmp_path, files=2)
    formula = "y ~ region + s(x, k=6) + te(age, share, k=3)"
    expected = cf.fit(formula, table, "negbin", exposure="years")
    for source in (pattern, frames.read_parquet(pattern)):
        found = cf.fit(formula, source, "negbin", exposure="years")
        pd.testing.assert_frame_equal(found.smooths(), expected.smooths(), rtol=1e-4)
        pd.testing.assert_frame_equal(found.table(), expected.table(), rtol=1e-4)


def test_starting_from_samples_changes_nothing(monkeypatch):
    table = claims(12_000)
    sampled = cf.fit("y ~ s(x) + s(age)", table, "negbin")
    assert len(sampled._estimate.problem.subsamples) > 1
    monkeypatch.setattr("countfit.solver.starts.samples", lambda rows: [rows])
    whole = cf.fit("y ~ s(x) + s(age)", table, "negbin")
    pd.testing.assert_frame_equal(sampled.predict(), whole.predict(), rtol=1e-3)


@pytest.mark.parametrize("terms", ["(1 + z | unit) + (1 | g)", "ar1(unit)"])
def test_the_gradient_of_a_mixed_models_determinants_is_that_of_their_differences(data, monkeypatch, terms):
    seen = []
    slopes = MixedPasses.log_det_slopes
    monkeypatch.setattr(
        MixedPasses, "log_det_slopes", lambda self, x, inverse: seen.append((self, x)) or slopes(self, x, inverse)
    )
    cf.fit(f"y ~ s(x, k=4) + {terms}", data, "negbin", correct=False)
    passes, x = seen[0]
    own = np.setdiff1d(np.arange(len(passes.likelihood.subspace)), passes.dispersions)

    def penalized(at):
        return passes.sums(at).information[own][:, own] + np.eye(len(own))

    def determinants(at, has_effects):
        return np.linalg.slogdet(penalized(at))[1] + has_effects * passes.mode(at).factor.log_determinant

    inverse = np.zeros((len(x), len(x)))
    inverse[own[:, None], own] = linear.inverse(linear.cholesky(penalized(x)))
    steps = enumerate(1e-4 * np.eye(len(x)))
    differences = [(determinants(x + step, j in own) - determinants(x - step, j in own)) / 2e-4 for j, step in steps]
    assert slopes(passes, x, inverse).tolist() == pytest.approx(differences, abs=1e-3)


def test_without_a_family_overdispersed_ranges_are_smoothed_as_their_counts_are():
    rng = np.random.default_rng(0)
    x = rng.random(400)
    y = rng.negative_binomial(1, 1 / (1 + np.exp(1 + np.sin(6 * x))))
    rows = pd.DataFrame({"x": x, "y": y, "low": np.minimum(y, 12), "high": np.where(y < 12, y, np.nan)})
    counts, ranges = (cf.fit(f"{response} ~ s(x, k=30)", rows) for response in ("y", "between(low, high)"))
    plain = cf.fit("between(low, high) ~ s(x, k=30)", rows, "poisson")
    edf = counts.smooths()["edf"].item()
    assert ranges.smooths()["edf"].item() == pytest.approx(edf, abs=0.5)
    assert plain.smooths()["edf"].item() > edf + 1


def test_a_rate_weighted_by_its_exposure_is_smoothed_as_its_count_is():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"x": rng.random(400), "t": rng.uniform(1, 5, 400)})
    rows["y"] = rng.poisson(rows["t"] * np.exp(np.sin(6 * rows["x"])))
    counts = cf.fit("y ~ s(x)", rows, exposure="t")
    rates = cf.fit("rate ~ s(x)", rows.assign(rate=rows["y"] / rows["t"]), weights="t")
    assert not rates.corrections
    assert rates.smooths()["edf"].item() == pytest.approx(counts.smooths()["edf"].item(), rel=1e-5)


@pytest.mark.parametrize("seed", [739, 1853])
def test_one_event_is_refused_where_reml_would_take_theta_to_zero(seed):
    problem = drawn(seed)
    assert (problem.family, problem.data["y"].sum()) == ("negbin", 1)
    with pytest.raises(cf.ConvergenceError, match="too little to choose the smoothness"):
        cf.fit(problem.formula, problem.data, "negbin")
