"""What a method of analysis declares about itself, so that no other code has to ask for it by name."""

from collections.abc import Callable
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

import numpy as np

from eofkit._coordinates.time.samples import Samples
from eofkit._linalg.rows import IDENTITY, RowMap

if TYPE_CHECKING:
    from eofkit._model.model import Model
    from eofkit._preprocessing.fitted import Preprocessing

METHODS: dict[str, type["Method"]] = {}
Products = Callable[[np.ndarray], np.ndarray]


class Projected(NamedTuple):
    """For each sample of new data: its filters' values, its weighted sum of squares, and its share of the area."""

    values: np.ndarray
    energy: np.ndarray
    coverage: np.ndarray


@dataclass(frozen=True)
class Method:
    """A subclass with a `name` registers itself. Its fields are the parameters that are saved with the modes."""

    name: ClassVar[str]  # in saved files, so it never changes
    title: ClassVar[str]  # heads a summary, as in "Hilbert EOF analysis"
    mode_name: ClassVar[str]  # stands before a mode's number in a figure, as in "Hilbert EOF 2"
    index_names: ClassVar[tuple[str, ...]] = ()  # where each mode has a name of its own
    has_eigenvectors: ClassVar[bool] = False  # of a covariance matrix, so that North's rule and rotation apply
    is_plain: ClassVar[bool] = False  # they are those of the field itself, so that the bootstrap applies
    is_coupled: ClassVar[bool] = False  # one side of a pair, whose patterns are regressions on single PCs
    is_lagged: ClassVar[bool] = False  # a pattern is a sequence of maps
    scores_have_units: ClassVar[bool] = False  # they are an index in the field's own units
    sorted_by: ClassVar[str] = ""  # the diagnostic that `products` gives, where the modes are mixtures that maximise it
    compares_members: ClassVar[bool] = False  # noise is then whatever the members do not have in common
    shapes_spectra: ClassVar[bool] = False  # the PCs are chosen for how they run in time, so noise has peaks too

    def __init_subclass__(cls) -> None:
        if "name" in vars(cls):
            METHODS[cls.name] = cls

    @property
    def parameters(self) -> dict[str, Any]:
        """The fields, whose names are those of the method's public arguments, and part of the file format."""
        return asdict(self)

    @property
    def lag_step(self) -> int:
        """The number of time steps between the maps of one pattern."""
        return 1

    @property
    def variance_factor(self) -> float:
        """The total variance of what was decomposed, over that of the field."""
        return 1

    def describe(self) -> list[str]:
        """Phrases for a result's summary."""
        return []

    def row_map(self, fitted: "Preprocessing", rows: np.ndarray) -> RowMap:
        """What is done to the time axis of these samples before the decomposition."""
        return IDENTITY

    def products(self, fitted: "Preprocessing", rows: np.ndarray) -> Products:
        """For centred PCs on these samples, the matrix whose ratio to their sums of squares is `sorted_by`."""
        raise NotImplementedError

    def dated_steps(self, samples: Samples) -> dict[str, np.ndarray]:
        """An indexer for the time steps that get a PC, if not all do."""
        return {}

    def check_projection(self, samples: Samples) -> None:
        """Raise `EofError` if these samples cannot be projected."""

    def combine(self, model: "Model", filters: np.ndarray, found: Projected, samples: Samples) -> Projected:
        """From each map's values as (sample, filter, lag) to each sample's own, as (sample, filter)."""
        return found._replace(values=found.values[:, :, 0].copy())

    def synthesis(self, model: "Model", samples: Samples, pcs: Any, is_given: bool) -> tuple[Samples, Any, np.ndarray]:
        """Samples, series and maps such that ``series @ maps`` are the anomalies that these PCs stand for."""
        return samples, pcs, model.patterns[:, 0]
