"""A model as variables of a flat Dataset, and a JSON header that says which is which. See docs/file-format.md."""

import json
from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

import numpy as np
import xarray as xr

from eofkit._coordinates.layout import Layout, counting, plain_attrs, scatter
from eofkit._format import netcdf
from eofkit._format.flat import Reader, Writer
from eofkit._model.method import METHODS
from eofkit._model.model import Model
from eofkit._preprocessing.fitted import FittedVariable, Preprocessing
from eofkit._preprocessing.options import Options
from eofkit._preprocessing.selection import Quantity
from eofkit._preprocessing.steps.terms import Terms

_HEADER = "eofkit_header"
# The model's arrays that have a value for each cell: the name in the file, and what they are.
_MAPS = {
    "patterns": ("patterns", "regression of the prepared field on the PC"),
    "own_filters": ("filters", "weights that turn anomalies into the PC"),
    "own_vectors": ("vectors", "unit vector in weighted space"),
    "offset": ("window_mean", "mean of the lagged anomalies"),
    "centre": ("anomaly_mean", "mean of the anomalies from the base period"),
}


def finished(writer: Writer, kind: str, header: Mapping[str, Any], attrs: Mapping[str, Any]) -> xr.Dataset:
    return netcdf.stamp(writer.dataset({**attrs, _HEADER: json.dumps(header)}), kind)


def opened(dataset: xr.Dataset) -> tuple[Reader, dict[str, Any], dict[str, Any]]:
    """A reader, the header, and the attributes that are the result's own."""
    attrs = {
        key: value for key, value in dataset.attrs.items() if not key.startswith("eofkit_") and key != "Conventions"
    }
    return Reader(dataset), json.loads(dataset.attrs[_HEADER]), plain_attrs(attrs)


def write_model(writer: Writer, model: Model, prefix: str = "") -> dict[str, Any]:
    preprocessing = model.preprocessing
    modes, samples = writer.layout(model.mode_axis), writer.layout(preprocessing.samples, prefix)
    lags = [writer.layout(model.pattern_axes.only(["lag"]))] if model.method.is_lagged else []
    groups = {
        "dims": {dim: samples["dims"][dim] for dim in preprocessing.group_dims},
        "shape": preprocessing.groups.shape,
    }
    parts = []
    for index, part in enumerate(preprocessing.variables):
        stem = prefix + (f"{part.quantity.name}_" if preprocessing.is_joint else "")
        space = writer.layout(part.quantity.space, prefix)
        maps = {}
        for key, (name, text) in _MAPS.items():
            if (values := getattr(model, key)) is not None:
                leading = [[], lags, [modes, *lags]][values.ndim - 1]
                spread = scatter(preprocessing.split(values)[index], part.cells, part.quantity.space.size)
                maps[key] = writer.array(
                    stem + name,
                    spread,
                    [*leading, space],
                    _attrs(text, None if key.startswith("own") else part),
                )
        parts.append(_write_part(writer, preprocessing, part, stem, space, samples, groups) | {"maps": maps})
    writer.array(
        f"{prefix}variance_fraction",
        model.variance_fraction,
        [modes],
        {"long_name": "share of the whole variance", "units": "1"},
    )
    return {
        "method": model.method.name,
        "options": asdict(preprocessing.options),
        "terms": asdict(preprocessing.terms),
        "time": preprocessing.time,
        "group_dims": preprocessing.group_dims,
        "is_joint": preprocessing.is_joint,
        "modes": modes,
        "samples": samples,
        "parts": parts,
        "pcs": writer.array(
            f"{prefix}pcs", model.pcs, [samples, modes], {"long_name": "principal component", "units": "1"}
        ),
        "eigenvalues": writer.array(
            f"{prefix}eigenvalues", model.eigenvalues, [modes], {"long_name": "variance of the mode"}
        ),
        "total_variance": model.total_variance,
        "spectrum": None if model.spectrum is None else model.spectrum.tolist(),
    }


def _attrs(long_name: str, part: FittedVariable | None) -> dict[str, Any]:
    units = None if part is None else part.quantity.attrs.get("units")
    return {"long_name": long_name} | ({} if units is None else {"units": units})


def _write_part(
    writer: Writer,
    preprocessing: Preprocessing,
    part: FittedVariable,
    stem: str,
    space: dict[str, Any],
    samples: dict[str, Any],
    groups: dict[str, Any],
) -> dict[str, Any]:
    quantity, names = part.quantity, preprocessing.terms.names

    def write(name: str, values: np.ndarray, leading: list[dict[str, Any]], attrs: dict[str, Any]) -> dict[str, Any]:
        return writer.array(stem + name, scatter(values, part.cells, quantity.space.size), [*leading, space], attrs)

    entry = {
        "quantity": {key: getattr(quantity, key) for key in ("name", "attrs", "dims", "dtype", "weighting")},
        "space": space,
        "repeated": np.flatnonzero(part.repeated).tolist(),
        "weights": write(
            "weights", part.weights, [], {"long_name": f"area weight: {quantity.weighting}", "units": "1"}
        ),
    }
    if (part.scale != 1).any():
        entry["scale"] = write(
            "scale", part.scale, [], _attrs("divisor of the anomalies; infinite for a constant cell", part)
        )
    if names:
        entry["mean"] = write("mean", part.terms[:, :, 0].T, [groups], _attrs("mean that was removed", part))
    if names[1:]:
        terms = writer.layout(
            counting("term", np.arange(1, len(names)), f"term of the baseline: {' '.join(names[1:])}")
        )
        entry["baseline"] = write(
            "baseline",
            part.terms[:, :, 1:].T,
            [terms, groups],
            _attrs("coefficient of the cycle or trend", part),
        )
    if part.spatial_mean is not None:
        entry["spatial_mean"] = writer.array(
            stem + "spatial_mean", part.spatial_mean, [samples], _attrs("spatial mean that was removed", part)
        )
    if part.reference is not None:
        box = writer.layout(part.reference.quantity.space, "box_")
        entry["reference"] = _write_part(writer, preprocessing, part.reference, stem + "box_", box, samples, groups)
    return entry


def read_model(reader: Reader, header: Mapping[str, Any], attrs: dict[str, Any]) -> Model:
    samples, numbers = reader.layout(header["samples"]), reader.layout(header["modes"]).coords["mode"].values
    group_dims = tuple(header["group_dims"])
    parts = tuple(_read_part(reader, entry, samples.only(group_dims).size) for entry in header["parts"])
    given: dict[str, Any] = {
        key: tuple(value) if isinstance(value, list) else value for key, value in header["options"].items()
    }
    options = Options(**given)
    preprocessing = Preprocessing(
        options, samples, header["time"], group_dims, Terms(**header["terms"]), parts, header["is_joint"]
    )
    maps: dict[str, Any] = {}
    for key in header["parts"][0]["maps"]:
        values = np.hstack(
            [
                on_cells(reader, entry["maps"][key], part.quantity.space, part.cells)
                for entry, part in zip(header["parts"], parts, strict=True)
            ]
        )
        maps[key] = (
            values
            if key == "offset"
            else values[0]
            if key == "centre"
            else values.reshape(len(numbers), -1, values.shape[1])
        )
    return Model(
        preprocessing,
        METHODS[header["method"]](),
        numbers=numbers,
        pcs=reader.array(header["pcs"]).reshape(samples.size, -1),
        eigenvalues=reader.array(header["eigenvalues"]),
        total_variance=header["total_variance"],
        attrs=attrs,
        rotation=attrs.get("rotation"),
        index_name=attrs.get("title") if "recipe" in attrs else None,
        spectrum=None if header["spectrum"] is None else np.array(header["spectrum"]),
        **maps,
    )


def on_cells(reader: Reader, entry: Mapping[str, Any], space: Layout, cells: np.ndarray) -> np.ndarray:
    """A stored array as (everything else, cell)."""
    return np.take(reader.array(entry).reshape(-1, space.size), cells, axis=1)


def _read_part(reader: Reader, entry: Mapping[str, Any], n_groups: int) -> FittedVariable:
    space = reader.layout(entry["space"])
    weights = reader.array(entry["weights"]).ravel()
    cells = np.flatnonzero(~np.isnan(weights))
    terms = [on_cells(reader, entry[key], space, cells) for key in ("mean", "baseline") if key in entry]
    stacked = np.vstack([np.empty((0, len(cells))), *terms])
    return FittedVariable(
        Quantity(**(entry["quantity"] | {"dims": tuple(entry["quantity"]["dims"]), "space": space})),
        cells,
        weights[cells],
        np.isin(np.arange(len(cells)), entry["repeated"]),
        scale=on_cells(reader, entry["scale"], space, cells)[0] if "scale" in entry else np.ones(len(cells)),
        terms=np.ascontiguousarray(stacked.reshape(len(stacked) // n_groups, n_groups, len(cells)).T),
        spatial_mean=reader.array(entry["spatial_mean"]).ravel() if "spatial_mean" in entry else None,
        reference=_read_part(reader, entry["reference"], n_groups) if "reference" in entry else None,
    )
