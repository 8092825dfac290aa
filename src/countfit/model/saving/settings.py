"""The family and the options of a fit, in a model file."""

from numbers import Real
from typing import Any, NoReturn

import numpy as np

from countfit.entries import Entry
from countfit.errors import DataError, OptionError
from countfit.families import Family, Outcome, make_family
from countfit.model.fitted import FittedModel
from countfit.model.options import MOST_LISTED_COLUMNS, NAMES, Options

GIVEN_AS_VALUES = {"given_as": "values"}
# A family of the user's is the saved one if its log-likelihoods agree to this relative error, on any machine.
SAME_LIKELIHOOD = 1e-8


class Unsaved:
    """A placeholder for an option that was given as a value for each row, which a model file doesn't hold."""

    def __init__(self, name: str) -> None:
        self.name = name

    def __array__(self, *arguments: Any, **keywords: Any) -> NoReturn:
        raise DataError(f"The fit's {self.name} was given as values, which aren't saved. Pass {self.name}= again.")


def write_settings(estimate: FittedModel) -> dict[str, Any]:
    """The sections of a model file that hold the family and the options."""
    family = estimate.family
    options = estimate.options
    described: dict[str, Any] = {"name": family.name, "link": family.link.name}
    if options.family is None:
        described["named"] = False
    elif not isinstance(options.family, str):
        described["own"] = {"parameters": family.extra, "probe": _probe(family)}
    given = {name: value for name in NAMES if name != "family" and (value := getattr(options, name)) is not None}
    return {"family": described, "options": {name: _kept(name, value) for name, value in given.items()}}


def read_settings(root: Entry, own: Family | type[Family] | None) -> tuple[Options, Family]:
    """The options and the family in a model file. `own` is the user's family, if the fit had one.

    The family that is returned doesn't yet know the response's levels.
    """
    described = root["family"]
    name = described["name"].text()
    if described["own"] and not (isinstance(own, Family) or (isinstance(own, type) and issubclass(own, Family))):
        raise OptionError(
            f"{root.file} was fitted with a family of your own ({name[:60]!r}), and a model file holds no code. "
            "In Python, pass that family: cf.load(path, family=...)."
        )
    if own is not None and not described["own"]:
        raise OptionError(f"{root.file} names its family ({name[:60]}), so leave out family=.")
    given = {option: _option(option, entry) for option, entry in root["options"].fields().items()}
    is_named = not described["named"] or described["named"].flag()
    given["family"] = own or (name if is_named else None)
    # A file without this option is from before there were corrections.
    given.setdefault("correct", False)
    if isinstance(own, type):
        given["link"] = described["link"].text()
    options = Options.of(**given)
    return options, make_family(own or name, described["link"].text(), options.zero_link, options.theta, options.power)


def check_own_family(root: Entry, family: Family) -> None:
    """Refuse a user's family that isn't the one that the model was fitted with."""
    if not (own := root["family"]["own"]):
        return
    name = root["family"]["name"].text()
    same = family.name == name and list(family.extra) == own["parameters"].texts()
    if not (same and np.allclose(_probe(family), own["probe"].array(2, finite=False), SAME_LIKELIHOOD, equal_nan=True)):
        raise OptionError(
            f"The family passed to cf.load is not the one that {root.file} was fitted with ({name[:60]!r}): its "
            "name, parameters or likelihood differ. Pass the same family, with the same settings."
        )


def _kept(name: str, value: Any) -> Any:
    """An option's value as a file holds it, which is only a marker for values by row."""
    is_list = isinstance(value, list | tuple)
    if is_list and (name in ("absorb", "penalize") or (name == "cluster" and len(value) <= MOST_LISTED_COLUMNS)):
        return [item if isinstance(item, str) else GIVEN_AS_VALUES for item in value]
    return value if isinstance(value, str | Real | np.bool_) else GIVEN_AS_VALUES


def _option(name: str, entry: Entry) -> Any:
    """An option's value, read from its entry."""
    if entry.value == GIVEN_AS_VALUES:
        return Unsaved(name)
    if isinstance(entry.value, list):
        return [Unsaved(name) if item.value == GIVEN_AS_VALUES else item.text() for item in entry]
    if name in ("theta", "power"):
        return entry.number()
    return entry.value if isinstance(entry.value, int | float) else entry.text()


@np.errstate(all="ignore")
def _probe(family: Family) -> Any:
    """The log-likelihoods of a 0 and a 1 with every predictor at 0.5, by which to recognise a family."""
    trials = np.ones(2) if family.support == "trials" else None
    return family.loglik(Outcome(np.array([0.0, 1.0]), trials=trials), [np.full(2, 0.5) for _ in family.parts])
