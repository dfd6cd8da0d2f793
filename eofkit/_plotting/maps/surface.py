"""Why a cell has no value: it lies on land in an ocean field, at sea in a land field, or it is missing data."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from eofkit._plotting.maps import coastlines
from eofkit._plotting.maps.cells import Cells

_MOSTLY = 0.6
_CELLS_UNDER_COAST = 2
_ICE_SHELVES = -77  # south of this latitude, what Natural Earth has as sea is ice that ocean fields leave out


@dataclass(frozen=True)
class Surface:
    """`excluded` is the surface that the field does not cover, "land" or "sea", if there is one."""

    missing: np.ndarray
    excluded: str | None = None
    shore: np.ndarray | None = None  # cells without a value that are on the excluded surface, close to its coast
    is_coast_finer: bool = False  # than the grid, so that the excluded surface may be drawn over the field

    @staticmethod
    def of(cells: Cells, has_value: np.ndarray, scale: str | None) -> "Surface":
        if has_value.all() or not has_value.any():
            return Surface(~has_value)
        scale = scale or coastlines.SHIPPED
        land = coastlines.is_land(scale, cells.lon, cells.lat) | (cells.lat < _ICE_SHELVES)
        for name, off in (("land", land), ("sea", ~land)):
            if not (off.any() and (~off).any()):
                continue
            lacking = (~has_value[off]).mean()
            if lacking > _MOSTLY and lacking > (~has_value[~off]).mean() + 0.1:
                if cells.corners is None:
                    return Surface(~has_value & ~off, name, ~has_value & off)
                # The field's own mask and the coastline differ by a cell, or by the coastline's error.
                accuracy = coastlines.ACCURACY[scale]
                reach = 2 * int(np.ceil(accuracy / cells.spacing)) + 1
                near = ndimage.maximum_filter(off, reach, mode=("nearest", "wrap" if cells.is_cyclic else "nearest"))
                is_coast_finer = cells.spacing >= 0.95 * accuracy
                if not is_coast_finer:  # on a fine grid, a hole near the coast that does not touch it is missing data
                    near = ndimage.binary_dilation(off, iterations=reach // 3 + 1, mask=~has_value)
                inland = ndimage.minimum_filter(off, reach, mode="nearest")
                return Surface(~has_value & ~near, name, ~has_value & near & ~inland, is_coast_finer)
        return Surface(~has_value)

    def reaching_under_coast(self, values: np.ndarray, is_cyclic: bool) -> np.ndarray:
        """The values, continued into the cells along the coast so that no fringe is left. The coast covers them."""
        if self.shore is None or not self.is_coast_finer:
            return values
        mode = ("constant", "wrap" if is_cyclic else "constant")
        for _ in range(_CELLS_UNDER_COAST):
            known = np.isfinite(values)
            total, count = (ndimage.uniform_filter(each, 3, mode=mode) for each in (np.nan_to_num(values), 1.0 * known))
            values = np.where(self.shore & ~known & (count > 0.05), total / np.maximum(count, 0.05), values)
        return values
