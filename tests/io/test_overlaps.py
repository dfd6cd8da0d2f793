"""Overlapping runs, and later files that only look like the first."""

import netCDF4
import numpy as np
import pandas as pd
import pytest
import xarray as xr

import eofkit
from eofkit import EofError, EofNotice

MONTHS = pd.date_range("1950", periods=120, freq="MS")


def saved(path, start, stop, value, **attrs):
    values = np.full((stop - start, 2), float(value))
    xr.Dataset({"t": (("time", "x"), values)}, {"time": MONTHS[start:stop]}, attrs).to_netcdf(path)
    return path


def sources(paths, overlap):
    with pytest.warns(EofNotice, match="repeated step"):
        return eofkit.open_field(paths, overlap=overlap).values[:, 0].tolist()


@pytest.mark.parametrize("is_named", [False, True])
@pytest.mark.parametrize("length", [24, 90])
@pytest.mark.parametrize("branch", [30, 48])
def test_a_record_passes_to_the_branch_once(branch, length, is_named, tmp_path):
    for run, (name, first, last, step) in enumerate([("a", 0, 96, 24), ("b", branch, 120, length)]):
        attrs = {"experiment_id": name} if is_named else {}
        for start in range(first, last, step):
            saved(tmp_path / f"{name}{start:03}.nc", start, min(start + step, last), run, **attrs)
    assert sources(tmp_path / "*.nc", "last") == [0] * branch + [1] * (120 - branch)
    assert sources(tmp_path / "*.nc", "first") == [0] * 96 + [1] * 24


def test_a_record_ends_with_a_short_branch(tmp_path):
    saved(tmp_path / "b.nc", 0, 120, 0, experiment_id="piControl")
    saved(tmp_path / "a.nc", 30, 50, 1, experiment_id="abrupt-4xCO2")
    assert sources(tmp_path / "*.nc", "last") == [0] * 30 + [1] * 20


def test_files_that_each_overlap_the_next_are_not_two_runs(tmp_path):
    paths = [saved(tmp_path / f"{n}.nc", 12 * n, 12 * n + 24, n) for n in range(4)]
    assert sources(paths, "last") == np.repeat([0, 1, 2, 3, 3], 12).tolist()
    assert sources(paths, "first") == np.repeat([0, 0, 1, 2, 3], 12).tolist()


@pytest.mark.parametrize("days", [0, 14])
def test_an_overlap_within_one_file(days, tmp_path):
    times = MONTHS[:40].append(MONTHS[30:60] + pd.Timedelta(days=days))
    values = np.repeat([0.0, 1], [40, 30])[:, None] * [1, 2]
    xr.DataArray(values, {"time": times}, ("time", "x"), "t").to_netcdf(path := tmp_path / "a.nc")
    with pytest.raises(EofError, match="overlap='first'"):
        eofkit.open_field(path).eof.fit(n_modes=1)
    assert sources(path, "first") == [0] * 40 + [1] * 20
    assert sources(path, "last") == [0] * 30 + [1] * 30


@pytest.mark.parametrize("form", ["NETCDF4", "NETCDF3_CLASSIC"])
@pytest.mark.parametrize("dims", [("y", "time", "x"), ("x", "y", "time"), ("time", "x", "y")])
@pytest.mark.parametrize("n_steps", [3, 4])
def test_a_later_file_has_its_axes_in_another_order(n_steps, dims, form, tmp_path):
    values = np.random.default_rng(0).normal(size=(7 + n_steps, 3, 4))
    coords = {"time": MONTHS[: len(values)], "lat": (("y", "x"), np.arange(12.0).reshape(3, 4))}
    whole = xr.DataArray(values, coords, ("time", "y", "x"), "t")
    whole[:7].to_netcdf(tmp_path / "a.nc", format=form)
    whole[7:].transpose(*dims).to_netcdf(tmp_path / "b.nc", format=form)
    np.testing.assert_array_equal(eofkit.open_field(tmp_path / "*.nc"), values)


def test_positions_that_share_a_name_with_a_dimension_are_compared(tmp_path):
    for number, north in enumerate([0, 0, 40]):
        with netCDF4.Dataset(tmp_path / f"{number}.nc", "w") as file:
            for dim, size in (("time", 2), ("lat", 3), ("lon", 4)):
                file.createDimension(dim, size)
            file.createVariable("time", "i4", "time")[:] = [2 * number, 2 * number + 1]
            file["time"].units = "days since 1990-01-01"
            for name, values in zip(("lat", "lon"), np.mgrid[north : north + 3, :4], strict=True):
                file.createVariable(name, "f4", ("lat", "lon"))[:] = values
            file.createVariable("t", "f4", ("time", "lat", "lon"))[:] = number
    assert eofkit.open_field(tmp_path / "[01].nc").values[:, 0, 0].tolist() == [0, 0, 1, 1]
    with pytest.raises(EofError, match="different grids in 'lat'"):
        eofkit.open_field(tmp_path / "*.nc")


def test_days_are_no_repeats_of_their_month(tmp_path):
    times = MONTHS.append(pd.date_range("1960", periods=40))
    xr.DataArray(np.ones((160, 2)), {"time": times}, ("time", "x"), "t").to_netcdf(tmp_path / "a.nc")
    with pytest.raises(EofError, match="mixes frequencies"):
        eofkit.open_field(tmp_path / "a.nc", overlap="first")


@pytest.mark.parametrize(("overlap", "n_years"), [("first", 6), ("last", 3)])
@pytest.mark.parametrize("names", [("run", "extension"), ("run2", "run1")])
def test_a_run_of_yearly_files_goes_on_in_the_files_that_are_named_like_it(names, overlap, n_years, tmp_path):
    for name, first, value in zip(names, (1980, 1983), (0.0, 1.0), strict=True):
        for year in range(first, first + 6):
            time = xr.date_range(str(year), periods=12, freq="MS")
            xr.DataArray(np.full((12, 2), value), {"time": time, "x": [0, 1]}, name="t").to_netcdf(
                tmp_path / f"{name}_{year}.nc"
            )
    with pytest.warns(eofkit.EofNotice):
        joined = eofkit.open_field(tmp_path / "*.nc", overlap=overlap)
    assert joined.values[::12, 0].tolist() == [0] * n_years + [1] * (9 - n_years)
