"""PCs along their samples: dates in any calendar, plain numbers, or a table's rows."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray as xr
from matplotlib import dates as mdates
from matplotlib.axes import Axes
from matplotlib.cbook import normalize_kwargs
from matplotlib.lines import Line2D

from eofkit._coordinates import axes
from eofkit._coordinates.dates import Dates
from eofkit._coordinates.layout import Layout
from eofkit._coordinates.pairing import is_ordered
from eofkit._model.model import Model
from eofkit._plotting.colours import BLUE, RED
from eofkit._plotting.figures import tidy
from eofkit._plotting.text import SMALL, add_legend, axis_label, name_ticks, size_of, spelled

# Okabe and Ito's colours, which the colour-blind can tell apart.
COLOURS = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000"]
_MOST_NAMED_MEMBERS, _MOST_BARS, _MOST_SHADED = 4, 40, 1500


def pcs_of(model: Model) -> xr.DataArray:
    samples, time = model.preprocessing.samples, model.preprocessing.time
    return (samples + model.mode_axis).label(model.pcs, "pcs", {}).isel(model.window_starts(samples, time))


def draw_series(ax: Axes, series: Mapping[str, xr.DataArray], time: str | None, style: dict[str, Any]) -> None:
    """Each of `series` lies on the same samples. Several are named in a legend."""
    first = next(iter(series.values()))
    dim = time if time in first.dims else str(first.dims[-1])
    assert dim is not None
    samples = Layout.of(first, [dim])
    lines = _lines(series, dim)
    style = normalize_kwargs(style, Line2D)
    is_line = is_ordered(samples, dim)
    x = _set_clock(ax, first, samples, dim) if is_line else np.arange(samples.size)
    handles = []
    for index, values in enumerate(lines.values()):
        look: dict[str, Any] = {"color": COLOURS[index % len(COLOURS)] if len(lines) > 1 else "0.15"}
        if is_line:
            handles.append(_draw_line(ax, x, values, look | style, len(lines) == 1 and "color" not in style))
        elif len(lines) == len(values) == 1 and len(x) <= _MOST_BARS and set(style) <= {"color", "alpha"}:
            ax.bar(x, values[0], **{"color": np.where(values[0] < 0, BLUE, RED).tolist()} | style)
        else:
            look |= {"marker": ".", "linestyle": "none"} | style
            handles.append(ax.plot(x, values.T, **look)[0])
    if not is_line:
        ax.set_xlabel(dim, **SMALL)
        if len(x) <= _MOST_BARS or first[dim].dtype.kind not in "iu" or (first[dim].values != x).any():
            name_ticks(ax, "x", first[dim].values)
    ax.axhline(0, color="0.5", linewidth=0.6, zorder=0.9)
    ax.set_ylabel("standard deviations", **SMALL)
    tidy(ax)
    if len(lines) > 1 or next(iter(lines)):
        columns = int(np.clip(size_of(ax)[0] * 14 // (max(map(len, lines)) + 5), 1, len(lines)))
        low, high = ax.get_ylim()
        ax.set_ylim(low, high + (high - low) * 0.22 / size_of(ax)[1] * -(-len(lines) // columns))
        spacing = {"borderaxespad": 0, "handlelength": 1.2, "columnspacing": 1, "labelspacing": 0.2}
        if handles:
            add_legend(ax, handles, list(lines), loc="upper left", ncols=columns, **spacing)


def _lines(series: Mapping[str, xr.DataArray], dim: str) -> dict[str, np.ndarray]:
    """Values as (member, step), by their entry in the legend."""
    lines: dict[str, np.ndarray] = {}
    for name, pcs in series.items():
        members = Layout.of(pcs, [other for other in pcs.dims if other != dim])
        values = pcs.transpose(..., dim).values.reshape(members.size, -1)
        if np.iscomplexobj(values):
            entries = {"real part": values.real, "imaginary part": values.imag}
            if members.size > 1:
                entries = {f"{entry}, each member and mean": part for entry, part in entries.items()}
        elif members.size == 1:
            entries = {"": values}
        elif len(series) == len(members.dims) == 1 and members.size <= _MOST_NAMED_MEMBERS:
            names = [f"{members.dims[0]} {spelled(label)}" for label in pcs[members.dims[0]].values]
            entries = dict(zip(names, values[:, None], strict=True))
        else:
            entries = {f"{members.size} members and their mean": values}
        lines |= {", ".join(filter(None, [name, entry])): each for entry, each in entries.items()}
    return lines


def _draw_line(ax: Axes, x: np.ndarray, values: np.ndarray, style: dict[str, Any], shaded: bool) -> Line2D:
    order = np.argsort(x, kind="stable")
    x, values = x[order], values[:, order]
    steps = np.diff(x).astype(float)
    # A line across a gap would show values that nobody measured.
    breaks = np.flatnonzero(steps > 1.75 * np.median(steps)) + 1 if len(steps) else np.array([], int)
    x, values = np.insert(x, breaks, x[breaks]), np.insert(values, breaks, np.nan, axis=1)
    if len(values) > 1:
        ax.plot(x, values.T, color=style["color"], linewidth=0.4, alpha=0.25)
        shaded = False
    mean = np.ma.masked_invalid(values).mean(axis=0).filled(np.nan)
    known = np.pad(np.isfinite(mean), 1)
    alone = known[1:-1] & ~known[:-2] & ~known[2:]
    look: dict[str, Any] = {"linewidth": float(np.clip(12 / np.sqrt(len(x)), 0.4, 1))}
    if alone.any() and "marker" not in style:
        look |= {"marker": ".", "markersize": 3, "markevery": alone.tolist()}
    if shaded and len(x) < _MOST_SHADED:
        look["linewidth"] *= 0.7
        for side, colour in ((np.maximum, RED), (np.minimum, BLUE)):
            where = side(mean, 0) != 0
            ax.fill_between(x, mean, where=where, interpolate=True, color=colour, alpha=0.7, linewidth=0)
    ax.margins(x=0.01)
    return ax.plot(x, mean, **look | style)[0]


def _set_clock(ax: Axes, pcs: xr.DataArray, samples: Layout, dim: str) -> np.ndarray:
    """Label the x axis, and give each step's place on it."""
    dates = axes.dates_of(samples, dim)
    most = int(np.clip(size_of(ax)[0] * 2, 4, 9))
    if dates and len(np.unique(dates.ordinal)) == samples.size:
        if dates.values.dtype.kind != "M" or not 1 < dates.year.min() <= dates.year.max() < 9999:
            return _set_years(ax, dates, most)
        locator = mdates.AutoDateLocator(minticks=3, maxticks=max(most, 7))
        locator.maxticks[mdates.YEARLY] = most + 1  # type: ignore[attr-defined]
        ax.xaxis.set_major_locator(locator)
        ax.xaxis.set_major_formatter(mdates.ConciseDateFormatter(locator))
        ax.xaxis.get_offset_text().set_fontsize("small")
        return dates.values
    labels = pcs[dim].values
    is_usable = dim in pcs.coords and labels.dtype.kind in "fium" and len(np.unique(labels)) == len(labels)
    if is_usable and labels.dtype.kind == "m":
        ax.set_xlabel(f"{dim} (days)", **SMALL)
        return labels / np.timedelta64(1, "D")
    is_usable = is_usable and np.isfinite(labels).all()
    ax.set_xlabel(axis_label(pcs, dim) if is_usable else f"{dim} index", **SMALL)
    ax.locator_params(axis="x", nbins=most - 1, integer=not is_usable or labels.dtype.kind != "f")
    return labels if is_usable else np.arange(len(labels))


def _set_years(ax: Axes, dates: Dates, most: int) -> np.ndarray:
    """Model calendars go on an axis of years: nc-time-axis would register converters for everyone."""
    years = dates.year + dates.phase
    span = np.ptp(dates.ordinal)
    ax.set_xlabel("year" if span > 1100 else "date", **SMALL)
    if span > 1100:
        ax.ticklabel_format(axis="x", useOffset=False, style="plain")
        ax.locator_params(axis="x", nbins=most, integer=True, steps=[1, 2, 5, 10])
        return years
    form = slice(0, 7 if span > 150 else 10 if span > 4 else 16)
    order = np.argsort(years)
    _, firsts = np.unique([str(date)[form] for date in dates.values[order]], return_index=True)
    ticks = order[firsts[:: -(-len(firsts) // (most // 2 + 1))]]
    ax.set_xticks(years[ticks], [str(date)[form].replace(" ", "\n") for date in dates.values[ticks]])
    return years
