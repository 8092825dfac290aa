"""Many models at once."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from countfit.api.fit import Fit
from countfit.effects.multiplicity import discovery_rates
from countfit.errors import OptionError, counted, listing, require_choice
from countfit.families import Family
from countfit.labels import printable
from countfit.model.fitting import fit_model
from countfit.model.many.fitting import Result, fit_all
from countfit.model.many.groups import Groups
from countfit.model.many.models import Models
from countfit.model.many.responses import Responses
from countfit.model.options import Options
from countfit.model.wald import COLUMNS, wald_table
from countfit.numerics.types import Array


class Fits:
    """The results of `fit_many`. Iterating gives the groups or responses, and `fits[key]` is one's whole `Fit`."""

    def __init__(self, models: Models, results: list[Result]) -> None:
        self._models = models
        self._results = results

    def table(
        self, level: float = 0.95, exp: bool = False, alternative: str = "two-sided", adjust: str = "bh"
    ) -> pd.DataFrame:
        """The estimates by model and term. A failed model is one row, with a blank term and its `error`.

        `p_adjusted` controls the false discovery rate of each term over the models: by Benjamini and Hochberg's
        rule ("bh"), or Benjamini and Yekutieli's ("by"), which holds under any dependence.
        """
        require_choice("adjust", adjust, ("bh", "by"))
        results = self._results
        keys = self._models.keys
        owner = np.repeat(np.arange(len(results)), [len(result.names) for result in results])
        estimates = np.concatenate([result.estimates for result in results])
        errors = np.concatenate([result.errors for result in results])
        values = np.empty((len(owner), len(COLUMNS)))
        for df, rows in _positions(np.array([result.df or 0 for result in results])[owner]):
            values[rows] = wald_table(
                estimates[rows], errors[rows], pd.Index(rows), df or None, level, alternative, exp
            )
        terms = np.array([name for result in results for name in result.names], dtype=object)
        levels = [keys.get_level_values(j)[owner] for j in range(keys.nlevels)]
        table = pd.DataFrame(values, pd.MultiIndex.from_arrays([*levels, terms], names=[*keys.names, "term"]), COLUMNS)
        p_values = table["p_value"].to_numpy()
        adjusted = np.full(len(owner), np.nan)
        for _, rows in _positions(terms):
            rows = rows[~np.isnan(p_values[rows])]
            adjusted[rows] = discovery_rates(p_values[rows], adjust == "by")
        remarks = {name: self._statistics[name].array[owner] for name in ("notes", "error")}
        return table.assign(p_adjusted=adjusted, **remarks)

    @property
    def statistics(self) -> pd.DataFrame:
        """By model: its numbers, the codes of its `notes`, and the `error` of one that failed."""
        return self._statistics.copy()

    @cached_property
    def _statistics(self) -> pd.DataFrame:
        results = self._results
        table = pd.DataFrame([result.numbers for result in results], self._models.keys, dtype=float)
        return table.assign(notes=[result.notes for result in results], error=[result.error for result in results])

    def __getitem__(self, key: Any) -> Fit:
        """Fitted again, alone. For a model that failed, this raises its error."""
        models = self._models
        if key not in self:
            raise OptionError(f"There is no model {key!r}. Choose from: {listing(map(repr, models.keys), 8)}.")
        models.table.verify()
        return Fit(fit_model(*models.alone(self._numbers[key]), models.options))

    def __contains__(self, key: Any) -> bool:
        return key in self._numbers

    def __iter__(self) -> Iterator[Any]:
        return iter(self._numbers)

    def __len__(self) -> int:
        return len(self._results)

    def __repr__(self) -> str:
        lines = [f"{counted(len(self), 'model')} of {self._models.formula}; see table() and statistics."]
        noted = self.statistics.notes.str.split(", ").explode().value_counts().drop("", errors="ignore")
        lines += [f"{count:,} with the note {code}" for code, count in noted.items()]
        if len(failures := self.statistics.error.dropna()):
            lines.append(f"{len(failures):,} failed. The first is {failures.index[0]}: {failures.iloc[0]}")
        return "\n".join(map(printable, lines))

    @cached_property
    def _numbers(self) -> dict[Any, int]:
        return {key: number for number, key in enumerate(self._models.keys.tolist())}


def fit_many(
    formula: str,
    data: Any,
    family: str | Family | type[Family] = "poisson",
    link: str | None = None,
    *,
    by: str | list[str] | None = None,
    responses: Any = None,
    **options: Any,
) -> Fits:
    """Fit one model to each group of rows, or to each of many responses. A model that fails doesn't stop the rest.

    by: the column, or columns, whose values are the groups.
    responses: names of columns, or a table or a matrix (sparse too) with a column for each. The formula is "~ x".
    The other arguments are those of `cf.fit`.
    """
    settings = Options.of(family=family, link=link, **options)
    if (by is None) == (responses is None):
        raise OptionError('Give either by="column", for a model of each group, or responses=, for one of each column.')
    models = Responses.of(formula, data, settings, responses) if by is None else Groups.of(formula, data, settings, by)
    return Fits(models, fit_all(models))


def _positions(values: Array) -> Iterator[tuple[Any, Array]]:
    """Each distinct value, and where it is."""
    return iter(pd.Series(values).groupby(values).indices.items())
