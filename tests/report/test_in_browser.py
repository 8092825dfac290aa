"""The page as Chromium shows it."""

import base64
import re
from xml.etree import ElementTree

import pytest

import countfit as cf
from tests.report.browser import CHROMIUM, browser

pytestmark = [pytest.mark.slow, pytest.mark.skipif(CHROMIUM is None, reason="chromium is not on the PATH")]

COLUMN = "<script>document.title='ran'</script> $x$"
LEVELS = {0: "東京 <b>&amp;", 1: "a" * 150 + '"><img src=x>'}
# What sticks out of the window, apart from the inside of a table that scrolls.
OVERFLOWING = """[...document.querySelectorAll("body *:not(.scroll *)")]
    .filter(e => e.getBoundingClientRect().right > document.documentElement.clientWidth + 1).map(e => e.tagName)"""


@pytest.fixture(scope="module")
def page(tmp_path_factory):
    crabs, path = cf.datasets.load("crabs"), tmp_path_factory.mktemp("report") / "report.html"
    data = crabs.rename(columns={"width": COLUMN}).assign(dark=crabs["dark"].map(LEVELS))
    analysis = cf.analyze(f"satellites ~ `{COLUMN}` + dark", data, family=["poisson", "negbin"])
    analysis.report(path, title="Crabs </title><i>")
    return path


@pytest.fixture(scope="module")
def tab(tmp_path_factory):
    with browser(tmp_path_factory.mktemp("profile")) as opened:
        yield opened


@pytest.mark.parametrize("width", [1280, 360])
def test_the_page_fits_and_needs_nothing_else(tab, page, width):
    tab.open(page, width)
    asked = [event["request"]["url"] for event in tab.reported("Network.requestWillBeSent")]
    assert [url for url in asked if not url.startswith("data:")] == [page.as_uri()]
    assert tab.reported("Log.entryAdded") == []
    assert tab.value(OVERFLOWING) == []
    images = tab.value(
        "[...document.images].map(i => [i.naturalWidth, i.width, i.alt, i.nextElementSibling.innerText])"
    )
    assert len(images) > 10
    for natural, shown, alt, caption in images:
        assert 0.65 < shown / natural < 1.2
        assert alt
        assert caption
    assert tab.value("document.querySelector('.lead').getBoundingClientRect().top") < 500
    assert tab.value("[...document.links].every(a => document.querySelector(a.hash))")


def test_labels_stay_text(tab, page):
    tab.open(page, 1280)
    assert tab.value("document.title") == "Crabs </title><i>"
    assert tab.value("document.querySelectorAll('script, b, i, img:not(figure img)').length") == 0
    assert all(label in tab.value("document.body.innerText") for label in (COLUMN, *LEVELS.values()))
    sources = tab.value("[...document.images].map(i => i.src.split(',')[1])")
    drawn = " ".join(text for source in sources for text in ElementTree.fromstring(base64.b64decode(source)).itertext())
    assert LEVELS[0] in drawn
    assert "$x$" in drawn


def test_it_prints_with_nothing_cut_off(tab, page):
    tab.open(page, 680)  # A4, within the margins
    tab.call("Emulation.setEmulatedMedia", media="print")
    try:
        assert tab.value(OVERFLOWING.replace(":not(.scroll *)", "")) == []
        pdf = base64.b64decode(tab.call("Page.printToPDF", paperWidth=8.27, paperHeight=11.69)["data"])
    finally:
        tab.call("Emulation.setEmulatedMedia", media="")
    assert 3 <= len(re.findall(rb"/Type /Page\b", pdf)) <= 10
