"""How each variable's effect moves from the user's model, through its repairs, to the recommended one.

The effects are ratios of means, which random effects leave comparable; or differences, under a link with units.
"""

from collections.abc import Iterator, Mapping

import numpy as np
import pandas as pd

from countfit.analysis.family_effects import no_effects, span_phrase
from countfit.checking.verdict import ALPHA, Check, label_phrase
from countfit.effects.axes import RawVariable
from countfit.effects.ratio import ratio
from countfit.effects.variables import Variables
from countfit.errors import CountfitError, listing
from countfit.model.fitted import FittedModel
from countfit.warning import collected_warnings

COLUMNS = ["estimate", "conf_low", "conf_high", "p_value"]
MOST_VARIABLES = 24
# A number rises by the power of ten that is next below this share of its range.
SHARE_OF_RANGE = 0.25


def measure_of(estimate: FittedModel) -> str:
    return "difference" if estimate.family.link.has_units else "ratio"


def effects_by_step(estimates: Mapping[str, FittedModel]) -> Check:
    """The effects of the first model's variables in each of these models, by effect and model."""
    original = next(iter(estimates.values()))
    measure = measure_of(original)
    variables = [raw for raw in Variables(original, rates=True).explanatory if raw.varies][:MOST_VARIABLES]
    rows = {
        (effect, name): values
        for raw in variables
        for name, estimate in estimates.items()
        for effect, values in _effects(estimate, raw, measure)
    }
    first, *_, last = estimates
    keys = [(effect, name) for effect, own in rows if own == last for name in estimates if (effect, name) in rows]
    if not keys:
        return no_effects()
    table = pd.DataFrame(
        [rows[key] for key in keys], pd.MultiIndex.from_tuples(keys, names=["effect", "model"]), COLUMNS
    )
    return Check.of(table, _verdict(table, first, last, measure) if first in table.index.unique("model") else "")


def _effects(estimate: FittedModel, raw: RawVariable, measure: str) -> Iterator[tuple[str, list[float]]]:
    """The name and the numbers of each comparison for one variable; none if the fit can't give them."""
    rise = None
    if raw.kind == "numbers":
        extent = raw.seen.high - raw.seen.low
        rise = extent if raw.axis else 10.0 ** np.floor(np.log10(SHARE_OF_RANGE * extent))
        # Whole numbers of a short range, such as a number of children, rise by one.
        rise = 1.0 if extent >= 2 and rise < 1 else float(rise)
    try:
        with collected_warnings():
            table = ratio(estimate, raw.name, by=rise, measure=measure)
    except CountfitError:
        return
    for label, values in zip(table.index, table[COLUMNS].to_numpy().tolist(), strict=True):
        text = ", ".join(map(str, label)) if isinstance(label, tuple) else str(label)
        yield (text if text.startswith(raw.name) else f"{raw.name}: {text}"), values


@np.errstate(all="ignore")
def _verdict(table: pd.DataFrame, first: str, last: str, measure: str) -> str:
    """Sentences on how the effects and their intervals differ between the first model and the last."""
    scaled = table.copy()
    if measure == "ratio":
        scaled[COLUMNS[:3]] = np.log(table[COLUMNS[:3]])
    scaled["width"] = scaled["conf_high"] - scaled["conf_low"]
    before, after = scaled.xs(first, level="model").align(scaled.xs(last, level="model"), "inner", axis=0)
    sentences = []
    if len(widening := (after["width"] / before["width"]).replace([0.0, np.inf], np.nan).dropna()):
        sentences.append(f"The intervals end {span_phrase(widening)} times as wide as those of the model as given.")
    groups = {
        "Now outside the first interval": (after["estimate"] < before["conf_low"])
        | (after["estimate"] > before["conf_high"]),
        "No longer significant at 5%": (before["p_value"] <= ALPHA) & (after["p_value"] > ALPHA),
        "Now significant at 5%": (before["p_value"] > ALPHA) & (after["p_value"] <= ALPHA),
    }
    for lead, marked in groups.items():
        if marked.any():
            sentences.append(f"{lead}: {listing(map(label_phrase, marked.index[marked]))}.")
    return " ".join(sentences)
