"""Any count family, for a response of which some counts are known only to lie in a range."""

from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np

from countfit.errors import OptionError
from countfit.families.base import Eta, Family, Margin, Part, Refusal, SpecialCase, at_rows
from countfit.families.counts import CountFamily
from countfit.families.outcome import Outcome
from countfit.families.range_sums import RangeTerms, range_terms
from countfit.families.summation import LogProbability
from countfit.notes import Note
from countfit.numerics import jets
from countfit.numerics.jets import Jet
from countfit.numerics.types import Array, PerRow

# So many ranges are summed at a time, since each may have hundreds of terms.
BATCH = 4_000
# What the base family declares holds of the same counts in ranges.
INHERITED = (
    *("name", "label", "link", "links", "mean_range", "extra", "variance_formula", "advice", "smallest_count"),
    *("has_caveats", "repeats_terms", "zeros_skip_counts", "can_underdisperse", "is_unusual", "is_smooth"),
)


class Censored(CountFamily):
    """The `base` family, whose likelihood in a row with a range is the probability of that range.

    Means, probabilities and draws are those of the count itself, and so is the expected information.
    """

    analytic_order = 3
    has_ranges = True

    def __init__(self, base: CountFamily) -> None:
        self.base = base
        for name in INHERITED:
            setattr(self, name, getattr(base, name))

    def loglik(self, obs: Outcome, eta: Eta) -> Array:
        return np.asarray(self._with_ranges({(): self.base.loglik(obs.exact(), eta)}, obs, eta, 0)[()])

    def jet(self, obs: Outcome, eta: Eta, order: int) -> Jet:
        return self._with_ranges(self.base.derivatives(obs.exact(), eta, order), obs, eta, order)

    def _with_ranges(self, exact: Jet, obs: Outcome, eta: Eta, order: int) -> Jet:
        """Return the jet of exact counts, with that of the range in each row that has one."""
        if obs.low is None or obs.high is None:
            return exact
        jet = {key: np.full(obs.y.shape, exact.get(key, 0.0)) for key in jets.keys(len(eta), order)}
        ranged = np.flatnonzero(obs.low < obs.high)
        for start in range(0, len(ranged), BATCH):
            rows = ranged[start : start + BATCH]
            some, own = at_rows(obs.exact(), eta, rows)
            terms = range_terms(self.base, some, own, obs.low[rows], obs.high[rows])
            jet[()][rows] = terms.log_probability
            if order:
                each, at = at_rows(some, own, terms.rows)
                of_counts = self.base.derivatives(each.with_y(terms.counts), at, order)
                for key, value in _derivatives_of_sum(terms, of_counts, len(eta), order).items():
                    jet[key][rows] = value
        return jet

    def observed(self, obs: Outcome) -> Array:
        if obs.low is not None:
            raise OptionError(
                "This needs each row's count, and between() gives only a range. Quantile residuals, gof(), "
                "overdispersion(), zero_inflation() and the plots all take ranges."
            )
        return obs.y

    def special_cases(self) -> list[SpecialCase]:
        return [SpecialCase(censored(case.family), case.at) for case in self.base.special_cases()]

    def freed(self) -> SpecialCase | None:
        case = self.base.freed()
        return None if case is None else SpecialCase(censored(case.family), case.at)

    def starting_models(self) -> list[Family]:
        # A start needs no more than a typical count from each range.
        return self.base.starting_models()

    @property
    def signature(self) -> tuple[object, ...]:
        return Censored, self.base.signature

    # The rest is the base family's.

    @cached_property
    def parts(self) -> tuple[Part, ...]:
        return self.base.parts

    @property
    def of_counts(self) -> Family:
        return self.base

    @property
    def mean_is_linked(self) -> bool:
        return self.base.mean_is_linked

    @property
    def has_summed_tail(self) -> bool:
        return self.base.has_summed_tail

    def mean(self, obs: Outcome, eta: Eta) -> Jet:
        return self.base.mean(obs, eta)

    def variance(self, obs: Outcome, eta: Eta) -> PerRow:
        return self.base.variance(obs, eta)

    def probabilities(self, obs: Outcome, eta: Eta) -> Iterator[Array]:
        return self.base.probabilities(obs, eta)

    def log_probability(self, obs: Outcome, eta: Eta) -> LogProbability:
        return self.base.log_probability(obs, eta)

    def tail(self, obs: Outcome, eta: Eta, upper: bool = False, scale: float = 1.0) -> Array:
        return self.base.tail(obs, eta, upper)

    def sample(self, obs: Outcome, eta: Eta, rng: np.random.Generator, scale: float = 1.0) -> Array:
        return self.base.sample(obs, eta, rng)

    def expected(self, obs: Outcome, eta: Eta) -> Jet:
        return self.base.expected(obs, eta)

    def expected_held(self, obs: Outcome, eta: Eta) -> Jet:
        return self.base.expected_held(obs, eta)

    def parameters(self, constants: Sequence[float]) -> dict[str, tuple[float, float]]:
        return self.base.parameters(constants)

    def refusals(self, y: Array) -> Iterator[Refusal]:
        return self.base.refusals(y)

    def boundary(self, k: int, side: int) -> str | None:
        return self.base.boundary(k, side)

    def caveats(self, obs: Outcome, eta: Eta) -> list[Note]:
        return self.base.caveats(obs, eta)

    def start(self, obs: Outcome) -> list[float]:
        return self.base.start(obs)

    def margins(self, obs: Outcome, eta: Eta | None = None) -> list[Margin]:
        return self.base.margins(obs, eta)

    def at_limit(self, eta: Eta, divergence: Eta) -> list[PerRow]:
        return self.base.at_limit(eta, divergence)


def censored(family: Family) -> Family:
    """Return the form of a count family that takes ranges."""
    assert isinstance(family, CountFamily)
    return family if family.has_ranges else Censored(family)


def as_reported(obs: Outcome, y: Array) -> Outcome:
    """Return the rows with these counts, each hidden in the range that the data use for it, if they have one."""
    if obs.low is None or obs.high is None:
        return obs.with_y(y)
    # The exact counts are ranges too, so that none may lie inside another.
    ends = np.unique(obs.low + 1j * np.minimum(obs.high, np.finfo(float).max))
    low = ends.real
    high = np.where(ends.imag < np.finfo(float).max, ends.imag, np.inf)
    if np.any(low[1:] <= high[:-1]):
        raise OptionError(
            "A parametric bootstrap must hide each new count as the data would, but the ranges overlap, so no rule "
            'follows from them. Use bootstrap(kind="case"), or a test without a bootstrap.'
        )
    place = np.searchsorted(low, y, side="right") - 1
    is_hidden = (place >= 0) & (y <= high[place])
    return obs.with_ranges(np.where(is_hidden, low[place], y), np.where(is_hidden, high[place], y))


def _derivatives_of_sum(terms: RangeTerms, of_counts: Jet, variables: int, order: int) -> Jet:
    """Return the derivatives of the logarithm of a sum of probabilities, from those of each term's logarithm.

    They are moments given the range (Louis 1982). The scores are centred first, so that nothing large cancels.
    """
    jet: Jet = {
        key: terms.total(terms.shares * of_counts.get(key, 0.0)) for key in jets.keys(variables, order) if len(key)
    }
    gaps = [of_counts.get((k,), 0.0) - jet[(k,)][terms.rows] for k in range(variables if order > 1 else 0)]
    for key in [key for key in jet if len(key) > 1]:
        moment = terms.shares
        of_certain = terms.certain
        for k in key:
            moment = moment * gaps[k]
            of_certain = of_certain * -jet[(k,)]
        for j, k in enumerate(key if len(key) == 3 else ()):
            moment = moment + terms.shares * of_counts.get(key[:j] + key[j + 1 :], 0.0) * gaps[k]
        jet[key] = jet[key] + terms.total(moment) + of_certain
    return jet
