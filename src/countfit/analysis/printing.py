"""An analysis as plain text, with the conclusion first."""

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from countfit.checking.verdict import Check
from countfit.numerals import fixed, number
from countfit.report.text import table_lines, wrapped

if TYPE_CHECKING:
    from countfit.analysis.result import Analysis

MOST_EFFECTS = 24
EFFECTS_ACROSS = 4


def analysis_text(analysis: "Analysis") -> str:
    blocks = [
        [*wrapped(f"Analysis of {' '.join(analysis.formula.split())}"), *wrapped(str(analysis.response))],
        _listed(analysis.conclusion, analysis.reasons),
        _listed("Cautions", analysis.cautions),
        _comparison(analysis.comparison),
        _listed("Couldn't be fitted", by_cause(analysis.failures)),
        _listed("Not tried", by_cause(analysis.skipped)),
        *_effects(analysis),
    ]
    return "\n\n".join("\n".join(block) for block in blocks if block)


def _listed(title: str, items: Iterable[str]) -> list[str]:
    lines = [line for item in items for line in wrapped(item, "- ")]
    return [*wrapped(title), *lines] if lines else []


def by_cause(causes: Mapping[str, str]) -> list[str]:
    names: dict[str, list[str]] = {}
    for name, cause in causes.items():
        names.setdefault(cause, []).append(name)
    return [f"{', '.join(alike)}: {cause.rstrip('.')}." for cause, alike in names.items()]


def comparison_rows(table: pd.DataFrame) -> list[list[str]]:
    headings = {"aic": "AIC", "bic": "BIC", "dispersion": "X2/df", "expected_zeros": "zeros"}
    shown = [name for name in headings if table[name].notna().any()]
    rows = [["", "params", *(headings[name] for name in shown)]]
    for name, row in table.iterrows():
        values = ["" if np.isnan(row[each]) else fixed(row[each], 2 if each == "dispersion" else 1) for each in shown]
        rows.append([str(name), str(row["parameters"]), *values])
    return rows


def _comparison(table: pd.DataFrame) -> list[str]:
    lines = table_lines(comparison_rows(table))
    return [
        f"{line:<{len(lines[0])}}  {status}".rstrip()
        for line, status in zip(lines, ["", *table["status"]], strict=True)
    ]


def effect_rows(table: pd.DataFrame, across: int = EFFECTS_ACROSS) -> list[list[list[str]]]:
    """Models go down the page and effects across it, a few at a time."""
    cells = {key: _effect_cell(row["estimate"], row["std_error"]) for key, row in table.iterrows()}
    effects = list(table.index.unique("effect"))
    models = list(table.index.unique("model"))
    blocks = []
    effects = effects[:MOST_EFFECTS]
    count = -(-len(effects) // across)
    for j in range(count):
        shown = effects[j * len(effects) // count : (j + 1) * len(effects) // count]
        rows = [[model, *(cells.get((effect, model), "") for effect in shown)] for model in models]
        blocks.append([["", *map(str, shown)], *rows])
    return blocks


def _effect_cell(estimate: float, error: float) -> str:
    if np.isnan(estimate):
        return "undetermined"
    return number(estimate, 3) + f" ({number(error, 2)})" * (not np.isnan(error))


def effects_verdict(table: Check) -> str:
    more = len(table.index.unique("effect")) - MOST_EFFECTS
    return f"analysis.effects has {more:,} more. " * (more > 0) + table.verdict


def _effects(analysis: "Analysis") -> list[list[str]]:
    if not (blocks := [table_lines(rows) for rows in effect_rows(analysis.effects)]):
        return []
    blocks[0].insert(0, "Average effects on the mean, with standard errors")
    return [*blocks, wrapped(effects_verdict(analysis.effects))]
