"""A seeded search for formulas that crash: `python -m tests.search.formulas [COUNT [FIRST_SEED]]`."""

import random
import sys
import warnings

import numpy as np
import pandas as pd

import countfit as cf
from countfit.formula.bases import LEARNED
from countfit.formula.functions import FUNCTIONS, OPERATORS
from tests.search.runner import search

_rng = np.random.default_rng(0)
DATA = pd.DataFrame(
    {
        "y": _rng.poisson(3, 30),
        "x": _rng.normal(size=30),
        "k": _rng.integers(0, 4, 30),
        "g": _rng.choice(list("abc"), 30),
        "b": _rng.random(30) < 0.5,
        "two words": np.where(_rng.random(30) < 0.1, np.nan, _rng.random(30)),
        "day": pd.date_range("2020-01-01", periods=30),
    }
)
ATOMS = [
    *"xkgbxkg",
    "`two words`",
    "day",
    "1",
    "0",
    "2",
    "3",
    "0.5",
    "1e400",
    "'a'",
    "TRUE",
    "NA",
    ".",
    "pi",
    "y",
    "nope",
]
CALLS = [*FUNCTIONS, *LEARNED, *LEARNED, "offset", "__import__", "np.log", "Q"]
KEYWORDS = ["df", "degree", "knots", "raw", "ref", "levels", "labels", "breaks", "base", "center", "Boundary.knots"]
SYMBOLS = [*OPERATORS, *"++++*:", "|", "||", "~", "**"]
JUNK = [*"()[],=`'\"\\~|$@{};#\n\0é", "%", "lambda", ".."]


def expression(rng, depth):
    roll = rng.random()
    if depth == 0 or roll < 0.25:
        return rng.choice(ATOMS)
    if roll < 0.55:
        return f"{expression(rng, depth - 1)} {rng.choice(SYMBOLS)} {expression(rng, depth - 1)}"
    if roll < 0.65:
        return rng.choice(["({})", "-{}", "!{}", "[{}]"]).format(expression(rng, depth - 1))
    arguments = [expression(rng, depth - 1) for _ in range(rng.choice([0, 1, 1, 1, 1, 2, 2, 3]))]
    arguments += [f"{rng.choice(KEYWORDS)} = {expression(rng, depth - 1)}"] * (rng.random() < 0.2)
    return f"{rng.choice(CALLS)}({', '.join(arguments)})"


def formula(seed):
    rng = random.Random(seed)
    text = f"{'y' if rng.random() < 0.85 else expression(rng, 2)} ~ {expression(rng, rng.choice([1, 2, 3]))}"
    if rng.random() < 0.15:
        at = rng.randrange(len(text))
        text = text[:at] + rng.choice(JUNK) + text[at + rng.randrange(2) :]
    return text, rng.choice(["poisson", "poisson", "poisson", "gaussian", "binomial", "zip", "multinomial"])


def verdict(seed):
    """What became of the formula, and the fault if there is one. A fit must predict its own rows."""
    text, family = formula(seed)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("error")
            warnings.simplefilter("ignore", cf.CountfitWarning)
            fit = cf.fit(text, DATA, family)
            repr(fit)
            fitted = fit.fitted
            again = fit.predict(DATA.loc[fitted.index[::-1]])["estimate"].to_numpy().reshape(fitted.shape)[::-1]
        return "fitted", None if np.allclose(
            again[again == again], fitted.to_numpy()[again == again]
        ) else "predictions differ"
    except cf.CountfitError as error:
        return type(error).__name__, None
    except Exception as error:
        return "foreign exception", repr(error)


def main(count=50_000, first=0):
    return search(range(first, first + count), verdict, formula)


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
