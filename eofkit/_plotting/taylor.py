"""The Taylor diagram: the radius is a pattern's relative spread, and the angle's cosine its correlation."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Circle, Wedge
from matplotlib.ticker import MaxNLocator

from eofkit._plotting.figures import new_figure
from eofkit._plotting.series import COLOURS
from eofkit._plotting.text import LETTERS_PER_INCH, SMALL, add_legend, wrapped

_MARKERS = "os^DvPX<>p"
_CORRELATIONS = np.array([0, 0.2, 0.4, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99])
_GRID: dict[str, Any] = {"color": "0.8", "linewidth": 0.5, "zorder": 0}
_DIFFERENCE = "#5b8c5a"


def draw_taylor(points: Mapping[str, tuple[float, float]]) -> Figure:
    """`points` are (correlation, ratio of deviations), by name."""
    correlation, ratio = np.array(list(points.values())).T
    is_half = bool((correlation < 0).any())
    is_drawn = np.isfinite(correlation + ratio)
    names = [wrapped(name + ("" if drawn else " (undefined)"), 3) for name, drawn in zip(points, is_drawn, strict=True)]
    names = ["Observed", "centred RMS difference", *names]
    # The legend goes below, in as many columns as fit, and the figure grows to hold it.
    width, height = (8.5, 5.0) if is_half else (6.5, 6.0)
    longest = max(len(line) for name in names for line in name.splitlines())
    columns = int(np.clip(width // (longest / LETTERS_PER_INCH + 0.6), 1, len(names)))
    lines = -(-len(names) // columns) * max(name.count("\n") + 1 for name in names)
    figure = new_figure((width, height + 0.18 * lines))
    ax = figure.add_subplot()
    handles = [ax.plot(1, 0, "k*", markersize=13, clip_on=False, zorder=4)[0]]
    handles += ax.plot([], [], color=_DIFFERENCE, linewidth=0.7, linestyle="--")
    _draw_frame(ax, max(1.4, 1.08 * ratio[is_drawn].max(initial=0)), is_half)
    x, y = ratio * correlation, ratio * np.sqrt(1 - np.minimum(correlation**2, 1))
    for index, name in enumerate(points):
        handles += ax.plot(
            x[index],
            y[index],
            # Seven colours and ten markers share no factor, so seventy runs all differ.
            marker=_MARKERS[index % len(_MARKERS)],
            color=COLOURS[index % len(COLOURS)],
            markersize=7 if len(points) < 20 else 5.5,
            markeredgecolor="white",
            markeredgewidth=0.4,
            linestyle="none",
            clip_on=False,
            zorder=5,
            label=name,
        )
    add_legend(figure, handles, names, loc="outside lower center", ncols=columns, columnspacing=1)
    return figure


def _draw_frame(ax: Axes, reach: float, is_half: bool) -> None:
    radii = np.asarray(MaxNLocator(7, steps=[1, 2, 2.5, 5, 10]).tick_values(0, reach))
    reach = radii[-1]
    frame = Wedge((0, 0), reach, 0, 180 if is_half else 90, fill=False, linewidth=0.8, clip_on=False)
    ax.add_patch(frame)
    circles = [Circle((0, 0), radius, fill=False, **_GRID) for radius in radii[1:-1]]
    circles.append(Circle((0, 0), 1, fill=False, color="0.2", linewidth=0.7))
    for radius in radii[1 :: 1 + is_half]:
        circles.append(Circle((1, 0), radius, fill=False, color=_DIFFERENCE, linewidth=0.6, linestyle="--"))
        x, y = 1 - 0.6 * radius, 0.8 * radius
        if np.hypot(x, y) < 0.95 * reach and (is_half or x > 0.05 * reach):
            backing = {"facecolor": "white", "linewidth": 0, "pad": 1}
            ax.text(x, y, f"{radius:g}", color=_DIFFERENCE, ha="center", va="center", bbox=backing, **SMALL)
    for circle in circles:
        ax.add_patch(circle).set_clip_path(frame)
    for value in np.r_[-_CORRELATIONS[1:], _CORRELATIONS] if is_half else _CORRELATIONS:
        ax.plot([0, reach * value], [0, reach * np.sqrt(1 - value**2)], **_GRID)
        _on_rim(ax, f"{value:g}".replace("-", "\N{MINUS SIGN}"), np.arccos(value), reach, 8)
    _on_rim(ax, "pattern correlation", np.pi / (2 if is_half else 4), reach, 22)
    ticks = np.r_[-radii[:0:-1], radii] if is_half else radii
    ax.set_xticks(ticks, [f"{abs(tick):g}" for tick in ticks])
    ax.set_yticks([] if is_half else radii, [] if is_half else [f"{radius:g}" for radius in radii])
    # The limits leave room for the labels on the rim.
    ax.set(xlim=(-1.06 * reach * is_half, 1.06 * reach), ylim=(0, reach * (1.14 if is_half else 1.06)), aspect=1)
    ax.spines[:].set_visible(False)
    ax.tick_params(labelsize="small")
    ax.set_xlabel("spatial standard deviation, relative to the observed", **SMALL)


def _on_rim(ax: Axes, label: str, angle: float, reach: float, points: float) -> None:
    direction = np.array([np.cos(angle), np.sin(angle)])
    ax.annotate(
        label,
        tuple(reach * direction),
        tuple(points * direction),
        textcoords="offset points",
        rotation=np.rad2deg(angle) - 90,
        ha="center",
        va="center",
        **SMALL,
    )
