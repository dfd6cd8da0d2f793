"""eofkit's own reader gives what the NetCDF library gives, and reads no more than it must."""

import os
import pickle
import threading
import warnings
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import deflate
import h5py
import netCDF4
import numpy as np
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st
from planted import field, quietly

import eofkit
from eofkit import EofError
from eofkit._io import readers
from eofkit._locking import NETCDF_LOCK

DIMS = ("time", "lat", "lon")
CLASSIC = ["NETCDF3_CLASSIC", "NETCDF3_64BIT_OFFSET", "NETCDF3_64BIT_DATA"]


@st.composite
def layouts(draw):
    shape = draw(st.tuples(st.integers(1, 7), st.integers(1, 6), st.integers(1, 6)))
    form = draw(st.sampled_from(["NETCDF4"] * 6 + CLASSIC))
    types = ["f4", "f8", "i2", "i4"] + (["u2", "i8"] if form == "NETCDF4" else [])
    dtype, storage = np.dtype(draw(st.sampled_from(types))), {}
    if form == "NETCDF4":
        storage["endian"] = draw(st.sampled_from(["little", "big"]))
        dtype = dtype.newbyteorder(storage["endian"][0])
        if draw(st.integers(0, 4)):
            storage["chunksizes"] = [draw(st.integers(1, size)) for size in shape]
            storage["compression"] = draw(st.sampled_from(["zlib", "zlib", None]))
            storage["shuffle"], storage["fletcher32"] = draw(st.booleans()), not draw(st.integers(0, 4))
    return {
        "shape": shape,
        "format": form,
        "dtype": dtype,
        "storage": storage | {"fill_value": draw(st.sampled_from([None, 99]))},
        "group": form == "NETCDF4" and draw(st.booleans()),
        "unlimited": draw(st.booleans()),
        "packed": draw(st.booleans()),
        "valid_max": draw(st.sampled_from([None, 95])),
        "unwritten": draw(st.integers(0, shape[2])),
        "n_files": draw(st.integers(1, 3)),
        "key": tuple(draw(st.slices(size) | st.integers(0, size - 1)) for size in shape),
    }


def written(path, layout, number):
    """Write one file, and return what the NetCDF library reads from it."""
    shape = layout["shape"]
    with netCDF4.Dataset(path, "w", format=layout["format"]) as file:
        for dim, size in zip(DIMS, shape, strict=True):
            file.createDimension(dim, None if dim == "time" and layout["unlimited"] else size)
            file.createVariable(dim, "f8", dim)[:] = np.arange(size) + (dim == "time") * number * size
        file["time"].units = "days since 2000-01-01"
        group = file.createGroup("Grid") if layout["group"] else file
        variable = group.createVariable("t", layout["dtype"], DIMS, **layout["storage"])
        variable.set_auto_maskandscale(False)
        stored = np.random.default_rng(number).integers(0, 95, shape)
        stored[0, 0, 0], stored[-1, -1, -1] = 99, 97
        if layout["unwritten"] < shape[2]:
            variable[..., layout["unwritten"] :] = stored[..., layout["unwritten"] :]
        if layout["packed"]:
            variable.scale_factor, variable.add_offset = 0.25 * (1 + number), 200.0
        if layout["valid_max"]:
            variable.valid_max = layout["dtype"].type(layout["valid_max"])
    with netCDF4.Dataset(path) as file:
        return file["Grid/t" if layout["group"] else "t"][:].astype(float).filled(np.nan)


@settings(max_examples=80, derandomize=True, deadline=None, database=None)
@given(layouts())
def test_values_equal_the_netcdf_librarys(tmp_path_factory, layout):
    folder = tmp_path_factory.mktemp("layout")
    with quietly(), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "endian-ness")
        expected = np.concatenate([written(folder / f"{i}.nc", layout, i) for i in range(layout["n_files"])])
        opened = eofkit.open_field(folder / "*.nc", "Grid/t" if layout["group"] else "t")
        np.testing.assert_array_equal(opened.values, expected)
        # dask mistakes a backward slice that starts before the first element.
        key = tuple(
            each if np.size(expected[(slice(None),) * i + (each,)]) else slice(0)
            for i, each in enumerate(layout["key"])
        )
        np.testing.assert_array_equal(opened[key].values, expected[key])


@pytest.fixture
def inflated(monkeypatch):
    """How often each compressed chunk has been inflated."""
    counts, inflate = Counter(), deflate.zlib_decompress
    lock = threading.Lock()

    def counting(data, size):
        with lock:
            counts[bytes(data)] += 1
        return inflate(data, size)

    monkeypatch.setattr(deflate, "zlib_decompress", counting)
    return counts


def compressed(path, chunks=(6, 1, 4, 4), **storage):
    coords = {
        "time": xr.date_range("2000", periods=48, freq="MS"),
        "level": [850.0, 500.0, 200.0],
        "lat": np.arange(8) * 10.0,
        "lon": np.arange(16) * 22.5,
    }
    data = xr.DataArray(np.random.default_rng(0).normal(size=(48, 3, 8, 16)), coords, name="t")
    data.to_netcdf(path, encoding={"t": {"zlib": True, "chunksizes": chunks} | storage})
    return data


@pytest.mark.parametrize(
    ("chunks", "n_chunks"), [((1, 3, 8, 16), 48), ((48, 1, 1, 2), 192), ((7, 2, 3, 5), 168), ((48, 3, 8, 16), 1)]
)
def test_a_fit_reads_each_chunk_once(chunks, n_chunks, inflated, tmp_path):
    compressed(tmp_path / "t.nc", chunks)
    opened = eofkit.open_field(tmp_path / "t.nc", memory="1MB")
    assert not inflated
    opened.eof.fit(n_modes=2, memory="1MB")
    assert list(inflated.values()) == [1] * n_chunks


@pytest.mark.parametrize(
    ("use", "n_chunks"),
    [
        (lambda t: t.sel(level=500).values, 64),
        (lambda t: t.sel(level=[850, 200]).values, 128),
        (lambda t: t.sel(time="2001").values, 48),
        (lambda t: t.sel(time="2001", level=500, lat=slice(0, 30)).values, 8),
        (lambda t: t.sel(time=slice("2001", "2002")).eof.fit(n_modes=1), 96),
        (lambda t: t.eof.fit(n_modes=1, region=(-40, 40, 0, 30)), 48),
        (lambda t: t.sel(level=500).eof.fit(n_modes=1, region=(0, 60, 0, 30)), 8),
    ],
)
def test_a_selection_reads_only_its_chunks(use, n_chunks, inflated, tmp_path):
    compressed(tmp_path / "t.nc")
    use(eofkit.open_field(tmp_path / "t.nc"))
    assert list(inflated.values()) == [1] * n_chunks


def test_a_level_of_a_contiguous_variable_is_read_alone(monkeypatch, tmp_path):
    data = xr.DataArray(np.random.default_rng(0).normal(size=(4, 6, 60, 90)), dims=("time", "level", "y", "x"))
    data.to_netcdf(tmp_path / "t.nc")
    sizes, read = [], readers._filled
    monkeypatch.setattr(readers, "_filled", lambda *args: (sizes.append(len(each)) or each for each in read(*args)))
    assert eofkit.open_field(tmp_path / "t.nc")[:, 2].equals(data[:, 2])
    assert sum(sizes) == data[:, 2].nbytes


def test_reading_needs_no_lock(tmp_path):
    data = compressed(tmp_path / "t.nc")
    opened = eofkit.open_field(tmp_path / "t.nc")
    with ThreadPoolExecutor(1) as pool, NETCDF_LOCK:
        assert pool.submit(opened.compute).result(60).equals(data)


@pytest.mark.parametrize("storage", [{}, {"fletcher32": True}])
def test_a_pickled_field_reads_from_anywhere(storage, monkeypatch, tmp_path):
    data = compressed(tmp_path / "t.nc", **storage)
    monkeypatch.chdir(tmp_path)
    pickled = pickle.dumps(eofkit.open_field("t.nc")[::-5, [2, 0]])
    monkeypatch.chdir(tmp_path.parent)
    assert pickle.loads(pickled).compute(scheduler="synchronous").equals(data[::-5, [2, 0]])


def test_a_chunk_that_skipped_its_filters(tmp_path):
    data = compressed(tmp_path / "t.nc")
    with h5py.File(tmp_path / "t.nc", "a") as file:
        file["t"].id.write_direct_chunk((0, 0, 0, 0), data.values[:6, :1, :4, :4].tobytes(), filter_mask=3)
    assert eofkit.open_field(tmp_path / "t.nc").equals(data)


@pytest.mark.parametrize("storage", [{}, {"fletcher32": True, "zlib": False}])
def test_a_damaged_chunk_names_its_file(storage, tmp_path):
    data = compressed(tmp_path / "bad.nc", **storage)
    with h5py.File(tmp_path / "bad.nc") as file:
        chunk = file["t"].id.get_chunk_info_by_coord((42, 0, 0, 0))
    with (tmp_path / "bad.nc").open("r+b") as file:
        file.seek(chunk.byte_offset + chunk.size // 2)
        file.write(b"damage")
    opened = eofkit.open_field(tmp_path / "bad.nc")
    assert opened[:42].equals(data[:42])
    with pytest.raises(EofError, match=r"bad\.nc cannot be read"):
        opened.eof.fit()


@pytest.mark.parametrize("change", [lambda path: (field() + 1).to_netcdf(path), os.remove])
def test_a_changed_file_is_named(change, tmp_path):
    field().to_netcdf(tmp_path / "t.nc")
    os.utime(tmp_path / "t.nc", (1e9, 1e9))
    opened = eofkit.open_field(tmp_path / "t.nc")
    change(tmp_path / "t.nc")
    with pytest.raises(EofError, match=r"t\.nc has been changed"):
        opened.load()


@pytest.mark.parametrize("form", CLASSIC)
@pytest.mark.parametrize("unlimited", [[], ["time"]])
def test_a_classic_file_must_reach_its_end(form, unlimited, tmp_path):
    path = tmp_path / "t.nc"
    field().drop_vars("time").to_netcdf(path, format=form, engine="netcdf4", unlimited_dims=unlimited)
    whole = path.read_bytes()
    for length in (len(whole) - 1, 60, 5):
        path.write_bytes(whole[:length])
        with pytest.raises(EofError, match=r"t\.nc is truncated"):
            eofkit.open_field(path)


def test_threads_open_and_read_at_once(tmp_path):
    data = field()
    for year in range(3):
        data[24 * year : 24 * year + 24].to_netcdf(tmp_path / f"{year}.nc", encoding={"t": {"fletcher32": True}})
    eofkit.open_field(tmp_path / "*.nc").load()  # imports may add filters of their own
    filters = list(warnings.filters)
    with ThreadPoolExecutor(6) as pool:
        read = list(pool.map(lambda _: eofkit.open_field(tmp_path / "*.nc").values, range(12)))
    assert warnings.filters == filters
    np.testing.assert_array_equal(read, [data] * 12)


@pytest.mark.parametrize("dtype", ["f4", "f8", ">i2"])
@pytest.mark.parametrize("writer", ["netCDF4", "h5py"])
@pytest.mark.parametrize("compressed", [True, False])
def test_checksums_are_verified_without_the_library(writer, dtype, compressed, tmp_path, monkeypatch):
    """The NetCDF library takes the checksum before it compresses, and HDF5's tools after."""
    path, values = tmp_path / "t.nc", np.random.default_rng(0).integers(0, 999, (8, 31, 41)).astype(dtype)
    if writer == "netCDF4":
        storage = {"zlib": compressed, "fletcher32": True, "chunksizes": (3, 31, 41)}
        xr.DataArray(values, dims=DIMS, name="t").to_netcdf(path, encoding={"t": storage})
    else:
        with h5py.File(path, "w") as file:
            storage = {"compression": "gzip" if compressed else None, "shuffle": True, "fletcher32": True}
            file.create_dataset("t", data=values, chunks=(3, 31, 41), **storage)
    monkeypatch.delattr(readers.NetcdfReader, "read")
    np.testing.assert_array_equal(eofkit.open_field(path).values, values)
    with h5py.File(path) as file:
        chunk = file["t"].id.get_chunk_info(1)
    content = bytearray(path.read_bytes())
    content[chunk.byte_offset + chunk.size - 2] ^= 1
    path.write_bytes(content)
    with pytest.raises(EofError, match=r"t\.nc cannot be read.*damaged"):
        eofkit.open_field(path).load()


@pytest.mark.parametrize(
    ("scale", "offset", "dtype"),
    [
        (0.002, 285.0, "f4"),
        (0.2, 101000.0, "f4"),
        (-1e-7, 3e-3, "f4"),
        (0.001, 1e5, "f8"),
        (np.float32(1e-3), np.float32(1e5), "f8"),
    ],
)
@pytest.mark.parametrize("repeats", [1, 80])
def test_packed_integers_keep_all_their_bits_in_the_least_precision(scale, offset, dtype, repeats, tmp_path):
    stored = np.tile(np.arange(-(2**15), 2**15).astype("i2"), repeats).reshape(-1, 64, 128)
    attrs = {"scale_factor": scale, "add_offset": offset, "_FillValue": np.int16(-32767)}
    xr.DataArray(stored, dims=DIMS, name="t", attrs=attrs).to_netcdf(tmp_path / "t.nc")
    values = eofkit.open_field(tmp_path / "t.nc").values
    assert values.dtype == dtype
    repacked = np.round((values.astype(float) - float(offset)) / float(scale))
    np.testing.assert_array_equal(repacked, np.where(stored == -32767, np.nan, stored))
