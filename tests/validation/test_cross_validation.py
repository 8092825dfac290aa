"""cf.cross_validate, against fits without each fold in turn."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import countfit as cf
from countfit.validation import cross_validation
from tests.validation.portfolio import DATA

pytestmark = pytest.mark.filterwarnings("ignore::countfit.CountfitWarning")


def by_hand(fit, splits):
    scores = pd.DataFrame([fit.update(data=DATA[train]).score(DATA[test]) for train, test in splits])
    sizes = [test.sum() for _, test in splits]
    means = np.average(scores[["log_score", "deviance"]], axis=0, weights=sizes)
    variance = np.average((scores["log_score"] - means[0]) ** 2, weights=sizes)
    return [*means, np.sqrt(variance / (len(splits) - 1))]


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ ns(x, 3) + lump(g, min = 40)", {"family": "negbin"}),
        ("y ~ cut(x, 3) + relevel(h, 'v')", {"family": "poisson"}),
        ("y ~ x + (1 | h)", {"family": "poisson"}),
        ("y ~ x", {"family": "poisson", "absorb": "h"}),
        ("y ~ x + g", {"family": "poisson", "penalty": "ridge", "strength": 0.1}),
    ],
)
def test_each_fold_is_predicted_by_a_fit_that_never_saw_it(formula, options):
    fit = cf.fit(formula, DATA, exposure="t", **options)
    # A fit of its own refuses a reference level that its rows lack.
    reference = fit.update(formula.replace("relevel(h, 'v')", "h"))
    expected = by_hand(reference, [(DATA["h"] != h, DATA["h"] == h) for h in "uvw"])
    assert cf.cross_validate(fit, folds="h").iloc[0, :3].tolist() == pytest.approx(expected)


def test_time_predicts_each_stretch_from_the_earlier_ones():
    fit = cf.fit("y ~ x", DATA, "poisson", exposure=DATA["t"] * 0 + 1)
    expected = by_hand(fit.update(exposure=None), [(DATA["year"] < y, DATA["year"] == y) for y in range(2001, 2006)])
    assert cf.cross_validate(fit, time="year").iloc[0, :3].tolist() == pytest.approx(expected)


def test_groups_and_clusters_stay_whole():
    fit = cf.fit("y ~ x", DATA, "poisson")
    expected = cf.cross_validate(fit, folds="year").to_numpy()
    assert cf.cross_validate(fit, groups="year").to_numpy() == pytest.approx(expected)
    assert cf.cross_validate(fit.update(cluster="year")).to_numpy() == pytest.approx(expected)


def test_the_gap_is_to_the_best_and_the_seed_decides_the_folds():
    fits = [cf.fit("y ~ x", DATA, family) for family in ("poisson", "negbin")]
    table = cf.cross_validate(fits, folds=3, names=["p", "nb"])
    assert table["gap"].to_dict() == {"p": table["log_score"]["nb"] - table["log_score"]["p"], "nb": 0}
    assert table.equals(cf.cross_validate(*fits, folds=3, names=["p", "nb"]))
    assert not table.equals(cf.cross_validate(fits, folds=3, seed=1, names=["p", "nb"]))


def test_the_copies_of_a_row_are_shared_among_the_folds(monkeypatch):
    table = DATA.groupby(["g", "y"]).size().reset_index(name="n")
    sizes = []
    original = cross_validation.fit_model
    monkeypatch.setattr(cross_validation, "fit_model", lambda *given: sizes.append(original(*given)) or sizes[-1])
    cf.cross_validate(cf.fit("y ~ .", table, "poisson", freq="n"), folds=4)
    assert sum(fit.nobs for fit in sizes) == 3 * len(DATA)
    assert all(abs(fit.nobs - 300) < 40 and len(fit.names) == 4 for fit in sizes)


def test_a_fold_that_holds_all_the_events_stops_nothing():
    fit = cf.fit("y ~ x", DATA.assign(y=DATA["y"] * (DATA["h"] == "u")), "poisson")
    assert cf.cross_validate(fit, folds="h").iloc[0][["log_score", "gap"]].tolist() == [-np.inf, 0]


def test_streamed_rows_give_the_same(tmp_path, streaming):
    DATA.to_csv(tmp_path / "policies.csv", index=False)
    tables = [cf.cross_validate(cf.fit("y ~ x", data), folds="h") for data in (DATA, tmp_path / "policies.csv")]
    pd.testing.assert_frame_equal(*tables)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"folds": 1}, "from 2"),
        ({"folds": 401}, "400 rows"),
        ({"folds": "x", "groups": "g"}, "one of them"),
        ({"groups": "region"}, "region"),
        ({"time": "g"}, "numbers or dates"),
    ],
)
def test_bad_folds_are_refused(arguments, words):
    with pytest.raises(cf.CountfitError, match=words):
        cf.cross_validate(cf.fit("y ~ x", DATA), **arguments)


@pytest.mark.parametrize("other", [DATA[:200], DATA[::-1], DATA.assign(y=DATA["y"] + 1)])
def test_fits_to_other_rows_are_refused(other):
    with pytest.raises(cf.OptionError, match="can't be compared"):
        cf.cross_validate(cf.fit("y ~ x", DATA), cf.fit("y ~ x", other))


def test_fits_are_named_by_the_penalties_in_which_they_differ():
    plain = cf.fit("y ~ x", DATA, "poisson")
    table = cf.cross_validate(plain, plain.update(penalty="ridge", strength=0.1), folds=2)
    assert table.index.tolist() == ["poisson: y ~ x", "poisson, ridge, strength 0.1: y ~ x"]


@pytest.mark.slow
def test_a_fold_without_a_maximum_is_left_out_for_all_the_fits():
    """Without the first fold, the counts are too nearly constant for the generalized Poisson."""
    data = pd.DataFrame({"y": [0, 9, 1, 7, 0, 3] + [4, 4, 4, 4, 4, 4] * 2, "fold": np.repeat([1, 2, 3], 6)})
    fits = [cf.fit("y ~ 1", data, family) for family in ("poisson", "genpoisson")]
    with pytest.warns(UserWarning, match="no maximum in 1 of 3 folds"):
        table = cf.cross_validate(fits, folds="fold")
    assert table["log_score"].iloc[0] == pytest.approx(stats.poisson.logpmf(4, 44 / 12))
    assert np.isfinite(table["log_score"].iloc[1])
