"""eofkit's figures for any map, for a travelling mode's phases, and for the metrics of `Modes.compare`."""

from collections.abc import Sequence
from typing import Any, Unpack

import numpy as np
import xarray as xr
from matplotlib.collections import QuadMesh
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from eofkit._plotting import options
from eofkit._plotting.evaluation import Metrics, metrics_table, portrait_figure, taylor_figure
from eofkit._plotting.fields import map_figure
from eofkit._plotting.phase_space import phase_space_figure

__all__ = ["map", "phase_space", "portrait", "taylor"]


def __dir__() -> list[str]:
    return __all__


@options.plot_call(options.PanelOptions, *options.PANEL_ARTISTS)
def map(
    field: xr.DataArray | xr.Dataset,
    significant: xr.DataArray | xr.Dataset | np.ndarray | bool | None = None,
    *,
    ax: options.Ax = None,
    variable: str | Sequence[str] | None = None,
    sel: options.Sel = None,
    projection: options.Projection = None,
    coastlines: options.Coastlines = True,
    figsize: options.Size = None,
    **kwargs: Unpack[options.PanelOptions],
) -> Figure:
    """Draw any field as a map. Its other dimensions, such as `lag` or `mode`, become panels.

    A field of time, lag or a composite's groups by one axis of space is drawn as a Hovmöller diagram.

    Parameters
    ----------
    field : DataArray or Dataset
        A field, or the result of ``regress``, ``composite``, ``cross_validate``, ``terciles`` or ``forecast``.
        Tercile probabilities are drawn as the most likely tercile, and a complex field as arrows. Text and a few
        whole numbers are categories, with a colour each.
    significant : DataArray, Dataset or False, optional
        Where to stipple: a mask, or the result of ``regress``, ``composite`` or ``bootstrap``. By default a
        Dataset's own `significant`; False leaves the dots out.
    {ax}
    variable : str or list of str, optional
        Which of a Dataset's variables to draw, such as "correlation". By default the slope, the composite or
        the skill maps.
    {sel}
    {projection}
    {coastlines}
    {figure}
    {panels}

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> import eofkit.plot
    >>> air = eofkit.sample("a1b").air_temperature
    >>> warming = air[-30:].mean("time") - air[:30].mean("time")
    >>> figure = eofkit.plot.map(warming.assign_attrs(units="degC"), warming > 6, width="single")
    >>> figure.axes[1].get_ylabel()
    '°C'
    """
    settings = options.PlotSettings.of(kwargs, ax, projection=projection, coastlines=coastlines, figsize=figsize)
    return map_figure(field, significant, variable, sel, settings)


@options.plot_call(options.LineOptions, Line2D)
def phase_space(
    pcs: Any, *, ax: options.Ax = None, figsize: options.Size = None, **kwargs: Unpack[options.LineOptions]
) -> Figure:
    """Draw the path of two modes through the eight phases of `eofkit.oscillation`, coloured by time.

    Series named RMM1 and RMM2 get the regions of the Madden-Julian oscillation. An ensemble is drawn as its members
    and their mean.

    Parameters
    ----------
    pcs : DataArray, Modes, Dataset, DataFrame or a pair of series
        Two series, in order: PCs with two modes, or a table with two columns. One complex PC is its two parts.
    {ax}
    {figure}
    **kwargs
        Properties of the line. With `color`, the path has that one colour, so that several can share an `ax`;
        `label` names each in the legend.

    Returns
    -------
    matplotlib.figure.Figure

    References
    ----------
    Wheeler, M. C. and Hendon, H. H. (2004). An all-season real-time multivariate MJO index: Development of an index
    for monitoring and prediction. Monthly Weather Review, 132, 1917-1932.

    Examples
    --------
    >>> import eofkit.plot
    >>> modes = eofkit.sample("sst").eof.fit(n_modes=2, deseason=True)
    >>> eofkit.plot.phase_space(modes).axes[0].get_xlabel()
    'PC 1'
    """
    return phase_space_figure(pcs, options.PlotSettings.of(kwargs, ax, figsize=figsize))


@options.plot_call(options.LineOptions, Line2D)
def taylor(
    metrics: Metrics,
    *,
    ax: options.Ax = None,
    mode: int | str | Sequence[int | str] | None = None,
    ncols: int | None = None,
    figsize: options.Size = None,
    **kwargs: Unpack[options.LineOptions],
) -> Figure:
    """Draw a Taylor diagram of each run's pattern correlation and relative standard deviation.

    Each mode has its own diagram, except that the modes of a single run share one.

    Parameters
    ----------
    metrics : Dataset, dict of Dataset, or DataFrame
        The result of ``modes.compare(field)``, such results by run name, or the table in the `metrics.csv` of
        ``eofkit evaluate``.
    {ax}
    mode : int, str or list, optional
        The mode numbers or recipes to draw. By default all, or as many as `ax` has room for.
    {ncols}
    {figure}
    **kwargs
        Properties of the markers, such as `markersize`.

    Returns
    -------
    matplotlib.figure.Figure

    References
    ----------
    Taylor, K. E. (2001). Summarizing multiple aspects of model performance in a single diagram. Journal of
    Geophysical Research, 106(D7), 7183-7192.

    Examples
    --------
    >>> import eofkit.plot
    >>> reference = eofkit.sample("a1b").eof.fit(n_modes=2, detrend=2)
    >>> figure = eofkit.plot.taylor({"E1": reference.compare(eofkit.sample("e1"))}, mode=1)
    >>> figure.legends[0].get_texts()[-1].get_text()
    'E1'
    """
    settings = options.PlotSettings.of(kwargs, ax, ncols=ncols, figsize=figsize)
    return taylor_figure(metrics_table(metrics, ["pattern_correlation", "pattern_std_ratio"], mode), settings)


@options.plot_call(options.ColourOptions, QuadMesh)
def portrait(
    metrics: Metrics,
    *,
    ax: options.Ax = None,
    metric: str = "pattern_correlation",
    mode: int | str | Sequence[int | str] | None = None,
    figsize: options.Size = None,
    **kwargs: Unpack[options.ColourOptions],
) -> Figure:
    """Draw one metric as a table of colours, with a row for each run and a column for each mode.

    Beyond 45 runs, the members of each model are averaged.

    Parameters
    ----------
    metrics : Dataset, dict of Dataset, or DataFrame
        As for `taylor`.
    {ax}
    metric : str, default "pattern_correlation"
        Any metric of ``compare``. "rmse" is coloured relative to each mode's median, since modes differ in units.
    mode : int, str or list, optional
        The mode numbers or recipes to draw. By default all.
    {figure}
    colorbar : bool, default True
        Whether to add a colour bar.
    cmap, levels, vmin, vmax, norm, extend : optional
        The colour scale, as in matplotlib.

    Returns
    -------
    matplotlib.figure.Figure

    References
    ----------
    Gleckler, P. J., Taylor, K. E. and Doutriaux, C. (2008). Performance metrics for climate models. Journal of
    Geophysical Research, 113, D06104.

    Examples
    --------
    >>> import eofkit.plot
    >>> reference = eofkit.sample("a1b").eof.fit(n_modes=2, detrend=2)
    >>> figure = eofkit.plot.portrait({"E1": reference.compare(eofkit.sample("e1"))}, metric="amplitude_ratio")
    >>> figure.axes[0].get_title()
    'Amplitude ratio'
    """
    settings = options.PlotSettings.of(kwargs, ax, figsize=figsize)
    return portrait_figure(metrics_table(metrics, [metric], mode), metric, settings)
