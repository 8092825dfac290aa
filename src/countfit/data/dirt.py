"""Text columns that are probably not the factors that they would become."""

import re
from collections import defaultdict

import numpy as np

from countfit.data.columns import Factor
from countfit.data.table import Table
from countfit.errors import DataError, listing

NUMBER = re.compile(r"[-+\N{MINUS SIGN}]?(\d[\d.,' ]*|[.,]\d+)([eE][-+]?\d+)?%?")
MISSING_MARK = re.compile(r"n[./]?[ad]\.?|nan|null|missing|[-.?*\N{EN DASH}]+|#.*|[<>]=? ?[\d.,]+", re.IGNORECASE)
CODE = re.compile(r"0[0-9]+")
MANY_NUMBERS = 10


def check_text(name: str, factor: Factor, table: Table, occurring: np.ndarray) -> None:
    """Refuse numbers stored as text, and levels that differ only in case, among the `occurring` levels."""
    levels = [factor.levels[j] for j in occurring]
    words = [level for level in levels if not NUMBER.fullmatch(level)]
    numbers = len(levels) - len(words)
    # A leading zero shows that digits are labels, as in postal codes.
    numbers *= not any(CODE.fullmatch(level) for level in levels)
    marks_only = numbers >= 5 and words and all(MISSING_MARK.fullmatch(word) for word in words)
    rows = table.count(np.ones(len(factor), dtype=bool)) if numbers >= MANY_NUMBERS else 0
    if marks_only or (rows and table.count(not_numbers(factor)) <= 0.3 * rows):
        raise DataError(
            f"The column {name!r} is text, but most of its values are numbers. "
            f"{describe_text(factor, table)} Make it numeric, with NaN for missing values; "
            f"or, if these are categories, write factor({name})."
        )
    spellings = defaultdict(list)
    for level in levels:
        spellings[level.casefold()].append(level)
    for variants in spellings.values():
        if len(variants) > 1:
            masks = [factor.codes == factor.levels.index(variant) for variant in variants]
            raise DataError(
                f"The column {name!r} has levels that differ only in letter case: "
                f"{listing(map(repr, variants))} (the rarest is in {table.where(min(masks, key=table.count))}). "
                f"Spell them alike; or, if they are different categories, write factor({name})."
            )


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
