"""Colour scales and their bars."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import BoundaryNorm, Colormap, Normalize
from matplotlib.ticker import FuncFormatter, MaxNLocator
from matplotlib.transforms import Bbox

from eofkit._errors import EofError
from eofkit._plotting.text import SMALL, power_of_ten, size_of, wrapped

RED, BLUE = "#b2182b", "#2166ac"
NO_VALUE = "0.88"  # darker than the scale's middle, so that a hole is not taken for zero
SCALE_OPTIONS = ("cmap", "levels", "vmin", "vmax", "norm", "extend")

_COLOUR_MAPS = {"signed": "RdBu_r", "amplitude": "YlOrBr", "phase": "twilight_shifted"}
_PHASE_TICKS = ["\N{MINUS SIGN}π", "\N{MINUS SIGN}π/2", "0", "π/2", "π"]
_STEPS = [1, 2, 2.5, 5, 10]


@dataclass(frozen=True)
class Scale:
    cmap: Colormap
    norm: Normalize
    extend: str = "neither"
    is_phase: bool = False

    @staticmethod
    def of(values: np.ndarray, kind: str, options: dict[str, Any]) -> "Scale":
        """`kind` is "signed", "amplitude" or "phase". A phase keeps its cyclic scale."""
        if kind == "phase":
            return Scale(mpl.colormaps[_COLOUR_MAPS[kind]], Normalize(-np.pi, np.pi), is_phase=True)
        cmap = mpl.colormaps.get_cmap(options.get("cmap") or _COLOUR_MAPS[kind])
        if options.get("norm") is not None:
            return Scale(cmap, options["norm"], options.get("extend", "neither"))
        values = values[np.isfinite(values)]
        levels = _levels(values, kind == "signed", *map(options.get, ("levels", "vmin", "vmax")))
        below, above = (values < levels[0]).any(), (values > levels[-1]).any()
        extend = ("neither", "min", "max", "both")[int(below) + 2 * int(above)]
        if extend != "neither" and kind == "signed":
            extend = "both"  # one end alone would move white off zero
        extend = options.get("extend", extend)
        cmap = cmap if len(levels) < cmap.N else cmap.resampled(len(levels) + 1)
        return Scale(cmap, BoundaryNorm(levels, cmap.N, extend=extend), extend)

    @property
    def style(self) -> dict[str, Any]:
        return {"cmap": self.cmap, "norm": self.norm}


def _levels(values: np.ndarray, is_signed: bool, levels: Any, low: Any, high: Any) -> np.ndarray:
    if np.ndim(levels):
        edges = np.asarray(levels, float)
    elif low is None and high is None:
        reach = _reach(values)
        locator = MaxNLocator(levels or (16 if is_signed else 10), steps=_STEPS, symmetric=is_signed)
        edges = np.asarray(locator.tick_values(-reach * is_signed, reach))
        if is_signed and not levels:  # one white band round zero, so that noise has no colour
            step = edges[1] - edges[0]
            half = (np.arange(np.ceil(reach / step + 0.5)) + 0.5) * step
            edges = np.r_[-half[::-1], half]
    else:
        high = (-low if is_signed and low < 0 else _reach(values)) if high is None else high
        low = -abs(high) * is_signed if low is None else low
        edges = np.asarray(MaxNLocator(16, steps=_STEPS).tick_values(low, high))
        if levels or not np.allclose(edges[[0, -1]], [low, high], atol=0):
            edges = np.linspace(low, high, (levels or 12) + 1)
    if len(edges) < 2 or not (np.diff(edges) > 0).all():
        raise EofError(
            f"The colour scale must rise, and would be {edges.tolist()}. Give rising levels=, or vmin= below vmax=."
        )
    return edges


def _reach(values: np.ndarray) -> float:
    """The largest size, unless a few cells would leave all the others pale."""
    sizes = np.abs(values[values != 0])
    if not len(sizes):
        return 1.0
    usual = np.quantile(sizes, 0.99)
    return float(usual if len(sizes) > 100 and sizes.max() > 1.3 * usual else sizes.max())


def add_colour_bar(
    drawn: ScalarMappable, scale: Scale, panels: Sequence[Axes], label: str, *, below: bool = False
) -> None:
    figure = panels[0].figure
    bar = figure.colorbar(
        drawn,
        ax=list(panels),
        extend=scale.extend,
        location="bottom" if below else "right",
        aspect=40 if below else 16,
        shrink=0.6 if below else 1,
        pad=0.03,
    )
    bar.ax.tick_params(labelsize="small", length=2)
    bar.minorticks_off()
    if scale.is_phase:
        bar.set_ticks(np.linspace(-np.pi, np.pi, 5).tolist(), labels=_PHASE_TICKS)
    elif isinstance(scale.norm, BoundaryNorm):
        edges = scale.norm.boundaries
        if np.allclose(np.diff(edges), edges[1] - edges[0], atol=0):
            ticks = np.asarray(MaxNLocator(7, steps=[1, 2, 4, 5, 10]).tick_values(edges[0], edges[-1]))
            slack = 1e-6 * np.ptp(edges)
            bar.set_ticks(ticks[(ticks > edges[0] - slack) & (ticks < edges[-1] + slack)].tolist())
        else:
            bar.set_ticks(edges[:: -(-len(edges) // 11)].tolist())
        factor, label = power_of_ten(np.abs(edges).max(), label)
        bar.formatter = FuncFormatter(
            lambda value, _: f"{round(value / factor, 9) + 0:.4g}".replace("-", "\N{MINUS SIGN}")
        )
    bar.set_label(label if below else wrapped(label, 1.3 * size_of(panels[0])[1]), **SMALL)
    if not below:
        bar.ax.set_axes_locator(_Beside(panels))


@dataclass(frozen=True)
class _Beside:
    """Keeps a bar at its maps' side and height: a map of fixed shape is smaller than the room it is given."""

    panels: Sequence[Axes]

    def __call__(self, bar: Any, _: Any) -> Bbox:
        maps = Bbox.union([ax.get_position() for ax in self.panels])
        inch = bar.figure.dpi / bar.figure.bbox.width
        bar.set_box_aspect(None)
        return Bbox.from_bounds(maps.x1 + 0.08 * inch, maps.y0 + 0.05 * maps.height, 0.1 * inch, 0.9 * maps.height)
