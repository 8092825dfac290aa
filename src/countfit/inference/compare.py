"""Fits side by side, each tested against the one before it where it nests that."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pandas as pd

from countfit.families.scale_parameter import with_scale_parameter
from countfit.inference.calibration import Refit, require_refits, simulated_p_value, surprise
from countfit.inference.design_effect import Rescaling, is_rescaled, likelihood_df, rescaling, typical_design_effect
from countfit.inference.hypothesis import Hypothesis
from countfit.inference.labels import row_labels
from countfit.inference.nesting import Nesting, Sketch, constraints, nesting, sketches
from countfit.inference.result import referred
from countfit.inference.smooths import WOOD, added_df, added_terms_test
from countfit.inference.statistics import Statistics, scaled_drop
from countfit.model.fitted import FittedModel
from countfit.model.fitting import fit_model
from countfit.model.refits import comparable_with
from countfit.model.sandwich_score import sandwich_of
from countfit.model.scale_parameter import scale_parameter
from countfit.model.smooths.freedom import given_smoothness
from countfit.numerals import UpperBound, p_phrase, size_phrase

DEFAULT_SAMPLES = 199


class NestedTest(NamedTuple):
    """The test of one fit against the one before it. `test` says how the p-value was found, or why there is none."""

    statistic: float = np.nan
    df: float = np.nan
    p_value: float = np.nan
    test: str = ""


class Ratio(NamedTuple):
    """A likelihood ratio after its `rescaling`, and the `remark` that follows the name of its test."""

    chi2: float
    df: float
    rescaling: Rescaling
    remark: str


def compare(
    estimates: list[FittedModel], names: Sequence[str] | None = None, bootstrap: int | None = None, seed: int | None = 0
) -> pd.DataFrame:
    """The table of fits, with each one's statistics and its test against the one before it.

    `bootstrap` is the number of samples for every test: None for only those that need it, and 0 for none.
    """
    labels = row_labels(estimates, names)
    if bootstrap is not None and bootstrap != 0:
        require_refits(bootstrap)
    if any(estimate.family.has_scale_parameter for estimate in estimates):
        estimates = [_with_scale_parameter(estimate) for estimate in estimates]
    estimates = [given_smoothness(estimate) for estimate in estimates]
    given = estimates
    found = sketches([comparable_with(estimate, estimates) for estimate in estimates], "compare()")
    estimates = [sketch.estimate for sketch in found]
    nestings = [nesting(smaller, larger) for smaller, larger in pairwise(found)]
    tests = [NestedTest()]
    for at, (nested, (smaller, larger)) in enumerate(zip(nestings, pairwise(found), strict=True)):
        if nested is None:
            tests.append(NestedTest(test=_why_not_nested(smaller, larger)))
            continue
        # As in an analysis of deviance, the scale is that of the fullest model that nests this one.
        last = next((j for j in range(at + 1, len(nestings)) if nestings[j] is None), len(nestings))
        fullest = estimates[last] if _same_scale_rule(estimates[at + 1 : last + 1]) else larger.estimate
        tests.append(_nested_test(smaller, larger, fullest, nested, bootstrap, seed))
    columns = {
        "loglik": np.array([estimate.loglik for estimate in estimates], dtype=float),
        "parameters": np.array([estimate.parameter_count for estimate in estimates]),
    }
    for name in ("aic", "bic", "deviance", "pearson_chi2", "df_resid"):
        columns[name] = np.array([getattr(estimate, name) for estimate in estimates], dtype=float)
    if any(estimate.latent.working_variance for estimate in estimates):
        columns["qic"] = np.array([estimate.latent.qic(estimate) for estimate in estimates], dtype=float)
    for name in ("deviance", "pearson_chi2"):
        columns[name] *= [scale_parameter(estimate) for estimate in estimates]
    columns |= zip(NestedTest._fields, map(np.array, zip(*tests, strict=True)), strict=True)
    notes = ["; ".join(_notes(estimate, own, estimates)) for estimate, own in zip(estimates, given, strict=True)]
    index = pd.Index(labels, name="model")
    return pd.DataFrame(columns | ({"note": notes} if any(notes) else {}), index, copy=False)


def _with_scale_parameter(estimate: FittedModel) -> FittedModel:
    """The fit with any free scale at its maximum likelihood, as a mixed model has it."""
    options = estimate.options
    family = with_scale_parameter(estimate.family)
    if family is estimate.family or options.absorbed or options.scale is not None:
        return estimate
    return fit_model(estimate.formula, estimate.trained.data, replace(options, family=family, link=None, power=None))


def _nested_test(
    before: Sketch, after: Sketch, fullest: FittedModel, nested: Nesting, bootstrap: int | None, seed: int | None
) -> NestedTest:
    """The test between two nested fits, or why there is none.

    It follows the larger fit's errors where those aren't the likelihood's, and otherwise has the scale of `fullest`.
    """
    smaller = before.estimate
    larger = after.estimate
    if smaller.shrinkage is not None or larger.shrinkage is not None:
        return NestedTest(test="none: the estimates are shrunk")
    if _has_smooths(smaller, larger) and larger.latent.groupings:
        return _test_beside_random_effects(before, after)
    df = _added_df(before, after)
    if df <= 0:
        return NestedTest(df=0, test="none: the same model")
    if reason := _why_no_test(smaller, larger):
        return NestedTest(df=df, test=f"none: {reason}")
    if _has_gee(smaller, larger):
        return _wald_test(before, after)
    ratio = _rescaled_ratio(before, after, fullest, df)
    if np.isnan(ratio.rescaling.mean):
        return NestedTest(df=df, test="none: the larger fit has no standard error for what it adds")
    if bootstrap or nested.on_boundary > 1 or nested.unidentified:
        return _bootstrap_test(smaller, larger, ratio, DEFAULT_SAMPLES if bootstrap is None else bootstrap, seed)
    return _asymptotic_test(ratio, is_on_boundary=bool(nested.on_boundary))


def _test_beside_random_effects(before: Sketch, after: Sketch) -> NestedTest:
    """Wood's test of the added terms. With smooths, a mixed fit's likelihood is at its effects, and no ratio holds."""
    larger = after.estimate
    if nesting(after, before) is not None:
        return NestedTest(df=0, test="none: the same model")
    adds_terms = _differ_in_terms_alone(before.estimate, larger) and _offsets(before.estimate) == _offsets(larger)
    if not (adds_terms and larger.design.smooths and (test := added_terms_test(larger, constraints(before, after)))):
        return NestedTest(test="none: a smooth's likelihood is at the random effects; use test() on the larger fit")
    return NestedTest(test.statistic, test.df or 0, test.p_value, WOOD)


def _added_df(before: Sketch, after: Sketch) -> float:
    smaller = before.estimate
    larger = after.estimate
    if not _has_smooths(smaller, larger):
        return round(larger.parameter_count - smaller.parameter_count)
    is_same_model = nesting(after, before) is not None
    return 0 if is_same_model else added_df(smaller, larger)


def _why_no_test(smaller: FittedModel, larger: FittedModel) -> str | None:
    """Why two different, nested fits have no test, if they have none."""
    if any(note.code == "incidental" for each in (smaller, larger) for note in each.adjustments):
        return 'the fits are bias-corrected; use test(method="lr") on the larger'
    if smaller.options.penalty or larger.options.penalty:
        return 'the penalties differ; use test(method="lr") on the larger fit'
    adds_terms = _differ_in_terms_alone(smaller, larger)
    if _has_gee(smaller, larger):
        has_wald_test = adds_terms and larger.options.clusters and _offsets(smaller) == _offsets(larger)
        return None if has_wald_test else "a GEE has no likelihood; use test() on the larger fit"
    if adds_terms and smaller.options.is_robust and not larger.options.is_robust:
        return "give the larger fit the smaller's cov= or cluster="
    return None


def _has_smooths(smaller: FittedModel, larger: FittedModel) -> bool:
    return bool(smaller.design.smooths or larger.design.smooths)


def _has_gee(smaller: FittedModel, larger: FittedModel) -> bool:
    return bool(smaller.latent.working_variance or larger.latent.working_variance)


def _offsets(estimate: FittedModel) -> tuple[object, object]:
    spec = estimate.design.spec
    return spec.offsets, spec.inputs.get("exposure")


def _rescaled_ratio(before: Sketch, after: Sketch, fullest: FittedModel, df: float) -> Ratio:
    """The likelihood ratio, rescaled by the larger fit's errors where it tests terms and those errors call for it."""
    smaller = before.estimate
    larger = after.estimate
    adds_terms = _differ_in_terms_alone(smaller, larger)
    if adds_terms and (is_rescaled(larger) or larger.df.own is not None):
        scale = larger.scale
        rescaled = _rescaling(before, after, df)
        remark = f", rescaled by a design effect of {size_phrase(rescaled.mean)}"
    else:
        scale = fullest.scale
        rescaled = Rescaling(likelihood_df(fullest))
        remark = "" if adds_terms else _ignored_errors(smaller, larger)
    return Ratio(rescaled.of_ratio(_likelihood_ratio(smaller, larger, scale)), df, rescaled, remark)


def _ignored_errors(smaller: FittedModel, larger: FittedModel) -> str:
    """The remark on a test of the variance, which trusts the likelihood whatever the fits' errors."""
    if larger.options.is_survey:
        return ", which ignores the survey's design"
    if smaller.options.is_robust or larger.options.is_robust:
        return ", which ignores cov= and cluster="
    return ""


def _asymptotic_test(ratio: Ratio, is_on_boundary: bool) -> NestedTest:
    """The ratio referred to chi-square or F. With a parameter on its boundary, that is an even mixture of two."""
    statistic, p = ratio.rescaling.referred(ratio.chi2, ratio.df)
    name = "LR chi-square" if ratio.rescaling.df_resid is None else "F"
    if is_on_boundary:
        p_on_one_fewer = ratio.rescaling.referred(ratio.chi2, ratio.df - 1)[1] if ratio.df > 1 else 0.0
        p = (p + p_on_one_fewer) / 2
        name += ", boundary-corrected"
    return NestedTest(statistic, ratio.df, p, name + ratio.remark)


def _bootstrap_test(
    smaller: FittedModel, larger: FittedModel, ratio: Ratio, samples: int, seed: int | None
) -> NestedTest:
    """The ratio referred to those of samples from the smaller fit."""
    statistic, p = ratio.rescaling.referred(ratio.chi2, ratio.df)
    if not samples:
        return NestedTest(statistic, ratio.df, test="none: it needs the bootstrap")
    robust_p = p if larger.is_robust and ratio.rescaling.mean != 1 else None
    p, how = _simulated(smaller, larger, robust_p, samples, seed)
    if isinstance(p, UpperBound):
        # The column of p-values holds plain numbers, and can't show that this one is a bound.
        how = f"{how}: {p_phrase(p)}"
    return NestedTest(statistic, ratio.df, p, how + ratio.remark)


def _wald_test(before: Sketch, after: Sketch) -> NestedTest:
    """The test of the terms that the larger fit adds, where a GEE leaves no likelihoods to compare."""
    contrast_matrix = constraints(before, after)
    null = Hypothesis(contrast_matrix, np.zeros(len(contrast_matrix)))
    chi2, rescaled = Statistics(after.estimate, "wald").chi2(null)
    statistic, p = rescaled.referred(chi2, null.df)
    return NestedTest(statistic, null.df, p, "Wald chi-square" if rescaled.df_resid is None else "Wald F")


def _differ_in_terms_alone(smaller: FittedModel, larger: FittedModel) -> bool:
    """Whether the larger fit adds no dispersion, zero part or random effect. A test of those judges the variance."""
    return (
        smaller.family.signature == larger.family.signature
        and smaller.latent.variance_components == larger.latent.variance_components
    )


def _rescaling(before: Sketch, after: Sketch, df: float) -> Rescaling:
    """The rescaling for the `df` parameters that the larger fit adds, by its errors."""
    larger = after.estimate
    contrast_matrix = constraints(before, after)
    if len(contrast_matrix) == df or (larger.design.smooths and len(contrast_matrix)):
        return rescaling(larger, contrast_matrix)
    # Absorbed effects have no errors. Among independent rows they vary as the coefficients do.
    if (sandwich := sandwich_of(larger)) and sandwich.keys:
        return Rescaling(None, np.nan)
    return Rescaling(larger.df.usual, typical_design_effect(larger))


def _simulated(
    smaller: FittedModel, larger: FittedModel, robust_p: float | None, samples: int, seed: int | None
) -> tuple[float, str]:
    """The parametric bootstrap's p-value, and the method in words.

    A test that was rescaled for robust errors is ranked among the samples' plain ones by its p-value, `robust_p`.
    """
    df = round(larger.parameter_count - smaller.parameter_count)

    def of_sample(refit: Refit) -> float:
        ratio = _likelihood_ratio(refit(smaller), refit(larger))
        return ratio if robust_p is None else surprise(referred(ratio, df, likelihood_df(larger))[1])

    observed = _likelihood_ratio(smaller, larger) if robust_p is None else surprise(robust_p)
    return simulated_p_value(smaller, larger.family, of_sample, observed, samples, seed)


def _likelihood_ratio(smaller: FittedModel, larger: FittedModel, scale: float | None = None) -> float:
    """The likelihood-ratio statistic, by default at the larger fit's scale. It leaves out the smooths' penalties."""
    drop = smaller.minus_twice_loglik - larger.minus_twice_loglik
    if _has_smooths(smaller, larger):
        # The larger fit may have chosen a smoother curve, and so a lower likelihood.
        drop = max(drop + 2 * (smaller.optimum.penalty - larger.optimum.penalty), 0.0)
    return scaled_drop(drop, larger.scale if scale is None else scale)


def _same_scale_rule(estimates: list[FittedModel]) -> bool:
    return len({estimate.options.scale_rule(estimate.family) for estimate in estimates}) == 1


def _is_marginal(estimate: FittedModel) -> bool:
    return bool(estimate.latent.groupings) and not estimate.design.smooths


def _why_not_nested(before: Sketch, after: Sketch) -> str:
    return "none: not nested" if nesting(after, before) is None else "none: give the smaller model first"


def _notes(estimate: FittedModel, given: FittedModel, estimates: list[FittedModel]) -> Iterator[str]:
    """The cautions for one row of the table. `estimate` is the `given` fit, or its refit for the comparison."""
    if estimate is not given:
        yield "refitted with the other mixed fits' quadrature"
    if estimate.latent.groupings and estimate.design.smooths and any(map(_is_marginal, estimates)):
        yield "its likelihood is at the random effects, so its AIC can't be set against a mixed fit's without smooths"
    if estimate.family.is_continuous and any(not other.family.is_continuous for other in estimates):
        yield "a density among probabilities, so its loglik, AIC and BIC are only roughly comparable"
    if estimate.latent.working_variance:
        yield f"a GEE ({estimate.options.correlation}), whose QIC is comparable within its family"
    elif estimate.loglik is None:
        yield "no likelihood, so no AIC or BIC; use F tests, or a full family such as negbin"
    if estimate.options.penalty:
        yield "at the penalized estimates"
