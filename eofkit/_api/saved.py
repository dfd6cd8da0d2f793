"""`eofkit.open_modes`."""

import os
from typing import Any

import eofkit._api.accessor  # noqa: F401  (importing the methods registers them)
from eofkit._completion.result import Completion
from eofkit._errors import EofError
from eofkit._format import netcdf
from eofkit._results.coupled import CoupledModes
from eofkit._results.filled import Filled
from eofkit._results.lim import LinearInverseModel
from eofkit._results.modes import Modes
from eofkit._results.regimes import Regimes

_KINDS: dict[str, Any] = {
    "modes": Modes,
    "coupled": CoupledModes,
    "filled": Filled,
    "completion": Completion,
    "lim": LinearInverseModel,
    "regimes": Regimes,
}


def open_modes(path: str | os.PathLike[str]) -> Any:
    """Load a saved `Modes`, `CoupledModes`, `Filled` or `Completion`, whole. The file is closed afterwards."""
    dataset = netcdf.read(path)
    try:
        return _KINDS[dataset.attrs["eofkit_kind"]]._from_dataset(dataset)
    except (KeyError, ValueError, IndexError, TypeError) as error:
        raise EofError(
            f"{path} was changed after eofkit wrote it, and is no longer a whole result ({error!r}). "
            "Open the original, or read this one with xarray."
        ) from error
