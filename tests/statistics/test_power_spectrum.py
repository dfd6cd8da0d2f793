from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import scipy.signal
import xarray as xr

import eofkit
from eofkit._statistics.power_spectrum import power_spectrum


def red(shape, memory, seed=0):
    shocks = np.random.default_rng(seed).normal(size=(*shape[:-1], shape[-1] + 200))
    return scipy.signal.lfilter([1], [1, -memory], shocks)[..., 200:]


def field_of(series, time=None):
    time = pd.date_range("1900", periods=series.shape[-1], freq="MS") if time is None else time
    return xr.DataArray(series[..., None] * [1, 2], {"time": time}, ("member", "time", "x")[-series.ndim - 1 :])


def spectrum_of(series, time=None, **options):
    return power_spectrum(field_of(series, time).eof.fit(n_modes=1, **options)._model).sel(mode=1)


def test_the_power_is_welchs():
    series = red((400,), 0.6)
    result = spectrum_of(series)
    frequency, power = scipy.signal.welch((series - series.mean()) / series.std(ddof=1), nperseg=100, detrend=False)
    np.testing.assert_allclose(result.frequency, frequency[1:])
    np.testing.assert_allclose(result.period, 1 / frequency[1:])
    # SciPy halves the last density, whose band is half as wide.
    np.testing.assert_allclose(result.power, power[1:] * np.r_[np.ones(49), 2], rtol=1e-6)


@pytest.mark.parametrize(("shape", "memory"), [((600,), 0.0), ((600,), 0.9), ((80,), 0.5), ((6, 120), 0.7)])
def test_about_five_percent_of_red_noise_passes(shape, memory):
    dim = ("member", "time")[-len(shape) :]
    model = field_of(red(shape, memory)).eof.fit(n_modes=1, dim=dim)._model
    draws = red((300, *shape), memory).reshape(300, -1).T
    result = power_spectrum(replace(model, pcs=draws, numbers=np.arange(1, 301)))
    assert 0.03 < (result.power > result.threshold).mean() < 0.065


def test_a_cycle_is_found_in_separate_winters_whatever_its_phase_in_each():
    days = pd.date_range("2000-12-01", "2012-02-28")
    days = days[days.month.isin([12, 1, 2])]
    phase = np.random.default_rng(1).uniform(0, 6, 20)[days.year - 2000 + (days.month == 12)]
    result = spectrum_of(red(days.shape, 0.7) + np.sin(2 * np.pi * (days - days[0]).days.values / 9 + phase), days)
    assert result.attrs["segment_length"] == 90
    assert result.period[(result.power / result.threshold).argmax("frequency")] == pytest.approx(9)


def test_complex_pcs_keep_their_sense_of_rotation():
    turning = red((400,), 0.5) + 1j * red((400,), 0.5, 1) + np.exp(-2j * np.pi * np.arange(400) / 10)
    result = spectrum_of(turning)
    assert result.frequency[(result.power / result.threshold).argmax("frequency")] == pytest.approx(-0.1)
    field = xr.DataArray(red((15, 600), 0.7).T * 1.5 ** np.arange(15), dims=("time", "x"))
    result = power_spectrum(field.eof.hilbert(n_modes=15)._model).sel(frequency=slice(0, 1))
    assert 0.03 < (result.power > result.threshold).mean() < 0.07


def test_samples_that_are_no_series_raise_an_error():
    with pytest.raises(eofkit.EofError, match="time order"):
        power_spectrum(eofkit.pca(red((30, 3), 0))._model)
    with pytest.raises(eofkit.EofError, match="8 consecutive"):
        spectrum_of(red((6,), 0))
