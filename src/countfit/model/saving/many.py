"""The models of a `fit_many` as the sections of one model file, and back."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import pandas as pd

from countfit.data.table import Table
from countfit.entries import Entry, read_symmetric, write_symmetric
from countfit.errors import DataError
from countfit.families import Family
from countfit.model.fitted import FittedModel
from countfit.model.many.fitting import FittedModels
from countfit.model.many.models import Batch, Models
from countfit.model.many.results import Result
from countfit.model.options import Options
from countfit.model.saving.column_types import read_types, write_type
from countfit.model.saving.corrections import read_notes
from countfit.model.saving.document import plain
from countfit.model.saving.merging import merged, picked
from countfit.model.saving.sections import read_sections, reading, refuse_unknown
from countfit.progress import tracked

SECTIONS = {"formula", "many", "types"}


@dataclass(frozen=True, eq=False)
class SavedModels(Models):
    """The models in a file. Each is at a position in one of its `places`, and is read when it is needed."""

    root: Entry
    own_family: Family | type[Family] | None
    places: list[tuple[Entry, int]]
    has_rows = False

    def part(self, model: int, name: str) -> Entry:
        """One model's `result`, `exposure` or `fit`."""
        batch, position = self.places[model]
        with reading(self.root):
            return Entry(picked(batch[name].value, position), self.root.file, f"{name} {model}")

    def fit(self, model: int, options: Options | None = None) -> FittedModel:
        if not (sections := self.part(model, "fit")):
            raise DataError(self.part(model, "result")["error"].text())
        return read_sections(sections, self.own_family)

    def exposure(self, model: int) -> float:
        return self.part(model, "exposure").number()

    def batches(self, family: Family) -> Iterator[Batch]:
        return iter(())


def write_many(fitted: FittedModels, sections_of: Callable[[int, FittedModel], Mapping[str, Any]]) -> dict[str, Any]:
    """The sections of a file. `sections_of` gives those that one model, with this whole fit, would have alone."""
    models = fitted.models
    if isinstance(models, SavedModels):
        return dict(models.root.value)
    models.verify()
    alike: dict[tuple[Any, ...], dict[int, Any]] = defaultdict(dict)
    for model, result in enumerate(tracked(fitted.results, len(fitted.results), "Saving")):
        own: dict[str, Any] = {"result": _write_result(result)}
        if result.error is None:
            whole = fitted.fit(model)
            own |= {"fit": sections_of(model, whole), "exposure": models.exposure_in(whole) if models.by else None}
        codes = tuple(note.code for note in result.corrections)
        alike[tuple(result.names), result.notes, codes, result.covariance is None][model] = plain(own)
    many = {
        "by": list(models.by) or None,
        "keys": [models.keys.get_level_values(j).tolist() for j in range(models.keys.nlevels)],
        "batches": [{"models": list(batch), **merged(list(batch.values()))} for batch in alike.values()],
    }
    types = {name: write_type(each) for name, each in models.by.items()}
    return {"formula": models.formula, "types": types, "many": many}


def read_many(root: Entry, own: Family | type[Family] | None) -> FittedModels:
    """The models in a file, with their results. `own` is the user's family, if the fits had one."""
    refuse_unknown(root, SECTIONS)
    many = root["many"]
    with reading(root):
        types = read_types(root)
        by = {name: types[name] for name in many["by"].texts()} if many["by"] else {}
        labels = [pd.Index(each.levels()) for each in many["keys"]]
        keys = pd.MultiIndex.from_arrays(labels, names=list(by) or ["response"])
        found = {
            model: (batch, position)
            for batch in many["batches"]
            for position, model in enumerate(batch["models"].positions(len(keys)).tolist())
        }
        places = [found[model] for model in range(len(keys))]
        if not keys.is_unique:
            raise many["keys"].damaged("must differ")
        index = keys if len(by) > 1 else keys.get_level_values(0)
        no_rows = Table([], 0, lambda name: np.zeros(0))
        models = SavedModels(root["formula"].text(), no_rows, Options.of(), index, root, own, places, by=by)
        fitted = FittedModels(models, None, [_read_result(models.part(j, "result")) for j in range(len(keys))])
    # The models share their options and their family, so the first shows whether this release can use them.
    for model in fitted.succeeded[:1]:
        models.fit(model)
    return fitted


def _write_result(result: Result) -> dict[str, Any]:
    if result.error is not None:
        return {"error": result.error}
    return {
        "names": result.names,
        "table": [result.estimates, result.errors, result.df],
        "covariance": None if result.covariance is None else write_symmetric(result.covariance),
        "statistics": result.numbers,
        "notes": result.notes,
        "corrections": [asdict(note) for note in result.corrections],
    }


def _read_result(entry: Entry) -> Result:
    if entry["error"]:
        return Result(error=entry["error"].text())
    names = entry["names"].texts()
    estimates, errors, df = entry["table"].array(3, len(names), finite=False)
    return Result(
        names,
        estimates,
        errors,
        df,
        {name: value.number() if value else None for name, value in entry["statistics"].fields().items()},
        entry["notes"].text(),
        read_notes(entry["corrections"]),
        covariance=read_symmetric(entry["covariance"], len(names)) if entry["covariance"] else None,
    )
