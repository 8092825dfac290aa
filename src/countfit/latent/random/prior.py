"""The distribution of the standardized effects u: normal with variance one, and independent but within an `ar1` series.

There, neighbours that are g steps apart have the correlation a = rho^g, and the precision P is tridiagonal. Each pair
of neighbours adds a^2 / (1 - a^2) to both their diagonal entries, -a / (1 - a^2) between them, and -log(1 - a^2) to
the log-determinant.

The solver's parameter is an angle whose cosine is rho, so a rho of 1 or -1 is an ordinary maximum, and needs no
constraint. The angle is multiplied by the root of the usual gap, so that its size doesn't depend on the unit of time.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from countfit.latent.random.groupings import Neighbour, SeriesGrouping
from countfit.latent.random.structure import Structure
from countfit.latent.random.tolerances import BOUNDARY_ANGLE, GREATEST_CORRELATION, PRECISION_ROUNDING
from countfit.numerics.recurrence import recurrence
from countfit.numerics.types import Array


class LinkTerms(NamedTuple):
    """What each pair of neighbours adds to the precision and its log-determinant, or a derivative of that."""

    diagonal: Array
    between: Array
    log_determinant: Array


@dataclass(frozen=True, eq=False)
class Autoregression:
    """One `ar1` term at one `angle`. `place` is that of its effects, and `own` and `link` those of its two `Cells`."""

    series: SeriesGrouping
    angle: float
    place: slice
    own: int
    link: int

    @property
    def rho(self) -> float:
        return float(np.cos(self._radians))

    @property
    def rho_slope(self) -> float:
        """The derivative of rho in the angle."""
        return float(-np.sin(self._radians) / np.sqrt(self.series.usual_gap))

    @property
    def usual_correlation(self) -> float:
        """The size of the correlation of neighbours at the usual gap."""
        return float(GREATEST_CORRELATION * abs(self.rho) ** self.series.usual_gap)

    @property
    def is_on_boundary(self) -> bool:
        """Whether rho is 1 or -1."""
        return bool(abs(np.sin(self._radians)) * np.sqrt(self.series.usual_gap) < BOUNDARY_ANGLE)

    @cached_property
    def correlations(self) -> Array:
        """The correlation of each level with the next."""
        return self.series.by_link(self._by_gap[0])

    @cached_property
    def terms(self) -> LinkTerms:
        a = self._by_gap[0]
        rest = 1 - a * a
        return self._by_link(a * a / rest, -a / rest, -np.log(rest))

    @cached_property
    def slopes(self) -> LinkTerms:
        """The derivatives of `terms` in the angle."""
        return self._by_link(*(first * self._by_gap[1] for first, _ in self._in_correlation))

    @cached_property
    def curvatures(self) -> LinkTerms:
        """The second derivatives of `terms` in the angle."""
        _, slope, curvature = self._by_gap
        return self._by_link(*(first * curvature + second * slope**2 for first, second in self._in_correlation))

    def times(self, terms: LinkTerms, u: Array) -> Array:
        """The product of the matrix that these terms add up to with this term's part of u."""
        own = u[self.place]
        product = np.zeros(len(own))
        product[:-1] = terms.diagonal * own[:-1] + terms.between * own[1:]
        product[1:] += terms.diagonal * own[1:] + terms.between * own[:-1]
        return product

    def traces(self, terms: LinkTerms, cells: list[Array]) -> Array:
        """Each pair's part of the trace of that matrix times the one on these cells."""
        diagonal = cells[self.own][0, 0]
        return np.asarray(terms.diagonal * (diagonal[:-1] + diagonal[1:]) + 2 * terms.between * cells[self.link][0, 0])

    def add_to(self, cells: list[Array], terms: LinkTerms) -> None:
        """Replace this term's two arrays in the list by their sums with that matrix."""
        diagonal = cells[self.own].copy()
        diagonal[0, 0, :-1] += terms.diagonal
        diagonal[0, 0, 1:] += terms.diagonal
        cells[self.own] = diagonal
        cells[self.link] = cells[self.link] + terms.between

    def gradient_by_link(self, terms: LinkTerms, covariance: list[Array], u: Array, adjoint: Array) -> Array:
        """Each pair's part of a derivative of Laplace's approximation in the angle, given that of the `terms`."""
        own = u[self.place]
        moved = own + 2 * adjoint[self.place]
        squares = own * moved
        quadratic = terms.diagonal * (squares[:-1] + squares[1:])
        quadratic += terms.between * (own[:-1] * moved[1:] + own[1:] * moved[:-1])
        return np.asarray((terms.log_determinant - quadratic - self.traces(terms, covariance)) / 2)

    def interpolation(self, before: Neighbour, after: Neighbour) -> tuple[Array, Array, Array]:
        """The weights of its two neighbours in the mean of an effect at any time, and the variance that they leave."""
        first, second = (
            np.where(side.gap > 0, self._greatest(side.gap) * self._power(side.gap), side.gap == 0)
            for side in (before, after)
        )
        both = 1 - (first * second) ** 2
        first_rest = 1 - first * first
        second_rest = 1 - second * second
        return first * second_rest / both, second * first_rest / both, first_rest * second_rest / both

    @property
    def _radians(self) -> float:
        return float(self.angle / np.sqrt(self.series.usual_gap))

    def _greatest(self, gaps: Array) -> Array:
        """The correlations over these gaps at a rho of one. They fall as a power, and so only relabel rho."""
        return np.asarray(GREATEST_CORRELATION ** np.maximum(gaps / self.series.usual_gap, 1))

    def _power(self, exponents: Array) -> Array:
        """Rho to these powers, any negative one being taken as 0. It keeps its digits where rho is very near one."""
        exponents = np.maximum(exponents, 0)
        rho = self.rho
        logarithm = np.log(abs(rho)) if abs(rho) < 0.5 else np.log1p(-(np.sin(self._radians) ** 2)) / 2
        return np.asarray(np.where(exponents % 2, np.sign(rho), 1.0) * np.exp(logarithm * exponents))

    @cached_property
    def _by_gap(self) -> tuple[Array, Array, Array]:
        """The correlation over each distinct gap, with its two derivatives in the angle."""
        gaps = self.series.distinct_gaps[0]
        first = gaps * self._power(gaps - 1)
        second = gaps * (gaps - 1.0) * self._power(gaps - 2)
        curvature = second * self.rho_slope**2 - first * self.rho / self.series.usual_gap
        scale = self._greatest(gaps) * (gaps > 0)
        return scale * self._power(gaps), scale * first * self.rho_slope, scale * curvature

    @property
    def _in_correlation(self) -> list[tuple[Array, Array]]:
        """The first and second derivatives of each of the `terms` in the correlation, by distinct gap."""
        a = self._by_gap[0]
        square = a * a
        rest = 1 - square
        return [
            (2 * a / rest**2, (2 + 6 * square) / rest**3),
            (-(1 + square) / rest**2, -2 * a * (3 + square) / rest**3),
            (2 * a / rest, 2 * (1 + square) / rest**2),
        ]

    def _by_link(self, *by_gap: Array) -> LinkTerms:
        return LinkTerms(*map(self.series.by_link, by_gap))


@dataclass(frozen=True, eq=False)
class EffectsPrior:
    """The distribution of all the standardized effects, with an angle for each `ar1` term."""

    structure: Structure
    angles: Array

    @classmethod
    def independent(cls, structure: Structure) -> "EffectsPrior":
        return cls(structure, np.array([angle_of(series, 0.0) for series in structure.series.values()]))

    @cached_property
    def autoregressions(self) -> list[Autoregression]:
        structure = self.structure
        # The pairs of neighbours are the last of the `Cells`.
        return [
            Autoregression(series, float(self.angles[j]), structure.places[f], f, j - len(self.angles))
            for j, (f, series) in enumerate(structure.series.items())
        ]

    @cached_property
    def log_determinant(self) -> float:
        return sum(float(each.terms.log_determinant.sum()) for each in self.autoregressions)

    @property
    def rounding(self) -> float:
        """The least gain in the marginal likelihood that can be told from rounding error, where a rho is 1 or -1."""
        on_boundary = (each for each in self.autoregressions if each.is_on_boundary)
        return PRECISION_ROUNDING * sum(float(each.terms.diagonal.sum()) for each in on_boundary)

    def times(self, u: Array) -> Array:
        """The product P u."""
        product = u.copy() if self.autoregressions else u
        for each in self.autoregressions:
            product[each.place] += each.times(each.terms, u)
        return product

    def quadratic(self, u: Array) -> float:
        """The quadratic form u' P u, as a sum of squared innovations, which loses no digits."""
        innovations = u.copy() if self.autoregressions else u
        for each in self.autoregressions:
            own = innovations[each.place]
            own[1:] = (own[1:] - each.correlations * own[:-1]) * np.sqrt(1 + each.terms.diagonal)
        return float(np.dot(innovations, innovations))

    def added_to(self, cells: list[Array]) -> list[Array]:
        """The matrix on these cells, plus P - I."""
        total = list(cells)
        for each in self.autoregressions:
            each.add_to(total, each.terms)
        return total

    def effective_levels(self, covariance: list[Array]) -> Array:
        """(R,): the degrees of freedom that each column's effects take, if they have this conditional covariance."""
        own = covariance[: len(self.structure.groupings)]
        effective = np.concatenate([(1 - cells.diagonal()).sum(axis=0) for cells in own])
        for each in self.autoregressions:
            effective[self.structure.spans[each.own]] -= each.traces(each.terms, covariance).sum()
        return effective

    def draw(self, rng: np.random.Generator) -> Array:
        u = rng.standard_normal(self.structure.size)
        for each in self.autoregressions:
            innovations = u[each.place]
            innovations[1:] /= np.sqrt(1 + each.terms.diagonal)
            u[each.place] = recurrence(each.correlations, innovations)
        return u


def angle_of(series: SeriesGrouping, correlation: float) -> float:
    """The angle at which neighbours at the usual gap have a correlation of this size, and rho has its sign."""
    rho = np.copysign(abs(correlation) ** (1 / series.usual_gap), correlation)
    return float(np.arccos(rho) * np.sqrt(series.usual_gap))
