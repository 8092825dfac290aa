import numpy as np
import pandas as pd
import pytest

import countfit as cf
from countfit.report import document
from countfit.report.page import Chapter

ARTICLES = cf.datasets.load("articles").assign(any=lambda data: data.art > 0)


def said(formula, data=ARTICLES, **options):
    return cf.fit(formula, data, **options).explain()


def test_a_log_term_is_told_per_ten_percent():
    fit = cf.fit("deaths ~ log(quarter)", cf.datasets.load("aids"))
    size, low, high = 100 * (1.1 ** fit.table().loc["log(quarter)", ["estimate", "conf_low", "conf_high"]] - 1)
    first, last = fit.explain()
    assert first == f"A 10% higher quarter goes with {size:.0f}% more deaths (95% CI {low:.0f}% to {high:.0f}%)."
    assert "don't show that one thing causes another" in last


def test_rates_and_levels():
    ships = cf.datasets.load("ships")
    sentences = cf.fit(
        "incidents ~ type + factor(year) + factor(period)", ships, "poisson", exposure="service"
    ).explain(per=1e5)
    assert f"at {1e5 * ships.incidents.sum() / ships.service.sum():.0f} per 100,000 units of service" in sentences[0]
    # McCullagh and Nelder give -0.54 for type B, and -0.08 with an error of 0.29 for type D.
    assert sentences[1] == (
        "Having type = B rather than A goes with 42% fewer incidents per unit of service (95% CI 18% to 59%), "
        "other terms fixed."
    )
    assert sentences[3].startswith("There is no clear evidence that having type = D rather than A")
    assert "(estimate 7.3% fewer; 95% CI 48% fewer to 64% more)" in sentences[3]


@pytest.mark.parametrize(
    ("terms", "family"),
    [
        ("type + year", "poisson"),
        ("year + log(service)", "poisson"),
        ("ns(service, 2)", "poisson"),
        ("year + offset(0.01 * period)", "negbin"),
        ("year", "zip"),
    ],
)
def test_an_offset_of_log_exposure_is_told_as_the_exposure_is(terms, family):
    ships = cf.datasets.load("ships").query("service > 0")
    sentences = said(f"incidents ~ {terms} + offset(log(service))", ships, family=family)
    assert sentences == said(f"incidents ~ {terms}", ships, family=family, exposure="service")
    assert "per 1,000 units of service" in sentences[0]


def test_an_interaction_is_told_by_level():
    fit = cf.fit("art ~ ment * fem", ARTICLES)
    women = 100 * np.expm1(fit.coef["ment"] + fit.coef["ment:fem[T.Women]"])
    assert fit.explain()[2].startswith(f"Where fem = Women, a rise of 1 in ment goes with {women:.1f}% more art")
    assert fit.explain()[4].startswith("Where ment = 1, having fem = Women rather than Men")


def test_a_zero_part_gives_the_overall_mean():
    fit = cf.fit("art ~ ment | ment", ARTICLES, "zip")
    overall = 100 * (fit.predict(ARTICLES.assign(ment=ARTICLES.ment + 1)).estimate.sum() / fit.fitted.sum() - 1)
    assert f"{overall:.1f}% more art" in fit.explain()[0]
    assert "on average over the rows" in fit.explain()[0]
    assert f"{overall:.1f}" != f"{100 * np.expm1(fit.coef['ment']):.1f}"


def test_each_link_speaks_in_its_own_terms():
    fit = cf.fit("any ~ ment", ARTICLES, "binomial")
    assert f"{100 * np.expm1(fit.coef['ment']):.1f}% higher odds of any" in fit.explain()[0]
    assert "percentage points higher" in said("any ~ ment", family="binomial", link="probit")[0]
    fit = cf.fit("phd ~ ment", ARTICLES, "gaussian")
    assert f"a mean phd that is {fit.coef['ment']:.3f} higher" in fit.explain()[0]
    fit = cf.fit("kid5 ~ mar + phd", ARTICLES, "multinomial")
    assert "odds of kid5 = 2 against 0" in fit.explain()[1]


@pytest.mark.filterwarnings("error")
def test_no_number_is_given_for_what_has_none():
    data = ARTICLES.assign(art=ARTICLES.art * (ARTICLES.fem == "Men"), twice=2 * ARTICLES.ment)
    separated, aliased, *_ = said("art ~ fem + ment + twice", data)
    assert "a fall in art that has no finite estimate" in separated
    assert aliased == "These data can't tell what change in art goes with a rise of 1 in ment."


def test_the_step_suits_the_column():
    assert said("art ~ w", ARTICLES.assign(w=ARTICLES.ment * 5000))[0].startswith("A rise of 10,000 in w")
    assert said("art ~ w", ARTICLES.assign(w=ARTICLES.ment / 500))[0].startswith("A rise of 0.01 in w")


def test_many_levels_point_to_the_table():
    assert "ratio('ment') lists them" in said("art ~ factor(ment)")[0]


def test_labels_stay_text():
    data = pd.DataFrame({"g": ["<b>a</b>", "c\x1b[2J"] * 10, "y": range(20)})
    explanation = said("y ~ g", data)
    assert "&lt;b&gt;a" in explanation._repr_html_()
    assert "\x1b" not in str(explanation)
    assert str(explanation).startswith("- There is no clear evidence")


def test_a_column_of_ones_is_no_variable():
    first, *_ = cf.fit_arrays(np.column_stack([np.ones(915), ARTICLES.ment]), ARTICLES.art).explain()
    assert first.startswith("A rise of 1 in x1")
    assert "other terms" not in first


def test_a_report_that_cuts_the_sentences_short_keeps_the_cautions(monkeypatch):
    monkeypatch.setattr(document, "MOST_SENTENCES", 1)
    fit = cf.fit("art ~ fem + mar + kid5 + ment", cf.datasets.load("articles"), "zip")
    chapter = Chapter("")
    document._explained(chapter, fit._estimate, [])
    _, pointer, *cautions = chapter.blocks[-1].items
    assert pointer == "explain() gives 3 more such sentences."
    assert cautions[0].startswith("These figures are for the overall mean")
