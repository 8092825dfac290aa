import warnings

import numpy as np
import pandas as pd
import pyreadstat
import pytest

import countfit as cf

TEXT = "town,y,x\n" + "Brno,2,1\nPlzeň,6,2\nBrno,4,3\nPlzeň,12,5\n" * 3


@pytest.fixture
def path(tmp_path):
    (tmp_path / "towns.csv").write_bytes(TEXT.encode("cp1250"))
    return tmp_path / "towns.csv"


@pytest.mark.parametrize("loaded", [0, 10**6])
def test_a_named_encoding_is_used_and_kept(path, tmp_path, monkeypatch, loaded):
    monkeypatch.setattr("countfit.data.large.files.LOADED_BYTES", loaded)
    fit = cf.fit("y ~ town", path, encoding="windows-1250")
    assert fit.coef["town[T.Plzeň]"] == pytest.approx(np.log(3))
    assert "encoding" not in [note.code for note in fit.notes]
    fit.save(tmp_path / "model.json")
    assert cf.load(tmp_path / "model.json", data=path).deviance == pytest.approx(fit.deviance)
    path.write_text(TEXT, "utf-8-sig")
    assert cf.load(tmp_path / "model.json", data=path, encoding="utf8").deviance == pytest.approx(fit.deviance)


def test_many_models_take_an_encoding(path):
    assert list(cf.fit_many("y ~ x", path, by="town", encoding="cp1250")) == ["Brno", "Plzeň"]
    with pytest.warns(cf.CountfitWarning, match="which is a guess"):
        cf.fit_many("y ~ x", path, by="town")


def test_a_guess_is_named(path, tmp_path):
    for data in (path, str(tmp_path / "*.csv")):
        assert "towns.csv was read as cp1252" in next(
            n.message for n in cf.fit("y ~ town", data).notes if n.code == "encoding"
        )
    with pytest.warns(cf.CountfitWarning, match="read as cp1252"):
        cf.read(path)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le"])
def test_unicode_is_no_guess(parse, encoding):
    with warnings.catch_warnings(action="error"):
        assert parse(TEXT.encode(encoding))["town"][1] == "Plzeň"


@pytest.mark.filterwarnings("ignore::countfit.CountfitWarning")
@pytest.mark.parametrize(
    ("encoding", "labels"),
    [
        ("cp1252", ["Évora", "Porto"]),
        ("cp1251", ["да", "нет"]),
        ("cp932", ["大阪", "Kobe"]),
        ("cp949", ["부산", "Jeju"]),
    ],
)
def test_a_few_words_among_many_numbers_are_guessed(parse, encoding, labels):
    text = "n,share,place\n" + "".join(f"{k},{k / 7:.3f},{labels[k % 2]}\n" for k in range(300))
    assert list(parse(text.encode(encoding))["place"][:2]) == labels


@pytest.mark.parametrize(
    ("encoding", "error", "mentions"),
    [
        ("klingon", cf.OptionError, "no encoding that Python knows"),
        ("zip", cf.OptionError, "no encoding that Python knows"),
        ("utf-8", cf.DataError, "line 3.*Name the right one"),
        ("utf-16", cf.DataError, "is not in utf-16"),
    ],
)
def test_a_wrong_encoding_is_refused(path, encoding, error, mentions):
    with pytest.raises(error, match=mentions):
        cf.read(path, encoding=encoding)


def test_a_transport_file_has_any_encoding(tmp_path):
    path = tmp_path / "towns.xpt"
    pyreadstat.write_xport(pd.DataFrame({"town": ["Plze#", "Brno"]}), str(path), column_labels=["Driver@s town"])
    path.write_bytes(path.read_bytes().replace(b"Plze#", b"Plze\xf2").replace(b"r@s", b"r\x92s"))
    assert cf.read(path, encoding="cp1250")["town"][0] == "Plzeň"
    with pytest.warns(cf.CountfitWarning, match="which is a guess"):
        assert cf.read(path)["town"][1] == "Brno"


@pytest.mark.filterwarnings("ignore::countfit.CountfitWarning")
@pytest.mark.parametrize("encoding", ["utf-8", "cp932"])
def test_the_examined_bytes_may_end_inside_a_character(parse, monkeypatch, encoding):
    content = ("y,place\n" + "1,大阪\n2,東京\n" * 20).encode(encoding)
    monkeypatch.setattr("countfit.data.files.decoding.EXAMINED_BYTES", len(content) - 2)
    assert set(parse(content)["place"]) == {"大阪", "東京"}
