"""The error rates of the significance tests, on planted fields. Prints Markdown; takes about three minutes."""

import sys
import warnings
from typing import Any

import numpy as np
import scipy.signal
import xarray as xr

import eofkit

FIELDS = 100
N_TIME, N_CELLS = 100, 60


def red(rng: np.random.Generator, shape: tuple[int, ...], r: float) -> np.ndarray:
    """AR(1) series of unit variance."""
    innovations = rng.normal(size=shape)
    innovations[0] /= np.sqrt(1 - r**2)
    return scipy.signal.lfilter([np.sqrt(1 - r**2)], [1, -r], innovations, axis=0)


def planted(seed: int, strengths: list[float], r: float, n_time: int = N_TIME) -> tuple[xr.DataArray, np.ndarray]:
    rng = np.random.default_rng(seed)
    vectors = np.linalg.qr(rng.normal(size=(N_CELLS, len(strengths))))[0].T
    values = (red(rng, (n_time, len(strengths)), r) * strengths) @ vectors + red(rng, (n_time, N_CELLS), r)
    return monthly(values), vectors


def monthly(values: np.ndarray) -> xr.DataArray:
    time = (np.datetime64("1950-01") + np.arange(len(values))).astype("M8[s]")
    return xr.DataArray(values, {"time": time}, ("time", "cell")[: values.ndim])


def spelled(options: dict[str, Any]) -> str:
    return ", ".join(f"`{name}={value!r}`".replace("'", '"') for name, value in options.items())


def row(test: str, truth: str, measure: str, outcomes: list) -> None:
    print(f"| {test} | {truth} | {measure} | {np.mean(outcomes):.1%} |", flush=True)


def north() -> None:
    """The mean of the stated errors, over the standard deviation of the eigenvalue among the fields."""
    cases: list[tuple[str, float, dict[str, Any]]] = [
        ("fit", 0.8, {}),
        ("fit", 0.5, {"lowpass": "2Y"}),
        ("fit", 0.5, {"bandpass": ("2Y", "7Y")}),
        ("fit", 0.8, {"highpass": "1Y"}),
        ("fit", 0.5, {"lowpass": "2Y", "months": "DJF"}),
        ("hilbert", 0, {}),
        ("hilbert", 0.8, {}),
        ("extended", 0.5, {"lags": 12}),
    ]
    for method, r, options in cases:
        fit = {"n_modes": 1, "solver": "krylov", **options}
        fits = [getattr(planted(seed, [12], r, 600)[0].eof, method)(**fit) for seed in range(FIELDS)]
        ratio = np.mean([each.north().error for each in fits]) / np.std([each.eigenvalues for each in fits], ddof=1)
        truth = ", ".join(filter(None, [f"`{method}`, r = {r}, 600 steps", spelled(options)]))
        row("`north`", truth, "its error, against the spread", [ratio])


def rule_n() -> None:
    def rate(strengths: list[float], r: float, n_time: int = N_TIME, fit: Any = None, **options: Any) -> None:
        fields = (planted(seed, strengths, r, n_time)[0] for seed in range(FIELDS))
        fits = ((field.eof.fit(n_modes=len(strengths) + 1, **fit or {}), field) for field in fields)
        passed = np.array([int(modes.rule_n(field, n_draws=39, **options).significant.sum()) for modes, field in fits])
        truth = [f"{'three modes' if strengths else 'noise'}, r = {r}", f"{n_time} steps" * (n_time != N_TIME)]
        row(
            ", ".join(filter(None, ["`rule_n`", spelled(options)])),
            ", ".join(filter(None, [*truth, spelled(fit or {})])),
            "finds exactly three" if strengths else "passes a mode",
            passed == 3 if strengths else passed > 0,
        )

    rate([], 0)
    rate([], 0.8)
    rate([], 0.8, noise="white")
    rate([], 0.8, sequential=False)
    for fit in ({"lowpass": "2Y"}, {"highpass": "1Y"}, {"months": "DJF"}):
        rate([], 0.5, 240, fit)
    rate([12, 9, 6], 0)
    rate([12, 9, 6], 0.8)
    rate([12, 9, 6], 0.5, 240, {"lowpass": "1Y"})


def bootstrap() -> None:
    strengths = np.array([12, 6, 3.5])
    cases: list[tuple[float, int, dict[str, Any]]] = [
        (0, 100, {}),
        (0.8, 300, {}),
        (0.5, 600, {"lowpass": "1Y"}),
        (0.5, 600, {"months": "DJF"}),
    ]
    for r, n_time, options in cases:
        kept = monthly(red(np.random.default_rng(0), (n_time, 2000), r)).eof.anomalies(**options)
        truth = (strengths**2 + 1) * (float(kept.var("time", ddof=1).mean()) if "lowpass" in options else 1)
        values, maps = [], []
        for seed in range(FIELDS):
            field, vectors = planted(seed, list(strengths), r, n_time)
            modes = field.eof.fit(n_modes=3, **options)
            found = modes.bootstrap(field, n_draws=50)
            patterns = vectors * np.sqrt(truth)[:, None]
            patterns *= np.sign((patterns * modes.patterns.values).sum(axis=1, keepdims=True))
            values.append((found.eigenvalue_lower < truth) & (truth < found.eigenvalue_upper))
            maps.append((found.pattern_lower < patterns) & (patterns < found.pattern_upper))
        text = ", ".join(filter(None, [f"three modes, r = {r}, {n_time} steps", spelled(options)]))
        row("`bootstrap`", text, "95% interval holds the eigenvalue", values)
        row("`bootstrap`", "the same", "95% interval holds a cell of the pattern", maps)


def maps_of_an_index() -> None:
    """The field's cells share a mode, as real ones do. `share` is the part of their variance that the index sets."""

    def found(method: str, r: float, index_options: Any, options: Any, share: float = 0) -> list[xr.Dataset]:
        results = []
        for seed in range(FIELDS):
            index = monthly(red(np.random.default_rng(FIELDS + seed), (684,), r)).eof.anomalies(**index_options)
            field = planted(seed, [6], r, 684)[0]
            if share:
                field = field + np.sqrt(share / (1 - share)) * field.std() * index / index.std()
            results.append(getattr(field.eof, method)(index, **options))
        return results

    slow = {"lowpass": "13Y"}
    for method, r, index_options, options, text in (
        ("regress", 0, {}, {}, ""),
        ("regress", 0.8, {}, {}, ""),
        ("regress", 0.8, slow, {}, ", index low-passed at 13 years"),
        ("regress", 0.8, slow, slow, ", both low-passed"),
        ("composite", 0, {}, {"above": 1}, ", `above=1`"),
        ("composite", 0.9, {}, {"above": 1, "below": -1}, ", `above=1`, `below=-1`"),
    ):
        results, name = found(method, r, index_options, options), f"`{method}`"
        truth = f"unrelated, r = {r}, 684 steps{text}"
        row(name, truth, "a cell's p-value is under 0.05", [each.p_value < 0.05 for each in results])
        row(name, "the same", "a map has a significant cell", [each.significant.any() for each in results])
    for method, index_options, options, text in (
        ("regress", slow, slow, ", both low-passed"),
        ("composite", {}, {"above": 1}, ", `above=1`"),
    ):
        results = found(method, 0.8, index_options, options, 0.3)
        truth = f"the index sets 30% of the variance, r = 0.8{text}"
        row(f"`{method}`", truth, "a cell is significant", [each.significant for each in results])


def unrelated_pairs() -> None:
    links, frequencies = [], []
    for seed in range(FIELDS):
        first, second = planted(seed, [6], 0.8)[0], planted(FIELDS + seed, [], 0.8)[0]
        links.append(first.eof.mca(second, n_modes=1).permutation_test(first, second).significant)
        spectrum = planted(seed, [12], 0.8, 600)[0].eof.fit(n_modes=1).power_spectrum()
        frequencies.append(spectrum.power > spectrum.threshold)
    row("`permutation_test`", "unrelated, r = 0.8", "passes a mode", links)
    row("`power_spectrum`", "one mode, r = 0.8, 600 steps", "a frequency passes", frequencies)


if __name__ == "__main__":
    warnings.simplefilter("ignore", eofkit.EofNotice)
    print("| Test | Truth | Measure | Rate |\n|---|---|---|--:|")
    for part in (north, rule_n, bootstrap, maps_of_an_index, unrelated_pairs):
        if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
            part()
