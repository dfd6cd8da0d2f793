"""The options that every analysis shares. Each step of preprocessing declares its own, and those here are the rest."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from difflib import get_close_matches
from functools import cached_property
from textwrap import fill
from typing import TYPE_CHECKING, Any, Literal, TypedDict

import numpy as np
import xarray as xr

from eofkit._checks import Box, choice, parse_box, parse_seed
from eofkit._coordinates.time.periods import Duration
from eofkit._coordinates.time.samples import Samples
from eofkit._errors import EofError, Option
from eofkit._linalg.svd import SOLVERS
from eofkit._preprocessing.series import SeriesLike
from eofkit._storage.budget import budget

if TYPE_CHECKING:
    from eofkit._preprocessing.step import Fitted, Step

Weights = xr.DataArray | str | None
Steps = Sequence[type["Step"]]


class OptionValues(TypedDict, total=False):
    """What users may pass, for editors and type checkers."""

    dim: str | Sequence[str] | None
    weights: Weights | Mapping[str, Weights]
    center: bool | str
    standardize: bool | Literal["variable", "month"] | None
    region: Sequence[float] | Mapping[str, Sequence[float] | None] | None
    deseason: bool | Literal["diurnal"]
    detrend: int
    average: Duration | None
    resolution: float | None
    mean_over: str | Sequence[str] | None
    season: str | None
    months: str | int | Sequence[int] | None
    base_period: Sequence[str | int] | slice | None
    remove_spatial_mean: bool | Literal["level"] | Sequence[float]
    regress_out: SeriesLike | Sequence[SeriesLike] | None
    lowpass: Duration | None
    highpass: Duration | None
    bandpass: Sequence[Duration] | None
    remove_trailing_mean: Duration | None
    gaps: Literal["fill", "drop", "raise"]
    min_coverage: float
    solver: Literal["auto", "krylov", "gram", "lapack"]
    memory: str | int | None
    progress: bool | None
    seed: int


@dataclass(frozen=True)
class Setting:
    """The declaration of an option. `parse` takes its name and the user's value, and gives one plain form."""

    name: str
    default: Any
    parse: Callable[[str, Any], Any]
    kinds: str  # this and the text are its entry in every docstring
    text: str
    needs_map: bool = False  # it means nothing for a single series
    needs_months: bool = False  # it means nothing for one sample a year
    group: str | None = None  # options of one group exclude each other
    is_plain: bool = True  # its value is numbers and text, and so is saved as it is


def one_of(*choices: Any) -> Callable[[str, Any], Any]:
    def parse(name: str, value: Any) -> Any:
        choice(name, value, choices)
        return choices[choices.index(value)]  # 1, as in a result's attrs, becomes True

    return parse


def _as_given(_: str, value: Any) -> Any:
    return value


def _dims(_: str, dim: Any) -> tuple[Hashable, ...]:
    return tuple(dim) if isinstance(dim, list | tuple) else (dim,)


def _region(name: str, value: Any) -> Box | dict[str, Box | None]:
    if isinstance(value, Mapping):
        return {str(key): None if box is None else parse_box(name, box) for key, box in value.items()}
    return parse_box(name, value)


_SELECTING = (
    Setting(
        "dim", None, _dims, "str or sequence of str",
        'The sample dimensions, such as ``("member", "time")``; all others are space. '
        "By default, time and any members.",
    ),
    Setting(
        "weights", "auto", _as_given, '"auto", "volume", None, str or DataArray',
        "The cells' areas, or the name of a variable that holds them; eofkit takes the square root itself. "
        '``"volume"`` is area times layer thickness, and None gives equal weights.',
        needs_map=True,
    ),
    Setting(
        "region", None, _region, "(west, east, south, north) or dict",
        "A box in degrees, edges included, that runs east from ``west``. Joint modes take a box for each variable.",
        needs_map=True,
    ),
)  # fmt: skip
_COMPUTING = (
    Setting(
        "solver", "auto", one_of(*SOLVERS), '"auto", "krylov", "gram" or "lapack"',
        "The algorithm of the decomposition. All give the same answer, which is checked against the data.",
    ),
    Setting(
        "memory", None, lambda _, value: budget(value), "str or int",
        'The budget of working memory, such as ``"2GB"``. By default, half of what is free.',
    ),
    Setting(
        "progress", None, _as_given, "bool",
        "Show a progress bar. By default there is one for long work in a terminal or notebook.",
    ),
    Setting("seed", 0, lambda _, value: parse_seed(value), "int", "The seed of everything that is random."),
)  # fmt: skip


def declared(steps: Steps) -> dict[str, Setting]:
    """Every option, by name."""
    return {each.name: each for each in (*_SELECTING, *(own for step in steps for own in step.settings), *_COMPUTING)}


@dataclass(frozen=True)
class Options:
    """The checked value of every option, as an attribute of its name."""

    values: Mapping[str, Any]
    known_steps: Steps
    partner: Samples | None = None  # those of another record, with which the field's must line up

    @staticmethod
    def parse(given: Mapping[str, Any], steps: Steps) -> "Options":
        settings = declared(steps)
        values = {name: each.default for name, each in settings.items()}
        for name, value in given.items():
            if name not in settings:
                close = get_close_matches(name, {*settings, "n_modes", "variance"} - {name}, 1)
                hint = f"Did you mean {close[0]}=?" if close else f"The options are {', '.join(settings)}."
                raise TypeError(f"Unknown option {name}= here. {hint}")
            if value is not None or values[name] is not None:
                values[name] = settings[name].parse(name, value.item() if isinstance(value, np.generic) else value)
        options = Options(values, tuple(steps))
        for step in options.steps:
            step.check(options)
        chosen: dict[str, str] = {}
        for name, each in settings.items():
            if each.group and values[name] and chosen.setdefault(each.group, name) != name:
                raise EofError(Option(chosen[each.group]), " and ", Option(name), " cannot be combined. Leave one out.")
        return options

    def __getattr__(self, name: str) -> Any:
        if name not in vars(self).get("values", ()):  # pickle asks before there are any
            raise AttributeError(name)
        return self.values[name]

    @cached_property
    def steps(self) -> list[type["Step"]]:
        """Those that are asked for, in the order in which they run."""
        return [step for step in self.known_steps if step.is_asked(self)]

    @property
    def mixes_times(self) -> bool:
        return any(step.mixes_times and step.is_asked(self) for step in self.known_steps)

    @property
    def needs_whole_record(self) -> bool:
        """Whether samples are dropped only after reading, since those that are not analysed bear on the others."""
        return any(step.defines_samples and not step.is_fitted_on_reading for step in self.steps)

    @cached_property
    def budget(self) -> int:
        """In bytes. The default is looked up once, so that the data does not lower it as it is read."""
        return budget(self.memory)

    def before_reading(self, field: xr.DataArray, steps: Samples, fitted: "Fitted | None" = None) -> xr.DataArray:
        """The field, whose time axis is `steps`, after each step's hook of this name."""
        for step in self.steps:
            if (changed := step.before_reading(field, steps, self, fitted)) is not field:
                field, steps = changed, Samples.time_axis(changed, steps.time)
        return field

    def series_like_samples(self, series: xr.DataArray, time: str | None) -> xr.DataArray:
        for step in self.steps:
            series = step.series_like_samples(series, Samples.time_axis(series, time), self)
        return series

    def paired_with(self, samples: Samples) -> "Options":
        return replace(self, partner=samples)

    def kept_steps(self, samples: Samples) -> dict[str, np.ndarray]:
        """An indexer for the time steps that all the steps keep."""
        kept: dict[str, np.ndarray] = {}
        for step in self.steps:
            for dim, index in step.kept_steps(samples, self).items():
                kept[dim] = np.intersect1d(kept.get(dim, index), index)
        return kept

    def for_other_field(self, samples: Samples) -> "Options":
        """A fit's options for other data, which gets a climatology of its own."""
        options = self
        for step in self.steps:
            options = step.for_other_field(options, samples)
        return options

    def at_every_step(self, *, anomalies: bool) -> "Options":
        return self.without(
            lambda step: step.defines_samples or (step.mixes_times and (anomalies or not step.is_causal))
        )

    def changed(self, **values: Any) -> "Options":
        return replace(self, values={**self.values, **values})

    def without(self, is_unwanted: Callable[[type["Step"]], bool]) -> "Options":
        """With the options of these steps back at their defaults."""
        settings = [each for step in self.known_steps if is_unwanted(step) for each in step.settings]
        return self.changed(**{each.name: each.default for each in settings})

    def set_for(self, step: type["Step"]) -> list[Option]:
        """The step's options that are not at their defaults, for messages."""
        return [
            Option(each.name, self.values[each.name])
            for each in step.settings
            if self.values[each.name] != each.default
        ]

    def plain(self) -> dict[str, Any]:
        """The values that can be saved as they are. A step saves the others itself."""
        return {name: self.values[name] for name, each in declared(self.known_steps).items() if each.is_plain}


def options_text(steps: Steps) -> str:
    """The options as entries of a docstring's Parameters section."""
    entries = []
    for each in declared(steps).values():
        default = "optional" if each.default is None else f"default: {each.default!r}".replace("'", '"')
        text = fill(each.text, 100, initial_indent="    ", subsequent_indent="    ")
        entries.append(f"{each.name} : {each.kinds}, {default}\n{text}")
    return "\n".join(entries)
