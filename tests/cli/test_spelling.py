import pytest

OVERDISPERSED = ["ships.csv", "incidents ~ year"]


@pytest.mark.parametrize("command", [["fit"], ["fit", "--json"], ["fit", "--csv"], ["anova"]], ids=" ".join)
def test_notes_name_flags(run, command):
    text = " ".join(run(*command, *OVERDISPERSED, "--no-correct").output.split())
    assert "--family negbin or quasipoisson" in text
    assert "--cov HC3" in text
    assert "--family poisson gives the model's own" in " ".join(run(*command, *OVERDISPERSED).output.split())


def test_the_method_of_a_test_is_not_the_method_of_the_fit(run):
    result = run("anova", *OVERDISPERSED, "--penalty", "firth", "--test", "score", status=2)
    assert "--test lr" in result.stderr


@pytest.mark.parametrize(
    ("typed", "meant"), [("nb", "negbin"), ("NegativeBinomial", "negbin"), ("nbinom1", "negbin1"), ("zimb", "zinb")]
)
def test_a_family_is_suggested_by_its_other_names(run, typed, meant):
    result = run("fit", *OVERDISPERSED, "--family", typed, status=2)
    assert f"--family {typed} is not available. Did you mean '{meant}'?" in result.stderr


def test_labels_are_not_respelled(run, tmp_path):
    rows = [f"{y},{arm}" for y, arm in zip([1, 4, 2, 7, 3, 5], ["a", "b scale=2"] * 3, strict=True)]
    (path := tmp_path / "arms.csv").write_text("\n".join(["y,arm", *rows]))
    assert "'b scale=2'" in run("fit", str(path), "arm ~ y", status=2).stderr
    assert "arm[T.b scale=2]" in run("analyze", str(path), "y ~ arm").output.partition("Formula")[0]
