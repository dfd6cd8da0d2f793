"""Projection goes by coordinates, and reconstruction undoes it."""

import numpy as np
import pytest
import xarray as xr
from planted import assert_close, cells, counting_reads, field, on_grid, quietly

from eofkit import EofError, EofWarning


@pytest.fixture(scope="module")
def data():
    return field()


@pytest.fixture(scope="module")
def modes(data):
    return data.eof.fit(n_modes=5, deseason=True, detrend=1, region=(-100, 100, -60, 60), remove_spatial_mean=True)


SAME_DATA = {
    "flipped": lambda data: data.isel(lat=slice(None, None, -1)),
    "other longitudes": lambda data: data.assign_coords(lon=(data.lon + 180) % 360 - 180).sortby("lon"),
    "renamed": lambda data: data.rename(lat="latitude", lon="longitude", time="valid_time"),
    "transposed": lambda data: data.transpose("lon", "time", "lat"),
    "a little off": lambda data: data.assign_coords(lat=data.lat + 1e-6, lon=data.lon - 1e-6),
    "scalar coordinate": lambda data: data.assign_coords(height=2.0),
    "chunked": lambda data: data.chunk(time=7, lon=5),
    "dataset": lambda data: data.to_dataset(name="other"),
    "units spelt otherwise": lambda data: data.assign_attrs(units="kelvin"),
}


@pytest.mark.parametrize("change", SAME_DATA)
def test_the_same_data_gives_the_same_pcs(data, modes, change):
    assert_close(modes.project(SAME_DATA[change](data)).values, modes.pcs.values)


def test_a_large_grid_is_matched_whole():
    large = field((12, 100, 200))
    modes = large.eof.fit(n_modes=2)
    assert_close(modes.project(large), modes.pcs)


def test_another_calendar(data, modes):
    assert_close(modes.project(data.convert_calendar("noleap")).values, modes.pcs.values, 1e-3)


def test_a_single_map_and_extra_dimensions(data, modes):
    assert_close(modes.project(data[17]), modes.pcs[17])
    assert_close(modes.reconstruct(modes.pcs[17]), modes.reconstruct()[17])
    wide = modes.project(data.expand_dims(member=[1, 2], lead=[0, 1, 2]))
    assert wide.dims == ("member", "lead", "time", "mode")
    assert_close(wide[1, 2], modes.pcs)


def test_a_forecast_is_deseasoned_at_its_valid_time(data, modes):
    steps = xr.DataArray(np.add.outer([3, 20], range(4)), dims=("start", "lead"))
    assert_close(modes.project(data.isel(time=steps).rename(time="valid_time")), modes.pcs.isel(time=steps))


def test_own_mean_and_no_mean(data, modes):
    assert_close(modes.project(data + 3 * data.lat, mean="own"), modes.pcs)
    anomalies = data.eof.anomalies(deseason=True, detrend=1, region=(-100, 100, -60, 60), remove_spatial_mean=True)
    assert_close(modes.project(anomalies, mean=None), modes.pcs)


def test_laziness_and_a_single_read(data, modes):
    for mean in ("fitted", "own"):
        lazy, reads = counting_reads(data, (12, 4, 12))
        pcs = modes.project(lazy, mean=mean)
        rebuilt = modes.reconstruct(pcs)
        assert not reads
        assert_close(rebuilt.compute(), modes.reconstruct())
        assert set(reads.values()) == {1}
    assert modes.reconstruct(chunks={"time": 10}).chunks[0][0] == 10
    assert modes.reconstruct(memory="10kB").chunks


def test_another_grid_is_interpolated_and_said():
    def smooth(n_lat, n_lon):
        grid = on_grid(np.zeros((40, n_lat, n_lon)))
        series = xr.DataArray(np.random.default_rng(0).normal(size=(2, 40)), dims=("k", "time"))
        return grid + series[0] * np.cos(np.deg2rad(grid.lon)) + series[1] * grid.lat / 100

    modes = smooth(15, 24).eof.fit()
    with pytest.warns(EofWarning, match="interpolated"):
        assert_close(modes.project(smooth(26, 44)), modes.pcs, 3e-3)


def test_missing_cells_go_by_optimal_interpolation(data):
    rng, modes = np.random.default_rng(0), data.eof.fit(n_modes=4)
    data = modes.reconstruct() + rng.normal(size=data.shape) * rng.uniform(0.1, 0.2, data.shape[1:])
    modes = data.eof.fit(n_modes=4)
    anomalies, masked = data - modes.mean, data.where(data.lon > 70)
    known = ~np.isnan(masked[0].values[data[0].notnull()])
    patterns, values = cells(modes.patterns), cells(anomalies)
    rest = values.var(axis=0, ddof=1) - (patterns**2).sum(axis=0)
    weighted = patterns[:, known] / rest[known]
    estimate = np.linalg.solve(weighted @ patterns[:, known].T + np.eye(4), weighted @ values[:, known].T).T
    filled = np.where(known, values, estimate @ patterns)
    expected = filled @ cells(modes.patterns * modes.weights / modes.eigenvalues).T
    for each in (masked, data.sel(lon=slice(70, None)), masked.chunk(time=20, lon=4)):
        with pytest.warns(EofWarning, match=r"coverage there is 7\d"):
            assert_close(modes.project(each).compute(), expected, 1e-3)
    with quietly():
        assert modes.project(data.where(data.time != data.time[0]))[0].isnull().all()


def test_a_masked_centre_of_the_nao(height):
    modes = height.eof.fit()
    masked = height.where(
        ~((height.latitude >= 57.5) & (height.latitude <= 77.5) & (height.longitude >= -65) & (height.longitude <= -25))
    )
    with pytest.warns(EofWarning, match="coverage"):
        pcs = modes.project(masked)
    assert float(pcs.sel(mode=1).std(ddof=1)) == pytest.approx(1, abs=0.03)


def test_mix_ups_are_refused(data):
    modes = data.eof.fit()
    anomalies = data.eof.anomalies()
    with pytest.raises(EofError, match="units are 'hPa', which cannot be converted"):
        modes.project(data.assign_attrs(units="hPa"))
    with quietly(), pytest.raises(EofError, match="in other units"):  # kelvin, labelled as Celsius
        modes.project(data.assign_attrs(units="degC"))
    with pytest.raises(EofError, match=r"looks like anomalies.*mean=None"):
        modes.project(anomalies)
    with pytest.raises(EofError, match="full field"):
        anomalies.eof.fit().project(data)


def test_refusals(data, modes):
    with pytest.raises(EofError, match="does not overlap"):
        modes.project(data.sel(lon=slice(170, 200)))
    with pytest.raises(EofError, match="no coordinates"):
        modes.project(data.values)
    with pytest.raises(EofError, match="fill value"):
        modes.project(data.where(data.time != data.time[2], 1e20))
    with pytest.raises(EofError, match="needs dates"):
        modes.project(data.drop_vars("time"))
    with pytest.raises(EofError, match="'own'"):
        modes.project(data, mean="mine")


def test_reconstruct_from_some_modes(data, modes):
    expected = (modes.pcs * modes.patterns).sel(mode=[1, 3]).sum("mode", skipna=False)
    assert_close(modes.reconstruct(modes.pcs.sel(mode=[3, 1]), anomalies=True), expected)
    assert_close(modes.sel(mode=[1, 3]).reconstruct(anomalies=True), expected)
    assert_close(modes.sel(mode=[1, 3]).reconstruct(modes.pcs, anomalies=True), expected)


@pytest.mark.parametrize("call", ["fitted", "own", "compare"])
@pytest.mark.parametrize("cut", [lambda data: data.sel(lon=slice(0, 150)), lambda data: data.where(data.lon <= 150)])
def test_a_box_that_new_data_only_partly_covers(data, cut, call):
    modes = data.eof.fit(n_modes=2, region=(0, 150, -60, 60), remove_spatial_mean=(0, 360, -60, 60))
    with pytest.raises(EofError, match=r"only \d\d% of the box"):
        modes.compare(cut(data)) if call == "compare" else modes.project(cut(data), mean=call)


def test_standardized_anomalies_are_not_scaled_twice_in_silence(data):
    bare = data.drop_attrs()
    with pytest.raises(EofError, match="is standardized"):
        bare.eof.fit(standardize=True).project(bare.eof.anomalies(standardize=True), mean=None)
