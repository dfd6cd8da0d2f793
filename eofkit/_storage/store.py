"""The matrix that every analysis runs on: column strips, each holding all rows of some columns.

Algorithms never index the matrix. They hand a function to `scan` or `update`, which runs it on each strip
wherever that strip lives, and only small results come back.
"""

import uuid
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any, Self

import dask.array as da
import numpy as np
from dask import delayed

# function(strip, *its slices of the per-column arrays) -> (summand, piece); either may be None.
Scan = Callable[..., tuple[Any, Any]]
# The same, but it first returns the strip's replacement, which must take no more bytes.
Update = Callable[..., tuple[np.ndarray, Any, Any]]


def add(total: Any, summand: Any, *, in_place: bool = False) -> Any:
    """Sum arrays, numbers or tuples of them; None is nothing."""
    if total is None or summand is None:
        return summand if total is None else total
    if isinstance(total, tuple):
        return tuple(add(*pair) for pair in zip(total, summand, strict=True))
    if in_place and isinstance(total, np.ndarray) and (total.shape, total.dtype) == (summand.shape, summand.dtype):
        return np.add(total, summand, out=total)
    return total + summand


class Store(ABC):
    """Functions must be picklable. They neither change their strip, which may be the user's, nor keep a view of it."""

    place: str

    def __init__(self, n_rows: int, widths: Sequence[int], dtype: np.dtype, budget: int) -> None:
        self.n_rows = n_rows
        self.widths = list(widths)
        self.dtype = dtype
        self.budget = budget
        self.reserved = 0  # the part of the budget that this store and its planned copies hold in memory
        self.source_columns: np.ndarray | slice = slice(None)  # those of its tables that it was filled with

    @property
    def shape(self) -> tuple[int, int]:
        return self.n_rows, sum(self.widths)

    @property
    def nbytes(self) -> int:
        return self.n_rows * sum(self.widths) * self.dtype.itemsize

    @property
    def workspace(self) -> int:
        """What is left of the budget for the work on the strips."""
        return self.budget - self.reserved

    @abstractmethod
    def scan(self, function: Scan, *per_column: np.ndarray) -> tuple[Any, list[Any]]:
        """Return the sum of the summands, and the pieces in column order. Empty strips are passed over.

        The per-column arrays have the columns on their first axis.
        """

    @abstractmethod
    def update(self, function: Update, *per_column: np.ndarray) -> tuple[Any, list[Any]]:
        """Like `scan`, and replace each strip. Columns may be dropped, and rows if all strips agree."""

    @abstractmethod
    def copy(self) -> "Store":
        """A store with the same strips, which can be updated on its own. No strip is copied until then."""

    def read_rows(self, rows: slice) -> np.ndarray:
        """All columns of some rows."""
        return np.hstack(self.scan(lambda strip: (None, strip[rows].copy()))[1])

    def lazy(self, rows_per_block: int) -> da.Array:
        """The matrix as a dask array of whole rows, which keeps the store alive."""
        return lazy_rows(
            delayed(self, name=f"store-{uuid.uuid4().hex}", traverse=False),
            self.shape,
            self.dtype,
            rows_per_block,
        )

    def close(self) -> None:
        self.widths = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __dask_tokenize__(self) -> str:
        # Without this dask would name a store by pickling it, which reads it all.
        return uuid.uuid4().hex

    def _twin(self) -> Self:
        """A shallow copy with widths of its own."""
        twin = object.__new__(type(self))
        vars(twin).update(vars(self), widths=list(self.widths))
        return twin

    def _jobs(self, per_column: Sequence[np.ndarray]) -> list[tuple[int, list[np.ndarray]]]:
        edges = np.cumsum([0, *self.widths])
        return [
            (index, [values[start:stop] for values in per_column])
            for index, (start, stop) in enumerate(pairwise(edges))
            if stop > start
        ]


def lazy_rows(source: Any, shape: tuple[int, int], dtype: np.dtype, rows_per_block: int) -> da.Array:
    """A dask array over the `read_rows` of a delayed object."""
    blocks = []
    for start in range(0, shape[0], rows_per_block):
        stop = min(start + rows_per_block, shape[0])
        blocks.append(da.from_delayed(source.read_rows(slice(start, stop)), (stop - start, shape[1]), dtype))
    return da.concatenate(blocks)
