"""Plots for a page. They are SVG with real text, so that the browser draws labels in any script."""

import base64
import io
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import matplotlib

from countfit.plots import style
from countfit.report.page import Picture

# Half of a desktop page, and all of a phone's, at about the size of the text around it.
SIZE = (4.9, 3.6)
_SETTINGS = {"svg.fonttype": "none", "svg.hashsalt": "countfit", "font.sans-serif": ["DejaVu Sans", "Verdana"]}
_drawing = threading.Lock()


def picture(title: str, reading: str, draw: Callable[..., Any], *arguments: Any, height: float = SIZE[1]) -> Picture:
    """The picture that `draw(ax, *arguments)` makes, unaffected by any theme that the user has given Matplotlib."""
    defaults: Any = {
        name: value for name, value in matplotlib.rcParamsDefault.items() if not name.startswith("backend")
    }
    buffer = io.BytesIO()
    # The SVG writer takes its settings from nowhere else.
    with _drawing, matplotlib.rc_context(defaults | _SETTINGS), _any_script():
        figure = style.Chart((SIZE[0], height))
        draw(style.panel(figure.add_subplot()), *arguments)
        figure.savefig(buffer, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")))
    source = "data:image/svg+xml;base64," + base64.b64encode(buffer.getvalue()).decode()
    return Picture(title, reading, source, (round(96 * SIZE[0]), round(96 * figure.get_figheight())))


@contextmanager
def _any_script() -> Iterator[None]:
    """Silence Matplotlib on letters that its fonts lack, since it is the browser that draws them.

    Only this one filter is taken back. `catch_warnings` would also undo what other threads do meanwhile.
    """
    filters: Any = warnings.filters
    warnings.filterwarnings("ignore", "Glyph .* missing from|Matplotlib currently does not support", UserWarning)
    added = filters[0]
    try:
        yield
    finally:
        with suppress(ValueError):
            filters.remove(added)
