"""A record whose units change on the way, as where files in Pa and in hPa were joined under one label or none."""

import numpy as np

from eofkit._coordinates.time.samples import Samples
from eofkit._errors import Code, EofError

_SAMPLED_CELLS = 16  # cells of a strip
_FEWEST_STEPS = 6  # in each of the units; fewer may be one extreme event
_LEAST_FACTOR = 7  # under that of K to degC, and of geopotential to height
_MOST_CHANGES = 4  # in each member
_NO_EVENT = 800  # a factor under that of metres to millimetres
_PREFIXES = 80, 1200  # about the factors from hPa and kPa to Pa
_STEADY = 0.1  # the most by which a pressure, or a temperature in kelvin, varies in size


def squares_by_row(values: np.ndarray, magnitude: np.ndarray) -> np.ndarray:
    """For each row, the sum and the count of some cells' squares, each relative to that cell's `magnitude`."""
    cells = np.flatnonzero((magnitude > 0) & np.isfinite(magnitude))
    sampled = cells[:: len(cells) // _SAMPLED_CELLS + 1]
    squares = np.abs(np.ascontiguousarray(values.take(sampled, axis=1).T) / magnitude[sampled, None]).astype(float) ** 2
    if not np.isnan(total := squares.sum(axis=0)).any():
        return np.stack([total, np.full(len(total), len(sampled))])
    return np.stack([np.nansum(squares, axis=0), np.isfinite(squares).sum(axis=0)])


def refuse_unit_change(
    label: str, samples: Samples, rows: np.ndarray, mean_squares: np.ndarray, *, may_spike: bool
) -> None:
    """Raise if a few long stretches of the `rows` have two sizes, with none between. Seasons come and go more often."""
    rows, size = rows[mean_squares > 0], np.sqrt(mean_squares[mean_squares > 0])
    if samples.dates is None or len(size) < 2 * _FEWEST_STEPS:
        return
    ordered = np.sort(size)
    ratios = ordered[1:] / ordered[:-1]
    gap = int(ratios.argmax())
    if ratios[gap] <= _LEAST_FACTOR:
        return
    is_large = size > ordered[gap]
    changes = np.flatnonzero(np.diff(is_large)) + 1
    is_apart = ratios[gap] > np.median(size[is_large]) / ordered[gap + 1]
    if not is_apart or len(changes) > _MOST_CHANGES * samples.n_members:
        return
    is_certain = not may_spike and (is_large.mean() < 0.5 or _is_steady(size[is_large]))
    factor = np.median(size[is_large]) / np.median(size[~is_large])
    if is_certain or _is_no_event(samples, rows, size, is_large, factor):
        raise EofError(
            f"{label} changes its size {factor:.3g}-fold at {samples.spell(int(rows[changes[0]]))}, as if parts of it"
            " were in other units, or were anomalies. Convert them, or give each file its true units before they are"
            " joined: ",
            Code("field.assign_attrs(units=...)", "ncatted -a units,VARIABLE,o,c,UNITS FILE"),
            ". If the change is real, declare a valid_range that holds all the values.",
        )


def _is_no_event(samples: Samples, rows: np.ndarray, size: np.ndarray, is_large: np.ndarray, factor: float) -> bool:
    """Storms, smoke and snow are unsteady, and are over within a season."""
    assert samples.dates is not None
    n_steps = min(len(np.unique(rows[each] % samples.n_steps)) for each in (is_large, ~is_large))
    usual = size[is_large if is_large.mean() > 0.5 else ~is_large]
    if _PREFIXES[0] < factor < _PREFIXES[1] and _is_steady(usual):
        return True
    if _is_steady(size[is_large]):
        return n_steps >= _FEWEST_STEPS
    months = samples.by_sample(samples.dates.month)[rows]
    is_seasonal = not np.isin(months[is_large], months[~is_large]).any()
    return n_steps >= _FEWEST_STEPS and (factor > _NO_EVENT or n_steps * samples.step > 300) and not is_seasonal


def _is_steady(size: np.ndarray) -> bool:
    return bool(np.ptp(size) < _STEADY * np.median(size))
