"""`cf.fit_many`, and the `Fits` that it returns."""

import os
from collections.abc import Hashable, Iterator, Sequence
from functools import cached_property
from typing import Any, Literal, Unpack, get_args

import numpy as np
import pandas as pd

from countfit.api.fit import Fit, fit
from countfit.api.keywords import FamilyLike, FitOptions, with_options_of
from countfit.api.saved import SavedFit
from countfit.choices import Alternative, DiscoveryRule, GroupKind, LinkName, PredictionKind, TestMethod, UnseenRule
from countfit.effects.multiplicity import discovery_rates
from countfit.errors import ConvergenceError, OptionError, counted, listing, require_choice
from countfit.inference.many import NUMBERS, hypothesis_table, limits_for_saving
from countfit.labels import printable
from countfit.model.fitted import FittedModel
from countfit.model.many.columns import TableColumns, table_columns
from countfit.model.many.fitting import FittedModels, fit_all
from countfit.model.many.groups import Groups
from countfit.model.many.predicting import predict_all
from countfit.model.many.responses import Responses
from countfit.model.options import Options
from countfit.model.saving.document import write_document
from countfit.model.saving.many import SavedModels, write_many
from countfit.model.saving.sections import write_sections
from countfit.model.wald import COLUMNS, exponentiated
from countfit.notes import Note
from countfit.numerics.types import Array


class Fits:
    """The results of `cf.fit_many`. Iterating gives the groups or responses, and `fits[key]` is one's whole `Fit`."""

    def __init__(self, fitted: FittedModels) -> None:
        self._fitted = fitted
        self._models = fitted.models
        self._results = fitted.results

    def table(
        self,
        level: float = 0.95,
        exp: bool = False,
        alternative: Alternative = "two-sided",
        adjust: DiscoveryRule = "bh",
        method: Literal["wald", "lr"] = "wald",
    ) -> pd.DataFrame:
        """The estimates by model and term, with their tests and intervals.

        Parameters
        ----------
        level : float, default 0.95
            The confidence level.
        exp : bool, default False
            Whether to exponentiate the estimates and intervals, which makes ratios of them under a log link.
        alternative : str, default "two-sided"
            "two-sided", "greater" or "less".
        adjust : str, default "bh"
            How `p_adjusted` controls the false discovery rate of each term over the models: "bh" is Benjamini and
            Hochberg's rule, and "by" is Benjamini and Yekutieli's, which holds under any dependence.
        method : str, default "wald"
            The test: "wald", or "lr" for the likelihood ratio, whose signed root is then the `statistic`. The
            intervals are Wald's with either.

        Returns
        -------
        DataFrame
            The columns of `Fit.table`, `p_adjusted`, `notes` and `error`. A failed model is one row, with a blank term.

        Notes
        -----
        - An infinite estimate has the likelihood-ratio p-value and the profile bound with either method.
        - `p_adjusted` is over the models that have a p-value for the term. `notes` leaves out the checks of a model,
          which `fits[key].notes` has.

        Examples
        --------
        >>> import countfit as cf
        >>> articles = cf.datasets.load("articles")
        >>> fits = cf.fit_many("art ~ kid5", articles, "poisson", by="fem")
        >>> fits.table()[["estimate", "p_adjusted"]].round(3)
                         estimate  p_adjusted
        fem   term
        Men   Intercept     0.720       0.000
              kid5         -0.132       0.002
        Women Intercept     0.411       0.000
              kid5         -0.108       0.163
        """
        require_choice("adjust", adjust, get_args(DiscoveryRule))
        require_choice("method", method, ("wald", "lr"))
        if method == "lr":
            self._models.require_rows("method='lr'")
        keys = self._models.keys
        terms = np.array([name for result in self._results for name in result.names], dtype=object)
        columns = table_columns(self._fitted, level, alternative, method)
        owner = columns.owner
        if len(refitted := np.unique(owner[columns.unfinished | columns.untested])):
            self._models.verify()
        for model in refitted:
            self._finish(columns, model, level, alternative)
        values = columns.values
        if exp:
            values = exponentiated(values)
        levels = [keys.get_level_values(j)[owner] for j in range(keys.nlevels)]
        table = pd.DataFrame(
            values.T, pd.MultiIndex.from_arrays([*levels, terms], names=[*keys.names, "term"]), COLUMNS
        )
        p_values = table["p_value"].to_numpy()
        adjusted = np.full(len(owner), np.nan)
        for rows in pd.Series(terms).groupby(terms).indices.values():
            adjusted[rows] = _adjusted(p_values[rows], adjust)
        remarks = {name: self._statistics[name].array[owner] for name in ("notes", "error")}
        return table.assign(p_adjusted=adjusted, **remarks)

    def test(
        self,
        hypothesis: str | Sequence[str],
        method: TestMethod = "wald",
        alternative: Alternative = "two-sided",
        adjust: DiscoveryRule = "bh",
    ) -> pd.DataFrame:
        """Test one linear hypothesis in every model, under the corrections of `table()`.

        As there, a model with an infinite estimate has the likelihood-ratio test in place of Wald's.

        Parameters
        ----------
        hypothesis, method, alternative
            As in `Fit.test`. Score tests are made one by one.
        adjust : str, default "bh"
            How `p_adjusted` controls the false discovery rate over the models, as in `table()`.

        Returns
        -------
        DataFrame
            By model: `statistic`, `df`, `df_resid`, `p_value`, `p_adjusted`, `method`, `note` and `error`. Two-sided,
            the statistic is F where there is a `df_resid`, and otherwise chi-square.

        Examples
        --------
        >>> import countfit as cf
        >>> fits = cf.fit_many("art ~ kid5 + mar", cf.datasets.load("articles"), "poisson", by="fem")
        >>> fits.test("kid5, mar", "lr")["df"].to_dict()
        {'Men': 2.0, 'Women': 2.0}
        """
        require_choice("adjust", adjust, get_args(DiscoveryRule))
        table = hypothesis_table(self._fitted, hypothesis, method, alternative)
        table.insert(len(NUMBERS), "p_adjusted", _adjusted(table["p_value"].to_numpy(), adjust))
        return table

    def predict(
        self,
        data: Any = None,
        kind: PredictionKind = "mean",
        level: float | None = 0.95,
        *,
        exposure: Any = None,
        offset: Any = None,
        per: float | None = None,
        group: GroupKind = "known",
        unseen: UnseenRule = "error",
    ) -> pd.DataFrame:
        """Predict each row by its own group's model; or with `responses`, every row by every model.

        Parameters
        ----------
        data, kind, level, per, group
            As in `Fit.predict`. With `by`, the data need those columns.
        exposure, offset : str, float or array, optional
            As in `Fit.predict`. With `responses`, also a matrix with a column for each.
        unseen : str, default "error"
            For a group that was never seen or whose model failed, as for a factor's level: "error"; "nan"; or
            "average", the mean prediction over the groups, weighted by their exposure, which has no interval.

        Returns
        -------
        DataFrame
            The columns of `Fit.predict`. With `by` it is indexed like the data, and a row without a group is NaN.
            With `responses` it is indexed by response and row, and a response that failed is NaN in new data.

        Examples
        --------
        >>> import countfit as cf
        >>> fits = cf.fit_many("art ~ kid5", cf.datasets.load("articles"), "poisson", by="fem")
        >>> fits.predict({"fem": ["Women", "Men"], "kid5": [0, 0]}, level=None).round(2)
           estimate
        0      1.51
        1      2.05
        """
        return predict_all(
            self._fitted, data, kind, level, {"exposure": exposure, "offset": offset}, per, group, unseen
        )

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write all the models, without their rows, as one JSON file for `cf.load`. Each is fitted again alone for it.

        Parameters
        ----------
        path : str or path
            The file to write. It is replaced whole, or not at all.

        Examples
        --------
        >>> import countfit as cf
        >>> cf.fit_many("art ~ kid5", cf.datasets.load("articles"), by="fem").save("by_sex.json")
        >>> list(cf.load("by_sex.json"))
        ['Men', 'Women']
        """
        profile = limits_for_saving(self._fitted)

        def sections_of(model: int, estimate: FittedModel) -> dict[str, Any]:
            profile(model, estimate)
            return write_sections(estimate, Fit(estimate).notes)

        write_document(path, write_many(self._fitted, sections_of))

    def _finish(self, columns: TableColumns, model: int, level: float, alternative: Alternative) -> None:
        """Fill in those of a model's rows that need its whole fit."""
        whole = Fit(self._fitted.fit(model))
        rows = np.arange(*np.searchsorted(columns.owner, [model, model + 1]))
        names = np.array(self._results[model].names, dtype=object)
        if (unfinished := columns.unfinished[rows]).any():
            own = whole.table(level, alternative=alternative)
            columns.values[:, rows[unfinished]] = own.loc[names[unfinished], COLUMNS].to_numpy().T
        for row, name in zip(rows[columns.untested[rows]], names[columns.untested[rows]], strict=True):
            try:
                test = whole.test(f"{name} = 0", "lr", alternative)
            except ConvergenceError:  # one restricted fit that fails doesn't stop the table
                columns.values[2:4, row] = np.nan
                continue
            root = np.sqrt(test.statistic) if alternative == "two-sided" else test.statistic
            columns.values[2:4, row] = (np.copysign(root, columns.values[0, row]), test.p_value)

    @property
    def statistics(self) -> pd.DataFrame:
        """A row for each model: its numbers, the codes of its `notes` and `corrections`, and any `error`."""
        return self._statistics.copy()

    @cached_property
    def _statistics(self) -> pd.DataFrame:
        results = self._results
        table = pd.DataFrame([result.numbers for result in results], self._models.keys, dtype=float)
        return table.assign(
            notes=[result.notes for result in results],
            corrections=[", ".join([note.code for note in result.corrections]) for result in results],
            error=[result.error for result in results],
        )

    @cached_property
    def corrections(self) -> tuple[Note, ...]:
        """What was done because the textbook's numbers don't hold: a note for each `code`, naming its models."""
        found: dict[str, list[tuple[int, Note]]] = {}
        for model, result in enumerate(self._results):
            for note in result.corrections:
                found.setdefault(note.code, []).append((model, note))
        notes = []
        for code, uses in found.items():
            model, note = uses[0]
            if code != "moderated":
                where = f"In {len(uses):,} of {counted(len(self), 'model')}, such as {list(self)[model]!r}"
                note = Note(code, f"{where}: {note.message}")
            notes.append(note)
        return tuple(notes)

    def __getitem__(self, key: Any) -> Fit:
        """The whole `Fit` of one group or response, fitted again alone. For a model that failed, this raises."""
        models = self._models
        if key not in self:
            raise OptionError(f"There is no model {key!r}. Choose from: {listing(map(repr, models.keys), 8)}.")
        models.verify()
        model = self._numbers[key]
        estimate = self._fitted.fit(model)
        if isinstance(models, SavedModels):
            return SavedFit(estimate, models.part(model, "fit").value)
        return Fit(estimate)

    def __contains__(self, key: Any) -> bool:
        return isinstance(key, Hashable) and key in self._numbers

    def __iter__(self) -> Iterator[Any]:
        return iter(self._numbers)

    def __len__(self) -> int:
        return len(self._results)

    def __repr__(self) -> str:
        lines = [f"{counted(len(self), 'model')} of {self._models.formula}; see table() and statistics."]
        lines += [f"Corrected ({note.code}): {note.message}" for note in self.corrections]
        noted = self.statistics.notes.str.split(", ").explode().value_counts().drop("", errors="ignore")
        lines += [f"{count:,} with the note {code}" for code, count in noted.items()]
        if len(failures := self.statistics.error.dropna()):
            lines.append(f"{len(failures):,} failed. The first is {failures.index[0]}: {failures.iloc[0]}")
        return "\n".join(map(printable, lines))

    @cached_property
    def _numbers(self) -> dict[Any, int]:
        return {key: number for number, key in enumerate(self._models.keys.tolist())}


@with_options_of(fit)
def fit_many(
    formula: str,
    data: Any,
    family: FamilyLike | None = None,
    link: LinkName | None = None,
    *,
    by: str | list[str] | None = None,
    responses: Any = None,
    **options: Unpack[FitOptions],
) -> Fits:
    """Fit one model to each group of rows, or to each of many responses. A model that fails doesn't stop the rest.

    Parameters
    ----------
    formula, data, family, link
        As in `cf.fit`. With `responses`, the formula has no response: "~ x".
    by : str or list of str, optional
        The column, or columns, whose values are the groups.
    responses : list of str, table or matrix, optional
        Names of columns, or a table or a matrix (sparse too) with a column for each response. Give this or `by`.
    **options
        The other options of `cf.fit`. With `responses`, `exposure` and `offset` may be matrices of the same shape.
        From 50 responses on, their dispersions are shrunk towards their trend, unless `correct=False`.

    Returns
    -------
    Fits
        The results, with `table()`, `test()`, `predict()`, `save()`, `statistics` and `corrections`.

    Notes
    -----
    - Rows with no group are left out, with a warning, and a dot in the formula doesn't include the `by` columns. A
      missing response leaves that row out of that model only. A DataFrame of responses is aligned by its index.
      `exposure` and `offset` may be matrices with a column for each response, and a DataFrame's columns are matched by
      name.
    - The models share their reference levels: a first level is replaced only if it has no events in any of them. In a
      group that lacks the reference, whatever is measured from it is NaN, with a `reference` note: its contrasts, the
      intercept and the terms that it interacts with. `fits[key]` is then the group's own fit, against its own first
      level. If the formula names the reference, that group fails.
    - Where dispersions are shrunk, `fits[key]` holds its theta, dispersion or scale at the shrunken value, and has the
      table's numbers and degrees of freedom. Its `aic` doesn't count a held theta, and its `update()` takes the
      dispersion as known.
    - A formula or an option that suits no model at all raises.

    Examples
    --------
    >>> import countfit as cf
    >>> articles = cf.datasets.load("articles")
    >>> fits = cf.fit_many("art ~ ment", articles, by="fem")
    >>> list(fits)
    ['Men', 'Women']
    >>> fits["Women"].coef.round(3).to_dict()
    {'Intercept': 0.16, 'ment': 0.026}
    """
    settings = Options.of(family=family, link=link, **options)
    if (by is None) == (responses is None):
        raise OptionError('Give either by="column", for a model of each group, or responses=, for one of each column.')
    models = Responses.of(formula, data, settings, responses) if by is None else Groups.of(formula, data, settings, by)
    return Fits(fit_all(models))


def _adjusted(p_values: Array, adjust: DiscoveryRule) -> Array:
    """The false discovery rates, among the p-values that aren't NaN."""
    adjusted = np.full(len(p_values), np.nan)
    is_tested = ~np.isnan(p_values)
    adjusted[is_tested] = discovery_rates(p_values[is_tested], adjust == "by")
    return adjusted
