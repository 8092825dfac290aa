"""Small public data sets, for examples and teaching."""

from dataclasses import dataclass
from importlib.resources import files

import pandas as pd

from countfit.choices import DatasetName
from countfit.errors import require_choice

__all__ = ["About", "describe", "load", "names"]


@dataclass(frozen=True)
class About:
    """The description of a data set. Print it for the text and its source.

    Attributes
    ----------
    description : str
        What the rows and columns are.
    credit : str
        Who collected and published the data.
    formula : str
        A model to start from.
    exposure : str or None
        The column that this model takes as its exposure.
    """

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
    """The names of the data sets.

    Returns
    -------
    list of str
        What `load` and `describe` take.

    Examples
    --------
    >>> import countfit as cf
    >>> cf.datasets.names()
    ['aids', 'articles', 'crabs', 'hodgkin', 'ships']
    """
    return list(_ABOUT)


def describe(name: DatasetName | str) -> About:
    """What a data set holds, who collected it, and a model to start from.

    Parameters
    ----------
    name : str
        "aids", "articles", "crabs", "hodgkin" or "ships".

    Returns
    -------
    About
        It has `description`, `credit`, `formula` and `exposure`.

    Examples
    --------
    >>> import countfit as cf
    >>> cf.datasets.describe("crabs").formula
    'satellites ~ width'
    """
    require_choice("name", name, _ABOUT)
    return _ABOUT[name]


def load(name: DatasetName | str) -> pd.DataFrame:
    """Read a data set that comes with countfit.

    Parameters
    ----------
    name : str
        "aids", "articles", "crabs", "hodgkin" or "ships".

    Returns
    -------
    DataFrame
        A new copy of the data.

    Examples
    --------
    >>> import countfit as cf
    >>> cf.datasets.load("aids").head(3)
       quarter  deaths
    0        1       0
    1        2       1
    2        3       2
    """
    describe(name)
    with (files(__name__) / f"{name}.csv").open("rb") as file:
        return pd.read_csv(file)
