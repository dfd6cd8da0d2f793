"""Which file supplies each step of a joined record."""

import re
from itertools import pairwise

import numpy as np
import xarray as xr

from eofkit._coordinates.time.checks import ONE_FREQUENCY
from eofkit._coordinates.time.dates import PERIODS, Dates, holds_dates, period_of
from eofkit._coordinates.time.intervals import Intervals
from eofkit._errors import EofError, Option, counted, notice
from eofkit._io.datasets import kind_of, open_raw
from eofkit._io.remote.urls import InputPath

# The global attributes in which CMIP's and CORDEX's files name their experiment.
_EXPERIMENT_ATTRS = ("experiment_id", "driving_experiment_id", "driving_experiment_name", "experiment")


def kept_steps(times: xr.Variable, owners: np.ndarray, paths: list[InputPath], overlap: str, name: str) -> np.ndarray:
    """The positions of the steps to keep, in time order. `owners` has the number of each step's file."""
    dates = Dates.of(times.values) if holds_dates(times) else None
    clock = dates.ordinal if dates else times.values
    by_file = np.lexsort((clock, owners))
    starts = np.flatnonzero(np.diff(owners, prepend=-1))
    earliest, latest = clock[by_file[starts]], clock[by_file[[*(starts[1:] - 1), -1]]]
    repeats = (clock[by_file][1:] == clock[by_file][:-1]) & (np.diff(owners) == 0)
    if repeats.any() and overlap == "raise":
        raise EofError(
            f"{paths[owners[repeats.argmax()]]} repeats times, so it cannot be joined. Fix its {name!r} coordinate, or"
            " keep one of each with ",
            Option("overlap", "first"),
            ".",
        )

    files = np.argsort(earliest, kind="stable")
    rank = np.argsort(files)[owners]
    order = np.lexsort((rank, clock))
    is_repeat = clock[order][1:] == clock[order][:-1]
    if dates:
        step = _step(np.split(clock[by_file], starts[1:]), paths)
        # Producers date a mean by its start, its middle or its end, and a record's files need not agree.
        if resolution := period_of(step):
            # Within a file, two steps a whole month apart in one month are a wrong calendar.
            is_close = (np.diff(clock[order]) < PERIODS[resolution][0]) & (overlap != "raise")
            is_repeat |= Intervals(dates.take(order)).repeats(resolution) & ((np.diff(owners[order]) != 0) | is_close)
            if np.bincount(np.cumsum(~is_repeat), is_repeat & (np.diff(clock[order]) > 0)).max(initial=0) > 2:
                raise EofError(f"The record mixes frequencies: {_frequency(step)}, and shorter ones.", *ONE_FREQUENCY)

    if overlap == "raise":
        clashes = [(owners[order[at]], owners[order[at + 1]], order[at + 1]) for at in np.flatnonzero(is_repeat)[:1]]
        clashes += [(a, b, by_file[starts[b]]) for a, b in pairwise(files) if earliest[b] <= latest[a]][:1]
        if clashes:
            one, other, step = clashes[0]
            raise EofError(
                f"{paths[min(one, other)]} and {paths[max(one, other)]} overlap or repeat times, from"
                f" {_spelt(times.values[step])}. To take each repeated step from the earlier or the later file, pass ",
                Option("overlap", "first"),
                " or ",
                Option("overlap", "last"),
                ". If they are different runs, analyse each on its own with `eofkit batch`.",
            )
        return order
    if not is_repeat.any():
        return order

    place = np.empty(len(order), int)  # of each step among the distinct ones
    place[order] = np.cumsum([0, *~is_repeat])
    spans = np.c_[np.minimum.reduceat(place, starts), np.maximum.reduceat(place, starts)]
    experiments = _experiments(paths, files)
    run = (_continued_runs(paths, files, spans) if experiments is None else experiments)[owners]
    sign = 1 if overlap == "first" else -1
    preferred = np.lexsort((sign * np.arange(len(place)), sign * rank, sign * run, place))
    kept = preferred[np.diff(place[preferred], prepend=-1) > 0]
    if experiments is not None:  # the record passes from one to the next once, and never back
        reached = np.maximum.accumulate(run[kept]) if sign < 0 else np.minimum.accumulate(run[kept][::-1])[::-1]
        kept = kept[run[kept] == reached]
    notice(
        f"{counted(len(order) - len(kept), 'repeated step')} dropped, from"
        f" {_spelt(times.values[order[is_repeat.argmax()]])}: where files overlap, the"
        f" {'earlier' if overlap == 'first' else 'later'} run is used."
    )
    return kept


def _experiments(paths: list[InputPath], files: np.ndarray) -> np.ndarray | None:
    """Each file's experiment, numbered in the order of their starts, if all name theirs and there are several."""
    numbers: dict[str, int] = {}
    found = np.empty(len(paths), int)
    for file in files:
        if len(paths) == 1 or kind_of(paths[file]) == "grib":
            return None
        raw = open_raw(paths[file], None, or_root=True)
        raw.close()
        names = [str(raw.dataset.attrs[key]) for key in _EXPERIMENT_ATTRS if key in raw.dataset.attrs]
        if not names:
            return None
        found[file] = numbers.setdefault(names[0], len(numbers))
    return found if len(numbers) > 1 else None


def _continued_runs(paths: list[InputPath], files: np.ndarray, spans: np.ndarray) -> np.ndarray:
    """Each file's run, numbered in the order of their starts: a file that begins where another ends continues it."""
    patterns, lengths = [re.sub(r"\d+", "0", str(path)) for path in paths], spans[:, 1] - spans[:, 0]

    def continues(file: int, last: int) -> bool:
        # In a series of like files that each overlap the next, such as forecasts, a later one meets an end by chance.
        return 0 <= spans[file, 0] - spans[last, 1] <= 1 and not any(
            patterns[other] == patterns[file] == patterns[last]
            and spans[last, 0] < spans[other, 0] < spans[file, 0]
            and abs(lengths[other] - lengths[last]) <= 0.15 * lengths[last]
            for other in range(last + 1, file)
        )

    def resemblance(file: int, last: int) -> tuple[bool, int]:
        own, theirs = (re.findall(r"\d+", str(paths[each])) for each in (file, last))
        return patterns[file] == patterns[last], sum(map(str.__eq__, own, theirs))

    def has_better_sequel(last: int, file: int) -> bool:
        """Whether another file continues it too, and is named more like it."""
        rivals = np.flatnonzero(np.abs(spans[:, 0] - spans[file, 0]) <= 1).tolist()
        return any(
            resemblance(other, last) > resemblance(file, last) and continues(other, last)
            for other in rivals
            if other != last
        )

    runs = np.empty(len(paths), int)
    ends: dict[int, int] = {}  # the last file so far of each run that may still go on
    for number, file in enumerate(files):
        ends = {run: last for run, last in ends.items() if spans[last, 1] + 1 >= spans[file, 0]}
        runs[file] = next(
            (run for run, last in ends.items() if continues(file, last) and not has_better_sequel(last, file)), number
        )
        ends[int(runs[file])] = file
    return runs


def _spelt(time: object) -> str:
    return re.sub(r"([T ]00:00:00)?(\.0+)?$", "", str(time))


def _step(clocks: list[np.ndarray], paths: list[InputPath]) -> float:
    """The record's step in days, by the files whose own steps are mostly even. These must agree."""
    steps = {}
    for clock, path in zip(clocks, paths, strict=True):
        if len(spacing := np.diff(np.unique(clock))) > 1 and np.mean(spacing < 1.15 * spacing.min()) > 0.5:
            steps[path] = float(spacing.min())
    if not steps:
        spacing = np.diff(np.unique(np.concatenate(clocks)))
        # The upper median, since repeats under two timestamps make short steps.
        return float(np.quantile(spacing, 0.5, method="higher")) if len(spacing) else 0
    if max(steps.values()) < 1.4 * min(steps.values()):
        return max(steps.values())
    shortest, longest = (extreme(steps, key=steps.__getitem__) for extreme in (min, max))
    raise EofError(
        f"The files have different frequencies: {longest} has {_frequency(steps[longest])} and {shortest} has"
        f" {_frequency(steps[shortest])}.",
        *ONE_FREQUENCY,
    )


def _frequency(days: float) -> str:
    if period_of(days) in ("monthly", "yearly"):
        return f"{period_of(days)} steps"
    return f"{days:.3g}-day steps" if days >= 1 else f"{24 * days:.3g}-hour steps"
