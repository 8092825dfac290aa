"""A fit's methods for effects in the data's own units."""

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from countfit.api.numbers import FitNumbers
from countfit.choices import Adjustment, Measure
from countfit.errors import OptionError


class EffectMethods(FitNumbers):
    """The methods of `Fit` that give effects in the data's own units."""

    def ratio(
        self,
        variable: str,
        by: float | None = None,
        times: float | None = None,
        *,
        at: Mapping[str, Any] | None = None,
        level: float = 0.95,
        measure: Measure = "ratio",
        per: float | None = None,
        where: str | None = None,
    ) -> pd.DataFrame:
        """The ratio of means when a column of the data changes, however it enters the formula.

        A factor's levels are each set against the first. Where the ratio differs from row to row, it is that of the
        average predictions. Levels that occur in separate ranges of a number that they interact with, as a law does
        with time, are compared over the rows of one of them: those under the law.

        Parameters
        ----------
        variable : str
            The column.
        by : float, optional
            How much a numeric column rises; 1 by default.
        times : float, optional
            What it is multiplied by instead, such as 1.1 for 10% more.
        at : dict, optional
            A value, or a list of them, at which to hold each of these columns.
        level : float, default 0.95
            The confidence level.
        measure : str, default "ratio"
            "ratio" or "difference" of means, or the ratio of "odds" for probabilities.
        per : float, optional
            The units of exposure that a difference is for.
        where : str, optional
            A condition on the rows to average over, such as "law == 1" or "age >= 65 & sex == 'F'".

        Returns
        -------
        DataFrame
            The columns of `table`, with a row for each level of what the variable interacts with, and for each value
            in `at`.

        Notes
        -----
        - The ratio differs from row to row with a curve, a link other than log, a numeric partner, a truncated mean or
          a variable in the zero part. Rows are then taken at their own exposures, and count by their frequency, trials
          and weight. `at` sets its columns, the rising one included, in every row.
        - Dates rise by days, and a 0/1 column goes from 0 to 1.
        - Intervals for ratios and odds are made on the log scale, and tested against 1. A multinomial's odds are
          against its first level.
        - Levels are in separate ranges only if those don't overlap at all. The rows used are then those of the higher
          value or, of two named levels, of the one further along the number.

        Examples
        --------
        >>> import countfit as cf
        >>> fit = cf.fit("satellites ~ width", cf.datasets.load("crabs"), "poisson")
        >>> fit.ratio("width", by=2)[["estimate", "conf_low", "conf_high"]].round(2)
        ratio      estimate  conf_low  conf_high
        width + 2      1.39      1.28        1.5
        """
        from countfit.effects.ratio import ratio

        return ratio(self._estimate, variable, by, times, at, level, measure, per, where)

    def means(
        self,
        by: str | Sequence[str] | None = None,
        *,
        at: Mapping[str, Any] | None = None,
        level: float = 0.95,
        per: float | None = None,
        over: Any = None,
        where: str | None = None,
    ) -> pd.DataFrame:
        """Estimated marginal means, or with `over`, standardized rates.

        As in emmeans, other factors are averaged with equal weights, and numbers are at their means. A standardized
        rate is a population's predicted events, with `by` set in every row, over its exposure or its rows.

        Parameters
        ----------
        by : str or list of str, optional
            The columns for whose levels to give means. Without it, there is one overall mean.
        at : dict, optional
            A value, or a list of them, at which to hold each of these columns.
        level : float, default 0.95
            The confidence level.
        per : float, optional
            The units of exposure that the means are for; 1 by default.
        over : "rows" or table, optional
            The population to standardize to: the fit's own rows, or a table with the other columns and the exposure.
        where : str, optional
            With `over`, a condition on the rows of that population.

        Returns
        -------
        DataFrame
            `estimate`, `std_error`, `conf_low` and `conf_high`, with a row for each combination of levels.

        Notes
        -----
        - A number with two values is averaged like a factor. For `log(x)`, x is at its mean. A nested factor is
          averaged over the levels that each parent has. Unlike in emmeans, a number that enters only through `cut()` or
          a condition is averaged equally over those steps, and quasi fits use t.
        - Marginal means and their intervals are made on the link scale. Two-part, truncated and multinomial means, and
          standardized rates, are averaged on their own scale, with intervals on the log or logit scale. The errors of a
          standardized rate take its rows as fixed.
        - With `per`, an offset is the exposure; without, its columns are at their means unless `at` sets them. A hurdle
          or truncated mean is taken at the mean exposure, and divided by it.
        - A level or cell without events would make every average 0, so it is left out of the averages, with a warning.

        Examples
        --------
        >>> import countfit as cf
        >>> fit = cf.fit("incidents ~ type + year", cf.datasets.load("ships"), "poisson", exposure="service")
        >>> fit.means("type", per=1000)["estimate"].round(2).to_dict()
        {'A': 3.6, 'B': 2.06, 'C': 1.91, 'D': 2.88, 'E': 5.28}
        >>> fit.means("type", over="rows", per=1000)["estimate"].round(2).to_dict()
        {'A': 3.36, 'B': 1.92, 'C': 1.79, 'D': 2.69, 'E': 4.94}
        """
        if over is not None:
            from countfit.effects.standardized import standardized_means
            from countfit.effects.variables import name_list

            return standardized_means(self._estimate, name_list(by), over, at, where, level, per)
        from countfit.effects.means import means

        if where is not None:
            raise OptionError('where= chooses rows, and a marginal mean is at fixed values. Add over="rows".')
        return means(self._estimate, by, at, level, per)

    def attributable(
        self,
        values: Mapping[str, Any] | None = None,
        /,
        *,
        where: str | None = None,
        level: float = 0.95,
        **columns: Any,
    ) -> pd.DataFrame:
        """The events that go with an exposure: the fitted events, less those with some columns set in every row.

        Parameters
        ----------
        values : dict, optional
            The value to set each column to, for names that can't be keywords.
        where : str, optional
            A condition on the rows, such as "smoke == 1" for the fraction among the exposed.
        level : float, default 0.95
            The confidence level.
        **columns
            The value to set each column to, as in `smoke=0`.

        Returns
        -------
        DataFrame
            The columns of `table`, with the rows `number` and `fraction`, which is its share of the fitted events.

        Notes
        -----
        With sampling weights, the number is the population's. Its interval is symmetric, and the fraction's is made on
        log(1 - fraction). Both take the rows as fixed; in a logistic fit of 80 rows they cover about 92% and 93% of the
        time.

        Examples
        --------
        >>> import countfit as cf
        >>> fit = cf.fit("incidents ~ type + period", cf.datasets.load("ships"), "poisson", exposure="service")
        >>> fit.attributable(period=60)["estimate"].round(2).to_dict()
        {'number': 85.78, 'fraction': 0.24}
        """
        from countfit.effects.standardized import attributable

        if values is not None and not isinstance(values, Mapping):
            raise OptionError(f"attributable() takes the value to set a column to, as in attributable({values}=0).")
        return attributable(self._estimate, {**(values or {}), **columns}, where, level)

    def contrasts(
        self,
        by: str | Sequence[str],
        adjust: Adjustment | None = None,
        *,
        reference: Any = None,
        within: str | Sequence[str] | None = None,
        at: Mapping[str, Any] | None = None,
        level: float = 0.95,
        measure: Measure | None = None,
        per: float | None = None,
    ) -> pd.DataFrame:
        """Compare each pair of `means(by)`, the earlier level with the later, or each level with a reference.

        Parameters
        ----------
        by : str or list of str
            The columns whose levels are compared.
        adjust : str, optional
            The adjustment for many comparisons: "tukey", "dunnett", "bonferroni", "sidak", "scheffe", "holm", "fdr" or
            "none". The default is Tukey's for all pairs, and Dunnett's with a reference.
        reference : optional
            The level that each other one is compared with, such as "placebo"; for several columns, a tuple of levels.
        within : str or list of str, optional
            Columns for each of whose levels the comparisons are made, and adjusted, separately.
        at, level, per
            As in `means`.
        measure : str, optional
            "ratio", "odds" or "difference". The default is "ratio", or "difference" under the identity link.

        Returns
        -------
        DataFrame
            The columns of `table`, with a row for each pair.

        Notes
        -----
        - Dunnett's adjustment is the multivariate normal or t with the contrasts' own correlations, to about 0.001 in
          p. "holm" and "fdr" (or "BH") adjust the p-values stepwise, and have Bonferroni's intervals.
        - Each level of a multinomial response is adjusted on its own.
        - For the odds ratios that emmeans gives under the logit link, pass `measure="odds"`.

        Examples
        --------
        >>> import countfit as cf
        >>> fit = cf.fit("incidents ~ type + year", cf.datasets.load("ships"), "poisson", exposure="service")
        >>> fit.contrasts("type")[["estimate", "p_value"]].head(2).round(3)
        ratio  estimate  p_value
        type
        A / B     1.748    0.015
        A / C     1.880    0.309
        """
        from countfit.effects.contrasts import contrasts

        return contrasts(self._estimate, by, adjust, within, at, level, measure, per, reference)

    def effects(
        self,
        variables: str | Sequence[str] | None = None,
        by: str | Sequence[str] | None = None,
        where: str | None = None,
        *,
        level: float = 0.95,
        per: float | None = None,
    ) -> pd.DataFrame:
        """The average marginal effect of each variable on the mean, at the observed exposures.

        A number's effect is the mean derivative, or the mean step between its values if it has only two. A level's is
        the mean difference from the first level. A row counts by its frequency, trials and weight.

        Parameters
        ----------
        variables : str or list of str, optional
            The columns whose effects are wanted; all by default.
        by : str or list of str, optional
            Columns of the data. The effects are averaged within the rows of each of their values.
        where : str, optional
            A condition on the rows to average over, as in `ratio`.
        level : float, default 0.95
            The confidence level.
        per : float, optional
            Units of exposure. The effects are then on the rate per so many.

        Returns
        -------
        DataFrame
            The columns of `table`, with a row for each number, and for each level but the first of each factor.

        Notes
        -----
        A number that enters only through `cut()` or a condition has those steps as its levels; beside a continuous
        term, the jumps add nothing to its derivative. `sqrt(x)` has no slope where x is 0, so its effect is NaN; use
        `ratio`. `by` and `where` may use any column of the data.

        Examples
        --------
        >>> import countfit as cf
        >>> fit = cf.fit("satellites ~ width", cf.datasets.load("crabs"), "poisson")
        >>> fit.effects()[["estimate", "std_error"]].round(3)
        average effect  estimate  std_error
        width              0.479      0.062
        """
        from countfit.effects.marginal import effects

        return effects(self._estimate, variables, by, where, level, per)
