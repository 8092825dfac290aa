"""What a report needs to know of an analysis: its findings, and the steps from the user's model to the best."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import pandas as pd

from countfit.checking.verdict import Check
from countfit.model.fitted import FittedModel
from countfit.notes import Note


class Step(NamedTuple):
    """A step by its `label` in a table: a whole `model` in words, or a repair, with the fields of a `Repair`."""

    label: str
    model: str
    change: str = ""
    evidence: str = ""
    kind: str = ""
    column: str | None = None


@dataclass(frozen=True)
class Recommendation:
    """The findings of `cf.analyze`, as a report needs them.

    `name` is the best of `estimates`. Tables of text have their header as the first row.
    """

    formula: str
    options: Mapping[str, Any]
    response: str
    estimates: Mapping[str, FittedModel]
    name: str
    conclusion: str
    reasons: Mapping[str, Sequence[str]]
    original: FittedModel
    steps: Sequence[Step]
    measure: str
    step_tables: Sequence[list[list[str]]]
    steps_verdict: str
    is_adequate: bool
    cautions: Sequence[str]
    notes: Sequence[Note]
    checks: Mapping[str, Check]
    comparison: list[list[str]]
    statuses: Sequence[str]
    effects: pd.DataFrame
    effect_tables: Sequence[list[list[str]]]
    effects_verdict: str
    failures: Sequence[str]
    skipped: Sequence[str]


def model_text(estimate: FittedModel) -> str:
    """A fit's formula, family and any sandwich errors."""
    text = f"{estimate.family.full_name} regression of {' '.join(estimate.formula.split())}"
    return f"{text}, with errors that are {estimate.estimator.in_words()}" if estimate.is_robust else text
