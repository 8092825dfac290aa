"""The names by which users know coefficients, terms and parameters such as alpha, and the search for them in text."""

import re
from collections.abc import Mapping, Sequence
from typing import Generic, TypeVar

import numpy as np

from countfit.errors import FormulaError, suggestion
from countfit.model.fitted import FittedModel
from countfit.numerics.types import Array

Meaning = TypeVar("Meaning")

# What may not follow a name, since the user would then have written a longer one.
GOES_ON = re.compile(r"[\w.]|\s*[\[(:]")


class Lexicon(Generic[Meaning]):
    """A set of names with their meanings, which can be found in a user's text. A name may hold any character.

    Spacing matters in a plain name, but not inside brackets or around a colon. Backticks never do.
    """

    def __init__(self, meanings: Mapping[str, Meaning]) -> None:
        self.meanings = meanings
        self._by_letters: dict[str, list[str]] = {}
        for name in meanings:
            self._by_letters.setdefault(_letters(name), []).append(name)
        self._longest = max(map(len, self._by_letters), default=0)

    def match(self, text: str, start: int) -> tuple[str, int] | None:
        """The longest name at `start`, and where it ends."""
        found = None
        letters = ""
        for end in range(start + 1, len(text) + 1):
            letters += _letters(text[end - 1])
            if len(letters) > self._longest:
                break
            if letters not in self._by_letters or text[end - 1].isspace() or GOES_ON.match(text, end):
                continue
            written = text[start:end]
            names = [name for name in self._by_letters[letters] if _squeezed(name) == _squeezed(written)]
            if len(names) > 1:  # levels that differ only in their spaces
                names = [name for name in names if _tight(name) == _tight(written)]
            if names:
                found = (written if written in names else names[0]), end
        return found

    def find(self, name: object) -> Meaning:
        """The meaning of a whole name. An unknown one raises an error that suggests the nearest."""
        text = str(name).strip()
        found = self.match(text, 0)
        if found is None or found[1] != len(text):
            raise FormulaError(f"The fit has nothing named {text[:60]!r}. {suggestion(text, self.meanings)}")
        return self.meanings[found[0]]


@np.errstate(all="ignore")
def as_shown(estimate: FittedModel, name: str, j: int, values: Sequence[float] | Array) -> Array:
    """The values of coefficient j, converted to those of the parameter `name` if j is a constant dispersion."""
    if j not in estimate.constants:
        return np.array(values, dtype=float)
    constants = [
        np.where(np.equal(estimate.constants, j), v, estimate.coefficients[estimate.constants]) for v in values
    ]
    return np.array([estimate.family.parameters(list(each))[name][0] for each in constants], dtype=float)


def dispersion_positions(estimate: FittedModel) -> dict[str, int]:
    """The constant predictor behind each of theta, alpha and the like."""
    names = list(estimate.parameters)
    constants = estimate.constants
    if not constants:
        return {}
    names = [name for name in names if name in estimate.family.parameters([0.0] * len(constants))]
    return dict(zip(names, constants if len(constants) == len(names) else constants[:1] * len(names), strict=True))


def named_parameters(estimate: FittedModel) -> Lexicon[tuple[str, int]]:
    """The names of all that has a profile or an interval, each with its standard spelling and its position."""
    positions = {estimate.names[j]: j for j in estimate.shown.tolist()}
    meanings = {name: (name, j) for name, j in positions.items()}
    for name, j in dispersion_positions(estimate).items():
        meanings.setdefault(name, (name, j))
    for j, name in enumerate(estimate.latent.deviations, estimate.design.size):
        meanings.setdefault(f"sd({name})", (f"sd({name})", j))
    return Lexicon(meanings)


def is_reversed(estimate: FittedModel, name: str, j: int) -> bool:
    """Whether the parameter falls as coefficient j rises, as alpha does with log(theta)."""
    at_zero, at_one = as_shown(estimate, name, j, [0.0, 1.0])
    return bool(at_one < at_zero)


def _letters(text: str) -> str:
    """The text without spaces or backticks, and with one kind of quote."""
    return "".join(text.split()).replace("`", "").replace("'", '"')


def _tight(name: str) -> str:
    """The name without backticks, and without a space before a bracket or beside a colon."""
    return re.sub(r" (?=[:(\[])|(?<=:) |`", "", name)


def _squeezed(name: str) -> str:
    """The form in which names are compared: `_tight`, and with no spaces inside brackets."""
    depth = 0
    kept = []
    for character in _tight(" ".join(name.split())):
        depth += (character in "([") - (character in ")]")
        kept.append(" " if character == " " and depth <= 0 else _letters(character))
    return "".join(kept)
