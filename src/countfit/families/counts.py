"""What all distributions on 0, 1, 2, ... share: their checks, and sums over the possible counts."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import cached_property, partial
from itertools import count, islice

import numpy as np

from countfit.errors import OptionError
from countfit.families.base import Eta, Family, Part, Refusal, at_rows
from countfit.families.links import FAR, LINKS
from countfit.families.outcome import Outcome, fractional, product
from countfit.families.summation import LARGEST_POWER, Summation
from countfit.numerics import jets
from countfit.numerics.jets import Jet
from countfit.numerics.types import Array, PerRow

# A sum that takes every count in turn gives up here.
MOST_TERMS = 200_000
# It ends at a term that is this share of the total, and so changes no digit of it.
NEGLIGIBLE_TERM = 1e-15
# An upper tail, however small, goes on to a term that is this share of it, or to this count.
NEGLIGIBLE_IN_TAIL = 1e-10
LONGEST_TAIL = 5_000
# Up to about this mean, it is quicker to add the counts' probabilities one by one than by a `Summation`.
SMALL_MEAN = 20.0
# How nearly a `Summation` of a user's family must come to one. Log-probabilities of huge counts have no more digits.
TOTAL_TOLERANCE = 1e-7
# Where P(Y > 0) is below this, 1 - P(Y = 0) loses digits, so the first few positive counts are summed instead.
RARELY_POSITIVE = 1e-3
FIRST_COUNTS = 8
# The square of a mean underflows not far below this log(mu).
LEAST_LOG_MEAN = -1.4 * FAR


class CountFamily(Family):
    """The base class of a distribution on the counts 0, 1, 2 and so on.

    A subclass gives `loglik`. The variance, tails, draws and expected information are summed from it, unless they
    are given in closed form. `Family` lists what else may be declared. `cf.zero_inflated`, `cf.hurdle` and
    `cf.truncated` take any count family.

    Parameters
    ----------
    link : {"log", "identity", "sqrt", "inverse"}, optional
        The link of the mean. The default is the first of `links`.

    Examples
    --------
    >>> import numpy as np
    >>> import countfit as cf
    >>> class Geometric(cf.CountFamily):
    ...     name = "geometric"
    ...
    ...     def loglik(self, obs, eta):
    ...         mu = self.mu(obs, eta)
    ...         return obs.y * np.log(mu) - (obs.y + 1) * np.log1p(mu)
    >>> fit = cf.fit("satellites ~ width", cf.datasets.load("crabs"), Geometric)
    >>> print(fit.coef["width"].round(2))
    0.19
    """

    support = "counts"
    # The least log(mu) at which the formulas hold their digits. A truncated family extrapolates below it.
    least_log_mean = -FAR / 2
    # Whether, given a positive count, the mean and the second parameter can vanish together: the logarithmic series.
    has_log_series_limit = False

    def refusals(self, y: Array) -> Iterator[Refusal]:
        """Yield the negative responses and the fractional ones."""
        yield y < 0, "is negative", "A count can't be; if that is a code for missing, make it NaN."
        if not self.takes_fractions and y.dtype.kind == "f":
            yield (
                fractional(y, as_given=True),
                "is not a whole number",
                (
                    f"The {self.name} family needs counts. For a rate, give the count and exposure=; "
                    'for other amounts, use family="quasipoisson".'
                ),
            )

    def probabilities(self, obs: Outcome, eta: Eta) -> Iterator[Array]:
        """Yield P(Y = 0), P(Y = 1) and so on in every row, without end."""
        return (np.exp(self.loglik(obs.with_y(y), eta)) for y in count())

    def zero_jet(self, obs: Outcome, eta: Eta, order: int) -> Jet:
        """Return log P(Y = 0) with its derivatives, exact in relative terms even where it is nearly zero."""
        if order > self.analytic_order:
            return jets.differenced(partial(self.zero_jet, obs, order=order - 1), eta, self.difference_steps(eta))
        jet = self.jet(obs.with_y(0.0), eta, order)
        value = np.full(obs.y.shape, jet[()])
        if len(rows := np.flatnonzero(value > -RARELY_POSITIVE)):
            some, own = at_rows(obs, eta, rows)
            terms = [np.exp(self.loglik(some.with_y(y), own)) for y in range(1, FIRST_COUNTS + 1)]
            positive = sum(terms)
            value[rows] = np.where(terms[-1] <= NEGLIGIBLE_TERM * positive, np.log1p(-positive), value[rows])
        return jet | {(): value}

    @property
    def has_summed_tail(self) -> bool:
        """Whether `tail` is the sum that this class gives."""
        return type(self).tail is CountFamily.tail

    @np.errstate(all="ignore")
    def _of_large_counts(self, obs: Outcome, eta: Eta) -> Summation | None:
        """Return the `summation`; None if all the counts are small, or their probabilities aren't smooth."""
        mean = self.mean(obs, eta)[()]
        variance = self.variance(obs, eta) if self.is_smooth else mean
        # Weighted by the count, a mean is large also where a long tail follows mostly zeros.
        if not np.any(mean + np.nan_to_num(variance / mean) > SMALL_MEAN):
            return None
        summation = self.summation(obs, eta)
        # A heap or a second peak would be missed between the nodes, and so show in the total.
        is_right = self.is_smooth or not np.any(np.abs(summation.total() - 1) > TOTAL_TOLERANCE)
        return summation if is_right else None

    def _each_count(self, obs: Outcome, eta: Eta, upper: bool = False) -> Iterator[tuple[Outcome, Array]]:
        """Yield each possible count in turn with its probability, until no row has any left.

        If `upper`, what is left is also negligible beside the counts above `y`.
        """
        total = np.zeros(obs.y.shape)
        previous = total
        positive = total
        above = total
        most = 0 if np.any(self.mean(obs, eta)[()] > MOST_TERMS) else MOST_TERMS
        for y, probability in islice(enumerate(self.probabilities(obs, eta)), self.smallest_count, most):
            yield obs.with_y(y), probability
            total = total + probability
            # However rare the positive counts are, they need their digits, since a truncated family divides by them.
            positive = positive + probability if y else positive
            spent = (probability <= NEGLIGIBLE_TERM * positive) & (probability <= previous) & (total > 0.5)
            if upper and y < LONGEST_TAIL:
                above = above + probability * (y > obs.y)
                spent &= probability <= NEGLIGIBLE_IN_TAIL * above
            if np.all(spent | np.isnan(total)):
                return
            previous = probability
        raise OptionError(
            f"This needs a sum over all counts, and the fitted {self.name} distribution reaches past "
            f"{MOST_TERMS:,}. Use poisson or negbin for counts this large."
        )

    def expected(self, obs: Outcome, eta: Eta) -> Jet:
        """Return the expectation of the second derivatives, as minus that of the squared scores."""

        def squared_scores(at: Outcome, own: Eta) -> Jet:
            return jets.outer(jets.slopes(self.derivatives(at, own, 1)), -1.0)

        return self._expectations(obs, eta, squared_scores)

    def variance(self, obs: Outcome, eta: Eta) -> PerRow:
        """Return the variance, by a sum over the counts."""

        def squared_residual(at: Outcome, own: Eta) -> Jet:
            return {(): (at.y - self.mean(at, own)[()]) ** 2}

        return self._expectations(obs, eta, squared_residual)[()]

    def _expectations(self, obs: Outcome, eta: Eta, function: Callable[[Outcome, Eta], Jet]) -> Jet:
        """Return, in each row, the mean over its counts of each value that `function` gives."""
        totals: defaultdict[tuple[int, ...], Array] = defaultdict(lambda: np.zeros(obs.y.shape))
        for rows, at, own, probability in self._weighted_counts(obs, eta):
            for key, value in function(at, own).items():
                totals[key][rows] += np.where(probability == 0, 0.0, value) * probability
        return dict(totals)

    def _weighted_counts(self, obs: Outcome, eta: Eta) -> Iterator[tuple[Array | slice, Outcome, Eta, Array]]:
        """Yield the terms of a sum: some rows, their outcomes at one count each, their predictors, and weights."""
        summation = self._of_large_counts(obs, eta)
        if summation is None:
            yield from ((slice(None), at, eta, probability) for at, probability in self._each_count(obs, eta))
            return
        for terms in summation.terms():
            some, own = at_rows(obs, eta, terms.rows)
            for counts, probability in zip(terms.counts, terms.probabilities, strict=True):
                yield terms.rows, some.with_y(counts), own, probability

    def tail(self, obs: Outcome, eta: Eta, upper: bool = False, scale: float = 1.0) -> Array:
        """Return P(Y <= y), or P(Y > y) if `upper`, by a sum over the counts."""
        if summation := self._of_large_counts(obs, eta):
            return summation.tail(obs.y, upper)
        total = np.zeros(obs.y.shape)
        last = obs.y.max(initial=0)
        for at, probability in self._each_count(obs, eta, upper):
            if not upper and at.y[:1] > last:
                break
            total += probability * ((at.y > obs.y) == upper)
        return np.minimum(total, 1.0)

    def sample(self, obs: Outcome, eta: Eta, rng: np.random.Generator, scale: float = 1.0) -> Array:
        """Return a random count for each row, by inverting the distribution function."""
        left = rng.random(obs.y.shape)
        if summation := self._of_large_counts(obs, eta):
            return summation.quantile(left)
        y = np.full(obs.y.shape, float(self.smallest_count))
        for at, probability in self._each_count(obs, eta):
            y = np.where((left > 0) & (probability > 0), at.y, y)
            left -= probability
            if not (left > 0).any():
                break
        return y

    def quantile(self, obs: Outcome, eta: Eta, probability: PerRow, upper: bool = False) -> Array:
        """Return the least count whose `tail` has reached `probability`, by bisection."""
        wanted = np.broadcast_to(probability, obs.y.shape)
        low = np.full(obs.y.shape, self.smallest_count - 1.0)
        high = np.full(obs.y.shape, np.inf)
        # Steps double until they pass it. Only the rows whose quantile is still unknown are evaluated.
        while len(rows := np.flatnonzero(high - low > 1)):
            y = np.where(np.isinf(high), np.maximum(2 * low + 1, low + 2), np.ceil((low + high) / 2))[rows]
            some, own = at_rows(obs, eta, rows)
            tail = self.tail(some.with_y(y), own, upper)
            done = ~(tail > wanted[rows] if upper else tail < wanted[rows]) | (y > 2.0**LARGEST_POWER)
            high[rows[done]] = y[done]
            low[rows[~done]] = y[~done]
        return high


class LogMeanFamily(CountFamily):
    """Counts whose likelihood is written once, in log(mu), and carried to the link by the chain rule."""

    dispersion_title = ""
    is_smooth = True

    @cached_property
    def parts(self) -> tuple[Part, ...]:
        ratio = "rate ratio" if self.link.name == "log" else None
        mean = Part("mean", self.link, ratio=ratio, mean_range=self.mean_range)
        dispersion = Part("dispersion", LINKS["log"], "dispersion:", self.dispersion_title)
        return (mean, dispersion) if self.extra else (mean,)

    def log_mean_jet(self, obs: Outcome, mu: PerRow, log_rate: PerRow, eta: Eta, order: int) -> Jet:
        """Return the jet with log(mu) as variable 0. `log_rate` is log(mu / exposure)."""
        raise NotImplementedError

    def log_mean_zero_jet(self, mu: PerRow, eta: Eta, order: int) -> Jet | None:
        """Return the same for `zero_jet`, or None if that has no closed form."""
        return None

    def jet(self, obs: Outcome, eta: Eta, order: int) -> Jet:
        if self.link.name == "log":
            return self.log_mean_jet(obs, product(np.exp(eta[0]), obs.exposure), eta[0], eta, order)
        inner = self.link.log_inverse(eta[0], order)
        return jets.substituted(self.log_mean_jet(obs, self.mu(obs, eta), inner[0], eta, order), inner)

    def zero_jet(self, obs: Outcome, eta: Eta, order: int) -> Jet:
        jet = self.log_mean_zero_jet(self.mu(obs, eta), eta, order)
        if jet is None:
            return super().zero_jet(obs, eta, order)
        return jet if self.link.name == "log" else jets.substituted(jet, self.link.log_inverse(eta[0], order))
