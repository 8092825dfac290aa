"""A summary as plain text. Nothing is cut short: a long label widens the table."""

import textwrap
from collections.abc import Sequence

from countfit.labels import printable, width_of
from countfit.report.summary import Summary

WIDTH = 100


def summary_text(summary: Summary) -> str:
    blocks = [[summary.title, *_pairs(summary.model)]]
    for section in summary.sections:
        title = [printable(section.title)] if section.title else []
        blocks.append([*title, *table_lines([section.header, *section.rows]), *wrapped(section.reading)])
    blocks.append(_pairs(summary.statistics))
    if summary.notes:
        blocks.append(["Notes", *(line for note in summary.notes for line in wrapped(note, "- "))])
    return "\n\n".join("\n".join(block) for block in blocks)


def table_lines(rows: Sequence[Sequence[str]]) -> list[str]:
    """The first column is set left, and the others right."""
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(width_of, column)) for column in zip(*cells, strict=True)]
    lines = []
    for label, *values in cells:
        padded = [" " * (width - width_of(cell)) + cell for cell, width in zip(values, widths[1:], strict=True)]
        lines.append("  ".join([label + " " * (widths[0] - width_of(label)), *padded]).rstrip())
    return lines


def wrapped(text: str, lead: str = "") -> list[str]:
    return textwrap.wrap(
        printable(text),
        WIDTH,
        initial_indent=lead,
        subsequent_indent=" " * len(lead),
        break_long_words=False,
        break_on_hyphens=False,
    )


def _pairs(pairs: Sequence[tuple[str, str]]) -> list[str]:
    width = max(len(label) for label, _ in pairs) + 2
    return [line for label, value in pairs for line in wrapped(value, label.ljust(width))]
