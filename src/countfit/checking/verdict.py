"""Results that carry a sentence, and print it below their numbers. What is derived from one is plain pandas."""

import html
import textwrap
from typing import Any, ClassVar

import pandas as pd

from countfit.errors import listing
from countfit.labels import printable

# The level at which a verdict calls a test significant.
ALPHA = 0.05


class Check(pd.DataFrame):
    """A DataFrame with a `verdict`. After collapsing, `table` has the observed and fitted totals."""

    _metadata: ClassVar[list[str]] = ["verdict", "table"]  # type: ignore[misc]
    verdict = ""
    table: pd.DataFrame | None = None

    @classmethod
    def of(cls, numbers: pd.DataFrame, verdict: str, table: pd.DataFrame | None = None) -> "Check":
        check = cls(numbers, copy=False)
        check.verdict, check.table = verdict, table
        return check

    def __repr__(self) -> str:
        above = [] if self.table is None else [repr(self.table)]
        return "\n\n".join([*above, repr(pd.DataFrame(self, copy=False)), _filled(self.verdict)])

    def _repr_html_(self) -> str | None:
        tables = [pd.DataFrame(t, copy=False)._repr_html_() for t in (self.table, self) if t is not None]  # type: ignore[operator]
        if None in tables:
            return None
        return "".join(tables) + f'<p class="tex2jax_ignore mathjax_ignore">{html.escape(self.verdict)}</p>'


class CheckedRows(pd.Series):
    """A Series with a `verdict`."""

    _metadata: ClassVar[list[str]] = ["_name", "verdict"]  # type: ignore[misc]
    verdict = ""

    @classmethod
    def of(cls, values: pd.Series, verdict: str) -> "CheckedRows":
        rows = cls(values, copy=False)
        rows.verdict = verdict
        return rows

    def __repr__(self) -> str:
        return f"{pd.Series(self, copy=False)!r}\n\n{_filled(self.verdict)}"


def label_phrase(label: Any) -> str:
    return printable(listing([label]))


def _filled(verdict: str) -> str:
    return textwrap.fill(verdict, 100, break_long_words=False, break_on_hyphens=False)
