"""Rotated modes: a small re-mix of PCs, patterns and filters."""

from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np

from eofkit._errors import Code, EofError
from eofkit._linalg.rotation import rotation_matrix
from eofkit._model.model import Model
from eofkit._storage.threads import serial_blas


@serial_blas()
def rotate(model: Model, method: str, normalize: bool, power: float) -> Model:
    if model.method.is_coupled:
        raise EofError(
            "The two sides of coupled modes rotate together. Call ", Code(".rotate()"), " on the CoupledModes."
        )
    details = rotation_record(model, method, normalize, power)
    mix = rotation_matrix(model.loadings.T, method, normalize, power)
    unmix = np.linalg.inv(mix)
    rotated = replace(
        model,
        pcs=model.pcs @ unmix.T,
        patterns=np.tensordot(mix.T, model.patterns, 1),
        own_filters=np.tensordot(unmix, model.filters, 1),
        # The weighted patterns were orthogonal, with the eigenvalues as their squared lengths.
        eigenvalues=model.eigenvalues @ np.abs(mix) ** 2,
        spectrum=None,
        attrs=model.attrs | details,
        rotation=method,
    )
    rotated = renumbered(rotated, np.argsort(-rotated.eigenvalues, kind="stable"))
    return rotated.signed(rotated.standard_signs())


def rotation_record(model: Model, method: str, normalize: bool, power: float) -> dict[str, Any]:
    if model.rotation:
        raise EofError(f"These modes are rotated already ({model.rotation}). Rotate the modes that they came from.")
    if isinstance(power, bool) or not isinstance(power, Real) or not 1 <= float(power) <= 20:
        raise EofError(f"power={power!r} must be a number from 1 to 20; 2 to 4 is usual for promax.")
    details = {
        "rotation": method,
        "kaiser_normalized": int(bool(normalize)),
        "rotated_modes": ", ".join(map(str, model.numbers)),
    }
    return details | ({"promax_power": float(power)} if method == "promax" else {})


def renumbered(model: Model, order: np.ndarray) -> Model:
    return replace(model.take(order), numbers=np.arange(1, len(order) + 1))
