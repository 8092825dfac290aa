import io
import json
import os
from pathlib import Path
from types import SimpleNamespace

import pandas as pd
import pytest

import countfit as cf
from countfit.model.options import NAMES

MODEL = ("incidents ~ type + year", "--exposure", "service")


def estimates(result):
    return {name: row["estimate"] for name, row in json.loads(result.stdout)["coefficients"].items()}


def test_the_three_forms_give_the_librarys_results(run, ships):
    fit = cf.fit(MODEL[0], ships, "negbin", exposure="service", scale=1.5, theta=8.0)
    command = ("fit", "ships.csv", *MODEL, "--family", "negbin", "--scale", "1.5", "--theta", "8")
    assert run(*command).stdout == f"{fit}\n"
    found = json.loads(run(*command, "--json").stdout)
    assert found["coefficients"] == fit.table().to_dict("index")
    assert (found["aic"], found["nobs"], found["alpha_se"]) == (fit.aic, 34, None)
    assert found["notes"][0]["code"] == "zero_exposure"
    result = run(*command, "--csv", "--exp", "--level", "0.9")
    table = pd.read_csv(io.StringIO(result.stdout), index_col="term").rename_axis(None)
    pd.testing.assert_frame_equal(table, fit.table(0.9, exp=True))
    assert "no exposure" in result.stderr


def test_json_is_strict(run):
    found = json.loads(run("fit", "-", "y ~ g", "--json", stdin="y,g\n2,a\n3,a\n0,b\n0,b\n").stdout)
    assert found["coefficients"]["g[T.b]"]["estimate"] == "-inf"
    assert found["coefficients"]["g[T.b]"]["std_error"] == "nan"


def test_every_option_of_a_fit_has_a_flag(run):
    text = run("fit", "--help").stdout
    assert [name for name in NAMES if f"--{name.replace('_', '-')} " not in text] == []


@pytest.mark.filterwarnings("ignore:Multi-way")
def test_an_option_can_be_repeated(run, ships):
    found = json.loads(run("fit", "ships.csv", *MODEL, "--cluster", "type", "--cluster", "period", "--json").stdout)
    fit = cf.fit(MODEL[0], ships, exposure="service", cluster=["type", "period"])
    assert found["coefficients"]["year"]["std_error"] == fit.se["year"]


def test_where(run, ships):
    result = run("fit", "ships.csv", *MODEL, "--where", "PERIOD > mean(PERIOD) & type != 'E'", "--json")
    chosen = ships[(ships.period > ships.period.mean()) & (ships.type != "E")]
    assert estimates(result) == pytest.approx(cf.fit(MODEL[0], chosen, exposure="service").coef.to_dict())
    assert "keeps 16 of 40 rows" in result.stderr


@pytest.mark.parametrize(
    ("condition", "mean"), [("is.na(x) | x > 0", 6.5), ("!(x == 0 & y < 3)", 6.5), ("!(x %in% c(1, 5))", 3)]
)
def test_where_keeps_rows_that_a_missing_value_does_not_decide(run, condition, mean):
    table = "y,x\n2,0\n4,NA\n9,1\n"
    result = run("fit", "-", "y ~ 1", "--link", "identity", "--where", condition, "--json", stdin=table)
    assert estimates(result) == pytest.approx({"Intercept": mean})


def test_where_leaves_out_rows_that_it_cannot_judge(run):
    result = run(
        "fit", "-", "y ~ 1", "--link", "identity", "--where", "x != 1", "--json", stdin="y,x\n2,0\n4,NA\n9,1\n"
    )
    assert estimates(result) == pytest.approx({"Intercept": 2})
    assert "missing in 1 row" in result.stderr


@pytest.mark.parametrize("freq", ["n", "2 * n"])
def test_a_summary_in_where_counts_frequencies(run, freq):
    # The median of the rows is 3, and that of the observations is 1.
    table = "y,x,n\n1,1,9\n2,2,1\n3,3,1\n5,4,1\n6,5,1\n"
    arguments = ("--link", "identity", "--freq", freq, "--where", "x > median(x)", "--json")
    assert estimates(run("fit", "-", "y ~ 1", *arguments, stdin=table)) == pytest.approx({"Intercept": 4})


def test_sheet(run, ships):
    with pd.ExcelWriter("book.xlsx") as book:
        ships[:20].to_excel(book, sheet_name="2023", index=False)
        ships.to_excel(book, sheet_name="2024", index=False)
    assert run("fit", "book.xlsx", *MODEL, "--sheet", "2024").stdout == run("fit", "ships.csv", *MODEL).stdout
    assert "--sheet" in run("fit", "book.xlsx", *MODEL, status=2).stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["absent.csv", "y ~ x"], "no file absent.csv"),
        (["ships.csv", "incidents ~ yaer"], "Did you mean 'year'"),
        (["ships.csv"], "Missing argument 'FORMULA'"),
        (["ships.csv", *MODEL, "--theta", "big"], "--theta"),
        (["ships.csv", *MODEL, "--family", "negbinom"], "--family negbinom is not available"),
        (["ships.csv", *MODEL, "--level", "95"], "level"),
        (["ships.csv", *MODEL, "--json", "--csv"], "not both"),
        (["ships.csv", *MODEL, "--where", "year"], "true or false"),
        (["ships.csv", *MODEL, "--where", "type == 'Z'"], "no level 'Z'"),
        (["ships.csv", *MODEL, "--where", "year > 99"], "No row meets"),
        (["ships.csv", *MODEL, "--where", "exec('1')"], "'exec' can't be used"),
        (["ships.csv", *MODEL, "--save", "absent/m.json"], "folder doesn't exist"),
        (["ships.csv", *MODEL, "--save", "m.json", "-o", "./m.json"], "Two results"),
    ],
)
def test_bad_input_gets_one_message(run, arguments, message):
    assert message in run("fit", *arguments, status=2).stderr


@pytest.mark.parametrize("flag", ["--save", "-o"])
@pytest.mark.parametrize("data", ["ships.csv", "s*.csv"])
@pytest.mark.parametrize("link", [None, Path.symlink_to, Path.hardlink_to])
def test_the_input_is_never_overwritten(run, flag, data, link):
    before = Path("ships.csv").read_bytes()
    if link:
        link(Path("other"), "ships.csv")
    assert "never overwrites" in run("fit", data, *MODEL, flag, "other" if link else "./ships.csv", status=2).stderr
    assert Path("ships.csv").read_bytes() == before


def test_a_drive_that_numbers_no_file(run, monkeypatch):
    def unnumbered(*arguments, real=os.stat, **options):
        mode, _, *rest = real(*arguments, **options)
        return os.stat_result((mode, 0, *rest))

    Path("fit.json").write_text("old")
    monkeypatch.setattr("countfit.cli.protection.os", SimpleNamespace(stat=unnumbered, path=os.path))
    run("fit", "ships.csv", *MODEL, "-o", "fit.json")
    assert "coefficients" in Path("fit.json").read_text()
    assert "never overwrites" in run("fit", "ships.csv", *MODEL, "-o", "./ships.csv", status=2).stderr


@pytest.mark.parametrize(
    "arguments",
    [
        ["fit", "towns.csv", "y ~ town"],
        ["fit", "-", "y ~ town"],
        ["fit", "t*.csv", "y ~ town", "--where", "town == 'Győr' | y > 0"],
        ["test", "towns.csv", "y ~ town", "town[T.Győr] = 0"],
        ["analyze", "towns.csv", "y ~ town", "--family", "poisson"],
        ["predict", "model.json", "towns.csv", "--keep", "town"],
    ],
)
def test_encoding(run, arguments):
    content = ("town,y\n" + "Eger,2\nGyőr,7\nEger,4\nGyőr,5\n" * 3).encode("cp1250")
    Path("towns.csv").write_bytes(content)
    cf.fit("y ~ town", "towns.csv", encoding="cp1250").save("model.json")
    result = run(*arguments, "--encoding", "cp1250", stdin=content)
    assert "Győr" in result.stdout
    assert "guess" not in result.output


def test_users_text_cannot_act_on_a_terminal(run):
    data = pd.DataFrame({"y": [1, 2, 3], "g": ["\x1b[2J", "\x1b]0;x\x07", "b"]}).to_parquet()
    results = [run("fit", "-", "y ~ g", *flags, stdin=data) for flags in ([], ["--json"], ["--exp"])]
    results += [run("fit", "-", "g ~ y", stdin=data, status=2), run("fit", "\x1b]0;x\x07", "y ~ g", status=2)]
    for result in results:
        assert not {"\x1b", "\x07"} & set(result.output)
        assert "1b]0;x" in result.output


def test_starting_values(run):
    def estimates(result):
        return [float(line.split(",")[1]) for line in result.stdout.splitlines()[1:]]

    model = ("fit", "ships.csv", "incidents ~ year", "--csv")
    assert estimates(run(*model, "--start=-1,0.05")) == pytest.approx(estimates(run(*model)), rel=1e-6)
    assert "must be 2 finite numbers" in run(*model, "--start", "1,2,3", status=2).stderr
    assert "commas between" in run(*model, "--start", "one", status=2).stderr
