"""How each average effect and its standard error depend on the family."""

from collections.abc import Mapping
from contextlib import suppress

import pandas as pd

from countfit.analysis.choice import Choice
from countfit.api.fit import Fit
from countfit.checking.verdict import ALPHA, Check, label_phrase
from countfit.errors import CountfitError, listing
from countfit.model.wald import COLUMNS
from countfit.numerals import size_phrase
from countfit.warning import collected_warnings

EFFECT_COLUMNS = list(COLUMNS)


def effects_across(fits: Mapping[str, Fit], choice: Choice) -> Check:
    """Each family's average marginal effects. Coefficients mean something else in a two-part or truncated model."""
    table = _effects_table({name: fits[name] for name in _one_of_each(fits, choice)}, choice.name)
    if table is None:
        return no_effects()
    return Check.of(table, _effects_verdict(table, table.index.unique("model")[0], choice.name))


def span_phrase(ratios: pd.Series) -> str:
    low = size_phrase(ratios.min())
    high = size_phrase(ratios.max())
    return low if low == high else f"{low} to {high}"


def _effects_table(fits: Mapping[str, Fit], best: str) -> pd.DataFrame | None:
    """The effects by effect and model; None if the `best` fit has none."""
    tables = {}
    for name, fit in fits.items():
        with suppress(CountfitError), collected_warnings():
            tables[name] = fit.effects()
    if best not in tables:
        return None
    # A hurdle's log(exposure) is a term, but has no effect to compare.
    spec = fits[best]._estimate.design.spec
    plainest = next(iter(tables.values()))
    sizes = {name for node in (*spec.inputs.values(), *spec.offsets["mean"]) for name in node.names}
    labels = dict.fromkeys(label for name in (best, *tables) for label in tables[name].index)
    rows = {
        (" ".join(map(str, label)) if isinstance(label, tuple) else label, name): table.loc[label, EFFECT_COLUMNS]
        for label in labels
        if label not in sizes or label in plainest.index
        for name, table in tables.items()
        if label in table.index
    }
    if not rows:
        return None
    table = pd.DataFrame(list(rows.values()), pd.MultiIndex.from_tuples(list(rows), names=["effect", "model"]))
    return table.rename_axis(columns=None)


def no_effects() -> Check:
    index = pd.MultiIndex.from_tuples([], names=["effect", "model"])
    return Check.of(pd.DataFrame(index=index, columns=EFFECT_COLUMNS, dtype=float), "There is no effect to compare.")


def _one_of_each(fits: Mapping[str, Fit], choice: Choice) -> list[str]:
    """The names of the fits, with only the recommended or the better supported of a family's forms of zero part."""
    best_form: dict[str, str] = {}
    for name in sorted(choice.scores, key=lambda name: (name != choice.name, choice.scores[name])):
        best_form.setdefault(fits[name].family, name)
    return [name for name in fits if name not in choice.scores or name in best_form.values()]


def _effects_verdict(table: pd.DataFrame, baseline: str, best: str) -> str:
    """Sentences on how far the effects' standard errors and significance depend on the family."""
    if len(table.index.unique("model")) < 2:
        return "Only one model was fitted."
    errors = table["std_error"].unstack()
    p = table["p_value"].unstack().loc[table.index.unique("effect")]
    ratios = (errors[best] / errors[baseline].where(errors[baseline] > 0)).dropna()
    verdict = ""
    if best != baseline and len(ratios):
        verdict = f"The standard errors of {best} are {span_phrase(ratios)} times those of {baseline}. "
    unsettled = [label_phrase(effect) for effect in p.index[(p <= ALPHA).any(axis=1) & (p > ALPHA).any(axis=1)]]
    if p.isna().all(axis=None):
        return "These effects have no standard errors, as the fits are at a limit. Use anova() to test the terms."
    if not unsettled:
        return f"{verdict}The same effects are significant at 5% in every family."
    return f"{verdict}Significance at 5% depends on the family for {listing(unsettled)}."
