"""MCA, CCA and RDA, against direct NumPy and against xeofs."""

import numpy as np
import pytest
import xarray as xr
import xeofs
from planted import (
    assert_close,
    assert_same_up_to_sign,
    cells,
    counting_reads,
    field,
    matrix,
    on_grid,
    quietly,
    red_noise,
    reloaded,
)

from eofkit import EofError, EofNotice, EofWarning


def related(left_shape=(72, 8, 12), right_space=(5, 7), dtype=float):
    left = field(left_shape, dtype=dtype)
    shared = np.tensordot(matrix(left)[0][:, :4], np.random.default_rng(5).normal(size=(4, *right_space)), 1)
    return left, (field((left_shape[0], *right_space), seed=1, name="z") + shared / 4).astype(dtype)


@pytest.fixture(scope="module")
def pair():
    return related()


def weighted(data):
    values, roots = matrix(data)
    return values * roots


@pytest.mark.parametrize(
    ("shapes", "dtype", "tolerance"),
    [
        ([(72, 8, 12), (5, 7)], "f8", 1e-9),
        ([(40, 9, 12), (8, 8)], "f8", 1e-9),
        ([(300, 50, 80), (10, 12)], "f4", 1e-5),
    ],
)
def test_mca_is_the_svd_of_the_cross_covariance(shapes, dtype, tolerance):
    left, right = related(*shapes, dtype)
    x, y = weighted(left), weighted(right)
    u, values, v = np.linalg.svd(x.T @ y / (len(x) - 1), full_matrices=False)
    (lazy_left, left_reads), (lazy_right, right_reads) = (
        counting_reads(left, (20, -1, -1)),
        counting_reads(right, (13, 3, -1)),
    )
    modes = lazy_left.eof.mca(lazy_right, n_modes=8)
    assert {*left_reads.values(), *right_reads.values()} == {1}
    np.testing.assert_allclose(modes.singular_values, values[:8], rtol=tolerance)
    assert_close(modes.squared_covariance_fraction, values[:8] ** 2 / (values**2).sum(), tolerance)
    assert_same_up_to_sign(cells(modes.left.vectors).T, u[:, :8], 100 * tolerance)
    assert_same_up_to_sign(modes.right.scores, y @ v[:8].T, 100 * tolerance)
    assert (modes.correlation > 0).all()
    assert_close(modes.left.project(left), modes.left.pcs, 10 * tolerance)
    assert_close(modes.right.regress(right).slope, modes.right.patterns, 10 * tolerance)


def test_cca_and_rda_against_numpy(pair):
    left, right = pair
    (ux, _, _), (uy, sy, _) = (np.linalg.svd(weighted(each), full_matrices=False) for each in pair)
    cca = left.eof.cca(right, n_pcs=(6, 5))
    turn, correlations, _ = np.linalg.svd(ux[:, :6].T @ uy[:, :5], full_matrices=False)
    assert_close(cca.correlation, correlations)
    assert_close(cca.singular_values, correlations)
    assert_same_up_to_sign(cca.left.pcs, ux[:, :6] @ turn * np.sqrt(71))
    assert_close(cca.right.project(right), cca.right.pcs)
    rda = left.eof.rda(right, n_pcs=(6, 5), n_modes=3)
    assert_close(rda.singular_values, np.linalg.svd(ux[:, :6].T @ uy[:, :5] * sy[:5])[1][:3] / np.sqrt(71))
    assert_close(rda.left.project(left), rda.left.pcs)


def test_against_xeofs(pair):
    left, right = pair
    shared = {"n_modes": 3, "use_coslat": True, "solver": "full"}
    peer = xeofs.cross.MCA(**shared, use_pca=False).fit(left, right, "time")
    modes = left.eof.mca(right, n_modes=3)
    assert_close(modes.squared_covariance_fraction, peer.squared_covariance_fraction(), 1e-6)
    rotator = xeofs.cross.MCARotator(n_modes=3, rtol=1e-14, max_iter=10_000).fit(peer)
    for side, scores in zip((modes.rotate().left, modes.rotate().right), rotator.scores(), strict=True):
        assert (abs(xr.corr(side.pcs, scores, "time")) > 0.999).all()
    for method, model in (("cca", xeofs.cross.CCA), ("rda", xeofs.cross.RDA)):
        scores = model(**shared, n_pca_modes=5).fit(left, right, "time").scores()[0]
        assert (
            abs(xr.corr(getattr(left.eof, method)(right, n_modes=3, n_pcs=5).left.pcs, scores, "time")) > 0.9999
        ).all()


def test_the_default_truncation(pair):
    left, right = pair
    assert left.eof.cca(right).attrs["left_pcs"] == 10
    assert left[:30].eof.cca(right[:30]).attrs["right_pcs"] == 6
    with pytest.raises(EofError, match="correlations are 1"):
        left[:30].eof.cca(right[:30], n_pcs=20)


@pytest.mark.parametrize("method", ["mca", "cca", "rda"])
@pytest.mark.parametrize("options", [{}, {"base_period": ("1980", "1982")}])
def test_predict_is_the_regression_on_the_left_pcs(pair, method, options, tmp_path):
    left, right = pair
    modes = getattr(left.eof, method)(right, n_modes=3, **options)
    design = np.c_[modes.left.pcs, np.ones(72)]
    if method == "cca":  # it predicts only what its kept EOFs hold
        target = right.eof.fit(n_modes=modes.attrs["right_pcs"]).reconstruct()
    expected = design @ np.linalg.lstsq(design, cells(target if method == "cca" else right))[0]
    for each in (modes, modes.rotate(), reloaded(modes.rotate("promax"), tmp_path)):
        assert_close(cells(each.predict(left)), expected)
        assert_close(each.right.project(right), each.right.pcs)
        assert_close(each.left.pcs.std("time", ddof=1), np.ones(3))
        assert_close(each.left.reconstruct(), modes.left.reconstruct())
    assert modes.predict(left.chunk(time=10)).chunks


def test_lag(pair):
    left = pair[0]
    later = left.copy(data=np.roll(left.values, 2, axis=0))
    with pytest.warns(EofWarning, match="70 shared samples"):
        modes = left.eof.mca(later, lag=2, n_modes=69)
    assert_close(modes.correlation[:5], np.ones(5))
    predicted = modes.predict(left[:10])
    assert predicted.time.equals(later.time[2:12])
    assert_close(predicted, later[2:12], 1e-7)


def test_pairing_is_by_date(pair):
    left, right = pair
    other = right.convert_calendar("360_day", align_on="date").drop_isel(time=40)
    other = other.assign_coords(time=other.indexes["time"].shift(14, "D"))
    with pytest.warns(EofWarning, match="Paired 70"):
        modes = left.drop_isel(time=10).eof.mca(other)
    expected = left.drop_isel(time=[10, 40]).eof.mca(right.drop_isel(time=[10, 40]))
    assert_close(modes.singular_values, expected.singular_values)
    with pytest.raises(EofError, match="do not overlap"):
        left[:30].eof.mca(right[30:])


def test_dataset_forms_and_options_for_the_other_field(pair):
    left, right = pair
    both = xr.Dataset(
        {
            "t": left,
            "z": right.rename(lat="y", lon="x").assign_coords(y=("y", right.lat.values, {"units": "degrees_north"})),
        }
    )
    expected = left.eof.mca(right).singular_values
    for modes in (
        both.eof.mca("t", "z"),
        both.eof.mca("t", right),
        left.to_dataset().eof.mca(right.to_dataset()),
    ):
        assert_close(modes.singular_values, expected)
    north = left.eof.mca(right, other_options={"region": (0, 360, 0, 90)})
    assert_close(north.singular_values, left.eof.mca(right.sel(lat=slice(0, 90))).singular_values)


def test_permutation_test_holds_its_level_on_red_noise_and_finds_a_link():
    rng = np.random.default_rng(0)
    false = 0
    for _ in range(30):
        left, right = (on_grid(red_noise(rng, (60, 2, 4), 0.8)) for _ in range(2))
        false += bool(left.eof.mca(right, n_modes=1).permutation_test(left, right).significant[0])
    assert false <= 4
    for method in ("mca", "cca"):
        passed = np.zeros(2)
        for _ in range(8):
            link = 2 * red_noise(rng, (60, 1, 1), 0.5)
            left, right = (on_grid(red_noise(rng, (60, 2, 4), 0.5) + link) for _ in range(2))
            model = getattr(left.eof, method)(right, n_modes=2, n_pcs=3)
            passed += model.permutation_test(left, right, n_draws=39).significant.values
        assert passed[0] == 8
        assert passed[1] <= 2


def test_winters_with_no_timestamp_in_common(winter_sst, height):
    with quietly():
        modes = winter_sst.eof.mca(height, n_modes=3)
    np.testing.assert_allclose(modes.squared_covariance_fraction, [0.5559, 0.2985, 0.0580], atol=6e-5)
    assert "55.6%" in repr(modes)


def test_pcr_is_the_regression_on_the_leading_pcs(pair, tmp_path):
    left, right = pair
    design = np.c_[np.linalg.svd(weighted(left), full_matrices=False)[0][:, :12], np.ones(72)]
    for target in (right, right[:, :1, 2:5]):
        model = reloaded(left.eof.pcr(target, n_pcs=12), tmp_path)
        assert_close(cells(model.predict(left)), design @ np.linalg.lstsq(design, cells(target))[0], 1e-11)
        assert_close(model.right.project(target), model.right.pcs)
    shifted = left.eof.pcr(right, n_pcs=12, base_period=("1980", "1981"), other_options={"base_period": None})
    assert_close(cells(shifted.predict(left)), design @ np.linalg.lstsq(design, cells(right))[0], 1e-11)


def test_whitening_runs_from_mca_to_cca(pair, tmp_path):
    left, right = pair
    for whiten, method in ((0, "mca"), (1, "cca"), ((1, 0), "rda")):
        expected = getattr(left.eof, method)(right, n_pcs=5)
        assert_close(left.eof.mca(right, n_pcs=5, whiten=whiten).left.pcs, expected.left.pcs)
    modes = reloaded(left.eof.mca(right, n_modes=3, n_pcs=5, whiten=(0.25, 0.6)), tmp_path)
    assert modes.attrs["whiten"] == [0.25, 0.6]
    peer = xeofs.cross.CPCCA(3, alpha=(0.75, 0.4), n_pca_modes=5, use_coslat=True, solver="full").fit(
        left, right, "time"
    )
    for side, data, scores in zip((modes.left, modes.right), pair, peer.scores(), strict=True):
        assert (abs(xr.corr(side.pcs, scores, "time")) > 0.99999).all()
        assert_close(side.project(data), side.pcs)
    assert_close(modes.rotate().predict(left), modes.predict(left))


def test_predict_converts_units(pair):
    left, right = pair
    model = left.eof.pcr(right, n_pcs=3)
    with pytest.warns(EofNotice, match="Converted"):
        assert_close(model.predict((left - 273.15).assign_attrs(units="degC")), model.predict(left), 1e-12)
    with pytest.warns(EofNotice, match="Converted"):
        anomalies = (left - left.mean("time")).assign_attrs(units="degC")
        assert_close(model.predict(anomalies, mean=None), model.predict(left), 1e-12)


def test_a_forecast_is_dated_by_its_target(pair):
    left, right = pair[0], pair[1].assign_coords(time=pair[1].time + np.timedelta64(14, "D"))
    with quietly():
        model = left.eof.pcr(right, n_pcs=2, lag=1, season="SON", detrend=1, other_options={"season": "JFM"})
        forecast = model.predict(left)
    assert forecast.time.dt.strftime("%Y-%m-%d").values.tolist() == [f"{year}-02-15" for year in range(1981, 1987)]
    winters = right[right.time.dt.month <= 3].groupby("time.year").mean()[1:]
    assert_close(forecast[:-1].mean("time"), winters.mean("year"), 1e-12)


@pytest.mark.parametrize(
    "options",
    [{"lowpass": 4}, {"months": "NDJFMA", "deseason": True, "standardize": "month"}, {"regress_out": "index"}],
)
@pytest.mark.filterwarnings("ignore::eofkit.EofNotice")
def test_permutation_test_repeats_the_preprocessing(pair, options):
    left, right = pair
    options = {key: right.mean(["lat", "lon"]) if value == "index" else value for key, value in options.items()}
    test = left.eof.mca(right, n_modes=2, **options).permutation_test(left, right)
    prepared = [each.eof.anomalies(**options) for each in pair]
    expected = prepared[0].eof.mca(prepared[1], n_modes=2).permutation_test(*prepared)
    assert_close(test.threshold, expected.threshold)
    assert_close(test.p_value, expected.p_value)


def test_bad_input_raises_before_reading(pair):
    (left, reads), right = counting_reads(pair[0], -1), pair[1]
    for method, settings, message in (
        ("pcr", {"n_pcs": 80}, "n_pcs=80 is more than the rank"),
        ("pcr", {"n_pcs": 72}, "n_pcs=72 is more than the rank"),
        ("pcr", {"n_pcs": (3, 3)}, "one count or fraction"),
        ("pcr", {"lag": 72}, "lag=72 is longer than the record"),
        ("pcr", {"lag": -(10**7)}, "longer than the record"),
        ("cca", {"n_pcs": (50, 25)}, "correlations are 1"),
        ("cca", {"n_pcs": 3, "n_modes": 4}, "rank of the cross-covariance"),
        ("mca", {"whiten": 1.5}, "whiten=1.5"),
    ):
        with pytest.raises(EofError, match=message):
            getattr(left.eof, method)(right, **settings)
    assert not reads
