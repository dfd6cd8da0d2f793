"""The results saved in format 1 agree with the field that they were fitted to."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import eofkit

SAVED = Path(__file__).parents[1] / "format1"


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
    # It keeps the regression of its time: the whole second field on the left series.
    design = np.c_[pair.left.pcs, np.ones(len(source) - 1)]
    expected = design @ np.linalg.lstsq(design, np.nan_to_num(source[1:, :2].values).reshape(len(design), -1))[0]
    np.testing.assert_allclose(np.nan_to_num(pair.predict(source[:-1]).values).reshape(expected.shape), expected, 1e-6)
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
