"""Seasonal and annual means as CDO writes them, from monthly data that is dated in each of the usual ways."""

import subprocess

import numpy as np
import pytest
import xarray as xr
from planted import assert_close, needs, quietly, white_noise

import eofkit

pytestmark = needs("cdo")

EDGES = xr.date_range("1980", periods=121, freq="MS").values
MONTHLY = white_noise()
INPUTS = [
    "bare.nc",
    "start.nc",
    "middle.nc",
    "-shifttime,-1mon end.nc",
    "-shifttime,-1day end.nc",
    "-shifttime,-1sec end.nc",
    "-settbounds,mon -shifttime,-1mon end.nc",
    "-shifttime,-1mon -shifttime,1mon middle.nc",
]


@pytest.fixture
def cdo(tmp_path):
    def run(command, name="out.nc"):
        subprocess.run(["cdo", "-s", *command.split(), name], cwd=tmp_path, check=True, capture_output=True)
        return tmp_path / name

    encoding = {"time": {"units": "days since 1980-01-01", "dtype": "f8"}}
    MONTHLY.to_netcdf(tmp_path / "bare.nc", encoding=encoding)
    for name, stamps in {"start": EDGES[:-1], "middle": EDGES[:-1] + np.diff(EDGES) / 2, "end": EDGES[1:]}.items():
        dataset = MONTHLY.to_dataset().assign(time_bnds=(("time", "bnds"), np.c_[EDGES[:-1], EDGES[1:]]))
        dated = dataset.assign_coords(time=("time", stamps, {"bounds": "time_bnds"}))
        dated.to_netcdf(tmp_path / f"{name}.nc", encoding=encoding)
    return run


def in_every_form(path):
    return eofkit.open_field(path), xr.load_dataset(path), xr.load_dataset(path).t


@pytest.mark.parametrize("source", INPUTS)
@pytest.mark.parametrize(
    ("operators", "season"),
    [
        ("seasmean", "DJF"),
        ("yearmean", "annual"),
        ("yearmean -selmon,6,7,8", "JJA"),
        ("yearmean -selmon,6/9", "JJAS"),
        ("timselmean,2 -select,season=JA", "JA"),
    ],
)
def test_they_are_the_means_of_their_months(cdo, source, operators, season):
    with quietly():
        expected = MONTHLY.eof.fit(n_modes=2, season=season).eigenvalues
        for field in in_every_form(cdo(f"{operators} {source}")):
            assert_close(field.eof.fit(n_modes=2, season=season).eigenvalues, expected)


@pytest.mark.parametrize("source", ["bare.nc", "middle.nc"])
def test_seasons_lose_the_cycle_of_their_own_months(cdo, source):
    modes = MONTHLY.eof.fit(n_modes=2, deseason=True)
    expected = modes.pcs.values[2:-1].reshape(-1, 3, 2).mean(axis=1)
    with quietly():
        for field in in_every_form(cdo(f"seasmean {source}")):
            assert_close(modes.project(field), expected)


def test_a_winter_that_two_files_cut_in_two_is_left_out(cdo):
    parts = [cdo(f"selseas,DJF -seasmean -selyear,{year}/{year + 4} middle.nc", f"{year}.nc") for year in (1980, 1985)]
    with quietly():
        winters = np.array([MONTHLY.values[month : month + 3].mean(axis=0) for month in range(11, 110, 12)])
        assert_close(eofkit.open_field(parts), np.delete(winters, 4, axis=0))


def test_a_month_of_two_days_is_left_out(cdo, tmp_path):
    white_noise(368, freq="D").to_netcdf(tmp_path / "days.nc")
    with quietly():
        for field in in_every_form(cdo("monmean days.nc")):
            assert field.eof.fit(n_modes=1).pcs.time.dt.year.values.tolist() == [1980] * 12


def test_an_index_has_no_partial_seasons(cdo):
    with quietly():
        index = eofkit.open_index(cdo("fldmean -seasmean middle.nc"))
    assert (index.size, list(index.coords)) == (39, ["time"])


@pytest.mark.parametrize("source", ["bare.nc", "middle.nc"])
@pytest.mark.parametrize("last", ["1989-10-31", "1989-12-31"])
def test_a_climatology_keeps_its_twelve_months(cdo, source, last):
    climatology = eofkit.open_field(cdo(f"ymonmean -seldate,1980-01-01,{last} {source}"))
    assert climatology.time.dt.month.values.tolist() == list(range(1, 13))


def test_a_partial_mean_alone_is_refused(cdo):
    december = xr.load_dataset(cdo("seasmean middle.nc")).t[-1:]
    with pytest.raises(eofkit.EofError, match="nothing but 1 mean of only a part"):
        MONTHLY.eof.fit(n_modes=1).project(december)


def test_two_climatologies_keep_their_months(cdo):
    both = cdo("mergetime -ymonmean -selyear,1980/1984 bare.nc -ymonmean -selyear,1985/1989 bare.nc")
    with quietly():
        assert eofkit.open_field(both).time.dt.month.values.tolist() == 2 * list(range(1, 13))
