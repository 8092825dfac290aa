import pytest

import countfit as cf


def fit(labels, term="g"):
    return cf.fit(f"y ~ {term}", {"y": range(1, 2 * len(labels) + 1), "g": labels * 2})


@pytest.mark.parametrize(
    "labels", [["a", "a."], ["New York", "New  York"], ["non-smoker", "Non smoker"], ["b", "'b'"], ["x_y", "x y;"]]
)
def test_two_spellings_of_a_label_are_refused_unless_declared(labels):
    with pytest.raises(cf.DataError, match="differ only in spaces or punctuation"):
        fit(labels)
    assert len(fit(labels, "factor(g)").coef) == 2


@pytest.mark.parametrize(
    "labels",
    [
        ["A", "A+", "A-", "A*"],
        ["<5", ">5", "5", "-5", ".5"],
        ["1-2", "1 2", "12"],
        [*(f"{j}.1.2" for j in range(6)), *(f"{j}-1-2" for j in range(6)), "other"],
    ],
)
def test_marks_with_a_meaning_make_levels(labels):
    assert len(fit(labels).coef) == len(labels)


@pytest.mark.parametrize("stray", ["unknown", "45303"])
@pytest.mark.parametrize("style", ["2024-01-{}", "{}/1/24", "{} Jan 2024"])
def test_a_stray_cell_among_dates_is_named(style, stray):
    with pytest.raises(cf.DataError, match=f"most of its values are dates. It has '{stray}'.*rows 12, 25"):
        fit([*map(style.format, range(10, 22)), stray])
