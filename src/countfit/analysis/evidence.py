"""The tables behind a recommendation: the comparison, the effects across families, and the best fit's checks."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress

import numpy as np
import pandas as pd

from countfit.analysis.adequacy import LEVEL
from countfit.analysis.choice import OUTCLASSED, TIED, Choice
from countfit.api.fit import Fit
from countfit.checking.collinearity import INFLATED
from countfit.checking.completed import completed
from countfit.checking.influence import INFLUENTIAL
from countfit.checking.terms import totals
from countfit.checking.verdict import ALPHA, Check, label_phrase
from countfit.errors import CountfitError, listing
from countfit.families.totals import is_poisson
from countfit.model.overdispersion import dispersion_ratio
from countfit.model.wald import COLUMNS
from countfit.numerals import size_phrase
from countfit.warning import collected_warnings

EFFECT_COLUMNS = list(COLUMNS)
# The checks behind the cautions, each with what makes it one.
ALARMING: dict[str, Callable[[Check], bool]] = {
    "mean": lambda check: check["p_value"].min() <= LEVEL,
    "influence": lambda check: np.nanmax(check["cooks_d"].to_numpy(), initial=0.0) > INFLUENTIAL,
    "vif": lambda check: check["se_factor"].max() >= INFLATED,
}


def comparison(fits: Mapping[str, Fit], choice: Choice, is_adequate: bool) -> pd.DataFrame:
    """The table of `Analysis.comparison`, with a row for each fit."""
    rows = {}
    for name, fit in fits.items():
        estimate = fit._estimate
        has_ratio = fit.df_resid > 0 and not estimate.family.categories
        # With weights, each family would count its zeros in its own way, and none as the data do.
        has_zeros = estimate.family.support == "counts" and fit.loglik is not None and estimate.options.weights is None
        rows[name] = {
            "family": fit.family,
            "parameters": estimate.parameter_count,
            "loglik": fit.loglik,
            "aic": fit.aic,
            "bic": fit.bic,
            "dispersion": dispersion_ratio(completed(estimate)) if has_ratio else None,
            "expected_zeros": totals(completed(estimate)).expected_zeros if has_zeros else None,
            "status": _status(name, choice, is_adequate, fits),
        }
    table = pd.DataFrame.from_dict(rows, "index").rename_axis("model")
    table = table.astype(dict.fromkeys(["loglik", "aic", "bic", "dispersion", "expected_zeros"], float))
    # Between a density and Poisson's formula at fractions, likelihoods can't be compared.
    if any(fits[name]._estimate.family.is_continuous for name in choice.scores):
        table.loc[list(choice.barred), ["loglik", "aic", "bic", "expected_zeros"]] = np.nan
    table.insert(5, "delta_bic", table["bic"] - table.loc[list(choice.scores) or table.index, "bic"].min())
    return table


def _status(name: str, choice: Choice, is_adequate: bool, fits: Mapping[str, Fit]) -> str:
    """A few words on how a model fared."""
    if name == choice.name:
        return "recommended" if is_adequate else "closest"
    if name in choice.barred:
        return "ruled out"
    if choice.faults.get(name):
        return "fails the checks"
    if name not in choice.scores:
        return "corrects errors only"
    gap = (fits[name].bic or 0.0) - min(fits[each].bic or 0.0 for each in choice.scores)
    if gap <= TIED:
        return "about as good"
    return "less supported" if gap <= OUTCLASSED else "far less supported"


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


def cautions(best: Fit, checks: Mapping[str, Check]) -> Iterator[str]:
    """Sentences on the problems that no choice of family cures."""
    takes_quasipoisson = is_poisson(best._estimate.family) and not best._estimate.design.spec.random
    for note in best.notes:
        if note.code != "overdispersion" or not takes_quasipoisson:
            yield note.message
            continue
        ratio = dispersion_ratio(completed(best._estimate))
        yield (
            f"X2/df is {size_phrase(ratio)}, which points to some overdispersion. quasipoisson, whose standard errors "
            f"are {size_phrase(ratio**0.5)} times as large, is the cautious choice."
        )
    yield from (note.message for note in best.corrections)
    yield from (checks[name].verdict for name, test in ALARMING.items() if name in checks and test(checks[name]))
    options = best._estimate.options
    if options.is_survey:
        yield "The comparison and the checks take the rows as independent; only the standard errors follow the design."
        if options.sampling_weights is not None:
            yield "The summary and the table use the sampling weights. The checks judge the rows without them."
    elif options.clusters:
        yield "Only the standard errors allow for the clusters. The comparison of the families and their checks don't."
    elif best._estimate.requested.is_along_time:
        yield "Only the standard errors allow for time. The comparison of the families and their checks don't."
    if options.weights is not None and best._estimate.family.support == "counts":
        yield (
            "The comparison and the checks take the weights as precisions, so their size matters. "
            "Give a survey's weights as sampling_weights=."
        )
