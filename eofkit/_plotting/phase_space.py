"""Wheeler and Hendon's diagram: the path of two modes through their eight phases."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import matplotlib as mpl
import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.cbook import normalize_kwargs
from matplotlib.collections import LineCollection
from matplotlib.colors import ListedColormap, Normalize
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Circle
from matplotlib.ticker import MaxNLocator

from eofkit._coordinates.axes import find_time, is_member
from eofkit._coordinates.time.samples import Samples
from eofkit._errors import Code, EofError, Option
from eofkit._plotting.clock import after_gaps, date_name, round_dates
from eofkit._plotting.colour_bars import ColourKey
from eofkit._plotting.colours import Scale
from eofkit._plotting.compose import Chart, PanelGroup, compose
from eofkit._plotting.labels import axis_label, own_mode_name, position_name, spelled
from eofkit._plotting.maps.cells import map_dims
from eofkit._plotting.options import WIDTHS, PlotSettings
from eofkit._plotting.text import add_legend_above, font, label_points, set_title, size_of, style_ticks
from eofkit._statistics.oscillation import N_PHASES, two_series

_MOST_DOTTED = 120  # steps; a longer path has no room for dots and dates
_LEAST_REACH = 2.5
_STROKE = ("linewidth", "linestyle", "alpha", "zorder", "label", "gid", "rasterized")  # of a line of many colours
_GUIDES: dict[str, Any] = {"color": "0.55", "linewidth": 0.6, "zorder": 0.5}
# Where the MJO's convection is: the place along the frame, and the turn of the text.
_MJO_REGIONS = {
    "Indian Ocean": (0.5, 0.035, 0),
    "Maritime Continent": (0.965, 0.5, -90),
    "Western Pacific": (0.5, 0.965, 0),
    "Western Hemisphere and Africa": (0.035, 0.5, 90),
}


@dataclass(frozen=True)
class _Path:
    points: np.ndarray  # (member, step, 2), in order of time, from the first step that has values to the last
    steps: xr.DataArray  # their labels
    samples: Samples
    names: tuple[str, str]

    @staticmethod
    def of(pcs: Any) -> "_Path":
        first, second = two_series(pcs)
        dim = _time_of(first)
        points = np.stack([each.transpose(*first.dims).transpose(..., dim).values for each in (first, second)], axis=-1)
        points = points.reshape(-1, first.sizes[dim], 2).astype(float)
        points[~np.isfinite(points).all(axis=-1)] = np.nan
        order = np.argsort(Samples.from_field(first, [dim], dim).clock, kind="stable")
        known = np.flatnonzero(np.isfinite(points[:, order]).any(axis=(0, 2)))
        if not len(known):
            raise EofError("The two series have no step at which both have a value. Choose another period.")
        order = order[known[0] : known[-1] + 1]
        first = first.isel({dim: order})
        names = _name(first, 1), _name(second, 2)
        return _Path(points[:, order], first[dim], Samples.from_field(first, [dim], dim), names)

    def step_name(self, at: int) -> str:
        return date_name(self.samples.dates, at) if self.samples.dates else position_name(self.steps[at])

    def milestones(self, most: int) -> dict[int, str]:
        """Round times, by position."""
        if self.samples.dates:
            return round_dates(self.samples.dates, most)
        chosen = MaxNLocator(most, steps=[1, 2, 5, 10], integer=True).tick_values(0, self.steps.size - 1)
        return {int(at): spelled(self.steps.values[int(at)]) for at in chosen if 0 <= at < self.steps.size}


def phase_space_figure(pcs: Any, settings: PlotSettings) -> Figure:
    path, style = _Path.of(pcs), normalize_kwargs(settings.style, Line2D)
    has_dots = path.steps.size <= _MOST_DOTTED or "marker" in style
    unused = [name for name in style if name not in _STROKE and not (has_dots and name.startswith("marker"))]
    if unused and "color" not in style:
        raise EofError(
            Option(unused[0]), " has no effect on this path, which is coloured by time. Add ", Option("color"), "."
        )
    draw = partial(_draw, path=path, style=style)
    return compose([PanelGroup(chart=Chart(draw, height=6.5, shape=1))], settings, width=WIDTHS["single"])


def _time_of(series: xr.DataArray) -> str:
    """The dimension that the path follows. At most one other may list its members."""
    dims = [str(dim) for dim, size in series.sizes.items() if size > 1] or list(map(str, series.dims))
    coords = series.coords.variables
    rest = tuple(dim for dim in dims if not is_member(dim, coords))
    time = find_time(rest, coords, strict=False) or (rest[-1] if rest else None)
    is_map = map_dims(series) not in ((), (find_time(rest, coords, strict=False),))  # a station may move in time
    if time is None or is_map or len(rest) > 2 or (len(rest) == 2 and {"lead", "step"} & set(rest)):
        raise EofError(
            f"A phase diagram follows one path, or one for each member, and the series lie on {dict(series.sizes)}. "
            "Pick one start or one place, as in ",
            Code(f"pcs.isel({dims[0] if dims else 'time'}=0)"),
            ".",
        )
    return time


def _name(series: xr.DataArray, position: int) -> str:
    if series.name in ("real part", "imaginary part"):
        return str(series.name).capitalize()
    if "mode" in series.coords:
        label = series["mode"].item()
        return own_mode_name(series) or (label if isinstance(label, str) else f"PC {label}")
    return f"PC {position}" if series.name is None else str(series.name)


def _draw(ax: Axes, path: _Path, style: dict[str, Any]) -> ColourKey | None:
    n_members, n_steps, _ = path.points.shape
    _frame(ax, path)
    mean = np.ma.masked_invalid(path.points).mean(axis=0).filled(np.nan)
    gaps = after_gaps(path.samples.clock)
    entries: dict[str, Any] = {}
    if earlier := ax.get_legend():  # of a path that is on these axes already
        entries |= zip((text.get_text() for text in earlier.get_texts()), earlier.legend_handles, strict=True)
    if n_members > 1:
        members = np.insert(path.points, gaps, np.nan, axis=1)
        faint: dict[str, Any] = {"color": style.get("color", "0.45"), "alpha": float(np.clip(6 / n_members, 0.15, 0.5))}
        lines = ax.plot(*members.T, linewidth=0.45, zorder=1, gid="member", **faint)
        ax.plot(*path.points[:, -1].T, "s", markersize=2, markeredgewidth=0, color=faint["color"], zorder=1)
    is_short = n_steps <= _MOST_DOTTED
    width = 1.4 if is_short else float(np.clip(16 / np.sqrt(n_steps), 0.2, 1.2))
    line: dict[str, Any] = {
        "color": "0.15",
        "linewidth": width,
        "marker": "o" if is_short else "",
        "markersize": 2.8,
        "gid": "path",
    } | style
    key = None
    if "color" in style:
        ax.plot(*np.insert(mean, gaps, np.nan, axis=0).T, **line)
    else:
        key = _draw_by_time(ax, path, mean, gaps, line)
    for name, at, marker in (("Start", 0, "o"), ("End", -1, "s")):
        face = "white" if name == "Start" else line["color"]
        ends: dict[str, Any] = {
            "markersize": 5.5,
            "markerfacecolor": face,
            "markeredgecolor": line["color"],
            "zorder": 4,
        }
        words = f"{style['label']}, {name.lower()}" if style.get("label") else name
        entries[f"{words}: {path.step_name(at)}"] = ax.plot(*mean[at], marker, gid=name.lower(), **ends)[0]
    if n_members > 1:
        entries[f"{n_members} members (thick line: their mean)"] = lines[0]
    if is_short:
        dated = {
            at: name for at, name in path.milestones(8).items() if 0 < at < n_steps - 1 and np.isfinite(mean[at, 0])
        }
        x, y = mean[list(dated)].T
        ax.plot(x, y, "o", markersize=4, markerfacecolor="none", color="0.1", mew=0.6, zorder=3)
        label_points(ax, x, y, list(dated.values()), avoid=mean[np.isfinite(mean[:, 0])])
    add_legend_above(ax, list(entries.values()), list(entries))
    set_title(ax, "")
    return key


def _draw_by_time(ax: Axes, path: _Path, points: np.ndarray, gaps: np.ndarray, line: dict[str, Any]) -> ColourKey:
    """From dark to light, short of a yellow that would be lost on white."""
    cmap = ListedColormap(mpl.colormaps["plasma"](np.linspace(0, 0.85, 256)))
    scale = Scale(cmap, Normalize(0, max(len(points) - 1, 1)), "time")
    joined = np.setdiff1d(np.arange(1, len(points)), gaps)
    segments: Any = np.stack([points[joined - 1], points[joined]], axis=1)
    stroke = {name: line[name] for name in _STROKE if name in line}
    drawn = LineCollection(segments, array=joined - 0.5, capstyle="round", **scale.style, **stroke)
    ax.add_collection(drawn, autolim=False)
    if line["marker"]:
        dots: dict[str, Any] = {"markeredgewidth": 0} | line | {"linestyle": "none", "label": None, "gid": "steps"}
        shades = np.rint(np.linspace(0, 1, len(points)) * (_MOST_DOTTED - 1)) / (_MOST_DOTTED - 1)
        for shade in np.unique(shades):  # a line's markers have one colour
            ax.plot(*points[shades == shade].T, **dots)[0].set_color(cmap(shade))
    label = "" if path.samples.dates else axis_label(path.steps, str(path.steps.name))
    return ColourKey(drawn, scale, label, path.milestones(int(np.clip(2 * size_of(ax)[0], 4, 8))))


def _frame(ax: Axes, path: _Path) -> None:
    """Drawn once, so that a forecast can be added to the axes of the observations."""
    is_new = not ax.findobj(lambda artist: artist.get_gid() == "unit circle")
    reach = max(1.22 * np.nanmax(np.abs(path.points)), _LEAST_REACH if is_new else ax.get_xlim()[1])
    ax.set(xlim=(-reach, reach), ylim=(-reach, reach), aspect="equal")
    if not is_new:
        return
    ax.add_artist(Circle((0, 0), 1, fill=False, gid="unit circle", **_GUIDES | {"color": "0.2", "zorder": 2.5}))
    words: dict[str, Any] = {"transform": ax.transAxes, "ha": "center", "va": "center", "color": "0.3"}
    for phase in range(N_PHASES):
        start, middle = np.exp(1j * (np.pi + 2 * np.pi * (phase + np.array([0, 0.5])) / N_PHASES))
        far = 10 * reach * start
        ax.add_artist(Line2D([start.real, far.real], [start.imag, far.imag], linestyle=(0, (4, 3)), **_GUIDES))
        place = 0.5 + 0.5j + 0.41 * middle / max(abs(middle.real), abs(middle.imag))
        ax.text(place.real, place.imag, str(phase + 1), weight="bold", gid="phase", **words, **font("heading"))
    if tuple(name.upper() for name in path.names) == ("RMM1", "RMM2"):
        for region, (x, y, turn) in _MJO_REGIONS.items():
            backing = {"facecolor": "white", "linewidth": 0, "pad": 1}
            ax.text(x, y, region, rotation=turn, bbox=backing, zorder=0.6, **words, **font())
    for axis, name in zip((ax.xaxis, ax.yaxis), path.names, strict=True):
        axis.set_major_locator(MaxNLocator(9, steps=[1, 2, 5, 10], integer=True))
        axis.set_label_text(name, **font())
    style_ticks(ax)
