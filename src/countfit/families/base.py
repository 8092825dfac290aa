"""The contract between a likelihood and everything else."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import ClassVar, Literal, NamedTuple, TypeAlias, get_args

import numpy as np

from countfit.errors import OptionError, require_choice
from countfit.families import trial_sums
from countfit.families.links import LINKS, Link
from countfit.families.outcome import Outcome, product
from countfit.families.summation import LogProbability, Summation
from countfit.notes import Note
from countfit.numerics import jets
from countfit.numerics.jets import Jet
from countfit.numerics.types import Array, PerRow

# The K linear predictors. One that is the same in every row is a single number.
Eta: TypeAlias = Sequence[PerRow]
# Rows that a family refuses: their mask, what is wrong with them, and the remedy.
Refusal: TypeAlias = tuple[Array, str, str]
# The values that a response can take: whole numbers from zero, successes out of trials, positive numbers, those
# with a mass at zero, any number, or unordered categories.
Support: TypeAlias = Literal["counts", "trials", "positive", "semicontinuous", "real", "nominal"]

# The step of five-point differences in a predictor. Their error is about its fourth power, and so near rounding's.
DIFFERENCE_STEP = 1e-3
# Keeps a relative step from being zero where the predictor is.
LEAST_PREDICTOR = 1e-100
_RATIOS_OF_CHANCES = {"logit": "odds ratio", "log": "risk ratio", "cloglog": "hazard ratio"}


def at_rows(obs: Outcome, eta: Eta, rows: Array) -> tuple[Outcome, Eta]:
    """Return the outcome and the predictors of these rows."""
    return obs.take(rows), [value[rows] if np.ndim(value) else value for value in eta]


@dataclass(frozen=True)
class Part:
    """One linear predictor.

    `role` says which formula it takes: "mean", "zero", or "dispersion" for a further parameter, which is
    constant unless the fit has a `dispersion=` formula. `prefix` starts its coefficients' names, and
    `ratio` is what exp(coefficient) is called, where that has a meaning. A summary puts `title` above
    the part's table, and `reading` below it. Unless it `takes_formula`, it is constant in any fit.
    """

    role: str
    link: Link
    prefix: str = ""
    title: str = ""
    ratio: str | None = None
    mean_range: tuple[float, float] = (-np.inf, np.inf)
    reading: str = ""
    takes_formula: bool = True

    @cached_property
    def domain(self) -> tuple[float, float]:
        """The range of the predictor that gives a valid mean."""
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


class SpecialCase(NamedTuple):
    """A family that is related to another, and by role the constant predictors at which the two are the same."""

    family: "Family"
    at: dict[str, float]


class Family:
    """The base class of a response distribution: a log-likelihood for each row, in one or more linear predictors.

    A subclass gives `loglik`, and declares the attributes below. Derivatives are found by differences. A method
    such as `deviance`, `tail` or `sample` is used if it is defined, and a result that needs a missing one raises an
    `OptionError` that names it. For counts, subclass `CountFamily`. `cf.check_family` tests a new family.

    Parameters
    ----------
    link : str, optional
        One of `links`. The default is the first.

    Attributes
    ----------
    name : str
        What summaries, messages and model files call the family.
    support : {"counts", "trials", "positive", "semicontinuous", "real", "nominal"}
        The values that the response can take. If none is declared, it is "trials" where `mean_range` is (0, 1),
        and otherwise "real". With "trials", the variance, tails, draws and information are summed from `loglik`.
    extra : tuple of str
        The names of further positive parameters. Their logarithms are `eta[1]`, `eta[2]` and so on.
    links : tuple of str
        The links allowed, with the default first.
    mean_range : tuple of float
        The range of the mean.
    analytic_order : int
        The highest order of derivative that `jet` gives.

    Examples
    --------
    >>> import numpy as np
    >>> import countfit as cf
    >>> class Exponential(cf.Family):
    ...     name = "exponential"
    ...     support = "positive"
    ...
    ...     def loglik(self, obs, eta):
    ...         mu = self.mu(obs, eta)
    ...         return -np.log(mu) - obs.y / mu
    >>> fit = cf.fit("y ~ 1", {"y": [0.5, 1.5, 4.0]}, Exponential)
    >>> print(np.exp(fit.coef["Intercept"]).round(3))
    2.0
    """

    name = "custom"
    label = ""  # in prose
    support: ClassVar[Support] = "real"
    links: tuple[str, ...] = ("log", "identity", "sqrt", "inverse")
    mean_range: tuple[float, float] = (0.0, np.inf)
    extra: tuple[str, ...] = ()
    analytic_order = 0
    variance_formula = ""
    # Added to the message of a fit that fails.
    advice = ""
    quasi = False
    # Whether the variance has a free multiplier, as the gaussian's does.
    free_scale: ClassVar[bool] = False
    # Whether that multiplier is instead the last parameter of the likelihood, as it is beside random effects.
    has_scale_parameter = False
    # Whether the mean fixes the whole distribution, and totals of rows stay in the family: Poisson and binomial.
    is_mean_only = False
    # Whether every stationary point is the maximum.
    concave = False
    categories: tuple[object, ...] = ()
    most_categories = 50
    smallest_count = 0
    # Whether a response that isn't a whole count is accepted, with a note.
    takes_fractions = False
    # Whether it needs whole numbers of successes, and rows of more than one trial.
    needs_trials = False
    # Whether it takes counts that are known only to lie in a range.
    has_ranges = False
    # Whether the probabilities of the positive counts are known to follow a smooth curve, without heaps. Such a
    # family must give its `variance` in closed form.
    is_smooth = False
    has_caveats = False
    # Whether a formula without `|` repeats the count terms in the zero part.
    repeats_terms = False
    # Whether the likelihood of a zero is free of the count part.
    zeros_skip_counts = False
    # Whether its counts can vary less than Poisson ones, and whether it is seldom the right model.
    can_underdisperse = False
    is_unusual = False

    def __init_subclass__(cls) -> None:
        """Check the support that a subclass declares, or give it the default."""
        is_declared = any("support" in vars(parent) for parent in cls.__mro__ if parent is not Family)
        if not is_declared and tuple(cls.mean_range) == (0, 1):
            cls.support = "trials"
        require_choice(f"The support of {cls.__name__}", cls.support, get_args(Support))

    def __init__(self, link: str | None = None) -> None:
        link = self.links[0] if link is None else link
        require_choice(f"For the {self.name} family, link", link, self.links)
        self.link = LINKS[link]

    @cached_property
    def parts(self) -> tuple[Part, ...]:
        """The parameters, each with its role and link, in the order of `eta`."""
        if self.support == "trials":
            ratio = _RATIOS_OF_CHANCES.get(self.link.name)
        else:
            ratio = "ratio of means" if self.link.name == "log" else None
        further = [Part("dispersion", LINKS["log"], f"{name}:", f"log({name})") for name in self.extra]
        return (Part("mean", self.link, ratio=ratio, mean_range=self.mean_range), *further)

    def defines(self, method: str) -> bool:
        """Return whether the family has its own form of this method of `Family`."""
        return getattr(type(self), method) is not getattr(Family, method)

    @property
    def has_deviance(self) -> bool:
        """Whether the family defines `deviance`."""
        return self.defines("deviance")

    @property
    def is_continuous(self) -> bool:
        """Whether the response has a density, perhaps beside a mass at zero."""
        return self.support in ("positive", "semicontinuous", "real")

    @property
    def full_name(self) -> str:
        """The family in a sentence: its `label`, or failing that its `name`."""
        return self.label or self.name

    @property
    def title(self) -> str:
        """The heading of a summary."""
        return f"{self.full_name[:1].upper()}{self.full_name[1:]} regression"

    @property
    def has_zero_part(self) -> bool:
        """Whether a predictor models the probability of a zero."""
        return any(part.role == "zero" for part in self.parts)

    @property
    def can_absorb(self) -> bool:
        """Whether the likelihood is concave in the first predictor, which is unbounded, and is the only mean."""
        return self.concave and len(self.parts) == 1 and not self.parts[0].bounded and self.support != "nominal"

    @property
    def of_counts(self) -> "Family":
        """The form of the family for a response without ranges."""
        return self

    def with_categories(self, categories: Sequence[object]) -> "Family":
        """Return this family for a response with these levels."""
        return self

    def mu(self, obs: Outcome, eta: Eta) -> PerRow:
        """Return the inverse link of the first predictor, times the exposure."""
        return product(self.link.inverse(eta[0])[0], obs.exposure)

    # The likelihood

    def loglik(self, obs: Outcome, eta: Eta) -> Array:
        """Return the log-probability of each whole row, with all constants. Only weights and freq multiply it."""
        raise OptionError(f"The {self.name} family must define loglik(self, obs, eta).")

    def jet(self, obs: Outcome, eta: Eta, order: int) -> Jet:
        """Return `loglik` with its derivatives in eta, to `order`, which is at most `analytic_order`.

        The value may omit terms that are free of eta and vanish at y = 0. With trials, all are per trial.
        """
        if self.support != "trials":
            return {(): self.loglik(obs, eta)}
        return {(): self._loglik_of_trials(obs, eta) / obs.size}

    def derivatives(self, obs: Outcome, eta: Eta, order: int) -> Jet:
        """Return `jet` to any order. The orders that it doesn't give come from differences."""
        if order <= self.analytic_order:
            return self.jet(obs, eta, order)
        return jets.differenced(partial(self.derivatives, obs, order=order - 1), eta, self.difference_steps(eta))

    def difference_steps(self, eta: Eta) -> list[PerRow]:
        """Return each predictor's step for numerical derivatives, which is relative if the predictor has units."""
        return [
            DIFFERENCE_STEP * (np.abs(value) + LEAST_PREDICTOR if part.link.has_units else 1.0)
            for part, value in zip(self.parts, eta, strict=True)
        ]

    def expected(self, obs: Outcome, eta: Eta) -> Jet:
        """Return the expectation of the second derivatives in `jet`."""

        def squared_scores(at: Outcome) -> Jet:
            return jets.outer(jets.slopes(self.derivatives(at, eta, 1)), -obs.size)

        chances = self._chances_of_successes(obs, eta, "the expected information")
        return trial_sums.expectations(chances, obs, squared_scores)

    def fisher(self, obs: Outcome, eta: Eta) -> Jet:
        """Return `expected`, even in the entries where that follows a convention and keeps an observed value."""
        return self.expected(obs, eta)

    def expected_held(self, obs: Outcome, eta: Eta) -> Jet:
        """Return `expected` with any dispersion parameter held, whose entries can cost far more than the others."""
        return self.without_dispersion(self.expected(obs, eta))

    def without_dispersion(self, jet: Jet) -> Jet:
        """Return the entries of a jet that involve no dispersion parameter."""
        return {key: value for key, value in jet.items() if all(self.parts[k].role != "dispersion" for k in key)}

    def row_loglik(self, obs: Outcome, eta: Eta, scale: float) -> Array:
        """Return each row's term of the reported log-likelihood, prior weight included."""
        loglik = self._loglik_of_trials(obs, eta) if self.support == "trials" else self.loglik(obs, eta)
        return product(loglik, obs.weight)

    def likelihood_scale(self, deviance: float, rows: float, weight: float) -> float:
        """Return the `scale` at which `row_loglik` is reported."""
        return 1.0

    def perfect_fit(self, obs: Outcome, log_scale: PerRow, order: int) -> list[PerRow]:
        """Return `row_loglik` at a mean of y, up to a constant, with its derivatives in the logarithm of a free scale.

        A family that defines this has its log-likelihood reported at the scale that maximizes it.
        """
        raise self.lacks("the likelihood of a perfect fit")

    def prediction_deviance(self, obs: Outcome, eta: Eta) -> Array:
        """Return the deviance by which predictions are scored; NaN if there is none."""
        return self.deviance(obs, eta) if self.has_deviance else np.full(len(obs.y), np.nan)

    def deviance(self, obs: Outcome, eta: Eta) -> Array:
        """Return each row's deviance, before its prior weight and its trials multiply it."""
        raise self.lacks("a deviance")

    # The distribution

    def mean(self, obs: Outcome, eta: Eta) -> Jet:
        """Return the mean of the whole distribution, with its first derivatives."""
        return jets.of_one([product(value, obs.exposure) for value in self.link.inverse(eta[0], 1)])

    @property
    def mean_is_linked(self) -> bool:
        """Whether the mean is simply `mu`, so that its intervals can be made on the link scale."""
        return not self.defines("mean")

    def observed(self, obs: Outcome) -> Array:
        """Return the response, in the shape of the mean."""
        return obs.y

    def variance(self, obs: Outcome, eta: Eta) -> PerRow:
        """Return the variance of `y` at a scale of one, before its prior weight and its trials divide it."""
        chances = self._chances_of_successes(obs, eta, "a variance")
        mean = self.mean(obs, eta)[()]
        return trial_sums.expectations(chances, obs, lambda at: {(): (at.y - mean) ** 2})[()] * obs.size

    def probabilities(self, obs: Outcome, eta: Eta) -> Iterator[Array]:
        """Yield the probability of 0, 1, 2 and so on in every row: counts, successes or levels."""
        self._require_trials("probabilities of single values")
        return trial_sums.probabilities(partial(self._loglik_of_trials, eta=eta), obs)

    def log_probability(self, obs: Outcome, eta: Eta) -> LogProbability:
        """Return `loglik` as a function of some of these rows, and of their counts or numbers of successes."""

        def of_counts(rows: Array, counts: Array) -> Array:
            some, own = at_rows(obs, eta, np.broadcast_to(rows, counts.shape).ravel())
            if self.support != "trials":
                return np.reshape(self.loglik(some.with_y(counts.ravel()), own), counts.shape)
            logs = self._loglik_of_trials(some.with_y(np.minimum(counts.ravel() / some.size, 1.0)), own)
            return np.where(trial_sums.is_possible(counts.ravel(), some), logs, -np.inf).reshape(counts.shape)

        return of_counts

    def summation(self, obs: Outcome, eta: Eta) -> Summation:
        """Return the way to sum over each row's counts or successes, at a cost that doesn't grow with their size."""
        mu = np.broadcast_to(self.mu(obs, eta), obs.y.shape)
        # A user's family may get its variance from this very sum, which needs only a guess at it.
        variance = self.variance(obs, self.without_extra_zeros(eta)) if self.is_smooth else mu
        high = np.rint(obs.size) if self.support == "trials" else np.inf
        return Summation(self.log_probability(obs, eta), mu * obs.size, np.sqrt(variance * obs.size), high=high)

    def without_extra_zeros(self, eta: Eta) -> Eta:
        """Return the predictors with any zero part turned off. Its zeros widen a distribution, but not the rest."""
        return [part.link.far[0] if part.role == "zero" else value for part, value in zip(self.parts, eta, strict=True)]

    @property
    def has_summed_tail(self) -> bool:
        """Whether `tail` is a sum of probabilities, so that it is quicker to go on from one that is known."""
        return self.support == "trials" and not self.defines("tail")

    def tail(self, obs: Outcome, eta: Eta, upper: bool = False, scale: float = 1.0) -> Array:
        """Return P(Y <= y), or P(Y > y) if `upper`."""
        return trial_sums.tail(self._chances_of_successes(obs, eta, "a distribution function"), obs, upper)

    def sample(self, obs: Outcome, eta: Eta, rng: np.random.Generator, scale: float = 1.0) -> Array:
        """Return a random `y` for each row."""
        return trial_sums.sample(self._chances_of_successes(obs, eta, "a way to simulate"), obs, rng)

    def parameters(self, constants: Sequence[float]) -> dict[str, tuple[float, float]]:
        """Return each further parameter as users know it, with its derivative in the predictor that it comes from.

        `constants` holds the "dispersion" predictors, in order.
        """
        return {name: (np.exp(value),) * 2 for name, value in zip(self.extra, constants, strict=True)}

    # Nesting

    def special_cases(self) -> list[SpecialCase]:
        """Return the simpler families that this one becomes at a constant value of a predictor."""
        return []

    def freed(self) -> SpecialCase | None:
        """Return the family that estimates a parameter which this one holds fixed, with the fixed value."""
        return None

    @property
    def signature(self) -> tuple[object, ...]:
        """What two families share if they are one distribution, links aside: their class and numeric settings."""
        settings = {
            (name, value)
            for name, value in vars(self).items()
            if isinstance(value, int | float) and not hasattr(Family, name)
        }
        return type(self), frozenset(settings)

    # Fitting

    def refusals(self, y: Array) -> Iterator[Refusal]:
        """Yield each way in which a response can be outside the support."""
        if self.support == "trials":
            remedy = "For counts out of a total, write cbind(successes, failures) ~."
            yield (y < 0) | (y > 1), "is outside 0 to 1", remedy
        elif self.support == "positive":
            yield (
                y <= 0,
                "is not positive",
                f'The {self.name} family needs that; with zeros, use family="quasipoisson".',
            )
        elif self.support in ("counts", "semicontinuous"):
            yield y < 0, "is negative", f"The {self.name} family can't take that; if it means missing, make it NaN."

    def boundary(self, k: int, side: int) -> str | None:
        """Return what it means if predictor k is infinite, on this side, in every row; None if that is separation."""
        if self.parts[k].role != "dispersion" or len(self.extra) != 1:
            return None
        for case in self.special_cases():
            if case.at == {"dispersion": side * np.inf}:
                limit = "infinite" if side > 0 else "0"
                simpler = case.family.full_name
                return f"{self.extra[0]} is {limit}, so this is the {simpler} form of the model."
        return None

    def caveats(self, obs: Outcome, eta: Eta) -> list[Note]:
        """Return what must be said about these rows at the estimates, where `has_caveats`."""
        return []

    def start(self, obs: Outcome) -> list[float]:
        """Return a starting constant for each predictor."""
        level = obs.average(obs.y)
        if self.support == "trials":
            edge = 0.5 / (1 + (len(obs.y) if obs.trials is None else obs.trials.sum()))
            level = min(max(level, edge), 1 - edge)
        elif not level > 0:
            level = obs.average(np.abs(obs.y)) or 0.5
        if obs.exposure is not None:
            level /= obs.average(obs.exposure)
        return [float(self.link(level)), *[0.0] * (len(self.parts) - 1)]

    def starting_models(self) -> list["Family"]:
        """Return easier likelihoods in the same predictors, whose maxima are further starts."""
        return []

    @property
    def multimodal(self) -> bool:
        """Whether the likelihood may have several maxima, which is why a family has `starting_models`."""
        return bool(self.starting_models())

    def typical_information(self, obs: Outcome) -> float:
        """Return the size of one row's log-likelihood, against which small changes in it are judged."""
        return 1.0

    def margins(self, obs: Outcome, eta: Eta | None = None) -> list[Margin]:
        """Return K combinations of the predictors, each of which can reach a limit without the others."""
        return [Margin({k: 1.0}, {k: 1.0}) for k in range(len(self.parts))]

    def at_limit(self, eta: Eta, divergence: Eta) -> list[PerRow]:
        """Return the predictors after they have moved without end at their rates of `divergence`."""
        moved = []
        for part, value, rate in zip(self.parts, eta, divergence, strict=True):
            for side, far in zip((-1, 1), part.link.far, strict=True):
                is_diverging = np.asarray(side * rate > 0)
                if far is not None and is_diverging.any():
                    value = np.where(is_diverging, far, value)[()]
            moved.append(value)
        return moved

    def lacks(self, what: str) -> OptionError:
        """Return the error for a result that needs a method which the family doesn't define."""
        return OptionError(f"The {self.name} family doesn't define {what}.")

    def _require_trials(self, wanted: str) -> None:
        """Refuse to sum `wanted` from the log-likelihood, unless the sum is over trials."""
        if self.support != "trials" or not self._reads_trials:
            raise self.lacks(wanted)

    def _chances_of_successes(self, obs: Outcome, eta: Eta, wanted: str) -> Iterator[Array]:
        """Return the `probabilities` from which `wanted` is summed."""
        self._require_trials(wanted)
        return self.probabilities(obs, eta)

    def _loglik_of_trials(self, obs: Outcome, eta: Eta) -> Array:
        """Return `loglik`, which is always shown its trials. One that never reads them is that of a single trial."""
        if obs.trials is None:
            return self.loglik(replace(obs, trials=obs.size), eta)
        return self.loglik(obs, eta) if self._reads_trials else self.loglik(obs, eta) * obs.trials

    @cached_property
    def _reads_trials(self) -> bool:
        """Whether `loglik` changes with the trials. If not, the `weights=` that they came from must not be lost."""
        obs = Outcome(np.full(2, 0.5), trials=np.array([2.0, 4.0]))
        with np.errstate(all="ignore"):
            loglik = self.loglik(obs, [np.full(2, part.link(0.4)) for part in self.parts])
        return not np.array_equal(loglik[0], loglik[1], equal_nan=True)
