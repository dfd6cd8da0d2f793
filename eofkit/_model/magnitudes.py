"""Refuse a projected field of another magnitude than the fitted one: other units, or anomalies for full fields.

A strong event or a warmer climate has large anomalies too, so each sign of a mix-up has its innocent explanations.
Every size here is a weighted root mean square, as a multiple of that of the fitted anomalies.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from eofkit._coordinates.quantity import Quantity
from eofkit._coordinates.time.samples import Samples
from eofkit._coordinates.units import conversion
from eofkit._errors import Code, EofError, Option, counted, warn
from eofkit._model.model import Model
from eofkit._preprocessing.replay import Mean
from eofkit._preprocessing.steps.baseline import Baseline

_TINY, _RARE, _LARGE, _HUGE = 0.03, 5, 10, 30
_EXTREME_EVENT, _EXTREME_RAIN = 50, 100
_NEVER_ZERO = 100  # beyond the reach of a warmer climate in degrees Celsius
_FILTER_GAIN = 10  # unfiltered anomalies may be this much larger than the filtered ones of the fit
# Shares of the fitted field itself: no climate moves by the first, or shrinks to the second.
_OTHER_MAGNITUDE, _SHRUNK = 0.4, 0.05
_WARMEST_CLIMATE, _OTHER_BASE_PERIOD = 15, 2  # in kelvin
_FROZEN_SEA = -2  # in degrees Celsius


class Size(NamedTuple):
    """Weighted sums of squares of new data, and what bears on them."""

    energy: np.ndarray  # of each sample's anomalies
    raw_energy: float  # of the mean sample before the steps; infinite if unknown
    has_negatives: bool  # before the steps
    has_units: bool
    is_unfiltered: bool


def far_from_zero(model: Model) -> np.ndarray:
    """The cells in which a value of exactly zero would be no weather, as for a pressure or a temperature in kelvin."""
    fitted, variance = model.preprocessing, model.total_variance / model.method.variance_factor
    typical = np.sqrt(variance / fitted.weights.sum()) * fitted.scale
    return np.abs(fitted.mean).min(axis=1) > _NEVER_ZERO * typical


def anomalies_error(name: str = "The field") -> EofError:
    return EofError(
        f"{name} lies far closer to zero than the fitted one: it looks like anomalies, where full fields were fitted,"
        " or has other units or the opposite sign. Correct those, or for anomalies pass ",
        Option("mean", None),
        ". If the fitted field is anomalies too, with no annual cycle, put that word in its long_name before the fit.",
    )


def require_fitted_size(model: Model, samples: Samples, found: Size, mean: Mean, *, n_zeros: int = 0) -> None:
    """`n_zeros` counts the zeros in cells that are `far_from_zero`."""
    if model.preprocessing.variables[0].quantity.is_table:
        return  # a table's row may lie anywhere
    sizes = Sizes.of(model, samples, found)
    if sizes.is_like_anomalies():
        raise anomalies_error()
    if n_zeros and sizes.fitted_field > _NEVER_ZERO:
        raise EofError(
            f"The field has {counted(n_zeros, 'zero')} where the fitted one never came near zero. That looks like a"
            " code for missing values. Mark them as missing, with ",
            Code("open_field(..., missing=0) or field.where(field != 0)", "--missing 0"),
            ".",
        )
    text = f"The field's anomalies are {sizes.typical:.3g} times the size of those fitted"
    if sizes.is_too_small() or (sizes.is_too_large(mean) and not (sizes.is_warming() or sizes.has_dwindled())):
        raise EofError(
            f"{text}, so it is in other units, or a full field where anomalies are expected. Give it and the fitted"
            " field their right units attribute, or remove its own climatology with ",
            Option("mean", "own"),
            ".",
        )
    if sizes.filtered > _LARGE:
        warn(f"{text}, as in an extreme event or another climate. The PCs lie far outside the fitted range.")


def _holds_anomalies(quantity: Quantity, mean: np.ndarray) -> bool:
    """By its name, or by being too cold for a temperature in kelvin.

    `Quantity.is_called_anomaly` is too wide here: it takes the normalized difference vegetation index for one.
    """
    is_kelvin = conversion(quantity.units or "1", "K") == (1, 0)
    names = quantity.name, quantity.attrs.get("long_name"), quantity.attrs.get("standard_name")
    is_named = "anom" in str(names).lower()
    return is_named or bool(is_kelvin and np.nanmax(np.abs(mean)) < _WARMEST_CLIMATE)


@dataclass(frozen=True)
class Sizes:
    found: Size
    fitted_field: float  # with its mean
    field: float  # the new one, with its mean
    anomalies: float  # of the new field, from the fitted mean
    typical: float  # the anomalies of the median sample, which passes over a few extreme ones
    kelvin: float | None  # the size of 1 K, for a temperature
    fitted_mean: np.ndarray
    is_long: bool  # too long a record to be one event
    were_anomalies: bool  # the fit was to anomalies
    fitted_cycle: Callable[[], float]  # the size of the fitted annual cycle, which is seldom needed

    @staticmethod
    def of(model: Model, samples: Samples, found: Size, variable: int | None = None) -> "Sizes":
        """`found` is of all the variables, or of the one with this index."""
        fitted, variance = model.preprocessing, model.total_variance / model.method.variance_factor
        parts, weights, cells = fitted.variables, fitted.metric**2, np.full(fitted.n_cells, True)
        if variable is not None:
            energy, cells = weights * np.nan_to_num(fitted.rms, nan=1) ** 2, fitted.owner == variable
            parts, variance = parts[variable : variable + 1], variance * energy[cells].sum() / energy.sum()
        weights, mean = np.where(cells, weights, 0), fitted.mean
        own_mean = mean.real[cells]
        is_temperature = found.has_units and all(conversion(str(each.quantity.attrs["units"]), "K") for each in parts)

        def cycle() -> float:
            baseline = next(step for step in fitted.steps if isinstance(step, Baseline))
            by_cell = baseline.terms.cycle_variance(fitted.record, baseline.coefficients.mean(axis=1))
            return np.sqrt(np.nansum(weights * by_cell) / variance)

        return Sizes(
            found,
            fitted_field=np.sqrt(np.nansum(weights * (np.abs(mean) ** 2).mean(axis=1)) / variance + 1),
            field=np.sqrt(found.raw_energy / variance),
            anomalies=np.sqrt(found.energy.mean() / variance),
            typical=np.sqrt(np.median(found.energy) / variance),
            kelvin=np.sqrt(weights.sum() / variance) if is_temperature else None,
            fitted_mean=own_mean,
            is_long=bool(np.ptp(samples.dates.ordinal) > 300) if samples.dates else len(found.energy) > 10,
            were_anomalies=all(_holds_anomalies(each.quantity, own_mean) for each in parts),
            fitted_cycle=cycle,
        )

    @property
    def filtered(self) -> float:
        """The typical anomalies, with an allowance for a filter that only the fit had."""
        return self.typical / _FILTER_GAIN if self.found.is_unfiltered else self.typical

    @property
    def is_amount(self) -> bool:
        """Whether the fit is of something like rain or ice: never negative, and varying by much of its mean."""
        return self.fitted_field < _HUGE and np.nanmin(self.fitted_mean) >= 0

    @property
    def has_grown(self) -> bool:
        """Removing a mean that the field never had makes it larger."""
        return self.field < 0.55 * self.anomalies and self.anomalies**2 > 2

    # Signs of a mix-up

    def is_like_anomalies(self) -> bool:
        if self.has_dwindled():
            return False
        return self.lacks_the_cycle() or (self.lacks_the_mean() and not self.has_thawed())

    def lacks_the_cycle(self) -> bool:
        """A full field keeps its annual cycle even if its mean is near zero, as polar SST in degrees Celsius does."""
        return self.is_long and self.has_grown and self.field < self.fitted_cycle() / 2

    def lacks_the_mean(self) -> bool:
        if self.is_long and not self.found.has_units and self.field < _SHRUNK * self.fitted_field:
            return True
        if self.were_anomalies or (self.kelvin and self.fitted_field < _OTHER_BASE_PERIOD * self.kelvin):
            return False  # anomalies were fitted, and their mean only reflects a base period
        if self.has_grown and (self.is_long or self.typical > _RARE):
            return True
        # Daily rain varies by more than its mean, so it grows little: by the energy of that mean.
        mean_energy = self.fitted_field**2 - 1
        is_negative_amount = self.is_amount and self.found.has_negatives and self.fitted_field > 1.1
        return is_negative_amount and self.is_long and self.anomalies**2 - self.field**2 > 0.8 * mean_energy

    def is_too_small(self) -> bool:
        """Without units to go by. A field that is close to the fitted mean has small anomalies by right."""
        keeps_the_mean = self.fitted_field / 2 < self.field < np.inf
        is_tiny = len(self.found.energy) > 1 and 0 < self.anomalies < _TINY
        return is_tiny and not (self.found.has_units or keeps_the_mean)

    def is_too_large(self, mean: Mean) -> bool:
        if mean == "own":
            return not self.found.has_units and self.filtered > _RARE
        if self.typical < _OTHER_MAGNITUDE * self.fitted_field:
            return not self.found.has_units and self.filtered > _HUGE
        if self.fitted_field > _LARGE:  # a steady field, such as pressure, has moved by much of its mean
            return self.typical > _LARGE
        if self.is_long:
            return self.filtered > _LARGE
        if self.is_amount:  # a flood is many times the usual rain
            return self.filtered > _EXTREME_RAIN
        return self.filtered > (_EXTREME_EVENT if self.found.has_units and not self.kelvin else _LARGE)

    # Their innocent explanations

    def is_warming(self) -> bool:
        return self.kelvin is not None and self.typical < _WARMEST_CLIMATE * self.kelvin

    def has_thawed(self) -> bool:
        """Whether warming took a field in degrees Celsius from below zero to near it."""
        return self.is_warming() and self.field > 2 and np.nanmean(self.fitted_mean) < _FROZEN_SEA

    def has_dwindled(self) -> bool:
        """Whether ice has melted or rain has failed. Anomalies would have negative values."""
        if not self.is_amount or self.found.has_negatives or self.field >= self.fitted_field:
            return False
        if not self.is_long:
            return self.field < _TINY
        return self.found.has_units or self.field > _SHRUNK * self.fitted_field
