"""The likelihood of one parameter, maximized over the others, and the search for where it falls to a bound."""

from contextlib import suppress
from functools import cached_property

import numpy as np

from countfit.errors import ConvergenceError, DataError
from countfit.inference.design_effect import Rescaling, deviation_rescaling, rescaling, with_model_errors
from countfit.inference.hypothesis import picking
from countfit.inference.statistics import scaled_drop
from countfit.model.fitted import FittedModel
from countfit.model.quick_bounds import coefficient_bound, deviation_bound
from countfit.model.refits import continued, restricted, with_deviation
from countfit.model.shortcuts import LikelihoodSurface
from countfit.numerics.reference import critical_value
from countfit.warning import warn

# This many natural steps from the start, a predictor has moved by so much that it has reached any limit.
FAR = 30.0
MOST_DOUBLINGS = 24
# After so many, a step has gone four times as far as Wald's bound.
BEATEN_DOUBLINGS = 2
# A profile is far from quadratic if its bound differs from Wald's by this share.
BENT = 0.2
# The quick bound stands if a full refit there gives a root that is no more than this below the critical value.
CONFIRMED = 1e-4
# A profile has levelled off if a doubled step changes its root by less than the first, and that is over the second.
LEVEL_CHANGE = 1e-7
LEVEL_HEIGHT = 1e-3
# A bound is found to this share of the bracket around it.
BOUND_TOLERANCE = 1e-10
# From a root this near the critical value, interpolation through so many of the nearest gives the last digits.
CLOSE = 1e-5
INTERPOLATED = 4
# A root further than this from the critical value, at the end of the search, shows a jump in the profile.
JUMP = 0.01
# So does a root that rises by more than the first within the second's share of the bracket.
STEEP_RISE = 0.1
STEEP_SHARE = 1e-3


class Profile:
    """The likelihood of coefficient j, maximized over all the others.

    Unless it `explores`, its refits follow one ridge from the estimates, and try no other starts.
    """

    def __init__(
        self, estimate: FittedModel, j: int, surface: LikelihoodSurface | None = None, explores: bool = True
    ) -> None:
        self.explores = explores
        self.estimate = estimate
        self.j = j
        self.surface = surface
        self.name, self.centre, self.error = self._described()
        self._roots: dict[float, float] = {}
        self._fits: dict[float, FittedModel] = {}

    @property
    def natural_step(self) -> float:
        """A change in the coefficient that moves its predictor by about one."""
        estimate = self.estimate
        design = self.estimate.design
        unit = estimate.likelihood.unit if self.j < design.spans[0].stop else 1.0
        sizes = estimate.likelihood.limit.sizes
        return float(unit / (sizes[self.j] * design.scales[self.j]) if not estimate.is_interior else self.error)

    @cached_property
    def rescaling(self) -> Rescaling:
        """What makes the likelihood ratio follow the parameter's standard error."""
        return rescaling(self.estimate, picking(self.estimate, [self.j]))

    def critical_root(self, level: float, alternative: str = "two-sided") -> float:
        """The `root` at which the rescaled test rejects, and so the interval ends."""
        critical = critical_value(level, self.rescaling.df_resid, alternative)
        return float(np.copysign(np.sqrt(self.rescaling.ratio_at(critical**2)), critical))

    def root(self, value: float) -> float:
        """The square root of the likelihood-ratio statistic; infinite where no fit can be found."""
        if value not in self._roots:
            self._roots[value] = np.inf
            with suppress(ConvergenceError, DataError):
                fit = self._holding(value)
                self._roots[value] = np.sqrt(
                    scaled_drop(fit.minus_twice_loglik - self.estimate.minus_twice_loglik, self.estimate.scale)
                )
                if fit.is_interior:
                    self._fits[value] = fit
        return self._roots[value]

    def height(self, value: float) -> float:
        """The `root` for a curve, which needs no estimates at the value and so can stop sooner."""
        if self.surface is None or not np.isfinite(value):
            return self.root(value)
        drop = self.surface.drop(picking(self.estimate, [self.j]), np.array([value]), alone=False)
        return self.root(value) if drop is None else float(np.sqrt(scaled_drop(drop, self.estimate.scale)))

    def bound(self, side: int, critical: float) -> float:
        """The value at which the signed root reaches `critical`, on this side of the estimate."""
        estimate = self.estimate
        if self.j in estimate.aliased or not np.isfinite(critical * estimate.scale):
            return np.nan
        if critical < 0:
            return self.bound(-side, -critical)
        if np.isnan(self.centre) or self.centre == side * np.inf:
            return side * np.inf
        if not critical * estimate.scale:
            return self.centre
        least = estimate.latent.least_log_scale(estimate) if side < 0 and self.j in estimate.constants else None
        if least is not None and (self.centre < least or self.root(least) < critical):
            return -np.inf
        if (end := self._quick_bound(side, critical)) is not None:
            return end
        if estimate.family.multimodal and self.j < estimate.design.size:
            # Other starts take most of a refit's time, and need only show that no higher ridge passes the bound.
            end = self._on_ridge._searched(side, critical)
            if end == side * np.inf or (np.isfinite(end) and self._is_on_highest_ridge(end, critical)):
                return end
        for _ in range(3):
            if not np.isnan(end := self._searched(side, critical)):
                return end
            if not self._fits:
                break
            # The curve jumped, so the fits beyond were on a lower ridge. They now have better starts.
            self._roots = {value: root for value, root in self._roots.items() if root < critical}
            self._fits = {value: fit for value, fit in self._fits.items() if value in self._roots}
        warn(
            f"Refits failed before the profile of {self.name!r} reached its bound, which is NaN. "
            "Use bootstrap(), or a simpler model."
        )
        return np.nan

    def _quick_bound(self, side: int, critical: float) -> float | None:
        """The bound on the ridge through a finite estimate; None if it isn't found, or a higher ridge passes it."""
        estimate = self.estimate
        drop = critical**2 * estimate.scale
        if not np.isfinite(self.centre) or (end := self._bound_without_refits(side, drop)) is None:
            return None
        if estimate.is_interior:
            # A mixture may have a higher ridge, near another maximum or where this one bends.
            bends = abs(abs(end - self.centre) / (critical * self.error) - 1) > BENT
            is_doubtful = estimate.family.multimodal and (
                bends or self.surface is None or self.surface.drop_to_next_maximum < drop
            )
        else:
            # Unless the likelihood is concave, the other estimates may leave their limit on the way to the bound.
            is_doubtful = not (estimate.family.concave or _is_only_separated(estimate))
        return end if not is_doubtful or self.root(end) > critical - CONFIRMED else None

    def _bound_without_refits(self, side: int, drop: float) -> float | None:
        return coefficient_bound(self.estimate, picking(self.estimate, [self.j])[0], side, drop)

    def _is_on_highest_ridge(self, end: float, critical: float) -> bool:
        """Whether a mixture's other starts lead to nothing higher at this bound. They may well end lower."""
        # Far on the way to a step they take hundreds of passes, and only another maximum could be in reach.
        is_near_step = np.isinf(self.centre) and abs(end) > FAR * self.natural_step
        if is_near_step and self.surface and self.surface.drop_to_next_maximum > critical**2 * self.estimate.scale:
            return True
        return self.root(end) > critical - CONFIRMED

    @cached_property
    def _on_ridge(self) -> "Profile":
        return Profile(self.estimate, self.j, explores=False)

    def _described(self) -> tuple[str, float, float]:
        """The parameter's name and estimate, and the standard error that the likelihood implies."""
        estimate = self.estimate
        j = self.j
        error = estimate.errors[j] / np.sqrt(self.rescaling.mean)
        return estimate.names[j], float(estimate.coefficients[j]), float(error)

    def _holding(self, value: float) -> FittedModel:
        """The fit with the parameter held at this value."""
        contrast = picking(self.estimate, [self.j])
        if not self.explores and len(guides := self._guides(value)) == 2:
            return continued(self.estimate, contrast, value, *guides)
        return restricted(self.estimate, contrast, np.array([value]), self._start(value), self.explores)

    def _guides(self, value: float) -> list[FittedModel]:
        """The two fits nearest to this value, if there are so many. They lie on the way from a finite estimate."""
        fits = self._fits
        if self.estimate.is_interior:
            low, high = sorted([value, self.centre])
            fits = {known: fit for known, fit in fits.items() if low < known < high} | {self.centre: self.estimate}
        return [fits[known] for known in sorted(fits, key=lambda known: abs(known - value))[:2]]

    def _start(self, value: float) -> FittedModel:
        """The fit to start from when the parameter is held at this value.

        The nearest fit on the estimate's side follows its ridge; one from further out may be on a lower one.
        """
        low, high = sorted([value, self.centre])
        between = [known for known in self._fits if low < known < high]
        return self._fits[min(between, key=lambda known: abs(known - value))] if between else self.estimate

    def _searched(self, side: int, critical: float) -> float:
        """The bound on this side, found by doubling steps until it is passed.

        It is infinite if the profile levels off.
        """
        natural = self.natural_step
        start = last = self.centre if np.isfinite(self.centre) else 0.0
        step = min(critical * self.error, 4 * natural) if self.error > 0 else natural
        # From an infinite estimate, any finite start may lie beyond the bound.
        heading = side if np.isfinite(self.centre) or self.root(start) < critical else -side
        self._roots.setdefault(self.centre, 0.0)
        for doubling in range(MOST_DOUBLINGS):
            value = start + heading * step * 2**doubling
            if (self.root(value) < critical) != (heading == side):
                if heading == side:
                    return self._between(last, value, critical, start)
                return self._between(value, last, critical, start)
            levelled = abs(self.root(value) - self.root(last)) < LEVEL_CHANGE and self.root(value) > LEVEL_HEIGHT
            if levelled and abs(value - start) > FAR * natural:
                break
            # A mixture that still beats its own fit this far out is heading for a step, along which refits crawl.
            is_beaten = self.estimate.is_interior and self.root(value) == self.root(last) == 0
            if is_beaten and self.estimate.family.multimodal and doubling >= BEATEN_DOUBLINGS:
                break
            last = value
        return heading * np.inf

    def _between(self, inside: float, outside: float, critical: float, start: float) -> float:
        """The bound between a value inside the interval and one outside; NaN if refits fail or the profile jumps."""
        has_edges = bool(self.estimate.likelihood.bounds)
        # The edge of a link's domain is a bound, and worth finding. The place where refits begin to fail isn't.
        for _ in range(33 if has_edges else 8):
            if np.isfinite(self.root(outside)):
                break
            middle = (inside + outside) / 2
            if self.root(middle) < critical:
                inside = middle
            else:
                outside = middle
        if np.isfinite(self.root(outside)):
            return self._crossing(inside, outside, critical, has_edges)
        if has_edges:
            return inside  # the link allows no further value
        return np.copysign(np.inf, outside - start) if abs(inside - start) > FAR * self.natural_step else np.nan

    def _crossing(self, inside: float, outside: float, critical: float, may_jump: bool) -> float:
        """Where the root passes `critical` in a bracket; NaN if it jumps there, unless it `may_jump`.

        Each trial is interpolated from the refits so far, those for other levels too, or else halves the bracket.
        """
        width = abs(outside - inside)
        low, high = sorted([inside, outside])
        for value in sorted((value for value in self._roots if low < value < high), reverse=outside < inside):
            if self.root(value) >= critical:
                outside = value
                break
            inside = value
        least_gap = np.inf
        is_gaining = True
        while abs(outside - inside) > BOUND_TOLERANCE * width and self.root(outside) - self.root(inside) > CLOSE:
            rise = self.root(outside) - self.root(inside)
            if not may_jump and rise > STEEP_RISE and abs(outside - inside) < STEEP_SHARE * width:
                return np.nan
            guess = self._interpolated(critical, outside - inside)
            is_within = (guess - inside) * (outside - guess) >= 0
            if is_within and least_gap < CLOSE:
                return guess
            value = guess if is_within and is_gaining else (inside + outside) / 2
            if value in (inside, outside) and value != guess:
                break
            gap = self.root(value) - critical
            inside, outside = (value, outside) if gap < 0 else (inside, value)
            is_gaining = abs(gap) < least_gap / 2 or value != guess
            least_gap = min(least_gap, abs(gap))
        end = min(inside, outside, key=lambda value: abs(self.root(value) - critical))
        return end if may_jump or abs(self.root(end) - critical) < JUMP else np.nan

    @np.errstate(all="ignore")
    def _interpolated(self, critical: float, side: float) -> float:
        """The value at `critical` of Lagrange's polynomial in the root, through the nearest refits on this side."""
        known = [
            (root - critical, value)
            for value, root in self._roots.items()
            if np.isfinite(value + root) and not (value - self.centre) * side < 0
        ]
        gaps, values = np.array(sorted(known, key=lambda pair: abs(pair[0]))[:INTERPOLATED]).T
        factors = gaps / (gaps - gaps[:, None])
        np.fill_diagonal(factors, 1.0)
        return float(values[0] + (values - values[0]) @ factors.prod(axis=1))


class DeviationProfile(Profile):
    """The profile of a random effect's standard deviation. Those follow the P coefficients in the numbering."""

    @property
    def column(self) -> int:
        return self.j - self.estimate.design.size

    @property
    def natural_step(self) -> float:
        return self.estimate.latent.deviation_step(self.column)

    @cached_property
    def rescaling(self) -> Rescaling:
        return deviation_rescaling(self.estimate, self.column)

    def _described(self) -> tuple[str, float, float]:
        value, error = with_model_errors(self.estimate).random_table(0.95).to_numpy()[self.column, :2]
        return f"sd({list(self.estimate.latent.deviations)[self.column]})", float(value), float(error)

    def _bound_without_refits(self, side: int, drop: float) -> float | None:
        return deviation_bound(self.estimate, self.column, side, drop)

    def _holding(self, value: float) -> FittedModel:
        return with_deviation(self._start(value), self.column, value)

    def _searched(self, side: int, critical: float) -> float:
        """The bound on this side. The lower one is zero if the test doesn't reject that."""
        if side > 0:
            return super()._searched(side, critical)
        return 0.0 if self.root(0.0) < critical else self._between(self.centre, 0.0, critical, self.centre)


def _is_only_separated(estimate: FittedModel) -> bool:
    """Whether only the mean is at a limit. The separated rows have a probability of one, which no fit can better."""
    if estimate.has_latent_effects or estimate.family.multimodal:
        return False
    return bool(np.isfinite(estimate.coefficients[estimate.design.spans[0].stop :]).all())


def profile_of(estimate: FittedModel, j: int, surface: LikelihoodSurface | None) -> Profile:
    return (Profile if j < estimate.design.size else DeviationProfile)(estimate, j, surface)
