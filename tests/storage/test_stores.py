"""What every store promises about copies and pickles, the scratch file's traffic, and damaged input."""

import pickle
import shutil
from types import SimpleNamespace

import dask.array as da
import numpy as np
import pytest
import xarray as xr
from planted import field, quietly

from eofkit import EofError
from eofkit._storage import plan, scratch
from eofkit._storage.plan import stage

VALUES = np.random.default_rng(0).normal(size=(40, 3000))
COLUMNS = np.arange(3000)
SMALL = 2**19


@pytest.fixture(
    params=[
        "memory",
        "scratch file",
        "scratch file, partly in memory",
        "scratch file of an array",
        "source, read again",
    ]
)
def store(request, monkeypatch):
    if "partly" in request.param:
        monkeypatch.setattr(plan, "_LEAST_WORKSPACE", 0)
    if request.param == "source, read again":
        monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=0))
    table = VALUES if request.param.endswith("array") else da.from_array(VALUES, (10, 1000))
    with quietly(), stage([table], 2**30 if request.param == "memory" else SMALL, n_maps=1) as store:
        assert request.param.startswith(store.place)
        yield store


@pytest.fixture
def written(monkeypatch):
    """The size of each write to a scratch file."""
    sizes, write = [], scratch._File.write
    monkeypatch.setattr(
        scratch._File, "write", lambda file, offset, values: (sizes.append(values.nbytes), write(file, offset, values))
    )
    return sizes


def add(store, number):
    store.update(lambda strip: (strip + number, None, None))


def keep(store, columns):
    store.update(lambda strip, kept: (np.compress(kept, strip, axis=1), None, None), columns)


def assert_holds(store, values):
    assert store.shape == values.shape
    np.testing.assert_array_equal(np.hstack(store.scan(lambda strip: (None, strip))[1]), values)
    np.testing.assert_array_equal(store.read_rows(slice(3, 7)), values[3:7])


def test_copies_are_independent_whichever_changes_or_closes_first(store):
    first = store.copy()
    second = first.copy()
    add(store, 1)
    keep(first, COLUMNS % 3 > 0)
    third = first.copy()
    first.update(lambda strip: (strip[::2], None, None))
    assert_holds(second, VALUES)
    add(second, 2)
    assert_holds(store, VALUES + 1)
    store.close()
    assert_holds(first, VALUES[::2, COLUMNS % 3 > 0])
    assert_holds(second, VALUES + 2)
    assert_holds(third, VALUES[:, COLUMNS % 3 > 0])


def test_a_store_and_its_lazy_array_pickle(store):
    add(store, 1)
    keep(store, COLUMNS >= 1100)
    pickles = pickle.dumps(store), pickle.dumps(store.lazy(20))
    store.close()
    assert_holds(pickle.loads(pickles[0]), VALUES[:, 1100:] + 1)
    np.testing.assert_array_equal(pickle.loads(pickles[1]).compute(), VALUES[:, 1100:] + 1)


def test_splitting_a_scratch_store_writes_nothing(written):
    with stage([da.from_array(part, (10, -1)) for part in np.hsplit(VALUES, [1000])], SMALL, n_maps=1) as left:
        right = left.copy()
        keep(left, COLUMNS < 1000)
        keep(right, COLUMNS >= 1000)
        assert_holds(left, VALUES[:, :1000])
        assert_holds(right, VALUES[:, 1000:])
    assert sum(written) == VALUES.nbytes


def test_an_array_beyond_the_budget_is_written_once_and_without_its_land(written):
    data = field((240, 80, 120), dtype="f4")
    data.eof.fit(n_modes=2, deseason=True, memory="6MB")
    assert sum(written) == 4 * data.count()


def test_neither_land_nor_what_fits_the_budget_is_written(written, monkeypatch):
    monkeypatch.setattr(plan, "_LEAST_WORKSPACE", 0)
    data = field((240, 80, 120), dtype="f4")
    modes = data.chunk(time=30).eof.fit(n_modes=3, memory="9MB")
    # Once as it is read, and once as anomalies.
    assert 0 < sum(written) < 2 * (4 * data.count() - 3e6)
    np.testing.assert_allclose(modes.eigenvalues, data.eof.fit(n_modes=3).eigenvalues, rtol=1e-5)


def test_strips_leave_the_budget_to_the_maps_of_a_fine_grid(written, monkeypatch):
    monkeypatch.setattr(plan, "_LEAST_WORKSPACE", 0)
    data = field((60, 160, 240), dtype="f4")
    data.chunk(time=30).eof.fit(n_modes=10, memory="9MB")
    assert sum(written) == 2 * 4 * data.count()


@pytest.mark.parametrize("budget", [SMALL, 2**30])
@pytest.mark.parametrize("rows", [slice(10), slice(10, 20), slice(30, 40), slice(1, 40)])
def test_a_gap_is_not_taken_for_land(budget, rows):
    values = np.where((COLUMNS % 5 == 0) | (COLUMNS > 2500), np.nan, VALUES)
    values[rows, 1:1500:7] = np.nan
    with stage([da.from_array(values, (10, 1000))], budget, n_maps=1, skip_land=True) as store:
        assert store.shape[1] < 2600
        assert_holds(store, values[:, store.source_columns])
        assert np.isnan(np.delete(values, store.source_columns, axis=1)).all()


@pytest.mark.parametrize("memory", [None, "1MB"])
def test_a_lazy_filled_field_pickles(memory):
    data = field((120, 18, 24))
    with quietly():
        filled = data.where(data < 292).chunk(time=30).eof.fill(n_modes=2, memory=memory)
    twin = pickle.loads(pickle.dumps(filled))
    xr.testing.assert_identical(twin.field, filled.field)
    xr.testing.assert_identical(twin.error, filled.error)


@pytest.mark.parametrize("chunks", [None, {}, {"time": 24}])
def test_a_damaged_chunk_in_a_field_opened_by_xarray_names_the_file(tmp_path, chunks):
    path = tmp_path / "damaged.nc"
    field((72, 20, 30)).to_netcdf(path, encoding={"t": {"zlib": True, "chunksizes": (12, 20, 30)}})
    content = bytearray(path.read_bytes())
    content[len(content) // 2 : len(content) // 2 + 200] = bytes(200)
    path.write_bytes(content)
    with (
        xr.open_dataarray(path, chunks=chunks) as damaged,
        pytest.raises(EofError, match=r"damaged\.nc cannot be read"),
    ):
        damaged.eof.fit()
