"""`modes.plot`: the whole figure, and its parts."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from eofkit._errors import EofError
from eofkit._model.model import Model
from eofkit._plotting import text
from eofkit._plotting.coastlines import Coastlines
from eofkit._plotting.figures import Size, figure_of, listed, new_figure, one_axes
from eofkit._plotting.panels import Panel, Sel, mode_panels, panel_of, slices, units_label
from eofkit._plotting.patterns import draw_mode
from eofkit._plotting.scatter import draw_scatter
from eofkit._plotting.series import draw_series, pcs_of
from eofkit._plotting.sheets import Projection, sheet
from eofkit._plotting.spectrum import draw_spectrum

Mode = int | Sequence[int] | slice | None
Ax = Axes | Sequence[Axes] | np.ndarray | None


def chosen(model: Model, mode: Mode, count: int = 3) -> list[int]:
    """Where the modes to draw stand: by default the first few."""
    return list(range(len(model.numbers)))[:count] if mode is None else model.index_of(mode).tolist()


@dataclass(frozen=True, repr=False)
class ModesPlot:
    """Call it for the whole figure, or call one of its parts. Each returns a matplotlib Figure.

    `mode` is a number, a list or a slice; by default the first three modes, or as many as `ax` has room for.
    """

    _model: Model

    def __call__(
        self,
        *,
        mode: Mode = None,
        sel: Sel = None,
        projection: Projection = None,
        coastlines: Coastlines = True,
        figsize: Size | None = None,
        **kwargs: Any,
    ) -> Figure:
        """Each mode's pattern beside its series, and the spectrum. The options are those of `patterns`."""
        model = self._model
        indices = chosen(model, mode)
        modes = [mode_panels(model, index, sel) for index in indices]
        page = sheet(modes, projection, figsize, series=True, spectrum=True)
        for index, panels, axes, beside in zip(indices, modes, page.panels, page.series, strict=True):
            draw_mode(axes, panels, coastlines, kwargs)
            self._draw_pcs(beside, [index], {}, with_variance=False)
        assert page.spectrum is not None
        draw_spectrum(page.spectrum, model, {})
        text.add_letters(page.in_reading_order)
        text.set_heading(page.figure, text.heading(model))
        return page.figure

    def patterns(
        self,
        *,
        ax: Ax = None,
        mode: Mode = None,
        sel: Sel = None,
        projection: Projection = None,
        coastlines: Coastlines = True,
        **kwargs: Any,
    ) -> Figure:
        """The patterns: maps where the field has them, else sections, profiles or bars.

        `sel`, as in ``{"level": 500}`` or ``{"lag": [0, 6]}``, picks what a map cannot show at once.
        `coastlines` is ``"110m"``, ``"50m"``, ``"10m"`` or False; True never uses the network. `cmap`,
        `levels`, `vmin`, `vmax`, `norm` and `extend` set the colour scale; other options go to matplotlib.
        """
        model = self._model
        return _draw_modes(
            model, lambda index: mode_panels(model, index, sel), ax, mode, projection, coastlines, kwargs
        )

    def pcs(self, *, ax: Ax = None, mode: Mode = None, **kwargs: Any) -> Figure:
        """The series, a panel each; several modes on one `ax` share it. Other options go to ``ax.plot``."""
        axes = listed(ax)
        indices = chosen(self._model, mode, len(axes) or 3)
        if len(axes) == 1:
            self._draw_pcs(axes[0], indices, kwargs)
            return figure_of(axes[0])
        if not axes:
            figure = new_figure((7, 0.5 + 1.9 * len(indices)))
            axes = list(figure.subplots(len(indices), squeeze=False).flat)
            text.set_heading(figure, text.heading(self._model))
        if len(axes) != len(indices):
            raise EofError(f"ax= holds {len(axes)} axes for {len(indices)} modes. Pass one for each, or one for all.")
        for each, index in zip(axes, indices, strict=True):
            self._draw_pcs(each, [index], kwargs)
        return figure_of(axes[0])

    def spectrum(self, *, ax: Ax = None, mode: Mode = None, **kwargs: Any) -> Figure:
        """Each mode's share of the variance, with the errors and groups of `north()` where it holds."""
        model = self._model if mode is None else self._model.take(self._model.index_of(mode))
        axes = one_axes(ax, (5.5, 3.4))
        draw_spectrum(axes, model, kwargs)
        return figure_of(axes)

    def scatter(self, x: int = 1, y: int = 2, *, ax: Ax = None, **kwargs: Any) -> Figure:
        """The PCs in the plane of two modes; for a table, its rows' scores, named if they are few."""
        model = self._model
        if x == y or not {x, y} <= set(model.numbers.tolist()):
            raise EofError(
                f"x={x!r} and y={y!r} must be two different modes of {model.numbers.tolist()}. "
                "For more, raise n_modes=."
            )
        axes = one_axes(ax, (5.5, 4.6))
        draw_scatter(axes, model.take(model.index_of([x, y])), kwargs)
        return figure_of(axes)

    def regression(
        self,
        maps: xr.Dataset,
        *,
        ax: Ax = None,
        mode: Mode = None,
        projection: Projection = None,
        coastlines: Coastlines = True,
        **kwargs: Any,
    ) -> Figure:
        """The `slope` of ``modes.regress(field)``, stippled where `significant`. Options as in `patterns`."""
        if not isinstance(maps, xr.Dataset) or not {"slope", "significant", "mode"} <= set(maps.variables):
            raise EofError("maps must hold slope, significant and mode. Pass the result of modes.regress(field).")
        model = self._model.take(self._model.index_of(maps["mode"].values))
        slopes = maps["slope"].assign_coords(significant=maps["significant"].fillna(0).astype(bool))
        slopes = slopes if "mode" in slopes.dims else slopes.expand_dims("mode")

        def panels(index: int) -> list[Panel]:
            slope = slopes.isel(mode=index)
            what = str(slope.attrs.get("long_name", "regression")).removesuffix(" on the PC")
            share = text.percent(model.variance_fraction[index])
            title = f"{what[:1].upper()}{what[1:]} on PC {model.numbers[index]} ({share})"
            label = units_label(slope.attrs.get("units"))
            return [panel_of(field, title, words, label) for field, words in slices(slope, slope, None)]

        heading = f"Dots: {maps['significant'].attrs.get('long_name', 'significant')}"
        return _draw_modes(model, panels, ax, mode, projection, coastlines, kwargs, heading)

    def __repr__(self) -> str:
        return "Call plot(), or plot.patterns(), .pcs(), .spectrum(), .scatter() or .regression(maps)."

    def _draw_pcs(self, ax: Axes, indices: list[int], style: dict[str, Any], with_variance: bool = True) -> None:
        model, pcs = self._model, pcs_of(self._model)
        names = [
            f"PC {model.numbers[index]}" + f" ({text.percent(model.variance_fraction[index])})" * with_variance
            for index in indices
        ]
        keys = names if len(names) > 1 else [""]
        series = {key: pcs.isel(mode=index) for key, index in zip(keys, indices, strict=True)}
        draw_series(ax, series, model.preprocessing.time, style)
        text.set_title(ax, names[0] if len(names) == 1 else "Principal components")


def _draw_modes(
    model: Model,
    panels_of: Callable[[int], list[Panel]],
    ax: Ax,
    mode: Mode,
    projection: Projection,
    coastlines: Coastlines,
    options: dict[str, Any],
    heading: str | None = None,
) -> Figure:
    given = listed(ax)
    if given and projection is not None:
        raise EofError(
            "Axes cannot change their projection. Leave out ax=, "
            "or make them with plt.subplots(subplot_kw={'projection': ...})."
        )
    count = max(len(given) // len(panels_of(0)), 1) if given else 3
    modes = [panels_of(index) for index in chosen(model, mode, count)]
    each = len(modes[0])
    if not given:
        page = sheet(modes, projection, options.pop("figsize", None))
        places = page.panels
    elif len(given) in (len(modes), len(modes) * each):
        # With one axes for a mode, its first panel stands for it, and the title says which that is.
        each = len(given) // len(modes)
        places = [given[start : start + each] for start in range(0, len(given), each)]
    else:
        raise EofError(
            f"ax= holds {len(given)} axes, and these modes take {len(modes) * each} ({each} a mode). "
            "Pass that many, or pick others with mode=."
        )
    for axes, panels in zip(places, modes, strict=True):
        draw_mode(axes, panels[:each], coastlines, options)
    if not given:
        text.add_letters(page.in_reading_order)
        text.set_heading(page.figure, heading or text.heading(model))
    return figure_of(places[0][0])
