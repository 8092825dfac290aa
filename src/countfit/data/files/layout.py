"""How a text file is laid out, found from its first lines."""

import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import IO

from countfit.data.files import header as headers
from countfit.data.files.decoding import find_encoding, open_text
from countfit.data.files.names import tidy_name
from countfit.data.files.numerals import plain_pattern, usual_decimal
from countfit.data.files.source import Source
from countfit.data.files.splitting import (
    SPACES,
    OpenQuoteError,
    Record,
    Span,
    aligned_spans,
    cut,
    is_flush,
    records,
)
from countfit.data.files.unsupported import refuse_other_format
from countfit.errors import DataError

LONGEST_LINE = 2**22

_SEPARATORS = ("\t", ";", ",", "|", SPACES)
_SAMPLE_CHARACTERS = 2**18
_FEW_LINES = 8


@dataclass(frozen=True)
class TextLayout:
    """All that is needed to parse any part of a text file.

    `decimal` settles numbers such as 1.234 and 1,234, and is None where the file gives no clue.
    `skip` counts the lines up to the end of the header. `names` has one entry for each cell of a usual
    row, "" where the header has none. `spans` are the columns of space-aligned text, if it lines up.
    """

    encoding: str
    separator: str
    decimal: str | None
    skip: int
    names: tuple[str, ...]
    spans: tuple[Span, ...] = ()


@dataclass(frozen=True)
class _Trial:
    """The sample as one separator splits it."""

    separator: str
    header: Record
    body: list[Record]
    names: list[str]
    spans: tuple[Span, ...]
    fitting: int


def find_layout(source: Source, wanted: Sequence[str] = ()) -> TextLayout:
    """The encoding, separator, header and decimal mark of a text file. The `wanted` names help to find them."""
    refuse_other_format(source)
    encoding = find_encoding(source)
    with open_text(source, encoding) as text:
        lines = _first_lines(text, source.name)
    if lines and (declared := re.fullmatch(r'"?sep=([^\w"])"?\W*', lines[0].rstrip("\n"), re.IGNORECASE)):
        separators = [declared[1]]
        lines[0] = "\n"
    else:
        separators = [separator for separator in _SEPARATORS if _may_separate(separator, lines)]
    best = _best_trial(lines[:_FEW_LINES], separators, wanted)
    if best is None or not _holds_for_all_lines(best, lines, wanted):
        best = _best_trial(lines, separators, wanted)
        rest = []
    else:
        rest = "".join(lines[_FEW_LINES:]).replace('"', "").replace("\n", best.separator).split(best.separator)
    if best is None:
        raise DataError(f"{source.name} is empty, or its first line opens a quote that is never closed.")
    if best.separator == SPACES and not _is_table(best, wanted):  # a single column
        best = _try(lines, "\t", wanted) or best
    headers.require_names(best.header.cells, wanted, f"{source.name}, line {best.header.first + 1}")
    decimal = usual_decimal([cell for record in best.body for cell in record.cells] + rest, best.separator)
    names = tuple(map(tidy_name, best.names))
    return TextLayout(encoding, best.separator, decimal, best.header.last + 1, names, best.spans)


def read_line(text: IO[str], file: str) -> str:
    """The next line. One that is too long is an error."""
    line = text.readline(LONGEST_LINE + 1)
    if len(line) > LONGEST_LINE:
        raise DataError(f"{file} has a line of over {LONGEST_LINE:,} characters. Save it as Parquet.")
    return line


def _first_lines(text: IO[str], file: str) -> list[str]:
    """The sample of lines from which the layout is found."""
    lines: list[str] = []
    size = 0
    filled = 0
    while filled < headers.SAMPLE_ROWS and (size < _SAMPLE_CHARACTERS or len(lines) < 10):
        if not (line := read_line(text, file)):
            break
        lines.append(line)
        size += len(line)
        if not line.isspace():
            filled += 1
    return lines


def _may_separate(separator: str, lines: list[str]) -> bool:
    """Whether the separator is worth trying on these lines."""
    if separator == "," and lines and "," not in lines[0]:  # perhaps one column of 1,5
        return not all(re.fullmatch(plain_pattern(","), line.strip()) for line in lines if "," in line)
    return separator == SPACES or separator in "".join(lines)


def _best_trial(lines: list[str], separators: Sequence[str], wanted: Sequence[str]) -> _Trial | None:
    """The trial of the separator that splits the lines best, if any splits them at all."""
    trials = (trial for separator in separators if (trial := _try(lines, separator, wanted)))
    return max(trials, key=lambda trial: _merit(trial, wanted), default=None)


def _holds_for_all_lines(trial: _Trial, lines: list[str], wanted: Sequence[str]) -> bool:
    """Whether a trial of the first few lines stands: a full header comes first, and all lines are as wide."""
    names = trial.names
    return (
        trial.separator != SPACES
        and trial.header.first == 0
        and len(names) > 1
        and all(name.strip() and not headers.is_value(name) for name in names[1:])
        and headers.count_matches(names, wanted) == len(wanted)
        and {line.count(trial.separator) for line in lines} == {len(names) - 1}
    )


def _try(lines: list[str], separator: str, wanted: Sequence[str]) -> _Trial | None:
    """The sample as this separator splits it; None if that gives no row."""
    if separator == SPACES:
        # Keeps the columns in place, where dropping a "#" cell would not.
        lines = [re.sub(r"^#(?= )", " ", line) if at + 1 < len(lines) else line for at, line in enumerate(lines)]
    rows = []
    with suppress(OpenQuoteError):  # the sample may end inside a cell; the parser reports real ones
        for record in records(lines, separator):
            if headers.extent(record.cells):
                rows.append(record)
    if not rows:
        return None
    at = headers.find_header([record.cells for record in rows], wanted)
    if separator == SPACES:
        at = _aligned_header(lines, rows, at, wanted)
    header = rows[at]
    body = rows[at + 1 :]
    names = headers.uncommented(header.cells)
    if separator == SPACES and (spans := _spans(lines, header, body)):
        return _Trial(separator, header, body, cut(lines[header.first], spans) or names, spans, len(body))
    if _has_row_names(lines, separator, names, body):
        names = ["", *names]
    named = headers.extent(names)
    fitting = [len(row.cells) for row in body if named <= len(row.cells) and not "".join(row.cells[len(names) :])]
    width = Counter(fitting).most_common(1)[0][0] if fitting else len(names)
    return _Trial(separator, header, body, (names + [""] * width)[:width], (), len(fitting))


def _merit(trial: _Trial, wanted: Sequence[str]) -> tuple[int, ...]:
    """The key by which trials are ranked, with the strongest evidence first."""
    matches = headers.count_matches(trial.names, wanted)
    fits = 2 * trial.fitting >= len(trial.body)
    is_table = _is_table(trial, wanted)
    # Splitting at decimal commas makes a row of data look like the header, with names such as "5;2".
    wordy = not any(name[:1].isdigit() for name in trial.names)
    delimited = trial.separator != SPACES
    # Commas inside the labels of aligned text don't outrank its header, which comes before them.
    orderly = delimited or (bool(trial.spans) and len(trial.body) > 2)
    evidence = (matches if fits else 0, fits and is_table, matches, is_table, wordy, orderly)
    return (*evidence, -trial.header.first, delimited, len(trial.names))


def _is_table(trial: _Trial, wanted: Sequence[str]) -> bool:
    """Whether the trial has found at least two columns, rather than the words of a sentence."""
    if headers.extent(trial.names) < 2:
        return False
    if trial.separator != SPACES or trial.header.first == 0 or headers.count_matches(trial.names, wanted):
        return True
    # Any sentence splits at spaces, so skipping lines for it takes some numbers.
    return any(headers.is_value(cell) for record in trial.body for cell in record.cells)


def _spans(lines: list[str], header: Record, body: list[Record]) -> tuple[Span, ...]:
    """The character ranges of the columns of space-aligned text; none if header and rows don't line up."""
    if not body:
        return ()
    spans = aligned_spans(lines[header.first], [lines[record.first] for record in body])
    usual = Counter(len(record.cells) for record in body).most_common(1)[0][0]
    last = lines[body[-1].first]
    cut_short = bool(spans) and len(last) <= spans[-1][0] and not last.endswith("\n")
    names = cut(lines[header.first], spans)
    if names is None or cut_short or not all(names[1:]) or len(spans) < min(usual, len(header.cells)):
        return ()
    return spans


def _aligned_header(lines: list[str], rows: list[Record], at: int, wanted: Sequence[str]) -> int:
    """The position of the header of space-aligned text, given the one that counting words has found.

    Counting words misleads: a title may have as many as the header, and a row with long labels more.
    """
    if headers.count_matches(rows[at].cells, wanted) > 1:
        return at
    is_set_apart = at + 2 < len(rows) and rows[at + 1].first > rows[at].last + 1
    if is_set_apart and not headers.count_matches(rows[at].cells, wanted):
        words_above_values = any(map(headers.is_value, rows[at + 2].cells)) and "NA" not in rows[at + 1].cells
        if words_above_values and _heads_columns(lines, rows[at + 1 :]):
            return at + 1
    return next((above for above in range(min(at, 10)) if _heads_columns(lines, rows[above:])), at)


def _heads_columns(lines: list[str], rows: list[Record]) -> bool:
    """Whether the first row is words that line up exactly with columns below them."""
    if any(map(headers.is_value, rows[0].cells)):
        return False
    spans = _spans(lines, rows[0], rows[1:])
    table = [lines[row.first] for row in rows]
    return len(spans) > 1 and all(is_flush(table, [span], 0) or is_flush(table, [span], -1) for span in spans)


def _has_row_names(lines: list[str], separator: str, names: list[str], body: list[Record]) -> bool:
    """Whether the rows start with a name that has no cell above it.

    R's write.table gives every row a name, and the header no cell above them.
    """
    longer = [record for record in body if len(record.cells) == len(names) + 1]
    return (
        2 * len(longer) > len(body)
        and any(record.cells[-1].strip() for record in longer)
        and len({record.cells[0] for record in longer}) == len(longer)
        # Unquoted, the extra cell of a comma-separated row is as likely to be half of a number.
        and (separator != "," or all(lines[record.first].startswith('"') for record in longer))
    )
