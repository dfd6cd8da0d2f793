"""Phase diagrams, Hovmöller diagrams, phase composites, contours and hatching."""

import matplotlib as mpl
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from drawn import assert_legible, box, mesh_of, noise, offline, titles, with_gid  # noqa: F401
from planted import field, quietly

import eofkit
import eofkit.plot

LON = np.arange(0.0, 360, 20)


def circle(steps=40):
    angle = np.pi + 2 * np.pi * np.arange(steps) / 45
    return pd.DataFrame({"RMM1": 2 * np.cos(angle), "RMM2": 2 * np.sin(angle)}, pd.date_range("2020", periods=steps))


def phases(**space):
    field = noise(8, **space).rename(time="group").assign_coords(group=("group", range(1, 9), {"long_name": "phase"}))
    return xr.Dataset({"composite": field, "significant": field > 1, "n_events": ("group", range(39, 47))})


def plain_map(field, *args, **options):
    """On axes of longitude and latitude."""
    return eofkit.plot.map(field, *args, ax=plt.subplots()[1], coastlines=False, **options).axes[0]


def test_the_phases_are_numbered_as_oscillation_numbers_them():
    figure = eofkit.plot.phase_space(circle())
    assert_legible(figure)
    ax = figure.axes[0]
    places = {text.get_text(): np.subtract(text.get_position(), 0.5) for text in ax.texts}
    numbers = pd.DataFrame([places[str(number)] for number in range(1, 9)])
    assert eofkit.oscillation(numbers).phase.values.tolist() == list(range(1, 9))
    assert places["Indian Ocean"][1] < -0.4 and places["Maritime Continent"][0] > 0.4 and "21 Jan" in places
    np.testing.assert_allclose(with_gid(ax, "end")[0].get_xydata()[0], circle().iloc[-1])
    assert [text.get_text() for text in ax.get_legend().get_texts()] == ["Start: 1 Jan 2020", "End: 9 Feb 2020"]


def test_a_path_takes_its_modes_names_and_breaks_at_gaps():
    time = xr.date_range("0001", periods=420, freq="MS", calendar="noleap", use_cftime=True)
    pcs = noise(time=time, mode=[1, 2]).assign_coords(mode_name=("mode", ["E", "$C$"])).drop_isel(time=range(99, 120))
    figure = eofkit.plot.phase_space(pcs.where(pcs.time > time[1]))
    ax, bar = figure.axes
    assert (ax.get_xlabel(), ax.get_ylabel(), len(ax.texts)) == ("E", "$C$", 8)
    assert len(with_gid(ax, "path")[0].get_segments()) == 420 - 21 - 2 - 2
    assert ax.get_legend().get_texts()[0].get_text() == "Start: Mar 1"
    assert "20" in [label.get_text() for label in bar.get_xticklabels()]


def test_an_ensemble_is_added_to_the_observed_path():
    ax, forecast = plt.subplots()[1], noise(10, member=range(5), mode=[1, 2])
    eofkit.plot.phase_space(circle(), ax=ax, color="black")
    eofkit.plot.phase_space(forecast, ax=ax, color="red")
    assert (len(with_gid(ax, "member")), len(with_gid(ax, "phase"))) == (5, 8)
    np.testing.assert_allclose(with_gid(ax, "path")[1].get_xydata(), forecast.mean("member"))


@pytest.mark.parametrize("calendar", ["standard", "360_day"])
def test_time_runs_down_against_longitude_and_gaps_stay_empty(calendar):
    field = noise(time=xr.date_range("2000", periods=90, calendar=calendar), lon=LON).drop_isel(time=range(30, 60))
    figure = eofkit.plot.map(field.T, kind="cells")
    assert_legible(figure)
    ax, drawn = figure.axes[0], mesh_of(figure.axes[0]).get_array()
    assert ax.yaxis_inverted() and ax.get_xlabel() == "Longitude"
    assert all("2000" in label.get_text() for label in ax.get_yticklabels())
    np.testing.assert_allclose(drawn.compressed(), field.values.ravel())
    heights = np.diff(mesh_of(ax).get_coordinates()[:, 0, 1])
    assert drawn.mask[30].all() and heights[30] == pytest.approx(30 * heights[29])


def test_time_runs_across_against_pressure():
    pressure = xr.Variable("p", [70, 50, 30, 20, 10], {"units": "hPa"})
    ax = eofkit.plot.map(noise(120, p=pressure)).axes[0]
    assert ax.yaxis_inverted() and ax.get_yscale() == "log" and ax.get_yticks().tolist() == [70, 50, 30, 20, 10]
    assert "2004" in [label.get_text() for label in ax.get_xticklabels()]


def test_lags_by_longitude_are_one_diagram():
    field = noise(60, lon=LON)
    modes = field.eof.fit(n_modes=1)
    maps = modes.regress(field, lags=range(-10, 11))
    for figure in (modes.plot.regression(maps, kind="cells"), eofkit.plot.map(maps, kind="cells")):
        ax, _ = figure.axes
        assert ax.get_ylabel() == "Lag (months)" and ax.get_ylim() == (-10.5, 10.5) and with_gid(ax, "significant")
        np.testing.assert_allclose(mesh_of(ax).get_array(), maps.slope[0].transpose("lag", "lon"))
    assert modes.plot.regression(maps, sel={"lag": slice(0, 8)}).axes[0].get_ylim() == (-0.5, 8.5)
    assert len(titles(eofkit.plot.map(maps, sel={"lag": [0, 3]}))) == 2
    assert len(titles(field.eof.extended(lags=12, n_modes=1).plot.patterns())) == 1


def test_phase_composites_are_stacked_on_one_scale():
    figure = eofkit.plot.map(phases(lat=[-20.0, 0, 20], lon=LON), kind="cells", coastlines=False)
    *maps, _ = figure.axes
    assert_legible(figure)
    assert titles(figure)[2] == "(c) Phase 3 (41 events)"
    assert len({ax.get_position().x0.round(6) for ax in maps}) == len({id(mesh_of(ax).norm) for ax in maps}) == 1
    ax, _ = eofkit.plot.map(phases(lon=LON)).axes
    assert (ax.get_ylabel(), ax.get_yticks().tolist()) == ("Phase", list(range(1, 9)))


def test_a_regression_over_the_fits_last_year_says_so():
    data = field()
    modes = data.eof.fit(n_modes=1)
    with quietly():
        figure = modes.plot.regression(modes.regress(data[-12:]))
    assert f"Regressed over {int(data.time.dt.year[-1])}" in " ".join(
        each.get_text() for each in figure.findobj(mpl.text.Text)
    )


def test_maps_of_statistics_name_the_season_and_the_years_that_were_paired():
    data = noise(time=pd.date_range("1980", periods=240, freq="MS"), lat=[-20.0, 0, 20], lon=LON)
    index, modes = data[60:180, 0, 0].reset_coords(drop=True), data.eof.fit(n_modes=1)
    with quietly():
        maps = data.eof.regress(index, season="JJA"), data.eof.composite(index, above=0.5, months="JJA")
        shorter = modes.regress(data[60:180])
        later = data.eof.fit(n_modes=1, months="JJA").regress(data, lags=6).isel(mode=0, drop=True)
    assert titles(eofkit.plot.map(later))[0].replace("\n", " ").endswith("PC, 1980\N{EN DASH}1999, lag = 6 months")
    for each in maps:
        assert titles(eofkit.plot.map(each))[0].replace("\n", " ").endswith(", JJA, 1985\N{EN DASH}1994")
    assert data.eof.trend().attrs["period"] == "1980\N{EN DASH}1999"
    assert any("over 1985\N{EN DASH}1994" in text.get_text() for text in modes.plot.regression(shorter).texts)


def test_contours_lie_at_their_values_on_a_grid_of_their_own():
    other = noise(1, lat=np.arange(-80.0, 81, 4), lon=np.arange(-180.0, 180, 4))[0]
    ax = plain_map(box()[0], contours=0 * other + other.lat - 20, contour_levels=[-10, 10])
    (lines,) = with_gid(ax, "contours")
    for path, lat in zip(lines.get_paths(), (10, 30), strict=True):
        np.testing.assert_allclose(path.vertices[path.codes != path.CLOSEPOLY, 1], lat)
    assert [dashes is not None for _, dashes in lines.get_linestyle()] == [True, False]
    assert {text.get_text() for text in with_gid(ax, "contour label")} == {"\N{MINUS SIGN}10", "10"}


def test_each_panel_gets_its_own_slice_of_the_contours():
    field = box(lag=[0, 1])[0]
    other = (0 * field + field.lat + 10 * field.lag).isel(lag=[1, 0]).rename("z").assign_attrs(units="m")
    figure = eofkit.plot.map(field, contours=other, contour_levels=[25], coastlines=False)
    assert [with_gid(ax, "contour label")[0].get_position()[1] for ax in figure.axes[:2]] == pytest.approx([25, 15])
    assert figure.get_supxlabel() == "Contours: z, in m"


def test_contours_on_a_diagram_match_its_axes_by_their_meaning():
    other = noise(48, longitude=np.arange(-180.0, 180, 10))
    other = 0 * other + other.longitude % 360
    ax = eofkit.plot.map(noise(lon=LON[5:14]), contours=other, contour_levels=[205]).axes[0]
    np.testing.assert_allclose(with_gid(ax, "contours")[0].get_paths()[0].vertices[:, 0], 205)
    assert ax.get_xlim() == (90, 270) and ax.yaxis_inverted()


def test_hatching_covers_the_significant_cells_and_is_explained():
    field = box()[0]
    (area,) = with_gid(plain_map(field, field > 0.5, hatch=True), "significant")
    assert area.get_hatch()
    centres = np.stack(np.meshgrid(field.lon + 1, field.lat + 1), axis=-1).reshape(-1, 2)
    inside = sum(mpl.path.Path(ring).contains_points(centres) for ring in area.get_path().to_polygons()) % 2
    np.testing.assert_array_equal(inside, (field > 0.5).values.ravel())
    result = phases(lon=LON)
    result.significant.attrs = {"long_name": "significant at 5%"}
    assert eofkit.plot.map(result, hatch=True).get_supxlabel() == "Hatching: significant at 5%"


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: eofkit.plot.map(box()[0], hatch=True), "this figure has none"),
        (lambda: eofkit.plot.map(box()[0, 0], contours=box()[0]), "no effect"),
        (lambda: eofkit.plot.map(box()[0], contours=box()[0].values), "one field of real numbers"),
        (lambda: eofkit.plot.map(box()[0], contours=box(level=[1, 2])[0]), "Pick or average"),
        (lambda: eofkit.plot.map(box()[0], contours=noise(lat=[-60, -59], lon=[0, 1])[0]), "within the domain"),
        (lambda: eofkit.plot.map(box(lag=[0, 1])[0], contours=box(lag=[1, 2])[0]), "has no lag 0"),
        (lambda: eofkit.plot.map(noise(lon=LON), contours=noise(lon=LON).convert_calendar("noleap")), "calendar"),
        (lambda: eofkit.plot.map(box()[0], contour_levels=5), "Pass that field too"),
        (lambda: eofkit.plot.map(noise(mode=[1, 2])), "no axis in space"),
        (lambda: eofkit.plot.phase_space(box(mode=[1, 2])), "one path"),
        (lambda: eofkit.plot.phase_space(circle() * np.nan), "no step"),
        (lambda: eofkit.plot.phase_space(circle(), drawstyle="steps"), "coloured by time"),
    ],
)
def test_what_cannot_be_drawn_is_refused(call, words):
    with pytest.raises(eofkit.EofError, match=words):
        call()


def test_profiles_of_a_station_that_moved_are_one_diagram():
    wind = noise(30, pressure=[70.0, 50.0, 30.0])
    wind.pressure.attrs["units"] = "hPa"
    moved = wind.assign_coords(lat=("time", np.repeat([-0.7, 1.4], 15)), lon=("time", np.repeat([73.2, 103.9], 15)))
    ax, _colour_bar = eofkit.plot.map(moved).axes
    assert ax.get_ylabel() == "Pressure (hPa)"


def test_a_second_path_joins_the_legend_of_the_first():
    ax = eofkit.plot.phase_space(circle()[:20], color="black", label="Observed").axes[0]
    eofkit.plot.phase_space(circle()[19:], color="red", label="Forecast", ax=ax)
    words = [text.get_text().partition(":")[0] for text in ax.get_legend().get_texts()]
    assert words == ["Observed, start", "Observed, end", "Forecast, start", "Forecast, end"]


def test_the_lags_of_a_composite_line_up_and_pressure_contours_are_whole_numbers():
    composite = phases(lat=np.arange(30.0, 71, 5), lon=np.arange(0.0, 61, 5))
    figure = eofkit.plot.map(composite.expand_dims(lag=[0, 5, 10]))
    figure.draw_without_rendering()
    assert len({round(ax.get_position().x0, 2) for ax in figure.axes if "lag = 5" in ax.get_title()}) == 1
    one = composite.composite[0]
    ax = plain_map(one, contours=(101000 + 40 * one.lat).broadcast_like(one))
    assert "103000" in {text.get_text() for text in ax.texts}
