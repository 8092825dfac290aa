import numpy as np
import pandas as pd
import pytest

import countfit as cf
from tests.reference import from_r, public_data

SPRAYS = public_data("datasets", "InsectSprays").rename(columns={"count": "n"})
SPRAYS["maker"] = SPRAYS.spray.map(dict(zip("ABCDEF", "111223", strict=True)))
SPRAYS["own_number"] = SPRAYS.spray.map(dict(zip("ABCDEF", "pqrpqp", strict=True)))
SPRAYS["half"] = ["u", "v"] * 36


@pytest.mark.parametrize("terms", ["maker / spray", "maker + spray", "maker / own_number"])
@pytest.mark.parametrize("by", ["maker", "half"])
def test_nested_factors_are_averaged_as_in_emmeans(terms, by):
    means = cf.fit(f"n ~ {terms} + half", SPRAYS, "poisson").means(by)
    for column in ("estimate", "std_error", "conf_low"):
        np.testing.assert_allclose(means[column], from_r("effects")["nested"][by][column], rtol=1e-6)


def test_only_the_nested_cells_that_occur_are_listed():
    fit = cf.fit("n ~ maker / spray", SPRAYS, "poisson")
    observed = SPRAYS.groupby(["maker", "spray"]).n.mean()
    np.testing.assert_allclose(fit.means("spray").estimate, observed)
    pd.testing.assert_series_equal(fit.means(["maker", "spray"]).estimate, observed, check_names=False)
    geometric = np.exp(np.log(observed).groupby("maker").mean())
    assert fit.contrasts("maker").estimate.iloc[0] == pytest.approx(geometric["1"] / geometric["2"])
    two_part = cf.fit("n ~ maker / spray | 1", SPRAYS, "zip")
    by_spray = two_part.means("spray").estimate.to_numpy()
    np.testing.assert_allclose(
        two_part.means("maker").estimate, [by_spray[:3].mean(), by_spray[3:5].mean(), by_spray[5]]
    )


@pytest.mark.parametrize(
    ("terms", "empty", "left_out"),
    [
        ("spray + half", SPRAYS.spray == "A", "spray = A"),
        ("spray * half", (SPRAYS.spray == "A") & (SPRAYS.half == "v"), "spray = A"),
        ("cut(place, c(0, 1, 2, 3, 4, 5, 6)) + half", SPRAYS.spray == "A", r"place = \(0"),
    ],
)
def test_a_level_without_events_is_left_out_of_the_average(terms, empty, left_out):
    data = SPRAYS.assign(n=SPRAYS.n * ~empty, place=np.arange(72) / 12 + 0.01)
    rest = cf.fit(f"n ~ {terms}", data[data.spray != "A"], "poisson")
    with pytest.warns(cf.CountfitWarning, match=f"leave out {left_out}"):
        means = cf.fit(f"n ~ {terms}", data, "poisson").means("half")
    pd.testing.assert_frame_equal(means, rest.means("half"), rtol=1e-6)


def test_the_mean_of_a_level_without_events_is_zero_and_spares_the_others():
    data = SPRAYS.assign(n=SPRAYS.n * (SPRAYS.spray != "C"))
    means = cf.fit("n ~ spray * half", data, "poisson").means("spray").estimate
    cells = data.groupby(["spray", "half"]).n.mean()
    np.testing.assert_allclose(means, np.sqrt(cells.groupby("spray").prod()))
