"""The plot of a penalty's held-out score against its strength."""

import numpy as np
from matplotlib.axes import Axes

from countfit.model.fitted import FittedModel
from countfit.model.strength_path import score_name, strength_path
from countfit.numerals import number
from countfit.plots import marks, style

# Scores are drawn up to this many times as far above the best as the strongest penalty's is. Weak ones can be huge.
HEADROOM = 2.0
RULES = {"cv": "Best", "cv1se": "Within 1 error"}


def path(ax: Axes, estimate: FittedModel) -> None:
    """Draw the score with a band of one standard error, and mark the strengths of both rules."""
    found = strength_path(estimate)
    score = np.where(np.isfinite(found.score), found.score, np.nan)
    band = marks.band(ax, found.strength, score - found.std_error, score + found.std_error)
    line = ax.plot(found.strength, score, **style.look(0).line())[0]
    entries: list[style.Entry] = [((band, line), "Score, \u00b1 1 standard error")]
    for j, (rule, meaning) in enumerate(RULES.items()):
        strength = found.chosen(rule)
        mark = ax.axvline(strength, color=style.COLOURS[j + 1], linewidth=1.2, linestyle=style.DASHES[j + 1])
        nonzero = found.nonzero[found.strength == strength][0]
        # A ridge keeps every coefficient.
        kept = f", {nonzero:,} nonzero" if np.ptp(found.nonzero) else ""
        entries.append((mark, f"{meaning} ({rule}): {number(strength, 3)}{kept}"))
    best = int(found.score.argmin())
    error = found.std_error[best]
    top = score[best] + HEADROOM * (max(score[0] - score[best], 0) + error)
    is_cut = bool(np.nanmax(score, initial=-np.inf) > top > score[best])
    if is_cut:
        ax.set_ylim(score[best] - HEADROOM * error, top)
    style.log_scale(ax, "x")
    note = f"Lower is better. The fit uses {estimate.options.strength or 'cv'}."
    note += " Worse scores run off the top." if is_cut else ""
    style.finish(
        ax, "Cross-validation of the penalty", "Strength", f"Mean held-out {score_name(estimate)}", entries, note
    )
