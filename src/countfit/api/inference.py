"""A fit's methods for tests and intervals, and the functions that compare fits."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from countfit.api.numbers import Numbers
from countfit.errors import OptionError, require_choice
from countfit.inference import compare as comparing
from countfit.inference import profile, testing
from countfit.inference.bootstrap import Bootstrap, bootstrap, with_clusters
from countfit.inference.posterior import Posterior, posterior
from countfit.inference.result import Test
from countfit.inference.vuong import vuong as vuong_test
from countfit.model.estimate import FittedModel
from countfit.model.wald import wald_table


class Inference(Numbers):
    def table(
        self, level: float = 0.95, exp: bool = False, interval: str = "wald", alternative: str = "two-sided"
    ) -> pd.DataFrame:
        """The estimates with their Wald tests, and "wald" or "profile" intervals. With `exp`, as ratios."""
        require_choice("interval", interval, ("wald", "profile"))
        estimate = self._estimate
        bounds = None
        if interval == "profile":
            bounds = profile.profile_bounds(estimate, estimate.shown.tolist(), level, alternative)
        values = estimate.coefficients[estimate.shown]
        errors = estimate.errors[estimate.shown]
        return wald_table(values, errors, self._labels(), estimate.df, level, alternative, exp, bounds)

    def test(
        self,
        hypothesis: str | Sequence[str],
        method: str = "wald",
        alternative: str = "two-sided",
        bootstrap: int | None = None,
        seed: int | None = 0,
    ) -> Test:
        """Test "x = 0.2", "a = b", "a = 0, b = 0" (with names as in `coef`) or a whole term, such as "city".

        method: "wald", "lr" or "score".
        alternative: "two-sided"; or "greater" or "less", for the left side of one equation against its right.
        bootstrap: with "lr", take the p-value from this many samples simulated under the hypothesis.
        """
        return testing.run_test(self._estimate, hypothesis, method, alternative, bootstrap, seed)

    def anova(self, type: int = 2, method: str | None = None) -> pd.DataFrame:
        """A test of each term: after the earlier ones (1), all that don't contain it (2), or all others (3).

        method: "lr", "wald" or "score". The default is "lr", or "wald" with `cov` or `cluster`.
        """
        return testing.anova(self._estimate, type, method)

    def confint(
        self, names: str | Sequence[str] | None = None, level: float = 0.95, method: str | None = None
    ) -> pd.DataFrame:
        """Intervals for coefficients, and for parameters such as alpha and theta; by default for all.

        method: "profile" or "wald". The default is "profile", or "wald" with `cov` or `cluster`.
        """
        default = "wald" if self._estimate.options.is_robust else "profile"
        return profile.confint(self._estimate, names, level, default if method is None else method)

    def profile(
        self, name: str, values: Sequence[float] | None = None, level: float = 0.999, points: int = 41
    ) -> pd.DataFrame:
        """The profile likelihood of a coefficient, or of a parameter such as alpha.

        It has a row for each of `values`, or for `points` values across the `level` interval, with the `loglik`,
        the likelihood-ratio `statistic` of that value, and its `signed_root`.
        """
        return profile.profile_curve(self._estimate, name, values, level, points)

    def bootstrap(self, n: int = 1000, kind: str | None = None, cluster: Any = None, seed: int | None = 0) -> Bootstrap:
        """n refits, whose `table()` has percentile intervals and whose `draws` has their estimates.

        kind: "case", "cluster" or "parametric". The default is by cluster if there are clusters or many absorbed
            levels, parametric for a mixed model, and otherwise by case.
        cluster: the column to resample by, if it isn't the fit's.
        """
        estimate = self._estimate
        if cluster is not None:
            estimate = with_clusters(estimate, cluster)
        return bootstrap(estimate, n, kind, seed)

    def posterior(self, draws: int = 4000, prior: Any = None, seed: int | None = 0) -> Posterior:
        """Draws from the exact posterior, with `table()`, `ess`, `r_hat`, `converged` and `to_arviz()`.

        prior: flat by default, but weakly normal where a flat one is always improper, as for log(theta). A number
            is the standard deviation of a normal prior at zero on every coefficient but the intercepts. A dict
            gives (mean, standard deviation) by name, as in {"x": (0.2, 0.1), "log(theta)": (0, 1)}.
        """
        return posterior(self._estimate, draws, prior, seed)


def compare(
    *fits: Numbers | Sequence[Numbers],
    names: Sequence[str] | None = None,
    bootstrap: int | None = None,
    seed: int | None = 0,
) -> pd.DataFrame:
    """A row for each fit, with a likelihood-ratio or F test where it nests the one before it.

    names: labels for the rows.
    bootstrap: take every p-value from this many simulated samples. By default, only tests that have no
        chi-square reference are simulated, with 199; 0 leaves those out.
    """
    given = fits[0] if len(fits) == 1 and isinstance(fits[0], list | tuple) else fits
    return comparing.compare(_estimates(given, "compare"), names, bootstrap, seed)


def vuong(first: Numbers, second: Numbers, alternative: str = "two-sided") -> Test:
    """Vuong's uncorrected z for two fits that aren't nested. It is positive in favour of the first.

    If one does nest the other, the p-value is NaN.
    """
    one, other = _estimates([first, second], "vuong")
    return vuong_test(one, other, alternative)


def _estimates(fits: Sequence[object], function: str) -> list[FittedModel]:
    estimates = [fit._estimate for fit in fits if isinstance(fit, Numbers)]
    if not estimates or len(estimates) < len(fits):
        raise OptionError(f"{function}() takes the results of cf.fit, as in cf.{function}(a, b).")
    return estimates
