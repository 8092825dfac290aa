"""What a report is made of, and how it becomes one file."""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

import pandas as pd

from countfit.data.writing import replacing
from countfit.errors import CountfitError
from countfit.labels import printable
from countfit.report.html import render
from countfit.report.summary import Section
from countfit.version import __version__


@dataclass(frozen=True)
class Text:
    """`look` is "plain", "lead", "heading", "small" or "code"."""

    text: str
    look: str = "plain"


@dataclass(frozen=True)
class Items:
    items: Sequence[str]


@dataclass(frozen=True)
class Pairs:
    pairs: Sequence[tuple[str, str]]


@dataclass(frozen=True)
class Table:
    """The row `marked` stands out. Columns in `worded` hold words, and the others numbers."""

    section: Section
    marked: int | None = None
    worded: Sequence[int] = ()


@dataclass(frozen=True)
class Finding:
    """A check. `passed` is None where it gives no test."""

    name: str
    verdict: str
    passed: bool | None
    table: Table | None = None


@dataclass(frozen=True)
class Picture:
    """`source` holds the image itself, which is `size` in pixels."""

    title: str
    reading: str
    source: str
    size: tuple[int, int]


Block = Text | Items | Pairs | Table | Finding | Picture


@dataclass
class Chapter:
    title: str
    blocks: list[Block] = field(default_factory=list)
    left_out: list[tuple[str, str]] = field(default_factory=list)

    def add(self, *blocks: Block) -> None:
        self.blocks += blocks

    @contextmanager
    def attempt(self, what: str) -> Iterator[None]:
        """A part that has no meaning for this fit gives way to a line that says why."""
        try:
            yield
        except CountfitError as error:
            self.left_out.append((what, str(error)))


def tabulated(
    title: str, frame: pd.DataFrame, columns: dict[str, tuple[str, Callable[..., str]]], reading: str
) -> Section:
    """`columns` gives the heading and the format of each column to show. A missing value is a blank."""
    shown = {name: form for name, form in columns.items() if name in frame and frame[name].notna().any()}
    cells = [["" if pd.isna(value) else form(value) for value in frame[name]] for name, (_, form) in shown.items()]
    rows = [[str(label), *row] for label, *row in zip(frame.index, *cells, strict=True)]
    return Section(title, ["", *(heading for heading, _ in shown.values())], rows, reading)


def write_page(
    path: str | os.PathLike[str], title: str, formula: str, about: str, chapters: Callable[[], list[Chapter]]
) -> None:
    """The file is opened first, so that a bad path is refused before the work is done."""
    with replacing(path) as file:
        values = {"title": title, "formula": " ".join(formula.split()), "version": __version__, "shown": _shown}
        page = render("report.html", chapters=chapters(), about=about, **values)
        file.write(page.encode("utf-8", errors="backslashreplace"))


def _shown(text: str) -> str:
    """With each p-value on one line."""
    return re.sub(r"\bp (<=|=|<) (?=\d)", "p\u00a0\\1\u00a0", printable(text))
