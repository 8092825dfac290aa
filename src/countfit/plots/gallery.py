"""The public methods of `fit.plot`, one for each plot."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any, Literal

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from countfit.choices import ResidualKind
from countfit.errors import OptionError
from countfit.model.fitted import FittedModel
from countfit.plots import (
    autocorrelation,
    caterpillar,
    curves,
    distributions,
    forest,
    frequencies,
    lift,
    linearity,
    profile,
    ratio_curves,
    residuals,
    smooths,
    strength_path,
    style,
    variance,
)
from countfit.plots.binning import BinChoice
from countfit.plots.observations import Observations
from countfit.plots.series import Model, named


class Plots:
    """The plots of a fit, as `fit.plot` gives them.

    Each method returns a Matplotlib Figure: a new one, or that of `ax`. A notebook shows it; elsewhere, save it with
    its `savefig`. A plot that has no meaning for the fit raises `OptionError`.

    Notes
    -----
    - A column may be any expression that a formula could hold and that gives one column. The plot says how many rows it
      left out for having no finite value. A factor's levels are its bins, and a date column's cut points are dates.
    - Means use prior weights and `freq`. Rows that coincide make one larger point.
    - With an exposure, or an offset such as `log(t)` under the log link, `scatter`, `curve` and `lift` show the
      response per unit, or per 1,000 if the rate is small. A bin's rate is its total count over its total exposure.
    - `rcParams` are left as they are. Margins follow the labels, unless you set them or a layout engine, which a figure
      legend outside the axes needs.
    """

    def __init__(self, estimate: FittedModel) -> None:
        self._estimate = estimate

    def __repr__(self) -> str:
        names = [name for name in vars(Plots) if not name.startswith("_")]
        return f"Call one of these, as in fit.plot.rootogram(): {', '.join(names)}."

    # The data

    def response(self, *, ax: Axes | None = None) -> Figure:
        """Plot the distribution of the response.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            The axes to draw on. By default the plot gets a new figure.

        Returns
        -------
        matplotlib.figure.Figure
            The new figure, or that of `ax`.

        Examples
        --------
        >>> import countfit as cf
        >>> fit = cf.fit("deaths ~ quarter", cf.datasets.load("aids"))
        >>> figure = fit.plot.response()
        >>> figure.axes[0].get_xlabel()
        'deaths'
        """
        return _drawn(ax, distributions.response, self._sample)

    def predictors(self, *columns: str, ax: Axes | None = None) -> Figure:
        """Plot the distribution of each predictor, or of other columns.

        Parameters
        ----------
        *columns : str
            Up to 12 columns or expressions; with `ax`, just one. By default the model's predictors.
        ax : matplotlib.axes.Axes, optional
            The axes to draw on. By default the plot gets a new figure.

        Returns
        -------
        matplotlib.figure.Figure
            The new figure, or that of `ax`.

        Examples
        --------
        >>> import countfit as cf
        >>> fit = cf.fit("deaths ~ quarter", cf.datasets.load("aids"))
        >>> figure = fit.plot.predictors("log(quarter)")
        >>> figure.axes[0].get_xlabel()
        'log(quarter)'
        """
        if ax is None and len(columns) != 1:
            return distributions.predictors(self._sample, columns)
        if len(names := columns or self._sample.predictors()) != 1:
            raise OptionError('One ax has room for one column. Name it, as in predictors("age", ax=ax).')
        return _drawn(ax, distributions.predictor, self._sample, names[0])

    def scatter(self, x: str | None = None, by: str | None = None, *, ax: Axes | None = None) -> Figure:
        """Plot the response, or the rate, against `x`, with a smoother that doesn't depend on the model.

        Parameters
        ----------
        x : str, optional
            A column, or an expression such as "log(wage)". By default the first continuous predictor.
        by : str, optional
            A column with up to 8 values, which get a colour each.
        ax : matplotlib.axes.Axes, optional
            The axes to draw on. By default the plot gets a new figure.

        Returns
        -------
        matplotlib.figure.Figure
            The new figure, or that of `ax`.

        Examples
        --------
        >>> import countfit as cf
        >>> fit = cf.fit("deaths ~ quarter", cf.datasets.load("aids"))
        >>> figure = fit.plot.scatter("quarter")
        >>> figure.axes[0].get_title("left")
        'The data against quarter'
        """
        return _drawn(ax, distributions.scatter, self._sample, x, by)

    # The fit

    def curve(
        self,
        x: str | None = None,
        by: str | None = None,
        *,
        ref: Any = None,
        others: Any = (),
        labels: Sequence[str] | None = None,
        counterfactual: Mapping[str, Any] | None = None,
        data: Literal["auto", "raw", "binned", "none"] = "auto",
        bins: BinChoice | None = None,
        level: float = 0.95,
        ax: Axes | None = None,
    ) -> Figure:
        """Plot the fitted mean along `x` with its confidence band, over the data.

        The curve is averaged over the other predictors, and binned means are adjusted for them. It steps where a
        variable that interacts with `x` starts, as a law does along time.

        Parameters
        ----------
        x : str, optional
            A predictor, or an expression that rises or falls with one, such as "log(wage)". By default the first
            continuous predictor.
        by : str, optional
            A column with up to 8 values, which get a colour each.
        ref : number, date or level, optional
            A value of the column in `x`. The plot is then of the ratio to the mean there, with a rug in place of the
            data, and with a curve for each level of any factor that interacts with `x`.
        others : Fit or list of Fit, optional
            Further fits to overlay.
        labels : list of str, optional
            A name for each fit, this one first. By default the names say how the fits differ.
        counterfactual : dict, optional
            A value for each of some other columns, such as {"law": 0}. The curve with those set is added, dotted.
        data : {"auto", "raw", "binned", "none"}, default "auto"
            How the data are shown. "auto" draws up to 300 rows one by one, unless `bins` is given.
        bins : int or sequence, optional
            A number of bins with about equally many rows, or interior cut points. Each bin is closed on the right.
        level : float, default 0.95
            The confidence level of the band.
        ax : matplotlib.axes.Axes, optional
            The axes to draw on. By default the plot gets a new figure.

        Returns
        -------
        matplotlib.figure.Figure
            The new figure, or that of `ax`.

        Notes
        -----
        `x` is set in every row of a group, the other columns and any random or absorbed effects are kept, and the
        predictions are averaged. The band is pointwise. Each binned mean is moved by what the other predictors account
        for, so its distance from the curve is its misfit; raw data are never moved. A variable in `counterfactual`
        whose levels lie in separate ranges of `x` makes a step even without an interaction.

        Examples
        --------
        >>> import countfit as cf
        >>> fit = cf.fit("satellites ~ width", cf.datasets.load("crabs"))
        >>> figure = fit.plot.curve("width", bins=[24, 26, 28])
        >>> figure.axes[0].get_title("left")
        'Fit by width, with 95% band'
        """
        models = self._models(others, labels)
        if ref is None:
            return _drawn(ax, curves.curve, models, x, by, data, bins, level, counterfactual)
        if counterfactual is not None or bins is not None or data not in ("auto", "none"):
            raise OptionError("A curve of ratios shows no data and no counterfactual. Leave those out, or ref=.")
        return _drawn(ax, ratio_curves.ratio_curve, models, x, by, ref, level)

    def smooth(self, *terms: str, level: float = 0.95, ax: Axes | None = None) -> Figure:
        """Plot each smooth on the scale of its link: a curve in its band over a rug, or a surface as contours.

        The values are those of `predict(kind="terms")`, before any number in `by=` multiplies them. A surface is grey
        far from the data. A loaded model has no rows, and so no rug and no grey.

        Parameters
        ----------
        *terms : str
            Labels as in `smooths()`, or columns, which stand for all their smooths. By default the first 12 smooths.
            With `ax`, there must be just one.
        level : float, default 0.95
            The confidence level of the band, at each point.
        ax : matplotlib.axes.Axes, optional
            The axes to draw on. By default the plot gets a new figure.

        Returns
        -------
        matplotlib.figure.Figure
            The new figure, or that of `ax`.

        Examples
        --------
        >>> import countfit as cf
        >>> fit = cf.fit("satellites ~ s(width)", cf.datasets.load("crabs"))
        >>> figure = fit.plot.smooth()
        >>> figure.axes[0].get_ylabel()
        'Effect on the log scale'
        """
        chosen = smooths.chosen_smooths(self._estimate, terms)
        if len(chosen) == 1:
            return _drawn(ax, smooths.smooth, self._estimate, chosen[0], level)
        if ax is not None:
            raise OptionError(f"One ax has room for one smooth. Name it, as in smooth({chosen[0].label!r}, ax=ax).")
        return smooths.panels(self._estimate, chosen, level)

    def forest(
        self,
        terms: Sequence[str] | None = None,
        *,
        others: Any = (),
        labels: Sequence[str] | None = None,
        level: float = 0.95,
        ax: Axes | None = None,
    ) -> Figure:
        """Plot ratios with their Wald intervals, or the coefficients where the link gives no ratio.

        Parameters
        ----------
        terms : list of str, optional
            The coefficients to show. By default all but intercepts, up to the 30 with the largest Wald statistics.
        others : Fit or list of Fit, optional
            Further fits to overlay.
        labels : list of str, optional
            A name for each fit, this one first. By default the names say how the fits differ.
        level : float, default 0.95
            The confidence level of the intervals.
        ax : matplotlib.axes.Axes, optional
            The axes to draw on. By default the plot gets a new figure.

        Returns
        -------
        matplotlib.figure.Figure
            The new figure, or that of `ax`.

        Examples
        --------
        >>> import countfit as cf
        >>> fit = cf.fit("deaths ~ quarter", cf.datasets.load("aids"))
        >>> figure = fit.plot.forest(level=0.9)
        >>> figure.axes[0].get_title("left")
        'Ratios with 90% intervals'
        """
        return _drawn(ax, forest.forest, self._models(others, labels), terms, level, ax is None)

    def profile(
        self, name: str | None = None, null: float | None = 0.0, *, level: float = 0.95, ax: Axes | None = None
    ) -> Figure:
        """Plot the profile log-likelihood of a parameter, with the Wald, score and likelihood-ratio tests.

        Parameters
        ----------
        name : str, optional
            A coefficient, or a parameter such as "alpha". By default the first coefficient that is no intercept.
        null : float or None, default 0.0
            The value of a coefficient that the tests are of. None leaves them out.
        level : float, default 0.95
            The confidence level of the limit that is drawn.
        ax : matplotlib.axes.Axes, optional
            The axes to draw on. By default the plot gets a new figure.

        Returns
        -------
        matplotlib.figure.Figure
            The new figure, or that of `ax`.

        Examples
        --------
        >>> import countfit as cf
        >>> fit = cf.fit("deaths ~ quarter", cf.datasets.load("aids"))
        >>> figure = fit.plot.profile("quarter", null=None)
        >>> figure.axes[0].get_xlabel()
        'quarter'
        """
        return _drawn(ax, profile.profile, self._estimate, name, null, level)

    def ranef(
        self, group: str | None = None, term: str | None = None, *, level: float = 0.95, ax: Axes | None = None
    ) -> Figure:
        """Plot one grouping's random effects in order, with their intervals: a caterpillar plot.

        Parameters
        ----------
        group : str, optional
            The grouping. By default the first.
        term : str, optional
            The term whose effects are shown, such as "Intercept". By default the first.
        level : float, default 0.95
            The confidence level of the intervals.
        ax : matplotlib.axes.Axes, optional
            The axes to draw on. By default the plot gets a new figure.

        Returns
        -------
        matplotlib.figure.Figure
            The new figure, or that of `ax`.

        Examples
        --------
        >>> import countfit as cf
        >>> fit = cf.fit("incidents ~ (1 | type)", cf.datasets.load("ships"))
        >>> figure = fit.plot.ranef()
        >>> figure.axes[0].get_title("left")
        'Random effects of type'
        """
        return _drawn(ax, caterpillar.caterpillar, self._estimate, group, term, level, ax is None)

    # The distribution

    def rootogram(self, up_to: int | None = None, *, ax: Axes | None = None) -> Figure:
        """Plot the observed frequencies hanging from the expected ones, on a square-root scale.

        Parameters
        ----------
        up_to : int, optional
            The count of the last bar, which also holds all higher counts. By default large counts are grouped.
        ax : matplotlib.axes.Axes, optional
            The axes to draw on. By default the plot gets a new figure.

        Returns
        -------
        matplotlib.figure.Figure
            The new figure, or that of `ax`.

        Examples
        --------
        >>> import countfit as cf
        >>> fit = cf.fit("satellites ~ width", cf.datasets.load("crabs"))
        >>> figure = fit.plot.rootogram(up_to=10)
        >>> figure.axes[0].get_title("left")
        'Hanging rootogram'
        """
        return _drawn(ax, frequencies.rootogram, self._estimate, up_to)

    def frequencies(
        self, up_to: int | None = None, *, others: Any = (), labels: Sequence[str] | None = None, ax: Axes | None = None
    ) -> Figure:
        """Plot how often each count occurs, and how often each model expects it.

        Parameters
        ----------
        up_to : int, optional
            The count of the last bar, which also holds all higher counts. By default large counts are grouped.
        others : Fit or list of Fit, optional
            Further fits to overlay.
        labels : list of str, optional
            A name for each fit, this one first. By default the names say how the fits differ.
        ax : matplotlib.axes.Axes, optional
            The axes to draw on. By default the plot gets a new figure.

        Returns
        -------
        matplotlib.figure.Figure
            The new figure, or that of `ax`.

        Examples
        --------
        >>> import countfit as cf
        >>> fit = cf.fit("satellites ~ width", cf.datasets.load("crabs"))
        >>> figure = fit.plot.frequencies(others=fit.update(family="negbin"))
        >>> figure.axes[0].get_legend().get_texts()[-1].get_text()
        'Negative binomial'
        """
        return _drawn(ax, frequencies.frequencies, self._models(others, labels), up_to)

    def variance(
        self,
        by: str | Sequence[str] | None = None,
        *,
        bins: BinChoice | Mapping[str, BinChoice] | None = None,
        ax: Axes | None = None,
    ) -> Figure:
        """Plot the variances of groups of rows against their means.

        For counts, the Poisson, quasi-Poisson and negative binomial variance functions are drawn too.

        Parameters
        ----------
        by : str or list of str, optional
            The columns or expressions whose combinations are the groups. By default "fitted", the fitted mean.
        bins : int, sequence or dict, optional
            For a numeric `by`: a number of bins with about equally many rows, or interior cut points. A dictionary
            gives each column its own.
        ax : matplotlib.axes.Axes, optional
            The axes to draw on. By default the plot gets a new figure.

        Returns
        -------
        matplotlib.figure.Figure
            The new figure, or that of `ax`.

        Notes
        -----
        Variances are taken about each row's fitted mean, and corrected by n / df. The three curves are fitted at the
        model's own means, and a model whose variance is none of them gets a fourth.

        Examples
        --------
        >>> import countfit as cf
        >>> fit = cf.fit("satellites ~ width", cf.datasets.load("crabs"))
        >>> figure = fit.plot.variance(["dark", "width"], bins=[25, 27])
        >>> figure.axes[0].get_title("left")
        'Variance against mean'
        """
        return _drawn(ax, variance.variance, self._sample, by, bins)

    # The rows

    def linearity(
        self, x: str | None = None, *, bins: BinChoice | None = None, level: float = 0.95, ax: Axes | None = None
    ) -> Figure:
        """Plot binned data on the link scale, against the model's line in `x`.

        Parameters
        ----------
        x : str, optional
            A predictor, or an expression that rises or falls with one, such as "log(wage)". By default the first
            continuous predictor.
        bins : int or sequence, optional
            A number of bins with about equally many rows, or interior cut points. Each bin is closed on the right.
        level : float, default 0.95
            The confidence level of the bins' intervals.
        ax : matplotlib.axes.Axes, optional
            The axes to draw on. By default the plot gets a new figure.

        Returns
        -------
        matplotlib.figure.Figure
            The new figure, or that of `ax`.

        Notes
        -----
        The axis is the formula's own, such as `log(x)`, where `x` enters through one expression. In a two-part model
        the line is the count part's, and the bins show the misfit of the overall mean.

        Examples
        --------
        >>> import countfit as cf
        >>> fit = cf.fit("deaths ~ quarter", cf.datasets.load("aids"))
        >>> figure = fit.plot.linearity("quarter")
        >>> figure.axes[0].get_title("left")
        'Linearity on the log scale'
        """
        return _drawn(ax, linearity.linearity, self._sample, x, bins, level)

    def residuals(
        self,
        x: str | None = None,
        kind: ResidualKind | None = None,
        standardized: bool = False,
        *,
        seed: int | None = 0,
        ax: Axes | None = None,
    ) -> Figure:
        """Plot residuals with a smoother, against the fitted mean or another variable.

        Parameters
        ----------
        x : str, optional
            A column, an expression, "fitted" (the default), "link" for the linear predictor, or "order" for the
            rows' order. A column with one of these names takes precedence.
        kind : {"quantile", "deviance", "pearson", "response", "working"}, optional
            As in `Fit.residuals`. By default "quantile"; or, for a fit without a distribution, its own default.
        standardized : bool, default False
            Whether to divide each residual by its standard deviation, which allows for the scale and the leverage.
        seed : int or None, default 0
            The seed of randomised quantile residuals. None draws afresh.
        ax : matplotlib.axes.Axes, optional
            The axes to draw on. By default the plot gets a new figure.

        Returns
        -------
        matplotlib.figure.Figure
            The new figure, or that of `ax`.

        Examples
        --------
        >>> import countfit as cf
        >>> fit = cf.fit("deaths ~ quarter", cf.datasets.load("aids"))
        >>> figure = fit.plot.residuals("link", "pearson", standardized=True)
        >>> figure.axes[0].get_ylabel()
        'Standardized Pearson residual'
        """
        return _drawn(ax, residuals.residuals, self._sample, x, kind, seed, standardized)

    def qq(
        self,
        kind: ResidualKind | None = None,
        standardized: bool = False,
        *,
        level: float = 0.95,
        seed: int | None = 0,
        ax: Axes | None = None,
    ) -> Figure:
        """Plot the ordered residuals against the quantiles of the normal distribution.

        Quantile residuals get a simulated envelope that holds all of them at once. Other kinds get a line.

        Parameters
        ----------
        kind : {"quantile", "deviance", "pearson", "response", "working"}, optional
            As in `Fit.residuals`. By default "quantile"; or, for a fit without a distribution, its own default.
        standardized : bool, default False
            Whether to divide each residual by its standard deviation, which allows for the scale and the leverage.
        level : float, default 0.95
            The share of normal samples that lie wholly in the envelope.
        seed : int or None, default 0
            The seed of randomised quantile residuals and of the envelope. None draws afresh.
        ax : matplotlib.axes.Axes, optional
            The axes to draw on. By default the plot gets a new figure.

        Returns
        -------
        matplotlib.figure.Figure
            The new figure, or that of `ax`.

        Notes
        -----
        The envelope comes from 1,999 samples. It takes the estimates as known, so it is somewhat wide where a model has
        many coefficients for its rows. The line of other kinds is the standard normal's if they are standardized, and
        otherwise passes through the quartiles.

        Examples
        --------
        >>> import countfit as cf
        >>> fit = cf.fit("deaths ~ quarter", cf.datasets.load("aids"))
        >>> figure = fit.plot.qq("deviance", standardized=True)
        >>> figure.axes[0].get_ylabel()
        'Standardized deviance residual'
        """
        return _drawn(ax, residuals.qq, self._sample, kind, level, seed, standardized)

    def lift(self, data: Any = None, bins: int = 10, *, ax: Axes | None = None) -> Figure:
        """Plot the observed and the predicted rate, in bins of equal exposure by rising prediction.

        Parameters
        ----------
        data, bins
            As in `Fit.lift`.
        ax : matplotlib.axes.Axes, optional
            The axes to draw on. By default the plot gets a new figure.

        Returns
        -------
        matplotlib.figure.Figure
            The new figure, or that of `ax`.

        Examples
        --------
        >>> import countfit as cf
        >>> fit = cf.fit("incidents ~ type + year", cf.datasets.load("ships"), exposure="service")
        >>> fit.plot.lift(bins=4).axes[0].get_ylabel()
        'incidents per 1,000 units of service'
        """
        return _drawn(ax, lift.lift_chart, self._estimate, data, bins)

    def acf(
        self,
        time: str | None = None,
        by: str | None = None,
        lags: int | None = None,
        level: float = 0.95,
        *,
        seed: int | None = 0,
        ax: Axes | None = None,
    ) -> Figure:
        """Plot the autocorrelations of the Pearson residuals, over the range that independent rows would give.

        Parameters
        ----------
        time : str, optional
            As in `Fit.independence`.
        by : str, optional
            The column that has the units of a panel, within which the rows are paired. By default, where rows share a
            time, it is the fit's own grouping or an unused column of labels.
        lags : int, optional
            The greatest lag, counted in rows of the series. By default up to 30.
        level : float, default 0.95
            The chance that the range holds one lag's autocorrelation.
        seed : int or None, default 0
            The seed of the samples behind the range.
        ax : matplotlib.axes.Axes, optional
            The axes to draw on. By default the plot gets a new figure.

        Returns
        -------
        matplotlib.figure.Figure
            The new figure, or that of `ax`.

        Examples
        --------
        >>> import countfit as cf
        >>> fit = cf.fit("deaths ~ log(quarter)", cf.datasets.load("aids"))
        >>> figure = fit.plot.acf("quarter")
        >>> figure.axes[0].get_xlabel()
        "Lag along 'quarter'"
        """
        return _drawn(ax, autocorrelation.acf, self._estimate, time, by, lags, level, seed)

    def influence(self, *, ax: Axes | None = None) -> Figure:
        """Plot Cook's distance against leverage, with the three most influential rows named.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            The axes to draw on. By default the plot gets a new figure.

        Returns
        -------
        matplotlib.figure.Figure
            The new figure, or that of `ax`.

        Examples
        --------
        >>> import countfit as cf
        >>> fit = cf.fit("deaths ~ quarter", cf.datasets.load("aids"))
        >>> figure = fit.plot.influence()
        >>> figure.axes[0].get_ylabel()
        "Cook's distance"
        """
        return _drawn(ax, residuals.influence, self._estimate)

    def path(self, *, ax: Axes | None = None) -> Figure:
        """Plot the held-out score of a ridge, lasso or elastic net against its strength, as `fit.path()` has it.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            The axes to draw on. By default the plot gets a new figure.

        Returns
        -------
        matplotlib.figure.Figure
            The new figure, or that of `ax`.

        Examples
        --------
        >>> import countfit as cf
        >>> fit = cf.fit("satellites ~ width + dark", cf.datasets.load("crabs"), penalty="ridge")
        >>> fit.plot.path().axes[0].get_ylabel()
        'Mean held-out deviance'
        """
        return _drawn(ax, strength_path.path, self._estimate)

    @cached_property
    def _sample(self) -> Observations:
        return Observations(self._estimate)

    def _models(self, others: Any, labels: Sequence[str] | None) -> list[Model]:
        """This fit and the `others`, each with its name for a legend."""
        fits = list(others) if isinstance(others, list | tuple) else [others]
        estimates = [getattr(fit, "_estimate", fit) for fit in fits]
        if not all(isinstance(estimate, FittedModel) for estimate in estimates):
            raise OptionError("others must be a fit, or a list of fits.")
        return named([self._estimate, *estimates], labels)


def _drawn(ax: Axes | None, draw: Callable[..., None], *arguments: Any) -> Figure:
    """The figure of `ax`, or a new one, after `draw` has drawn on it."""
    ax = style.panel(ax)
    draw(ax, *arguments)
    figure = ax.figure.figure
    assert isinstance(figure, Figure)
    return figure
