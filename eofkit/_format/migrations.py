"""All that is known of older files. Each function adds what they leave out, so that the readers know one form only.

A file's number does not tell what it lacks, since a release wrote both numbers. So each function looks for itself.
"""

from typing import Any

import xarray as xr

from eofkit._coordinates import axes
from eofkit._coordinates.time.intervals import AVERAGING, Averaging
from eofkit._coordinates.time.periods import months_of

Entry = dict[str, Any]


def migrated(dataset: xr.Dataset, header: Entry, attrs: Entry) -> tuple[xr.Dataset, Entry]:
    """The variables and the header as they are written today. The header is changed in place."""
    dataset, models = dataset.copy(), [(header, attrs)]
    if dataset.attrs["eofkit_kind"] == "coupled":
        _coupling_from_attrs(header, attrs)
        _regression_of_the_whole_field(header)
        models = [(header[side], header[side]["attrs"]) for side in ("left", "right")]
    elif dataset.attrs["eofkit_kind"] == "forecaster":
        models = [(each["eofs"], each["attrs"]) for each in header["models"]]
    for model, own_attrs in models:
        _method_from_attrs(model, own_attrs)
        _three_harmonics(model)
        _trend_without_limit(model)
        _norths_error_of_real_noise(model)
        _band_pass_as_long_as_its_cutoff(model)
        _series_with_their_cycle(model)
        _one_spatial_mean_for_each_variable(dataset, model)
        _interval_of_the_season(dataset, model)
    return dataset, header


def _coupling_from_attrs(header: Entry, attrs: Entry) -> None:
    """Format 1 had the truncations and the lag among the attributes alone."""
    if "n_pcs" not in header:
        header.update(n_pcs=[attrs["left_pcs"], attrs["right_pcs"]], lag=attrs["lag"], time_step=attrs["time_step"])


def _regression_of_the_whole_field(header: Entry) -> None:
    """CCA predicted the whole second field, and not only what its kept EOFs hold."""
    header.setdefault("rebuilds_from_eofs", False)


def _method_from_attrs(model: Entry, attrs: Entry) -> None:
    """Likewise the method's parameters, the rotation and the index's name. It had no diagnostics."""
    model.setdefault("parameters", {name: attrs[name] for name in ("padding", "lags", "step") if name in attrs})
    model.setdefault("rotation", attrs.get("rotation"))
    model.setdefault("index_name", attrs.get("title") if "recipe" in attrs else None)
    model.setdefault("diagnostics", {})


def _three_harmonics(model: Entry) -> None:
    """The annual cycle had three harmonics and no times of day, unless the file says otherwise."""
    model["terms"] = {"harmonics": 3, "minutes": []} | model["terms"]


def _trend_without_limit(model: Entry) -> None:
    """The trend was extrapolated to any date."""
    model["terms"].setdefault("limits_reach", False)


def _norths_error_of_real_noise(model: Entry) -> None:
    """North's error was that of a real PC whose variance has no season."""
    if model["spectrum"] is not None and len(model["spectrum"]) == 2:
        model["spectrum"].append([2.0] * len(model["spectrum"][0]))


def _band_pass_as_long_as_its_cutoff(model: Entry) -> None:
    """A filter's half-width was its longest cutoff period, however narrow the band."""
    if "filter" in model:
        model["filter"].setdefault("band_factor", 0)


def _series_with_their_cycle(model: Entry) -> None:
    """A series that was regressed out lost only its mean."""
    if "regress_out" in model:
        model["regress_out"].setdefault("keeps_cycle", True)


def _one_spatial_mean_for_each_variable(dataset: xr.Dataset, model: Entry) -> None:
    """Without a map of layers, every cell lost the spatial mean of its own variable."""
    for index, part in enumerate(model["parts"]):
        if "spatial_mean" in part and "spatial_mean_layer" not in part:
            weights = part["weights"]["names"][0]
            dataset[f"{weights}_layer"] = xr.full_like(dataset.variables[weights], index)
            part["spatial_mean_layer"] = part["weights"] | {"names": [f"{weights}_layer"]}


def _interval_of_the_season(dataset: xr.Dataset, model: Entry) -> None:
    """The timestamps of seasonal means did not say which months they stand for."""
    if season := model["options"].get("season"):
        months = months_of(season)
        coords = {name: dataset.variables[stored] for name, stored in model["samples"]["coords"].items()}
        name = axes.time_name(coords, model["samples"]["dims"][model["time"]])
        coords[name].attrs.setdefault(AVERAGING, str(Averaging(len(months), months[0])))
