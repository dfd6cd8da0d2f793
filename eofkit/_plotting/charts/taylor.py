"""The Taylor diagram: the radius is a pattern's relative standard deviation, and the angle's cosine its correlation."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.cbook import normalize_kwargs
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Circle, Wedge
from matplotlib.ticker import MaxNLocator

from eofkit._plotting.labels.text import MINUS, font, set_title, size_of
from eofkit._plotting.labels.ticks import style_ticks
from eofkit._plotting.options import WIDTHS, Look
from eofkit._plotting.page.compose import Block, Chart, compose
from eofkit._plotting.panels.colours import LINE_COLOURS

_MARKERS = "os^DvPX<>p"
_CORRELATIONS = np.array([0, 0.2, 0.4, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99])
_FEW_CORRELATIONS = np.array([0, 0.4, 0.7, 0.9, 0.99])
_GRID: dict[str, Any] = {"color": "0.8", "linewidth": 0.5, "zorder": 0}
_DIFFERENCE = "#4a7a49"
_OBSERVED: dict[str, Any] = {"color": "black", "marker": "*", "markersize": 9, "linestyle": "none"}
_MOST_RUNS_NAMED = 12


def taylor_figure(table: pd.DataFrame, look: Look, heading: str = "") -> Figure:
    """A diagram for each mode of a `metrics_table`. The modes of a single run share one."""
    is_one_run = table["label"].nunique() == 1
    # Beyond a dozen runs, the members of a model share its marker.
    key = "mode" if is_one_run and table["mode"].nunique() > 1 else "label"
    key = "model" if table["label"].nunique() > _MOST_RUNS_NAMED else key
    parts = {"": table} if key == "mode" else dict(list(table.groupby("mode", sort=False))[: len(look.axes) or None])
    table = pd.concat(parts.values())
    styles: dict[str, dict[str, Any]] = {
        # Seven colours and ten markers share no factor, so seventy runs all differ.
        name: {"marker": _MARKERS[index % len(_MARKERS)], "color": LINE_COLOURS[index % len(LINE_COLOURS)]}
        | {"markersize": 5.5 if len(table) < 20 * len(parts) else 4.5, "linestyle": "none"}
        | {"markeredgecolor": "white", "markeredgewidth": 0.3}
        | normalize_kwargs(look.style, Line2D)
        for index, name in enumerate(table[key].unique())
    }
    is_drawn = np.isfinite(table["pattern_correlation"] + table["pattern_std_ratio"])
    is_half = bool((table["pattern_correlation"] < 0).any())
    reach = max(1.4, 1.08 * table["pattern_std_ratio"][is_drawn].to_numpy().max(initial=0))

    def draw(ax: Axes, title: str, part: pd.DataFrame) -> None:
        ax.set_aspect(1)
        _draw_frame(ax, reach, is_half)
        ax.plot(1, 0, clip_on=False, zorder=4, **_OBSERVED)
        for name, runs in part.groupby(key, sort=False):
            correlation, ratio = runs["pattern_correlation"].to_numpy(), runs["pattern_std_ratio"].to_numpy()
            x, y = ratio * correlation, ratio * np.sqrt(1 - np.minimum(correlation**2, 1))
            ax.plot(x, y, **styles[name])[0].set(clip_on=False, zorder=5, label=name)
        set_title(ax, "" if heading else title, 22 if is_half else 8)

    handles = [Line2D([], [], **_OBSERVED), Line2D([], [], color=_DIFFERENCE, linewidth=0.7, linestyle="--")]
    handles += [Line2D([], [], **style) for style in styles.values()]
    names = [name + " (undefined)" * (not is_drawn[table[key] == name].any()) for name in styles]
    charts = [Chart(partial(draw, title=title, part=part), 3.6, 1.0 + is_half) for title, part in parts.items()]
    is_small = len(charts) == 1 and not is_half and len(names) <= _MOST_RUNS_NAMED
    return compose(
        [Block(chart=chart) for chart in charts],
        look,
        heading=heading,
        legend=(handles, ["Observed", "Centred RMS difference", *names]),
        width=WIDTHS["single" if is_small else "double"],
    )


def _draw_frame(ax: Axes, reach: float, is_half: bool) -> None:
    radii = np.asarray(
        MaxNLocator(7 if size_of(ax)[0] > 2 + 2 * is_half else 4, steps=[1, 2, 2.5, 5, 10]).tick_values(0, reach)
    )
    reach = radii[-1]
    frame = Wedge((0, 0), reach, 0, 180 if is_half else 90, fill=False, linewidth=0.8, clip_on=False)
    ax.add_patch(frame)
    circles = [Circle((0, 0), radius, fill=False, **_GRID) for radius in radii[1:-1]]
    circles.append(Circle((0, 0), 1, fill=False, color="0.2", linewidth=0.7))
    for radius in radii[1 :: 1 + is_half]:
        circles.append(Circle((1, 0), radius, fill=False, color=_DIFFERENCE, linewidth=0.6, linestyle="--"))
        x, y = 1 - 0.6 * radius, 0.8 * radius
        if np.hypot(x, y) < 0.9 * reach and (is_half or x > 0.08 * reach):
            backing = {"facecolor": "white", "linewidth": 0, "pad": 1}
            ax.text(x, y, f"{radius:g}", color=_DIFFERENCE, ha="center", va="center", bbox=backing, **font())
    for circle in circles:
        ax.add_patch(circle).set_clip_path(frame)
    marked = _CORRELATIONS if size_of(ax)[0] > 2 * (1 + is_half) else _FEW_CORRELATIONS
    for value in np.r_[-marked[1:], marked] if is_half else marked:
        ax.plot([0, reach * value], [0, reach * np.sqrt(1 - value**2)], **_GRID)
        if value or is_half:  # on a quarter circle, zero would stand on the axis' last label
            _on_rim(ax, f"{value:g}".replace("-", MINUS), np.arccos(value), reach, 6)
    _on_rim(ax, "Pattern correlation", np.pi / (2 if is_half else 4), reach, 17)
    ticks = np.r_[-radii[:0:-1], radii] if is_half else radii
    ax.set_xticks(ticks, [f"{abs(tick):g}" for tick in ticks])
    ax.set_yticks([] if is_half else radii, [] if is_half else [f"{radius:g}" for radius in radii])
    ax.set(xlim=(-reach * is_half, reach), ylim=(0, reach), aspect=1)
    ax.spines[:].set_visible(False)
    style_ticks(ax)
    ax.set_xlabel("Relative standard deviation", **font())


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
        annotation_clip=False,
        **font(),
    )
