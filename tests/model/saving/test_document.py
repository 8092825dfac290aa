import json
import warnings
from copy import deepcopy

import pytest

import countfit as cf
from countfit.model.saving import document
from tests.model.saving.fits import TABLE, fitted


@pytest.fixture
def path(tmp_path):
    fitted("negbin").save(tmp_path / "model.json")
    return tmp_path / "model.json"


def forge(path, content):
    """With a checksum that fits, as a hostile file would have."""
    content = {name: value for name, value in content.items() if name != "checksum"}
    path.write_text(json.dumps(content | {"checksum": document.checksum(content)}))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda text: "", "is empty"),
        (lambda text: "y,x\n1,2\n", "not a countfit model"),
        (lambda text: '{"a": 1}', "not a countfit model"),
        (lambda text: text[:-40], "can't be read as a model file"),
        (lambda text: '{"a":' * 100_000, "can't be read as a model file"),
        (lambda text: '{"a":[' + "[]," * 1_000_000, "too large"),
        (lambda text: text.replace('"version": 3', '"version": 4'), "format 4, from a newer countfit"),
        (lambda text: text.replace('"nobs": 120', '"nobs": 121'), "checksum"),
    ],
)
def test_bad_files_are_explained(path, change, message):
    path.write_text(change(path.read_text()))
    with pytest.raises(cf.DataError, match=message):
        cf.load(path)


def test_a_huge_file_is_refused(path):
    with path.open("ab") as file:
        file.truncate(document.MOST_BYTES + 1)
    with pytest.raises(cf.DataError, match="too large"):
        cf.load(path)


def test_spacing_order_and_encoding_do_not_matter(path):
    expected = cf.load(path).coef
    text = json.dumps(json.loads(path.read_text()), indent=3, sort_keys=True, ensure_ascii=False)
    path.write_text(text, "utf-8-sig", newline="\r\n")
    assert cf.load(path).coef.equals(expected)


def test_a_formula_in_a_file_runs_no_code(path, tmp_path):
    content, call = json.loads(path.read_text()), f"open('{tmp_path / 'made'}', 'w')"
    content["formula"] = f"y ~ {call} + g"
    content["variables"][0]["name"] = content["coefficients"][1]["name"] = call
    forge(path, content)
    with pytest.raises(cf.FormulaError, match="can't be used in a formula"):
        cf.load(path).predict(TABLE)
    assert not (tmp_path / "made").exists()


def test_an_unknown_section_is_not_ignored(path):
    forge(path, json.loads(path.read_text()) | {"smoothing": {}})
    with pytest.raises(cf.DataError, match=r"smoothing.*Upgrade"):
        cf.load(path)


def test_a_section_that_the_model_needs_cannot_be_left_out(path):
    fitted("absorbed").save(path)
    forge(path, json.loads(path.read_text()) | {"absorbed": None})
    with pytest.raises(cf.DataError, match="absorbed is missing"):
        cf.load(path)


def places(value, above=()):
    children = value.items() if isinstance(value, dict) else enumerate(value[:1]) if isinstance(value, list) else ()
    for key, child in children:
        yield (*above, key)
        yield from places(child, (*above, key))


@pytest.mark.slow
def test_no_forged_field_gives_anything_but_a_result_or_a_message(path):
    cf.fit("gone ~ ns(x, 2) + poly(u, 2) + g + twin + x", TABLE, exposure="t").save(path)
    original, refused, tried = json.loads(path.read_text()), 0, 0
    for *parents, last in places(original):
        for wrong in (None, "nan", -1, 10**12, [], [[1]]):
            content = parent = deepcopy(original)
            for key in parents:
                parent = parent[key]
            parent[last] = wrong
            forge(path, content)
            tried += 1
            try:
                with warnings.catch_warnings(action="ignore"):
                    loaded = cf.load(path)
                    str(loaded), loaded.predict(TABLE[:2])
            except cf.CountfitError:
                refused += 1
    assert refused > 0.7 * tried


@pytest.mark.parametrize("wrong", ["nan", "inf"])
def test_a_mixed_model_whose_covariance_isnt_finite_is_refused(path, wrong):
    cf.fit("satellites ~ width + (1 | dark)", cf.datasets.load("crabs")).save(path)
    content = json.loads(path.read_text())
    content["random_effects"]["covariance"][0][0] = wrong
    forge(path, content)
    with pytest.raises(cf.DataError, match="must be finite"):
        cf.load(path)
