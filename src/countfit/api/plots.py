"""A fit's plots and its report. Matplotlib is imported on first use."""

import os
from typing import TYPE_CHECKING

from countfit.api.checking import Checking

if TYPE_CHECKING:
    from countfit.plots.gallery import Plots


class Plotting(Checking):
    @property
    def plot(self) -> "Plots":
        """The plots, as in `fit.plot.rootogram()`. Each returns a Matplotlib Figure."""
        from countfit.plots.gallery import Plots

        return Plots(self._estimate)

    def report(self, path: str | os.PathLike[str], title: str | None = None) -> None:
        """Write one HTML file that works offline: the conclusion, effects, checks, plots, methods and code."""
        from countfit.report.document import report_fit

        report_fit(path, self._estimate, self.notes, title)
