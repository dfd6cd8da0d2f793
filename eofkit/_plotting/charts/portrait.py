"""The portrait plot: one metric as a table of colours, with runs against modes (Gleckler et al. 2008)."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.cbook import normalize_kwargs
from matplotlib.collections import QuadMesh
from matplotlib.figure import Figure

from eofkit._plotting.labels.names import capitalised
from eofkit._plotting.labels.text import MINUS, font, points, set_title, size_of, width_of, wrapped
from eofkit._plotting.labels.ticks import style_ticks
from eofkit._plotting.options import WIDTHS, Look
from eofkit._plotting.page.compose import Block, Chart, compose
from eofkit._plotting.panels.colours import MISSING, SCALE_OPTIONS, Scale, label_colour_bar

_MOST_ROWS = 45  # beyond this, the members of each model are averaged
_ROW_HEIGHT = 0.19
_LONGEST_NAME = 40


def portrait_figure(table: pd.DataFrame, metric: str, look: Look) -> Figure:
    """Of a `metrics_table`."""
    if table["label"].nunique() > _MOST_ROWS:
        count = table.groupby("model")["label"].transform("nunique")
        table = table.assign(
            label=table["label"].mask(count > 1, table["model"] + " (mean of " + count.astype(str) + ")")
        )
    cells = table.groupby(["label", "mode"])[metric].mean().unstack()
    cells = cells.reindex(index=table["label"].unique(), columns=table["mode"].unique())
    values = cells.to_numpy(float)
    colours, scale, label = _colours(values, metric, look.style)
    style = {name: value for name, value in look.style.items() if name not in SCALE_OPTIONS}
    # The middle of a long name is cut, since runs differ at either end.
    runs = [name if len(name) <= _LONGEST_NAME else f"{name[:20]}…{name[-19:]}" for name in cells.index]
    title = (
        "RMSE" if metric == "rmse" else capitalised(metric.replace("_std_", " standard deviation ").replace("_", " "))
    )

    def draw(ax: Axes) -> Any:
        edges = [np.arange(size + 1) - 0.5 for size in values.shape[::-1]]
        grid: dict[str, Any] = {"edgecolor": "white", "linewidth": 0.5} | normalize_kwargs(style, QuadMesh)
        drawn = ax.pcolormesh(*edges, np.ma.masked_invalid(colours), **scale.style | grid)
        ax.set(facecolor=MISSING, ylim=(len(values) - 0.5, -0.5))
        style_ticks(ax)
        ax.tick_params(length=0)
        names = max(map(width_of, runs))
        column = (size_of(ax)[0] - (0 if look.axes else names - 0.3)) / values.shape[1]
        is_crowded = max(width_of(wrapped(name, column)) for name in cells.columns) > column - 0.03
        headings = [name if is_crowded else wrapped(name, column) for name in cells.columns]
        ax.set_xticks(range(values.shape[1]), headings, rotation=90 * is_crowded, **font())
        ax.set_yticks(range(len(values)), runs, **font())
        texts = {at: _printed(value) for at, value in np.ndenumerate(values) if np.isfinite(value)}
        if (
            max(map(width_of, texts.values()), default=0) < column
            and size_of(ax)[1] / len(values) > 1.2 * points() / 72
        ):
            for (row, at), text in texts.items():
                is_dark = np.dot(scale.cmap(scale.norm(colours[row, at]))[:3], (0.3, 0.59, 0.11)) < 0.5
                ax.text(
                    at, row, text, ha="center", va="center_baseline", color="white" if is_dark else "black", **font()
                )
        set_title(ax, title)
        return drawn

    def draw_bar(drawn: Any, **place: Any) -> None:
        label_colour_bar(drawn.axes.figure.colorbar(drawn, extend=scale.extend, **place), scale, label or title)

    needed = max(map(width_of, runs)) + 0.4 * values.shape[1]
    chart = Chart(draw, max(_ROW_HEIGHT * len(values), 0.3), draw_bar=draw_bar if look.colorbar else None)
    return compose([Block(chart=chart)], look, width=WIDTHS["single" if needed < 3.3 else "double"])


def _colours(values: np.ndarray, metric: str, style: dict[str, Any]) -> tuple[np.ndarray, Scale, str]:
    """What is coloured, its scale, and its label if it is not the metric itself."""
    label, palette = "", "sequential"
    defaults: dict[str, Any] = {}
    known = values[np.isfinite(values)]
    if metric == "rmse":  # modes differ in their units
        median = np.ma.median(np.ma.masked_invalid(values), axis=0).filled(np.nan)
        values = values / np.where(median == 0, np.inf, median) - (median != 0)
        label, palette, defaults = "RMSE relative to the median run", "signed", {"vmax": 0.5}
    elif metric.endswith("_ratio"):
        defaults = {"levels": np.linspace(0.5, 1.5, 11), "cmap": "RdBu_r"}
        defaults["extend"] = "both"
    elif metric.endswith("correlation"):
        defaults = {"vmin": max(np.floor(10 * known.min(initial=0.8)) / 10, 0), "vmax": 1}
    is_set = any(name in style for name in ("levels", "vmin", "vmax", "norm"))
    return values, Scale.of(values, palette, ({} if is_set else defaults) | style), label


def _printed(value: float) -> str:
    return (
        f"{value:.2f}" if 0.01 <= abs(value) < 10 else f"{value:.3g}" if abs(value) < 100 else f"{value:.0f}"
    ).replace("-", MINUS)
