"""The sampling error of eigenvalues (North et al. 1982), with effective samples (Bretherton et al. 1999)."""

from typing import NamedTuple

import numpy as np
import xarray as xr

from eofkit._model.model import Model
from eofkit._model.seasonal_variance import unevenness, variance_classes
from eofkit._preprocessing.fitted import Preprocessing


class SamplingErrors(NamedTuple):
    """For each eigenvalue of the spectrum, whose last entry is the first mode not kept."""

    error: np.ndarray
    effective_samples: np.ndarray
    is_apart_from_next: np.ndarray  # whether each lies outside the other's error


def square_variance(series: np.ndarray, fitted: Preprocessing, rows: np.ndarray, *, is_mapped: bool) -> np.ndarray:
    """The variance of each PC's square, where its mean is 1. That is 2 for a real PC whose variance has no season.

    The two parts of a complex one average out. For a PC that is filtered or `is_mapped`, the persistence holds that.
    """
    is_plain = not (is_mapped or fitted.options.mixes_times)
    elongation = np.abs((series**2).sum(axis=0)) / (np.abs(series) ** 2).sum(axis=0) if is_plain else 1
    return (1 + elongation**2) * unevenness(series, variance_classes(fitted.samples, rows))


def sampling_errors(model: Model, effective: bool = True) -> SamplingErrors:
    assert model.spectrum is not None
    # The persistence is that of red noise with as many effective samples as the PC; see `equivalent_persistence`.
    eigenvalues, persistence, spread = model.spectrum
    squared = np.minimum(persistence**2, 1) if effective else np.zeros(len(eigenvalues))
    samples = np.maximum(len(model.rows) * (1 - squared) / (1 + squared), 1)
    error = eigenvalues * np.sqrt((spread if effective else np.minimum(spread, 2)) / samples)
    apart = (-np.diff(eigenvalues) > np.maximum(error[:-1], error[1:])) | (eigenvalues[1:] == 0)
    return SamplingErrors(error, samples, apart)


def north(model: Model, effective: bool) -> xr.Dataset:
    model.require_eigenvectors("north")
    error, samples, apart = sampling_errors(model, effective)
    starts = np.r_[True, apart[:-1]]
    index = model.numbers - 1
    columns = {
        "error": (error, "sampling error of the eigenvalue"),
        "effective_samples": (samples, "effective number of samples"),
        "separated": (starts & apart, "whether the eigenvalue is apart from both its neighbours"),
        "group": (np.cumsum(starts), "number of the group of modes that cannot be told apart"),
    }
    return xr.Dataset(
        {
            name: model.mode_axis.label(values[index], name, {"long_name": text})
            for name, (values, text) in columns.items()
        }
    )
