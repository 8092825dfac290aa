"""What a ridge, lasso or elastic net gives besides its coefficients, and what it refuses."""

import json
import pickle

import numpy as np
import pytest
from click.testing import CliRunner

import countfit as cf
from countfit.cli import main
from countfit.report.page import Text
from countfit.sklearn import CountRegressor

CRABS = cf.datasets.load("crabs").assign(g=np.resize(list("abcd"), 173))


@pytest.fixture(scope="module")
def fit():
    return cf.fit("satellites ~ width + dark + g", CRABS, "poisson", penalty="lasso")


def test_no_table_has_an_error_or_a_p_value(fit):
    for table in (fit.table(), fit.ratio("width"), fit.contrasts("g"), fit.effects(), fit.predict(CRABS.head())):
        assert table["estimate"].notna().all()
        assert table.drop(columns="estimate").isna().all(axis=None)
    assert fit.df_test.isna().all()
    assert cf.compare(fit.update(". ~ width", strength=0.1), fit)["p_value"].isna().all()
    assert "nor are p-values, as the penalty biases the estimates" in str(fit)


@pytest.mark.parametrize(
    "call",
    [
        lambda fit: fit.test("width"),
        lambda fit: fit.anova(method="wald"),
        lambda fit: fit.confint(method="wald"),
        lambda fit: fit.table(interval="profile"),
        lambda fit: fit.bootstrap(20),
        lambda fit: fit.gof(),
        lambda fit: fit.overdispersion(),
        lambda fit: fit.influence(),
        lambda fit: fit.vcov,
        lambda fit: fit.predict_interval(),
        lambda fit: cf.vuong(fit, fit),
        lambda fit: cf.analyze(fit.formula, CRABS, penalty="ridge"),
    ],
)
def test_inference_is_refused(fit, call):
    with pytest.raises(cf.OptionError, match="ridge, lasso or elastic net"):
        call(fit)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"penalty": None, "strength": 1}, "strength= goes with a penalty"),
        ({"strength": -1}, "a number from 0"),
        ({"strength": True}, "a number from 0"),
        ({"strength": np.inf}, "a number from 0"),
        ({"l1_ratio": 0.5}, 'use penalty="elastic_net"'),
        ({"penalty": "elastic_net", "l1_ratio": 1.5}, "from 0 .ridge. to 1"),
        ({"penalize": ["widht"]}, "no term of the formula.*width"),
        ({"penalize": []}, "one or more terms"),
        ({"cov": "HC3"}, "can't take cov="),
        ({"absorb": "g"}, "name the other terms in penalize="),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(cf.OptionError, match=message):
        cf.fit("satellites ~ width", CRABS, **{"penalty": "lasso", **options})


def test_update_drops_what_the_new_penalty_has_no_use_for():
    net = cf.fit("satellites ~ width + g", CRABS, penalty="elastic_net", l1_ratio=0.2, strength=0.1, penalize="g")
    assert net.update(penalty="ridge").strength == 0.1
    assert net.update(penalty=None).coef.equals(cf.fit(net.formula, CRABS).coef)
    with pytest.raises(cf.OptionError, match="there is no path"):
        net.path()


def test_a_model_file_keeps_the_strength_and_the_path(fit, tmp_path):
    fit.save(tmp_path / "fit.json")
    new = {"width": [26], "dark": [1], "g": ["new"]}
    # Rows in another order would fall into other folds.
    for loaded in (cf.load(tmp_path / "fit.json"), cf.load(tmp_path / "fit.json", data=CRABS[::-1])):
        assert str(loaded) == str(fit)
        assert loaded.path().equals(fit.path())
        assert loaded.predict(new)["estimate"].item() == pytest.approx(fit.predict(new)["estimate"].item())
    with pytest.raises(cf.DataError, match="not the rows"):
        cf.load(tmp_path / "fit.json", data=CRABS.assign(width=CRABS["width"] + 1))


def test_a_pickled_regressor_keeps_its_strength():
    model = CountRegressor(formula="~ width + g", penalty="ridge", penalize=["g"]).fit(CRABS, CRABS["satellites"])
    again = pickle.loads(pickle.dumps(model))
    assert again.fit_.strength == model.strength_ > 0
    assert again.predict(CRABS.assign(g="new")) == pytest.approx(
        np.exp(model.intercept_ + model.coef_[0] * CRABS.width)
    )


def test_explain_names_what_was_left_out(fit):
    text = " ".join(fit.explain())
    assert f"A rise of 1 in width goes with {100 * np.expm1(fit.coef['width']):.0f}% more satellites, other" in text
    assert not fit.coef.filter(like="g[").any()
    assert "The penalty leaves out" in text
    assert "g = b" not in text


def test_the_plot_draws_the_path(fit):
    curve, best, _ = fit.plot.path().axes[0].lines
    assert np.array_equal(curve.get_xydata(), fit.path()[["strength", "score"]])
    assert best.get_xdata()[0] == fit.strength


def test_the_report_claims_no_interval(fit, tmp_path, monkeypatch):
    drawn = []
    for module in ("chapters", "checks"):
        monkeypatch.setattr(
            f"countfit.report.{module}.picture", lambda name, reading, *_, **__: drawn.append(name) or Text(reading)
        )
    fit.report(tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()
    assert "the choice of strength" in drawn
    assert "the best in 10-fold cross-validation" in page
    assert "Wald" not in page
    assert "We tested" not in page
    assert "95% interval" not in page


def test_the_command_line(fit, tmp_path):
    CRABS.to_csv(tmp_path / "crabs.csv", index=False)
    words = ["fit", str(tmp_path / "crabs.csv"), fit.formula, "--penalty", "lasso", "--json"]
    found = json.loads(CliRunner().invoke(main, words).stdout)
    assert found["strength"] == pytest.approx(fit.strength)
    assert [row["score"] for row in found["path"]] == pytest.approx(fit.path()["score"].tolist())
    found = json.loads(CliRunner().invoke(main, [*words, "--strength", "100", "--penalize", "g"]).stdout)
    assert found["coefficients"]["g[a]"]["estimate"] == 0 < found["coefficients"]["width"]["estimate"]


def test_a_model_with_more_penalized_terms_than_rows_loads(tmp_path):
    rng = np.random.default_rng(0)
    data = {f"v{j}": rng.normal(size=10) for j in range(12)}
    terms = list(data)[1:]
    fit = cf.fit("y ~ .", data | {"y": rng.poisson(3, 10)}, "poisson", penalty="ridge", strength=0.1, penalize=terms)
    fit.save(tmp_path / "wide.json")
    np.testing.assert_allclose(cf.load(tmp_path / "wide.json").coef, fit.coef)
