"""The observations of a calibration: which cells are forecast, and their anomalies in each fold."""

from dataclasses import dataclass

import numpy as np

from eofkit._analyses.calibration.climatology import is_amount, upper_limit, usually_dry
from eofkit._analyses.coupled.fold_operators import FoldedField
from eofkit._coordinates.time.samples import Samples
from eofkit._errors import EofError, Option, counted, notice, warn
from eofkit._preprocessing.fitted import Preprocessing
from eofkit._preprocessing.selection import GriddedQuantity

_FEWEST_VALUES = 8


@dataclass(frozen=True)
class Target:
    field: FoldedField
    rows: np.ndarray  # the samples that are verified
    cells: np.ndarray  # those that are forecast
    is_dry: np.ndarray  # for each of all cells
    values: np.ndarray  # as (row of the store, forecast cell)
    limits: tuple[float, float]

    @staticmethod
    def of(field: FoldedField, rows: np.ndarray) -> "Target":
        fitted, data = field.fitted, field.data
        if asked := [
            each for step in fitted.options.steps if step.mixes_cells for each in fitted.options.set_for(step)
        ]:
            raise EofError(
                Option(asked[0].name),
                " would leave a part of the observations unforecast. Turn it off for them, in ",
                Option("other_options"),
                ".",
            )
        values = data.store.read_rows(slice(None))[:, data.order] + data.preprocessing.mean[:, 0]
        values[np.abs(values) <= 4 * field.round_off[data.order]] = 0  # as it was before it lost its mean
        observed = values[field.paired]
        has_floor = is_amount(fitted.variables[0].quantity, observed)
        count = np.count_nonzero(~np.isnan(observed), axis=0)
        is_short = count < max(fitted.options.min_coverage * len(rows) - 1e-9, _FEWEST_VALUES)
        is_dry = usually_dry(observed) & ~is_short & has_floor
        is_constant = (np.fmax.reduce(observed) <= np.fmin.reduce(observed)) & ~is_short & ~is_dry
        if is_short.any():
            warn(
                f"Left out {counted(int(is_short.sum()), 'cell')} with observations in too few years (",
                Option("min_coverage"),
                ").",
            )
        for is_masked, cause in ((is_dry, "are dry in most years"), (is_constant, "never change")):
            if is_masked.any():
                notice(f"Masked {counted(int(is_masked.sum()), 'cell')} of {len(count):,}, whose observations {cause}.")
        if not len(cells := np.flatnonzero(~(is_short | is_dry | is_constant))):
            raise EofError(
                "All cells of the observations are usually dry, constant or missing. Choose another season or region."
            )
        limits = (0, upper_limit(fitted.variables[0].quantity, observed)) if has_floor else (-np.inf, np.inf)
        return Target(field, rows, cells, is_dry, values[:, cells], limits)

    @property
    def fitted(self) -> Preprocessing:
        return self.field.fitted

    @property
    def quantity(self) -> GriddedQuantity:
        return self.fitted.variables[0].quantity

    @property
    def samples(self) -> Samples:
        return self.fitted.samples

    @property
    def observed(self) -> np.ndarray:
        return self.values[self.field.paired]

    @property
    def areas(self) -> np.ndarray:
        return self.fitted.weights[self.cells] / self.fitted.weights[self.cells].sum()

    @property
    def in_base(self) -> np.ndarray:
        return self.field.paired_in_base

    def anomalies(self, training: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Of all verified samples, from the baseline of the training ones; and that baseline."""
        known = self.observed[training]
        mean = np.nansum(known, axis=0) / np.maximum(np.count_nonzero(~np.isnan(known), axis=0), 1)
        removal = self.field.fold(training).removal
        # Taken term by term, so that a constant is the same in every year and equal values stay equal.
        coefficients = removal.operator @ np.where(np.isnan(self.values), mean, self.values)
        baseline = np.einsum("it,tc->ic", removal.basis[self.field.paired], coefficients)
        return self.observed - baseline, baseline

    def leading_series(self) -> np.ndarray:
        """For their autocorrelation."""
        anomalies = np.nan_to_num(self.anomalies(np.ones(len(self.rows), bool))[0])
        weighted = anomalies * np.sqrt(self.areas) / np.linalg.norm(anomalies, axis=0)
        return np.linalg.eigh(weighted @ weighted.T)[1][:, -min(3, len(self.cells)) :]
