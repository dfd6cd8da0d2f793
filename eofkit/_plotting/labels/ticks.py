"""Ticks, and the frame that all charts share."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.ticker import FixedLocator

from eofkit._plotting.labels.text import font, points, size_of, width_of
from eofkit._plotting.labels.units import spelled

LINE_WIDTH = 0.6
_DEGREE_STEPS = (0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 4, 5, 10, 20, 30, 60, 90, 120, 180)
_LONGEST_NAME = 24


def style_ticks(ax: Axes) -> None:
    ax.tick_params(labelsize=points(), length=2.5, width=LINE_WIDTH, pad=2)
    for spine in ax.spines.values():
        spine.set_linewidth(LINE_WIDTH)
    for axis in (ax.xaxis, ax.yaxis):
        axis.labelpad = 2.5
        axis.get_offset_text().set_fontsize(points())


def style_chart(ax: Axes) -> None:
    ax.spines[["top", "right"]].set_visible(False)
    style_ticks(ax)


def round_degrees(low: float, high: float, most: float) -> np.ndarray:
    """About `most` round values between two longitudes or latitudes."""
    choices = [
        np.arange(np.ceil(low / step - 1e-6), np.floor(high / step + 1e-6) + 1) * step
        for step in _DEGREE_STEPS
        if (high - low) / step < 20
    ]
    choices = [ticks for ticks in choices if len(ticks) > 1] or [np.array([(low + high) / 2])]
    return next(
        (ticks for ticks in choices[:-1] if (high - low) / (ticks[1] - ticks[0]) <= np.clip(most, 2.9, 6.2)),
        choices[-1],
    )


def name_ticks(ax: Axes, side: str, labels: np.ndarray) -> None:
    """Labels for the positions 0, 1, ... along `side`, "x" or "y", as many as there is room for."""
    inches = size_of(ax)["xy".index(side)]
    names = [spelled(label) for label in labels]
    names = [name if len(name) <= _LONGEST_NAME else name[: _LONGEST_NAME - 1] + "…" for name in names]
    is_numbered = side == "x" and labels.dtype.kind in "iu"  # numbers can be skipped, so they need not be turned
    each = max(width_of(names[0]), width_of(names[-1])) + 0.1 if is_numbered else 1.3 * points() / 72
    positions = range(0, len(names), -(-len(names) // max(int(inches / each), 2)))
    names = [names[position] for position in positions]
    is_crowded = side == "x" and not is_numbered and (max(map(width_of, names)) + 0.06) * len(names) > inches
    turned: dict[str, Any] = {"rotation": 90} if is_crowded else {}
    getattr(ax, f"set_{side}ticks")(positions, names, **font(), **turned)


def thin_ticks(axis: Axis) -> None:
    """Keep every second or third tick, and so on, until no labels touch. A tick at zero stays."""
    if not axis.get_visible():
        return
    low, high = sorted(axis.get_view_interval())
    slack = 1e-9 * (high - low)
    labels = axis.get_majorticklabels()
    shown = sorted(
        (
            (place, label)
            for place, label in zip(axis.get_majorticklocs(), labels, strict=False)
            if low - slack <= place <= high + slack and label.get_text()
        ),
        key=lambda pair: pair[0],
    )
    if len(shown) < 2:
        return
    is_across = axis.axis_name == "x"  # type: ignore[attr-defined]
    gap = (1.2 if is_across and not labels[0].get_rotation() else 0.05) * axis.figure.dpi / 72
    boxes = [label.get_window_extent().padded(gap) for _, label in shown]
    places = np.array([place for place, _ in shown])
    for stride in range(1, len(shown) + 1):
        kept = range(int(np.abs(places).argmin()) % stride, len(shown), stride)
        if not any(boxes[at].overlaps(boxes[at + stride]) for at in kept[:-1]):
            break
    if stride > 1:
        axis.set_major_locator(FixedLocator(places[kept].tolist()))
