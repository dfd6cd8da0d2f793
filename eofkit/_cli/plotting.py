"""`eofkit plot`: a figure of any NetCDF file that the command writes."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from eofkit._api.saved import open_modes
from eofkit._cli.messages import announce
from eofkit._cli.outputs import checks, writing
from eofkit._errors import EofError


def plot(saved: Path, output: Path, overwrite: bool, dpi: int, **flags: Any) -> None:
    checks.check_figure_name(output)
    checks.check_outputs([output], [saved], overwrite)
    options = {name: value for name, value in flags.items() if value is not None}
    writing.write_figure(partial(_drawing(saved), **options), output, dpi=dpi)
    announce(output)


def _drawing(path: Path) -> Callable[..., Figure]:
    result = open_modes(path)
    result = result.modes if type(result).__name__ == "Filled" and not hasattr(result, "plot") else result
    if not hasattr(type(result), "plot"):
        raise EofError(f"A {type(result).__name__} has no figure. `eofkit info` describes it.")
    return result.plot
