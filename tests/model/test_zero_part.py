"""The `zero_part` correction: log(exposure) in a hurdle's zero part. The standard is the model with it written out."""

import pickle

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import countfit as cf
from countfit.design.layout import SparseLayout
from countfit.design.streamed.rows import StreamedRows
from countfit.model.saving.document import read_document, write_document
from countfit.sklearn import CountRegressor

FAMILY = "hurdle_poisson"


def make_data():
    rng = np.random.default_rng(2)
    x = np.arange(400) % 2
    a = rng.uniform(0.5, 1.5, 400) * 2.0**x
    b = rng.uniform(0.3, 2, 400)
    t = a * b
    z = rng.normal(size=400)
    y = rng.poisson(0.7 * t * np.exp(0.2 * z))
    return pd.DataFrame(
        {"y": y, "x": x, "z": z, "a": a, "b": b, "t": t, "logt": np.log(t), "one": 3.0, "arm": 1 + 2 * x}
    )


DATA = make_data()
WAYS = {
    "log(t)": ("", {"exposure": "t"}),
    "log(exposure)": ("", {"exposure": DATA.t.to_numpy()}),
    "log(a * b)": ("", {"exposure": "a * b"}),
    "I(log(a) + log(b))": (" + offset(log(a)) + offset(log(b))", {}),
    "np.log(t)": (" + offset(np.log(t))", {}),
    "logt": ("", {"offset": "logt"}),
    "offset": ("", {"offset": DATA.logt.to_numpy()}),
}


@pytest.fixture(scope="module")
def written():
    return cf.fit("y ~ x + z | x + z + log(t)", DATA, FAMILY, exposure="t")


@pytest.fixture(scope="module", params=WAYS)
def way(request):
    return request.param


@pytest.fixture(scope="module")
def fit(way):
    offsets, options = WAYS[way]
    return cf.fit(f"y ~ x + z{offsets}", DATA, FAMILY, **options)


def codes(fit):
    return [note.code for note in fit.corrections]


def as_values(way, rows=slice(None)):
    return {name: value[rows] for name, value in WAYS[way][1].items() if not isinstance(value, str)}


def test_every_form_of_exposure_becomes_the_term(fit, way, written):
    assert codes(fit) == ["zero_part"]
    assert not codes(written)
    assert fit.coef.index[-1] == f"zero:{way}"
    assert_allclose(fit.table(), written.table(), rtol=1e-6)
    assert_allclose(fit.anova().statistic, written.anova().statistic, rtol=1e-6)


@pytest.mark.parametrize("kind", ["mean", "rate", "zero", "count"])
def test_new_data_bring_their_own_exposure(fit, way, written, kind):
    new = DATA[:5]
    assert_allclose(fit.predict(new, kind, **as_values(way, slice(5))), written.predict(new, kind), rtol=1e-6)
    expected = written.predict(new.assign(t=4.0), kind)
    assert_allclose(fit.predict(new, kind, exposure=4), expected, rtol=1e-6)
    assert_allclose(fit.predict(new[["x", "z"]].assign(days=4), kind, exposure="days"), expected, rtol=1e-6)


def test_only_the_count_part_does_without_the_exposure(written):
    fit = cf.fit("y ~ x + z", DATA, FAMILY, exposure="t")
    new = DATA[["x", "z"]][:3]
    assert_allclose(fit.predict(new, "link"), written.predict(DATA[:3], "link"), rtol=1e-6)
    with pytest.raises(cf.DataError, match="lack 't', the fit's exposure"):
        fit.predict(new, "zero")
    with pytest.raises(cf.DataError, match="'t' is negative"):
        fit.predict(new.assign(t=-1))
    with pytest.warns(UserWarning, match="no distribution without exposure"):
        assert fit.predict(new.assign(t=[0, 1, 2])).estimate.isna().tolist() == [True, False, False]


def test_ratios_are_at_each_rows_own_exposure(fit, written):
    assert_allclose(fit.ratio("x"), written.ratio("x"), rtol=1e-6)


def test_files_and_pickles_keep_it(fit, way, tmp_path):
    fit.save(tmp_path / "m.json")
    with_rows = cf.load(tmp_path / "m.json", data=DATA, **as_values(way))
    for other in (cf.load(tmp_path / "m.json"), with_rows, pickle.loads(pickle.dumps(fit))):
        assert other.corrections == fit.corrections
        assert_allclose(other.predict(DATA[:4], exposure=2), fit.predict(DATA[:4], exposure=2))


def test_a_file_from_before_the_corrections_is_refitted_without_them(tmp_path):
    data = DATA.assign(g=np.tile(list("abcd"), 100))
    data = data.assign(y=data.y * (data.g != "a"))
    fit = cf.fit("y ~ x + g", data, FAMILY, exposure="t", correct=False)
    fit.save(tmp_path / "m.json")
    sections = read_document(tmp_path / "m.json").value
    del sections["options"]["correct"], sections["types"]
    write_document(tmp_path / "old.json", {**sections, "version": 1})
    loaded = cf.load(tmp_path / "old.json", data=data)
    for other in (loaded, loaded.update()):
        assert not other.corrections
        pd.testing.assert_series_equal(other.coef, fit.coef)


def test_updates_follow_the_new_model():
    fit = cf.fit("y ~ x + z", DATA, FAMILY, exposure="t")
    smaller = fit.update(". ~ . - z")
    assert list(smaller.coef.filter(like="zero").index) == ["zero:Intercept", "zero:x", "zero:log(t)"]
    assert cf.compare(smaller, fit).statistic.iloc[1] == pytest.approx(2 * (fit.loglik - smaller.loglik))
    for changes in ({"correct": False}, {"family": "zip"}, {"exposure": None}):
        assert "zero:log(t)" not in fit.update(**changes).coef


@pytest.mark.parametrize(
    ("formula", "exposure"),
    [
        ("y ~ x", 2.5),
        ("y ~ x | 0 + x", "one"),
        ("y ~ x | x + t", "t"),
        ("y ~ x | x + offset(-log(t))", "t"),
        ("y ~ x | x + logt", "t"),
        ("y ~ x | x + ns(t, 2)", DATA.t.to_numpy()),
    ],
)
def test_a_constant_or_mentioned_exposure_adds_nothing(formula, exposure):
    fit = cf.fit(formula, DATA, FAMILY, exposure=exposure)
    assert not codes(fit)
    pd.testing.assert_series_equal(fit.coef, fit.update(correct=False).coef)


def test_an_exposure_that_the_terms_determine_gets_a_caution():
    fit = cf.fit("y ~ x + z", DATA, FAMILY, exposure="arm")
    assert not codes(fit)
    assert "confounded_exposure" in [note.code for note in fit.notes]
    pd.testing.assert_series_equal(fit.coef, fit.update(correct=False).coef)


def test_rows_without_exposure_are_left_out(written):
    more = pd.concat([DATA, DATA[:2].assign(y=0, t=[0, np.nan])], ignore_index=True)
    for formula, options in (("y ~ x + z", {"exposure": "t"}), ("y ~ x + z + offset(log(t))", {})):
        assert_allclose(cf.fit(formula, more, FAMILY, **options).coef, written.coef, rtol=1e-6)


def test_a_streamed_fit_has_it(written, monkeypatch):
    frame = dd.from_pandas(DATA, npartitions=3)
    monkeypatch.setattr("countfit.data.large.source.LargeData.is_small", lambda *_: False)
    fit = cf.fit("y ~ x + z", frame, FAMILY, exposure="t")
    assert isinstance(fit._estimate.rows, StreamedRows)
    assert_allclose(fit.table(), written.table(), rtol=1e-6)
    assert_allclose(fit.predict(frame, exposure=2).compute(), written.predict(DATA.assign(t=2)), rtol=1e-6)


def test_the_regressor_has_it(written):
    X = DATA[["x", "z"]].to_numpy()
    model = pickle.loads(pickle.dumps(CountRegressor(FAMILY).fit(X, DATA.y, exposure=DATA.t)))
    assert_allclose(model.predict(X, exposure=DATA.t), written.fitted, rtol=1e-6)
    textbook = CountRegressor(FAMILY, correct=False).fit(X, DATA.y, exposure=DATA.t)
    assert "zero:log(exposure)" not in textbook.fit_.coef


def test_it_stands_beside_a_sparse_matrix(written, monkeypatch):
    monkeypatch.setattr("countfit.model.arrays.DENSIFIED_CELLS", 0)
    X = sparse.csr_array(DATA[["x", "z"]].to_numpy())
    fit = CountRegressor(FAMILY).fit(X, DATA.y, exposure=DATA.t).fit_
    assert isinstance(fit._estimate.design.layouts[-1], SparseLayout)
    assert_allclose(fit.table(), written.table(), rtol=1e-6)


def test_an_offset_too_large_for_exp_is_still_noted():
    ships = cf.datasets.load("ships").query("service > 0")
    assert "offset" in [note.code for note in cf.fit("incidents ~ type", ships, offset="service").notes]
    assert "offset" not in [note.code for note in cf.fit("incidents ~ type", ships, offset=np.log(ships.service)).notes]


def test_means_are_at_the_mean_exposure(fit, written):
    mean = DATA.t.mean()
    expected = written.predict({"x": [0, 1], "z": [DATA.z.mean()] * 2, "t": [mean] * 2}, "rate", per=100)
    columns = ["estimate", "std_error"]
    assert_allclose(fit.means("x", per=100)[columns], expected[columns], rtol=1e-6)


def test_an_exposure_of_two_values_is_not_averaged_over():
    data = DATA.assign(t=np.where(DATA.b > 1.5, 3.0, 1.0))
    fit = cf.fit("y ~ x", data, FAMILY, exposure="t")
    assert_allclose(fit.means("x").estimate, fit.predict({"x": [0, 1]}, "rate", exposure=data.t.mean()).estimate)


def test_the_exposure_is_no_predictor_to_explain(fit, written):
    assert list(fit.effects().index) == list(written.effects().index[:2])
    assert_allclose(fit.effects(per=10), written.effects(per=10)[:2], rtol=1e-5)
    assert len([line for line in fit.explain() if "95% CI" in line]) == 2


def test_a_predictor_that_is_also_the_exposure_changes_only_its_own_terms():
    fit = cf.fit("y ~ x + t | x", DATA, FAMILY, exposure="t")
    longer = fit.predict(DATA.assign(t=DATA.t + 1), exposure=DATA.t).estimate.mean()
    assert fit.ratio("t").estimate.iloc[0] == pytest.approx(longer / fit.fitted.mean())


def test_an_offset_that_is_changed_moves_both_parts():
    fit = cf.fit("y ~ x + offset(log(t))", DATA, FAMILY)
    doubled = fit.predict(DATA.assign(t=2 * DATA.t)).estimate.mean()
    assert fit.ratio("t", times=2).estimate.iloc[0] == pytest.approx(doubled / fit.fitted.mean())
    assert fit.means(at={"t": 2, "x": 1}).estimate.iloc[0] == pytest.approx(
        fit.predict({"t": [2], "x": [1]}).estimate[0]
    )
