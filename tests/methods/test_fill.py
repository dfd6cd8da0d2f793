"""`fill`, and gaps in the other analyses."""

import numpy as np
import pytest
import xarray as xr
from planted import assert_close, counting_reads, field, quietly, reloaded
from scipy.ndimage import gaussian_filter

import eofkit
from eofkit import EofError, EofWarning


def holed(data, share=0.2):
    return data.where(np.random.default_rng(0).random(data.shape) >= share)


def clouded(data):
    noise = gaussian_filter(np.random.default_rng(0).normal(size=data.shape), (0, 2, 3))
    return data.where(noise <= np.quantile(noise, 0.6))


def errors(truth, gappy, filled):
    """The root mean square error of the filled values, and the share inside their 95% intervals."""
    miss = abs(filled.field - truth).where(gappy.isnull())
    return float(np.sqrt((miss**2).mean())), float((miss <= 1.96 * filled.error).sum() / miss.count())


@pytest.mark.parametrize(
    "options", [{}, {"deseason": True, "detrend": 1}, {"base_period": ("1981", "1985")}, {"center": False}]
)
def test_a_planted_field(options, tmp_path):
    truth = field((120, 10, 12), dtype="f4")
    gappy = holed(truth)
    with pytest.warns(EofWarning, match="Filled"):
        filled = gappy.eof.fill(**options)
    rmse, covered = errors(truth, gappy, filled)
    assert rmse < 0.5
    assert 0.9 <= covered <= 0.98
    assert filled.cv_rmse == pytest.approx(rmse, rel=0.3)
    assert filled.field.where(gappy.notnull()).equals(gappy)
    assert (filled.field.isnull() == truth.isnull()).all()
    assert (filled.error.where(gappy.notnull()).fillna(0) == 0).all()
    again = reloaded(filled, tmp_path)
    assert again.field.identical(filled.field)
    assert again.error.identical(filled.error)
    assert again.modes.pcs.identical(filled.modes.pcs)
    assert again.cv_rmse == filled.cv_rmse
    assert_close(eofkit.open_field(tmp_path / "saved.nc"), filled.field)


def test_chunked_input_past_the_budget():
    gappy = holed(field((100, 20, 30)))
    lazy, reads = counting_reads(gappy, (10, 20, 30))
    with quietly():
        filled, expected = lazy.eof.fill(memory="1MB"), gappy.eof.fill()
    assert filled.field.chunks
    assert_close(filled.field, expected.field, 1e-5)
    assert_close(filled.error, expected.error, 1e-3)
    assert set(reads.values()) == {1}


def test_no_gaps_and_several_variables():
    data = field()
    filled = data.eof.fill()
    assert filled.field.equals(data)
    assert np.isnan(filled.cv_rmse)
    with quietly():
        both = xr.Dataset({"t": holed(data), "p": 100 * data}).eof.fill(["t", "p"])
    assert both.field.p.equals(100 * data)
    assert abs(both.field.t - data).max() < 2


def test_the_rules_for_gaps():
    data = field(land=0)
    gappy = data.copy()
    gappy[:50, 0, 0], gappy[3, 1, 1] = np.nan, np.nan
    with pytest.raises(EofError, match="51 missing values in 2 cells"):
        gappy.eof.fit(gaps="raise")
    with pytest.warns(EofWarning, match="Left out 2 cells"):
        dropped = gappy.eof.fit(gaps="drop")
    assert_close(dropped.patterns, data.where(gappy.notnull().all("time")).eof.fit().patterns)
    with pytest.warns(EofWarning) as said:
        modes = gappy.eof.fit()
    assert len(said) == 2
    assert (modes.attrs["dropped_cells"], modes.attrs["filled_values"]) == (1, 1)
    with quietly():
        assert gappy.eof.fit(min_coverage=0.2).attrs["filled_values"] == 51
        assert gappy.eof.fill().field[:, 0, 0].equals(gappy[:, 0, 0])


def test_the_first_eigenvalue_with_scattered_gaps(winter_sst):
    with quietly():
        assert float(holed(winter_sst).eof.fit().eigenvalues[0] / winter_sst.eof.fit().eigenvalues[0]) == pytest.approx(
            1, abs=0.03
        )


def test_a_smooth_field_whose_model_has_almost_full_rank(height):
    truth = height.squeeze(drop=True)
    with quietly():
        filled = clouded(truth).eof.fill()
    assert errors(truth, clouded(truth), filled)[0] < 1.2 * filled.cv_rmse


@pytest.mark.slow
def test_clouds_over_daily_pressure(real_data):
    truth = xr.load_dataset(real_data / "fields/ncep_slp_natl_daily_2001_2010.nc").slp
    with quietly():
        rmse, covered = errors(truth, clouded(truth), clouded(truth).eof.fill())
    assert rmse <= 350
    assert 0.9 <= covered <= 0.98


@pytest.mark.slow
def test_clouds_over_sst_anomalies(ersst):
    truth = ersst.squeeze(drop=True).eof.anomalies(deseason=True, region=(120, 290, -30, 30))
    with quietly():
        rmse, covered = errors(truth, clouded(truth), clouded(truth).eof.fill())
    assert rmse <= 0.056
    assert 0.9 <= covered <= 0.98
