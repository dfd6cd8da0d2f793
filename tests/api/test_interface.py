"""What a release promises: its names and signatures, and that its saved files open. Add here; change nothing."""

import inspect
from dataclasses import fields
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import eofkit
from eofkit._preprocessing.options import Options

SAVED = Path(__file__).parents[1] / "format1"
PINNED = Path(__file__).parents[1] / "interface.txt"


def signature(member):
    if not inspect.isroutine(member):
        return ""
    parameters = [each.replace(annotation=each.empty) for each in inspect.signature(member).parameters.values()]
    return str(inspect.Signature([each for each in parameters if each.name != "self"]))


def interface():
    owners = {
        "eofkit": eofkit,
        "DataArray.eof": type(xr.DataArray().eof),
        "Dataset.eof": type(xr.Dataset().eof),
        "Modes.plot": type(eofkit.open_modes(SAVED / "modes.nc").plot),
        "CoupledModes.plot": type(eofkit.open_modes(SAVED / "coupled.nc").plot),
        **{name: getattr(eofkit, name) for name in ("Modes", "CoupledModes", "Filled", "Completion")},
    }
    lines = [f"option {option.name}={option.default!r}" for option in fields(Options)]
    for label, owner in owners.items():
        names = [name for name in dir(owner) if not name.startswith("_") or name == "__call__"]
        lines += [f"{label}.{name}{signature(getattr(owner, name))}" for name in names]
    return lines


def test_names_and_signatures_are_as_pinned():
    assert interface() == PINNED.read_text().splitlines()


@pytest.fixture(scope="module")
def source():
    """The field that the saved results were fitted to."""
    return xr.load_dataset(SAVED / "source.nc").air_temperature


@pytest.mark.parametrize("name", ["modes", "rotated_hilbert", "extended", "joint_ensemble"])
def test_saved_modes_open_whole(name, source):
    modes, plain = eofkit.open_modes(SAVED / f"{name}.nc"), xr.load_dataset(SAVED / f"{name}.nc")
    if name == "joint_ensemble":
        members = xr.concat([source, source[:, ::-1].assign_coords(latitude=source.latitude)], "member")
        source = xr.Dataset({"a": members, "b": members**2})
    pcs = plain.pcs if "pcs" in plain else plain.pcs_real + 1j * plain.pcs_imag
    xr.testing.assert_allclose(modes.project(source), pcs.dropna("time"))
    xr.testing.assert_allclose(modes.reconstruct(modes.pcs), modes.reconstruct())
    xr.testing.assert_equal(modes.variance_fraction, plain.variance_fraction)
    assert "variance" in repr(modes)


def test_saved_coupled_modes_open_whole(source):
    pair = eofkit.open_modes(SAVED / "coupled.nc")
    xr.testing.assert_allclose(pair.left.project(source[:-1]), pair.left.pcs)
    fresh = source[:-1].eof.cca(source[1:, :2], n_modes=2, n_pcs=3, lag=1)
    xr.testing.assert_allclose(pair.predict(source), fresh.predict(source))
    xr.testing.assert_allclose(pair.correlation, xr.load_dataset(SAVED / "coupled.nc").correlation)


def test_a_saved_filled_field_opens_whole(source):
    filled = eofkit.open_modes(SAVED / "filled.nc")
    xr.testing.assert_equal(filled.field.where(filled.error == 0), source.where(filled.error == 0))
    assert 0 < abs(filled.field - source).max() < 6 * filled.cv_rmse
    assert filled.modes.pcs.sizes == {"time": 36, "mode": 2}


def test_a_saved_completion_opens_whole():
    fit = eofkit.open_modes(SAVED / "completion.nc")
    # It was fitted to part of a multiplication table.
    np.testing.assert_allclose(fit.predict(pd.DataFrame({"row": ["r3", "r7"], "column": [5, 9]})), [15, 63], atol=0.5)
    assert len(fit.recommend("r3", 2)) == 2
