"""Named modes against published indices, and model evaluation."""

import numpy as np
import pytest
import xarray as xr
from planted import assert_close, field, on_grid, published_index, quietly, reloaded

import eofkit
from eofkit import EofError, EofWarning


@pytest.mark.parametrize(
    ("name", "files", "index", "least"),
    [
        ("pdo", "ersst_v3b/*.nc", "ersst.v5.pdo.dat", 0.96),
        ("enso", "ersst_v3b/*.nc", "psl_nina34.anom.data", 0.95),
        ("nao", "hgt_djf.nc", "psl_nao.data", 0.85),
        ("ao", "ncep_z500_nh_monthly_2001_2010.nc", "psl_ao.data", 0.85),
        ("pna", "ncep_z500_nh_monthly_2001_2010.nc", "psl_pna.data", 0.5),
    ],
)
def test_against_a_published_index(real_data, name, files, index, least):
    published = published_index(real_data / "indices" / index)
    if files == "hgt_djf.nc":  # winter means, stamped in January
        published = published.rolling(time=3, center=True).mean()[::12]
    with quietly():
        modes = eofkit.open_field(real_data / "fields" / files).eof.recipe(name)
        correlation = modes.regress(published, prepare=False).correlation.item()
    print(f"{name}: {correlation:+.3f}")
    assert correlation >= least


def test_part_of_the_box_draws_a_warning(height):
    with pytest.warns(EofWarning, match="covers only 93%"):
        height.eof.recipe("nao")


@pytest.fixture(scope="module")
def globe():
    return field((60, 37, 72), land=0, units="Pa").assign_coords(lat=np.linspace(-90, 90, 37))


@pytest.mark.parametrize(
    ("name", "box", "mode", "point"),
    [
        ("psa1", (0, 360, -90, -20), 2, (210, -60)),
        ("psa2", (0, 360, -90, -20), 3, (280, -60)),
        ("pna", (120, 240, 20, 85), 1, (185, 50)),
        ("NPO", (120, 240, 20, 85), 2, (185, 65)),
    ],
)
def test_a_recipe_is_its_fit_with_its_sign(globe, name, box, mode, point, tmp_path):
    modes = globe.to_dataset().eof.recipe(name)
    assert_close(abs(modes.pcs), abs(globe.eof.fit(region=box, deseason=True).pcs.sel(mode=[mode])))
    assert modes.patterns.sel(lon=point[0], lat=point[1]) < 0
    assert "PCMDI" in reloaded(modes, tmp_path).attrs["recipe_authority"]


def test_overrides_and_refusals(globe):
    modes = globe.to_dataset().eof.recipe("t", "sam", deseason=False, detrend=1)
    assert "overridden here: deseason, detrend" in modes.attrs["recipe_departure"]
    assert_close(abs(modes.pcs), abs(globe.eof.fit(n_modes=1, region=(0, 360, -90, -20), detrend=1).pcs))
    with pytest.raises(EofError, match="misses"):
        globe.sel(lat=slice(0, 90)).eof.recipe("sam")
    with quietly(), pytest.raises(EofError, match="anchor"):
        globe.sel(lat=slice(0, 50)).eof.recipe("nao")
    with pytest.raises(EofError, match="pdo"):
        globe.eof.recipe("mjo")
    with pytest.warns(EofWarning, match="is for SST"):
        globe.eof.recipe("enso")


def test_observations_against_themselves_and_doubled():
    data = field()
    modes = data.eof.fit(n_modes=3, deseason=True, base_period=("1981", "1984"))
    same, doubled = modes.compare(data), modes.compare(2 * data + 50)
    assert_close(same.pattern_correlation, np.ones(3))
    assert same.rmse.max() < 1e-9
    assert_close(same.amplitude_ratio, np.ones(3))
    assert_close(same.variance_fraction, modes.variance_fraction)
    assert same.best_match.values.tolist() == [1, 2, 3]
    assert_close(doubled.amplitude_ratio, np.full(3, 2))
    assert_close(doubled.pattern, 2 * modes.patterns)
    assert_close(doubled.rmse, np.sqrt((modes.patterns**2).weighted(modes.weights.fillna(0)).mean(["lat", "lon"])))


def test_a_model_on_its_own_grid_and_calendar_with_swapped_modes():
    def run(shape, strengths, **labels):
        grid = on_grid(np.zeros(shape), **labels)
        series = np.random.default_rng(shape[0]).normal(size=(shape[0], 2))
        series = xr.DataArray(
            np.linalg.qr(series - series.mean(axis=0))[0] * np.sqrt(shape[0] - 1) * strengths,
            dims=("time", "k"),
        )
        return grid + series[:, 0] * np.cos(np.deg2rad(grid.lon)) + series[:, 1] * np.sin(2 * np.deg2rad(grid.lon))

    observed = run((50, 8, 24), [2, 1]).eof.fit(n_modes=1)
    with pytest.warns(EofWarning, match="interpolated"):
        found = observed.compare(run((80, 11, 100), [1, 3], calendar="360_day", start="0001-01-01"))
    assert found.best_match.item() == 2
    assert found.pattern_correlation.item() > 0.999
    assert found.amplitude_ratio.item() == pytest.approx(0.5, abs=0.01)
    assert found.variance_fraction.item() == pytest.approx(0.1, abs=0.01)
