"""A fit's methods for checking the model."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import pandas as pd

from countfit.api.numbers import FitNumbers
from countfit.choices import ReferenceMethod, ResidualKind
from countfit.errors import OptionError
from countfit.model.fitted import FittedModel
from countfit.notes import Note

if TYPE_CHECKING:
    from countfit.checking.verdict import Check


class CheckingMethods(FitNumbers):
    """The methods of `Fit` that check the model."""

    @property
    def notes(self) -> list[Note]:
        """The notes on what you must know about this fit. Each has a `code` and a `message`."""
        from countfit.checking.dispersion_advice import overdispersion_notes

        return [
            *self._estimate.notes,
            *self._estimate.estimator.notes(self._estimate),
            *(overdispersion_notes(self._estimate) if self._estimate.shrinkage is None else ()),
        ]

    def gof(
        self,
        by: str | None = None,
        bins: int | Sequence[float] | None = None,
        refit: bool = False,
        method: ReferenceMethod = "auto",
        *,
        draws: int | None = None,
        seed: int | None = 0,
    ) -> "Check":
        """Test the goodness of fit, by the deviance and by Pearson's statistic.

        Parameters
        ----------
        by : str, optional
            A column, or "fitted". The test is then of the totals in its bins, which are in the result's `table`.
        bins : int or list of float, optional
            With `by`, the number of bins (ten by default) or their cut points. A factor's levels are its bins.
        refit : bool, default False
            With `by`, whether to collapse the rows first and fit the model again to the bins. The result's `fit` is
            then that model.
        method : str, default "auto"
            The reference distribution. "auto" takes chi-square only where it holds; "chi2", "simulation" and
            "moments" force one.
        draws : int, optional
            The number of simulated samples, where there are any.
        seed : int or None, default 0
            The seed of those samples. None gives new ones each time.

        Returns
        -------
        Check
            A DataFrame with a `verdict`. The rows `deviance` and `pearson` have `statistic`, `df`, `p_value` and the
            `method` behind that.

        Notes
        -----
        "auto" takes chi-square for a Poisson or binomial whose counts are large enough for the number of rows.
        Otherwise it simulates 199 refits, for up to 300 rows, or 5,000 if the reference is very skewed. Beyond that,
        and for streamed rows, it uses the reference's mean, variance and skewness. With random or absorbed effects, or
        under ten rows a parameter, those come from 9 to 39 refits, with Student's t. Beyond 1,000 rows, a mixed
        model's refits use Laplace's approximation where that is close, and so does the statistic that they judge.

        There is no p-value if the scale is estimated, as it comes from these same statistics, or if every response is
        0, 1 or a category. A given `scale` or a fractional response leaves only chi-square, and only Pearson's test
        unless the counts are large. A Poisson or binomial weight is a precision, so a rate with `weights="t"` is
        checked as its count, if that is whole to within 0.001. In other count families it only weighs the row's term.

        With `by`:

        - There may be 200 bins. They have about equally many rows, or are closed on the right at your cut points, which
          are dates for a date column. An estimated scale gives F tests.
        - `df` is the bins less the coefficients. That is too few where the bins say little about some coefficients, and
          the default then gives the reference's true mean. It simulates where bins expect under five. In a GEE, the
          reference gives each cluster's part in the totals a random sign.

        With `refit`, for the Poisson, the binomial and their quasi forms:

        - The model's factors divide the bins, and other predictors are at their means in each. The exposure is the
          bin's total, or else the column `rows`. A binomial's response is `cbind(successes, failures)`, and an offset
          that isn't an exposure is the column `offset`. The new fit keeps the levels, knots and scale, and has no `cov`
          or `cluster`.
        - The mean at a bin's average isn't the average of its means, and with large counts that error fails a true
          model. So the p-values are those of the column `adjusted`, from a collapsed fit whose offset takes it out.
          They allow for unequal probabilities within a binomial's bin, and a quasi fit gets F against the scale within
          the bins. "chi2" gives the textbook's.

        Examples
        --------
        >>> import countfit as cf
        >>> fit = cf.fit("satellites ~ width", cf.datasets.load("crabs"))
        >>> fit.gof(method="chi2")["statistic"].round(1).to_dict()
        {'deviance': 567.9, 'pearson': 544.2}
        """
        from countfit.checking.bins import bins_of
        from countfit.checking.collapsed import collapsed_fit
        from countfit.checking.collapsed_refit import refitted_gof
        from countfit.checking.reference import Reference

        reference = Reference(method, draws, seed)

        def in_bins(estimate: FittedModel) -> "Check":
            assert by is not None
            estimate = estimate.reading([str(by)])
            if not refit:
                return collapsed_fit(estimate, bins_of(estimate, by, bins), reference)
            check, collapsed = refitted_gof(estimate, bins_of(estimate, by, bins), reference)
            check.fit = type(self)(collapsed)
            return check

        if by is not None:
            return self._tested(in_bins)
        from countfit.checking.gof import goodness_of_fit

        if bins is not None or refit:
            raise OptionError('bins and refit are for collapsed data. Name the column as well, as in by="width".')
        return self._tested(lambda fit: goodness_of_fit(fit, reference))

    def overdispersion(
        self, method: ReferenceMethod = "auto", *, draws: int | None = None, seed: int | None = 0
    ) -> "Check":
        """Test for more variance than the family allows, and for less.

        Parameters
        ----------
        method, draws, seed
            As in `gof`.

        Returns
        -------
        Check
            A DataFrame with a `verdict`. `p_value` is for too much variance, and `p_under` for too little. The rows
            are `pearson` (X2/df) and, for Poisson counts, `lr` (against negbin), `score` and `cameron_trivedi`.

        Notes
        -----
        - This is for counts, and binomials of more than one trial. It judges the family, so robust or corrected errors
          don't change it.
        - `pearson` has the reference of `gof`. `lr` is against the negative binomial form of a Poisson or of its
          zero-inflated, hurdle or truncated form, on half of chi-square(1).
        - `score` is Dean's sum((y - mu)^2 - y) / sqrt(2 sum mu^2), and `cameron_trivedi` is `AER::dispersiontest(trafo
          = 2)`. Both are normal, and need a Poisson without random or absorbed effects.
        - A fit with `cov`, `cluster` or `scale` never has the `overdispersion` note. "zip", "hurdle_poisson",
          "truncated_poisson" and binomial fits get it by a quicker and more cautious test: that the squared Pearson
          residuals average over one, given their own spread.

        Examples
        --------
        >>> import countfit as cf
        >>> fit = cf.fit("satellites ~ width", cf.datasets.load("crabs"))
        >>> round(float(fit.overdispersion("moments").loc["pearson", "statistic"]), 2)
        3.18
        """
        from countfit.checking.dispersion import overdispersion
        from countfit.checking.reference import Reference

        return self._tested(lambda fit: overdispersion(fit, Reference(method, draws, seed)))

    def zero_inflation(self, *, draws: int | None = None, seed: int | None = 0) -> "Check":
        """Test for more zeros than the model expects, and for fewer.

        Parameters
        ----------
        draws, seed
            As in `gof`.

        Returns
        -------
        Check
            A DataFrame with a `verdict`. The row `simulated` tests the zeros observed over those expected. A Poisson
            fit also has van den Broek's `score` test.

        Notes
        -----
        `p_under` is for too few zeros. The score test is two-sided, on chi-square(1), and has little power when some
        means are large. Quasi and truncated families have no such check.

        Examples
        --------
        >>> import countfit as cf
        >>> fit = cf.fit("satellites ~ width", cf.datasets.load("crabs"))
        >>> fit.zero_inflation(draws=19).loc["simulated", ["observed", "expected"]].astype(float).round(1).to_dict()
        {'observed': 62.0, 'expected': 14.0}
        """
        from countfit.checking.reference import Reference
        from countfit.checking.zeros import zero_inflation

        return self._tested(lambda fit: zero_inflation(fit, Reference("auto", draws, seed)))

    def specification(self) -> "Check":
        """Test the form of the mean: curvature in each number, proportion to the exposure, and missing interactions.

        The tests hold whatever the variance is, and follow any clusters, times or random effects of the fit.

        Returns
        -------
        Check
            A DataFrame with a `verdict`, and a row for each test: its `kind`, an F `statistic` with its `df`, the
            `p_value` and its `method`. `misfit` is about how far the missing term would move the linear predictor.
            A test has `failed` if it is significant, allowing for the number of tests, and large enough to matter.

        Examples
        --------
        >>> import countfit as cf
        >>> check = cf.fit("art ~ kid5 + ment", cf.datasets.load("articles"), "negbin").specification()
        >>> check["failed"].to_dict()
        {'curvature in kid5': False, 'curvature in ment': True, 'interaction kid5:ment': False}
        """
        from countfit.checking.specification import specification

        return self._tested(specification)

    def independence(
        self,
        time: str | None = None,
        by: str | Sequence[str] | None = None,
        *,
        draws: int | None = None,
        seed: int | None = 0,
    ) -> "Check":
        """Test whether the residuals are positively correlated, along time or within groups.

        Parameters
        ----------
        time : str, optional
            A column of numbers or dates. By default the fit's own time, or else a date column, or else the order of
            the rows. Where rows share a time, the series is within each unit of a panel, or that of the times' totals.
        by : str or list of str, optional
            The groupings, each a column or "a:b". By default the columns that the model doesn't use and that look
            like labels.
        draws, seed
            As in `gof`.

        Returns
        -------
        Check
            A DataFrame with a `verdict`. The `statistic` of the row `serial` is the first autocorrelation. That of a
            grouping is the variance of its totals over that of independent rows. Each has a `p_value`, its `method`,
            and whether the correlation is `allowed_for` in the fit's standard errors.

        Notes
        -----
        - The reference gives the Pearson residuals random signs, so it needs no refits and holds for overdispersed
          counts. A mixed fit is tested for what its random effects leave. The verdict shares its 5% level among the
          rows that aren't `allowed_for`.
        - Up to eight columns, of five levels or more, are tried by default. One that was cut or totalled from the
          response is tested only if you name it. Rows that are sorted by the response, perhaps within other columns,
          have no serial test unless they have times.

        Examples
        --------
        >>> import countfit as cf
        >>> fit = cf.fit("deaths ~ 1", cf.datasets.load("aids"))
        >>> print(fit.independence("quarter").loc["serial", "statistic"].round(2))
        0.71
        """
        from countfit.checking.independence import independence

        return self._tested(lambda fit: independence(fit, time, by, draws, seed))

    def residuals(
        self, kind: ResidualKind | None = None, standardized: bool = False, *, seed: int | None = 0
    ) -> pd.Series | pd.DataFrame:
        """The residual of each row that was used.

        Parameters
        ----------
        kind : str, optional
            "deviance", "pearson", "response", "working" or "quantile". The default is "deviance", or "pearson" where
            the family has none; the result's name says which.
        standardized : bool, default False
            Whether to divide by sqrt(scale (1 - leverage)).
        seed : int or None, default 0
            The seed of quantile residuals, which are randomised. None gives new ones each time.

        Returns
        -------
        Series or DataFrame
            The residuals, under the data's index. A multinomial's may have a column for each level.

        Notes
        -----
        - A quantile residual is the normal quantile of a point drawn in the step of the distribution function at y. It
          stays finite and accurate far into both tails. In a mixed model it uses one draw of the effects given the
          data, and the other kinds use the modes.
        - In a two-part model, the leverage is the variance of the fitted mean over that of the response. A
          multinomial's standardized Pearson residuals are Haberman's adjusted ones, and its other kinds take the row's
          leverage per logit.

        Examples
        --------
        >>> import countfit as cf
        >>> fit = cf.fit("satellites ~ width", cf.datasets.load("crabs"))
        >>> fit.residuals("pearson").round(2).tolist()[:3]
        [2.15, -1.21, 3.95]
        """
        from countfit.checking.residuals import residuals

        return residuals(self._estimate, kind, standardized, seed)

    def influence(self, dfbetas: bool = True) -> "Check":
        """Measures of how far each row moves the estimates.

        Parameters
        ----------
        dfbetas : bool, default True
            Whether to include a column `dfbetas:NAME` for each coefficient.

        Returns
        -------
        Check
            A DataFrame with a `verdict`, and each row's `leverage`, `cooks_d` and `dffits`.

        Notes
        -----
        The measures are one step from the fit, under the expected weights, with the model's scale and dispersion held.
        R's `dffits` and `dfbetas` differ a little, as they estimate the scale again for each row. A row with a
        frequency gets the values of one copy, and a row without which an estimate is lost gets NaN.

        Examples
        --------
        >>> import countfit as cf
        >>> fit = cf.fit("satellites ~ width", cf.datasets.load("crabs"))
        >>> print(fit.influence()["cooks_d"].max().round(2))
        0.19
        """
        from countfit.checking.influence import influence

        return influence(self._estimate, dfbetas)

    def vif(self) -> "Check":
        """The generalized variance inflation factor of each term, which measures its collinearity with the others.

        Returns
        -------
        Check
            A DataFrame with a `verdict`, and each term's `gvif`, its `df`, and `se_factor`, which is gvif^(1 / 2 df).

        Notes
        -----
        The factors are those of `car::vif`. Where a fit has means on the edge of a bounded link, the working weights
        are infinite, so they are those of a linear model with the same columns.

        Examples
        --------
        >>> import countfit as cf
        >>> fit = cf.fit("incidents ~ type + year", cf.datasets.load("ships"), exposure="service")
        >>> fit.vif()["gvif"].round(2).to_dict()
        {'type': 1.28, 'year': 1.28}
        """
        from countfit.checking.collinearity import variance_inflation

        self._estimate.require_errors("A variance inflation factor")
        return variance_inflation(self._estimate)

    def _tested(self, check: "Callable[[FittedModel], Check]") -> "Check":
        from countfit.checking.unweighted import check_unweighted

        self._estimate.require_errors("A test of fit")
        return check_unweighted(self._estimate, check)
