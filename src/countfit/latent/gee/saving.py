"""The section of a model file that holds a GEE's working correlation."""

from typing import Any

import numpy as np
import pandas as pd

from countfit.design.design import Design
from countfit.entries import Entry
from countfit.latent.gee.unstructured import MOST_TIMES
from countfit.latent.working_variance import WorkingVariance


def write_gee(working: WorkingVariance, qic: float | None) -> dict[str, Any]:
    value = working.correlation
    written: dict[str, Any] = {"correlation": value, "step": working.step, "qic": qic}
    if isinstance(value, pd.DataFrame):
        times = value.index
        kind = "number" if times.dtype.kind in "if" else "date" if times.dtype.kind == "M" else "duration"
        values = times.to_numpy() if kind == "number" else times.to_numpy().astype(np.int64)
        written |= {"correlation": value.to_numpy(), "times": values, "time_kind": kind}
    return written | {"scale": working.scale, "clusters": working.clusters}


def read_gee(entry: Entry, design: Design) -> tuple[WorkingVariance, float | None]:
    """The arguments of `write_gee`."""
    name = design.spec.correlation
    assert name is not None
    value: Any
    if entry["times"]:
        times = _read_times(entry, design)
        value = pd.DataFrame(entry["correlation"].array(len(times), len(times), finite=False), times, times)
    else:
        value = entry["correlation"].number()
    step = entry["step"].text() if entry["step"] else None
    working = WorkingVariance(name, value, entry["scale"].number(), entry["clusters"].whole(), step)
    return working, entry["qic"].number() if entry["qic"] else None


def _read_times(entry: Entry, design: Design) -> pd.Index:
    """The labels of an unstructured correlation. Dates and durations are saved in microseconds."""
    values = entry["times"].array(None)
    types = {"number": None, "date": "M8[us]", "duration": "m8[us]"}
    if "time" not in design.spec.inputs or len(values) > MOST_TIMES or entry["time_kind"].text() not in types:
        raise entry["times"].damaged("are not those of an unstructured correlation")
    dtype = types[entry["time_kind"].text()]
    if (values == np.rint(values)).all() and (np.abs(values) < 2.0**63).all():
        values = values.astype(np.int64)
    return pd.Index(
        values if dtype is None else values.astype(np.int64).astype(dtype), name=design.spec.inputs["time"].label
    )
