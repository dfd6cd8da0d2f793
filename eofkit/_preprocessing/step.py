"""What a step of preprocessing declares and does, so that fitting, replaying and validating need no list of steps.

A step needs a `name`, its `settings`, `fit` and `apply`. Every other default is safe, though it may be slow: whatever
lacks a quick way fits the step anew, to each fold of a cross-validation and to each field of noise.
"""

from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Protocol, Self

import numpy as np
import xarray as xr

from eofkit._checks import Box
from eofkit._coordinates.layout import Layout
from eofkit._coordinates.quantity import Quantity
from eofkit._coordinates.time.samples import Samples
from eofkit._errors import muted
from eofkit._preprocessing.blocks import Blocks
from eofkit._preprocessing.options import Options, Setting
from eofkit._preprocessing.working import WorkingField

if TYPE_CHECKING:
    from eofkit._preprocessing.fitted import FittedVariable, Preprocessing

NO_AXES = Layout((), (), {})
# Treats fields of random noise, as (row, draw, cell), as the step treated the data. It may work in place.
OnNoise = Callable[[np.ndarray], np.ndarray]


class NoiseCells(NamedTuple):
    """The cells that noise stands for. It has unit variance, where the data had the standard deviation `size`."""

    cells: np.ndarray  # among the model's
    columns: np.ndarray  # in the store
    size: np.ndarray


class Regression(NamedTuple):
    """An operator on the rows: every cell loses its least-squares fit of some series. Arrays have a row a sample."""

    basis: np.ndarray
    fitted_to: np.ndarray  # a mask
    zero_mean_in: np.ndarray | None = None  # a mask; if given, the fit has an intercept, which stays in the data
    analysed_only: bool = False  # it is fitted to none of the samples that are read but not analysed
    is_climatology: bool = False  # it is part of the mean, annual cycle and trend


class Scaling(NamedTuple):
    """An operator on the rows, after all others: every cell is divided by a standard deviation."""

    classes: np.ndarray | None  # samples of one class share the cell's own; with None, each variable has just one


class Fitted(NamedTuple):
    """What a new field is to be brought to as it is read."""

    samples: Samples
    quantity: Quantity


class Treatment(NamedTuple):
    """What will be done to a new field after it is read."""

    loses_fitted_mean: bool
    unit_factor: float  # to the fitted units
    filter_gain: float  # how much of a constant passes the filters in time


class Saving(Protocol):
    """A step's view of a file that is being written. The names that it gives are part of the format for good."""

    settings: dict[str, Any]  # stored as JSON

    def put_map(self, name: str, values: np.ndarray, axes: Layout, long_name: str, units: str | None = None) -> None:
        """Store values as (*axes, cell), in the field's units unless others are given."""

    def put_series(self, name: str, values: np.ndarray, axes: Layout, long_name: str) -> None:
        """Store values as (variable, sample, *axes)."""

    def put_array(self, name: str, values: np.ndarray, axes: Layout, long_name: str) -> None:
        """Store values on axes of their own."""

    def put_box(self, box: "Preprocessing") -> None:
        """Store the preprocessing of other cells of the same variables."""


class Loading(Protocol):
    """A step's view of a file that is being read."""

    preprocessing: "Preprocessing"  # with the steps before this one
    settings: dict[str, Any]

    def get_map(self, name: str) -> np.ndarray | None:
        """The values as (all axes in one, cell)."""

    def get_series(self, name: str) -> np.ndarray:
        """The values as (variable, sample, all axes in one)."""

    def get_array(self, name: str) -> tuple[np.ndarray, Samples]: ...

    def get_box(self) -> "Preprocessing | None": ...


@dataclass(frozen=True, eq=False)
class Step:
    """An instance is a fitted step. `steps.STEPS` lists the classes."""

    name: ClassVar[str]  # in saved files, so it never changes
    settings: ClassVar[tuple[Setting, ...]] = ()
    by_cell: ClassVar[tuple[str, ...]] = ()  # the fields that have the cells on their first axis
    by_sample: ClassVar[tuple[str, ...]] = ()  # and those that have the samples there

    mixes_times: ClassVar[bool] = False  # a sample's result depends on other samples, so nothing can be held out
    is_causal: ClassVar[bool] = False  # those are only earlier ones, so `every_step` need not leave it out
    mixes_cells: ClassVar[bool] = False  # it depends on the rest of the map, so it is neither predicted nor regressed
    defines_samples: ClassVar[bool] = False  # it averages or drops time steps
    changes_grid: ClassVar[bool] = False  # it averages over space
    removes_series: ClassVar[bool] = False  # what `invert` puts back is known only at observed dates
    rescales: ClassVar[bool] = False  # the result is no longer in the field's units
    is_linear: ClassVar[bool] = False  # once fitted; noise before the step is then much like noise after it
    is_fitted_on_reading: ClassVar[bool] = False  # before samples are paired with another field's, or dropped

    # Before anything is read

    @classmethod
    def is_asked(cls, options: Options) -> bool:
        return bool(options.set_for(cls))

    @classmethod
    def check(cls, options: Options) -> None:
        """Raise `EofError` if the options contradict each other."""

    @classmethod
    def for_other_field(cls, options: Options, samples: Samples) -> Options:
        """A fit's options, adapted to other data to which the step is to be fitted anew."""
        return options

    @classmethod
    def before_reading(
        cls, field: xr.DataArray, steps: Samples, options: Options, fitted: Fitted | None
    ) -> xr.DataArray:
        """Change the labelled field, lazily if it is lazy. Only new data has a `fitted`."""
        return field

    @classmethod
    def series_like_samples(cls, series: xr.DataArray, steps: Samples, options: Options) -> xr.DataArray:
        """An index, averaged in time as `before_reading` averages the field, unless it is such means already."""
        return series

    @classmethod
    def kept_steps(cls, samples: Samples, options: Options) -> dict[str, np.ndarray]:
        """An indexer for the time steps that are to be analysed, if not all. `Months` drops the others."""
        return {}

    @classmethod
    def further_box(cls, options: Options) -> Box | None:
        """Other cells that the step needs. They are read with the field, and come as `data.box` and `blocks.box`."""
        return None

    @classmethod
    def plan(cls, samples: Samples, options: Options, base: np.ndarray) -> int:
        """How many values the step keeps for each cell and group. Errors that need no data are raised here."""
        return len(cls.by_cell)

    # Fitting, replaying and undoing

    @classmethod
    def fit(cls, data: WorkingField) -> WorkingField:
        """Change the data, and add the fitted step to it with `with_step`.

        The strips may hold NaN, where `anomalies` or `regress` leave gaps open. Keep each gap to its own value.
        """
        return data.with_step(cls())

    def updated(self, data: WorkingField) -> tuple[WorkingField, Self]:
        """The data and the step, estimated anew after a later step filled values or dropped rows."""
        return data, self

    def require_like_fitted(self, field: xr.DataArray, fitted: "FittedVariable", treatment: Treatment) -> None:
        """Raise `EofError` if `before_reading` made of this new field something else than of the fitted one."""

    def apply(self, blocks: Blocks) -> Blocks:
        """Replay the step on new data."""
        return blocks

    def invert(self, blocks: Blocks) -> Blocks:
        """Undo the step, as far as `blocks.anomalies` allows."""
        return blocks

    # Quick ways

    def operator(self, fitted: "Preprocessing") -> list[Regression | Scaling] | None:
        """What the step does to the rows of `fitted.record`, with which a fold needs no pass over the cells.

        It is empty if the step fits nothing across samples, and either runs before reading or is linear in each map.
        """
        return None

    def on_noise(self, data: WorkingField, cells: NoiseCells) -> OnNoise | None:
        """How the step treats noise on the rows of `data`, which is the field before it. None leaves it as it is."""

        def refit(draws: np.ndarray) -> np.ndarray:
            with muted():
                found = [data.fitted_to(draw * cells.size, cells.columns, self.fit) for draw in draws.swapaxes(0, 1)]
            return (np.stack(found, axis=1) / cells.size).astype(draws.dtype)

        return refit

    # What the fitted step tells

    def kernel(self, fitted: "Preprocessing") -> np.ndarray | None:
        """The weights of a filter in time, which red noise must go through to be compared with the result."""
        return None

    def removed_series(self, data: WorkingField) -> np.ndarray | None:
        """As (row, series): the time series whose fit every cell lost."""
        return None

    def on_index(self, data: WorkingField, values: np.ndarray) -> np.ndarray:
        """Series on the rows of `data`, with NaN where they have no value, less what the step took from the field."""
        return values

    @property
    def keeps_mean(self) -> bool:
        """Whether cells with a time mean of zero keep it, so that no pass is needed to centre them again."""
        return False

    def lost_rank(self, data: WorkingField, so_far: int) -> int:
        """By how many, at least, the rank falls short of the number of rows of `data`, the finished field."""
        return min(so_far, 1)

    @property
    def removed_mean(self) -> np.ndarray | float:
        """The time mean that the step took out, as (cell, group)."""
        return 0.0

    @property
    def samples_before(self) -> Samples | None:
        """The samples that `fit` was given, if it dropped some."""
        return None

    @property
    def box(self) -> "Preprocessing | None":
        """The preprocessing of the cells of `further_box`."""
        return None

    def describe(self, fitted: "Preprocessing") -> list[str]:
        """Phrases for a result's summary."""
        return [str(option) for option in fitted.options.set_for(type(self))]

    # Saving

    def save(self, archive: Saving) -> None:
        """By default, the fields of `by_cell` as maps, and the others, which must be numbers or text, as JSON."""
        for each in fields(self):
            name, value = f"{self.name}_{each.name}", getattr(self, each.name)
            if each.name in self.by_cell:
                archive.put_map(name, value, NO_AXES, name.replace("_", " "))
            else:
                archive.settings[name] = value

    @classmethod
    def load(cls, archive: Loading) -> Self | None:
        """The fitted step, if the file has one."""
        if not cls.is_asked(archive.preprocessing.options):
            return None
        names = {each.name: f"{cls.name}_{each.name}" for each in fields(cls)}
        maps = {field: np.ravel(archive.get_map(names.pop(field))) for field in cls.by_cell}  # type: ignore[arg-type]
        return cls(**maps, **{field: archive.settings[name] for field, name in names.items()})

    def take(self, cells: np.ndarray) -> Self:
        return replace(self, **{name: getattr(self, name)[cells] for name in self.by_cell})

    def take_samples(self, samples: np.ndarray) -> Self:
        return replace(self, **{name: getattr(self, name)[samples] for name in self.by_sample})


class MeanOnReading(Step):
    """A step whose `before_reading` takes means, so that nothing is left to fit."""

    is_fitted_on_reading = is_linear = keeps_mean = True

    def operator(self, fitted: "Preprocessing") -> list[Regression | Scaling]:
        return []

    def on_noise(self, data: WorkingField, cells: NoiseCells) -> None:
        return None

    def lost_rank(self, data: WorkingField, so_far: int) -> int:
        return so_far
