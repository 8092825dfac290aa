"""`fit.plot`: every plot by name."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from countfit.errors import OptionError
from countfit.model.estimate import FittedModel
from countfit.plots import (
    caterpillar,
    curves,
    distributions,
    forest,
    frequencies,
    linearity,
    profile,
    residuals,
    style,
    variance,
)
from countfit.plots.binning import BinChoice
from countfit.plots.observations import Observations
from countfit.plots.series import Model, named


class Plots:
    """Each method returns a Matplotlib Figure: a new one, or that of `ax`.

    `x` and `by` name columns of the data. `others` are further fits to overlay, and `labels` name all the fits.
    """

    def __init__(self, estimate: FittedModel) -> None:
        self._estimate = estimate

    def __repr__(self) -> str:
        names = [name for name in vars(Plots) if not name.startswith("_")]
        return f"Call one of these, as in fit.plot.rootogram(): {', '.join(names)}."

    # The data

    def response(self, *, ax: Axes | None = None) -> Figure:
        """The distribution of the response."""
        return _on(ax, distributions.response, self._seen)

    def predictors(self, *columns: str, ax: Axes | None = None) -> Figure:
        """The distribution of each of these columns; of the model's predictors by default."""
        if ax is None and len(columns) != 1:
            return distributions.predictors(self._seen, columns)
        if len(names := columns or self._seen.predictors()) != 1:
            raise OptionError('One ax has room for one column. Name it, as in predictors("age", ax=ax).')
        return _on(ax, distributions.predictor, self._seen, names[0])

    def scatter(self, x: str | None = None, by: str | None = None, *, ax: Axes | None = None) -> Figure:
        """The response, or the rate, against `x`, with a smoother that owes nothing to the model."""
        return _on(ax, distributions.scatter, self._seen, x, by)

    # The fit

    def curve(
        self,
        x: str | None = None,
        by: str | None = None,
        *,
        others: Any = (),
        labels: Sequence[str] | None = None,
        data: str = "auto",
        bins: BinChoice | None = None,
        level: float = 0.95,
        ax: Axes | None = None,
    ) -> Figure:
        """The fitted mean along `x` with its confidence band, over `data` that are "raw", "binned" or "none"."""
        return _on(ax, curves.curve, self._models(others, labels), x, by, data, bins, level)

    def forest(
        self,
        terms: Sequence[str] | None = None,
        *,
        others: Any = (),
        labels: Sequence[str] | None = None,
        level: float = 0.95,
        ax: Axes | None = None,
    ) -> Figure:
        """Ratios with their intervals; the coefficients themselves where the link gives no ratio."""
        return _on(ax, forest.forest, self._models(others, labels), terms, level, ax is None)

    def profile(
        self, name: str | None = None, null: float | None = 0.0, *, level: float = 0.95, ax: Axes | None = None
    ) -> Figure:
        """The profile log-likelihood of a coefficient, with the three tests of `null`; or of alpha and the like."""
        return _on(ax, profile.profile, self._estimate, name, null, level)

    def ranef(
        self, group: str | None = None, term: str | None = None, *, level: float = 0.95, ax: Axes | None = None
    ) -> Figure:
        """A caterpillar plot of one grouping's random effects."""
        return _on(ax, caterpillar.caterpillar, self._estimate, group, term, level, ax is None)

    # The distribution

    def rootogram(self, up_to: int | None = None, *, ax: Axes | None = None) -> Figure:
        """Observed frequencies hanging from the expected ones, on a square-root scale."""
        return _on(ax, frequencies.rootogram, self._estimate, up_to)

    def frequencies(
        self, up_to: int | None = None, *, others: Any = (), labels: Sequence[str] | None = None, ax: Axes | None = None
    ) -> Figure:
        """How often each count occurs, and how often each model expects it."""
        return _on(ax, frequencies.frequencies, self._models(others, labels), up_to)

    def variance(self, by: str | Sequence[str] | None = None, *, bins: BinChoice | Mapping[str, BinChoice] | None = None, ax: Axes | None = None) -> Figure:
        """Group variances against group means, with the Poisson, quasi-Poisson and negative binomial curves."""
        return _on(ax, variance.variance, self._seen, by, bins)

    # The rows

    def linearity(
        self, x: str | None = None, *, bins: BinChoice | None = None, level: float = 0.95, ax: Axes | None = None
    ) -> Figure:
        """Binned data on the link scale, against the model's line in `x`."""
        return _on(ax, linearity.linearity, self._seen, x, bins, level)

    def residuals(
        self, x: str | None = None, kind: str | None = None, standardized: bool = False, *, seed: int | None = 0, ax: Axes | None = None
    ) -> Figure:
        """Residuals against the fitted mean, a column, or "order". By default they are quantile residuals."""
        return _on(ax, residuals.residuals, self._seen, x, kind, seed, standardized)

    def qq(self, kind: str | None = None, standardized: bool = False, *, level: float = 0.95, seed: int | None = 0, ax: Axes | None = None) -> Figure:
        """Quantile residuals against the normal, in a simulated envelope that holds all of them at once."""
        return _on(ax, residuals.qq, self._seen, kind, level, seed, standardized)

    def influence(self, *, ax: Axes | None = None) -> Figure:
        """Cook's distance against leverage, with the most influential rows named."""
        return _on(ax, residuals.influence, self._estimate)

    @cached_property
    def _seen(self) -> Observations:
        return Observations(self._estimate)

    def _models(self, others: Any, labels: Sequence[str] | None) -> list[Model]:
        fits = list(others) if isinstance(others, list | tuple) else [others]
        estimates = [getattr(fit, "_estimate", fit) for fit in fits]
        if not all(isinstance(estimate, FittedModel) for estimate in estimates):
            raise OptionError("others must be a fit, or a list of fits.")
        return named([self._estimate, *estimates], labels)


def _on(ax: Axes | None, draw: Callable[..., None], *arguments: Any) -> Figure:
    ax = style.panel(ax)
    draw(ax, *arguments)
    figure = ax.figure.figure
    assert isinstance(figure, Figure)
    return figure
