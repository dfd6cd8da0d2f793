"""Rule N for each kind of mode: what it finds, and that noise with seasons or gaps does not pass."""

import numpy as np
import pytest
import xarray as xr
from planted import counting_reads, on_grid, quietly, red_noise, reloaded

from eofkit import EofError

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::eofkit.EofWarning")]
STEPS = np.arange(240)
ACROSS = np.broadcast_to(np.linspace(0, 2 * np.pi, 6, endpoint=False), (4, 6))


def noise(seed, r=0.5, coherent=0.0):
    rng = np.random.default_rng(seed)
    return on_grid(red_noise(rng, (240, 4, 6), r) + coherent * red_noise(rng, (240, 1, 1), r))


def wave(period, size):
    return size * np.cos(2 * np.pi * STEPS[:, None, None] / period - ACROSS)


def standing(period, size):
    return size * np.cos(2 * np.pi * STEPS[:, None, None] / period) * np.cos(ACROSS)


def ensemble(seed, signal=0):
    return xr.concat([noise(4 * seed + member, coherent=1) + signal for member in range(4)], "member")


KINDS = {
    "hilbert": ({"n_modes": 3}, lambda seed: noise(seed), lambda: noise(0) + wave(10, 1), [1]),
    "lfca": (
        {"cutoff": "3Y", "n_pcs": 5},
        lambda seed: noise(seed, coherent=1),
        lambda: noise(0) + standing(90, 1),
        [1],
    ),
    "persistent": ({"n_pcs": 5}, lambda seed: noise(seed, coherent=1), lambda: noise(0) + standing(120, 1), [1]),
    "forced": ({"n_pcs": 8}, ensemble, lambda: ensemble(0, standing(50, 0.7)), [1]),
    # The wave is weaker than the coherent red noise, so modes that fail come before it.
    "extended": (
        {"lags": 12, "n_modes": 6},
        lambda seed: noise(seed, coherent=1),
        lambda: noise(0, 0.8, 0.8) + wave(6, 0.9),
        None,
    ),
}


@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_finds_its_signal_and_no_noise(kind, tmp_path):
    options, without, with_signal, expected = KINDS[kind]
    fields = [without(seed) for seed in range(10)]
    assert (
        sum(bool(getattr(each.eof, kind)(**options).rule_n(each, n_draws=19).significant.any()) for each in fields) <= 2
    )
    field = with_signal()
    modes = reloaded(getattr(field.eof, kind)(**options), tmp_path)
    found = modes.rule_n(field, n_draws=39)
    if expected is None:
        expected = modes.pcs.mode[modes.pcs.diff("time").std("time") > 0.8].values.tolist()
        assert len(expected) == 2
        assert expected[0] > 1
    assert found.mode[found.significant].values.tolist() == expected
    sorted_by = next(iter(modes.diagnostics.values()), modes.eigenvalues)
    assert ((sorted_by > found.threshold) == found.significant)[: expected[-1] + 1].all()
    line = modes.plot.spectrum(rule_n=found).axes[0].get_legend().get_texts()[-1]
    assert line.get_text() == "95% level of noise"


@pytest.mark.parametrize("kind", ["hilbert", "lfca", "extended"])
def test_the_field_is_read_once_and_must_be_the_fitted_one(kind):
    field = noise(0)
    modes = getattr(field.eof, kind)(**KINDS[kind][0], deseason=True, lowpass=4)
    lazy, reads = counting_reads(field, (60, 4, 6))
    assert modes.rule_n(lazy, n_draws=19).p_value.notnull().all()
    assert set(reads.values()) == {1}
    with pytest.raises(EofError, match="fit's own input"):
        modes.rule_n(noise(1), n_draws=19)
    with pytest.raises(EofError, match="for plain EOFs"):
        modes.rule_n(field, sequential=True)


@pytest.mark.parametrize("fault", ["season", "gaps"])
def test_seasons_and_gaps_make_no_mode(fault):
    passed = 0
    for seed in range(12):
        rng = np.random.default_rng(seed)
        field = on_grid(rng.normal(size=(120, 10, 10 if fault == "season" else 3)))
        if fault == "season":
            field = field * (1 + 0.5 * np.cos(2 * np.pi * STEPS[:120, None, None] / 12))
        else:
            field = field.where(rng.random(field.shape) > 0.3)
        passed += bool(field.eof.fit(n_modes=1, deseason=True).rule_n(field, n_draws=19).significant.any())
    assert passed <= 2


def test_a_filled_field_is_not_the_fitted_one():
    field = noise(0, coherent=1).where(np.random.default_rng(0).random((240, 4, 6)) > 0.2)
    filled = field.eof.fill(n_modes=2)
    assert filled.modes.rule_n(field, n_draws=19).significant.values.tolist() == [True, False]
    with pytest.raises(EofError, match="none of their gaps"):
        filled.modes.rule_n(filled.field)


def test_the_default_seed_gives_each_field_its_own_draws():
    """Fields with the same variances would otherwise share one threshold, and its luck."""
    fields = [on_grid(np.random.default_rng(seed).normal(size=(30, 2, 3)), freq="YS") for seed in range(3)]
    options = {"n_modes": 1, "standardize": True, "weights": None}
    found = [each.eof.fit(**options).rule_n(each, noise="white").threshold.item() for each in [*fields, fields[0]]]
    assert np.diff(np.sort(found[:3])).min() > 1e-4
    assert found[3] == found[0]


def test_a_lone_member_is_no_forced_signal():
    runs = ensemble(0)
    whole = runs.eof.forced(n_pcs=5).diagnostics.signal_fraction[0]
    runs[1:, 160:] = np.nan
    assert runs.eof.forced(n_pcs=5).diagnostics.signal_fraction[0] < 1.25 * whole


def test_low_frequencies_of_some_months_need_a_long_cutoff():
    with pytest.raises(EofError, match="would add variance"):
        noise(0).eof.lfca(cutoff="18M", n_pcs=4, months=[1])


def test_spectra_of_filtered_and_extended_modes_show_no_false_peaks():
    spectra = [noise(seed, 0.7, 1).eof.fit(n_modes=1, bandpass=(4, 24)).power_spectrum() for seed in range(10)]
    assert np.mean([(each.power > each.threshold).sum() / each.threshold.count() for each in spectra]) < 0.08
    assert spectra[0].threshold.sel(frequency=0.4, method="nearest").isnull().all()
    assert noise(0).eof.extended(lags=12, n_modes=2).power_spectrum().threshold.isnull().all()


@pytest.mark.parametrize("link", [0, 1])
def test_a_shared_trend_is_no_link_and_hides_none(link):
    trend, passed = (STEPS[:, None, None] / 100) ** 2, []
    for seed in range(10):
        series = link * np.random.default_rng(seed).normal(size=(240, 1, 1)) * np.cos(ACROSS)
        left, right = noise(seed) + trend + series, noise(seed + 50) + trend + series
        passed.append(left.eof.mca(right, n_modes=2).permutation_test(left, right, n_draws=39).significant.values)
    assert np.sum(passed, axis=0)[0] <= 1
    assert np.sum(passed, axis=0)[1] == 10 if link else np.sum(passed) <= 2


@pytest.mark.parametrize("kind", ["complex", "seasonal"])
def test_norths_error_is_the_spread_of_the_eigenvalue(kind):
    rng, size = np.random.default_rng(0), 1 + 0.9 * np.cos(2 * np.pi * np.arange(1200) / 12)
    series = rng.normal(size=(400, 1200, 2)) @ [1, 1j] if kind == "complex" else rng.normal(size=(400, 1200)) * size
    with quietly():
        modes = on_grid(series[0, :, None, None] * np.ones((1, 2))).eof.fit(n_modes=1)
    spread = series.var(axis=1).std() / series.var()
    assert (modes.north().error / modes.eigenvalues).item() == pytest.approx(spread, rel=0.12)


def test_offsets_from_a_base_period_are_no_forced_signal():
    modes = ensemble(0).eof.forced(n_pcs=5, base_period=("1980", "1981"))
    shares = modes.pcs.mean("member").var("time") / modes.pcs.var(["member", "time"])
    np.testing.assert_allclose(modes.diagnostics.signal_fraction, shares)


def test_a_shared_annual_cycle_of_daily_fields_is_no_link():
    cycle, passed = 5 * np.cos(2 * np.pi * np.arange(1460) / 365.25)[:, None, None], 0
    for seed in range(6):
        left, right = (
            on_grid(each + cycle, freq="D") for each in np.random.default_rng(seed).normal(size=(2, 1460, 2, 3))
        )
        passed += left.eof.mca(right, n_modes=1).permutation_test(left, right, n_draws=39).significant.item()
    assert passed <= 1


@pytest.mark.parametrize("period", [24, 60])
def test_a_strong_oscillation_lets_no_other_mode_pass(period):
    field = noise(1) + wave(period, 1.5)
    modes = field.eof.extended(lags=24, n_modes=6)
    found = modes.rule_n(field, n_draws=39)
    assert found.mode[found.significant].values.tolist() == [1, 2]
    assert modes.sel(mode=[2, 4]).rule_n(field, n_draws=39).equals(found.sel(mode=[2, 4]))


def test_a_strong_trend_is_not_taken_for_persistent_noise():
    field = noise(0) + STEPS[:, None, None] / 20
    assert field.eof.persistent(n_pcs=5).rule_n(field, n_draws=19).significant[0]


@pytest.mark.parametrize("seed", range(3))
def test_extended_modes_of_a_field_of_low_rank(seed):
    field = noise(seed).eof.fit(n_modes=3).reconstruct()
    modes = field.eof.extended(lags=6, n_modes=3)
    assert (abs(np.log(modes.rule_n(field, n_draws=19).threshold / modes.eigenvalues)) < 3).all()


@pytest.mark.parametrize("kind", ["forced", "lfca", "persistent"])
def test_the_best_of_the_noise_does_not_pass_behind_a_trend(kind):
    trend, passed = (STEPS[:, None, None] / 120) * np.cos(ACROSS), []
    for seed in range(20):
        data = ensemble(seed, trend) if kind == "forced" else noise(seed, 0.3) + trend
        modes = getattr(data.eof, kind)(n_pcs=12, **{"cutoff": "4Y"} if kind == "lfca" else {})
        passed.append(modes.rule_n(data, n_draws=39).significant.values[:2])
    assert np.mean(passed, axis=0)[0] > 0.9
    assert np.mean(passed, axis=0)[1] <= 0.1


def test_an_oscillation_passes_as_a_pair_and_takes_no_noise_with_it():
    passed = []
    for seed in range(15):
        rng = np.random.default_rng(seed)
        values = 3 * np.cos(2 * np.pi * STEPS / rng.uniform(10, 20)) + red_noise(rng, (240,), 0.6)
        data = on_grid(values[:, None, None])
        passed.append(data.eof.extended(lags=20, n_modes=6).rule_n(data, n_draws=19).significant.values)
    assert np.all(np.array(passed)[:, :2])
    assert np.array(passed)[:, 2:].any(axis=1).sum() <= 3


def test_two_short_members_can_show_a_forced_signal():
    signal = 2 * noise(9)[:120, :1, :1].values
    data = xr.concat([noise(seed)[:120] + signal for seed in range(2)], "member")
    assert data.eof.forced(n_pcs=6).rule_n(data).significant[0]


def test_an_annual_cycle_hides_no_forced_signal():
    cycle = 10 * np.cos(2 * np.pi * STEPS / 12)[:, None, None] * np.sin(ACROSS)
    data = ensemble(0, cycle + 2 * noise(99).values[:, :1, :1] * np.cos(ACROSS))
    assert data.eof.forced(n_pcs=8).rule_n(data).significant.values[:3].tolist() == [True, True, False]


@pytest.mark.slow
def test_detrended_members_share_no_signal():
    passed = 0
    for seed in range(60):
        members = red_noise(np.random.default_rng(seed), (120, 4, 5, 6), 0.9)
        data = xr.concat([on_grid(members[:, each]) for each in range(4)], "member")
        passed += data.eof.forced(n_pcs=8, detrend=1).rule_n(data, n_draws=39).significant[0].item()
    assert passed <= 7


def test_the_fitted_field_may_have_its_sample_dimensions_in_any_order():
    data = xr.concat([ensemble(0), ensemble(1)], "lead")
    modes = data.eof.forced(n_pcs=4, dim=("lead", "member", "time"))
    found = [modes.rule_n(each, n_draws=19) for each in (data, data.transpose("member", ...))]
    xr.testing.assert_allclose(*found)
