"""Seeded folds for cross-validation, and designs that have learned nothing from the rows that a fold holds out."""

from dataclasses import replace
from typing import Any

import numpy as np

from countfit.design.design import Design, lay_out
from countfit.design.frame import evaluate_frame
from countfit.design.prepare import centred
from countfit.design.rows import MemoryRows
from countfit.design.screening import screen
from countfit.families import Family
from countfit.formula.bases import State
from countfit.formula.evaluate import COLUMN_TYPES
from countfit.formula.levels import learns
from countfit.numerics.types import Array

FOLDS = 10
SEED = 0


def seeded_folds(count: int, folds: int, seed: Any) -> Array:
    """The fold, from 0, of each of `count` rows or groups. The sizes of the folds differ by at most one."""
    return np.random.default_rng(seed).permutation(count) % folds


def folds_of_groups(groups: Array, folds: int, seed: Any) -> Array:
    """The fold of each row, from its group's code. With fewer groups than folds, each group is a fold."""
    used, codes = np.unique(groups, return_inverse=True)
    return np.asarray(seeded_folds(len(used), folds, seed)[codes])


def rows_in_folds(rows: MemoryRows) -> tuple[MemoryRows, Array]:
    """The rows, and the fold of each in the choice of a penalty's strength. The folds are the same each time.

    Clusters stay whole. Otherwise a row with a frequency is shared out among the folds, as its copies would be.
    """
    if clusters := rows.design.spec.clusters:
        return rows, folds_of_groups(rows.group_codes()[clusters[0]], FOLDS, SEED)
    outcome = rows.outcome()
    if outcome.freq is None:
        return rows, seeded_folds(rows.count, FOLDS, SEED)
    positions, labels, copies = shared_among_folds(outcome.freq, FOLDS, SEED)
    return rows.take(positions).with_outcome(replace(outcome.take(positions), freq=copies)), labels


def shared_among_folds(freq: Array, folds: int, seed: Any) -> tuple[Array, Array, Array]:
    """The position and the fold of each share of rows with these frequencies, and its number of copies."""
    first = seeded_folds(len(freq), folds, seed)
    # One copy stays in the row's own fold, so that frequencies of one give the folds of plain rows.
    copies = np.random.default_rng(seed).multinomial(np.asarray(freq - 1, dtype=np.int64), np.full(folds, 1 / folds))
    copies[np.arange(len(freq)), first] += 1
    positions, labels = np.nonzero(copies)
    return positions, labels, copies[positions, labels].astype(float)


def learns_from_rows(design: Design) -> bool:
    """Whether some column depends on other rows than its own, as a spline's does by its knots."""
    return any(learns(each) for node in design.spec.nodes for each in node.walk())


def relearned(rows: MemoryRows, family: Family, training: Array) -> MemoryRows:
    """All these rows, under a design whose knots and other transforms are learned from the `training` positions."""
    spec = rows.design.spec
    states: dict[str, State] = {}
    evaluate_frame(spec, rows.take(training).used_table(), states, learn=True)
    states[COLUMN_TYPES] = rows.design.types
    frame = evaluate_frame(spec, rows.used_table(), states)
    again = MemoryRows(lay_out(spec, family, screen(frame, family), states), frame, None)
    return again.with_design(centred(again.take(training))).with_outcome(rows.outcome())
