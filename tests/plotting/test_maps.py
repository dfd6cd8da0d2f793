import cartopy.crs as ccrs
import matplotlib as mpl
import numpy as np
import pytest
import xarray as xr
from drawn import assert_legible, box, colours_at, contours_of, mesh_of, noise, offline, titles, with_gid  # noqa: F401

import eofkit
import eofkit.plot
from eofkit._plotting.maps.coastlines import is_land


def globe(step=10.0):
    """A field between 1 and 2, so that no part of it is white."""
    field = noise(1, lat=np.arange(-90 + step / 2, 90, step), lon=np.arange(0, 360, step))[0]
    return field * 0 + 1.5 + 0.4 * np.cos(np.deg2rad(field.lat)) * np.sin(np.deg2rad(field.lon))


def as_curvilinear(field):
    lon, lat = np.meshgrid(field.lon, field.lat)
    return xr.DataArray(field.values, {"lat": (("j", "i"), lat), "lon": (("j", "i"), lon)}, ("j", "i"))


@pytest.mark.parametrize(
    ("shape", "projection"),
    [(None, ccrs.Robinson(33)), (as_curvilinear, ccrs.PlateCarree(-104)), (None, ccrs.NorthPolarStereo())],
)
def test_contours_show_the_field_with_no_seam_or_hole_at_the_pole(shape, projection):
    levels = np.linspace(1, 2, 21)
    field = shape(globe()) if shape else globe()
    ax = eofkit.plot.map(field, projection=projection, coastlines=False, levels=levels).axes[0]
    is_polar = isinstance(projection, ccrs.NorthPolarStereo)
    lon, lat = np.meshgrid(np.arange(0.25, 360, 0.5), [20, 60, 89.5] if is_polar else [-50, 0, 40])
    inside = is_polar | (np.abs((lon - (33 if shape is None else -104)) % 360 - 180) > 2)
    lon, lat = lon[inside], lat[inside]
    shown, drawn = colours_at(ax, lon, lat), contours_of(ax)
    band = np.abs(shown[:, None] - drawn.get_facecolor()[:, :3]).sum(axis=2).argmin(axis=1)
    expected = 1.5 + 0.4 * np.cos(np.deg2rad(lat)) * np.sin(np.deg2rad(lon))
    np.testing.assert_allclose(levels[band] + 0.025, expected, atol=0.045)


def test_an_ocean_field_reaches_the_coast_and_its_holes_are_not_land():
    field = globe(4.0).sel(lat=slice(-50, 50), lon=slice(100, 300))
    lon, lat = np.meshgrid(field.lon, field.lat)
    touches_land = np.any([is_land("110m", lon + x, lat + y) for x in (-2, 0, 2) for y in (-2, 0, 2)], axis=0)
    figure = eofkit.plot.map(field.where(~touches_land & ~((abs(lon - 220) < 7) & (abs(lat + 30) < 7))))
    coast = np.arange(-32, -22.0)
    assert not is_land("110m", np.full(10, 287.5), coast).any()
    land, hole, *offshore = colours_at(figure.axes[0], [135, 220, *[287.5] * 10], [-25, -30, *coast])
    assert np.ptp(land) == np.ptp(hole) == 0 and land[0] - hole[0] > 0.3
    assert (np.ptp(offshore, axis=1) > 0.2).all()
    assert "no data" in figure.texts[-1].get_text()


def test_a_field_confined_to_the_poles_gets_a_map_of_each():
    field = noise(lat=np.arange(-85.0, 90, 10), lon=np.arange(0.0, 360, 20))
    figure = field.where(abs(field.lat) > 50, 0).eof.fit(n_modes=1).plot.patterns(coastlines=False)
    assert [type(ax.projection) for ax in figure.axes[:2]] == [ccrs.NorthPolarStereo, ccrs.SouthPolarStereo]
    assert len(figure.axes) == 3
    assert_legible(figure)
    for ax in figure.axes[:2]:  # the labels stand outside the rim
        frame = ax.get_window_extent()
        middles = [text.get_window_extent().get_points().mean(axis=0) for text in ax.texts]
        assert (np.linalg.norm(middles - frame.get_points().mean(axis=0), axis=1) > frame.width / 2).all()


def test_a_lambert_map_is_outlined_by_its_domain():
    ax = eofkit.plot.map(box()[0], projection=ccrs.LambertConformal(-175, 20), coastlines=False).axes[0]
    ax.figure.canvas.draw()
    spine = ax.spines["geo"]
    outline = (spine.get_transform() - ax.transData).transform(spine.get_path().vertices)
    lon, lat, _ = ccrs.PlateCarree().transform_points(ax.projection, *outline.T).T
    assert np.abs([lon % 360 - 135, lon % 360 - 235, lat + 5, lat - 45]).min(axis=0).max() < 0.1


def test_unstructured_cells_are_polygons_also_across_the_date_line():
    west, south = (each.ravel() for each in np.meshgrid(np.arange(15.0, 360, 30), np.arange(-90.0, 90, 30)))
    coords = {"lon": ("cell", west + 15), "lat": ("cell", south + 15)}
    for corner, (east, north) in enumerate([(0, 0), (30, 0), (30, 30), (0, 30)]):
        coords |= {f"cell_corner_x{corner}": ("cell", west + east), f"cell_corner_y{corner}": ("cell", south + north)}
    field = xr.DataArray(np.random.default_rng(0).normal(size=len(west)), coords, "cell")
    ax = eofkit.plot.map(field, coastlines=False, projection=ccrs.PlateCarree()).axes[0]
    (cells,) = ax.collections
    assert isinstance(cells, mpl.collections.PolyCollection)
    for shift in (4, 26):
        np.testing.assert_allclose(
            colours_at(ax, west + shift, south + 15), cells.to_rgba(field.values)[:, :3], atol=0.01
        )


def test_arrows_point_along_the_wind_on_a_polar_map():
    grid = noise(lat=np.arange(30.0, 90, 10), lon=np.arange(0.0, 360, 20))
    u = (grid * 0 + noise()).assign_attrs(units="m/s")
    joint = xr.Dataset({"u": u, "v": (u * 1e-6).assign_attrs(units="m s**-1")}).eof.fit(
        ["u", "v"], n_modes=1, standardize=False
    )
    figure = joint.plot.patterns(coastlines=False)
    (arrows,) = (each for each in figure.axes[0].collections if isinstance(each, mpl.quiver.Quiver))
    # A westerly turns anticlockwise round the North Pole.
    np.testing.assert_allclose(np.angle((arrows.U + 1j * arrows.V) / (arrows.X + 1j * arrows.Y)), np.pi / 2, atol=0.01)
    np.testing.assert_allclose(np.hypot(arrows.U, arrows.V), float(joint.patterns.u.max()), rtol=1e-3)
    assert figure.axes[1].get_ylabel() == "m s⁻¹ per s.d."
    assert_legible(figure)
    assert [title[-1] for title in titles(joint.plot.patterns(arrows=False, coastlines=False))] == ["u", "v"]


def test_a_complex_wind_has_arrows_and_no_phase_where_it_is_weak():
    strength = xr.where(box().lon > 200, 0.01, 1)
    field = (box() * 0 + strength) * (noise() + 1j * noise().roll(time=5))
    amplitude, phase = field.eof.fit(n_modes=1).plot.patterns().axes[:2]
    assert any(isinstance(each, mpl.quiver.Quiver) for each in amplitude.collections)
    assert mesh_of(phase).get_array().mask.mean() == pytest.approx(float((strength < 1).mean()))


def test_a_bootstrap_stipples_where_its_interval_excludes_zero():
    field = box() + 5 * noise() * (box().lon < 170)
    modes = field.eof.fit(n_modes=2)
    bootstrap = modes.bootstrap(field, n_draws=20)
    figure = modes.plot.patterns(mode=1, significant=bootstrap)
    (dots,) = with_gid(figure.axes[0], "significant")
    assert len(dots.get_offsets()) == (bootstrap.pattern_lower[0] * bootstrap.pattern_upper[0] > 0).sum() >= 15
    assert dots.get_edgecolor()[0, 0] - dots.get_facecolor()[0, 0] == 1  # white round black
    assert "95% bootstrap" in figure.texts[-1].get_text()


def test_lags_of_a_regression_become_panels_on_one_scale():
    slope = box(lag=[-1, 0, 6])[0].drop_vars("time")
    maps = xr.Dataset({"slope": slope, "correlation": np.tanh(slope), "significant": slope > 1})
    figure = eofkit.plot.map(maps.assign_coords(lag=maps.lag.assign_attrs(units="months")), letters=False)
    assert titles(figure) == ["lag = \N{MINUS SIGN}1 month", "lag = 0 months", "lag = 6 months"]
    assert [len(with_gid(ax, "significant")[0].get_offsets()) for ax in figure.axes[:3]] == list(
        (slope > 1).sum(["lat", "lon"])
    )
    assert figure.axes[3].get_xlabel() == "K per s.d."
    correlation = eofkit.plot.map(maps, False, variable="correlation", sel={"lag": 6})
    assert titles(correlation) == ["lag = 6 steps"]
    assert contours_of(correlation.axes[0]).levels[[0, -1]].tolist() == [-1, 1]
    assert not with_gid(correlation.axes[0], "significant")
    of_modes = box().eof.fit(n_modes=2).plot.regression(maps.expand_dims(mode=[2]))
    assert titles(of_modes)[2].endswith("lag = 6 months")


def test_a_validation_shows_its_skill_maps():
    skill = np.tanh(box()[0].drop_vars("time"))
    validation = xr.Dataset({"hindcast": box(), "correlation": skill, "rmse": abs(skill), "rpss": skill})
    assert titles(eofkit.plot.map(validation, letters=False)) == ["Correlation", "RMSE", "RPSS"]


def test_terciles_show_the_most_likely_one():
    chances = [[0.75, 0.2, 0.05], [0.3, 0.45, 0.25], [0.1, 0.35, 0.55], [0.1, 0.1, 0.8]]
    field = xr.DataArray(chances, {"lon": [150.0, 160, 170, 180], "category": ["below", "normal", "above"]})
    figure = eofkit.plot.map(field.expand_dims(lat=[0.0, 20]), coastlines=False, width="single")
    shown = colours_at(figure.axes[0], field.lon, 3)
    assert shown.argmax(axis=1).tolist() == [2, 1, 0, 0]
    assert shown[3].sum() < shown[2].sum()
    assert_legible(figure)


def test_a_filled_field_is_shown_beside_its_gaps_and_errors():
    field = box() * 0.1 + noise()
    field[7, 1:3, 2:6] = np.nan
    with pytest.warns(eofkit.EofWarning, match="Filled 8"):
        filled = field.eof.fill()
    figure = filled.plot()
    observed, whole, error = (mesh_of(ax).get_array()[::2, ::2].filled(np.nan) for ax in figure.axes[:3])
    np.testing.assert_allclose([observed, whole, error], [field[7], filled.field[7], filled.error[7]])
    assert len({ax.get_position().y0.round(6) for ax in figure.axes[:3]}) == 1
    assert figure.get_suptitle() == "t, 2000-08-01"
    assert_legible(figure)


def test_a_small_domain_is_told_about_finer_coastlines():
    field = noise(lat=np.arange(50.0, 56), lon=np.arange(-6.0, 2))[0]
    with pytest.warns(eofkit.EofNotice, match="coastlines='10m'"):
        eofkit.plot.map(field)
    eofkit.plot.map(field, coastlines="110m")


def test_a_whole_record_is_too_many_panels():
    with pytest.raises(eofkit.EofError, match=r"100 panels.*sel="):
        eofkit.plot.map(box(steps=100))
