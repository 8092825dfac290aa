"""The blocks and chapters that a report is made of, and the writing of them as one file."""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Literal

import pandas as pd

from countfit.data.writing import replacing
from countfit.errors import CountfitError
from countfit.labels import printable
from countfit.report.html import render
from countfit.report.summary import Section
from countfit.version import __version__


@dataclass(frozen=True)
class Text:
    """A paragraph or a heading, in one of the page's styles."""

    text: str
    look: Literal["plain", "lead", "heading", "small", "code"] = "plain"


@dataclass(frozen=True)
class Items:
    """A bulleted list."""

    items: Sequence[str]


@dataclass(frozen=True)
class Pairs:
    """A list of labels, each with its value."""

    pairs: Sequence[tuple[str, str]]


@dataclass(frozen=True)
class PageTable:
    """A table on the page. The row `marked` stands out. Columns in `worded` hold words, and the others numbers."""

    section: Section
    marked: int | None = None
    worded: Sequence[int] = ()


@dataclass(frozen=True)
class Finding:
    """The outcome of a check. `passed` is None where it gives no test.

    `qualified` replaces the word "passed" where a test is significant but harmless, as in "allowed for".
    """

    name: str
    verdict: str
    passed: bool | None
    table: PageTable | None = None
    qualified: str = ""


@dataclass(frozen=True)
class Picture:
    """A plot with a sentence on how to read it. `source` holds the image itself, which is `size` in pixels."""

    title: str
    reading: str
    source: str
    size: tuple[int, int]


Block = Text | Items | Pairs | PageTable | Finding | Picture


@dataclass
class Chapter:
    """A titled part of a report. `left_out` lists what it lacks, each with the reason."""

    title: str
    blocks: list[Block] = field(default_factory=list)
    left_out: list[tuple[str, str]] = field(default_factory=list)

    def add(self, *blocks: Block) -> None:
        self.blocks += blocks

    @contextmanager
    def attempt(self, what: str) -> Iterator[None]:
        """Try to add a part. If that has no meaning for this fit, record why it is left out."""
        try:
            yield
        except CountfitError as error:
            self.left_out.append((what, str(error)))


def tabulated(
    title: str, frame: pd.DataFrame, columns: dict[str, tuple[str, Callable[..., str]]], reading: str
) -> Section:
    """A data frame as a table of text, in which a missing value is a blank.

    `columns` gives the heading and the format of each column to show.
    """
    shown = {name: form for name, form in columns.items() if name in frame and frame[name].notna().any()}
    cells = [["" if pd.isna(value) else form(value) for value in frame[name]] for name, (_, form) in shown.items()]
    rows = [[str(label), *row] for label, *row in zip(frame.index, *cells, strict=True)]
    return Section(title, ["", *(heading for heading, _ in shown.values())], rows, reading)


def write_page(
    path: str | os.PathLike[str], title: str, formula: str, about: str, chapters: Callable[[], list[Chapter]]
) -> None:
    """Write the chapters as one HTML file. It is opened first, so that a bad path is refused before the work."""
    with replacing(path) as file:
        values = {"title": title, "formula": " ".join(formula.split()), "version": __version__, "shown": _shown}
        page = render("report.html", chapters=chapters(), about=about, **values)
        file.write(page.encode("utf-8", errors="backslashreplace"))


def _shown(text: str) -> str:
    """The text as the page shows it: printable, and with no line break inside a p-value."""
    return re.sub(r"\bp (<=|=|<) (?=\d)", "p\u00a0\\1\u00a0", printable(text))
