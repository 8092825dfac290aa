"""Predictions for unseen levels, of estimates alone, for single rows, and draws for new rows."""

import numpy as np
import pandas as pd
import pytest

import countfit as cf
from tests.validation.portfolio import DATA, NEW

MODELS = [
    ("y ~ x + g + h", {"family": "poisson", "exposure": "t"}),
    ("y ~ x * g + h + offset(log(t))", {"family": "negbin"}),
    ("y ~ x + g + h | g", {"family": "zip", "exposure": "t"}),
    ("y ~ x + g + h", {"family": "hurdle_poisson", "exposure": "t"}),
    ("y ~ x + h", {"family": "poisson", "exposure": "t", "absorb": "g"}),
    ("I(y > 1) ~ x + g + h", {"family": "binomial"}),
    ("factor(year %% 3) ~ x + g + h", {"family": "multinomial"}),
]


@pytest.fixture(scope="module", params=MODELS, ids=lambda model: model[0] + " " + model[1]["family"])
def fit(request):
    return cf.fit(request.param[0], DATA, **request.param[1])


def test_an_unseen_level_gets_the_mean_prediction_by_exposure(fit, tmp_path):
    sizes = DATA["t"] if fit.family not in ("binomial", "multinomial") else DATA["t"] * 0 + 1
    g, h = (sizes.groupby(DATA[name]).sum() / sizes.sum() for name in "gh")
    rows = NEW.head(3)

    def at(index, **levels):
        return fit.predict(rows.iloc[[index]].assign(**levels))["estimate"].to_numpy()

    expected = [
        sum(share * at(0, g=level) for level, share in g.items()),
        at(1),
        sum(g[one] * h[other] * at(2, g=one, h=other) for one in g.index for other in h.index),
    ]
    new = rows.assign(g=["z", rows["g"][1], "y"], h=[*rows["h"][:2], "z"])
    fit.save(tmp_path / "model.json")
    for model in (fit, cf.load(tmp_path / "model.json")):
        found = model.predict(new, unseen="average")
        assert found["estimate"].to_numpy() == pytest.approx(np.concatenate(expected))
        pd.testing.assert_frame_equal(found.loc[[1]], fit.predict(rows).loc[[1]])
        assert found.loc[[0, 2]].iloc[:, 1:].isna().all(axis=None)
    assert fit.predict(new, unseen="nan")["estimate"].dropna().to_numpy() == pytest.approx(expected[1])


def test_estimates_alone_and_single_rows_agree_with_the_whole_table(fit):
    for kind in ("mean", "link", "rate"):
        whole = fit.predict(NEW.head(2), kind)
        pd.testing.assert_frame_equal(fit.predict(NEW.head(2), kind, level=None), whole[["estimate"]])
        records = NEW.head(2).to_dict("records")
        pd.testing.assert_frame_equal(fit.predict(records, kind), whole)
        assert fit.predict(records[1], kind).to_numpy() == pytest.approx(whole.loc[[1]].to_numpy())


def test_a_level_without_events_counts_as_zero_in_the_average():
    data = DATA.assign(y=DATA["y"] * (DATA["g"] != "b"))
    found = cf.fit("y ~ g", data, "poisson", exposure="t").predict({"g": "z", "t": 1}, unseen="average")
    assert found["estimate"].item() == pytest.approx(data["y"].sum() / data["t"].sum())


@pytest.mark.parametrize(
    "change",
    [{}, {"x": 1}, {"x": None}, {"x": np.nan}, {"x": 99.0}, {"x": "1"}, {"g": " b "}, {"g": "z"}, {"g": 1},
     {"year": "2001"}, {"year": 2001.0}, {"year": 1990}, {"t": 0}, {"t": -1}, {"h": "z"}, {"x": True}, {"x": np.inf}],
)  # fmt: skip
def test_a_single_row_gets_what_a_table_of_it_gets(change, recwarn):
    fit = cf.fit("y ~ bs(x, 4) + log(abs(x)) + g + factor(year) + lump(h, 130)", DATA, "poisson", exposure="t")
    row = NEW.to_dict("records")[0] | change

    def result(data):
        recwarn.clear()
        try:
            return str(fit.predict(data)), [str(each.message) for each in recwarn]
        except cf.CountfitError as error:
            return str(error)

    assert result(row) == result([row])


@pytest.mark.parametrize("group", ["known", "new", "either", "average"])
def test_a_single_row_of_a_mixed_model_gets_what_a_table_of_it_gets(group):
    fit = cf.fit("y ~ year + (1 | g) + (1 | year)", DATA, "poisson")
    row = NEW.to_dict("records")[0]
    assert fit.predict(row, group=group).to_numpy() == pytest.approx(fit.predict([row], group=group).to_numpy())


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_a_single_row_may_have_a_value_whose_square_overflows():
    fit = cf.fit("y ~ exp(x)", DATA, "poisson")
    expected = fit.coef["Intercept"] + fit.coef["exp(x)"] * np.exp(400)
    assert fit.predict({"x": 400.0}, "link", level=None)["estimate"].item() == pytest.approx(expected)


def test_draws_for_new_rows_have_the_predicted_mean_and_spread():
    fit = cf.fit("y ~ x + g", DATA, exposure="t")
    new = NEW.head(3).assign(x=[0.5, np.nan, -1.0]).set_axis([7, 7, 3])
    draws = fit.simulate(2_000, data=new)
    assert list(draws.index) == [7, 7, 3]
    assert draws.iloc[1].isna().all()
    assert draws.mean(axis=1).tolist() == pytest.approx(fit.predict(new)["estimate"].tolist(), 0.08, nan_ok=True)
    # No family was named and the counts are overdispersed, so these are no Poisson's zeros.
    assert (draws.iloc[0] == 0).mean() == pytest.approx(fit.probabilities(new, 0).iloc[0, 0], abs=0.025)


def test_a_mixed_model_draws_only_for_its_own_groups():
    fit = cf.fit("y ~ x + (1 | g)", DATA, "poisson")
    assert fit.simulate(2, data=DATA).equals(fit.simulate(2))
    with pytest.raises(cf.DataError, match="own groups"):
        fit.simulate(data=NEW.assign(g="z"))
