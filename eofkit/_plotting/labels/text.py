"""Fonts, wrapping, titles and legends. Names and units come from users, so they are never read as mathtext."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.legend import Legend
from matplotlib.textpath import text_to_path

AS_TYPED: dict[str, Any] = {"parse_math": False, "usetex": False}
MINUS = "\N{MINUS SIGN}"
_SIZES = {"label": 0.7, "title": 0.8, "heading": 0.9}  # times matplotlib's font size, which is 10 pt by default
_SMALLEST = 6.0
_LEGEND_SPACING = {"borderaxespad": 0.1, "borderpad": 0.1, "handlelength": 1.4, "handletextpad": 0.4}


def points(role: str = "label") -> float:
    return max(_SIZES[role] * mpl.rcParams["font.size"], _SMALLEST)


def font(role: str = "label") -> dict[str, Any]:
    return {"fontsize": points(role), **AS_TYPED}


def width_of(text: str, size: float | None = None) -> float:
    """In inches, with a little to spare, for text of `size` points."""
    lines = text.splitlines() or [""]
    return max(_width(line, FontProperties(size=size or points())) for line in lines)


@lru_cache(maxsize=4096)
def _width(line: str, properties: FontProperties) -> float:
    return 1.05 * text_to_path.get_text_width_height_descent(line, properties, ismath=False)[0] / 72 if line else 0.0


def wrapped(text: str, inches: float, size: float | None = None) -> str:
    """Lines break between words, and within a word only if it is too long for a line of its own."""
    inches = max(inches, 0.5)
    lines = []
    for rest in text.splitlines():
        while len(rest) > 1 and (width := width_of(rest, size)) > inches:
            end = min(int(len(rest) * inches / width) + 3, len(rest) - 1)
            while end > 1 and width_of(rest[:end], size) > inches:
                end -= 1
            space, joint = rest.rfind(" ", 1, end + 1), max(rest.rfind(mark, 1, end) for mark in "_-") + 1
            end = space if space > 0 else joint or end
            lines.append(rest[:end])
            rest = rest[end:].lstrip()
        lines.append(rest)
    return "\n".join(lines)


def size_of(ax: Axes) -> tuple[float, float]:
    """Width and height in inches."""
    box = ax.get_position().transformed(ax.figure.transSubfigure)
    return box.width / ax.figure.dpi, box.height / ax.figure.dpi


def set_title(ax: Axes, text: str, pad: float = 0) -> None:
    """Above the legend, if there is one. The page wraps it once the panel's width is known."""
    if (legend := ax.get_legend()) and legend.get_gid() == "above":
        pad += legend.get_window_extent().height * 72 / ax.figure.dpi
    ax.set_title(text, y=1, pad=4 + pad, **font("title"))


def add_legend(
    owner: Axes | Figure, handles: Sequence[Artist], labels: Sequence[str], inches: float, **style: Any
) -> Legend:
    """In as many columns as fit into `inches`."""
    handle = 3 * points() / 72
    labels = [wrapped(label, inches - handle) for label in labels]
    widths = [width_of(label) + handle for label in labels]
    counts = range(min(len(labels), 8), 1, -1)
    columns = next((n for n in counts if sum(each.max() for each in np.array_split(widths, n)) <= inches), 1)
    style = _LEGEND_SPACING | {"columnspacing": 1, "labelspacing": 0.3, "frameon": False, "ncols": columns} | style
    # The labels go in afterwards, since matplotlib may leave out those that begin with an underscore.
    legend = owner.legend(handles, ["-"] * len(handles), fontsize=points(), **style)
    for text, label in zip(legend.get_texts(), labels, strict=True):
        text.set(text=label, **AS_TYPED)
    return legend


def add_legend_above(ax: Axes, handles: Sequence[Artist], labels: Sequence[str]) -> None:
    """Between the chart and its title, where it covers no data. Set the title afterwards."""
    add_legend(ax, handles, labels, size_of(ax)[0], loc="lower center", bbox_to_anchor=(0.5, 1)).set_gid("above")


def label_points(ax: Axes, x: np.ndarray, y: np.ndarray, labels: Sequence[str]) -> None:
    """Write each label on the side of its point where it covers least. The limits must be set."""
    size = np.array(size_of(ax))
    spots = ax.transLimits.transform(np.c_[x, y]) * size
    taken = [np.r_[spot - 0.04, spot + 0.04] for spot in spots]
    sides = np.array([(1, 0), (-1, 0), (0, 1), (0, -1), (1, 1), (-1, 1), (1, -1), (-1, -1)])
    for point, spot, label in zip(np.c_[x, y], spots, labels, strict=True):
        half = np.array([width_of(label), 1.3 * points() / 72]) / 2
        centres = spot + sides * (half + 0.07)
        low, high, others = centres - half, centres + half, np.array(taken)
        shared = np.minimum(high[:, None], others[:, 2:]) - np.maximum(low[:, None], others[:, :2])
        outside = (np.maximum(-low, 0) + np.maximum(high - size, 0)).sum(axis=1)
        best = np.argmin(shared.clip(0).prod(axis=2).sum(axis=1) + outside)
        taken.append(np.r_[low[best], high[best]])
        across, up = sides[best]
        ax.annotate(
            label,
            tuple(point),
            (5 * across, 5 * up),
            textcoords="offset points",
            ha=("center", "left", "right")[across],
            va=("center", "bottom", "top")[up],
            zorder=5,
            bbox={"facecolor": "white", "alpha": 0.7, "linewidth": 0, "pad": 0.5},
            **font(),
        )
