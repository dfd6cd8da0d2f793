"""Preprocessing against plain xarray, on every calendar and kind of grid."""

import numpy as np
import pytest
import xarray as xr
from planted import assert_close, counting_reads, eigenvalues, field, quietly

from eofkit import EofError, EofWarning

CALENDARS = ["standard", "noleap", "360_day", "all_leap", "julian"]


def deseasoned(data, base=slice(None)):
    return (data.groupby("time.month") - data.sel(time=base).groupby("time.month").mean()).drop_vars("month")


def detrended(data, degree=1):
    return data - xr.polyval(data.time, data.polyfit("time", degree).polyfit_coefficients)


@pytest.mark.parametrize("calendar", CALENDARS)
def test_cycle_and_trend(calendar):
    data = field((77, 8, 12), calendar=calendar).drop_isel(time=[20, 21, 40])
    assert_close(data.eof.anomalies(deseason=True), deseasoned(data))
    assert_close(data.eof.anomalies(detrend=2), detrended(data, 2), 1e-6)
    assert_close(
        data.eof.fit(deseason=True, detrend=True).eigenvalues,
        eigenvalues(detrended(deseasoned(data)), 10),
        1e-7,
    )


def test_base_period():
    data, base = field(), slice("1981", "1983")
    expected = deseasoned(data, base)
    options = {"deseason": True, "base_period": ("1981", "1983")}
    assert_close(data.eof.anomalies(**options), expected)
    assert_close(
        data.eof.anomalies(**options, standardize=True),
        expected / expected.sel(time=base).std("time", ddof=1),
    )
    modes = data.eof.fit(**options)
    assert_close(modes.eigenvalues, eigenvalues(expected, 10))
    assert_close(modes.pcs.std("time", ddof=1), np.ones(10))
    assert abs(modes.pcs.sel(time=base).mean("time")).max() < 1e-9
    assert_close(data.eof.fit(**options, variance=1).reconstruct(), data)
    with pytest.raises(EofError, match="1980-01-01 to 1985-12-01"):
        data.eof.fit(base_period=("1950", "1960"))


@pytest.mark.parametrize(("calendar", "days"), [("noleap", 365), ("360_day", 360)])
def test_daily_cycle_is_three_harmonics(calendar, days):
    data = field((3 * days, 4, 5), freq="D", calendar=calendar, land=0)
    angle = 2 * np.pi * np.outer(np.arange(3 * days) / days, [1, 2, 3])
    basis = np.c_[np.ones(3 * days), np.cos(angle), np.sin(angle)]
    values = data.values.reshape(3 * days, -1)
    expected = values - basis @ np.linalg.lstsq(basis, values)[0]
    assert_close(data.eof.anomalies(deseason=True), expected.reshape(data.shape))


@pytest.mark.parametrize("calendar", ["standard", "360_day"])
def test_december_belongs_to_the_next_winter(calendar):
    data = field(calendar=calendar)
    with pytest.warns(EofWarning, match="2 incomplete DJF seasons"):
        winters = data.eof.anomalies(season="DJF", center=False)
    assert winters.time.dt.year.values.tolist() == [1981, 1982, 1983, 1984, 1985]
    assert_close(winters[0], data[11:14].mean("time"))
    assert_close(data.eof.anomalies(season="annual", center=False).values, data.groupby("time.year").mean().values)


def test_spatial_mean_of_the_cells_or_of_a_box():
    data = field()
    anomalies = deseasoned(data)

    def area_mean(part):
        return part.weighted(np.cos(np.deg2rad(part.lat))).mean(["lat", "lon"])

    north = anomalies.sel(lat=slice(0, 90))
    options = {"deseason": True, "region": (0, 360, 0, 90)}
    assert_close(data.eof.anomalies(**options, remove_spatial_mean=True), north - area_mean(north))
    box = (0, 360, -60, 40)
    assert_close(
        data.eof.anomalies(**options, remove_spatial_mean=box),
        north - area_mean(anomalies.sel(lat=slice(-60, 40))),
    )


@pytest.mark.parametrize("box", [(-60, 60, -30, 50), (300, 60, -30, 50), (150, -120, -30, 50), (150, 240, -30, 50)])
def test_boxes_in_either_convention_and_on_a_curvilinear_grid(box):
    data = field()
    inside = ((data.lon - box[0]) % 360 <= (box[1] - box[0]) % 360) & (data.lat >= -30) & (data.lat <= 50)
    expected = eigenvalues(data.where(inside, drop=True), 5)
    shifted = data.assign_coords(lon=(data.lon + 180) % 360 - 180).sortby("lon")
    for each in (data, shifted):
        assert_close(each.eof.fit(n_modes=5, region=box).eigenvalues, expected)
    lat, lon = xr.broadcast(data.lat, data.lon)
    curved = xr.DataArray(
        data.values,
        {"time": data.time, "nav_lat": (("y", "x"), lat.values), "nav_lon": (("y", "x"), lon.values)},
        ("time", "y", "x"),
    )
    assert_close(curved.eof.fit(n_modes=5, region=box).eigenvalues, expected, 0.02)


def test_a_repeated_longitude_counts_once():
    data = field()
    cyclic = xr.concat([data, data.isel(lon=[0]).assign_coords(lon=[360.0])], "lon")
    with pytest.warns(EofWarning, match="counts once"):
        modes = cyclic.eof.fit()
    assert_close(modes.eigenvalues, data.eof.fit().eigenvalues)
    assert_close(modes.patterns[..., -1], modes.patterns[..., 0])


def test_uneven_latitudes_weigh_by_their_spacing():
    data = field(land=0).assign_coords(lat=[-60.0, -40, -25, -10, 0, 5, 10, 20])
    area = np.cos(np.deg2rad(data.lat)) * np.gradient(data.lat)
    assert_close(data.eof.fit().weights[:, 0], area / area.mean())


def test_ensembles_of_unequal_length():
    members = [
        field(seed=0)[:length] + offset + field(seed=seed, land=0)
        for seed, (length, offset) in enumerate([(72, 0), (60, 40), (48, -40)], 1)
    ]
    ensemble = xr.concat(members, "member", join="outer").assign_coords(member=["a", "b", "c"])
    with pytest.warns(EofWarning, match="36 empty samples"):
        modes = ensemble.eof.fit(dim=("member", "time"), center="time")
    pooled = xr.concat([member - member.mean("time") for member in members], "time")
    assert_close(modes.eigenvalues, eigenvalues(pooled, 10))
    assert modes.pcs.dims == ("member", "time", "mode")
    assert modes.mean.dims == ("member", "lat", "lon")
    assert_close(modes.project(ensemble.sel(member="a")), modes.pcs.sel(member="a"))
    with pytest.raises(EofError, match="mean='own'"):
        modes.project(members[0])


def test_joint_modes_give_each_variable_the_same_variance():
    small, large = field(), 1000 * field((72, 5, 6), seed=1).rename(lat="lat2", lon="lon2")
    both = xr.Dataset({"sst": small, "z": large})
    modes = both.eof.fit(["sst", "z"], variance=1)
    assert float(modes.total_variance) == pytest.approx(2)
    assert float((modes.vectors.sst**2 * modes.eigenvalues).sum()) == pytest.approx(1)
    assert_close(modes.reconstruct().z, large)
    assert_close(modes.project(both), modes.pcs, 1e-7)
    assert (both.eof.fit(["sst", "z"], standardize=False).vectors.sst[0] ** 2).sum() < 1e-4


def test_all_steps_keep_the_single_read():
    data = field((120, 8, 12))
    options = {
        "detrend": 1,
        "season": "DJF",
        "base_period": ("1982", "1987"),
        "remove_spatial_mean": (0, 360, -60, 60),
        "region": (-60, 120, 0, 70),
    }
    lazy, reads = counting_reads(data, (12, 8, 12))
    with quietly():
        anomalies = lazy.eof.anomalies(**options)
        assert not reads
        assert_close(anomalies.compute(), data.eof.anomalies(**options))
        reads.clear()
        assert_close(lazy.eof.fit(**options).pcs, data.eof.fit(**options).pcs)
    assert set(reads.values()) == {1}


def test_anomalies_keep_gaps_and_empty_steps():
    data = field(dtype="f4")
    data = data.where(np.random.default_rng(0).random(data.shape) > 0.1).where(data.time != data.time[3])
    for each in (data, data.chunk(time=10)):
        anomalies = each.transpose("lon", "time", "lat").eof.anomalies(deseason=True)
        assert (anomalies.dims, anomalies.dtype) == (("lon", "time", "lat"), "f4")
        assert_close(anomalies, deseasoned(data.astype(float)), 1e-5)


def test_numbers_as_time_block_only_what_needs_dates():
    data = field().assign_coords(time=np.arange(72) ** 1.2)
    assert_close(data.eof.anomalies(detrend=1), detrended(data))
    for options in ({"deseason": True}, {"season": "DJF"}, {"base_period": (1, 2)}):
        with pytest.raises(EofError, match="needs dates"):
            data.eof.fit(**options)


def test_orient():
    data = field(land=0)
    modes = data.eof.fit(n_modes=3)
    assert (modes.orient(positive=(61, 11)).patterns.sel(lon=60, lat=10) > 0).all()
    box = modes.orient(negative=(-40, 40, 0, 40))
    inside = box.patterns.sel(lon=[330, 0, 30], lat=[10, 30])
    assert (inside.weighted(np.cos(np.deg2rad(inside.lat))).mean(["lat", "lon"]) < 0).all()
    assert_close(box.project(data), box.pcs)
    for reference in (-modes.patterns, -modes.pcs, -modes.patterns.interp(lat=np.linspace(-70, 70, 30))):
        assert_close(modes.orient(reference).patterns, -modes.patterns)
    assert_close(modes.orient(-modes.pcs.sel(mode=2)[10:], mode=2).pcs, modes.pcs * [1, -1, 1])
    assert_close(modes.orient(box).pcs, box.pcs)
    with pytest.raises(EofError, match="no analysed cell"):
        data[:, :, :3].eof.fit().orient(positive=(200, 0))


def test_the_nao_keeps_its_sign_in_every_window(height):
    greenland = (-60, -20, 60, 80)
    whole = height.eof.fit(n_modes=1).orient(negative=greenland).patterns
    for start in range(36):
        pattern = height[start : start + 30].eof.fit(n_modes=1).orient(negative=greenland).patterns
        assert xr.corr(pattern, whole) > 0.8
