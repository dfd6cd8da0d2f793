"""The error rates of the significance tests, on planted fields. Prints Markdown; takes a few minutes."""

import numpy as np
import scipy.signal
import xarray as xr

import eofkit  # noqa: F401

FIELDS = 200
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
    return xr.DataArray(values, dims=("time", "cell")), vectors


def row(test: str, truth: str, measure: str, outcomes: list) -> None:
    print(f"| {test} | {truth} | {measure} | {np.mean(outcomes):.1%} |", flush=True)


def rule_n() -> None:
    def passed(strengths: list[float], r: float, noise: str = "red") -> np.ndarray:
        fields = (planted(seed, strengths, r)[0] for seed in range(FIELDS))
        return np.array(
            [int(field.eof.fit(n_modes=5).rule_n(field, noise=noise).significant.sum()) for field in fields]
        )

    for r in (0, 0.8):
        row("`rule_n`", f"noise, r = {r}", "passes a mode", passed([], r) > 0)
    row('`rule_n(noise="white")`', "noise, r = 0.8", "passes a mode", passed([], 0.8, "white") > 0)
    for r in (0, 0.8):
        row("`rule_n`", f"three modes, r = {r}", "finds exactly three", passed([12, 9, 6], r) == 3)


def bootstrap() -> None:
    strengths = np.array([12, 6, 3.5])
    truth = strengths**2 + 1
    for r, n_time in ((0, 100), (0.5, 200), (0.8, 300)):
        values, maps = [], []
        for seed in range(FIELDS):
            field, vectors = planted(seed, list(strengths), r, n_time)
            modes = field.eof.fit(n_modes=3)
            found = modes.bootstrap(field)
            patterns = vectors * np.sqrt(truth)[:, None]
            patterns *= np.sign((patterns * modes.patterns.values).sum(axis=1, keepdims=True))
            values.append((found.eigenvalue_lower < truth) & (truth < found.eigenvalue_upper))
            maps.append((found.pattern_lower < patterns) & (patterns < found.pattern_upper))
        row(
            "`bootstrap`",
            f"three modes, r = {r}, {n_time} steps",
            "95% interval holds the eigenvalue",
            values,
        )
        row("`bootstrap`", "the same", "95% interval holds a cell of the pattern", maps)


def unrelated_pairs() -> None:
    cells, maps, links = [], [], []
    for seed in range(FIELDS):
        first, second = planted(seed, [6], 0.8)[0], planted(FIELDS + seed, [], 0.8)[0]
        found = first.eof.fit(n_modes=1).regress(second)
        cells.append(found.p_value < 0.05)
        maps.append(found.significant.any())
        links.append(first.eof.mca(second, n_modes=1).permutation_test(first, second).significant)
    row("`regress`", "unrelated, r = 0.8", "a cell's p-value is under 0.05", cells)
    row("`regress`", "the same", "a map has a significant cell", maps)
    row("`permutation_test`", "the same", "passes a mode", links)


if __name__ == "__main__":
    print("| Test | Truth | How often it... | Rate |\n|---|---|---|--:|")
    rule_n()
    bootstrap()
    unrelated_pairs()
