"""Profile likelihoods: their curves, and the intervals that they give."""

import warnings
from collections.abc import Sequence
from contextlib import suppress

import numpy as np
import pandas as pd

from countfit.arguments import require_whole
from countfit.errors import ConvergenceError, CountfitWarning, DataError, OptionError, require_choice
from countfit.inference.hypothesis import picking
from countfit.inference.names import Lexicon
from countfit.inference.statistics import require_likelihood, scaled_drop
from countfit.inference.surface import Surface
from countfit.model.estimate import Estimate
from countfit.model.mixed.components import components
from countfit.model.mixed.estimate import MixedEstimate
from countfit.model.wald import labels, wald_table
from countfit.numerics.reference import ALTERNATIVES, critical_value
from countfit.numerics.types import Array
from countfit.progress import tracked

# This many natural steps from the start, a predictor has moved by so much that it has reached any limit.
FAR = 30.0
MOST_DOUBLINGS = 24
# A profile is far from quadratic if its bound differs from Wald's by this share.
BENT = 0.2


class Profile:
    """The likelihood of coefficient j, maximized over all the others."""

    def __init__(self, estimate: Estimate, j: int, surface: Surface | None = None) -> None:
        self.estimate, self.j, self.surface = estimate, j, surface
        self.name, self.centre, self.error = self._described()
        self._roots: dict[float, float] = {}
        self._fits: dict[float, Estimate] = {}

    @property
    def natural_step(self) -> float:
        """A change in the coefficient that moves its predictor by about one."""
        estimate, design = self.estimate, self.estimate.design
        unit = estimate.likelihood.unit if self.j < design.spans[0].stop else 1.0
        sizes = estimate.likelihood.limit.sizes
        return float(unit / (sizes[self.j] * design.scales[self.j]) if not estimate.is_interior else self.error)

    def root(self, value: float) -> float:
        """The square root of the likelihood-ratio statistic; infinite where no fit can be found."""
        if value not in self._roots:
            self._roots[value] = np.inf
            with suppress(ConvergenceError, DataError):
                fit = self._holding(value)
                self._roots[value] = np.sqrt(scaled_drop(fit.misfit - self.estimate.misfit, self.estimate.scale))
                self._fits |= {value: fit} if fit.is_interior else {}
        return self._roots[value]

    def bound(self, side: int, critical: float) -> float:
        """Where the signed root reaches `critical`, on this side of the estimate."""
        estimate = self.estimate
        if self.j in estimate.aliased or not np.isfinite(critical * estimate.scale):
            return np.nan
        if critical < 0:
            return self.bound(-side, -critical)
        if np.isnan(self.centre) or self.centre == side * np.inf:
            return side * np.inf
        if not critical * estimate.scale:
            return self.centre
        drop = critical**2 * estimate.scale
        if self.surface and (end := self.surface.bound(picking(estimate, [self.j])[0], side, drop)) is not None:
            # That followed one ridge. A mixture may have a higher one, near another maximum or where this bends.
            bends = abs(abs(end - self.centre) / (critical * self.error) - 1) > BENT
            doubtful = estimate.family.pilots() and (bends or self.surface.gap_to_rival < drop)
            if not doubtful or self.root(end) > critical - 1e-4:
                return end
        for _ in range(3):
            if not np.isnan(end := self._searched(side, critical)):
                return end
            # The curve jumped, so the fits beyond were on a lower ridge. They now have better starts.
            self._roots = {value: root for value, root in self._roots.items() if root < critical}
            self._fits = {value: fit for value, fit in self._fits.items() if value in self._roots}
        warnings.warn(
            f"Refits failed before the profile of {self.name!r} reached its bound, which is NaN. "
            "Use bootstrap(), or a simpler model.",
            CountfitWarning,
            stacklevel=2,
        )
        return np.nan

    def _described(self) -> tuple[str, float, float]:
        estimate, j = self.estimate, self.j
        return estimate.names[j], float(estimate.coefficients[j]), float(estimate.errors[j])

    def _holding(self, value: float) -> Estimate:
        return self.estimate.restricted(picking(self.estimate, [self.j]), np.array([value]), self._start(value))

    def _start(self, value: float) -> Estimate:
        """The nearest fit on the estimate's side follows its ridge; one from further out may be on a lower one."""
        low, high = sorted([value, self.centre])
        between = [known for known in self._fits if low < known < high]
        return self._fits[min(between, key=lambda known: abs(known - value))] if between else self.estimate

    def _searched(self, side: int, critical: float) -> float:
        natural = self.natural_step
        start = last = self.centre if np.isfinite(self.centre) else 0.0
        step = min(critical * self.error, 4 * natural) if self.error > 0 else natural
        # From an infinite estimate, any finite start may lie beyond the bound.
        heading = side if np.isfinite(self.centre) or self.root(start) < critical else -side
        self._roots.setdefault(self.centre, 0.0)
        for doubling in range(MOST_DOUBLINGS):
            value = start + heading * step * 2**doubling
            if (self.root(value) < critical) != (heading == side):
                inside, outside = (last, value) if heading == side else (value, last)
                return self._between(inside, outside, critical, start)
            levelled = abs(self.root(value) - self.root(last)) < 1e-7 and self.root(value) > 1e-3
            if levelled and abs(value - start) > FAR * natural:
                break
            last = value
        return heading * np.inf

    def _between(self, inside: float, outside: float, critical: float, start: float) -> float:
        from scipy.optimize import brentq

        tolerance, has_edges = 1e-10 * abs(outside - inside), bool(self.estimate.likelihood.edges)
        # The edge of a link's domain is a bound, and worth finding. The place where refits begin to fail isn't.
        for _ in range(33 if has_edges else 8):
            if np.isfinite(self.root(outside)):
                break
            middle = (inside + outside) / 2
            inside, outside = (middle, outside) if self.root(middle) < critical else (inside, middle)
        if np.isfinite(self.root(outside)):
            end = brentq(lambda value: min(self.root(value), 1e6) - critical, inside, outside, xtol=tolerance)
            if has_edges or abs(self.root(end) - critical) < 0.01:
                return end
        elif has_edges:
            return inside  # the link allows no further value
        elif abs(inside - start) > FAR * self.natural_step:
            return np.copysign(np.inf, outside - start)
        return np.nan


class DeviationProfile(Profile):
    """Of a random effect's standard deviation. Those follow the P coefficients in the numbering."""

    estimate: MixedEstimate

    @property
    def column(self) -> int:
        return self.j - self.estimate.design.size

    @property
    def natural_step(self) -> float:
        return float(0.25 * np.hypot.reduce(self.estimate.structure.to_user[self.column], initial=0.0))

    def _described(self) -> tuple[str, float, float]:
        value, error = components(self.estimate, 0.95).to_numpy()[self.column, :2]
        return f"sd({self.estimate.structure.names[self.column]})", float(value), float(error)

    def _holding(self, value: float) -> Estimate:
        near = self._start(value)
        assert isinstance(near, MixedEstimate)
        return near.with_deviation(self.column, value)

    def _searched(self, side: int, critical: float) -> float:
        if side > 0:
            return super()._searched(side, critical)
        return 0.0 if self.root(0.0) < critical else self._between(self.centre, 0.0, critical, self.centre)


def profile_of(estimate: Estimate, j: int, surface: Surface | None) -> Profile:
    return (Profile if j < estimate.design.size else DeviationProfile)(estimate, j, surface)


def profile_bounds(
    estimate: Estimate, positions: Sequence[int], level: float, alternative: str = "two-sided"
) -> tuple[Array, Array]:
    """The lower and the upper ends for these of the P coefficients."""
    require_likelihood(estimate, "A profile interval")
    require_choice("alternative", alternative, ALTERNATIVES)
    critical, surface = critical_value(level, estimate.df, alternative), Surface.of(estimate)
    unbounded, ends = {"less": -1, "greater": 1}.get(alternative), []
    for j in tracked(positions, len(positions), "Profiling"):
        profile = profile_of(estimate, j, surface)
        beyond = np.nan if j in estimate.aliased else np.inf
        ends.append([side * beyond if side == unbounded else profile.bound(side, critical) for side in (-1, 1)])
    low, high = np.array(ends).reshape(-1, 2).T
    return low, high


def confint(estimate: Estimate, names: str | Sequence[str] | None, level: float, method: str) -> pd.DataFrame:
    """For coefficients, dispersion parameters and random deviations. Wald intervals for those two use logs."""
    require_choice("method", method, ("profile", "wald"))
    lexicon = _parameters(estimate)
    wanted = list(lexicon.meanings) if names is None else names if isinstance(names, list | tuple) else [names]
    chosen = [lexicon.find(name) for name in wanted]
    positions = sorted({j for _, j in chosen})
    table = wald_table(estimate.coefficients, estimate.errors, labels(estimate.names), estimate.df, level)
    wald = table.to_numpy()[:, [0, 4, 5]]
    if isinstance(estimate, MixedEstimate):
        wald = np.vstack([wald, components(estimate, level).to_numpy()[:, [0, 2, 3]]])
    ends = np.array(profile_bounds(estimate, positions, level)).T if method == "profile" else wald[positions, 1:]
    rows = []
    for name, j in chosen:
        centre, *bounds = as_shown(estimate, name, j, [wald[j, 0], *ends[positions.index(j)]])
        rows.append([centre, *(bounds[::-1] if _is_reversed(estimate, name, j) else bounds)])
    return pd.DataFrame(rows, labels([name for name, _ in chosen]), ["estimate", "conf_low", "conf_high"])


def profile_curve(
    estimate: Estimate, name: str, values: Sequence[float] | None = None, level: float = 0.999, points: int = 41
) -> pd.DataFrame:
    """A row for each value of a coefficient, or of a parameter such as alpha; by default, across the `level` interval.

    `statistic` is the likelihood-ratio chi-square of that value, `signed_root` its root with the sign of
    value - estimate, and `loglik` the profile log-likelihood (penalized, if the fit is; NaN for a quasi family).
    """
    require_likelihood(estimate, "A profile")
    name, j = _parameters(estimate).find(name)
    if j in estimate.aliased:
        raise OptionError(f"{name!r} is aliased, so it has no profile. Take the redundant term out.")
    profile = profile_of(estimate, j, Surface.of(estimate))
    if values is None:
        grid = _grid(profile, critical_value(level, estimate.df), require_whole("points", points, 2))
        grid = grid[::-1] if _is_reversed(estimate, name, j) else grid
        shown = as_shown(estimate, name, j, grid)
    else:
        shown, grid = _given_values(estimate, name, j, values)
    roots = np.array([profile.root(value) for value in tracked(grid.tolist(), len(grid), "Profiling")])
    centre = as_shown(estimate, name, j, [profile.centre])[0]
    top = np.nan if estimate.loglik is None else estimate.loglik + estimate.trained.optimum.penalty
    columns = {
        "loglik": top - roots**2 / 2 * (1.0 if estimate.family.free_scale else estimate.scale),
        "statistic": roots**2,
        "signed_root": np.where(shown < centre, -roots, roots),
    }
    return pd.DataFrame(columns, pd.Index(shown, name=name))


@np.errstate(all="ignore")
def as_shown(estimate: Estimate, name: str, j: int, values: Sequence[float] | Array) -> Array:
    """Values of coefficient j as those of the parameter `name`, if it is a constant dispersion predictor."""
    if j not in estimate.constants:
        return np.array(values, dtype=float)
    constants = [
        np.where(np.equal(estimate.constants, j), v, estimate.coefficients[estimate.constants]) for v in values
    ]
    return np.array([estimate.family.parameters(list(each))[name][0] for each in constants], dtype=float)


def dispersion_positions(estimate: Estimate) -> dict[str, int]:
    """The constant predictor behind each of theta, alpha and the like."""
    names, constants = list(estimate.parameters), estimate.constants
    if not constants:
        return {}
    names = [name for name in names if name in estimate.family.parameters([0.0] * len(constants))]
    return dict(zip(names, constants if len(constants) == len(names) else constants[:1] * len(names), strict=True))


def _parameters(estimate: Estimate) -> Lexicon[tuple[str, int]]:
    positions = {estimate.names[j]: j for j in estimate.shown.tolist()}
    meanings = {name: (name, j) for name, j in positions.items()}
    for name, j in dispersion_positions(estimate).items():
        meanings.setdefault(name, (name, j))
    if isinstance(estimate, MixedEstimate):
        for j, name in enumerate(estimate.structure.names, estimate.design.size):
            meanings.setdefault(f"sd({name})", (f"sd({name})", j))
    return Lexicon(meanings)


def _is_reversed(estimate: Estimate, name: str, j: int) -> bool:
    at_zero, at_one = as_shown(estimate, name, j, [0.0, 1.0])
    return bool(at_one < at_zero)


def _grid(profile: Profile, critical: float, points: int) -> Array:
    low, high = (profile.bound(side, critical) for side in (-1, 1))
    finite = [value for value in (low, profile.centre, high) if np.isfinite(value)] or [0.0]
    reach = max(2 * np.ptp(finite), 6 * profile.natural_step)
    grid = np.linspace(
        low if np.isfinite(low) else finite[0] - reach, high if np.isfinite(high) else finite[-1] + reach, points
    )
    if np.isfinite(profile.centre) and points > 2:
        grid[1 + np.abs(grid[1:-1] - profile.centre).argmin()] = profile.centre
    return grid


@np.errstate(all="ignore")
def _given_values(estimate: Estimate, name: str, j: int, values: Sequence[float]) -> tuple[Array, Array]:
    """As the user gave them, and as values of coefficient j."""
    shown = pd.to_numeric(np.ravel(values), errors="coerce").astype(float)
    grid = shown
    if j in estimate.constants:
        grid = np.log(shown) * (-1 if _is_reversed(estimate, name, j) else 1)
    if j >= estimate.design.size and (grid < 0).any():
        raise OptionError(f"{name!r} is a standard deviation, so its values can't be negative.")
    if not (np.isfinite(grid).all() and np.allclose(as_shown(estimate, name, j, grid), shown)):
        raise OptionError(f"The values of {name!r} must be finite numbers{', above 0' * (j in estimate.constants)}.")
    return shown, grid
