"""A fit's methods for tests and intervals."""

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, get_args

import pandas as pd

from countfit.api.numbers import FitNumbers
from countfit.choices import Alternative, BootstrapKind, IntervalMethod, TestMethod
from countfit.errors import require_choice
from countfit.inference.coefficients import coefficient_columns
from countfit.model.wald import as_table

if TYPE_CHECKING:
    from countfit.inference.bootstrap import Bootstrap
    from countfit.inference.posterior import Posterior
    from countfit.inference.result import Test


class InferenceMethods(FitNumbers):
    """The methods of `Fit` that give tests and intervals."""

    def table(
        self,
        level: float = 0.95,
        exp: bool = False,
        interval: IntervalMethod = "wald",
        alternative: Alternative = "two-sided",
    ) -> pd.DataFrame:
        """The coefficients, with their Wald tests and confidence intervals.

        An infinite estimate, or one in a zero part that is nearly a step, has the likelihood-ratio test and the
        profile interval instead.

        Parameters
        ----------
        level : float, default 0.95
            The confidence level.
        exp : bool, default False
            Whether to exponentiate the estimates and intervals, which makes ratios of them under a log link.
        interval : str, default "wald"
            "wald", or "profile" for intervals from the profile likelihood.
        alternative : str, default "two-sided"
            "two-sided", "greater" or "less".

        Returns
        -------
        DataFrame
            By coefficient: `estimate`, `std_error`, `statistic`, `p_value`, `conf_low` and `conf_high`.

        Examples
        --------
        >>> import countfit as cf
        >>> fit = cf.fit("satellites ~ width", cf.datasets.load("crabs"), "poisson")
        >>> fit.table(exp=True)[["estimate", "conf_low", "conf_high"]].round(3)
                   estimate  conf_low  conf_high
        Intercept     0.037     0.013      0.106
        width         1.178     1.133      1.225
        """
        require_choice("interval", interval, get_args(IntervalMethod))
        estimate = self._estimate
        bounds = None
        if interval == "profile":
            from countfit.inference import profile

            bounds = profile.profile_bounds(estimate, estimate.shown.tolist(), level, alternative)
        return as_table(coefficient_columns(estimate, estimate.shown, level, alternative, exp, bounds), self._labels())

    def test(
        self,
        hypothesis: str | Sequence[str],
        method: TestMethod = "wald",
        alternative: Alternative = "two-sided",
        bootstrap: int | None = None,
        seed: int | None = 0,
    ) -> "Test":
        """Test a linear hypothesis about the coefficients.

        Parameters
        ----------
        hypothesis : str or list of str
            Equations with names as in `coef`, such as "x = 0.2", "a = b" or "a = 0, b = 0"; or a whole term, such as
            "city".
        method : str, default "wald"
            "wald", "lr" (likelihood ratio) or "score".
        alternative : str, default "two-sided"
            "two-sided"; or "greater" or "less", for the left side of one equation against its right.
        bootstrap : int, optional
            With "lr", the number of samples to simulate under the hypothesis, from which the p-value is then taken.
        seed : int or None, default 0
            The seed of those samples. None gives new ones each time.

        Returns
        -------
        Test
            It has `statistic`, `df` and `p_value`, and prints as a sentence.

        Notes
        -----
        - A term is tested as it is coded: in the count part, unless named as in "zero:city" or "dispersion:site", and
          in every logit of a multinomial. Beside its interaction, that is its effect at the other variable's reference
          level; `anova` tests it overall.
        - "lr" and "score" refit on the same rows, and estimate theta again. They work where an estimate is infinite or
          on a boundary, and Wald's statistic is NaN. The score test uses the expected information, or the observed one
          in a mixed model and where the family can't give the other.
        - `df` counts only what is estimable, and no equation that follows from the others. An equation that names no
          aliased coefficient refers to the fit without those columns. A one-sided `statistic` is the signed root.
        - A simulated p-value is (b + 1) / (B + 1), where b of the B samples have a statistic at least as large. If none
          has, it is an upper bound, and prints as one: "p <= 0.005" for B = 199.

        Examples
        --------
        >>> import countfit as cf
        >>> fit = cf.fit("satellites ~ width", cf.datasets.load("crabs"), "poisson")
        >>> print(f"{fit.test('width = 0.2', method='lr').p_value:.3f}")
        0.070
        """
        from countfit.inference import testing

        self._estimate.require_errors("A test")
        return testing.run_test(self._estimate, hypothesis, method, alternative, bootstrap, seed)

    def anova(self, type: Literal[1, 2, 3] = 2, method: TestMethod | None = None) -> pd.DataFrame:
        """Test each term of the model, as an analysis of deviance does.

        Parameters
        ----------
        type : int, default 2
            What each term is tested after: the earlier terms (1), all that don't contain it (2), or all others (3).
        method : str, optional
            "lr", "wald" or "score". The default is "lr", or "wald" with `cov` or `cluster`.

        Returns
        -------
        DataFrame
            By term: `statistic`, `df` and `p_value`, and `df_resid` if the tests are F.

        Notes
        -----
        Terms of the zero and dispersion parts follow those of the count part, and each part is tested with the others
        whole. Type 3 is `car::Anova(type = 3)` under sum contrasts, and doesn't depend on the reference levels. It
        tests a factor that interacts with a number where that number is zero.

        Type 1's Wald tests come from the whole fit, which allows for dropping the later terms to first order.

        Examples
        --------
        >>> import countfit as cf
        >>> fit = cf.fit("incidents ~ type + year", cf.datasets.load("ships"), "poisson", exposure="service")
        >>> fit.anova()["statistic"].round(2).to_dict()
        {'type': 25.33, 'year': 22.88}
        """
        from countfit.inference import anova

        self._estimate.require_errors("A test of terms")
        return anova.anova(self._estimate, type, method)

    def confint(
        self, names: str | Sequence[str] | None = None, level: float = 0.95, method: IntervalMethod | None = None
    ) -> pd.DataFrame:
        """Confidence intervals for coefficients, and for parameters such as alpha and theta.

        Parameters
        ----------
        names : str or list of str, optional
            The coefficients and parameters; by default, all.
        level : float, default 0.95
            The confidence level.
        method : str, optional
            "profile" or "wald". The default is "profile", or with `cov` or `cluster` the intervals of `table()`.

        Returns
        -------
        DataFrame
            By name: `estimate`, `conf_low` and `conf_high`.

        Notes
        -----
        A profile interval holds the values that the likelihood-ratio test doesn't reject, so an infinite estimate gets
        one finite bound. A bound is NaN, with a warning, if refits fail before it is reached. Wald intervals for theta
        and alpha are made on the log scale.

        Examples
        --------
        >>> import countfit as cf
        >>> fit = cf.fit("satellites ~ width", cf.datasets.load("crabs"), "negbin")
        >>> fit.confint(["width", "alpha"]).round(2)
               estimate  conf_low  conf_high
        width      0.19      0.10       0.29
        alpha      1.11      0.77       1.56
        """
        from countfit.inference import profile

        self._estimate.require_errors("A confidence interval")
        return profile.confint(self._estimate, names, level, method)

    def profile(
        self, name: str, values: Sequence[float] | None = None, level: float = 0.999, points: int = 41
    ) -> pd.DataFrame:
        """The profile likelihood of a coefficient, or of a parameter such as alpha.

        Parameters
        ----------
        name : str
            The coefficient or parameter.
        values : list of float, optional
            The values at which to take the profile. By default they are spread over an interval.
        level : float, default 0.999
            The confidence level of that interval.
        points : int, default 41
            The number of values in it.

        Returns
        -------
        DataFrame
            By value: the `loglik`, the likelihood-ratio `statistic` of that value, and its `signed_root`.

        Examples
        --------
        >>> import countfit as cf
        >>> fit = cf.fit("satellites ~ width", cf.datasets.load("crabs"), "poisson")
        >>> fit.profile("width", [0.1, 0.15, 0.2]).round(2)
               loglik  statistic  signed_root
        width
        0.10  -466.65      10.13        -3.18
        0.15  -461.83       0.49        -0.70
        0.20  -463.22       3.27         1.81
        """
        from countfit.inference import profile

        return profile.profile_curve(self._estimate, name, values, level, points)

    def bootstrap(
        self,
        n: int = 1000,
        kind: BootstrapKind | None = None,
        cluster: str | Iterable[Any] | None = None,
        seed: int | None = 0,
    ) -> "Bootstrap":
        """Fit the model again to resampled or simulated data.

        Parameters
        ----------
        n : int, default 1000
            The number of refits.
        kind : str, optional
            "case", "cluster" or "parametric". The default is by cluster if there are clusters or many absorbed
            levels, parametric for a mixed model, and otherwise by case.
        cluster : str, list of str or array, optional
            The column to resample by, if it isn't the fit's.
        seed : int or None, default 0
            The seed of the samples. None gives new ones each time.

        Returns
        -------
        Bootstrap
            Its `table()` has percentile intervals, and its `draws` has the refits' estimates.

        Notes
        -----
        - An absorbed factor is resampled by level from 20 levels. Several clusterings are drawn independently, which is
          conservative. A mixed model has only the parametric kind. In that kind a Poisson or binomial weight is a
          precision, so a rate with `weights="t"` is drawn as its count.
        - `table()` has the fit's estimate, the refits' standard deviation, the percentile interval, and as `p_value`
          twice the share of refits on the rarer side of zero.
        - An infinite refit counts in the interval. One that can't estimate a coefficient is left out for that
          coefficient. Refits that fail are counted in `failed`, with a warning. Resampling gives no interval for a
          coefficient that rests on one row or cluster.

        Examples
        --------
        >>> import countfit as cf
        >>> fit = cf.fit("satellites ~ width", cf.datasets.load("crabs"), "poisson")
        >>> fit.bootstrap(50).draws.shape
        (50, 2)
        """
        from countfit.inference.bootstrap import bootstrap

        estimate = self._estimate
        if cluster is not None:
            from countfit.inference.bootstrap import with_clusters

            estimate = with_clusters(estimate, cluster)
        self._estimate.require_errors("A bootstrap")
        return bootstrap(estimate, n, kind, seed)

    def posterior(
        self,
        draws: int = 4000,
        prior: float | Mapping[str, tuple[float, float]] | Literal["flat"] | None = None,
        seed: int | None = 0,
    ) -> "Posterior":
        """Draw the parameters from their exact posterior, by Markov chain Monte Carlo.

        Parameters
        ----------
        draws : int, default 4000
            The number of draws, over all the chains.
        prior : float, dict or str, optional
            By default the prior is flat, but weakly normal where a flat one is always improper, as for log(theta). A
            number is the standard deviation of a normal prior at zero on every coefficient but the intercepts. A dict
            gives (mean, standard deviation) by name, as in {"x": (0.2, 0.1), "log(theta)": (0, 1)}. "flat" is flat on
            every coefficient.
        seed : int or None, default 0
            The seed of the chains. None gives new ones each time.

        Returns
        -------
        Posterior
            It has `draws`, `table()`, `ess`, `r_hat`, `converged` and `to_arviz()`.

        Notes
        -----
        - Four chains start from the mode. They use Metropolis-Hastings with independent t proposals where those fit,
          and otherwise Hamiltonian Monte Carlo. `converged` needs a rank-normalized `r_hat` of at most 1.01 and an
          `ess` of at least 400.
        - The likelihood levels off as theta grows or zero inflation vanishes, so those predictors get N(0, 5^2) at the
          columns' means, and per standard deviation of each column. "flat" is refused for a zero-inflation part or a
          formula for theta. A flat prior on a separated coefficient raises `DataError`.
        - A prior that you give is in the column's own units. A gaussian or gamma scale is integrated out, under a flat
          prior on its logarithm.
        - If the fit got robust errors by default, the log-likelihood is divided by their mean design effect, and the
          posterior says so. For an exact one, name a family that fits, such as "negbin".
        - Quasi, penalized, smooth, mixed and absorbed fits have no posterior, nor have surveys and fits with `cov` or
          `cluster`.

        Examples
        --------
        >>> import countfit as cf
        >>> fit = cf.fit("satellites ~ width", cf.datasets.load("crabs"), "poisson")
        >>> print(fit.posterior(prior={"width": (0, 1)}).draws["width"].mean().round(1))
        0.2
        """
        from countfit.inference.posterior import posterior

        return posterior(self._estimate, draws, prior, seed)

    def estimate(self, expression: str | Sequence[str] | Mapping[str, str], level: float = 0.95) -> pd.DataFrame:
        """A function of the coefficients, with its standard error by the delta method.

        Parameters
        ----------
        expression : str, or list or dict of str
            Arithmetic in the coefficients' names and in parameters such as theta, with `^`, exp, expm1, log, log2,
            log10, log1p, sqrt, abs, plogis, qlogis, pnorm and atan. A dict names the rows.
        level : float, default 0.95
            The confidence level.

        Returns
        -------
        DataFrame
            The columns of `table`, with a row for each expression. The interval is symmetric, and the test against 0.

        Examples
        --------
        >>> import countfit as cf
        >>> fit = cf.fit("satellites ~ width", cf.datasets.load("crabs"), "poisson")
        >>> fit.estimate("exp(2 * width) - 1")[["estimate", "std_error"]].round(3)
                            estimate  std_error
        exp(2 * width) - 1     0.388      0.055
        """
        from countfit.inference.functions import estimate_functions

        return estimate_functions(self._estimate, expression, level)
