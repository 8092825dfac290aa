"""The lift chart."""

from typing import Any

from matplotlib.axes import Axes

from countfit.model.arrays import as_new_data
from countfit.model.exposure import Exposure
from countfit.model.fitted import FittedModel
from countfit.model.predict import readable_unit
from countfit.plots import style
from countfit.plots.observations import rate_name
from countfit.validation.scores import lift


def lift_chart(ax: Axes, estimate: FittedModel, data: Any, bins: int) -> None:
    """Draw the observed and the predicted rate in each bin of the lift table."""
    table = lift(estimate, as_new_data(estimate, data), bins, {}, "average")
    response = estimate.design.spec.response
    assert response is not None
    exposure = Exposure.of(estimate.design, estimate.family)
    unit = readable_unit(table["predicted"].mean()) if exposure else 1.0
    measure = "Proportion" if estimate.family.support == "trials" else f"Mean of {style.short(response.label, 40)}"
    if exposure:
        measure = rate_name(style.short(response.label, 40), exposure, unit)
    (predicted,) = ax.plot(table.index, unit * table["predicted"], **style.look(0).line())
    (observed,) = ax.plot(table.index, unit * table["observed"], "o", color=style.INK, markersize=5, clip_on=False)
    ax.set_xlim(0.5, len(table) + 0.5)
    if (table[["observed", "predicted"]] >= 0).all(axis=None):
        ax.set_ylim(0.0, 1.06 * ax.dataLim.y1 or 1.0)
    style.whole_ticks(ax.xaxis)
    entries = [(observed, "Observed"), (predicted, "Predicted")]
    across = f"Bins of equal {'exposure' if exposure else 'size'}, from the lowest prediction to the highest"
    style.finish(ax, "Lift", across, measure, entries)
