"""A PC's power spectrum against red noise."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.cbook import normalize_kwargs
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

from eofkit._plotting.labels.text import add_legend_above, font, set_title
from eofkit._plotting.labels.ticks import style_chart
from eofkit._plotting.panels.colours import RED


def draw_power_spectrum(
    ax: Axes,
    spectrum: xr.Dataset,
    title: str,
    step: tuple[float, str] = (1, "steps"),
    style: Mapping[str, Any] | None = None,
) -> None:
    """One mode of `power_spectrum`, whose time `step` has this length and unit.

    Power times frequency is drawn against the logarithm of the period, so that equal areas hold equal variance.
    """
    frequency = spectrum["frequency"].values
    length, unit = (step[0] / 12, "years") if step[1] == "months" and np.abs(frequency).min() < 1 / 48 else step
    sides = {"power": frequency > 0}
    if (frequency < 0).any():
        sides = {"positive frequencies": frequency > 0, "negative frequencies": frequency < 0}
    confidence = spectrum.attrs.get("confidence")
    curves: dict[str, dict[str, Any]] = {
        "power": {"color": "0.1", "linewidth": 0.9} | normalize_kwargs(dict(style or {}), Line2D),
        "red_noise": {"color": RED, "linewidth": 0.7},
        "threshold": {"color": RED, "linewidth": 0.7, "linestyle": "--"},
    }
    entries: dict[str, Line2D] = {}
    for (side, chosen), alpha in zip(sides.items(), (1, 0.4), strict=False):
        names = [side, "red noise", f"{confidence:.0%} level" if confidence else "threshold"]
        size = np.abs(frequency[chosen])
        for (key, look), name in zip(curves.items(), names, strict=True):
            line = ax.plot(length / size, size * spectrum[key].values[chosen], **look)[0]
            line.set_alpha(look.get("alpha", alpha))
            entries.setdefault(name, line)
    ax.set_xscale("log")
    ax.margins(x=0)
    ax.set_ylim(bottom=0)
    ax.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    ax.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    ax.xaxis.set_minor_formatter(NullFormatter())
    ax.set_xlabel(f"Period ({unit})", **font())
    ax.set_ylabel("Power \N{MULTIPLICATION SIGN} frequency", **font())
    style_chart(ax)
    add_legend_above(ax, list(entries.values()), list(entries))
    set_title(ax, title)
