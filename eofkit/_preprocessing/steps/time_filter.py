"""``lowpass``, ``highpass`` and ``bandpass``: a Lanczos filter along each unbroken segment of time steps."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np

from eofkit._coordinates.time.periods import Duration, parse_duration, steps_in
from eofkit._coordinates.time.samples import EVEN, Samples
from eofkit._errors import EofError, Option, counted, muted, notice, warn
from eofkit._linalg.lanczos import BAND_FACTOR, SegmentFilter, half_width_for, lanczos_weights
from eofkit._preprocessing.blocks import Blocks
from eofkit._preprocessing.fitted import Preprocessing
from eofkit._preprocessing.options import Options, Setting
from eofkit._preprocessing.step import Loading, NoiseCells, OnNoise, Saving, Step
from eofkit._preprocessing.working import WorkingField
from eofkit._storage.store import Store


def _band(name: str, value: Any) -> tuple[Duration, Duration]:
    if not isinstance(value, list | tuple) or len(value) != 2:
        raise EofError(
            Option(name, value), " must be a short and a long period, as in ", Option(name, ("2D", "8D")), "."
        )
    return parse_duration(name, value[0]), parse_duration(name, value[1])


@dataclass(frozen=True, eq=False)
class TimeFilter(Step):
    """What the filter removed is lost, so there is nothing to invert."""

    name = "filter"
    mixes_times = is_linear = keeps_mean = True  # it moves the mean a little, which `Months` then takes out
    settings = (
        Setting(
            "lowpass", None, parse_duration, "int or str",
            'Keep periods longer than this, with a Lanczos filter: a number of time steps, or ``"13Y"``, ``"18M"``, '
            '``"10D"`` or ``"12h"``.',
            group="filter",
        ),
        Setting("highpass", None, parse_duration, "int or str", "Keep periods shorter than this.", group="filter"),
        Setting("bandpass", None, _band, "(short, long)", "Keep periods between these.", group="filter"),
    )  # fmt: skip

    option: Option
    step: float  # of the fitted record, in days where it has dates
    band_factor: float

    @classmethod
    def check(cls, options: Options) -> None:
        if options.lowpass and options.highpass:
            raise EofError(
                Option("lowpass"), " and ", Option("highpass"), " cannot be combined. A band-pass filter does both."
            )

    @classmethod
    def fit(cls, data: WorkingField) -> WorkingField:
        band_factor = data.options.values.get("band_factor", BAND_FACTOR)
        step = cls(data.options.set_for(cls)[0], data.samples.step, band_factor)
        function = step.on(data.samples, data.rows)
        data, _ = data.update(lambda strip: (function(strip), None))
        return data.with_step(step, filter_edge_steps=function.half_width)

    def on(self, samples: Samples, rows: np.ndarray) -> SegmentFilter:
        return time_filter(self.option, samples, rows, self.band_factor)

    def apply(self, blocks: Blocks) -> Blocks:
        if not self.is_asked(blocks.options):
            return blocks
        samples = blocks.samples
        if samples.n_steps < 2:
            raise EofError(
                self.option, " needs a record in time, not a single map. Pass ", Option("every_step", True), "."
            )
        counts_steps = any(not isinstance(cutoff, str) for cutoff in np.ravel(np.array(self.option.value, object)))
        if counts_steps and not np.isclose(samples.step, self.step, rtol=EVEN):
            raise EofError(
                self.option,
                " counts time steps, and the field's differ in length from the fitted ones. Resample it, or pass ",
                Option("every_step", True),
                ".",
            )
        self.on(samples, np.arange(samples.size))  # errors need not wait for a lazy field
        return blocks.through_store(partial(_filter_store, self, samples))

    def on_noise(self, data: WorkingField, cells: NoiseCells) -> OnNoise:
        function = self.on(data.samples, data.rows)
        return lambda draws: function(draws.reshape(len(draws), -1)).reshape(draws.shape)

    def on_index(self, data: WorkingField, values: np.ndarray) -> np.ndarray:
        with muted():
            return self.on(data.samples, data.rows)(values)

    def kernel(self, fitted: Preprocessing) -> np.ndarray:
        with muted():
            return self.on(fitted.record.steps, max(fitted.record.steps.segments(), key=len)).weights

    def describe(self, fitted: Preprocessing) -> list[str]:
        cutoffs = np.ravel(np.array(self.option.value, object))
        periods = " to ".join(each if isinstance(each, str) else f"{each:g} steps" for each in cutoffs)
        return [f"{self.option.name.replace('pass', '-pass')} filtered ({periods})"]

    def save(self, archive: Saving) -> None:
        archive.settings["filter"] = {"step": min(self.step, 1e300), "band_factor": self.band_factor}

    @classmethod
    def load(cls, archive: Loading) -> Self | None:
        fitted = archive.preprocessing
        if not cls.is_asked(fitted.options):
            return None
        step, band_factor = (float(archive.settings["filter"][name]) for name in ("step", "band_factor"))
        # Among the options, so that whatever fits the steps anew uses the saved filter too.
        archive.preprocessing = replace(fitted, options=fitted.options.changed(band_factor=band_factor))
        return cls(fitted.options.set_for(cls)[0], step, band_factor)


def time_filter(option: Option, samples: Samples, rows: np.ndarray, band_factor: float = BAND_FACTOR) -> SegmentFilter:
    """The filter for values on these rows of the samples. An option other than the three above is a low-pass."""
    cutoffs: Any = {"bandpass": option.value, "highpass": (None, option.value)}.get(option.name, (option.value, None))
    shortest, longest = (None if each is None else steps_in(option.name, each, samples) for each in cutoffs)
    periods = [each for each in (shortest, longest) if each is not None]
    if periods[0] < 2:
        raise EofError(option, f" is {periods[0]:.3g} time steps, and no period is shorter than 2. Give a longer one.")
    if shortest and longest and shortest >= longest:
        raise EofError(option, " must give the shorter period first.")
    segments = samples.even_segments(option, rows)
    least = min(segments, key=len)
    if round(periods[-1]) >= len(least):
        is_broken = len(segments) > samples.n_members
        start = samples.spell(int(rows[least[0]]))
        where = f"breaks or uneven steps leave a segment, from {start}, of only" if is_broken else "the record has only"
        raise EofError(
            option,
            f" is {periods[-1]:.4g} time steps, longer than the record supports: {where} {counted(len(least), 'step')}."
            " Give a shorter period, or a longer unbroken record.",
        )
    half_width = half_width_for(shortest, longest, band_factor)
    if half_width > round(periods[-1]) and 2 * half_width >= len(least):
        raise EofError(
            option,
            f" is so narrow a band that its filter spans {2 * half_width + 1:,} time steps, and the record has only"
            f" {len(least):,} without a break. Give a wider band, or a longer unbroken record.",
        )
    function = SegmentFilter(lanczos_weights(shortest, longest, half_width), segments)
    what = "the record" if len(segments) == 1 else f"each of the {len(segments):,} unbroken segments"
    report = warn if 2 * function.half_width >= max(map(len, segments)) else notice
    report(f"The first and last {counted(function.half_width, 'step')} of {what} depend on the filter's padding.")
    return function


def _filter_store(step: TimeFilter, samples: Samples, store: Store) -> None:
    """Empty samples break the record, as they did in the fit."""
    rows = np.flatnonzero(store.scan(lambda strip: ((~np.isnan(strip)).sum(axis=1), None))[0])
    if len(rows):
        found = step.on(samples, rows)
        function = SegmentFilter(found.weights, [rows[segment] for segment in found.segments])
        store.update(lambda strip: (function(strip), None, None))
