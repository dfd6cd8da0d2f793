"""The options that every analysis shares, declared and checked once."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from difflib import get_close_matches
from numbers import Real
from typing import Any

import numpy as np

from eofkit._checks import Box, choice, parse_box, parse_seed, whole_number
from eofkit._errors import EofError, Option
from eofkit._linalg.svd import SOLVERS
from eofkit._preprocessing.seasons import months_of
from eofkit._storage.budget import budget

MAX_DEGREE = 8


@dataclass(frozen=True)
class Options:
    """
    dim : str or sequence of str, optional
        The sample dimensions, such as ``("member", "time")``; all others are space. Default: time.
    weights : "auto", None, DataArray or str
        Cell areas, or the name of a variable that holds them. eofkit takes the square root.
    center : bool or str
        Remove each cell's mean. With several sample dimensions, ``"time"`` removes each member's own.
    standardize : bool or "variable"
        Divide each cell by its deviation, or each variable by one scale (the default for several).
    region : (west, east, south, north), optional
        A box, edges included, running east from ``west``.
    deseason : bool
        Remove the annual cycle: monthly means, or three harmonics for data finer than monthly.
    detrend : int
        Remove a polynomial of this degree in real time.
    season : str, optional
        One mean a year over ``"DJF"``, ``"NDJFM"``, ``"annual"``... Incomplete seasons are dropped.
    base_period : (start, end), optional
        Where mean, cycle and scale are taken, such as ``("1981", "2010")``; both ends included.
    remove_spatial_mean : bool or box
        At each time, remove the area mean of the analysed cells, or of a box of the input.
    gaps : "fill", "drop" or "raise"
        What to do about scattered missing values.
    min_coverage : float
        When filling, cells with a smaller share of values are left out.
    solver : "auto", "krylov", "gram" or "lapack"
        Every route gives the same answer, checked against the data.
    memory : str or int, optional
        The working-memory budget, such as ``"2GB"``. Default: half of what is free.
    progress : bool, optional
        Default: a bar on long work in a terminal or notebook.
    seed : int
        For the solver's start and the cross-validation of gaps.
    """

    dim: Any = None
    weights: Any = "auto"
    center: bool | str = True
    standardize: bool | str | None = None
    region: Box | None = None
    deseason: bool = False
    detrend: int = 0
    season: str | None = None
    base_period: tuple[str, str] | None = None
    remove_spatial_mean: bool | Box = False
    gaps: str = "fill"
    min_coverage: float = 0.5
    solver: str = "auto"
    memory: str | int | None = None
    progress: bool | None = None
    seed: int = 0

    @staticmethod
    def parse(given: Mapping[str, Any]) -> "Options":
        """Check what a user passed, and bring it to one plain form."""
        defaults = {option.name: option.default for option in fields(Options)}
        for name in given.keys() - defaults.keys():
            close = get_close_matches(name, [*defaults, "n_modes", "variance"], 1)
            hint = (
                f"Did you mean {close[0]}=?"
                if close and close[0] != name
                else f"The options are {', '.join(defaults)}."
            )
            raise TypeError(f"Unknown option {name}= here. {hint}")
        values: dict[str, Any] = defaults | {k: v.item() if isinstance(v, np.generic) else v for k, v in given.items()}
        choice("gaps", values["gaps"], ("fill", "drop", "raise"))
        choice("solver", values["solver"], SOLVERS)
        choice("standardize", values["standardize"], (True, False, "variable", None))
        choice("deseason", values["deseason"], (True, False))
        if not isinstance(values["center"], str):
            choice("center", values["center"], (True, False))
        values["detrend"] = whole_number(
            "detrend",
            int(values["detrend"]) if isinstance(values["detrend"], bool) else values["detrend"],
            0,
            MAX_DEGREE,
        )
        parse_seed(values["seed"])
        if not (isinstance(values["min_coverage"], Real) and 0 <= float(values["min_coverage"]) <= 1):
            raise EofError(Option("min_coverage", values["min_coverage"]), " must be a share between 0 and 1.")
        if values["region"] is not None:
            values["region"] = parse_box("region", values["region"])
        if not isinstance(values["remove_spatial_mean"], bool):
            values["remove_spatial_mean"] = parse_box("remove_spatial_mean", values["remove_spatial_mean"])
        if values["season"] is not None:
            months_of(values["season"])
        if values["base_period"] is not None:
            values["base_period"] = _period(values["base_period"])
        if values["dim"] is not None:
            values["dim"] = tuple(values["dim"]) if isinstance(values["dim"], list | tuple) else (values["dim"],)
        if not values["center"] and (values["deseason"] or values["detrend"]):
            raise EofError(
                Option("center", False), " keeps the mean, but deseason and detrend remove it. Leave one side out."
            )
        values["memory"] = None if values["memory"] is None else budget(values["memory"])
        return Options(**values)

    @property
    def budget(self) -> int:
        return budget(self.memory)


def _period(period: Any) -> tuple[str, str]:
    ends = (period.start, period.stop) if isinstance(period, slice) else period
    if not isinstance(ends, list | tuple) or len(ends) != 2:
        raise EofError(Option("base_period", period), " must be a start and an end, as in ('1981', '2010').")
    return str(ends[0]), str(ends[1])
