"""A fit's methods for predicting and simulating."""

from typing import Any

import pandas as pd

from countfit.api.keywords import ByRow
from countfit.api.numbers import FitNumbers
from countfit.choices import GroupKind, PredictionKind, UnseenRule


class PredictionMethods(FitNumbers):
    """The methods of `Fit` that predict and simulate."""

    def predict(
        self,
        data: Any = None,
        kind: PredictionKind = "mean",
        level: float | None = 0.95,
        *,
        exposure: ByRow | None = None,
        offset: ByRow | None = None,
        per: float | None = None,
        group: GroupKind = "known",
        unseen: UnseenRule = "error",
    ) -> pd.DataFrame:
        """Predict for each row, with standard errors and confidence intervals.

        Parameters
        ----------
        data : table, dict, list of dicts or path, optional
            The rows to predict for; by default, those of the fit. After `cf.fit_arrays`, a matrix.
        kind : str, default "mean"
            "mean", "rate" (per unit of exposure), "link" (the linear predictor, without the exposure), "zero" (the
            zero part's probability), "count" (the count part's mean) or "terms" (what each term adds to its predictor).
        level : float or None, default 0.95
            The confidence level. None gives only the estimates, which is quicker.
        exposure, offset : str, float or array, optional
            A column or values, in place of the fit's own.
        per : float, optional
            The units of exposure that a rate is for, such as 100_000.
        group : str, default "known"
            Which random effects apply: "known" (each row's own group's), "new" (zero), "either" (zero only for a
            group that the fit never saw) or "average" (the mean over all groups).
        unseen : str, default "error"
            For a level of a factor that the fit never saw: "error"; "nan"; or "average", the mean prediction over
            the known levels, weighted by their exposure, which has no interval.

        Returns
        -------
        DataFrame
            By row: `estimate`, `std_error`, `conf_low` and `conf_high`. For "terms", a column for each term.

        Notes
        -----
        - The mean is that of the whole distribution; for a binomial, a proportion. "count" is before any truncation,
          and "link" includes the offset. A multinomial has a row for each row and level.
        - Intervals are made on the link scale. For a two-part or truncated mean they are made on the log scale, and for
          a multinomial on the logit scale.
        - New data keep all their rows, with NaN where a predictor is missing. A row is NaN with a `CountfitWarning`
          where the model has no answer: an empty cell of an interaction, a point inside the gap of separated data, a
          negative mean under the identity link, or no exposure in a hurdle or truncated family.
        - Under the log link, `offset(log(t))` is an exposure for "rate", `per` and `exposure`. So is an offset that is
          a plain column, which is taken to hold the logarithm already. Beside `exposure=`, or written as in `offset(0.3
          * x)`, an offset is a term with a known coefficient, and stays in the rate.
        - A hurdle or truncated mean isn't proportional to the exposure. Its rate is the mean at the row's own exposure,
          over that exposure, so new data need that column.
        - New data are read by the types of the fit: numbers, dates and durations can't stand in for each other. Dates
          in another time zone are moved to the fit's, and dates without one are taken to be on its clock. The level
          "007" matches the number 7, and a labelled column may have codes or labels.

        Examples
        --------
        >>> import countfit as cf
        >>> fit = cf.fit("satellites ~ width", cf.datasets.load("crabs"), "poisson")
        >>> fit.predict({"width": [24, 28]}).round(2)
           estimate  std_error  conf_low  conf_high
        0      1.88       0.14      1.62       2.18
        1      3.63       0.17      3.30       3.99
        """
        from countfit.model import groups
        from countfit.model.arrays import as_new_data

        given = {"exposure": exposure, "offset": offset}
        data = as_new_data(self._estimate, data)
        return groups.predictions(self._estimate, data, kind, level, given, per, group, unseen)

    def probabilities(
        self,
        data: Any = None,
        up_to: int | None = None,
        *,
        exposure: ByRow | None = None,
        offset: ByRow | None = None,
        group: GroupKind = "known",
    ) -> pd.DataFrame:
        """The probability of each count, P(Y = k), or of each level of the response, for each row.

        If no family was named and the Poisson variance fails, they are a negative binomial's with the fit's mean.

        Parameters
        ----------
        data, exposure, offset, group
            As in `predict`.
        up_to : int, optional
            The last count, the first being 0. The default is the largest that the fit saw.

        Returns
        -------
        DataFrame
            A row for each row of the data, and a column for each count or level.

        Examples
        --------
        >>> import countfit as cf
        >>> fit = cf.fit("satellites ~ width", cf.datasets.load("crabs"), "poisson")
        >>> fit.probabilities({"width": [24]}, up_to=3).round(3)
               0      1     2      3
        0  0.152  0.287  0.27  0.169
        """
        from countfit.model import groups
        from countfit.model.arrays import as_new_data

        given = {"exposure": exposure, "offset": offset}
        return groups.probabilities(self._estimate, as_new_data(self._estimate, data), up_to, given, group)

    def marginal(self, up_to: int | None = None) -> pd.DataFrame:
        """How often each count occurs in the fit's rows, and how often the model expects it to.

        Parameters
        ----------
        up_to : int, optional
            The last count. The default is the largest that the fit saw.

        Returns
        -------
        DataFrame
            By count, the `observed` and `expected` frequency.

        Examples
        --------
        >>> import countfit as cf
        >>> fit = cf.fit("satellites ~ width", cf.datasets.load("crabs"), "poisson")
        >>> fit.marginal(up_to=2).round(1)
           observed  expected
        0        62      14.0
        1        16      31.2
        2         9      37.7
        """
        from countfit.model import distribution

        return distribution.marginal(self._estimate, up_to)

    def simulate(
        self,
        n: int = 1,
        seed: int | None = 0,
        data: Any = None,
        *,
        exposure: ByRow | None = None,
        offset: ByRow | None = None,
    ) -> pd.DataFrame:
        """Draw new responses from the fitted model. Each sample has new random effects for all groups.

        Parameters
        ----------
        n : int, default 1
            The number of samples.
        seed : int or None, default 0
            The seed of the draws. None gives new ones each time.
        data, exposure, offset
            As in `predict`. A row without a prediction gets NaN.

        Returns
        -------
        DataFrame
            A row for each row of the data, and a column for each sample.

        Notes
        -----
        With `cbind`, the draws are numbers of successes. Prior weights narrow only continuous responses.

        Examples
        --------
        >>> import countfit as cf
        >>> fit = cf.fit("satellites ~ width", cf.datasets.load("crabs"), "poisson")
        >>> fit.simulate(3).shape
        (173, 3)
        """
        from countfit.model import simulation
        from countfit.model.arrays import as_new_data

        return simulation.simulate(
            self._estimate, n, seed, as_new_data(self._estimate, data), {"exposure": exposure, "offset": offset}
        )

    def predict_interval(
        self,
        data: Any = None,
        level: float = 0.95,
        *,
        exposure: ByRow | None = None,
        offset: ByRow | None = None,
        group: GroupKind = "known",
    ) -> pd.DataFrame:
        """An equal-tailed interval for a new response in each row, which allows for the coefficients' uncertainty.

        If no family was named and the Poisson variance fails, the response is a negative binomial with the fit's mean.

        Parameters
        ----------
        data, exposure, offset, group
            As in `predict`.
        level : float, default 0.95
            The probability that the interval holds the new response. Counts are whole, so it is usually higher.

        Returns
        -------
        DataFrame
            By row, the limits `low` and `high`.

        Notes
        -----
        - The limits are quantiles of the fitted distribution, mixed by quadrature over the normal uncertainty of the
          linear predictor. The dispersion and a zero part's probability are held at their estimates. An estimated
          gaussian or gamma scale widens the interval as t does. With `cbind`, the limits are numbers of successes.
        - The negative binomial of a fit without a family takes its alpha from Pearson's X2, and its form, NB2 or NB1,
          is the more likely one.
        - Quasi families, counts with `scale`, and a fractional response without a named family have no distribution,
          and a multinomial has no order, so those raise `OptionError`.

        Examples
        --------
        >>> import countfit as cf
        >>> fit = cf.fit("satellites ~ width", cf.datasets.load("crabs"), "poisson")
        >>> fit.predict_interval({"width": [24, 28]})
           low  high
        0  0.0   5.0
        1  0.0   8.0
        """
        from countfit.effects.intervals import predict_interval
        from countfit.model.arrays import as_new_data
        from countfit.model.groups import for_group

        given = {"exposure": exposure, "offset": offset}
        return predict_interval(
            for_group(self._estimate, "new" if group == "average" else group),
            as_new_data(self._estimate, data),
            level,
            given,
        )
