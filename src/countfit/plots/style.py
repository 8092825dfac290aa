"""The style that all plots share. It is set on each artist, so that Matplotlib's global settings stay the user's."""

import io
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal
from functools import cache
from typing import Any

import numpy as np
from matplotlib import font_manager, ticker
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.layout_engine import TightLayoutEngine

from countfit.errors import OptionError
from countfit.labels import printable, width_of

INK = "#1f2429"
MUTED = "#565e66"
POINTS = "#6b7681"
BARS = "#c9d1d8"
GRID = "#e9ecef"
# Okabe and Ito's colours, which stay distinct under colour blindness.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000", "#8c6d31")
DASHES = ("-", (0, (5, 2)), (0, (1, 1.4)), (0, (6, 1.5, 1.2, 1.5)))
MARKERS = "os^DvPX*"
SIZE = (6.4, 4.2)
SMALL = 9.0
NORMAL = 10.0
LARGE = 11.5
# Fonts for the scripts that Matplotlib's own lacks, as Linux, macOS and Windows name them.
OTHER_SCRIPTS = (
    *("Noto Sans CJK JP", "Noto Sans Devanagari", "Noto Sans Bengali", "Noto Sans Thai", "Arial Unicode MS"),
    *("Microsoft YaHei", "Yu Gothic", "Malgun Gothic", "Nirmala UI", "Leelawadee UI"),
)
# A tick this near to zero, relative to the axis's largest value, is zero but for rounding.
ZERO_TICK = 1e-10
# Half of an axis's range, and a little more so that rounding doesn't drop a tick at its very end.
HALF_RANGE = 0.500001
# Ticks are in scientific notation on an axis whose largest value is outside this range, or below TINY_TICK.
PLAIN_RANGE = (1e-3, 1e7)
TINY_TICK = 1e-6
# The multiples of a power of ten that get a tick on a log scale, by the ratio of its ends that they suit up to.
LOG_TICKS = ((5, (1.0, 1.5, 2.0, 3.0, 5.0, 7.0)), (12, (1.0, 2.0, 3.0, 5.0)), (200, (1.0, 2.0, 5.0)), (np.inf, (1.0,)))

# A legend's handle, and its label.
Entry = tuple[Any, str]


class Chart(Figure):
    """A Figure that a notebook shows without pyplot, and that fits its margins to its labels as it is drawn.

    With a layout engine of its own, every savefig would draw it twice. Margins that the user sets are kept.
    """

    def __init__(self, size: tuple[float, float] = SIZE) -> None:
        super().__init__(figsize=size, facecolor="white", layout="none")  # type: ignore[arg-type]
        self._margins = dict(vars(self.subplotpars))

    def draw(self, renderer: Any) -> None:
        """Draw the figure, after fitting its margins to its labels unless the user has set them."""
        # savefig(bbox_inches="tight") pins the axes by locators, while it moves the figure's edges.
        is_pinned = all(ax.get_axes_locator() for ax in self.axes)
        if not (is_pinned or self.get_layout_engine()) and vars(self.subplotpars) == self._margins:
            # Given a rectangle, it would measure everything twice.
            TightLayoutEngine(pad=0.4, h_pad=1.0, w_pad=1.0, rect=None).execute(self)  # type: ignore[arg-type]
            self._margins = dict(vars(self.subplotpars))
        super().draw(renderer)

    def _repr_png_(self) -> tuple[bytes, dict[str, int]]:
        buffer = io.BytesIO()
        self.savefig(buffer, format="png", dpi=192)
        return buffer.getvalue(), {"width": round(96 * self.get_figwidth())}


@dataclass(frozen=True)
class Look:
    """The colour, dashes and marker of one series. Series differ in all three, for printing in grey.

    The methods give the settings for `Axes.plot`, with any `changes`.
    """

    colour: str
    dashes: Any
    marker: str

    def line(self, **changes: Any) -> dict[str, Any]:
        return {"color": self.colour, "linestyle": self.dashes, "linewidth": 1.8} | changes

    def dots(self, **changes: Any) -> dict[str, Any]:
        return {"color": self.colour, "marker": self.marker, "markersize": 4.5, "linestyle": "none"} | changes

    def joined_dots(self, **changes: Any) -> dict[str, Any]:
        return self.dots(**self.line(linewidth=1.4, **changes))


def look(series: int) -> Look:
    return Look(COLOURS[series], DASHES[series % len(DASHES)], MARKERS[series])


def require_few(series: int, what: str) -> None:
    """Raise if there are more series than colours. `what` names them in the message."""
    if series > len(COLOURS):
        raise OptionError(f"A plot can tell {len(COLOURS)} {what} apart, and this has {series:,}. Choose fewer.")


def panel(ax: Axes | None) -> Axes:
    """The user's axes, or those of a new figure, in the style."""
    if ax is None:
        ax = Chart().add_subplot()
    elif not isinstance(ax, Axes):
        raise OptionError(f"ax must be one Matplotlib Axes, not a {type(ax).__name__}.")
    ax.set_facecolor("white")
    ax.set_axisbelow(True)
    ax.grid(True, axis="y", color=GRID, linewidth=0.8, linestyle="-")
    ax.grid(False, axis="x")
    ax.spines[["top", "right"]].set_visible(False)
    ax.spines[["left", "bottom"]].set(color=POINTS, linewidth=0.8, in_layout=False)
    ax.tick_params(color=POINTS, labelcolor=INK, labelsize=SMALL, length=3, width=0.8)
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_locator(_RoundSteps(7, steps=[1, 2, 5, 10]))
        axis.set_major_formatter(_Numbers())
    return ax


def panel_grid(shown: int, total: int, what: str, size: tuple[float, float]) -> tuple[Figure, list[Axes]]:
    """A figure with so many panels of this size. Its title says so if they are only the first of a `total`."""
    columns = 2 if shown == 4 else min(3, shown)
    rows = -(-shown // columns)
    figure = Chart((size[0] * columns, size[1] * rows) if shown > 1 else SIZE)
    if total > shown:
        figure.suptitle(f"The first {shown} of {total:,} {what}", fontsize=LARGE, color=INK)
    return figure, [panel(figure.add_subplot(rows, columns, j + 1)) for j in range(shown)]


def finish(ax: Axes, title: str, x: str, y: str, entries: Sequence[Entry] = (), note: str = "") -> None:
    """Add the axis labels and, above the data where they hide none of it, the legend, a note and the title."""
    width, height = _points(ax)
    for axis, label, room in ((ax.xaxis, x, width), (ax.yaxis, y, 0.95 * height)):
        axis.label.update(plain(_wrapped(label, room, NORMAL, 2), NORMAL))
    above = 5.0 + (_legend(ax, entries, width) if entries else 0.0)
    if note:
        lines = _wrapped(note, width, SMALL, 3)
        place: dict[str, Any] = {"xycoords": "axes fraction", "xytext": (0, above), "textcoords": "offset points"}
        ax.annotate(xy=(0, 1), va="bottom", in_layout=False, **place, **plain(lines, SMALL, MUTED))
        above += 1.25 * SMALL * (lines.count("\n") + 1) + 2
    settings = plain(_wrapped(title, width, 1.15 * LARGE, 2), LARGE)
    ax.set_title(settings.pop("text"), loc="left", y=1.0, pad=above + 3, fontweight="bold", **settings)


def plain(text: str, size: float = SMALL, colour: str = INK) -> dict[str, Any]:
    """The settings under which `text` is drawn as it is: a $ starts no mathematics."""
    family = ["sans-serif"] if max(text, default="") < "\u0530" else ["sans-serif", *_other_fonts()]
    return {"text": text, "fontsize": size, "color": colour, "fontfamily": family, "parse_math": False, "usetex": False}


def short(label: object, most: int = 28) -> str:
    """The label as one line of at most this width. It is cut in the middle, since labels often differ at the end."""
    text = printable(label)
    keep = min(most, len(text))
    while width_of(cut := text if keep == len(text) else _without_middle(text, keep)) > most:
        keep -= 1
    return cut


def level_ticks(ax: Axes, levels: Sequence[object], vertical: bool = False, most: int = 28) -> None:
    """Label the places 0, 1, 2, ... with these levels, slanted or thinned where they wouldn't fit."""
    labels = [short(level, most) for level in levels]
    width, height = _points(ax)
    room = height if vertical else width
    slanted = not vertical and (max(map(width_of, labels)) + 1) * len(labels) * 0.6 * SMALL > room
    step = 1
    if vertical or slanted:
        spacing = 1.05 if vertical else 1.8
        step = int(np.ceil(len(labels) * SMALL * spacing / room)) or 1
    labels = [short(level, 16) for level in levels] if slanted else labels
    settings = plain("".join(labels))
    settings |= {"rotation": 40, "ha": "right", "rotation_mode": "anchor"} if slanted else {}
    del settings["text"]
    (ax.yaxis if vertical else ax.xaxis).set_ticks(range(0, len(labels), step), labels[::step], **settings)


def label_room(ax: Axes) -> int:
    """The number of characters that labels down the side may take, leaving over half of the width to the data."""
    return int(np.clip(0.1 * _points(ax)[0], 18, 50))


def whole_ticks(axis: Axis) -> None:
    axis.set_major_locator(_RoundSteps(8, integer=True, steps=[1, 2, 5, 10], min_n_ticks=1))


def log_scale(ax: Axes, which: str) -> None:
    """Put the axis "x" or "y" on a log scale, with ticks at round numbers however narrow the range."""
    ax.set(**{f"{which}scale": "log"})
    axis = getattr(ax, f"{which}axis")
    axis.set_major_locator(_RoundRatios())
    axis.set_minor_locator(ticker.NullLocator())
    axis.set_major_formatter(_Numbers())


def as_logarithms(axis: Axis) -> None:
    """Label an axis on which log10 of the values was drawn, as an image must be, with the values themselves."""
    ticks = _round_ratios(*10.0 ** np.array(axis.get_view_interval()))
    axis.set_major_locator(ticker.FixedLocator(list(np.log10(ticks))))
    axis.set_major_formatter(lambda at, _: _number(10.0**at, ticks.max()))


def side_grid(ax: Axes) -> None:
    """Turn the grid lines upright, for plots whose values run across."""
    ax.grid(False, axis="y")
    ax.grid(True, axis="x", color=GRID, linewidth=0.8, linestyle="-")
    ax.tick_params(axis="y", length=0)


def set_height(ax: Axes, inches: float) -> None:
    """Set the height of a figure that holds this panel alone."""
    assert isinstance(ax.figure, Figure)
    ax.figure.set_figheight(max(inches, 2.2))


def round_step(least: float, whole: bool = False) -> float:
    """The first of 1, 2, 2.5, 5, 10, ... (or of their tenths) that is at least this."""
    power = 10.0 ** np.floor(np.log10(max(least, 1) if whole else least))
    steps = (step * power for step in (1, 2, 2.5, 5, 10))
    return float(next(step for step in steps if step >= least and not (whole and step % 1)))


def reference_line(ax: Axes, at: float = 0.0, vertical: bool = False) -> Artist:
    return (ax.axvline if vertical else ax.axhline)(at, color=INK, linewidth=0.8, zorder=2.5)


class _Numbers(ticker.Formatter):
    """The formatter of tick labels. It never uses an offset that the reader must add."""

    def __call__(self, x: float, pos: int | None = None) -> str:
        limits = [0.0, 0.0] if self.axis is None else self.axis.get_view_interval()
        low, high = sorted(limits)
        largest = max(-low, high)
        return _number(0.0 if abs(x) < ZERO_TICK * largest and low <= 0 else x, largest)


class _RoundSteps(ticker.MaxNLocator):
    """A locator of ticks at round steps. It omits those beyond each end, which cost as much as those that show."""

    def __call__(self) -> Any:
        assert self.axis is not None
        ticks = np.asarray(super().__call__())
        low, high = sorted(self.axis.get_view_interval())
        return ticks[np.abs(ticks - (low + high) / 2) <= HALF_RANGE * (high - low)]


class _RoundRatios(ticker.Locator):
    """A locator of ticks at round numbers on a log scale."""

    def __call__(self) -> Any:
        assert self.axis is not None
        return _round_ratios(*sorted(self.axis.get_view_interval()))


def _number(x: float, largest: float) -> str:
    """A tick's label, in the notation that suits the `largest` value on its axis."""
    if x and (largest >= PLAIN_RANGE[1] or largest < PLAIN_RANGE[0] or abs(x) < TINY_TICK):
        text = np.format_float_scientific(x, 9, trim="-", exp_digits=1).replace("+", "").replace(".e", "e")
    else:
        text = format(Decimal(f"{x + 0.0:.10g}"), ",f" if largest >= 1e4 else "f")
    return text.replace("-", "\u2212")


def _round_ratios(low: float, high: float) -> Any:
    """The round numbers between two limits, for the ticks of a log scale."""
    if high < 3 * low:
        ticks = ticker.MaxNLocator(5, steps=[1, 2, 5, 10], min_n_ticks=3).tick_values(low, high)
    else:
        multiples = next(multiples for widest, multiples in LOG_TICKS if high < widest * low)
        ticks = ticker.LogLocator(subs=multiples, numticks=7).tick_values(low, high)
    return np.array([tick for tick in ticks if low <= tick <= high] or [low, high])


def _legend(ax: Axes, entries: Sequence[Entry], width: float) -> float:
    """Add the legend above the axes, in as few rows as fit this width, and return its height in points."""
    labels = [short(label, int(width / (0.56 * SMALL)) - 5) for _, label in entries]
    widths = [SMALL * (0.55 * width_of(label) + 3.2) for label in labels]
    for rows in range(1, len(labels) + 1):
        columns = np.array_split(widths, -(-len(labels) // rows))
        if sum(column.max() for column in columns) <= width + SMALL:
            break
    legend = ax.legend(
        [handle for handle, _ in entries],
        ["x"] * len(labels),  # Matplotlib would drop a label that starts with an underscore
        loc="lower left",
        bbox_to_anchor=(0, 1),
        ncols=len(columns),
        fontsize=SMALL,
        frameon=False,
        borderpad=0,
        labelspacing=0.3,
        handlelength=1.7,
        handletextpad=0.5,
        columnspacing=1.0,
        borderaxespad=0,
    )
    legend.set_bbox_to_anchor((0, 1 + 5 / _points(ax)[1]))
    legend.set_in_layout(False)
    for text, label in zip(legend.get_texts(), labels, strict=True):
        text.update(plain(label))
    return len(columns[0]) * 1.35 * SMALL + 1


def _points(ax: Axes) -> tuple[float, float]:
    """The approximate width and height, in points, that the axes will have once they are laid out."""
    spec = ax.get_subplotspec()
    box = ax.bbox
    if spec is None or not (isinstance(ax.figure, Chart) or ax.figure.get_layout_engine()):  # type: ignore[union-attr]
        return 72 * box.width / ax.figure.dpi, 72 * box.height / ax.figure.dpi
    rows, columns = spec.get_geometry()[:2]
    whole = 72 * np.array(ax.figure.bbox.size) / ax.figure.dpi
    labelled = isinstance(ax.yaxis.get_major_locator(), ticker.FixedLocator)
    labels = max(width_of(text.get_text()) for text in ax.get_yticklabels()) if labelled else 9
    width = whole[0] * len(spec.colspan) / columns - 0.56 * SMALL * labels - 15
    return max(width, 90.0), max(whole[1] * len(spec.rowspan) / rows - 75, 60.0)


def _wrapped(text: str, room: float, size: float, most_lines: int) -> str:
    """The text broken into lines that fit `room` points at this font size."""
    text = printable(text)
    width = max(int(room / (0.54 * size) * len(text) / max(width_of(text), 1)), 8)
    return "\n".join(textwrap.wrap(text, width, max_lines=most_lines, placeholder="\u2026", break_on_hyphens=False))


def _without_middle(text: str, keep: int) -> str:
    return f"{text[: keep // 2]}\u2026{text[len(text) - (keep - 1) // 2 :]}"


@cache
def _other_fonts() -> list[str]:
    """The installed fonts for scripts that Matplotlib's own font lacks."""
    installed = {font.name for font in font_manager.fontManager.ttflist}
    return [name for name in OTHER_SCRIPTS if name in installed]
