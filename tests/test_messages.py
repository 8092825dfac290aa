import threading
import warnings
from concurrent.futures import ThreadPoolExecutor

import pytest

import countfit as cf
from countfit.numerics.threads import ordered_map
from countfit.spelling import intended
from countfit.warning import collected_warnings, warn

NAMES = ["poisson", "gaussian", "log", "logit", "dose1", "age", "age_years", "exposure", "truncated_negbin"]


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("poison", "poisson"),
        ("Poisson", "poisson"),
        ("lgo", "log"),
        ("Age Years", "age_years"),
        ("expsoure", "exposure"),
        ("truncted_negbn", "truncated_negbin"),
        ("lognormal", None),
        ("lag", None),
        ("tobit", None),
        ("dose2", None),
        ("ace", None),
        ("", None),
    ],
)
def test_only_a_misspelling_has_an_intended_name(typed, meant):
    assert intended(typed, NAMES) == meant


def test_errors_and_warnings_show_terminal_escapes_as_text():
    fit = cf.fit("y ~ g", {"g": ["plain", "red\x1b[31m"] * 3, "y": [2, 5, 1, 7, 3, 6]})
    with pytest.raises(cf.DataError, match=r"red\\x1b\[31m"):
        fit.predict({"g": ["other"]})
    with pytest.warns(cf.CountfitWarning, match=r"red\\x1b"):
        warn("red\x1b")


def test_a_warning_points_at_the_users_line():
    fit = cf.fit("y ~ x", {"x": [1, 2, 3, 4], "y": [2, 4, 7, 8]}, link="identity")
    with pytest.warns(cf.CountfitWarning) as caught:
        fit.predict({"x": [-50]})
    assert caught[0].filename == __file__


def test_collecting_reaches_our_workers_and_not_the_users_other_threads():
    with warnings.catch_warnings(record=True) as shown, collected_warnings() as collected:
        warnings.simplefilter("always")
        list(ordered_map(warn, ["a", "b"]))
        other = threading.Thread(target=warn, args=["theirs"])
        other.start()
        other.join()
    assert sorted(collected) == ["a", "b"]
    assert [str(each.message) for each in shown] == ["theirs"]


@pytest.mark.usefixtures("few_draws")
@pytest.mark.slow
def test_work_in_threads_leaves_the_warning_filters(tmp_path):
    def work(k):
        fit = cf.fit("y ~ x", {"x": range(12), "y": [2, 1, 4, 3, 7, 6, 5, 9, 8, 8, 12, 9]}, family="poisson")
        fit.test("x", method="lr", bootstrap=20)
        fit.report(tmp_path / f"{k}.html")

    work(0)  # Libraries add filters of their own as they are imported.
    before = list(warnings.filters)
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(work, range(2)))
    assert warnings.filters == before
