"""`coupled.plot`: each pair of patterns beside its two series."""

from dataclasses import dataclass, replace
from typing import Any

from matplotlib.figure import Figure

from eofkit._errors import counted
from eofkit._methods.coupled import Coupling
from eofkit._plotting import text
from eofkit._plotting.coastlines import Coastlines
from eofkit._plotting.figures import Size
from eofkit._plotting.modes import Mode, chosen
from eofkit._plotting.panels import mode_panels
from eofkit._plotting.patterns import draw_mode
from eofkit._plotting.series import draw_series, pcs_of
from eofkit._plotting.sheets import Projection, sheet


@dataclass(frozen=True, repr=False)
class CoupledPlot:
    """Call it for the figure. The parts are those of ``coupled.left.plot`` and ``coupled.right.plot``."""

    _coupled: Coupling

    def __call__(
        self,
        *,
        mode: Mode = None,
        projection: Projection = None,
        coastlines: Coastlines = True,
        figsize: Size | None = None,
        **kwargs: Any,
    ) -> Figure:
        """The first three pairs, or those in `mode`. The options are those of ``modes.plot()``."""
        coupled = self._coupled
        sides = {"left": coupled.left, "right": coupled.right}
        left = coupled.left
        names = {
            side: ", ".join(str(part.quantity.name or side) for part in modes.preprocessing.variables)
            for side, modes in sides.items()
        }
        if names["left"] == names["right"]:
            names = {side: f"{name} ({side})" for side, name in names.items()}
        indices = chosen(left, mode)
        pairs = [
            [
                replace(panel, scale=f"{side} {panel.scale}")
                for side, modes in sides.items()
                for panel in mode_panels(
                    modes,
                    index,
                    title=f"{names[side]}, mode {left.numbers[index]}\n"
                    f"{text.percent(modes.variance_fraction[index])} of its variance",
                )
            ]
            for index in indices
        ]
        page = sheet(pairs, projection, figsize, series=True)
        for index, panels, axes, beside in zip(indices, pairs, page.panels, page.series, strict=True):
            draw_mode(axes, panels, coastlines, kwargs)
            first, second = (pcs_of(modes).isel(mode=index) for modes in sides.values())
            # The samples are pairs, so both series go on the left one's dates.
            series = {
                names["left"]: first,
                names["right"]: first.copy(data=second.values.reshape(first.shape)),
            }
            draw_series(beside, series, left.preprocessing.time, {})
            share = text.percent(coupled.singular_values[index] ** 2 / coupled.squared_covariance)
            correlation = coupled.correlation[index]
            text.set_title(beside, f"Mode {left.numbers[index]}: r = {correlation:.2f}\n{share} of squared covariance")
        text.add_letters(page.in_reading_order)
        text.set_heading(page.figure, self._heading(names))
        return page.figure

    def __repr__(self) -> str:
        return "Call plot(), or use left.plot and right.plot."

    def _heading(self, names: dict[str, str]) -> str:
        left, lag = self._coupled.left, self._coupled.attrs["lag"]
        method = "Rotated " * bool(left.rotation) + left.method.title
        heading = f"{method} of {names['left']} and {names['right']}"
        if lag:
            heading += f", {counted(abs(lag), 'step')} {'later' if lag > 0 else 'earlier'}"
            heading += ", on the first field's dates"
        return heading
