"""A fit's methods for validating its predictions and tabulating its rates."""

from typing import Any

import pandas as pd

from countfit.api.keywords import ByRow
from countfit.api.numbers import FitNumbers
from countfit.choices import UnseenRule


class ValidationMethods(FitNumbers):
    """The methods of `Fit` that score its predictions and tabulate its rates."""

    def score(
        self,
        data: Any = None,
        *,
        exposure: ByRow | None = None,
        offset: ByRow | None = None,
        weights: ByRow | None = None,
        unseen: UnseenRule = "average",
    ) -> pd.Series:
        """Score the predictions for some rows against their responses.

        Parameters
        ----------
        data : table, dict or path, optional
            Rows with the response, usually ones that the fit hasn't seen. By default the fit's own.
        exposure, offset, weights : str, float or array, optional
            A column or values, in place of the fit's own. Rows without the fit's weights or frequencies count once.
        unseen : str, default "average"
            As in `predict`. With "nan", such rows are left out.

        Returns
        -------
        Series
            `log_score`, the mean log-probability, which compares families; the mean `deviance`; `d2`, the share of
            a constant rate's deviance that is explained; `actual_expected`, the events over the predicted events;
            `gini`, how well the rows are ranked; and the `rmse` of the counts. One that the family lacks is NaN.

        Examples
        --------
        >>> import countfit as cf
        >>> articles = cf.datasets.load("articles")
        >>> fit = cf.fit("art ~ fem + kid5 + ment", articles[::2], "negbin")
        >>> fit.score(articles[1::2])[["log_score", "gini"]].round(2).to_dict()
        {'log_score': -1.71, 'gini': 0.2}
        """
        from countfit.model.arrays import as_new_data
        from countfit.validation.scores import score

        given = {"exposure": exposure, "offset": offset, "weights": weights}
        return score(self._estimate, as_new_data(self._estimate, data), given, unseen)

    def lift(
        self,
        data: Any = None,
        bins: int = 10,
        *,
        exposure: ByRow | None = None,
        offset: ByRow | None = None,
        weights: ByRow | None = None,
        unseen: UnseenRule = "average",
    ) -> pd.DataFrame:
        """The observed and the predicted rate, in bins of equal exposure from the lowest prediction to the highest.

        Parameters
        ----------
        data, exposure, offset, weights, unseen
            As in `score`.
        bins : int, default 10
            The number of bins. Rows at an edge, and ties across one, are split between the bins.

        Returns
        -------
        DataFrame
            By bin: `exposure`, `observed` and `predicted`. Without an exposure, each row or trial has one unit.

        Examples
        --------
        >>> import countfit as cf
        >>> cf.fit("art ~ fem + kid5 + ment", cf.datasets.load("articles")).lift(bins=3).round(2)
             exposure  observed  predicted
        bin
        1       305.0      1.15       1.25
        2       305.0      1.57       1.55
        3       305.0      2.37       2.28
        """
        from countfit.model.arrays import as_new_data
        from countfit.validation.scores import lift

        given = {"exposure": exposure, "offset": offset, "weights": weights}
        return lift(self._estimate, as_new_data(self._estimate, data), bins, given, unseen)

    def rating_table(self, level: float = 0.95) -> pd.DataFrame:
        """The model as relativities: what each level multiplies the base rate by. It needs the log link.

        Parameters
        ----------
        level : float, default 0.95
            The confidence level.

        Returns
        -------
        DataFrame
            By `variable` and `level`: `relativity`, `conf_low`, `conf_high`, the level's `exposure` and `events`, and
            the model's `base_rate`. A number has the one level "per unit", a condition "False" and "True", and an
            interaction one for each cell.

        Examples
        --------
        >>> import countfit as cf
        >>> fit = cf.fit("incidents ~ factor(period)", cf.datasets.load("ships"), "poisson", exposure="service")
        >>> fit.rating_table()[["relativity", "exposure", "events"]].round(2)
                        relativity  exposure  events
        variable level
        period   60           1.00   88911.0   139.0
                 75           1.86   74663.0   217.0
        """
        from countfit.validation.rating import rating_table

        return rating_table(self._estimate, level)
