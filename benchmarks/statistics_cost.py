"""What the statistics cost, in fits of the same field and without their random draws. Prints Markdown."""

import time
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any
from unittest import mock

import numpy as np
import xarray as xr

import eofkit
from eofkit._statistics.noise.red_noise import Noise

SHAPES = ((600, 90, 180), (5000, 40, 60))
ROUNDS = 5
KINDS: dict[str, dict[str, Any]] = {
    "fit": {},
    "hilbert": {},
    "extended": {"lags": 12},
    "lfca": {"cutoff": 60, "n_pcs": 20},
    "persistent": {"n_pcs": 20},
    "forced": {"n_pcs": 20},
}


def planted(shape: tuple[int, int, int]) -> xr.DataArray:
    """Thirty modes of falling strength over white noise."""
    rng, n_cells = np.random.default_rng(0), shape[1] * shape[2]
    modes = (3 * 0.8 ** np.arange(30) * rng.normal(size=(shape[0], 30))) @ rng.normal(size=(30, n_cells))
    values = (modes + rng.normal(size=modes.shape)).astype("f4").reshape(shape)
    dates = xr.date_range("1900", periods=shape[0], freq="MS" if shape[0] < 1000 else "D")
    return xr.DataArray(
        values, {"time": dates, "lat": np.linspace(-80, 80, shape[1]), "lon": 2.0 * np.arange(shape[2])}
    )


def seconds(work: Callable[[], Any]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def ratio(fit: Callable[[], Any], work: Callable[..., Any], draws: tuple[int, ...] = ()) -> float:
    """Of the medians of interleaved rounds. The time without draws is extrapolated from some, and twice as many."""
    jobs = [fit, *(partial(work, n_draws=count) for count in draws)] if draws else [fit, work]
    times = np.median([[seconds(job) for job in jobs] for _ in range(ROUNDS)], axis=0)
    return float((2 * times[1] - times[2] if draws else times[1]) / times[0])


def noise_test(field: xr.DataArray, kind: str, options: dict[str, Any]) -> float:
    """One round, in fits of that kind of mode. One draw is made and not counted, and stands for noise that wins."""
    if kind == "forced":
        parts = np.split(field.values, 4)
        field = xr.concat([field[: len(part)].copy(data=part) for part in parts], "member")
    fit, measured, drawing = partial(getattr(field.eof, kind), **options), Noise.measured, []

    def one_draw(noise: Noise, draw: Any, statistic: Any, n_draws: int, seed: Any) -> np.ndarray:
        start = time.perf_counter()
        shape = measured(noise, draw, statistic, 1, seed).shape[1:]
        drawing.append(time.perf_counter() - start)
        return np.random.default_rng(0).uniform(300, 310, (n_draws, *shape))

    test, times = partial(fit().rule_n, field, n_draws=19), []
    with mock.patch.object(Noise, "measured", one_draw):
        for _ in range(3):
            drawing.clear()
            times.append((seconds(test) - sum(drawing)) / seconds(fit))
    return float(np.median(times))


def costs(field: xr.DataArray) -> dict[str, float]:
    fit, rng = field.eof.fit, np.random.default_rng(1)
    indices = [xr.DataArray(rng.normal(size=len(field)), {"time": field.time}, name=name) for name in "abc"]
    return {
        "`trend`": ratio(fit, field.eof.trend),
        "`regress`, three indices": ratio(fit, partial(field.eof.regress, indices)),
        "`stability`, 21 windows": ratio(fit, partial(fit().stability, field, len(field) // 3), (19, 38)),
    } | {f"`rule_n`, `{kind}`": noise_test(field, kind, options) for kind, options in KINDS.items()}


if __name__ == "__main__":
    warnings.simplefilter("ignore", eofkit.EofWarning)
    columns = [costs(planted(shape)) for shape in SHAPES]
    print("| Method | " + " | ".join(" x ".join(map(str, shape)) for shape in SHAPES) + " |\n|---|--:|--:|")
    for name in columns[0]:
        print(f"| {name} | " + " | ".join(f"{each[name]:.1f}" for each in columns) + " |")
