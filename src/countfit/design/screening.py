"""The rules on responses, weights and exposures, which decide the rows that a fit uses."""

from collections import Counter
from dataclasses import dataclass, field
from itertools import compress
from typing import Any

import numpy as np

from countfit.data.columns import Factor, as_factor, is_amount
from countfit.data.sparse import SparseColumns
from countfit.data.suspect_factors import check_text
from countfit.data.table import Table
from countfit.data.time_steps import TimeSteps
from countfit.design.codes import refuse_missing_codes, refuse_two_categories
from countfit.design.frame import Frame, check_defined
from countfit.design.ranges import refuse_ranges_as_predictors, refuse_typed_ranges, screened_ranges
from countfit.errors import DataError, FormulaError, counted, listing
from countfit.families import Family
from countfit.families.outcome import fractional
from countfit.formula.bases import Columns
from countfit.formula.syntax import Node
from countfit.notes import Note
from countfit.numerics.types import Array

# The levels in use are first looked for in about this many rows for each.
SAMPLED_PER_LEVEL = 200
REASONS = {
    "missing": "a missing value",
    "zero_weight": "a weight, a frequency or a number of trials of zero",
    "zero_exposure": "no exposure and no events",
}


@dataclass
class DataSummary:
    """What the design must know of the used rows. `levels` are those that occur, by expression."""

    rows: int
    nobs: float
    levels: dict[str, tuple[Any, ...]] = field(default_factory=dict)
    group_levels: dict[str, tuple[Any, ...]] = field(default_factory=dict)
    suffixes: dict[str, tuple[str, ...]] = field(default_factory=dict)
    entries: dict[str, int] = field(default_factory=dict)
    left_out: Counter[str] = field(default_factory=Counter)
    missing_in: Counter[str] = field(default_factory=Counter)
    fractional: int = 0
    # Whether the family `needs_trials`, and no row has more than one.
    lacks_trials: bool = False
    # The sum of any sampling weights.
    population: float = 0.0
    series_steps: dict[str, TimeSteps] = field(default_factory=dict)

    def joined(self, other: "DataSummary") -> "DataSummary":
        """The summary with the counts of both. Levels are left to whoever knows their order."""
        return DataSummary(
            self.rows + other.rows,
            self.nobs + other.nobs,
            suffixes=self.suffixes | other.suffixes,
            left_out=self.left_out + other.left_out,
            missing_in=self.missing_in + other.missing_in,
            fractional=self.fractional + other.fractional,
            lacks_trials=self.lacks_trials and other.lacks_trials,
            population=self.population + other.population,
        )

    def reasons(self) -> list[tuple[str, int]]:
        return [(reason, self.left_out[reason]) for reason in REASONS if self.left_out[reason]]

    def most_missing(self) -> list[tuple[str, int]]:
        return sorted(self.missing_in.items(), key=lambda item: (-item[1], item[0]))

    def notes(self, response: str, family: Family) -> list[Note]:
        """The notes on rows that were left out, and on counts that aren't whole."""
        notes = []
        for reason, count in self.reasons():
            columns = listing(f"{name}: {n:,}" for name, n in self.most_missing())
            detail = f" ({columns})" if reason == "missing" else ""
            verb = "is" if count == 1 else "are"
            notes.append(Note(reason, f"{counted(count, 'row')} with {REASONS[reason]} {verb} left out{detail}."))
        if self.fractional:
            message = (
                f"{response!r} doesn't give a whole count in {counted(self.fractional, 'row')}. The estimates "
                f"hold, but AIC and the family's own errors assume counts; consider quasi{family.name}."
            )
            notes.append(Note("noninteger", message))
        return notes


def screen(frame: Frame, family: Family) -> DataSummary:
    """Screen the rows as `screen_rows` does, and add the levels of the used rows to the summary."""
    spec = frame.spec
    summary = screen_rows(frame, family)
    used = frame.used()
    assert spec.response is not None
    for node in (spec.response, *spec.variables.values()):
        if isinstance(value := frame.values.get(node.key), Factor):
            summary.levels[node.key] = levels_used(frame.table, node, value, used)
        elif isinstance(value, SparseColumns):
            summary.entries[node.key] = int(np.diff(value.matrix.indptr).max(initial=0))
    for node in spec.groups:
        summary.group_levels[node.key] = levels_used(frame.table, node, frame.groups[node.key], used)
    for key, node in spec.series_times.items():
        times = frame.as_times(node)
        summary.series_steps[key] = TimeSteps.of(times if used is None else times[used], node.label, frame.rows_named)
    return summary


def screen_rows(frame: Frame, family: Family) -> DataSummary:
    """Exclude the rows that carry no information, and refuse values that the family can't have."""
    spec = frame.spec
    assert spec.response is not None
    for name in ("weights", "freq", "sampling_weights"):
        if node := spec.inputs.get(name):
            values = frame.numbers(node)
            frame.refuse(values < 0, node, "is negative", f"No {name} value can be; correct it, or drop those rows.")
            frame.exclude(values == 0, "zero_weight")
    if node := spec.inputs.get("freq"):
        values = frame.numbers(node)
        frame.refuse(
            values % 1 > 0,
            node,
            "is not a whole number",
            "freq repeats rows; for other weights, use weights=.",
        )
    refuse_ranges_as_predictors(frame)
    y = _response(frame, spec.response, family)
    _screen_exposure(frame, family, y)
    check_defined(frame)
    refuse_missing_codes(frame)
    summary = DataSummary(0, 0, suffixes=frame.suffixes, left_out=frame.left_out, missing_in=frame.missing_in)
    if y is not None:
        for mask, problem, remedy in family.refusals(y):
            frame.refuse(mask, spec.response, problem, remedy)
        summary.fractional = _count_fractional(frame, spec.response, family, y)
    if family.needs_trials:
        summary.lacks_trials = not frame.among_used(_whole_trials(frame, spec.response, family, y) > 1).any()
    used = frame.used()
    summary.rows = frame.table.length if used is None else len(used)
    summary.nobs = summary.rows
    if node := spec.inputs.get("freq"):
        summary.nobs = int(frame.numbers(node)[slice(None) if used is None else used].sum(dtype=np.float64))
    if node := spec.inputs.get("sampling_weights"):
        summary.population = float(frame.numbers(node)[slice(None) if used is None else used].sum(dtype=np.float64))
    return summary


def require_rows(summary: DataSummary) -> None:
    """Raise if no row can be used, or none can tell of the family's dispersion, and say why."""
    if summary.rows and summary.lacks_trials:
        raise DataError(
            "Every row is a single trial, whose variance is fixed by its mean, so no dispersion can be estimated. "
            'Give grouped counts as cbind(successes, failures), or use family="binomial", perhaps with (1 | group).'
        )
    if not summary.rows:
        causes = [f"{counted(count, 'row')} with {REASONS[reason]}" for reason, count in summary.reasons()]
        worst = f" Most missing values are in {summary.most_missing()[0][0]!r}." if summary.missing_in else ""
        detail = f"all were left out ({'; '.join(causes)}).{worst}" if causes else "the table is empty."
        raise DataError(f"No row can be used: {detail}")


def _response(frame: Frame, node: Node, family: Family) -> Array | None:
    """The response if it is one numeric column; other forms are checked here."""
    value = frame.values[node.key]
    if family.support == "nominal" and not isinstance(value, Columns):
        frame.values[node.key] = value if isinstance(value, Factor) else as_factor(frame.as_read(node))
        return None
    if family.support == "trials" and isinstance(value, Factor):
        return None
    if node.is_call("between"):
        return screened_ranges(frame, node)
    if isinstance(value, Factor) and family.support == "counts":
        refuse_typed_ranges(frame, node, value)
    if isinstance(value, Factor) and is_amount(value):
        refuse_two_categories(node, value, family)
        frame.values[node.key] = frame.numbers(node)
    if not isinstance(value, Columns):
        return frame.numbers(node)
    if family.support != "trials" or len(value.values) != 2:
        raise FormulaError(
            f"The response {node.label[:60]} has several columns. Only cbind(successes, failures) may, "
            'with family="binomial", "quasibinomial" or "betabinomial".'
        )
    frame.refuse((value.values < 0).any(axis=0), node, "is negative", "It needs the successes, then the failures.")
    frame.exclude(value.values.sum(axis=0) == 0, "zero_weight")
    return None


def _whole_trials(frame: Frame, node: Node, family: Family, y: Array | None) -> Array:
    """Each row's number of trials, after refusing successes or failures that aren't whole."""
    value = frame.values[node.key]
    trials = np.ones(frame.table.length)
    if isinstance(value, Columns):
        trials = value.values.sum(axis=0)
        y = value.values[0] / np.where(trials > 0, trials, 1.0)
    elif weights := frame.spec.inputs.get("weights"):
        trials = frame.numbers(weights)
    remedy = (
        f"The {family.name} family needs them. Write cbind(successes, failures), or give a proportion with its "
        'trials as weights=; otherwise use family="quasibinomial".'
    )
    is_fraction = fractional(trials) if y is None else fractional(trials) | fractional(y * trials)
    frame.refuse(is_fraction, node, "doesn't give whole numbers of successes and trials", remedy)
    return trials


def _screen_exposure(frame: Frame, family: Family, y: Array | None) -> None:
    """Leave out the rows with no exposure and no events, and refuse those with events but no exposure."""
    empty = []
    if node := frame.spec.inputs.get("exposure"):
        empty.append((node, check_exposure(frame, node) == 0))
    for offset in frame.spec.offset_nodes:
        frame.numbers(offset)
    doubtful = {node.key for node, _ in frame.doubtful}
    for node in frame.spec.offsets["mean"]:
        if node.key in doubtful:
            empty.append((node, frame.numbers(node) == -np.inf))
            if not family.link.multiplies or y is None:
                frame.refuse(empty[-1][1], node, "is infinite", "Correct those values, or drop those rows.")
    for node, mask in empty:
        if y is not None and mask.any():
            remedy = "Events can't occur without exposure: correct one or the other, or drop those rows."
            frame.refuse(mask & (y != 0), node, "gives no exposure, yet the response isn't zero,", remedy)
            frame.exclude(mask, "zero_exposure")


def check_exposure(frame: Frame, node: Node) -> Array:
    """The exposure, which must not be negative."""
    exposure = frame.numbers(node)
    remedy = "An exposure is a time or a size, not its logarithm; give a logarithm as offset=."
    frame.refuse(exposure < 0, node, "is negative", remedy)
    return exposure


def _count_fractional(frame: Frame, node: Node, family: Family, y: Array) -> int:
    """The number of used rows without a whole count. A proportion of an unknown total is an error."""
    if family.quasi or not family.takes_fractions or y.dtype.kind != "f":
        return 0
    if family.support == "counts":
        return int(np.count_nonzero(frame.among_used(fractional(y, as_given=True))))
    if (weights := frame.spec.inputs.get("weights")) is None:
        remedy = 'Give the numbers of trials as weights=, write cbind(successes, failures), or use "quasibinomial".'
        frame.refuse((y > 0) & (y < 1), node, "is a proportion of an unknown total", remedy)
        return 0
    successes = y * frame.numbers(weights)
    return int(np.count_nonzero(frame.among_used((y < 1) & fractional(successes))))


def levels_used(table: Table, node: Node, factor: Factor, used: Array | None) -> tuple[Any, ...]:
    """The levels of a factor that occur in the used rows. Text that is probably no factor is refused."""
    size = len(factor.levels)
    # A sample of the rows usually finds every level, and spares counting them all.
    step = max(1, len(factor) // (SAMPLED_PER_LEVEL * size + 1)) | 1
    tries = [slice(None)] if step == 1 else [slice(None, None, step), slice(None)]
    for rows in tries:
        counts = np.bincount(factor.codes[rows if used is None else used[rows]], minlength=size)
        if everything := np.count_nonzero(counts) == size:
            break
    if factor.chosen_reference and not counts[0] and counts.any() and not table.is_part:
        raise DataError(
            f"In {node.label[:60]}, the reference level {factor.levels[0]!r} doesn't occur in the rows used. "
            f"Choose from: {listing(factor.levels[1:], 12)}."
        )
    if not (factor.declared or table.is_part):
        check_text(node.label, factor, table, np.flatnonzero(counts))
    return factor.levels if everything else tuple(compress(factor.levels, counts.tolist()))
