"""The degrees of freedom of a scale beside rows at a limit, and of HC1 beside absorbed levels."""

import numpy as np
import pytest

import countfit as cf
from tests.model.absorbed.panels import both, panel

EMPTY = panel().assign(y=lambda d: d.y * (d.g < 14))


@pytest.mark.parametrize("options", [{}, {"freq": "n"}, {"scale": "deviance"}])
@pytest.mark.slow
def test_empty_levels_leave_the_scale_of_the_other_rows(options, tmp_path):
    rest = cf.fit("y ~ w", EMPTY[EMPTY.g < 14], "quasipoisson", absorb=["g", "t"], **options)
    for fit in both("y ~ w", EMPTY, "quasipoisson", correct=True, **options):
        fit.save(tmp_path / "model.json")
        for each in (fit, cf.load(tmp_path / "model.json")):
            assert each.scale == pytest.approx(rest.scale)
            np.testing.assert_allclose(each.table().loc["w"], rest.table().loc["w"], 1e-4)
            assert "scale" in [note.code for note in each.corrections]
        assert not any("lowers the scale" in note.message for note in fit.notes)


def test_a_level_on_the_edge_of_a_link_doesnt_count_either():
    data = {"f": list("aaaabbbb"), "y": [1, 5, 2, 8, 0, 0, 0, 0]}
    assert cf.fit("y ~ f", data, "quasipoisson", link="identity").scale == pytest.approx(30 / 4 / 3)


def test_there_is_no_scale_where_only_empty_levels_have_several_rows():
    assert np.isnan(cf.fit("y ~ f", {"f": list("abccc"), "y": [3, 5, 0, 0, 0]}, "quasipoisson").scale)


@pytest.mark.parametrize("cov", ["HC1", "HC2", "HC3"])
def test_absorbed_levels_count_as_dummies_do(cov):
    dummies = both("y ~ w", EMPTY, cov=cov)[1]
    assert cf.fit("y ~ w", EMPTY, absorb=["g", "t"], cov=cov).se["w"] == pytest.approx(dummies.se["w"], rel=1e-5)


@pytest.mark.parametrize(("cluster", "counted"), [("g", 4), ("pairs", 4), ("h", 27), (["g", "t"], 1)])
def test_levels_that_are_nested_in_the_clusters_dont_count(cluster, counted):
    data = panel(levels=(24, 4, 30)).assign(pairs=lambda d: d.g // 2)
    fit = cf.fit("y ~ w", data, absorb=["g", "t"], cluster=cluster, cov="HC1")
    assert (fit.se["w"] / fit.update(correct=False).se["w"]) ** 2 == pytest.approx(239 / (239 - counted))
