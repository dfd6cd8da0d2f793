"""Which of a mean's cells have values in which calendar months, as run-length text that a result can keep.

The text is the JSON of `[edges, rows]`, where each row is `[edges, months]` and `months` has a bit for each month.
Distances between edges are in proportion to area, and an axis without cells has null for its edges.
A mean without values has no text, and `|` separates members.
"""

import json
from collections.abc import Sequence
from functools import cache
from itertools import product
from typing import Any

import numpy as np


def encoded(months: np.ndarray, edges: Sequence[np.ndarray | None]) -> np.ndarray:
    """`months` ends with the rows and columns, and `edges` has their low and high edges, or None for a single one."""
    lines = []
    for axis, line in enumerate(edges, -2):
        if line is None:
            lines.append(np.array([None, None]))
            continue
        low, high = line[:, rising := np.lexsort(line[::-1])]
        holes = np.flatnonzero(low[1:] > high[:-1] + 1e-6) + 1  # they count as cells without values
        months = np.insert(months.take(rising, axis), holes, 0, axis)
        lines.append(np.insert(np.append(low, high[-1]), holes, high[holes - 1]).round(6))
    down, across = lines

    def runs(row: np.ndarray) -> list[list[float]]:
        first = np.flatnonzero(np.diff(row, prepend=-1))
        return [across[np.append(first, -1)].tolist(), row[first].tolist()]

    maps = months.reshape(-1, len(down) - 1, len(across) - 1)
    texts = [json.dumps([down.tolist(), [runs(row) for row in rows]]) if rows.any() else "" for rows in maps]
    return np.array(texts, object).reshape(months.shape[:-2])


def joined(texts: np.ndarray) -> str:
    """The coverage of several members."""
    members = "|".join(np.ravel(texts)).split("|")
    distinct = set(members) - {""}
    return "|".join(members if len(distinct) > 1 else distinct)


def unlike_areas(new: np.ndarray, fitted: np.ndarray, month_shares: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For the worst member: the share of the unmasked area that only one of the two has, and that lacks whole months.

    The second is a root mean square over the new record, of which each calendar month has its share.
    """

    @cache
    def worst(*texts: str) -> np.ndarray:
        own, others = (text.split("|") for text in texts)
        pairs = set(zip(own, others, strict=True) if len(own) == len(others) else product(own, others))
        unlike = [_unlike_areas(pair, month_shares) for pair in pairs if all(pair) and pair[0] != pair[1]]
        return np.max([(0, 0), *unlike], axis=0)

    both = np.broadcast(new, fitted)
    found = np.reshape([worst(*texts) for texts in both], (*both.shape, 2))
    return found[..., 0], found[..., 1]


def _unlike_areas(texts: Sequence[str], month_shares: np.ndarray) -> tuple[float, float]:
    maps = [json.loads(text) for text in texts]
    down = _merged([edges for edges, _ in maps])
    across = _merged([edges for _, rows in maps for edges, _ in rows])
    new, fitted = (_at(down, edges, [_at(across, *row) for row in rows]) for edges, rows in maps)
    areas = np.outer(np.diff(down), np.diff(across))
    areas = areas / areas[(new | fitted) > 0].sum()
    record, fitted_record = (np.bitwise_or.reduce(each, axis=None) for each in (new, fitted))
    gaps, fitted_gaps = record & ~new, fitted_record & ~fitted
    # A cell's mean over the record's other months fills its gap, so like gaps cancel only in records of like months.
    unlike = gaps ^ fitted_gaps if record == fitted_record else (gaps | fitted_gaps) & record
    in_both = (new > 0) & (fitted > 0)
    by_month = np.array([areas[in_both] @ (unlike[in_both] >> month & 1) for month in range(12)])
    return areas[(new > 0) != (fitted > 0)].sum(), np.sqrt(month_shares @ by_month**2)


def _merged(lines: list[list[float | None]]) -> np.ndarray:
    return np.unique([edge for edges in lines for edge in edges if edge is not None] or [0, 1])


def _at(finer: np.ndarray, edges: list[float], runs: list[Any]) -> np.ndarray:
    """The runs between finer edges. The outer ones reach as far as those do."""
    return np.array(runs)[np.searchsorted(edges[1:-1], finer[1:])]
