"""The contract between a likelihood and everything else."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import ClassVar, TypeAlias

import numpy as np

from countfit.errors import OptionError, require_choice
from countfit.families.links import LINKS, Link
from countfit.families.outcome import Outcome, product
from countfit.notes import Note
from countfit.numerics import jets
from countfit.numerics.jets import Jet
from countfit.numerics.types import Array, PerRow

# The K linear predictors. One that is the same in every row is a single number.
Eta: TypeAlias = Sequence[PerRow]
# Rows that a family refuses: their mask, what is wrong with them, and the remedy.
Refusal: TypeAlias = tuple[Array, str, str]


def at_rows(obs: Outcome, eta: Eta, rows: Array) -> tuple[Outcome, Eta]:
    return obs.take(rows), [value[rows] if np.ndim(value) else value for value in eta]


@dataclass(frozen=True)
class Part:
    """One linear predictor.

    `role` says which formula it takes: "mean", "zero", or "dispersion" for a further parameter, which is
    constant unless the fit has a `dispersion=` formula. `prefix` starts its coefficients' names, and
    `ratio` is what exp(coefficient) is called, where that has a meaning. A summary puts `title` above
    the part's table, and `reading` below it.
    """

    role: str
    link: Link
    prefix: str = ""
    title: str = ""
    ratio: str | None = None
    mean_range: tuple[float, float] = (-np.inf, np.inf)
    reading: str = ""

    @cached_property
    def domain(self) -> tuple[float, float]:
        return self.link.domain(*self.mean_range)

    @cached_property
    def bounded(self) -> bool:
        return bool(self.edges)

    @cached_property
    def edges(self) -> list[tuple[int, float]]:
        """The finite ends of the domain, each with its side: -1 for the lower."""
        return [(side, edge) for side, edge in zip((-1, 1), self.domain, strict=True) if abs(edge) < np.inf]


@dataclass(frozen=True)
class Margin:
    """A combination of a row's predictors that may run off to infinity.

    `contrast` measures it, and `move` is the change in the predictors that shifts it alone. Both map a
    predictor to its multiplier. It has no effect on rows outside `matters`.
    """

    contrast: dict[int, PerRow]
    move: dict[int, PerRow]
    matters: PerRow = True


class Family:
    """A per-row log-likelihood in K linear predictors.

    A subclass must give `loglik`. Everything else has a default, or an error that says what is missing.
    """

    name = "custom"
    label = ""  # in prose
    links: ClassVar[tuple[str, ...]] = ("log", "identity", "sqrt", "inverse")  # the first is the default
    mean_range: ClassVar[tuple[float, float]] = (0.0, np.inf)
    # Names of further parameters, each estimated on the log scale as eta[1], eta[2], ...
    extra: tuple[str, ...] = ()
    # The highest order of derivative that `jet` gives.
    analytic_order = 0
    response: ClassVar[str] = "count"  # or "proportion", "real", "category"
    variance_formula = ""
    # Added to the message of a fit that fails.
    advice = ""
    quasi = False
    # Whether the variance has a free multiplier, as the gaussian's does.
    free_scale: ClassVar[bool] = False
    has_deviance = False
    # Whether every stationary point is the maximum.
    concave = False
    categories: tuple[object, ...] = ()
    most_categories = 50
    smallest_count = 0
    # Whether a response that isn't a whole count is accepted, with a note.
    takes_fractions = False
    has_caveats = False
    # Whether a formula without `|` repeats the count terms in the zero part.
    repeats_terms = False
    # Whether the likelihood of a zero is free of the count part.
    zeros_skip_counts = False
    # Whether its counts can vary less than Poisson ones, and whether it is seldom the right model.
    can_underdisperse = False
    is_unusual = False

    def __init__(self, link: str | None = None) -> None:
        link = self.links[0] if link is None else link
        require_choice(f"For the {self.name} family, link", link, self.links)
        self.link = LINKS[link]

    @cached_property
    def parts(self) -> tuple[Part, ...]:
        ratio = "ratio of means" if self.link.name == "log" else None
        further = [Part("dispersion", LINKS["log"], f"{name}:", f"log({name})") for name in self.extra]
        return (Part("mean", self.link, ratio=ratio, mean_range=self.mean_range), *further)

    @property
    def title(self) -> str:
        label = self.label or self.name
        return f"{label[:1].upper()}{label[1:]} regression"

    @property
    def has_zero_part(self) -> bool:
        return any(part.role == "zero" for part in self.parts)

    @property
    def can_absorb(self) -> bool:
        """Whether the likelihood is concave in the first predictor, which is unbounded, and is the only mean."""
        return self.concave and len(self.parts) == 1 and not self.parts[0].bounded and self.response != "category"

    def with_categories(self, categories: Sequence[object]) -> "Family":
        """This family for a response with these levels."""
        return self

    def mu(self, obs: Outcome, eta: Eta) -> PerRow:
        """The inverse link of the first predictor, times the exposure."""
        return product(self.link.inverse(eta[0])[0], obs.exposure)

    # The likelihood

    def loglik(self, obs: Outcome, eta: Eta) -> Array:
        """The log-probability of each row, with all constants and without weights."""
        raise OptionError(f"The {self.name} family must define loglik(self, obs, eta).")

    def jet(self, obs: Outcome, eta: Eta, order: int) -> Jet:
        """`loglik` with its derivatives in eta, to `order`, which is at most `analytic_order`.

        The value may omit terms that are free of eta and vanish at y = 0. It is per trial.
        """
        return {(): self.loglik(obs, eta)}

    def derivatives(self, obs: Outcome, eta: Eta, order: int) -> Jet:
        """`jet` to any order; the orders that it doesn't give come from differences."""
        if order <= self.analytic_order:
            return self.jet(obs, eta, order)
        steps = [
            1e-3 * (np.abs(value) + 1e-100 if part.link.has_units else 1.0)
            for part, value in zip(self.parts, eta, strict=True)
        ]
        return jets.differenced(partial(self.derivatives, obs, order=order - 1), eta, steps)

    def expected(self, obs: Outcome, eta: Eta) -> Jet:
        """The expectation of the second derivatives."""
        raise self.lacks("the expected information")

    def fisher(self, obs: Outcome, eta: Eta) -> Jet:
        """`expected`, even in the entries where that follows a convention and keeps an observed value."""
        return self.expected(obs, eta)

    def expected_held(self, obs: Outcome, eta: Eta) -> Jet:
        """`expected` with any dispersion parameter held, whose entries can cost far more than the others."""
        return self.without_dispersion(self.expected(obs, eta))

    def without_dispersion(self, jet: Jet) -> Jet:
        return {key: value for key, value in jet.items() if all(self.parts[k].role != "dispersion" for k in key)}

    def row_loglik(self, obs: Outcome, eta: Eta, scale: float) -> Array:
        """Each row's term of the reported log-likelihood, prior weight included."""
        return product(self.loglik(obs, eta), obs.weight)

    def likelihood_scale(self, deviance: float, rows: float, weight: float) -> float:
        """The `scale` at which `row_loglik` is reported."""
        return 1.0

    def deviance(self, obs: Outcome, eta: Eta) -> Array:
        """Each row's deviance, before `obs.precision` multiplies it."""
        raise self.lacks("a deviance")

    # The distribution

    def mean(self, obs: Outcome, eta: Eta) -> Jet:
        """The mean of the whole distribution, with its first derivatives."""
        return jets.of_one([product(value, obs.exposure) for value in self.link.inverse(eta[0], 1)])

    @property
    def mean_is_linked(self) -> bool:
        """Whether the mean is simply `mu`, so that its intervals can be made on the link scale."""
        return type(self).mean is Family.mean

    def observed(self, obs: Outcome) -> Array:
        """The response, in the shape of the mean."""
        return obs.y

    def variance(self, obs: Outcome, eta: Eta) -> PerRow:
        """The variance at a scale and a precision of one."""
        raise self.lacks("a variance")

    def probabilities(self, obs: Outcome, eta: Eta) -> Iterator[Array]:
        """The probability of 0, 1, 2 and so on in every row: counts, successes or levels."""
        raise self.lacks("probabilities of single values, as it is continuous")

    def tail(self, obs: Outcome, eta: Eta, upper: bool = False, scale: float = 1.0) -> Array:
        """P(Y <= y), or P(Y > y) if `upper`."""
        raise self.lacks("a distribution function")

    def sample(self, obs: Outcome, eta: Eta, rng: np.random.Generator, scale: float = 1.0) -> Array:
        """A random `y` for each row."""
        raise self.lacks("a way to simulate")

    def parameters(self, constants: Sequence[float]) -> dict[str, tuple[float, float]]:
        """Each further parameter as users know it, with its derivative in the predictor that it comes from.

        `constants` holds the "dispersion" predictors, in order.
        """
        return {name: (np.exp(value),) * 2 for name, value in zip(self.extra, constants, strict=True)}

    # Fitting

    def refusals(self, y: Array) -> Iterator[Refusal]:
        return iter(())

    def boundary(self, k: int, side: int) -> str | None:
        """What it means if predictor k is infinite, on this side, in every row; None if that is separation."""
        return None

    def caveats(self, obs: Outcome, eta: Eta) -> list[Note]:
        """What must be said about these rows at the estimates, where `has_caveats`."""
        return []

    def start(self, obs: Outcome) -> list[float]:
        """A constant for each predictor, from which Newton's method sets out."""
        level = obs.average(obs.y)
        if not level > 0:
            level = obs.average(np.abs(obs.y)) or 0.5
        if obs.exposure is not None:
            level /= obs.average(obs.exposure)
        return [float(self.link(level)), *[0.0] * (len(self.parts) - 1)]

    def starting_models(self) -> list["Family"]:
        """Easier likelihoods in the same predictors, whose maxima are further starts."""
        return []

    def typical_information(self, obs: Outcome) -> float:
        """The size of one row's log-likelihood, against which small changes in it are judged."""
        return 1.0

    def margins(self, obs: Outcome, eta: Eta | None = None) -> list[Margin]:
        """K combinations of the predictors, each of which can reach a limit without the others."""
        return [Margin({k: 1.0}, {k: 1.0}) for k in range(len(self.parts))]

    def at_limit(self, eta: Eta, drift: Eta) -> list[PerRow]:
        """The predictors after they have moved without end at the rates `drift`."""
        moved = []
        for part, value, rate in zip(self.parts, eta, drift, strict=True):
            for side, far in zip((-1, 1), part.link.far, strict=True):
                gone = np.asarray(side * rate > 0)
                if far is not None and gone.any():
                    value = np.where(gone, far, value)[()]
            moved.append(value)
        return moved

    def lacks(self, what: str) -> OptionError:
        return OptionError(f"The {self.name} family doesn't define {what}.")
