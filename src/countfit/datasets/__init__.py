"""Small public data sets, for examples and teaching."""

from dataclasses import dataclass
from importlib.resources import files

import pandas as pd

from countfit.errors import require_choice


@dataclass(frozen=True)
class About:
    description: str
    credit: str
    formula: str
    exposure: str | None = None

    def __str__(self) -> str:
        return f"{self.description}\nSource: {self.credit}"


_ABOUT = {
    "aids": About(
        "Deaths from AIDS in Australia in each of 14 quarters, from January 1983.",
        "Whyte et al. (1987), as given by Dobson (1990), An Introduction to Generalized Linear Models.",
        "deaths ~ log(quarter)",
    ),
    "articles": About(
        "Articles (art) by 915 biochemists in the last three years of the PhD, with their sex (fem), marriage "
        "(mar), children under six (kid5), the department's prestige (phd) and the mentor's articles (ment).",
        "Long (1990), Social Forces 68; bioChemists in the R package pscl.",
        "art ~ fem + mar + kid5 + phd + ment",
    ),
    "crabs": About(
        "Satellite males around 173 nesting female horseshoe crabs, with her carapace's width in cm, a dark "
        "colour and good spines.",
        "Brockmann (1996), Ethology 102; Agresti (1996), An Introduction to Categorical Data Analysis; "
        "crabs in the R package glm2.",
        "satellites ~ width",
    ),
    "hodgkin": About(
        "T4 cells per cubic millimetre of blood in 20 patients in remission from Hodgkin's disease, and in 20 "
        "in remission from other cancers.",
        "Lindsey (1997), Applying Generalized Linear Models.",
        "t4 ~ hodgkin",
    ),
    "ships": About(
        "Wave damage (incidents) to cargo ships by type, year of construction and period of operation, with "
        "the months of service. Six combinations saw no service.",
        "McCullagh and Nelder (1989), Generalized Linear Models; ships in the R package MASS.",
        "incidents ~ type + factor(year) + factor(period)",
        "service",
    ),
}


def names() -> list[str]:
    return list(_ABOUT)


def describe(name: str) -> About:
    """What a data set holds, who collected it, and a model to start from."""
    require_choice("name", name, _ABOUT)
    return _ABOUT[name]


def load(name: str) -> pd.DataFrame:
    describe(name)
    with (files(__name__) / f"{name}.csv").open("rb") as file:
        return pd.read_csv(file)
