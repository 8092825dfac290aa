"""Text columns that are probably not the factors that they would become."""

import re
from collections import defaultdict
from itertools import filterfalse

import numpy as np

from countfit.data.columns import Factor
from countfit.data.table import Table
from countfit.errors import DataError, listing

NUMBER = re.compile(r"[-+\N{MINUS SIGN}]?(\d[\d.,' ]*|[.,]\d+)([eE][-+]?\d+)?%?")
MISSING_MARK = re.compile(r"n[./]?[ad]\.?|nan|null|missing|[-.?*\N{EN DASH}]+|#.*|[<>]=? ?[\d.,]+", re.IGNORECASE)
DATE = re.compile(r"(\d{4}|\d\d?)([-/. ])(\d\d?|[A-Za-z]{3})\2(\d{4}|\d\d)\b")
CODE = re.compile(r"0[0-9]+")
WORD_GAP = re.compile(r"(?<=[^\W\d_])[-_\s]+(?=[^\W\d_])|\s+")
# Up to this share of a column may be words, and it still counts as numbers or dates with stray cells.
MOST_STRAY_SHARE = 0.3
FEW_NUMBERS = 5
MANY_NUMBERS = 10


def check_text(name: str, factor: Factor, table: Table, occurring: np.ndarray) -> None:
    """Refuse numbers or dates stored as text, and two spellings of one label, among the `occurring` levels."""
    levels = [factor.levels[j] for j in occurring.tolist()]
    if _is_mostly_numbers(levels, factor, table):
        raise DataError(
            f"The column {name!r} is text, but most of its values are numbers. "
            f"{describe_text(factor, table)} Make it numeric, with NaN for missing values; "
            f"or, if these are categories, write factor({name})."
        )
    if len(levels) > MANY_NUMBERS:
        _refuse_strays_among_dates(name, levels, factor, table)
    spellings = defaultdict(list)
    for level in levels:
        spellings[_plainly(level)].append(level)
    for variants in spellings.values():
        if len(variants) > 1:
            masks = [factor.codes == factor.levels.index(variant) for variant in variants]
            difference = "letter case" if len(set(map(str.casefold, variants))) == 1 else "spaces or punctuation"
            raise DataError(
                f"The column {name!r} has levels that differ only in {difference}: "
                f"{listing(map(repr, variants))} (the rarest is in {table.where(min(masks, key=table.count))}). "
                f"Spell them alike; or, if they are different categories, write factor({name})."
            )


def _is_mostly_numbers(levels: list[str], factor: Factor, table: Table) -> bool:
    """Whether a text column is numbers with a few stray cells or marks for missing values."""
    words = list(filterfalse(NUMBER.fullmatch, levels))
    numbers = len(levels) - len(words)
    # A leading zero shows that digits are labels, as in postal codes.
    if numbers < FEW_NUMBERS or any(map(CODE.fullmatch, levels)):
        return False
    if words and all(map(MISSING_MARK.fullmatch, words)):
        return True
    rows = table.count(np.ones(len(factor), dtype=bool))
    return numbers >= MANY_NUMBERS and table.count(not_numbers(factor)) <= MOST_STRAY_SHARE * rows


def _refuse_strays_among_dates(name: str, levels: list[str], factor: Factor, table: Table) -> None:
    """Refuse a text column of dates with a few other cells.

    One cell such as "unknown", or a spreadsheet's serial number, would make a level of every date.
    """
    strays = list(filterfalse(DATE.match, levels))
    if 0 < len(strays) <= MOST_STRAY_SHARE * len(levels):
        raise DataError(
            f"The column {name!r} is text, but most of its values are dates. It has {listing(map(repr, strays))} "
            f"(the first in {table.where(factor.codes == factor.levels.index(strays[0]))}). Make those dates or "
            f"missing; or, if these are categories, write factor({name})."
        )


def _plainly(level: str) -> str:
    """A level without the case, spaces and marks that a typing slip adds.

    Those of A+, A*, <5 and 1.5 carry meaning, and stay.
    """
    return WORD_GAP.sub(" ", level.casefold().rstrip(".,;: ").strip("\"'")) or level


def not_numbers(factor: Factor) -> np.ndarray:
    """The rows whose text doesn't look like a number."""
    is_word = [not NUMBER.fullmatch(str(level)) for level in factor.levels]
    return np.array([*is_word, False])[factor.codes]


def describe_text(factor: Factor, table: Table) -> str:
    """A sentence on the cells that keep a column from being numeric."""
    words = not_numbers(factor)
    if not words.any():
        return f"They are stored as text or categories, such as {listing(map(repr, factor.levels[:3]))}."
    cells = dict.fromkeys(repr(factor.levels[code]) for code in factor.codes[words][:100])
    return f"It has {listing(cells)} in {table.where(words)}."


def how_to_make_numeric(factor: Factor, table: Table) -> str:
    """What keeps a column from being numeric, and the remedy."""
    are_dates = factor.levels and all(DATE.match(str(level)) for level in factor.levels)
    remedy = (
        "Make it dates, as with pandas.to_datetime." if are_dates else "Make it numeric, with NaN for missing values."
    )
    return f"{describe_text(factor, table)} {remedy}"
