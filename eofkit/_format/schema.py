"""The schema of a saved model: variables of a flat Dataset, and a JSON header that says which is which.

Every key in this file is part of the format (docs/file-format.md). `migrations.py` adds what older files lack.
"""

import json
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import xarray as xr

from eofkit._coordinates.layout import Layout, plain_attrs, scatter
from eofkit._coordinates.time.samples import Samples
from eofkit._format import netcdf
from eofkit._format.conventions import ADDED
from eofkit._format.flat import FlatReader, FlatWriter
from eofkit._format.migrations import migrated
from eofkit._model.method import METHODS
from eofkit._model.model import Model
from eofkit._preprocessing.fitted import FittedVariable, Preprocessing
from eofkit._preprocessing.selection import GriddedQuantity
from eofkit._preprocessing.step import NO_AXES
from eofkit._preprocessing.steps import parse_options

Entry = dict[str, Any]
_HEADER = "eofkit_header"
# The model's arrays on its cells, by their key in the header: the name in the file, and what they are.
_MAPS = {
    "patterns": ("patterns", "regression of the preprocessed field on the PC"),
    "own_filters": ("filters", "weights that turn anomalies into the PC"),
    "own_vectors": ("vectors", "unit vector in weighted space"),
    "offset": ("window_mean", "mean of the lagged anomalies"),
    "centre": ("anomaly_mean", "mean of the anomalies from the base period"),
}


def finished(writer: FlatWriter, kind: str, header: Mapping[str, Any], attrs: Mapping[str, Any]) -> xr.Dataset:
    title = {"title": writer.title, ADDED: "title"} if writer.title and "title" not in attrs else {}
    return netcdf.stamp(writer.dataset({**attrs, **title, _HEADER: json.dumps(header)}), kind)


def opened(dataset: xr.Dataset) -> tuple[FlatReader, Entry, dict[str, Any]]:
    """A reader, the header, and the attributes that are the result's own."""
    attrs = {
        key: value for key, value in dataset.attrs.items() if not key.startswith("eofkit_") and key != "Conventions"
    }
    attrs = plain_attrs(attrs)
    dataset, header = migrated(dataset, json.loads(dataset.attrs[_HEADER]), attrs)
    return FlatReader(dataset), header, attrs


def write_model(writer: FlatWriter, model: Model, prefix: str = "") -> Entry:
    modes = writer.layout(model.mode_axis)
    archive = _writing(writer, model.preprocessing, prefix)
    header, samples = archive.settings, archive.settings["samples"]
    header |= {
        "method": model.method.name,
        "parameters": model.method.parameters,
        "rotation": model.rotation,
        "index_name": model.index_name,
        "modes": modes,
        "total_variance": model.total_variance,
        "spectrum": None if model.spectrum is None else model.spectrum.tolist(),
    }
    arrays = (model.patterns, model.own_filters, model.own_vectors, model.offset, model.centre)
    for (key, (name, text)), values in zip(_MAPS.items(), arrays, strict=True):
        if values is not None:
            axes = (NO_AXES, model.pattern_axes.only(model.pattern_axes.dims[1:]), model.pattern_axes)[values.ndim - 1]
            archive.put_map(name, values, axes, text, "" if key.startswith("own") else None)
            for entry in archive.entries:
                entry.setdefault("maps", {})[key] = entry.pop(name)

    def by_mode(name: str, values: np.ndarray, attrs: Mapping[Any, Any]) -> Entry:
        return writer.array(prefix + name, values, [modes], attrs)

    pcs = {"long_name": "principal component", "units": "1"}
    header["pcs"] = writer.array(f"{prefix}pcs", model.pcs, [samples, modes], pcs)
    header["eigenvalues"] = by_mode("eigenvalues", model.eigenvalues, {"long_name": "variance of the mode"})
    by_mode("variance_fraction", model.variance_fraction, {"long_name": "share of the whole variance", "units": "1"})
    header["diagnostics"] = {
        name: by_mode(name, each.values, each.attrs) | {"attrs": each.attrs} for name, each in model.diagnostics.items()
    }
    archive.put_preprocessing()
    return header


def write_preprocessing(writer: FlatWriter, fitted: Preprocessing, prefix: str = "") -> Entry:
    archive = _writing(writer, fitted, prefix)
    archive.put_preprocessing()
    return archive.settings


def _writing(writer: FlatWriter, fitted: Preprocessing, prefix: str) -> "_Writing":
    names = (str(each.quantity.attrs.get("long_name") or each.quantity.name or "") for each in fitted.variables)
    writer.title = writer.title or ", ".join(dict.fromkeys(names))
    header: Entry = {
        "options": fitted.options.plain(),
        "time": fitted.samples.time,
        "group_dims": fitted.group_dims,
        "is_joint": fitted.is_joint,
        "samples": writer.layout(fitted.samples, prefix),
        "parts": [_variable_entry(writer, variable, prefix) for variable in fitted.variables],
    }
    return _Writing(writer, fitted, header, header["parts"], prefix)


def read_preprocessing(reader: FlatReader, header: Entry) -> Preprocessing:
    samples = Samples.from_layout(reader.layout(header["samples"]), header["time"])
    given = {name: value for name, value in header["options"].items() if value is not None}
    options = parse_options(given).changed(weights=None)
    empty = Preprocessing(options, samples, tuple(header["group_dims"]), (), (), bool(header["is_joint"]))
    return _Reading(reader, empty, header, header["parts"]).get_preprocessing(options.known_steps)


def read_model(reader: FlatReader, header: Entry, attrs: dict[str, Any]) -> Model:
    fitted = read_preprocessing(reader, header)
    samples, archive = fitted.samples, _Reading(reader, fitted, header, header["parts"])
    numbers = reader.layout(header["modes"]).coords["mode"].values
    maps = {
        key: archive.on_cells([entry["maps"][key] for entry in header["parts"]]) for key in header["parts"][0]["maps"]
    }

    def by_mode(key: str) -> Any:
        return maps[key].reshape(len(numbers), -1, fitted.n_cells) if key in maps else None

    return Model(
        fitted,
        METHODS[header["method"]](**header["parameters"]),
        numbers=numbers,
        pcs=reader.array(header["pcs"]).reshape(samples.size, len(numbers)),
        patterns=maps["patterns"].reshape(len(numbers), -1, fitted.n_cells),
        eigenvalues=reader.array(header["eigenvalues"]).reshape(len(numbers)),
        total_variance=float(header["total_variance"]),
        attrs=attrs,
        own_filters=by_mode("own_filters"),
        own_vectors=by_mode("own_vectors"),
        spectrum=None if header["spectrum"] is None else np.array(header["spectrum"], float),
        offset=maps.get("offset"),
        centre=maps["centre"][0] if "centre" in maps else None,
        rotation=header["rotation"],
        index_name=header["index_name"],
        diagnostics={
            name: xr.Variable("mode", reader.array(entry), entry["attrs"])
            for name, entry in header["diagnostics"].items()
        },
    )


def on_cells(reader: FlatReader, entry: Mapping[str, Any], space: Layout, cells: np.ndarray) -> np.ndarray:
    """A stored array as (everything else, cell)."""
    return np.take(reader.array(entry).reshape(-1, space.size), cells, axis=1)


def _variable_entry(writer: FlatWriter, variable: FittedVariable, prefix: str) -> Entry:
    quantity = variable.quantity
    return {
        "quantity": {
            "name": quantity.name,
            "attrs": quantity.attrs,
            "dims": quantity.dims,
            "dtype": quantity.dtype,
            "weighting": quantity.weighting,
        },
        "space": writer.layout(quantity.space, prefix),
        "repeated": np.flatnonzero(variable.repeated).tolist(),
    }


@dataclass
class _Writing:
    """What steps see as `Saving`. `entries` holds the header's entry for each variable."""

    writer: FlatWriter
    preprocessing: Preprocessing
    settings: Entry
    entries: Any
    prefix: str
    infix: str = ""

    def put_preprocessing(self) -> None:
        fitted = self.preprocessing
        if not np.isnan(fitted.rms).all():
            self.put_map("anomaly_rms", fitted.rms, NO_AXES, "root mean square of the anomalies")
        weighting = "; ".join(dict.fromkeys(each.quantity.weighting for each in fitted.variables))
        self.put_map("weights", fitted.weights, NO_AXES, f"area weight: {weighting}", "1")
        if (fitted.scale != 1).any():
            self.put_map("scale", fitted.scale, NO_AXES, "divisor of the anomalies; infinite for a constant cell")
        for step in fitted.steps:
            step.save(self)

    def put_map(self, name: str, values: np.ndarray, axes: Layout, long_name: str, units: str | None = None) -> None:
        leading = self.writer.layout(axes, self.prefix)
        for index, own in enumerate(self.preprocessing.split(values)):
            variable = self.preprocessing.variables[index]
            spread = scatter(own, variable.cells, variable.quantity.space.size)
            self._put(index, name, spread, [leading, self.entries[index]["space"]], long_name, units)

    def put_series(self, name: str, values: np.ndarray, axes: Layout, long_name: str) -> None:
        layouts = [self.settings["samples"], self.writer.layout(axes, self.prefix)]
        for index, own in enumerate(values):
            self._put(index, name, own, layouts, long_name, None)

    def put_array(self, name: str, values: np.ndarray, axes: Layout, long_name: str) -> None:
        layout = self.writer.layout(axes, f"{self.prefix}{name}_")
        entry = self.writer.array(f"{self.prefix}{name}_values", values, [layout], {"long_name": long_name})
        self.settings[name] = entry | {"axes": layout}

    def put_box(self, box: Preprocessing) -> None:
        for entry, variable in zip(self.entries, box.variables, strict=True):
            entry["reference"] = _variable_entry(self.writer, variable, "box_")
        replace(
            self, preprocessing=box, entries=[each["reference"] for each in self.entries], infix="box_"
        ).put_preprocessing()

    def _put(
        self, index: int, name: str, values: np.ndarray, layouts: list[Entry], long_name: str, units: str | None
    ) -> None:
        quantity = self.preprocessing.variables[index].quantity
        units = quantity.attrs.get("units") if units is None else units or None
        stem = self.prefix + (f"{quantity.name}_" if self.preprocessing.is_joint else "") + self.infix
        attrs = {"long_name": long_name} | ({} if units is None else {"units": units})
        self.entries[index][name] = self.writer.array(stem + name, values, layouts, attrs)


@dataclass
class _Reading:
    """What steps see as `Loading`."""

    reader: FlatReader
    preprocessing: Preprocessing
    settings: Entry
    entries: list[Entry]

    def get_preprocessing(self, kinds: Any) -> Preprocessing:
        self.preprocessing = replace(self.preprocessing, variables=tuple(map(self._variable, self.entries)), steps=())
        for kind in kinds:
            if step := kind.load(self):
                self.preprocessing = replace(self.preprocessing, steps=(*self.preprocessing.steps, step))
        return self.preprocessing

    def on_cells(self, entries: list[Entry]) -> np.ndarray:
        pairs = zip(entries, self.preprocessing.variables, strict=True)
        return np.hstack([on_cells(self.reader, entry, each.quantity.space, each.cells) for entry, each in pairs])

    def get_map(self, name: str) -> np.ndarray | None:
        return self.on_cells([entry[name] for entry in self.entries]) if name in self.entries[0] else None

    def get_series(self, name: str) -> np.ndarray:
        size = self.preprocessing.samples.size
        return np.array([self.reader.array(entry[name]).reshape(size, -1) for entry in self.entries])

    def get_array(self, name: str) -> tuple[np.ndarray, Samples]:
        axes = self.reader.layout(self.settings[name]["axes"])
        return self.reader.array(self.settings[name]), Samples.from_layout(axes, axes.dims[-1])

    def get_box(self) -> Preprocessing | None:
        if "reference" not in self.entries[0]:
            return None
        on_reading = [step for step in self.preprocessing.options.known_steps if step.is_fitted_on_reading]
        return replace(self, entries=[entry["reference"] for entry in self.entries]).get_preprocessing(on_reading)

    def _variable(self, entry: Entry) -> FittedVariable:
        space, saved = self.reader.layout(entry["space"]), entry["quantity"]
        weights = self.reader.array(entry["weights"]).reshape(space.size)
        cells = np.flatnonzero(~np.isnan(weights))
        dtype = np.dtype(saved["dtype"]).name
        return FittedVariable(
            GriddedQuantity(
                saved["name"], dict(saved["attrs"]), tuple(saved["dims"]), dtype, space, saved["weighting"]
            ),
            cells,
            weights[cells],
            np.isin(np.arange(len(cells)), entry["repeated"]),
            on_cells(self.reader, entry["scale"], space, cells)[0] if "scale" in entry else np.ones(len(cells)),
            on_cells(self.reader, entry["anomaly_rms"], space, cells)[0]
            if "anomaly_rms" in entry
            else np.full(len(cells), np.nan),
        )
