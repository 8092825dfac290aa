"""Plots for a page. They are SVG with real text, so that the browser draws labels in any script."""

import base64
import io
import threading
import warnings
from collections.abc import Callable
from typing import Any

import matplotlib

from countfit.plots import style
from countfit.report.page import Picture

# Half of a desktop page, and all of a phone's, at about the size of the text around it.
SIZE = (4.9, 3.6)
_SETTINGS = {"svg.fonttype": "none", "svg.hashsalt": "countfit", "font.sans-serif": ["DejaVu Sans", "Verdana"]}
_drawing = threading.Lock()


def picture(title: str, reading: str, draw: Callable[..., Any], *arguments: Any, height: float = SIZE[1]) -> Picture:
    """`draw(ax, *arguments)`, whatever theme the user has given Matplotlib."""
    defaults: Any = {
        name: value for name, value in matplotlib.rcParamsDefault.items() if not name.startswith("backend")
    }
    buffer = io.BytesIO()
    # The SVG writer takes its settings from nowhere else.
    with _drawing, matplotlib.rc_context(defaults | _SETTINGS), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from|Matplotlib currently does not support")
        figure = style.Chart((SIZE[0], height))
        draw(style.panel(figure.add_subplot()), *arguments)
        figure.savefig(buffer, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")))
    source = "data:image/svg+xml;base64," + base64.b64encode(buffer.getvalue()).decode()
    return Picture(title, reading, source, (round(96 * SIZE[0]), round(96 * figure.get_figheight())))
