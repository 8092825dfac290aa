"""A fit's summary, explanation, plots and report. Matplotlib is imported on first use."""

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING

from countfit.api.checking import CheckingMethods

if TYPE_CHECKING:
    from countfit.plots.gallery import Plots
    from countfit.report.explanation import Explanation


class ReportingMethods(CheckingMethods):
    """The members of `Fit` that summarize it, explain it, draw it and write its report."""

    def summary(self) -> str:
        """The summary that printing the fit shows.

        Returns
        -------
        str
            The text. It shows without quotes at a prompt, and as tables in a notebook.

        Examples
        --------
        >>> import countfit as cf
        >>> fit = cf.fit("satellites ~ width", cf.datasets.load("crabs"))
        >>> fit.summary() == str(fit)
        True
        """
        from countfit.report.summary import summarize
        from countfit.report.text import PrintedSummary

        return PrintedSummary.of(summarize(self._estimate, self.notes))

    def explain(
        self, variables: str | Sequence[str] | None = None, level: float = 0.95, *, per: float | None = None
    ) -> "Explanation":
        """The fit in plain sentences.

        Parameters
        ----------
        variables : str or list of str, optional
            The columns to explain; the others are only named. By default all are explained, but for seasonal terms
            and factors of seven or more levels.
        level : float, default 0.95
            The confidence level.
        per : float, optional
            The units of exposure that rates are for.

        Returns
        -------
        Explanation
            A tuple of sentences. Print it, or loop over them.

        Notes
        -----
        - A straight line is told as a rise of 1, or of a power of ten that suits its spread; a logarithm as a 10%
          higher value; any other curve by its shape, with the size of each clear rise and fall; a factor as each level
          against the first. An interaction is told at each level of its partners, or at the 10th and 90th percentiles
          of one numeric partner.
        - Counts and any log link are told in percent, or from a ratio of 2 as so many times; the logit link in odds;
          the identity link in differences; other links for a probability in average percentage points.
        - An interval that includes no change is told as "no clear evidence". Intervals aren't adjusted for their
          number. The fit's corrections are among the sentences.
        - Seasonal terms and large factors are explained if they are in an interaction. A variable that would take over
          12 sentences, or 60 if you named it, gets a pointer to `ratio`.

        Examples
        --------
        >>> import countfit as cf
        >>> fit = cf.fit("satellites ~ width", cf.datasets.load("crabs"), "negbin")
        >>> print(fit.explain())
        - A rise of 1 in width goes with 21% more satellites (95% CI 10% to 33%).
        - These are associations in the data, and don't show that one thing causes another.
        """
        from countfit.report.explanation import explain

        return explain(self._estimate, self.notes, variables, level, per)

    @property
    def plot(self) -> "Plots":
        """The plots, as in `fit.plot.rootogram()`. Each returns a Matplotlib Figure."""
        from countfit.plots.gallery import Plots

        return Plots(self._estimate)

    def report(self, path: str | os.PathLike[str], title: str | None = None) -> None:
        """Write one HTML file that works offline: the conclusion, effects, checks, plots, methods and code.

        Parameters
        ----------
        path : str or path
            The file to write.
        title : str, optional
            The page's title.

        Examples
        --------
        >>> import countfit as cf
        >>> fit = cf.fit("deaths ~ log(quarter)", cf.datasets.load("aids"))
        >>> fit.report("aids.html", title="Deaths from AIDS")
        """
        from countfit.report.document import report_fit

        report_fit(path, self._estimate, self.notes, title)

    def __repr__(self) -> str:
        from countfit.report.summary import summarize
        from countfit.report.text import summary_text

        return summary_text(summarize(self._estimate, self.notes))

    def _repr_html_(self) -> str:
        from countfit.report.html import render
        from countfit.report.summary import summarize

        return render("summary.html", summary=summarize(self._estimate, self.notes))
