"""A field in other units, at another level or of another kind than a fit or a recipe expects."""

import numpy as np
import pytest
import xarray as xr
from planted import assert_close, field, on_grid, quietly, white_noise

import eofkit
from eofkit import EofError, EofNotice, EofWarning


@pytest.fixture
def data():
    return field(land=0)


@pytest.mark.parametrize(
    ("fitted", "given", "factor"),
    [
        ("mm", "m of water equivalent", 1e-3), ("kg m-2", "mm H2O", 1), ("mm/day", "kg/m^2/s", 1 / 86400),
        ("mm/day", "mm/6hr", 0.25), ("mm d-1", "m of water equivalent s**-1", 1e-3 / 86400), ("mm", "cm w.e.", 0.1),
        ("ppb", "ppt", 1000), ("ppt", "mol mol-1", 1e-12), ("ppt", "psu", 1), ("ppt", "g/kg", 1), ("ppt", "1", 1),
    ],
)  # fmt: skip
def test_usual_pairs_of_units(data, fitted, given, factor):
    modes = data.assign_attrs(units=fitted).eof.fit(n_modes=2)
    with quietly():
        assert_close(modes.project((data * factor).assign_attrs(units=given)), modes.pcs)


def test_monthly_totals_take_the_length_of_their_month(data):
    rate = data.assign_attrs(units="mm/day")
    total = (data * data.time.dt.days_in_month).assign_attrs(units="mm/month")
    for fitted, given in ((rate, total), (total, rate)):
        modes = fitted.eof.fit(n_modes=2)
        with pytest.warns(EofNotice, match="Converted"):
            assert_close(modes.project(given), modes.pcs)


@pytest.mark.parametrize("split", [12, -1])
def test_joined_and_pooled_monthly_totals_take_it_too(data, split, tmp_path):
    rate = data.assign_attrs(units="mm/day").rename("pr")
    total = (data * data.time.dt.days_in_month).assign_attrs(units="mm/month").rename("pr")
    rate[:split].to_netcdf(tmp_path / "a.nc")
    total[split:].to_netcdf(tmp_path / "b.nc")
    with quietly():
        assert_close(eofkit.open_field(tmp_path / "*.nc"), rate)
        assert_close(eofkit.pool({"total": total, "rate": rate}).sel(member="rate").values, total.values)


@pytest.mark.parametrize(("fitted", "given"), [("ppmv", "kg kg-1"), ("kg/kg", "mol/mol"), ("mm/day", "mm")])
def test_units_that_only_seem_to_convert(data, fitted, given):
    with pytest.raises(EofError, match="cannot be converted"):
        data.assign_attrs(units=fitted).eof.fit(n_modes=1).project(data.assign_attrs(units=given))


@pytest.mark.parametrize("call", ["project", "compare"])
@pytest.mark.parametrize(("fitted", "given", "units"), [("uwnd", "va", "m/s"), ("tos", "tas", "K"), ("zg", "zos", "m")])
def test_another_quantity_in_the_same_units(data, call, fitted, given, units):
    data = data.assign_attrs(units=units)
    use = getattr(data.rename(fitted).eof.fit(n_modes=1), call)
    with pytest.raises(EofError, match=f"{given}.*{fitted}"):
        use(data.rename(given))
    use(data.rename(given).assign_attrs(standard_name=""))


def test_levels_are_compared_under_any_name(data):
    modes = data.assign_coords(level=((), 500, {"units": "hPa"})).eof.fit(n_modes=2)
    levels = xr.concat([data - 9, data], "plev").assign_coords(plev=("plev", [85000, 50000], {"units": "Pa"}))
    for other in (levels[0], levels[:1]):
        for call in (modes.project, modes.compare):
            with pytest.raises(EofError, match="plev=85000"):
                call(other)
    assert_close(modes.project(levels[1]), modes.pcs)
    with pytest.warns(EofNotice, match="Took the fitted level"):
        assert_close(modes.project(levels), modes.pcs)


def test_surface_levels_are_alike(data):
    modes = data.assign_coords(height=((), 2.0, {"units": "m", "axis": "Z"})).eof.fit(n_modes=2)
    assert_close(modes.project(data.assign_coords(height=((), 1.5, {"units": "m", "axis": "Z"}))), modes.pcs)
    with pytest.raises(EofError, match="height=100"):
        modes.project(data.assign_coords(height=((), 100.0, {"units": "m", "axis": "Z"})))


@pytest.mark.parametrize("factor", [100, 0.01, 9.8])
def test_a_wrong_label_is_not_scored(data, factor):
    with pytest.raises(EofError, match="times the size"):
        data.eof.fit(n_modes=1).compare((factor * data).assign_attrs(units="K"))


def test_a_finer_field_is_projected_by_its_area_means():
    rng = np.random.default_rng(0)
    fine = on_grid(rng.normal(size=(30, 12, 12))).assign_coords(lat=np.arange(12) * 5 + 2.5, lon=np.arange(12.0))
    area = np.cos(np.deg2rad(fine.lat))
    coarse = (fine * area).coarsen(lat=3, lon=3).mean() / area.coarsen(lat=3).mean().values[:, None]
    modes = coarse.eof.fit(n_modes=2)
    with pytest.warns(EofNotice, match="area averages"):
        assert_close(modes.project(fine), modes.pcs)


@pytest.mark.parametrize("chunks", [None, 200])
def test_a_daily_model_is_compared_by_its_monthly_means(chunks):
    daily = field((1461, 4, 5), land=0, freq="D")
    modes = daily.resample(time="MS").mean().eof.fit(n_modes=2, deseason=True)
    with pytest.warns(EofNotice, match="Averaged the model"):
        found = modes.compare(daily.chunk(time=chunks) if chunks else daily)
    assert_close(found.pc.values, modes.pcs.values)


def test_a_monthly_model_is_compared_by_the_observed_season(data):
    with quietly():
        winters = data.eof.anomalies(season="DJF")
        assert_close(winters.eof.fit(n_modes=2).compare(data).amplitude_ratio, [1, 1])
        with pytest.raises(EofError, match="not comparable"):
            winters.eof.fit(n_modes=2).compare(data.eof.anomalies(season="JJA"))


@pytest.mark.parametrize(("step", "longer"), [("MS", "YS"), ("D", "MS"), ("D", "5D")])
def test_longer_means_are_not_scored(step, longer):
    observed = field((240, 4, 5), land=0, freq=step)
    with pytest.raises(EofError, match="not comparable"):
        observed.eof.fit(n_modes=1).compare(observed.resample(time=longer).mean())


@pytest.fixture(scope="module")
def globe():
    return field((48, 37, 72), land=0).assign_coords(lat=np.linspace(-90, 90, 37))


@pytest.mark.parametrize(
    ("recipe", "name", "units"),
    [("pdo", "x", "mm/day"), ("nino34", "slp", ""), ("nao", "x", "m s-1"), ("cpc_nao", "x", "hPa"), ("amo", "ta", "K")],
)
def test_a_recipe_refuses_another_quantity(globe, recipe, name, units):
    with pytest.raises(EofError, match="recipe is for"):
        globe.rename(name).assign_attrs(units=units).eof.recipe(recipe)


def test_a_recipe_refuses_a_box_that_is_hardly_covered(globe):
    with pytest.raises(EofError, match="covers only"):
        globe.sel(lon=slice(100, 220)).eof.recipe("nino34")
    with pytest.raises(EofError, match="covers only"):
        globe.sel(lon=slice(100, 200)).eof.recipe("enso")
    with quietly():
        globe.sel(lat=slice(-5, 5)).eof.recipe("enso")  # the equatorial Pacific is enough
    with pytest.raises(EofError, match="only 27% of the cells"):
        globe.where(globe.lon <= 200).eof.recipe("nino34")
    with pytest.raises(EofError, match=r"spatial mean.*remove_spatial_mean="):
        globe.sel(lon=slice(100, 270)).eof.recipe("pdo")


def test_the_pna_is_of_winter_unless_asked(globe):
    height = globe.assign_attrs(units="m")
    with quietly():
        for options, months in (({}, {12, 1, 2}), ({"months": "JJA"}, {6, 7, 8})):
            assert set(height.eof.recipe("cpc_pna", n_modes=3, **options).pcs.time.dt.month.values) == months
        assert height.eof.recipe("cpc_pna", n_modes=2, season="JJA").pcs.sizes["time"] == 4


def test_the_nao_of_a_smaller_domain_that_holds_its_centres(real_data):
    slp = xr.load_dataset(real_data / "fields/ncep_slp_nh_monthly_1948_2025.nc").slp
    lon = (slp.lon + 180) % 360 - 180
    with pytest.warns(EofWarning, match="covers only"):
        part = slp.where((lon >= -70) & (lon <= 10) & (slp.lat >= 30) & (slp.lat <= 70), drop=True).eof.recipe("nao")
    assert xr.corr(part.pcs, slp.eof.recipe("nao").pcs) > 0.9


@pytest.mark.parametrize(
    ("fitted", "given", "units"),
    [
        ("psl", "ps", "Pa"),
        ("hfls", "hfss", "W m-2"),
        ("tasmax", "tasmin", "K"),
        ("uo", "vo", "m/s"),
        ("z500", "z300", "m"),
        ("z0500", "z0300", "m"),
    ],
)
def test_names_that_tell_another_quantity_or_level(data, fitted, given, units):
    data = data.assign_attrs(units=units)
    modes = data.rename(fitted).eof.fit(n_modes=1)
    for call in (modes.project, modes.compare):
        with pytest.raises(EofError, match=r"Give the same (quantity|level)"):
            call(data.rename(given))


@pytest.mark.parametrize("standardize", [True, "month"])
def test_standardized_modes_with_nearly_constant_cells_match_their_own_field(data, standardize):
    data = data.where(data.lon > data.lon[1], 270 + 1e-4 * data)
    found = data.eof.fit(n_modes=2, deseason=True, standardize=standardize).compare(data)
    assert_close(found.pattern_correlation, [1, 1])


def test_a_forecast_may_thin_out_its_steps():
    hours = field((200, 4, 5), land=0, freq="3h")
    modes, steps = hours.eof.fit(n_modes=2), np.r_[0:48, 48:96:2]
    assert_close(modes.project(hours[steps]), modes.pcs[steps])


@pytest.mark.parametrize("chunks", [None, 12])
def test_sea_ice_is_not_compared_as_sea(chunks):
    sst = field((48, 19, 24), land=0, name="tos", units="degC").assign_coords(lat=np.linspace(-90, 90, 19))
    sst = sst.copy(data=((sst - sst.mean("time")) / 10 + 35 * np.cos(np.deg2rad(1.6 * sst.lat)) - 5).clip(-1.8))
    surface = sst.copy(data=sst - 20 * np.random.default_rng(0).random(sst.shape) * (sst == -1.8)).rename("ts")
    surface[0] = np.nan
    with quietly():
        found = sst.eof.fit(n_modes=1).compare(surface.chunk(time=chunks) if chunks else surface)
        assert found.variance_fraction[0] > 0.8 * sst.eof.fit(n_modes=1).variance_fraction[0]
    assert found.pattern_correlation[0] > 0.99


def test_only_anomalies_that_reach_the_ice_are_refused():
    latitudes = np.linspace(-90, 90, 37)
    noise = on_grid(np.random.default_rng(0).normal(size=(48, 37, 72)), units="degC").assign_coords(lat=latitudes)
    surface = noise.rename("ts")
    with quietly():
        assert_close(surface.eof.recipe("nino34").pcs, noise.rename("tos").eof.recipe("nino34").pcs)
        with pytest.raises(EofError, match="sea ice cannot be told"):
            surface.eof.recipe("pdo")
        polar = (noise + 3).sel(lat=slice(-65, -50)).clip(-1.8).assign_attrs(units="degC").rename("tos")
        modes = polar.eof.fit(n_modes=1)
        np.testing.assert_allclose(modes.project(polar.rename("ts")), modes.pcs, atol=0.3)


@pytest.mark.parametrize(
    ("fitted", "other", "units"),
    [
        ("tas", "tasmax", "K"),
        ("mn2t", "mx2t", "K"),
        ("t2m", "d2m", "K"),
        ("t2m", "t850", "K"),
        ("rlut", "rlds", "W m-2"),
        ("rlut", "rsdt", "W m-2"),
    ],
)
def test_a_related_quantity_is_another(fitted, other, units):
    field = (white_noise() + 280).assign_attrs(units=units)
    with pytest.raises(EofError, match="Give the same"):
        field.rename(fitted).eof.fit(n_modes=2).project(field.rename(other))
