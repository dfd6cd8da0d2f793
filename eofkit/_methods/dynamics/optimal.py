"""Optimal patterns: the mixtures of the leading PCs that maximise a quadratic measure for their variance."""

from dataclasses import replace

import numpy as np
import scipy.linalg
import xarray as xr

from eofkit._methods.dynamics.reduction import recorded, report_overfitting
from eofkit._model.method import Method
from eofkit._model.model import Model
from eofkit._storage.threads import serial_blas


@serial_blas()
def optimal_patterns(
    eofs: Model, method: Method, products: np.ndarray, name: str, long_name: str, units: str = "1"
) -> Model:
    """Modes with uncorrelated PCs ``x @ u``, by falling ratio of ``u @ products @ u`` to their sum of squares.

    That ratio becomes the diagnostic `name`.
    """
    report_overfitting(len(eofs.numbers), len(eofs.rows), "sample")
    ratios, mixes = scipy.linalg.eigh((products + products.T) / (2 * (len(eofs.rows) - 1)), eofs.pc_covariance)
    diagnostic = xr.Variable("mode", ratios[::-1].copy(), {"long_name": long_name, "units": units})
    model = replace(eofs.remix(mixes[:, ::-1], {name: diagnostic}), method=method)
    return recorded(model.with_standard_signs(), method.name, method.parameters)
