"""What a figure holds."""

import numpy as np


def line(figure, label):
    """The (x, y) of the line whose legend entry starts with this label."""
    (ax,) = figure.axes
    legend = ax.get_legend()
    entries = zip(legend.legend_handles, legend.get_texts(), strict=True)
    (handle,) = [handle for handle, text in entries if text.get_text().startswith(label)]
    getters = ("get_color", "get_marker", "get_linestyle", "get_markerfacecolor")
    alike = [each for each in ax.lines if all(getattr(each, name)() == getattr(handle, name)() for name in getters)]
    return np.array(alike[0].get_data(), dtype=float)


def bars(figure):
    """The centres, bottoms and tops."""
    corners = np.array([path.vertices[:4] for path in figure.axes[0].collections[0].get_paths()])
    return corners[:, :, 0].mean(axis=1), corners[:, 0, 1], corners[:, 1, 1]


def band(figure, at):
    """The lower and upper edge of the first band, at these places."""
    x, y = figure.axes[0].collections[0].get_paths()[0].vertices.T
    return np.array([[y[x == place].min(), y[x == place].max()] for place in at]).T


def segments(figure):
    return np.array(figure.axes[0].collections[0].get_segments())


def numbers(figure):
    """Every coordinate that is drawn."""
    (ax,) = figure.axes
    paths = [path.vertices for collection in ax.collections for path in collection.get_paths()]
    return np.concatenate([each.get_xydata() for each in ax.lines] + paths).ravel()


def words(figure):
    from matplotlib.text import Text

    return [text.get_text() for text in figure.findobj(Text)]
