import re

import pytest

import countfit as cf


def test_the_published_crab_model():
    # Agresti (2002), section 4.3.4: log(mu) = -4.05 + 0.192 width, with a dispersion of 1.1.
    text = str(cf.fit("satellites ~ width", cf.datasets.load("crabs"), "negbin"))
    assert re.search(r"Intercept +-4\.05", text)
    assert re.search(r"width +0\.192\d +\S+ +\S+ +<0\.0001 +1\.212 +1\.1\d+ to 1\.3", text)
    assert re.search(r"Variance +mu \+ alpha mu\^2\ntheta +0\.9046 .*\nalpha +1\.105", text)
    assert re.search(r"Deviance +195\.81 on 171 df", text)


def test_parts_references_and_notes():
    fit = cf.fit("incidents ~ type | 1", cf.datasets.load("ships"), "hurdle_poisson", exposure="service")
    for shown in (str(fit), fit._repr_html_()):
        for phrase in (
            "Count part",
            "Zero part: the chance of a zero",
            "odds ratio",
            "type = A",
            "6 rows with no exposure",
        ):
            assert phrase in shown


def test_labels_stay_text():
    fit = cf.fit(
        "y ~ g", {"y": [1, 2, 3, 5], "g": ["<script>x</script>", "b\x1b[2J", "[bold]" + "long" * 40, "b\x1b[2J"]}
    )
    assert "<script>" not in fit._repr_html_()
    assert "\x1b" not in str(fit)
    assert "g[T.[bold]" + "long" * 40 + "]" in str(fit)


@pytest.mark.parametrize("name", cf.datasets.names())
def test_each_data_set_has_a_credit_and_a_model(name):
    about = cf.datasets.describe(name)
    assert re.search(r"\(\d{4}\)", about.credit)
    assert "rate ratio" in str(cf.fit(about.formula, cf.datasets.load(name), exposure=about.exposure))


def test_a_ratio_per_small_unit_is_not_printed_as_one():
    # The same model, with the width in micrometres: exp(0.192 / 10,000).
    text = str(cf.fit("satellites ~ I(10000 * width)", cf.datasets.load("crabs"), "negbin"))
    assert re.search(r" 1\.000019 +1\.00001\d+ to 1\.00002\d+", text)


def test_a_ridge_lists_the_largest_levels_of_a_long_factor():
    articles = cf.datasets.load("articles")
    fit = cf.fit(
        "art ~ fem + g", articles.assign(g=(articles.index % 50).astype(str) + "a"), penalty="ridge", strength=0.1
    )
    levels = fit.coef.filter(like="g[")
    assert set(re.findall(r"g\[\d+a\]", str(fit))) == set(levels.abs().nlargest(10).index)
    assert "fem[Men]" in str(fit)
    assert "Not listed: the 40 smaller ones of g, from" in str(fit)
