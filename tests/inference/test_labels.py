import pytest

import countfit as cf
from countfit.inference.labels import fit_labels


@pytest.mark.parametrize(
    ("changes", "short", "full"),
    [
        ({"family": "gaussian"}, ["Poisson", "Gaussian"], ["poisson: Days ~ Eth", "gaussian: Days ~ Eth"]),
        ({"formula": "Days ~  Sex"}, ["Eth", "Sex"], ["poisson: Days ~ Eth", "poisson: Days ~ Sex"]),
        (
            {"link": "sqrt"},
            ["Poisson, log link", "Poisson, sqrt link"],
            ["poisson, log link: Days ~ Eth", "poisson, sqrt link: Days ~ Eth"],
        ),
        (
            {"link": "sqrt", "formula": "Days ~ Sex"},
            ["Poisson, log link", "Poisson, sqrt link"],
            ["poisson, log link: Days ~ Eth", "poisson, sqrt link: Days ~ Sex"],
        ),
        ({"cov": "HC0"}, ["1. Poisson", "2. Poisson"], ["poisson: Days ~ Eth", "poisson: Days ~ Eth (2)"]),
    ],
)
def test_labels_name_what_differs(quine, changes, short, full):
    first = cf.fit("Days ~ Eth", quine)
    fits = [first, first.update(**changes)]
    assert fit_labels([fit._estimate for fit in fits]) == short
    assert cf.compare(fits).index.tolist() == full


def test_labels_name_the_zero_part(quine):
    logit = cf.fit("Days ~ Eth | 1", quine, "zip")
    fits = [cf.fit("Days ~ Eth", quine), logit, logit.update(zero_link="probit")]
    assert cf.compare(fits).index.tolist() == [
        "poisson: Days ~ Eth",
        "zip, logit zero part: Days ~ Eth | 1",
        "zip, probit zero part: Days ~ Eth | 1",
    ]
    assert fit_labels([logit._estimate, logit.update("Days ~ Eth | Sex")._estimate]) == ["Eth | 1", "Eth | Sex"]
