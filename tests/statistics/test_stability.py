"""Modes in windows of time, against fits of those windows alone and planted changes."""

import numpy as np
import pytest
import xarray as xr
from planted import assert_close, counting_reads, field, on_grid, quietly, red_noise

import eofkit
from eofkit import EofError, EofWarning

HALVES = [("1980", "1989"), ("1990", "1999")]
ACROSS = np.broadcast_to(np.linspace(0, 2 * np.pi, 6, endpoint=False), (4, 6))


def changing(seed, shift=0.0, gain=1.0, r=0.5):
    rng, is_late = np.random.default_rng(seed), (np.arange(240) >= 120)[:, None, None]
    mode = red_noise(rng, (240, 1, 1), r) * np.cos(ACROSS + shift * is_late) * np.where(is_late, gain, 1)
    return on_grid(2 * mode + red_noise(rng, (240, 4, 6), r))


def test_a_window_has_the_modes_of_its_own_fit():
    data = field((240, 8, 12), noise=0.05)
    modes = data.eof.fit(n_modes=2)
    lazy, reads = counting_reads(data, (60, 8, 12))
    found = modes.stability(lazy, HALVES)
    assert set(reads.values()) == {1}
    assert found.patterns.dims == ("window", "mode", "lat", "lon")
    assert found.period.values.tolist() == ["1980-01 to 1989-12", "1990-01 to 1999-12"]
    for index, period in enumerate(HALVES):
        own, window = data.sel(time=slice(*period)).eof.fit(n_modes=2).orient(modes), found.isel(window=index)
        assert_close(window.patterns, own.patterns, 1e-4)
        assert_close(window.variance_fraction, own.variance_fraction, 1e-4)
        assert_close(window.pattern_correlation, (own.vectors * modes.vectors).sum(["lat", "lon"]), 1e-4)


@pytest.mark.parametrize("rotation", ["varimax", "promax"])
def test_the_whole_record_as_a_window_gives_rotated_modes_back(rotation):
    data = field((240, 8, 12))
    modes = data.eof.fit(n_modes=3).rotate(rotation)
    assert_close(modes.stability(data, [("1980", "1999")]).patterns[0], modes.patterns, 1e-6)


def test_sliding_windows_run_from_end_to_end():
    data = changing(0)
    found = data.eof.fit(n_modes=1).stability(data, "10Y")
    assert (found.start[0], found.end[-1]) == (data.time[0], data.time[-1])
    assert all(data.sel(time=slice(a, b)).sizes["time"] == 120 for a, b in zip(found.start, found.end, strict=True))


@pytest.mark.parametrize("window", ["5Y", HALVES])
def test_a_change_is_found_and_red_noise_is_not(window):
    def p_value(data):
        return data.eof.fit(n_modes=1).stability(data, window, n_draws=199).p_value.item()

    assert sum(p_value(changing(seed, r=0.8)) <= 0.05 for seed in range(20)) <= 3
    assert p_value(changing(0, shift=0.8)) < 0.05
    assert p_value(changing(1, gain=2.5)) < 0.05


def test_an_early_record_of_filled_values_gets_no_p_value():
    data = changing(0)
    data[:100] = data[:100].where(np.random.default_rng(0).random((100, 4, 6)) > 0.6)
    with quietly():
        modes = data.eof.fit(n_modes=1)
    with pytest.warns(EofWarning, match="would pass for a change"):
        assert modes.stability(data, HALVES).p_value.isnull().all()


def test_figures_of_joint_modes():
    both = xr.Dataset({"a": changing(0), "b": changing(1)})
    modes = both.eof.fit(["a", "b"], n_modes=2)
    found = modes.stability(both, "5Y")
    chart = next(ax for ax in modes.plot.stability(found, mode=1).axes if ax.get_ylabel() == "Correlation")
    assert_close(chart.lines[0].get_ydata(), found.pattern_correlation.sel(mode=1))
    assert len(eofkit.plot.map(found).axes) >= 16


@pytest.mark.parametrize(
    ("window", "message"),
    [
        ("30Y", "must be shorter than the record"),
        (240, "must be shorter than the record"),
        (3, "holds only 3 time steps"),
        ([("1950", "1960")], "holds only 0 time steps"),
        (("1980", "1989"), "list of up to 100 periods"),
        ("soon", "not a duration"),
    ],
)
def test_bad_windows_are_refused_before_anything_is_read(window, message):
    data = changing(0)
    lazy, reads = counting_reads(data, (60, 4, 6))
    with pytest.raises(EofError, match=message):
        data.eof.fit(n_modes=1).stability(lazy, window)
    assert not any(reads.values())


def test_selected_sparse_modes_are_like_themselves():
    data = field((240, 8, 12))
    modes = data.eof.sparse(n_modes=3).sel(mode=2)
    found = modes.stability(data, [("1980", "1999")])
    assert found.pattern_correlation.item() == pytest.approx(1)
    assert found.variance_fraction.item() == pytest.approx(modes.variance_fraction.item())


def test_windows_pass_over_a_break():
    data = changing(0).drop_isel(time=range(90, 160))
    with quietly():
        assert data.eof.fit(n_modes=1).stability(data, "4Y").patterns.notnull().all()


def test_a_steady_mode_with_a_fast_and_a_slow_part_has_not_changed():
    p_values = []
    for seed in range(30):
        rng = np.random.default_rng(seed)
        pc = red_noise(rng, (720, 1, 1), 0.97) + rng.normal(size=(720, 1, 1))
        data = on_grid(3 * pc * np.cos(ACROSS) + red_noise(rng, (720, 4, 6), 0.3))
        p_values.append(data.eof.fit(n_modes=1).stability(data, "20Y", n_draws=99).p_value.item())
    assert np.mean(np.array(p_values) <= 0.05) <= 0.15


@pytest.mark.parametrize(("shift", "has_changed"), [(0, False), (0.8, True)])
def test_a_trend_is_no_change_and_hides_none(shift, has_changed):
    trend = np.linspace(0, 6, 240)[:, None, None] * np.cos(ACROSS)
    fields = [changing(seed, shift) + trend for seed in range(10)]
    found = [each.eof.fit(n_modes=1).stability(each, HALVES, n_draws=99).p_value.item() <= 0.05 for each in fields]
    assert np.mean(np.array(found) == has_changed) >= 0.8


@pytest.mark.parametrize("window", ["5Y", HALVES])
def test_a_warming_that_starts_or_changes_its_pattern_is_a_change(window):
    def p_value(data):
        return data.eof.fit(n_modes=1).stability(data, window, n_draws=99).p_value.item()

    time = np.linspace(0, 1, 240)[:, None, None]
    assert p_value(changing(0) + 30 * (time - 0.5).clip(0) * np.sin(ACROSS)) <= 0.05
    assert p_value(changing(0) + 300 * (time - 0.75).clip(0) * np.sin(ACROSS)) <= 0.05
    assert p_value(changing(0) + 20 * time * np.cos(ACROSS + time)) <= 0.05
    assert p_value(changing(0, shift=0.8) + 40 * time * np.cos(ACROSS)) <= 0.05
    assert sum(p_value(changing(seed) + 40 * time * np.cos(ACROSS)) <= 0.05 for seed in range(60)) <= 6


def test_the_warming_of_a_scenario_is_a_change():
    data = eofkit.sample("a1b").air_temperature[:, ::4, ::4]
    assert data.eof.fit(n_modes=1).stability(data, "30Y", n_draws=99).p_value <= 0.05
