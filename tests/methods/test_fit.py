"""The conventions of a plain fit, and the traps that it must not fall into."""

import dataclasses
import subprocess
import sys

import numpy as np
import pytest
import xarray as xr
from planted import assert_close, assert_same_up_to_sign, cells, counting_reads, eigenvalues, field, matrix, reloaded

import eofkit
from eofkit import EofError, EofWarning

ARRAYS = (
    "patterns pcs eigenvalues variance_fraction total_variance singular_values vectors scores std_fraction mean weights"
)


@pytest.fixture(scope="module")
def data():
    return field()


def test_every_array_follows_the_conventions(data):
    modes = data.eof.fit(n_modes=4)
    values, roots = matrix(data)
    left, singular, right = np.linalg.svd(values * roots, full_matrices=False)
    signs = np.sign(right[np.arange(4), abs(right[:4]).argmax(axis=1)])
    pcs = left[:, :4] * signs * np.sqrt(71)
    assert_close(modes.pcs, pcs)
    assert_close(cells(modes.patterns), pcs.T @ values / 71)
    assert_close(cells(modes.vectors), right[:4] * signs[:, None])
    assert_close(modes.scores, left[:, :4] * signs * singular[:4])
    assert_close(modes.singular_values, singular[:4])
    assert_close(modes.total_variance, (singular**2).sum() / 71)
    assert_close(modes.std_fraction, np.sqrt(np.cumsum(singular**2)[:4] / (singular**2).sum()))
    assert_close(modes.mean, data.mean("time"))
    assert_close(cells(modes.weights.expand_dims("one"))[0], roots**2)
    assert modes.patterns.attrs["units"] == "K"
    assert set(modes.patterns.coords) == {"mode", "lat", "lon"}
    assert modes.pcs.mode.values.tolist() == [1, 2, 3, 4]


def test_peers_agree(data):
    import xeofs
    from eofs.xarray import Eof

    modes = data.eof.fit(n_modes=4)
    roots = np.sqrt(np.cos(np.deg2rad(data.lat.values)))[:, None]
    peer = Eof(data, weights=roots)
    assert_close(modes.variance_fraction, peer.varianceFraction(4))
    assert_same_up_to_sign(modes.pcs, peer.pcs(npcs=4, pcscaling=1))
    other = xeofs.single.EOF(n_modes=4, use_coslat=True, solver="full").fit(data, "time")
    assert_close(modes.variance_fraction, other.explained_variance_ratio())


@pytest.mark.parametrize("chunks", [None, (1, 8, 12), (72, 3, 5), (25, 5, 12)])
@pytest.mark.parametrize("order", [("time", "lat", "lon"), ("lon", "time", "lat")])
def test_layout_changes_nothing(data, chunks, order):
    expected = data.eof.fit()
    lazy, reads = counting_reads(data, chunks) if chunks else (data, {0: 1})
    modes = lazy.isel(lat=slice(None, None, -1)).transpose(*order).eof.fit()
    assert set(reads.values()) == {1}
    assert_close(modes.patterns.sortby("lat"), expected.patterns)
    assert_close(modes.pcs, expected.pcs)


def test_full_rank_reconstructs_and_the_input_is_unchanged(data):
    before = data.copy(deep=True)
    modes = data.eof.fit(n_modes=71, standardize=True)
    assert_close(modes.reconstruct(), data, 1e-12)
    assert_close((modes.pcs * modes.patterns).sum("mode", skipna=False), data - data.mean("time"))
    assert_close(modes.project(data), modes.pcs)
    assert data.identical(before)


def test_results_are_immutable_and_writable(data, tmp_path):
    modes = data.eof.fit()
    for name in ARRAYS.split():
        array = getattr(modes, name)
        array.to_netcdf(tmp_path / f"{name}.nc")
        before = array.copy(deep=True)
        array.values[...] = 0
        assert getattr(modes, name).identical(before)
    with pytest.raises(dataclasses.FrozenInstanceError):
        modes.pcs = None


def test_variance_picks_the_fewest_modes(data):
    reached = np.cumsum(eigenvalues(data, 72)) / eigenvalues(data, 72).sum()
    for share in (0.5, 0.9, 0.999):
        assert data.eof.fit(variance=share).pcs.sizes["mode"] == np.searchsorted(reached, share) + 1
    assert data.eof.fit(variance=1).pcs.sizes["mode"] == 71


def test_sel_agrees_for_scalar_list_and_slice(data):
    modes = data.eof.fit()
    for subset in (modes.sel(mode=2), modes.sel(mode=[2]), modes.sel(mode=slice(2, 2))):
        assert subset.patterns.identical(modes.patterns.sel(mode=[2]))
        assert_close(subset.project(data), modes.pcs.sel(mode=[2]))
    with pytest.raises(EofError, match="count from 1"):
        modes.sel(mode=0)


def test_empty_steps_have_nan_pcs(data):
    holed = data.where(data.time != data.time[5])
    with pytest.warns(EofWarning, match="1 empty sample"):
        modes = holed.eof.fit()
    assert modes.pcs[5].isnull().all()
    assert_close(modes.pcs.drop_isel(time=5), data.drop_isel(time=5).eof.fit().pcs)
    assert "1 empty sample" in modes.attrs["notes"]


def test_uncentred(data):
    assert_close(data.eof.fit(center=False).eigenvalues, eigenvalues(data, 10, center=False))


@pytest.mark.parametrize("value", [np.inf, -np.inf, 1e20, 9.97e36, 9.96921e36, -9999])
@pytest.mark.parametrize("lazy", [False, True])
def test_infinity_and_fill_values_are_refused_with_their_place(value, lazy):
    data = field(land=0, dtype="f4")
    data[3, 0, 2] = value
    with pytest.raises(EofError, match=r"time=1980-04-01.*lat=-70.*lon=60"):
        (data.chunk(time=10, lon=5) if lazy else data).eof.fit()


def test_a_declared_fill_value_is_missing(data):
    undecoded = data.fillna(-1.0).assign_attrs(missing_value=-1.0)
    assert_close(undecoded.eof.fit().patterns, data.eof.fit().patterns)


@pytest.mark.parametrize("shape", [(72, 8, 12), (300, 50, 80)])
def test_standardize_with_constant_cells_and_tiny_values(shape):
    data = field(shape, dtype="f4", land=0)
    data[:, :2] = 271.35
    modes = data.eof.fit(standardize=True, deseason=True, detrend=1)
    assert (modes.patterns[:, :2] == 0).all()
    assert_close(
        modes.variance_fraction, data[:, 2:].eof.fit(standardize=True, deseason=True, detrend=1).variance_fraction, 1e-5
    )
    tiny = (data * np.float32(2**-40)).eof.fit(standardize=True, deseason=True, detrend=1)
    assert_close(tiny.variance_fraction, modes.variance_fraction, 1e-5)


def test_a_single_precision_pole(data):
    polar = field(land=0).assign_coords(lat=np.linspace(20, 90, 8, dtype="f4"))
    modes = polar.eof.fit()
    assert np.isfinite(modes.patterns).all()
    assert_close(polar.eof.fit(weights=np.cos(np.deg2rad(polar.lat))).eigenvalues, modes.eigenvalues, 1e-6)


def test_given_weights(data):
    area = np.cos(np.deg2rad(data.lat))
    expected = data.eof.fit().eigenvalues
    assert_close(data.eof.fit(weights=7 * area.assign_coords(lat=data.lat + 1e-6)[::-1]).eigenvalues, expected)
    assert_close(xr.Dataset({"t": data, "cells": area}).eof.fit("t", weights="cells").eigenvalues, expected)
    assert_close(data.eof.fit(weights=xr.ones_like(area)).eigenvalues, data.eof.fit(weights=None).eigenvalues)
    with pytest.raises(EofError, match="do not cover"):
        data.eof.fit(weights=area[1:])
    with pytest.raises(EofError, match="negative"):
        data.eof.fit(weights=area - 0.5)


def test_no_coordinates_and_integers():
    values = np.random.default_rng(0).integers(0, 200, (20, 3, 4), dtype="u1")
    bare = xr.DataArray(values)
    modes = bare.eof.fit(dim="dim_0")
    assert set(modes.patterns.coords) == set(modes.pcs.coords) == {"mode"}
    assert_close(modes.eigenvalues, eigenvalues(bare, 10, weighted=False))
    with pytest.raises(EofError, match="dim='dim_0'"):
        bare.eof.fit()


def test_the_only_real_field_is_picked(data):
    dataset = xr.Dataset({"t": data, "mask": data[0].notnull(), "time_bnds": (("time", "nv"), np.zeros((72, 2)))})
    assert dataset.eof.fit().patterns.identical(data.eof.fit().patterns)
    with pytest.raises(EofError, match="several fields: t, u"):
        dataset.assign(u=data).eof.fit()


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda data: data.rename(lon="mode"), {}, "called 'mode'"),
        (lambda data: data[:1], {}, "1 sample"),
        (lambda data: data[:1], {"n_modes": 3}, "1 sample"),
        (lambda data: data * np.nan, {}, "all missing"),
        (lambda data: data * 0 + 0.1, {}, "constant"),
        (lambda data: data * 0 + 0.1, {"standardize": True}, "constant"),
        (lambda data: data, {"n_modes": 72}, "rank.* 71"),
        (lambda data: data, {"n_modes": 61, "deseason": True}, "rank.* 60"),
        (lambda data: data, {"n_modes": 10**9}, "rank"),
        (lambda data: data, {"n_modes": 0}, "whole number"),
        (lambda data: data, {"n_modes": 0.9}, "variance=0.9"),
        (lambda data: data, {"n_modes": 2, "variance": 0.5}, "Give one"),
        (lambda data: data, {"variance": 90}, "fraction"),
        (lambda data: data, {"region": (0, 10, 80, 85)}, "holds no cell"),
        (lambda data: data, {"region": (-20, 20, 120, 280)}, "west, east, south, north"),
        (lambda data: data, {"solver": "magic"}, "krylov"),
        (lambda data: data, {"memory": "lots"}, "2GB"),
        (lambda data: data.astype(str), {}, "not numbers"),
    ],
)
def test_refusals_name_the_cause(data, change, options, message):
    with pytest.raises(EofError, match=message):
        change(data).eof.fit(**options)


def test_a_misspelt_option(data):
    with pytest.raises(TypeError, match="deseason="):
        data.eof.fit(deseasn=True)


def test_the_repr_shows_the_table_and_keeps_text_as_text(data):
    modes = data.rename("<b>t</b>").eof.fit(n_modes=3, deseason=True)
    for text in (repr(modes), modes._repr_html_()):
        assert f"{float(modes.variance_fraction[0]):.1%}" in text
        assert "annual cycle removed" in text
        assert "North" in text
    assert "&lt;b&gt;t" in modes._repr_html_()


def test_import_and_fit_change_no_setting_and_load_no_plotting():
    script = """
import sys, numpy as np, xarray as xr, dask, dask.array, threadpoolctl, scipy.linalg
def settings():
    threads = threadpoolctl.threadpool_info()
    return dict(xr.get_options()), np.geterr(), np.get_printoptions(), repr(dask.config.config), threads
before = settings()
import eofkit
xr.DataArray(np.random.rand(300, 9000), dims=("time", "x")).eof.fit(solver="krylov", n_modes=1)
assert settings() == before
assert not {"matplotlib", "cartopy"} & sys.modules.keys()
"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


def test_samples():
    assert float(eofkit.sample("sst").eof.fit(deseason=True).variance_fraction[0]) == pytest.approx(0.659, abs=5e-4)
    assert eofkit.sample("A1B_north_america").identical(eofkit.sample("a1b"))
    with pytest.raises(EofError, match="'soi'"):
        eofkit.sample("nothing")


def test_winter_height(height):
    modes = height.eof.fit()
    np.testing.assert_allclose(modes.variance_fraction[:5], [0.4069, 0.1802, 0.1047, 0.0846, 0.0557], atol=6e-5)
    assert float(modes.patterns[0].max()) == pytest.approx(67.94, abs=0.01)
    assert np.isfinite(modes.patterns).all()


def test_ersst(ersst):
    lazy = ersst.chunk(time=12)
    np.testing.assert_allclose(lazy.eof.fit(n_modes=3).variance_fraction, [0.8694, 0.0363, 0.0231], atol=6e-5)
    np.testing.assert_allclose(
        lazy.eof.fit(n_modes=3, deseason=True).variance_fraction, [0.1976, 0.1371, 0.0441], atol=6e-5
    )
    pacific = lazy.eof.fit(n_modes=1, deseason=True, region=(120, 280, -20, 20))
    assert float(pacific.variance_fraction[0]) == pytest.approx(0.5535, abs=6e-5)


@pytest.mark.parametrize("made_up", [-1.0, 0.0, np.nan, 1e20])
def test_made_up_land_positions_do_not_distort_areas(made_up):
    data = field((20, 30, 40), land=0).assign_coords(lat=np.arange(30) + 20.0, lon=np.arange(40) + 100.0)
    lon, lat = np.meshgrid(data.lon, data.lat)
    land = np.zeros(lon.shape, bool)
    land[5:12, 5:12] = land[5:12, 13:20] = land[25, 30] = True  # with a channel one cell wide
    coords = {name: (("y", "x"), np.where(land, made_up, values)) for name, values in (("lat", lat), ("lon", lon))}
    ocean = xr.DataArray(np.where(land, np.nan, data), {"time": data.time, **coords}, ("time", "y", "x"))
    area = np.where(land, np.nan, np.cos(np.deg2rad(lat)))
    weights, expected = ocean.eof.fit().weights.values, area / np.nanmean(area)
    assert_close(np.delete(weights, 12, axis=1), np.delete(expected, 12, axis=1), 1e-3)
    assert_close(weights[:, 12], expected[:, 12], 0.05)  # the channel borrows from cells up to four rows away


def test_missing_columns_do_not_widen_their_neighbours():
    data = field(land=0)
    holed = data.drop_isel(lon=[4, 8, 9])
    masked = data.where(data.lon.isin(holed.lon))
    assert_close(holed.eof.fit().eigenvalues, masked.eof.fit().eigenvalues)


WRONG_CALLS = {
    "real and imaginary": lambda data: (data * (1 + 1j)).where(data != data[3, 3, 3]).eof.fit(),
    "n_pcs": lambda data: data.eof.cca(data, n_pcs=(3, 3, 3)),
    "power": lambda data: data.eof.fit().rotate("promax", power=None),
    "other_options": lambda data: data.eof.mca(data, other_options=3),
    "mode=": lambda data: data.eof.fit().sel(mode=slice(1, 4, 0)),
    "seed": lambda data: data.eof.fit(seed=2**70),
}


@pytest.mark.parametrize("cause", WRONG_CALLS)
def test_wrong_calls_name_their_cause(cause):
    with pytest.raises(EofError, match=cause):
        WRONG_CALLS[cause](field(land=0))


def test_numpy_types_save(tmp_path):
    data = field()
    modes = data.assign_coords(depth=np.float16(5)).eof.fit(n_modes=3).rotate("promax", power=np.int64(3))
    assert reloaded(modes, tmp_path).attrs["promax_power"] == 3
