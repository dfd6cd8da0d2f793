"""A step that is added as the architecture page says works everywhere, with no other code knowing it.

The step here is not linear, and declares nothing but its option. NumPy, and fits made anew, give the right answers.
"""

import pickle
from dataclasses import dataclass

import numpy as np
import pytest
import xarray as xr
from planted import assert_close, counting_reads, field, on_grid, reloaded

from eofkit._preprocessing.options import Setting
from eofkit._preprocessing.step import Step
from eofkit._preprocessing.steps import STEPS
from eofkit._preprocessing.steps.time_filter import TimeFilter

pytestmark = pytest.mark.filterwarnings("ignore::eofkit.EofNotice")


@dataclass(frozen=True, eq=False)
class Stretch(Step):
    """Large anomalies grow: each becomes ``size * sinh(anomaly / size)``, where a cell's size is fitted."""

    name, by_cell = "stretch", ("size",)
    settings = (Setting("stretch", None, lambda _, value: float(value), "float", "The size, in standard deviations."),)

    size: np.ndarray

    @classmethod
    def fit(cls, data):
        def stretch(strip, width=data.options.stretch):
            size = width * np.nanstd(strip, axis=0)
            return size * np.sinh(strip / size), size

        data, size = data.update(stretch)
        return data.with_step(cls(size))

    def apply(self, blocks):
        return blocks.map(lambda block, rows: self.size * np.sinh(block / self.size))

    def invert(self, blocks):
        return blocks.map(lambda block, rows: self.size * np.arcsinh(block / self.size))


@pytest.fixture(autouse=True)
def registered():
    STEPS.insert(STEPS.index(TimeFilter), Stretch)
    yield
    STEPS.remove(Stretch)


DATA, OTHER = field((60, 4, 6)), field((60, 3, 5), seed=1, name="z", land=0)
OTHER = (OTHER + DATA.mean(["lat", "lon"]).values[:, None, None]).rename("z")
OPTIONS = {"deseason": True, "stretch": 1.5}


def stretched(data, like=None, width=1.5):
    """By xarray, with the annual cycle and the sizes of `like`."""
    like = data if like is None else like
    cycle = like.groupby("time.month").mean()
    size = width * (like.groupby("time.month") - cycle).std("time")
    return (np.sinh((data.groupby("time.month") - cycle) / size) * size).drop_vars("month")


def test_fit_project_and_reconstruct():
    modes, plain = DATA[:48].eof.fit(n_modes=3, **OPTIONS), stretched(DATA[:48]).eof.fit(n_modes=3)
    assert_close(modes.patterns, plain.patterns)
    assert_close(modes.eigenvalues, plain.eigenvalues)
    offset = modes.pcs - plain.pcs  # the PCs keep the mean that the step leaves, as they do with a base period
    assert_close(modes.project(DATA[48:]) - offset[0].values, plain.project(stretched(DATA[48:], DATA[:48])))
    assert_close(modes.project(DATA[:48] + 3, mean="own"), modes.pcs)
    assert_close(modes.project(DATA[:48].eof.anomalies(**OPTIONS), mean=None), modes.pcs)
    assert "stretch=1.5" in repr(modes)


def test_the_step_gives_back_the_rank_that_the_annual_cycle_took():
    data = field((36, 8, 12), land=0)
    assert data.eof.fit(variance=1, deseason=True).eigenvalues.size == 24
    assert data.eof.fit(variance=1, **OPTIONS).eigenvalues.size == 35


def test_regress_gives_the_other_field_the_step_too():
    modes = DATA.eof.fit(n_modes=2, **OPTIONS)
    expected = xr.cov(modes.pcs, stretched(OTHER), "time")
    assert_close(modes.regress(OTHER).slope, expected)


def test_open_gaps_pass_through_the_step():
    gappy = OTHER.where(np.random.default_rng(0).random(OTHER.shape) > 0.03)
    assert_close(gappy.eof.anomalies(**OPTIONS), stretched(gappy))


def test_saving_and_pickling(tmp_path):
    modes = DATA[:48].eof.fit(n_modes=3, **OPTIONS)
    for again in (reloaded(modes, tmp_path), pickle.loads(pickle.dumps(modes))):
        assert_close(again.project(DATA[48:]), modes.project(DATA[48:]))
        assert_close(again.reconstruct(), modes.reconstruct())
        assert again.attrs["stretch"] == 1.5


def test_rule_n_takes_its_noise_through_the_step(monkeypatch):
    data = on_grid(50 * np.random.default_rng(0).normal(size=(60, 4, 6)))
    modes, fit, sizes = data.eof.fit(n_modes=1, stretch=0.4), Stretch.fit, []

    def noting(data):
        sizes.append(np.sqrt(data.columns.energy.mean() / 60))
        return fit(data)

    monkeypatch.setattr(Stretch, "fit", staticmethod(noting))
    assert not modes.rule_n(data, noise="white", n_draws=39).significant.any()
    assert sizes == pytest.approx([50] * 40, rel=0.1)  # the field and each draw, at their size before the step


@pytest.mark.parametrize(
    ("method", "options"),
    [
        ("pcr", {"n_pcs": 3}),
        ("cca", {"n_pcs": 4, "n_modes": 2, "months": "MAMJJA", "standardize": True}),
        ("mca", {"n_modes": 2, "remove_spatial_mean": True}),
    ],
)
@pytest.mark.filterwarnings("ignore:The second field's spatial mean")
def test_coupled_hindcasts_are_those_of_a_fit_without_their_samples(method, options):
    options, (lazy, reads) = options | OPTIONS, counting_reads(DATA, (25, 4, 6))
    found = getattr(DATA.eof, method)(OTHER, **options).cross_validate(lazy, OTHER, folds=5, buffer=0)
    held = slice(26, 32) if "months" in options else slice(24, 36)
    rest = [each.drop_isel(time=range(60)[held]) for each in (DATA, OTHER)]
    expected = getattr(rest[0].eof, method)(rest[1], **options).predict(DATA[held])
    assert_close(found.hindcast.sel(time=expected.time), expected)
    assert_close(found.rmse, np.sqrt(((found.hindcast - found.observed) ** 2).mean("time")))
    if "remove_spatial_mean" not in options:
        assert_close(found.observed, OTHER.sel(time=found.time))
    assert set(reads.values()) == {1}


@pytest.mark.parametrize("options", [{"detrend": 1}, {"remove_spatial_mean": True}, {"months": "NDJFM", "lag": 1}])
def test_refitting_gives_the_scores_of_the_operators(options):
    """So wide a stretch changes nothing, but it still forces a refit."""
    quick, slow = (
        DATA.eof.pcr(OTHER, n_pcs=3, deseason=True, stretch=width, **options).cross_validate(DATA, OTHER, 6, 1)
        for width in (None, 1e5)
    )
    for name in quick:
        assert_close(slow[name], quick[name], 1e-7)


@pytest.mark.filterwarnings("ignore::eofkit.EofWarning")
def test_lim_hindcasts_are_those_of_a_fit_without_their_samples():
    found = DATA.eof.lim(n_pcs=2, **OPTIONS).cross_validate(DATA, [1], folds=5)
    rest = DATA.drop_isel(time=range(24, 36))
    model = rest.eof.lim(n_pcs=2, **OPTIONS)
    expected = model.forecast(DATA[24:35], [1], anomalies=True)
    size = 1.5 * rest.eof.anomalies(deseason=True).std("time")
    assert_close(found.hindcast[24:35], np.sinh(expected / size) * size)
    assert_close(found.observed[24:35, 0], stretched(DATA[25:36], rest).values)
