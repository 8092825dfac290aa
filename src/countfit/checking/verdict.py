"""Results that carry a sentence, and print it below their numbers. What is derived from one is plain pandas."""

import html
import textwrap
from collections.abc import Mapping, Sequence
from copy import deepcopy
from typing import Any, ClassVar, Self

import pandas as pd

from countfit.errors import listing
from countfit.labels import printable
from countfit.numerals import UpperBound, p_text

# The level at which a verdict calls a test significant.
ALPHA = 0.05
# The stricter level for a second test of the same thing, where the first found nothing.
SECONDARY_ALPHA = 0.01
# A verdict names so many findings or columns, at most.
MOST_NAMED = 4


class _CopiedWhole:
    """A mixin by which `copy.copy` and `copy.deepcopy` keep the class and attributes that pandas would drop."""

    def __copy__(self: Any) -> Any:
        other = type(self)(self.copy(deep=False))
        for name in self._metadata:
            setattr(other, name, getattr(self, name))
        return other

    def __deepcopy__(self: Any, memo: dict[int, Any]) -> Any:
        other = type(self)(self.copy(deep=True))
        for name in self._metadata:
            setattr(other, name, deepcopy(getattr(self, name), memo))
        return other


class Check(_CopiedWhole, pd.DataFrame):  # type: ignore[misc]
    """The result of a check: a DataFrame of numbers that also has, and prints, a verdict in words.

    Anything that is derived from it, such as a slice, is a plain DataFrame.

    Attributes
    ----------
    verdict : str
        What the numbers mean for the model, and what to do about it.
    table : DataFrame or None
        After `gof(by=...)`, the observed and fitted totals in each bin.
    fit : Fit or None
        After `gof(refit=True)`, the model fitted to the collapsed data.

    Examples
    --------
    >>> import countfit as cf
    >>> check = cf.fit("art ~ ment", cf.datasets.load("articles")).overdispersion()
    >>> check["statistic"].round(2).to_dict()["pearson"]
    1.88
    >>> check.verdict.split()[0]
    'Overdispersed'
    """

    _metadata: ClassVar[list[str]] = ["verdict", "table", "fit", "_upper_bounds"]  # type: ignore[misc]
    verdict = ""
    table: pd.DataFrame | None = None
    fit: Any = None
    # The row and column of each p-value that is an `UpperBound`, which a column of floats can't record.
    _upper_bounds: tuple[tuple[str, str], ...] = ()

    @classmethod
    def of(cls, numbers: pd.DataFrame, verdict: str, table: pd.DataFrame | None = None) -> Self:
        """A check made from a table of numbers and a verdict.

        Parameters
        ----------
        numbers : DataFrame
            The check's rows and columns.
        verdict : str
            What they mean.
        table : DataFrame, optional
            A further table, which is printed above them.

        Returns
        -------
        Check

        Examples
        --------
        >>> import pandas as pd
        >>> Check.of(pd.DataFrame({"gvif": [1.1]}), "Little collinearity.").verdict
        'Little collinearity.'
        """
        check = cls(numbers, copy=False)
        check.verdict = verdict
        check.table = table
        return check

    @classmethod
    def of_tests(
        cls, rows: Mapping[str, Sequence[Any]], columns: list[str], verdict: str, table: pd.DataFrame | None = None
    ) -> Self:
        """A check with a row for each test. It records which p-values are only upper bounds.

        Parameters
        ----------
        rows : dict
            The values of each test, by its name.
        columns : list of str
            The names of those values.
        verdict : str
            What the tests show.
        table : DataFrame, optional
            A further table, which is printed above them.

        Returns
        -------
        Check

        Examples
        --------
        >>> Check.of_tests({"score": (0.5, 0.48)}, ["statistic", "p_value"], "It fits.")["p_value"].to_dict()
        {'score': 0.48}
        """
        check = cls.of(pd.DataFrame.from_dict(dict(rows), "index", columns=columns), verdict, table)
        check._upper_bounds = tuple(
            (name, column)
            for name, row in rows.items()
            for column, value in zip(columns, row, strict=True)
            if isinstance(value, UpperBound)
        )
        return check

    def for_printing(self) -> pd.DataFrame:
        """The numbers as a plain DataFrame, in which a p-value that is only an upper bound is still marked as one.

        Returns
        -------
        DataFrame
            The same rows and columns. A column that holds such a bound has the dtype object.

        Examples
        --------
        >>> import countfit as cf
        >>> check = cf.fit("art ~ ment", cf.datasets.load("articles")).gof()
        >>> check.for_printing().index.tolist()
        ['deviance', 'pearson']
        """
        cells = [(row, column) for row, column in self._upper_bounds if row in self.index and column in self]
        numbers = pd.DataFrame(self, copy=False).astype({column: object for _, column in cells})
        for row, column in cells:
            numbers.at[row, column] = UpperBound(self.at[row, column])  # type: ignore[arg-type]
        return numbers

    def _shown(self) -> pd.DataFrame:
        """The numbers as they are printed, with a column of p-values as text if it has an upper bound."""
        if not self._upper_bounds:
            return pd.DataFrame(self, copy=False)
        numbers = self.for_printing()
        columns = {column for _, column in self._upper_bounds if column in numbers}
        return numbers.assign(**{column: numbers[column].map(p_text) for column in columns})

    def __repr__(self) -> str:
        above = [] if self.table is None else [repr(self.table)]
        return "\n\n".join([*above, repr(self._shown()), _filled(self.verdict)])

    def _repr_html_(self) -> str | None:
        """The tables and the verdict for a notebook; None if pandas is set to show no HTML."""
        tables = [each._repr_html_() for each in (self.table, self._shown()) if each is not None]  # type: ignore[operator]
        if None in tables:
            return None
        return "".join(tables) + f'<p class="tex2jax_ignore mathjax_ignore">{html.escape(self.verdict)}</p>'


class CheckedRows(_CopiedWhole, pd.Series):  # type: ignore[misc]
    """A value for each row, such as its residual: a Series that also has, and prints, a verdict in words.

    Attributes
    ----------
    verdict : str
        Which row stands out most.

    Examples
    --------
    >>> import countfit as cf
    >>> residuals = cf.fit("art ~ ment", cf.datasets.load("articles")).residuals("pearson")
    >>> residuals.verdict.split(",")[0]
    'Of the Pearson residuals'
    """

    _metadata: ClassVar[list[str]] = ["_name", "verdict"]  # type: ignore[misc]
    verdict = ""

    @classmethod
    def of(cls, values: pd.Series, verdict: str) -> "CheckedRows":
        """A Series of these values that has this verdict.

        Parameters
        ----------
        values : Series
            A value for each row.
        verdict : str
            What they show.

        Returns
        -------
        CheckedRows

        Examples
        --------
        >>> import pandas as pd
        >>> CheckedRows.of(pd.Series([0.3, -1.2]), "No row stands out.").verdict
        'No row stands out.'
        """
        rows = cls(values, copy=False)
        rows.verdict = verdict
        return rows

    def __repr__(self) -> str:
        return f"{pd.Series(self, copy=False)!r}\n\n{_filled(self.verdict)}"


def label_phrase(label: Any) -> str:
    return printable(listing([label]))


def _filled(verdict: str) -> str:
    return textwrap.fill(verdict, 100, break_long_words=False, break_on_hyphens=False)
