"""The `moderated` correction in the count families whose responses are fitted one by one.

It is that of `together.py`, for any family with one dispersion parameter, which a `dispersion=` offset holds. Each
response is fitted at a typical dispersion, for the trend; at that trend, for its scale; and at the dispersion that
gives the variance that its shrunken scale does.
"""

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from countfit.design.rows import Block
from countfit.errors import CountfitError
from countfit.families import Eta, Family, Outcome
from countfit.families.residuals import pearson_residuals
from countfit.families.truncated import Truncated, Wrapper
from countfit.model.fitted import FittedModel
from countfit.model.many.moderated.dispersions import AT_LIMIT, FEWEST_RESPONSES, moderated_note, with_moderated_df
from countfit.model.many.moderated.empirical_bayes import shrink
from countfit.model.many.responses import Responses
from countfit.model.many.results import Result
from countfit.model.options import Options
from countfit.notes import Note
from countfit.numerics.types import Array
from countfit.progress import tracked

# The options that leave the errors to the family's one dispersion.
PLAIN = frozenset({"family", "link", "zero_link", "exposure", "offset", "freq", "information", "method", "encoding"})
# So many responses give the typical dispersion, and so many quantiles of a response's means stand for them all.
TYPICAL_RESPONSES = 25
QUANTILES = (np.arange(4) + 0.5) / 4
# The search for a log dispersion: its range, its longest step, the step of its derivative, and where it stops.
LARGEST_LOG_DISPERSION = 12.0
LONGEST_STEP = 1.5
DIFFERENCE = 1e-3
VARIANCE_TOLERANCE = 1e-4
MOST_STEPS = 12


class PearsonScales(NamedTuple):
    """Each response's Pearson `scale` on `df`, with the log of its mean count and the quantiles of its `log_means`."""

    scale: Array
    df: Array
    covariate: Array
    log_means: Array


@dataclass(frozen=True, eq=False)
class HeldDispersions:
    """Each response's shrunken log dispersion, with its `df`. Both are NaN for one that can't be fitted."""

    models: Responses
    log_dispersions: Array
    df: Array
    note: Note

    def batches(self) -> tuple[()]:
        return ()

    def fit(self, model: int) -> FittedModel:
        """The whole fit of one response at its shrunken dispersion."""
        if np.isnan(self.log_dispersions[model]):
            return self.models.fit(model)
        estimate = self.models.fit(model, _held(self.models.options, self.log_dispersions[model]))
        return replace(estimate, correct=partial(with_moderated_df, float(self.df[model]), self.note))

    def results(self) -> dict[int, Result]:
        """The results, by model, of the responses that can be fitted, with their dispersions as users know them."""
        results = {}
        for model in tracked(np.flatnonzero(~np.isnan(self.log_dispersions)).tolist(), len(self.df), "Fitting"):
            with suppress(CountfitError):
                estimate = self.fit(model)
                parameters = estimate.family.parameters([self.log_dispersions[model]])
                result = Result.of(estimate)
                numbers = result.numbers | {name: value for name, (value, _) in parameters.items()}
                results[model] = replace(result, numbers=numbers)
        return results


@np.errstate(all="ignore")
def moderate_alone(models: Responses) -> HeldDispersions | None:
    """The shrunken dispersions; None if the correction doesn't apply."""
    options = models.options
    family = options.checked_family()
    count = len(models.keys)
    is_plain = options.correct and options.given.keys() <= PLAIN and family.link.name == "log"
    if not (is_plain and family.support == "counts" and len(family.extra) == 1 and count >= FEWEST_RESPONSES):
        return None
    if (typical := _typical_log_dispersion(models)) is None:
        return None
    counts = family.base if isinstance(family, Wrapper) else family
    start = np.full(count, typical)
    raw = _pearson_scales(models, counts, start)
    if np.count_nonzero(raw.df > 0) < FEWEST_RESPONSES:
        return None
    trend = _log_dispersions(counts, raw, start, shrink(*raw[:3]).trend)
    raw = _pearson_scales(models, counts, trend)
    scale, _, prior_df = shrink(*raw[:3])
    note = moderated_note("dispersion", prior_df[raw.df > 0])
    return HeldDispersions(models, _log_dispersions(counts, raw, trend, scale), raw.df + prior_df, note)


def _held(options: Options, log_dispersion: float) -> Options:
    return replace(options, dispersion=f"~ 0 + offset({log_dispersion:.6f})")


def _typical_log_dispersion(models: Responses) -> float | None:
    """The median of the finite estimates of some responses; None if the model has random effects."""
    found = []
    for model in np.linspace(0, len(models.keys) - 1, TYPICAL_RESPONSES).astype(int).tolist():
        with suppress(CountfitError):
            estimate = models.fit(model, replace(models.options, correct=False))
            if estimate.has_latent_effects:
                return None
            found += [value for value in estimate.coefficients[estimate.constants] if np.isfinite(value)]
    return float(np.median(found)) if found else 0.0


def _pearson_scales(models: Responses, counts: Family, log_dispersions: Array) -> PearsonScales:
    """The scales of all the responses at these dispersions. One that can't be fitted has NaN, on no df."""
    count = len(log_dispersions)
    found = PearsonScales(
        np.full(count, np.nan), np.zeros(count), np.full(count, np.nan), np.zeros((count, len(QUANTILES)))
    )
    for model in tracked(np.flatnonzero(~np.isnan(log_dispersions)).tolist(), count, "Estimating dispersions"):
        with suppress(CountfitError):
            estimate = models.fit(model, replace(_held(models.options, log_dispersions[model]), correct=False))
            y, squares, log_means, copies = estimate.collect(partial(_by_row, estimate.family))
            if not (used := copies > 0).any():
                continue
            # Only the coefficients that these rows determine take their degrees of freedom.
            df = copies.sum() - np.linalg.matrix_rank(estimate.fold(partial(_gram, estimate.family)), hermitian=True)
            found.covariate[model] = np.log(y @ copies / copies.sum())
            found.log_means[model] = np.quantile(log_means[used], QUANTILES)
            if df > 0 and np.isfinite(total := squares[used] @ copies[used]):
                # A large count raises its own fitted variance, as in `RawScales.alpha_at`.
                alpha = _quadratic_share(counts, found.covariate[model], log_dispersions[model])
                found.scale[model] = total / df * (1 + alpha * (1 - df / copies.sum()))
                found.df[model] = df
    return found


def _quadratic_share(counts: Family, log_mean: float, log_dispersion: float) -> float:
    """The coefficient of mu^2 in the variance near this mean: the negative binomial's alpha, and 0 for NB1."""
    means = np.exp(log_mean) * np.array([1.0, 2.0])
    variances = np.asarray(counts.variance(Outcome(np.zeros(2)), [np.log(means), np.full(2, log_dispersion)]))
    return max(float(np.diff(variances / means)[0] / means[0]), 0.0)


def _by_row(family: Family, block: Block, eta: Eta) -> Array:
    """(4, m): the count, its squared Pearson residual, the count part's log mean, and how many times it counts.

    With a zero part only the positive counts tell about the dispersion, and a row that is fitted exactly never does.
    """
    obs = block.outcome
    counts = family.base if isinstance(family, Wrapper) else family
    own = eta[: len(counts.parts)]
    given = Truncated(family.name, counts) if isinstance(family, Wrapper) else family
    mu = counts.mu(obs, own)
    used = (obs.y >= given.smallest_count) & (mu > AT_LIMIT)
    columns = (obs.y, pearson_residuals(given, obs, own) ** 2, np.log(mu), obs.copies * used)
    return np.array(np.broadcast_arrays(*columns))


def _gram(family: Family, block: Block, eta: Eta) -> Array:
    """X'X of the count part, over the rows that tell about the dispersion."""
    return block.matrices[0].cross(block.matrices[0], _by_row(family, block, eta)[-1])


def _log_dispersions(counts: Family, raw: PearsonScales, start: Array, scale: Array) -> Array:
    """The log dispersions at which each response's variance is `scale` times what it is at `start`.

    A variance that the family can't reach, such as one below the Poisson's, leaves the parameter far towards that end.
    """

    def log_variance(models: Array, log_dispersions: Array) -> Array:
        log_means = raw.log_means[models].ravel()
        eta = [log_means, np.repeat(log_dispersions, len(QUANTILES))]
        variances = counts.variance(Outcome(np.zeros(len(log_means))), eta)
        return np.log(variances).reshape(len(models), -1).mean(axis=1)

    found = np.where(np.isfinite(scale), start, np.nan)
    active = np.flatnonzero(~np.isnan(found))
    targets = np.zeros(len(found))
    targets[active] = log_variance(active, found[active]) + np.log(scale[active])
    for _ in range(MOST_STEPS):
        here = log_variance(active, found[active])
        slopes = (log_variance(active, found[active] + DIFFERENCE) - here) / DIFFERENCE
        steps = np.clip(np.nan_to_num((targets[active] - here) / slopes), -LONGEST_STEP, LONGEST_STEP)
        found[active] = np.clip(found[active] + steps, -LARGEST_LOG_DISPERSION, LARGEST_LOG_DISPERSION)
        if not len(active := active[np.abs(steps * slopes) > VARIANCE_TOLERANCE]):
            break
    return found
