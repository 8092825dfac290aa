import numpy as np
import pytest

import countfit as cf
from tests.reference import from_r, public_data

CASES = from_r("fits")


@pytest.mark.parametrize("method", ["newton", "fisher"])
@pytest.mark.parametrize("name", CASES)
def test_fit_equals_r(name, method):
    case = CASES[name]
    want = dict(case["want"])
    # pscl, glmmTMB and nnet stop a general optimizer early, and difference their Hessians.
    tolerance = 2e-3 if want.pop("loose", False) else 2e-6
    fit = cf.fit(case["formula"], public_data(*case["source"]), method=method, correct=False, **dict(case["options"]))
    for member, value in want.items():
        got = getattr(fit, member)
        if value is None:
            assert got is None
        else:
            got = got.iloc[:5] if member == "fitted" else got
            np.testing.assert_allclose(
                got, value, rtol=1e-7 if member in ("aic", "loglik") else tolerance, err_msg=member
            )


@pytest.mark.parametrize(("family", "link"), [("poisson", "identity"), ("poisson", "sqrt"), ("binomial", "log")])
def test_a_null_model_that_cannot_give_the_data_has_infinite_deviance(family, link):
    data = {"y": [1, 0, 1, 0, 1, 0], "g": list("aabbbb")}
    assert cf.fit("y ~ 0 + g", data, family, link).null_deviance == np.inf
