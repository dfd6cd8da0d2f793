"""Samples in the plane of two modes."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from eofkit._coordinates.time.pairing import is_ordered
from eofkit._model.model import Model
from eofkit._plotting.labels.text import font, label_points
from eofkit._plotting.labels.ticks import style_chart
from eofkit._plotting.labels.units import percent, spelled
from eofkit._plotting.panels.colours import BLUE

_MOST_LABELS = 40


def draw_scatter(ax: Axes, model: Model, style: dict[str, Any]) -> None:
    """`model` holds the two modes."""
    samples = model.preprocessing.samples
    is_table = len(samples.dims) == 1 and not is_ordered(samples, samples.dims[0])
    # Scores keep the distances between a table's rows, which PCs of unit variance do not.
    x, y = (model.pcs.real * (np.sqrt(model.eigenvalues) if is_table else 1)).T
    look: dict[str, Any] = {"s": float(np.clip(2000 / len(x), 2, 20)), "linewidths": 0}
    if "c" not in style:
        look["color"] = BLUE
    ax.scatter(x, y, **look | style)
    what = ("score" if is_table else "PC") + (", real part" if model.is_complex else "")
    for index, axis in enumerate((ax.xaxis, ax.yaxis)):
        share = percent(model.variance_fraction[index])
        axis.set_label_text(f"Mode {model.numbers[index]} {what} ({share} of variance)", **font())
    for line in (ax.axhline, ax.axvline):
        line(0, color="0.8", linewidth=0.6, zorder=0)
    style_chart(ax)
    ax.margins(0.12)
    ax.set_aspect("equal", adjustable="datalim")
    if is_table and len(model.rows) <= _MOST_LABELS:
        ax.autoscale_view()
        ax.apply_aspect()
        names = samples.coords.get(samples.dims[0])
        labels = model.rows if names is None else names.values[model.rows]
        label_points(ax, x[model.rows], y[model.rows], [spelled(label) for label in labels])
