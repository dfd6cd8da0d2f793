"""Codes and changes of units that only the values show, each beside the ordinary data that looks most like it."""

import numpy as np
import pytest
import xarray as xr
from planted import quietly, white_noise

import eofkit
from eofkit import EofError


@pytest.mark.parametrize("options", [{}, {"season": "JJA"}])
@pytest.mark.parametrize(("mean", "factor", "offset"), [(1010, 100, 0), (25, 1, 273.15), (0, 86400, 0)])
def test_units_that_change_within_a_record_are_refused(mean, factor, offset, options):
    field = abs(white_noise(240) + mean).drop_attrs()
    mixed = xr.concat([field[:120], factor * field[120:] + offset], "time")
    with pytest.raises(EofError, match=r"changes its size .* at .*19(89|90)"):
        mixed.eof.fit(n_modes=2, **options)
    with pytest.raises(EofError, match="units"):
        field.eof.fit(n_modes=2).project(mixed[:150])


def test_files_without_units_must_agree(tmp_path):
    field = (white_noise() + 1010).drop_attrs()
    field[:60].to_netcdf(tmp_path / "a.nc")
    (100 * field[60:]).to_netcdf(tmp_path / "b.nc")
    with pytest.raises(EofError, match="100-fold"):
        eofkit.open_field(tmp_path / "*.nc").eof.fit(n_modes=2)


def test_a_dry_season_and_a_declared_jump_are_data():
    rain = abs(white_noise(24))
    assert (rain * np.where(rain.time.dt.month <= 6, 0.01, 1)[:, None, None]).eof.fit(n_modes=2).pcs.notnull().all()
    jump = (white_noise() + 100 * (np.arange(120) >= 60)[:, None, None]).assign_attrs(valid_range=[-200, 200])
    assert jump.eof.fit(n_modes=2).variance_fraction[0] > 0.99


def test_a_flag_just_above_full_cover_is_refused():
    ice = (50 + 60 * white_noise()).clip(0, 100).assign_attrs(units="%")
    assert ice.eof.fit(n_modes=2).pcs.notnull().all()
    ice[::5, 0, :3] = 120
    with pytest.raises(EofError, match="holds 120"):
        ice.eof.fit(n_modes=2)


def test_zeros_for_land_are_not_interpolated():
    field = white_noise() + 20
    modes = field.eof.fit(n_modes=2)
    other = field.assign_coords(lon=field.lon + 3).where(field.lat > field.lat[1], 0)
    with pytest.raises(EofError, match="always 0"):
        modes.project(other)
    with quietly():
        assert modes.project(other.where(other != 0)).notnull().all()


def test_zeros_in_a_single_map_are_refused():
    field = white_noise() + 288
    one = field[7].copy()
    one[2, 3] = 0
    with pytest.raises(EofError, match="1 zero where"):
        field.eof.fit(n_modes=2).project(one)


def test_the_polar_night_and_a_passing_front_are_data():
    sunshine = (200 + 5 * white_noise()) * np.array([1, 1, 1, 0.5, 0.03, 0])[:, None]
    with quietly():
        assert sunshine.eof.fit(n_modes=2).project(sunshine.assign_coords(lon=sunshine.lon + 3)).notnull().all()
    rain = abs(white_noise(72, freq="h")) * np.where(np.arange(72) // 12 == 3, 500, 1)[:, None, None]
    assert rain.rename("pr").assign_attrs(units="mm").eof.fit(n_modes=2).pcs.notnull().all()


def test_a_few_months_of_rain_in_other_units_are_refused():
    rain = abs(white_noise(240)) ** 2 * np.where(np.arange(240) >= 232, 86400, 1)[:, None, None]
    with pytest.raises(EofError, match="changes its size"):
        rain.eof.fit(n_modes=2)


@pytest.mark.parametrize("blank", [np.s_[60:72], np.s_[60, :3]])
def test_a_stretch_or_a_part_of_blank_maps_is_refused(blank):
    field = white_noise() + 20
    field[blank] = 0
    with pytest.raises(EofError, match="holds 0 at time=1985-01"):
        field.eof.fit(n_modes=2)
    with pytest.raises(EofError, match="holds 0 at time=1985-01"):
        (white_noise() + 20).eof.fit(n_modes=2).project(field[55:61])


@pytest.mark.parametrize("n_steps", [1, 3])
@pytest.mark.parametrize(
    ("name", "units", "mean", "factor", "offset"),
    [("slp", "hPa", 1010, 100, 0), ("t", "degC", 9, 1, 273.15), ("t", "K", 290, 1, -273.15)],
)
def test_the_latest_steps_in_other_units_are_refused(name, units, mean, factor, offset, n_steps):
    field = (3 * white_noise() + mean).rename(name).assign_attrs(units=units)
    modes = field.eof.fit(n_modes=2)
    field[-n_steps:] = factor * field[-n_steps:] + offset
    for call in (lambda: field.eof.fit(n_modes=2), lambda: modes.project(field[-24:])):
        with pytest.raises(EofError, match="changes its size"):
            call()


@pytest.mark.parametrize("code", [-5, -32.768])
def test_a_code_is_judged_against_its_own_cell(code):
    field = 0.3 * white_noise() + np.array([-1, 10, 28, 28, 10, -1])[:, None]
    field[::20, 2, 3] = code
    with pytest.raises(EofError, match=f"holds {code}"):
        field.eof.fit(n_modes=2)


@pytest.mark.parametrize(
    ("name", "units", "usual", "factor"),
    [("siconc", "%", 90, 0), ("rsds", "W m-2", 300, 0), ("aod", "1", 30, 15), ("ssta", "K", 0, 40)],
)
def test_events_and_melting_are_data(name, units, usual, factor):
    field = (usual + 0.1 * white_noise(freq="3h")).rename(name).assign_attrs(units=units)
    field[60:63] *= factor
    assert field.eof.fit(n_modes=2).pcs.notnull().all()


@pytest.mark.parametrize(("name", "units"), [("hurs", "%"), ("rsds", "W m-2")])
def test_a_blank_month_of_humidity_or_sunshine_is_refused(name, units):
    field = (white_noise() + 80).rename(name).assign_attrs(units=units)
    field[60] = 0
    with pytest.raises(EofError, match="holds 0"):
        field.eof.fit(n_modes=2)
