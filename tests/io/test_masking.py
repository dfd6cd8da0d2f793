"""Values that a file's attributes, or the NetCDF library, call missing."""

import netCDF4
import numpy as np
import pytest
import xarray as xr

import eofkit
from eofkit import EofError, EofWarning
from eofkit._io.masking import counting, declared_range, masked

STORED = np.arange(600).reshape(20, 5, 6) % 101


def stored(path, values, dtype, fill=None, **attrs):
    with netCDF4.Dataset(path, "w") as file:
        for dim, size in zip(("time", "y", "x"), values.shape, strict=True):
            file.createDimension(dim, size)
        variable = file.createVariable("t", dtype, ("time", "y", "x"), fill_value=fill)
        variable[:] = values.astype(dtype)
        variable.setncatts(attrs)
    return path


def by_xarray(path):
    return masked(xr.load_dataarray(path))


def by_dask(path):
    return masked(xr.load_dataarray(path).chunk(time=3))


PACKED = {"scale_factor": np.float32(0.01), "add_offset": np.float32(273.15)}


@pytest.mark.parametrize("opener", [eofkit.open_field, by_xarray, by_dask])
@pytest.mark.parametrize(
    ("dtype", "attrs", "limits"),
    [
        ("u1", {"valid_range": np.uint8([0, 100])}, (0, 100)),
        ("f4", {"valid_max": 100.0}, (-np.inf, 100)),
        ("i1", {"valid_range": np.int8([0, -56]), "_Unsigned": "true"}, (0, 200)),
        ("i2", {"valid_min": np.int16(0), "valid_max": np.int16(100), **PACKED}, (273.15, 274.15)),
        ("i2", {"valid_range": np.float32([273.15, 274.15]), **PACKED}, (273.15, 274.15)),
        ("i2", {"valid_range": np.int16([0, 100]), "scale_factor": -0.5}, (-50, 0)),
    ],
)
def test_flags_outside_the_range(opener, dtype, attrs, limits, tmp_path):
    values = STORED.copy()
    values[:, :3] = 251  # most of the map, as land may be
    with pytest.warns(EofWarning, match="^360 values of 't' outside its valid range") as caught, counting():
        field = opener(stored(tmp_path / "t.nc", values, dtype, **attrs))
        found = masked(field).compute(scheduler="synchronous").values
    assert len(caught) == 1
    expected = np.where(values > 100, np.nan, values * attrs.get("scale_factor", 1) + attrs.get("add_offset", 0))
    np.testing.assert_allclose(found, expected, rtol=1e-6)
    assert declared_range(field) == pytest.approx(limits)


@pytest.mark.parametrize("opener", [eofkit.open_field, by_xarray, by_dask])
def test_a_stale_range_is_named(opener, tmp_path):
    path = stored(tmp_path / "t.nc", STORED / 4, "f4", valid_range=np.float32([185, 330]))
    with pytest.raises(EofError, match=r"185 to 330, would mask 100%.*valid_range"):
        opener(path).load()


def test_one_bad_month_is_no_wrong_range(tmp_path):
    times = xr.date_range("2000", periods=20, freq="MS")
    field = xr.DataArray(STORED * 1.0, {"time": times}, ("time", "y", "x"), "t", {"valid_max": 100.0})
    field[7] += 1000
    field.to_netcdf(tmp_path / "t.nc", encoding={"t": {"chunksizes": (1, 5, 6)}})
    with pytest.warns(EofWarning, match="30 values"):
        assert eofkit.open_field(tmp_path / "t.nc").equals(field.where(field.time != times[7]))


def test_a_range_does_not_outlive_arithmetic(tmp_path):
    path = stored(tmp_path / "t.nc", STORED, "f4", valid_range=np.float32([0, 100]))
    anomalies = eofkit.open_field(path) - 50
    assert masked(anomalies) is anomalies
    with xr.set_options(keep_attrs=True):
        kept = masked(xr.load_dataarray(path) - 50)
    assert kept.equals(anomalies)
    assert declared_range(kept) == (-np.inf, np.inf)


@pytest.mark.parametrize("dtype", ["i2", "i4", "f4", "f8"])
def test_default_fill_values(dtype, tmp_path):
    values = STORED.astype(dtype)
    values[3] = netCDF4.default_fillvals[dtype]
    with pytest.warns(EofWarning, match="^30 values of 't' with NetCDF's default fill value"):
        assert eofkit.open_field(stored(tmp_path / "t.nc", values, dtype)).isnull().sum() == 30


def test_bytes_have_no_default_fill_value(tmp_path):
    assert eofkit.open_field(stored(tmp_path / "t.nc", STORED + 155, "u1")).max() == 255


def test_declared_fill_values_of_any_type_need_no_report(tmp_path):
    values = STORED.astype("f4")
    values[0], values[1] = 1e20, -999
    path = stored(tmp_path / "t.nc", values, "f4", -999, missing_value=np.float64(1e20), valid_min=0.0)
    assert eofkit.open_field(path).isnull().sum() == 60


def test_a_lazy_field_is_not_read_and_a_partial_count_says_so():
    field = xr.DataArray(np.where(STORED, STORED, -1), dims=("time", "y", "x"), attrs={"valid_min": 0})
    lazy = masked(field.chunk(time=5))
    with pytest.warns(EofWarning, match="At least [12] value") as caught:
        assert lazy.count().compute() == 594
    assert len(caught) == 1


@pytest.mark.parametrize("is_changed", [False, True])
def test_a_thin_tail_is_masked_only_if_the_file_holds_it(is_changed, tmp_path):
    values = np.random.default_rng(0).normal(size=(200, 5, 6)).astype("f4")
    times = xr.date_range("2000", periods=200, freq="MS")
    attrs = {"valid_range": np.float32([-10, 3])}
    xr.DataArray(values, {"time": times}, ("time", "y", "x"), "t", attrs).to_netcdf(tmp_path / "t.nc")
    field = xr.load_dataarray(tmp_path / "t.nc")
    if is_changed:
        field += 0.2
        with pytest.raises(EofError, match="does not hold"):
            masked(field)
    else:
        with pytest.warns(EofWarning, match="outside its valid range"):
            assert masked(field).isnull().sum() == (values > 3).sum() > 0


def test_values_computed_on_dask_are_kept_though_the_encoding_is(tmp_path):
    with xr.open_dataarray(stored(tmp_path / "t.nc", STORED + 0.5, "f4", valid_max=100.0), chunks={}) as field:
        changed = field.copy(data=field.data * 1.37)
        assert changed.max() > 100
        assert masked(changed).equals(changed)
