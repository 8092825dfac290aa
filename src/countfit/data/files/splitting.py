"""Splitting of lines into cells, in Python: for samples, and for what pyarrow can't parse."""

import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np

SPACES = " "
"""The separator that stands for any run of white space."""

Span = tuple[int, int]

_WORD = re.compile(r'"((?:[^"\\]|\\.|"")*)"(?!\S)|\S+')


class Record(NamedTuple):
    """A row's cells, and the first and last of its lines, counted from 0."""

    first: int
    last: int
    cells: list[str]


class OpenQuoteError(Exception):
    """A quote that is never closed. `line` is where its row starts, counted from 0."""

    def __init__(self, line: int) -> None:
        self.line = line


def records(lines: Iterable[str], separator: str) -> Iterator[Record]:
    """The rows of cells in these lines. No line is taken beyond the rows that have been given out."""
    if separator == SPACES:
        for number, line in enumerate(lines):
            yield Record(number, number, [_unquoted(word) for word in _WORD.finditer(line)])
        return
    taken: list[str] = []

    def remembering() -> Iterator[str]:
        for line in lines:
            taken.append(line if line.endswith("\n") else line + "\n")
            yield taken[-1]

    first = 0
    try:
        for cells in csv.reader(remembering(), delimiter=separator, skipinitialspace=True):
            if len(taken) > 1 or (cells and cells[-1].endswith("\n")):
                # A stray quote would swallow the rows after it, so a cell over several lines must be exact.
                list(csv.reader(taken, delimiter=separator, skipinitialspace=True, strict=True))
            yield Record(first, first + len(taken) - 1, cells)
            first += len(taken)
            taken.clear()
    except csv.Error as error:
        raise OpenQuoteError(first) from error


def aligned_spans(header: str, body: Sequence[str]) -> tuple[Span, ...]:
    """The character ranges of columns that are padded to line up; none if the lines aren't padded."""
    if not any("  " in line or line.startswith(" ") for line in (header, *body)):
        return ()
    named, used = np.zeros((2, max(map(len, (header, *body))) + 2), dtype=bool)
    for covered, lines in ((named, [header]), (used, body)):
        for line in lines:
            for word in _WORD.finditer(line):
                covered[word.start() : word.end()] = True
    edges = np.flatnonzero(np.diff(named | used, prepend=False)).tolist()
    pieces = list(zip(edges[::2], edges[1::2], strict=True))
    whole = [named[start:end].any() and used[start:end].any() for start, end in pieces]
    columns = list(compress(pieces, whole))
    flush_left, flush_right = (is_flush([header, *body], columns, side) for side in (0, -1))
    # A piece with no name or no values is a word of its neighbour's: "New York" or "age group".
    spans: list[Span] = []
    joins_next = False
    for at, (start, end) in enumerate(pieces):
        near_left = at > 0 and start - pieces[at - 1][1] == 1
        near_right = at + 1 < len(pieces) and pieces[at + 1][0] - end == 1
        if near_left and near_right and flush_left != flush_right:
            near_left = flush_left
            near_right = flush_right
        if joins_next or (near_left and not near_right and not whole[at]):
            spans[-1] = (spans[-1][0], end)
        else:
            spans.append((start, end))
        is_row_names = at == 0 and not named[:end].any() and _are_row_names([line[:end] for line in body])
        joins_next = near_right and not near_left and not whole[at] and not is_row_names
    return tuple(spans)


def is_flush(lines: Sequence[str], columns: Sequence[Span], side: int) -> bool:
    """Whether all cells reach their column's first (0) or last (-1) character."""
    cells = (line[start:end].rstrip("\n").ljust(end - start) for start, end in columns for line in lines)
    return all(cell.isspace() or not cell[side].isspace() for cell in cells)


def _are_row_names(cells: Sequence[str]) -> bool:
    """Whether a first column without a name holds row names: distinct, and either flush left or whole numbers."""
    labels = {cell.strip() for cell in cells} - {""}
    from_the_margin = not any(cell.startswith(" ") for cell in cells)
    return len(labels) == len(cells) and (from_the_margin or all(map(str.isdigit, labels)))


def cut(line: str, spans: Sequence[Span]) -> list[str] | None:
    """The line's words by the column that they stand in, or None if one isn't in exactly one column."""
    cells = [""] * len(spans)
    at = 0
    for word in _WORD.finditer(line):
        while at < len(spans) and spans[at][1] <= word.start():
            at += 1
        reaches_next = at + 1 < len(spans) and word.end() > spans[at + 1][0]
        if at == len(spans) or word.end() <= spans[at][0] or reaches_next:
            return None
        cells[at] = f"{cells[at]} {_unquoted(word)}".lstrip()
    return cells


def _unquoted(word: re.Match[str]) -> str:
    return word[0] if word[1] is None else word[1].replace('\\"', '"').replace('""', '"')
