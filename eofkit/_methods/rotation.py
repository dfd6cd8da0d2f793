"""Rotated modes: a small re-mix of PCs, patterns and filters."""

from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np

from eofkit._errors import Code, EofError, Option
from eofkit._linalg.rotation import rotation_matrix
from eofkit._model.model import Model
from eofkit._storage.threads import serial_blas


@serial_blas()
def rotate(model: Model, method: Any, normalize: bool, power: float) -> Model:
    if model.method.is_coupled:
        raise EofError(
            "The two sides of coupled modes rotate together. Call ", Code(".rotate()"), " on the CoupledModes."
        )
    if not isinstance(method, str):
        return _mixed(model, method)
    details = rotation_record(model, method, normalize, power)
    model.require_eigenvectors("rotate")
    mix = rotation_matrix(model.loadings.T, method, normalize, power)
    rotated = replace(model.remix(np.linalg.inv(mix).T), attrs=model.attrs | details, rotation=method)
    return rotated.renumbered(np.argsort(-rotated.eigenvalues, kind="stable")).with_standard_signs()


def _mixed(model: Model, given: Any) -> Model:
    """The user's own mixing."""
    count = len(model.numbers)
    try:
        matrix = np.array(given, complex if model.is_complex or np.iscomplexobj(given) else float)
    except (TypeError, ValueError):
        matrix = np.empty(())
    matrix = matrix[:, None] if matrix.ndim == 1 else matrix
    if matrix.ndim != 2 or len(matrix) != count or not matrix.size or not np.isfinite(matrix).all():
        raise EofError(
            f"The rotation must be 'varimax', 'promax', or a matrix of finite numbers with a row for each of the"
            f" {count} modes and a column for each new one, not {given!r:.60}."
        )
    if np.iscomplexobj(matrix) and not model.is_complex:
        raise EofError("Real modes need a real rotation matrix.")
    lengths = np.linalg.norm(matrix, axis=0)
    if not lengths.all() or np.linalg.matrix_rank(matrix / lengths, 1e-8) < matrix.shape[1]:
        raise EofError("The rotation matrix is singular: its columns are not independent. Leave out those that repeat.")
    details = {"rotation": "matrix", "rotated_modes": ", ".join(map(str, model.numbers))}
    return replace(model.remix(matrix), attrs=model.attrs | details, rotation="matrix")


def rotation_record(model: Model, method: str, normalize: bool, power: float) -> dict[str, Any]:
    if model.rotation:
        raise EofError(f"These modes are rotated already ({model.rotation}). Rotate the modes that they came from.")
    if isinstance(power, bool) or not isinstance(power, Real) or not 1 <= float(power) <= 20:
        raise EofError(Option("power", power), " must be a number from 1 to 20; 2 to 4 is usual for promax.")
    details = {
        "rotation": method,
        "kaiser_normalized": int(bool(normalize)),
        "rotated_modes": ", ".join(map(str, model.numbers)),
    }
    return details | ({"promax_power": float(power)} if method == "promax" else {})
