import pickle
import re

import numpy as np
import pandas as pd
import pyreadstat
import pytest

import countfit as cf
from tests.data.test_types import GROUP, ROWS, Y, ratio

GRADES = {1: "poor", 2: "fair", 3: "good", 4: "best"}
DATA = pd.DataFrame({"grade": GROUP + 1.0, "y": Y, "odd": GROUP % 2})


@pytest.fixture
def write(tmp_path):
    def written(frame, labels, name="survey.dta"):
        writer = pyreadstat.write_dta if name.endswith("dta") else pyreadstat.write_sav
        writer(frame, str(tmp_path / name), variable_value_labels=labels)
        return str(tmp_path / name)

    return written


@pytest.mark.parametrize(
    ("condition", "codes"),
    [
        ("grade != 2", [1, 3, 4]),
        ("grade > 'fair'", [3, 4]),
        ("grade %in% c(1, 'best')", [1, 4]),
        ("grade + 1 == 3", [2]),
        ("as.numeric(grade) < 2", [1]),
    ],
)
def test_a_condition_takes_the_code_or_the_label(write, condition, codes):
    path = write(DATA, {"grade": GRADES})
    for data in (path, write(DATA, {"grade": GRADES}, "survey.sav"), cf.read(path).query("y > 0")):
        assert cf.fit(f"y ~ I({condition})", data).coef.iloc[1] == pytest.approx(ratio(DATA["grade"].isin(codes)))


def test_a_misspelt_label_is_named(write):
    with pytest.raises(cf.CountfitError, match=r"no label 'god'.*'good' \(3\)"):
        cf.fit("y ~ I(grade == 'god')", write(DATA, {"grade": GRADES}))


def test_the_reference_may_be_a_code(write):
    fit = cf.fit("y ~ 0 + relevel(grade, 3)", write(DATA, {"grade": GRADES}))
    assert np.exp(fit.coef).to_dict()["relevel(grade, 3)[good]"] == pytest.approx(10)


def test_text_codes_have_labels_too(write):
    path = write(DATA.assign(sex=np.array(["f", "m"])[GROUP % 2]), {"sex": {"f": "Female", "m": "Male"}}, "s.sav")
    for level in ("m", "Male"):
        assert cf.fit(f"y ~ I(sex == '{level}')", path).coef.iloc[1] == pytest.approx(ratio(GROUP % 2))


@pytest.mark.parametrize("formula", ["y ~ grade", "y ~ I(grade == 3)", "y ~ I(grade == 'good')"])
def test_new_data_may_have_codes_or_labels(write, tmp_path, formula):
    fit = cf.fit(formula, write(DATA, {"grade": GRADES}))
    fit.save(tmp_path / "model.json")
    recoded = write(pd.DataFrame({"grade": [7.0]}), {"grade": {7: "good"}}, "next wave.dta")
    for model in (fit, cf.load(tmp_path / "model.json"), pickle.loads(pickle.dumps(fit))):
        for new in ({"grade": [3]}, {"grade": ["good"]}, recoded):
            assert model.predict(new)["estimate"].item() == pytest.approx(10)
    assert fit.means("grade").loc["good", "estimate"] == pytest.approx(10)


def test_a_model_of_plain_numbers_reads_the_codes(write):
    fit = cf.fit("y ~ grade", DATA)
    np.testing.assert_allclose(fit.predict(write(DATA, {"grade": GRADES}))["estimate"], fit.fitted)


def test_labelled_amounts_are_their_codes(write, tmp_path):
    path = write(DATA, {"grade": GRADES, "y": {k: f"{k} visits" for k in range(20)}})
    for options in ({}, {"exposure": "grade"}, {"freq": "grade"}):
        pd.testing.assert_frame_equal(
            cf.fit("y ~ odd", path, **options).table(), cf.fit("y ~ odd", DATA, **options).table()
        )
    cf.fit("y ~ log(grade)", path).save(tmp_path / "model.json")
    assert cf.load(tmp_path / "model.json", data=path).deviance == pytest.approx(
        cf.fit("y ~ log(grade)", DATA).deviance
    )
    assert cf.fit_many("~ odd", path, responses=["y"]).table()["estimate"].iloc[1] == pytest.approx(ratio(GROUP % 2))


def test_yes_and_no_are_counted_only_as_one_and_zero(write):
    data = DATA.assign(ill=(Y > 5) * 1.0, answer=2.0 - (Y > 5))
    path = write(data, {"ill": {0: "No", 1: "Yes"}, "answer": {1: "Yes", 2: "No"}})
    want = cf.fit("ill ~ odd", data).coef
    np.testing.assert_allclose(cf.fit("ill ~ odd", path).coef, want)
    with pytest.raises(cf.DataError, match="not amounts") as raised:
        cf.fit("answer ~ odd", path)
    np.testing.assert_allclose(cf.fit(re.search(r"I\(.*\)", str(raised.value))[0] + " ~ odd", path).coef, want)


@pytest.mark.parametrize(("code", "label"), [(99, "Verweigert"), (-1, "Keine Angabe"), (17, "Don't know"), (500, "?")])
@pytest.mark.parametrize("formula", ["y ~ odd", "odd ~ log(y + 2)", "odd ~ I(y > 5)"])
def test_a_code_for_a_missing_value_is_no_amount(write, code, label, formula):
    data = DATA.assign(y=np.where(np.arange(ROWS) == 3, code, Y))
    path = write(data, {"y": {0: "None", code: label}})
    with pytest.raises(cf.DataError, match=rf"'y' is {code} \(labelled .{re.escape(label)}.\) in row 3") as raised:
        cf.fit(formula, path)
    without, as_it_is = re.search(r"write (ifelse.*) for it.*, (as.numeric\(y\))", str(raised.value)).groups()
    np.testing.assert_allclose(cf.fit(formula.replace("y", without), path).coef, cf.fit(formula, data.drop(3)).coef)
    if code > 0:
        np.testing.assert_allclose(cf.fit(formula.replace("y", as_it_is), path).coef, cf.fit(formula, data).coef)


@pytest.mark.parametrize(("code", "label"), [(17, "As often as possible"), (99, "99 or more")])
def test_the_labelled_end_of_a_scale_is_an_amount(write, code, label):
    data = DATA.assign(y=np.where(np.arange(ROWS) == 3, code, Y))
    np.testing.assert_allclose(cf.fit("y ~ odd", write(data, {"y": {code: label}})).coef, cf.fit("y ~ odd", data).coef)


def test_a_missing_code_may_be_a_level(write):
    path = write(DATA.replace({"grade": {4: 9}}), {"grade": GRADES | {9: "Refused"}})
    assert cf.fit("y ~ grade", path).coef["grade[T.Refused]"] == pytest.approx(np.log(15 / 3))


def test_files_share_their_labels(write, tmp_path):
    write(DATA[GROUP > 1], {"grade": GRADES}, "1.dta")
    write(DATA[GROUP < 2], {"grade": GRADES}, "2.dta")
    assert list(cf.fit("y ~ grade", str(tmp_path / "*.dta")).coef.index[1:]) == [
        f"grade[T.{GRADES[k]}]" for k in (2, 3, 4)
    ]
    assert cf.fit("y ~ I(grade < 3)", str(tmp_path / "*.dta")).coef.iloc[1] == pytest.approx(ratio(GROUP < 2))
