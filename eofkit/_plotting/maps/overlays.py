"""Dots and arrows over a field, thinned to suit the size of the panel."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from eofkit._coordinates.grids.geography import unit_vectors
from eofkit._plotting.labels.text import AS_TYPED, points, size_of
from eofkit._plotting.labels.units import number
from eofkit._plotting.maps.cells import Cells, degrees_of
from eofkit._plotting.maps.placement import Placement

# The white rim keeps a dot visible on the darkest colours.
DOTS: dict[str, Any] = {"facecolors": "black", "edgecolors": "white", "linewidths": 0.25, "gid": "significant"}
_DOTS_PER_INCH, _ARROWS_PER_INCH = 18, 8.5


def stipple(ax: Axes, x: np.ndarray, y: np.ndarray, significant: np.ndarray) -> None:
    """Dots on the significant cells."""
    x, y, significant = np.broadcast_arrays(x, y, significant)
    kept, spacing = _thinned(ax, x, y, _DOTS_PER_INCH)
    kept = kept[significant.ravel()[kept]]
    ax.scatter(x.ravel()[kept], y.ravel()[kept], s=np.clip(30 * spacing, 1.7, 7), zorder=1.4, **DOTS)


def draw_arrows(ax: Axes, placement: Placement, cells: Cells, vectors: np.ndarray, strong: float, label: str) -> None:
    """`vectors` are eastward + 1j * northward. One of length `strong` is over twice as long as the arrows' spacing."""
    start = placement.points(cells.lon, cells.lat)
    kept, spacing = _thinned(ax, start[..., 0], start[..., 1], _ARROWS_PER_INCH)
    kept = kept[np.isfinite(vectors.ravel()[kept]) & (np.abs(cells.lat.ravel()[kept]) < 89.9)]
    lon, lat, vectors, start = (
        cells.lon.ravel()[kept],
        cells.lat.ravel()[kept],
        vectors.ravel()[kept],
        start.reshape(-1, 2)[kept],
    )
    # The direction on the map is that of a short step along the vector on the sphere.
    here, eastward = unit_vectors(lon, lat), unit_vectors(lon + 90, 0 * lat)
    heading = np.exp(1j * np.angle(vectors))[:, None]
    ahead_lon, ahead_lat = degrees_of(here + 1e-5 * (heading.real * eastward + heading.imag * np.cross(here, eastward)))
    east = placement.east(lon)
    step = placement.place(east + (ahead_lon - lon + 180) % 360 - 180, ahead_lat) - start
    u, v = (step * (np.abs(vectors) / np.maximum(np.linalg.norm(step, axis=1), 1e-30))[:, None]).T
    inches = 2.4 * min(spacing, 0.2)
    shape: dict[str, Any] = {"units": "inches", "width": 0.008, "headwidth": 4, "headlength": 4.5, "headaxislength": 4}
    arrows = Axes.quiver(
        ax, *start.T, u, v, angles="xy", pivot="middle", scale=strong / inches, scale_units="inches",
        minlength=0, minshaft=1.5, color="black", linewidth=0, zorder=2.2, **shape,
    )  # fmt: skip
    key = float(MaxNLocator(1, steps=[1, 2, 5, 10]).tick_values(0, strong / 2)[-1])
    width, height = size_of(ax)
    place = 1 - inches * key / strong / width, 1 + 0.075 / height
    text = f"{number(key)} {label.removeprefix('anomaly ')}"
    key_artist = ax.quiverkey(arrows, *place, key, text, labelpos="W", labelsep=0.04, fontproperties={"size": points()})
    key_artist.text.set(**AS_TYPED)


def _thinned(ax: Axes, x: np.ndarray, y: np.ndarray, per_inch: float) -> tuple[np.ndarray, float]:
    """The flat positions of evenly spread points, and the inches between them."""
    inches = (ax.transScale + ax.transLimits).transform(np.c_[x.ravel(), y.ravel()]) * size_of(ax)
    inches[~((inches > -0.01) & (inches < np.add(size_of(ax), 0.01))).all(axis=1)] = np.nan
    kept, spacing, closest = np.arange(x.size).reshape(x.shape), 1 / per_inch, 1 / per_inch
    if x.ndim == 2:
        steps = [np.linalg.norm(np.diff(inches.reshape(*x.shape, 2), axis=axis), axis=-1) for axis in (0, 1)]
        usual = [np.median(step[step > 0]) if (step > 0).any() else 1.0 for step in steps]
        strides = [max(round(1 / (per_inch * step)), 1) for step in usual]
        kept = kept[strides[0] // 2 :: strides[0], strides[1] // 2 :: strides[1]]
        spacing = min(step * stride for step, stride in zip(usual, strides, strict=True))
        closest = 0.6 * min(spacing, closest)  # meridians meet at a pole, where even a thinned grid is black
    kept = kept.ravel()[np.isfinite(inches[kept.ravel(), 0])]
    return kept[np.sort(np.unique((inches[kept] / closest).round(), axis=0, return_index=True)[1])], float(spacing)
