"""Opening what the command line names: fields, weights and saved modes."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import xarray as xr

from eofkit._api.accessor import FieldAccessor
from eofkit._api.saved import open_modes
from eofkit._coordinates import axes
from eofkit._coordinates.layout import Layout
from eofkit._coordinates.variables import pick
from eofkit._errors import EofError
from eofkit._io.opening import open_field, open_file, report_gaps
from eofkit._results.filled import Filled
from eofkit._results.modes import Modes
from eofkit._storage.budget import budget

Names = Sequence[str] | None
# Below this size, and an eighth of the budget, dask costs more than it saves.
_SMALL_BYTES = 64_000_000


@dataclass(frozen=True)
class Record:
    """The chosen fields, and the first file, in which weights are looked up."""

    fields: list[xr.DataArray]
    first: xr.Dataset

    @property
    def chosen(self) -> xr.DataArray | list[xr.DataArray]:
        return self.fields if len(self.fields) > 1 else self.fields[0]

    @property
    def eof(self) -> FieldAccessor:
        return FieldAccessor(self.chosen)

    @property
    def data(self) -> xr.DataArray | xr.Dataset:
        return xr.merge(self.fields, compat="override") if len(self.fields) > 1 else self.fields[0]

    def with_weights(self, options: dict[str, Any]) -> dict[str, Any]:
        """Named weights, with the positions that their producer left beside them."""
        name = options.get("weights")
        if name == "auto" or name not in self.first.variables:
            return options
        return options | {"weights": pick(self.first, name) if name in self.first.data_vars else self.first[name]}


@contextmanager
def joined(paths: Sequence[Path], names: Names, memory: Any, fitted: Names = None) -> Iterator[Record]:
    """Files as one lazy record. Without `names`, the `fitted` variables are taken if they are there."""
    with open_file(paths[0]) as first:
        yield Record([open_field(paths, name, memory=memory) for name in _chosen(first, names, fitted)], first)


@contextmanager
def alone(path: Path, names: Names, memory: Any, fitted: Names = None) -> Iterator[Record]:
    """As `joined` for one file, which is opened once and, if small, read straight into NumPy."""
    if not path.exists():
        raise EofError(f"No file matches {str(path)!r}. Check the path.")
    with open_file(path) as dataset:
        fields = [pick(dataset, name) for name in _chosen(dataset, names, fitted)]
        if sum(field.nbytes for field in fields) > min(_SMALL_BYTES, budget(memory) // 8):
            yield Record([open_field(path, str(field.name), memory=memory) for field in fields], dataset)
            return
        time = axes.find_time(fields[0].dims, fields[0].coords.variables, strict=False)
        if dates := axes.dates_of(Layout.of(fields[0], [time]), time) if time else None:
            report_gaps(dates)
        yield Record([field.load() for field in fields], dataset)


def _chosen(dataset: xr.Dataset, names: Names, fitted: Names) -> Sequence[str | None]:
    if not names and dataset.attrs.get("eofkit_kind") in ("modes", "coupled"):
        source = Path(dataset.encoding.get("source", "The file")).name
        raise EofError(f"{source} is a saved result, not a field. `eofkit info` describes it.")
    if not names and fitted and (len(fitted) > 1 or fitted[0] in dataset.data_vars):
        return fitted
    return list(dict.fromkeys(names)) if names else [None]


def saved_modes(path: Path) -> Modes:
    result = open_modes(path)
    if isinstance(result, Filled):
        return result.modes
    if not isinstance(result, Modes):
        raise EofError(f"{path} holds {type(result).__name__}, not one set of modes. Give a result of `eofkit fit`.")
    return result


def fitted_names(modes: Modes) -> list[str]:
    return [str(part.quantity.name) for part in modes._model.preprocessing.variables]
