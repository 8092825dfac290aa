"""Fit candidates in turn. One that fails doesn't stop the rest."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from countfit.analysis.boundary_score import gains_nothing
from countfit.analysis.candidates import Candidate, has_slow_fits
from countfit.checking.completed import completed
from countfit.checking.dispersion import for_likelihood
from countfit.checking.terms import totals
from countfit.errors import CountfitError
from countfit.model.fitted import FittedModel
from countfit.model.fitting import fit_model
from countfit.model.options import Options
from countfit.progress import tracked

# Rows times coefficients, from which a search for inflation that isn't there takes seconds.
LONG_SEARCH = 50_000
# A number of zeros is far off by so many of a Poisson count's standard deviations.
FAR_OFF = 2.0


@dataclass(frozen=True)
class CandidateFits:
    """What became of each candidate, by name: its fit, its error, or why it was skipped."""

    estimates: dict[str, FittedModel]
    failures: dict[str, CountfitError]
    skipped: dict[str, str]


def fit_candidates(
    candidates: Sequence[Candidate], baseline: FittedModel, data: Any, options: Options, is_sample: bool = False
) -> CandidateFits:
    """The candidates fitted to the same data as `baseline`. The estimates come in the candidates' order.

    Where the data are a sample, only the likelihoods are used.
    """
    estimates: dict[str, FittedModel] = {}
    failures = {}
    skipped = {}
    is_slow = has_slow_fits(baseline) or baseline.rows.count * baseline.design.size > LONG_SEARCH
    for candidate in tracked(
        sorted(candidates, key=lambda c: c.is_optional), len(candidates), "Fitting the candidates"
    ):
        if candidate.is_optional and is_slow and not _zero_part_helps([baseline, *estimates.values()]):
            skipped[candidate.name] = "no other zero part improves on the models without one"
            continue
        try:
            own = for_likelihood(candidate.options(options)) if is_sample else candidate.options(options)
            simpler = {baseline.family.name: baseline} | estimates if candidate.is_screened else {}
            if equal := next((name for name in simpler if gains_nothing(candidate.formula, own, simpler[name])), None):
                skipped[candidate.name] = f"a score test on all the rows shows no gain over {equal}"
            else:
                estimates[candidate.name] = fit_model(candidate.formula, data, own)
        except CountfitError as error:
            failures[candidate.name] = error
    return CandidateFits({c.name: estimates[c.name] for c in candidates if c.name in estimates}, failures, skipped)


def _zero_part_helps(estimates: Iterable[FittedModel]) -> bool:
    """Whether the fit with the lowest AIC has a zero part, or expects a number of zeros that is far off."""
    best = min((each for each in estimates if each.aic is not None), key=lambda each: each.aic or 0.0)
    if best.family.has_zero_part:
        return True
    found = totals(completed(best))
    return bool(abs(found.zeros - found.expected_zeros) > FAR_OFF * np.sqrt(max(found.expected_zeros, 1.0)))
