"""Time `eofkit.complete` and scikit-surprise's SVD on planted ratings of the Netflix Prize's shape.

    python benchmarks/completion.py [--millions 1 10 100] [--surprise-millions 10]

Each contender runs in a process of its own, from a DataFrame in memory to a fitted model.
"""

import argparse
import importlib.util
import multiprocessing
import resource
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

SHAPE = (480_000, 17_800)
RANK = 10
NOISE = 0.8
TEST_ENTRIES = 100_000
ROWS_AT_ONCE = 10_000
COLUMNS = {"user": np.int32, "film": np.int32, "rating": np.float32}
# Told the planted rank. Step and penalty are the best of seven pairs tried at ten epochs on a smaller table.
SURPRISE = {"n_factors": RANK, "n_epochs": 10, "lr_all": 0.03, "reg_all": 0.05}


def plant(entries: int, folder: Path) -> None:
    """Save distinct pairs in random order, with log-normal counts and factors that weaken in turn."""
    rng = np.random.default_rng(0)
    total = entries + TEST_ENTRIES
    activity, popularity = rng.lognormal(0, 1, SHAPE[0]), rng.lognormal(0, 1.5, SHAPE[1])
    urn = np.repeat(np.arange(SHAPE[1]), rng.multinomial(10_000_000, popularity / popularity.sum()))
    left = rng.normal(size=(SHAPE[0], RANK)) * 0.4 * 0.85 ** np.arange(RANK)
    right = rng.normal(size=(SHAPE[1], RANK))
    user_offsets, film_offsets = (rng.normal(0, 0.4, size) for size in SHAPE)
    counts = rng.multinomial(total, activity / activity.sum()).clip(max=SHAPE[1] // 2)
    counts[np.argsort(counts)[: total - counts.sum()]] += 1
    table = np.empty(total, list(COLUMNS.items()))
    filled = 0
    for first in range(0, SHAPE[0], ROWS_AT_ONCE):
        wanted = counts[first : first + ROWS_AT_ONCE]
        pairs = np.empty(0, np.int64)
        while lacking := wanted.sum() - pairs.size:
            users = first + np.repeat(np.arange(wanted.size), rng.multinomial(lacking, wanted / wanted.sum()))
            drawn = np.sort(users * SHAPE[1] + rng.choice(urn, lacking))
            pairs = np.sort(np.r_[pairs, drawn], kind="stable")
            pairs = pairs[np.r_[True, pairs[1:] != pairs[:-1]]]
        users, films = np.divmod(pairs, SHAPE[1])
        part = table[filled : filled + pairs.size]
        part["user"], part["film"] = users, films
        taste = np.einsum("nk,nk->n", left.take(users, 0), right.take(films, 0))
        part["rating"] = 3.6 + user_offsets[users] + film_offsets[films] + taste + rng.normal(0, NOISE, users.size)
        filled += pairs.size
    order = rng.permutation(total)
    for name in COLUMNS:
        np.save(folder / f"{name}.npy", table[name][order])


def load(folder: Path) -> tuple[pd.DataFrame, pd.DataFrame]:
    table = pd.DataFrame({name: np.load(folder / f"{name}.npy") for name in COLUMNS}, copy=False)
    return table[TEST_ENTRIES:], table[:TEST_ENTRIES]


def run_eofkit(folder: Path) -> list[str]:
    from eofkit import complete

    train, test = load(folder)
    start, cpu_start = time.perf_counter(), time.process_time()
    fit = complete(train, row="user", column="film", value="rating", progress=False)
    seconds, cpu = time.perf_counter() - start, time.process_time() - cpu_start
    return cells(f"eofkit, defaults (chose rank {fit.attrs['rank']})", seconds, cpu, fit.predict(test), test)


def run_surprise(folder: Path) -> list[str]:
    import surprise

    train, test = load(folder)
    start, cpu_start = time.perf_counter(), time.process_time()
    reader = surprise.Reader(rating_scale=(train.rating.min(), train.rating.max()))
    trainset = surprise.Dataset.load_from_df(train, reader).build_full_trainset()
    loading = time.perf_counter() - start
    model = surprise.SVD(random_state=0, **SURPRISE).fit(trainset)
    seconds, cpu = time.perf_counter() - start, time.process_time() - cpu_start
    predicted = [model.predict(*pair).est for pair in zip(test.user, test.film, strict=True)]
    label = f"scikit-surprise SVD, {SURPRISE['n_epochs']} epochs ({loading:.0f} s to build its trainset)"
    return cells(label, seconds, cpu, np.array(predicted), test)


def cells(label: str, seconds: float, cpu: float, predicted: np.ndarray, test: pd.DataFrame) -> list[str]:
    rmse = np.sqrt(np.mean((predicted - test.rating.to_numpy()) ** 2))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return [label, f"{seconds:.1f}", f"{cpu:.1f}", f"{peak / 1e9:.2f}", f"{rmse:.4f}"]


def in_own_process(function: Callable[..., Any], *arguments: Any) -> Any:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--millions", type=float, nargs="+", default=[1, 10, 100], help="known entries")
    parser.add_argument(
        "--surprise-millions",
        type=float,
        nargs="*",
        default=[10],
        help="those at which scikit-surprise runs too",
    )
    options = parser.parse_args()
    if set(options.surprise_millions) & set(options.millions) and not importlib.util.find_spec("surprise"):
        parser.error("install scikit-surprise, or leave it out with an empty --surprise-millions")
    print("| Entries | Contender | Seconds | CPU seconds | Peak GB | Test RMSE |")
    print("|--:|---|--:|--:|--:|--:|", flush=True)
    for millions in options.millions:
        with tempfile.TemporaryDirectory() as name:
            in_own_process(plant, round(millions * 1e6), Path(name))
            for run in [run_eofkit, run_surprise] if millions in options.surprise_millions else [run_eofkit]:
                print(f"| {millions:g} million | {' | '.join(in_own_process(run, Path(name)))} |", flush=True)


if __name__ == "__main__":
    main()
