"""The test of one hypothesis."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from countfit.errors import OptionError, listing, require_choice
from countfit.inference.calibration import simulated_p_value, surprise
from countfit.inference.design_effect import Rescaling, with_model_errors
from countfit.inference.hypothesis import Hypothesis
from countfit.inference.parsing import parse_hypothesis
from countfit.inference.result import Test, signed
from countfit.inference.smooths import named_smooths, smooth_test, smooths_in
from countfit.inference.statistics import Statistics, why_no_value
from countfit.inference.terms import ModelTerm, model_terms
from countfit.model.fitted import FittedModel
from countfit.model.refits import restricted
from countfit.numerals import size_phrase
from countfit.numerics.reference import ALTERNATIVES

TITLES = {"wald": "Wald test", "lr": "Likelihood-ratio test", "score": "Score test"}


def run_test(
    estimate: FittedModel,
    text: str | Sequence[str],
    method: str,
    alternative: str = "two-sided",
    bootstrap: int | None = None,
    seed: int | None = 0,
) -> Test:
    """The test of a hypothesis in words. With `bootstrap`, its p-value is from that many simulated samples."""
    require_choice("alternative", alternative, ALTERNATIVES)
    statistics = Statistics(estimate, method)
    if labels := named_smooths(estimate, text):
        return smooth_test(estimate, labels, str(text), "lr" if bootstrap else method, alternative)
    null, wording, terms = parse_hypothesis(estimate, text)
    if labels := smooths_in(estimate, terms):
        if null.contrast_matrix[:, ~estimate.design.in_smooths].any():
            raise OptionError("Test smooths apart from other terms, or fit the model without them and use cf.compare.")
        return smooth_test(estimate, labels, wording, "lr" if bootstrap else method, alternative)
    require_one_equation(null, wording, alternative)
    if bootstrap is not None and method != "lr":
        raise OptionError('bootstrap= calibrates the likelihood ratio, so it needs method="lr".')
    statistic, p, rescaled = _statistic(statistics, null, alternative)
    title = TITLES[method]
    if estimate.penalty and method == "lr":
        title = f"Penalized {title.lower()}"
    if np.isnan(statistic):
        notes = [why_no_value(estimate, method, null.contrast_matrix)]
    else:
        notes = [*_rescaling_notes(rescaled), *cautions(estimate, terms)]
    df_resid = None if np.isnan(rescaled.df_resid or 0) else rescaled.df_resid
    test = Test(f"{title} of {wording!r}", statistic, null.df, p, df_resid, alternative, " ".join(notes))
    if bootstrap is None:
        return test
    p, how = _simulated(estimate, null, alternative, test, bootstrap, seed)
    return replace(test, p_value=p, note=" ".join([f"The p-value is from a {how}.", *notes]))


def require_one_equation(null: Hypothesis, wording: str, alternative: str) -> None:
    """Refuse a one-sided test of several equations."""
    if alternative != "two-sided" and null.df > 1:
        raise OptionError(f"A one-sided test needs one equation, and {wording[:60]!r} has {null.df}.")


def _statistic(statistics: Statistics, null: Hypothesis, alternative: str) -> tuple[float, float, Rescaling]:
    """The statistic, its p-value, two-sided or one-sided, and its rescaling."""
    if alternative == "two-sided":
        chi2, rescaled = statistics.chi2(null)
        return *rescaled.referred(chi2, null.df), rescaled
    chi2, rescaled, sign = statistics.one_sided(null)
    return *signed(chi2, sign, rescaled.df_resid, alternative), rescaled


def _simulated(
    estimate: FittedModel, null: Hypothesis, alternative: str, test: Test, samples: int, seed: int | None
) -> tuple[float, str]:
    """The parametric bootstrap's p-value of a likelihood-ratio `test`, and the method in words.

    The samples have the family's variance, and so need no rescaling. Data with robust errors don't, and their
    rescaled test is ranked among the samples' by its p-value.
    """
    flip = -1 if alternative == "less" else 1

    def extremeness(fit: FittedModel) -> float:
        statistic, p, _ = _statistic(Statistics(with_model_errors(fit), "lr"), null, alternative)
        return surprise(p) if estimate.is_robust else flip * statistic

    return simulated_p_value(
        restricted(estimate, null.contrast_matrix, null.targets),
        estimate.family,
        lambda refit: extremeness(refit(estimate)),
        surprise(test.p_value) if estimate.is_robust else extremeness(estimate),
        samples,
        seed,
    )


def _rescaling_notes(rescaled: Rescaling) -> Iterator[str]:
    """A sentence on the design effect, if the statistic was rescaled by one."""
    if rescaled.mean != 1:
        order = ", with Rao and Scott's second-order p-value" if rescaled.spread else ""
        yield f"It is rescaled by a design effect of {size_phrase(rescaled.mean)}{order}."


def cautions(estimate: FittedModel, tested: list[ModelTerm]) -> Iterator[str]:
    """A caution if a tested term is contained in an interaction that stays in the model."""
    labels = {term.label for term in tested}
    others = [other for other in model_terms(estimate) if other.label not in labels] if tested else []
    if higher := [repr(other.label) for other in others if any(map(other.contains, tested))]:
        yield (
            f"The model keeps {listing(higher)}, so this concerns only the reference level, or zero, of the other "
            "variables there. anova() tests the term overall."
        )
