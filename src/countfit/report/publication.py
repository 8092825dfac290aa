"""A table for publication, as text, Markdown, LaTeX and HTML. Labels stay text in each."""

import re
import unicodedata
from collections.abc import Callable
from dataclasses import dataclass

import pandas as pd

from countfit.labels import printable
from countfit.report.html import render
from countfit.report.text import table_lines, wrapped

# Brackets and stars are braced, as the row break before them would take either as its option.
LATEX = {character: f"\\{character}" for character in "&%$#_{}"} | {
    character: f"{{{character}}}" for character in "[]*"
}
LATEX |= {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "`": r"\textasciigrave{}"}
LATEX |= {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"}
# pdfLaTeX reads accented letters, but stops at these.
GREEK = "alpha beta gamma delta epsilon zeta eta theta iota kappa mu nu xi pi rho sigma tau upsilon phi chi psi omega"
MATH = {unicodedata.lookup(f"greek small letter {name}"): name for name in GREEK.split()} | {"\u03bb": "lambda"}
MATH |= {"\u2264": "leq", "\u2265": "geq", "\u2260": "neq", "\u2248": "approx", "\u0394": "Delta", "\u221e": "infty"}
LATEX |= {character: f"$\\{name}$" for character, name in MATH.items()} | {"\u2212": "$-$"}
MARKDOWN = re.compile(r"[\\`*_\[\]<>|&~$^@#]|:(?=//)|(?<=www)\.")


@dataclass(frozen=True)
class Cell:
    """One entry of a table, with its significance stars. LaTeX sets a number as mathematics."""

    text: str = ""
    stars: int = 0
    is_number: bool = False

    def __str__(self) -> str:
        return self.text + "*" * self.stars


@dataclass(frozen=True)
class Row:
    """One line of a table: its label, and a cell for each fit."""

    label: str
    cells: tuple[Cell, ...]


@dataclass(frozen=True, repr=False)
class PublicationTable:
    """A table of several fits side by side.

    Print it, or convert it with `to_markdown()`, `to_latex()`, `to_html()` or `to_pandas()`. `names` head the columns,
    `estimates` and `statistics` are the upper and lower rows, and `note` stands below them.
    """

    names: tuple[str, ...]
    estimates: tuple[Row, ...]
    statistics: tuple[Row, ...]
    note: str

    def to_markdown(self) -> str:
        """Give the table as a pipe table, as GitHub and Pandoc read it.

        Returns
        -------
        str
            The table, and its note as a paragraph below it.

        Examples
        --------
        >>> import countfit as cf
        >>> table = cf.side_by_side([cf.fit("deaths ~ quarter", cf.datasets.load("aids"))])
        >>> table.to_markdown().splitlines()[1]
        '| :-- | --: |'
        """
        header, *rows = self._texts(_markdown, lambda cell: _markdown(str(cell)))
        rule = [":--", *["--:"] * len(self.names)]
        return "".join(f"| {' | '.join(row)} |\n" for row in (header, rule, *rows)) + f"\n{_markdown(self.note)}\n"

    def to_latex(self) -> str:
        """Give the table as a LaTeX `tabular`, which needs the booktabs package.

        Returns
        -------
        str
            The table, and its note as a paragraph below it.

        Examples
        --------
        >>> import countfit as cf
        >>> table = cf.side_by_side([cf.fit("deaths ~ quarter", cf.datasets.load("aids"))])
        >>> "toprule" in table.to_latex()
        True
        """
        header, *rows = (" & ".join(row) + r" \\" for row in self._texts(_latex, _latex_cell))
        split = len(self.estimates)
        lines = [rf"\begin{{tabular}}{{l{'c' * len(self.names)}}}", r"\toprule", header, r"\midrule", *rows[:split]]
        lines += [r"\midrule", *rows[split:], r"\bottomrule", r"\end{tabular}"]
        return "\n".join([*lines, "", rf"\smallskip{{\footnotesize {_latex(self.note)}\par}}", ""])

    def to_html(self) -> str:
        """Give the table as HTML, to place in a page.

        Returns
        -------
        str
            The table and its note, with every label escaped.

        Examples
        --------
        >>> import countfit as cf
        >>> table = cf.side_by_side([cf.fit("deaths ~ quarter", cf.datasets.load("aids"))])
        >>> "<table" in table.to_html()
        True
        """
        return render("publication.html", table=self)

    def to_pandas(self) -> pd.DataFrame:
        """Give the table's cells as text in a data frame.

        Returns
        -------
        pandas.DataFrame
            A column for each fit, indexed by the rows' labels.

        Examples
        --------
        >>> import countfit as cf
        >>> table = cf.side_by_side([cf.fit("deaths ~ quarter", cf.datasets.load("aids"))])
        >>> table.to_pandas().loc["Observations"].tolist()
        ['14']
        """
        _, *rows = self._texts(str, str)
        return pd.DataFrame([row[1:] for row in rows], [row[0] for row in rows], list(self.names))

    def __repr__(self) -> str:
        # Stars hang to the right, so that the numbers line up.
        room = max((cell.stars for row in self.estimates for cell in row.cells), default=0)
        header, *rows = self._texts(str, lambda cell: str(cell) + " " * (room - cell.stars))
        top, *lines = table_lines([["", *(name + " " * room for name in header[1:])], *rows])
        split = len(self.estimates)
        return "\n".join([top, *lines[:split], "", *lines[split:], "", *wrapped(self.note)])

    def _repr_html_(self) -> str:
        return self.to_html()

    def _texts(self, label: Callable[[str], str], cell: Callable[[Cell], str]) -> list[list[str]]:
        """The header and the rows as text, with labels and cells formatted by these functions."""
        rows = (*self.estimates, *self.statistics)
        return [["", *map(label, self.names)], *([label(row.label), *map(cell, row.cells)] for row in rows)]


def _markdown(text: str) -> str:
    """The text, escaped so that Markdown shows it as it is."""
    return MARKDOWN.sub(lambda match: f"\\{match[0]}", printable(text))


def _latex(text: str) -> str:
    """The text, escaped so that LaTeX shows it as it is."""
    # Two hyphens would be set as one dash.
    return re.sub("-(?=-)", "-{}", "".join(LATEX.get(character, character) for character in printable(text)))


def _latex_cell(cell: Cell) -> str:
    """A cell in LaTeX. A number is set as mathematics, with its stars raised."""
    if not (cell.is_number and cell.text):
        return _latex(cell.text)
    text = re.sub(r"e\+?(-?)0*(\d+)", r"\\times 10^{\1\2}", cell.text)
    text = re.sub(r",(?=\d)", "{,}", text).replace("inf", r"\infty").replace("NaN", r"\mathrm{NaN}")
    return f"${text}{{}}^{{{'*' * cell.stars}}}$" if cell.stars else f"${text}$"
