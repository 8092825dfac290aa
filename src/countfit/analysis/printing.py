"""An analysis as plain text, with the conclusion first."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from countfit.checking.verdict import Check
from countfit.numerals import df_text, fixed, number
from countfit.report.text import table_lines, wrapped

# The effects that are printed, and how many of them go side by side in a terminal.
MOST_EFFECTS = 24
EFFECTS_ACROSS = 4
INTERVALS_ACROSS = 3
# Fewer expected zeros than this would be printed as none.
NO_ZEROS = 0.05


@dataclass(frozen=True)
class AnalysisSummary:
    """What the printed analysis says. `repaired` is any new formula, and `moved` the effects by repair."""

    formula: str
    response: str
    conclusion: str
    reasons: Mapping[str, list[str]]
    repaired: str
    moved: Check
    measure: str
    cautions: list[str]
    comparison: pd.DataFrame
    effects: Check
    failures: Mapping[str, str]
    skipped: Mapping[str, str]

    def text(self) -> str:
        blocks = [
            [*wrapped(f"Analysis of {' '.join(self.formula.split())}"), *wrapped(self.response)],
            [*wrapped(self.conclusion), *(wrapped(f"Formula: {self.repaired}") if self.repaired else [])],
            *(_listed(title, sentences) for title, sentences in self.reasons.items()),
            _listed("Cautions", self.cautions),
            _comparison(self.comparison),
            _listed("Couldn't be fitted", by_cause(self.failures)),
            _listed("Not tried", by_cause(self.skipped)),
        ]
        if len(self.moved):
            title = f"The {self.measure} of means after each repair, with its 95% interval"
            blocks += _effects(self.moved, "repair_effects", title, INTERVALS_ACROSS)
        else:
            blocks += _effects(self.effects, "effects", "Average effects on the mean, with standard errors")
        return "\n\n".join("\n".join(block) for block in blocks if block)


def _listed(title: str, items: Iterable[str]) -> list[str]:
    """The lines of a list under its title, or none if it has no items."""
    lines = [line for item in items for line in wrapped(item, "- ")]
    return [*wrapped(title), *lines] if lines else []


def by_cause(causes: Mapping[str, str]) -> list[str]:
    """A sentence for each cause, led by the names of the models that share it."""
    names: dict[str, list[str]] = {}
    for name, cause in causes.items():
        names.setdefault(cause, []).append(name)
    return [f"{', '.join(alike)}: {cause.rstrip('.')}." for cause, alike in names.items()]


def comparison_rows(table: pd.DataFrame) -> list[list[str]]:
    """The cells of the comparison, headings first, without the columns that no model has."""
    headings = {"aic": "AIC", "bic": "BIC", "dispersion": "X2/df", "expected_zeros": "zeros"}
    shown = [name for name in headings if table[name].notna().any()]
    if "expected_zeros" in shown and table["expected_zeros"].max() < NO_ZEROS:
        shown.remove("expected_zeros")
    rows = [["", "params", *(headings[name] for name in shown)]]
    for name, row in table.iterrows():
        values = ["" if np.isnan(row[each]) else fixed(row[each], 2 if each == "dispersion" else 1) for each in shown]
        rows.append([str(name), df_text(row["parameters"]), *values])
    return rows


def _comparison(table: pd.DataFrame) -> list[str]:
    """The lines of the comparison, each followed by the model's status."""
    lines = table_lines(comparison_rows(table))
    return [
        f"{line:<{len(lines[0])}}  {status}".rstrip()
        for line, status in zip(lines, ["", *table["status"]], strict=True)
    ]


def effect_rows(table: pd.DataFrame, across: int = EFFECTS_ACROSS) -> list[list[list[str]]]:
    """The cells of the effects, as tables with the models going down and at most `across` effects in each."""
    cells = {key: _effect_cell(row) for key, row in table.iterrows()}
    effects = list(table.index.unique("effect"))
    models = list(table.index.unique("model"))
    blocks = []
    effects = effects[:MOST_EFFECTS]
    count = math.ceil(len(effects) / across)
    for j in range(count):
        shown = effects[j * len(effects) // count : (j + 1) * len(effects) // count]
        rows = [[model, *(cells.get((effect, model), "") for effect in shown)] for model in models]
        blocks.append([["", *map(str, shown)], *rows])
    return blocks


def _effect_cell(row: pd.Series) -> str:
    """An estimate with its standard error; or with its interval, in a table that has no errors."""
    if np.isnan(row["estimate"]):
        return "undetermined"
    estimate = number(row["estimate"], 3)
    if "std_error" in row:
        return estimate if np.isnan(row["std_error"]) else f"{estimate} ({number(row['std_error'], 2)})"
    limits = row[["conf_low", "conf_high"]]
    return estimate if limits.isna().any() else f"{estimate} ({' to '.join(number(each, 3) for each in limits)})"


def effects_verdict(table: Check, member: str) -> str:
    """The verdict on the effects, after the number of any that only this `member` of the analysis has."""
    more = len(table.index.unique("effect")) - MOST_EFFECTS
    return f"analysis.{member} has {more:,} more. {table.verdict}" if more > 0 else table.verdict


def _effects(effects: Check, member: str, title: str, across: int = EFFECTS_ACROSS) -> list[list[str]]:
    """The lines of each table of effects, and then those of the verdict."""
    if not (blocks := [table_lines(rows) for rows in effect_rows(effects, across)]):
        return []
    blocks[0].insert(0, title)
    return [*blocks, wrapped(effects_verdict(effects, member))]
