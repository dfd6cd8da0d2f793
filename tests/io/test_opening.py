"""Files as their producers write them."""

import numpy as np
import pytest
import xarray as xr
from planted import assert_close, field, quietly, reloaded

import eofkit
from eofkit import EofError, EofWarning


@pytest.fixture(scope="module")
def data():
    return field()


def with_time(data, values, **attrs):
    return data.assign_coords(time=("time", values, attrs))


MID_MONTH = np.arange(72) * 30 + 15
SPELLINGS = {
    "months since": lambda data: with_time(data, np.arange(72) + 0.5, units="months since 1960-01-01", calendar="360"),
    "years since": lambda data: with_time(data, np.arange(72, dtype="f4") / 12, units="years since 1900-1-1"),
    "year zero": lambda data: with_time(data, MID_MONTH * 365.25 / 360, units="days since 0000-01-01 00:00:00"),
    "early years": lambda data: with_time(data, MID_MONTH, units="days since 0001-01-01", calendar="360_day"),
    "absolute time": lambda data: with_time(
        data, data.time.dt.strftime("%Y%m15.5").astype(float).values, units="day as %Y%m%d.%f"
    ),
    "other names": lambda data: data.rename(time="T", lat="Y", lon="X").assign_coords(
        Y=("Y", data.lat.values, {"units": "degree_N"}), X=("X", data.lon.values, {"units": "degree_E"})
    ),
    "time last": lambda data: data.transpose("lon", "lat", "time").isel(lat=slice(None, None, -1)),
    "a level": lambda data: data.expand_dims(lev=[500.0], axis=1),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_spellings_give_the_same_modes(data, spelling, tmp_path):
    SPELLINGS[spelling](data).to_netcdf(tmp_path / "a [1] é.nc")
    modes = eofkit.open_field(tmp_path / "a [1] é.nc").eof.fit(deseason=True)
    assert_close(modes.pcs.values, data.eof.fit(deseason=True).pcs.values)
    assert reloaded(modes, tmp_path).pcs.identical(modes.pcs)


@pytest.mark.parametrize("marker", ["_FillValue", "missing_value"])
def test_packed_classic_files(data, marker, tmp_path):
    packing = {"dtype": "i2", "scale_factor": 0.002, "add_offset": 280.0, marker: -32767}
    data.to_netcdf(tmp_path / "packed.nc", format="NETCDF3_CLASSIC", encoding={"t": packing})
    assert_close(eofkit.open_field(tmp_path / "packed.nc").eof.fit().eigenvalues, data.eof.fit().eigenvalues, 1e-4)
    (tmp_path / "cut.nc").write_bytes((tmp_path / "packed.nc").read_bytes()[:9000])
    with pytest.raises(EofError, match="truncated"):
        eofkit.open_field(tmp_path / "cut.nc")


def test_monthly_means_stamped_at_their_end(data, tmp_path):
    ends = xr.date_range("1980-02-01", periods=72, freq="MS")
    dataset = xr.Dataset(
        {
            "t": with_time(data, ends, bounds="time_bnds"),
            "time_bnds": (("time", "nv"), np.c_[data.time, ends]),
        }
    )
    dataset.to_netcdf(tmp_path / "cesm.nc", encoding={"time": {"units": "days since 1980-01-01"}})
    with pytest.warns(EofWarning, match="end of its averaging period"):
        assert eofkit.open_field(tmp_path / "cesm.nc").time.dt.month[0] == 1


def write(folder, **pieces):
    for name, piece in pieces.items():
        piece.to_netcdf(folder / f"{name}.nc")
    return folder / "*.nc"


def test_files_join_in_time_order(data, tmp_path):
    joined = eofkit.open_field(write(tmp_path, a=data[48:], b=data[:24], c=data[24:48]))
    assert joined.chunks
    assert joined.equals(data)


def test_single_maps_and_zarr(data, tmp_path):
    assert eofkit.open_field(write(tmp_path, a=data[1], b=data[0], c=data[2])).equals(data[:3])
    data.to_dataset().to_zarr(tmp_path / "store.zarr", zarr_format=2)
    assert eofkit.open_field(tmp_path / "store.zarr").equals(data)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda later: later.assign_coords(time=later.time - np.timedelta64(100, "D")), "overlap"),
        (lambda later: later.assign_coords(lat=later.lat + 1), "grids"),
        (lambda later: later[:, 1:], "grids"),
        (lambda later: later.assign_attrs(units="m"), "units"),
        (lambda later: later.convert_calendar("noleap"), "calendars"),
    ],
)
def test_files_that_do_not_join_are_named(data, change, cause, tmp_path):
    with pytest.raises(EofError, match=rf"a\.nc and .*b\.nc .*{cause}"):
        eofkit.open_field(write(tmp_path, a=data[:24], b=change(data[24:])))


def test_a_gap_is_reported_and_nothing_is_refused(data, tmp_path):
    with pytest.raises(EofError, match="No file matches"):
        eofkit.open_field(tmp_path / "*.nc")
    with pytest.warns(EofWarning, match="1 gap in time, of about 12 steps"):
        eofkit.open_field(write(tmp_path, a=data[:24], b=data[36:]))
    (tmp_path / "text.nc").write_text("not NetCDF")
    with pytest.raises(EofError, match=r"text\.nc cannot be opened"):
        eofkit.open_field(tmp_path / "*.nc")


@pytest.mark.slow
def test_every_file_as_found(real_data, tmp_path):
    variables = {"wrf_output": "T2", "stations_ahccd": "tasmax"}
    weighting = {
        "cmip6_tripolar_seaice": "cell area",
        "rotated_pole_hirham": "2-D",
        "regcm_bad_time": "2-D",
        "wrf_output": "2-D",
        "ugrid_lfric": "corners",
        "stations_ahccd": "equal",
        "cesm_le_members": "equal",
    }
    not_fields = {"tao_ragged": "ragged array", "variable_per_station": "one in each variable"}
    for path in sorted((real_data / "as_found").glob("*.*")):
        if path.stem in not_fields:
            with pytest.raises(EofError, match=not_fields[path.stem]):
                eofkit.open_field(path)
            continue
        with quietly():
            data = eofkit.open_field(path, variables.get(path.stem))
            modes = data.eof.fit(n_modes=1)
            again = reloaded(modes, tmp_path)
            assert weighting.get(path.stem, "cos(latitude)") in modes.attrs["weights"]
            assert again.patterns.identical(modes.patterns)
            assert again.pcs.identical(modes.pcs)
            if not modes.attrs["filled_values"]:
                assert_close(again.project(data).values, modes.pcs.values, 1e-5)
