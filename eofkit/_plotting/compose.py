"""From panels and charts to a finished figure. Every plot call ends here."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import count, product, takewhile
from string import ascii_lowercase
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.collections import PathCollection, PolyCollection, QuadMesh
from matplotlib.colors import BoundaryNorm
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch, Rectangle

from eofkit._errors import EofError, Option, counted
from eofkit._plotting.colour_bars import ColourKey
from eofkit._plotting.colours import FIXED_PALETTES, MISSING, SCALE_OPTIONS, TERCILE_PALETTES, Scale
from eofkit._plotting.contours import Contours
from eofkit._plotting.maps.coastlines import add_borders
from eofkit._plotting.maps.drawing import draw_map
from eofkit._plotting.options import WIDTHS, PlotSettings, style_for
from eofkit._plotting.page import LABELS_HEIGHT, LABELS_WIDTH, Page, Slot
from eofkit._plotting.panels import ARROWS, SIGNIFICANT, Panel, by_hemisphere
from eofkit._plotting.sections import draw_profile, draw_section, has_bars, section_size
from eofkit._plotting.significance import caption
from eofkit._plotting.text import add_legend, font, points, set_title, size_of, thin_ticks, wrapped

# Inches.
_USABLE_HEIGHT = 7.8
_NARROWEST_COLUMN, _TALLEST_MAP, _TALLEST_BESIDE_CHART, _SECTION_HEIGHT = 1.4, 3.0, 1.75, 1.6
# As width over height, summed over one or two maps. Wider ones go above their series, and a strip takes a whole row.
_WIDEST_BESIDE_CHART, _STRIP = {1: 4.5, 2: 5.8}, 9
# The groups of a composite are stacked from this shape on, so that the eye can follow a wave from one to the next.
_STACKED_STRIP, _STACKED_TITLE_HEIGHT, _MOST_STACKS = 2.8, 0.25, 3
_MOST_WITH_GRATICULE = 12
_CONTOUR_OPTIONS = {"alpha", "rasterized", "zorder", "gid", "label"}
# Beyond this, a cell is smaller than a printed dot: contours look the same, and take seconds and megabytes.
_MOST_CONTOURED = 500_000
_FEWEST_CONTOURED_ROWS = 3
_ARROW_KEY_POINTS = 9


@dataclass(frozen=True, eq=False)
class Chart:
    """Anything that draws itself, and its title, on plain axes. `height` and `shape` are as for a `Slot`.

    `draw` returns the key to its colours, if it needs a colour bar.
    """

    draw: Callable[[Axes], ColourKey | None]
    height: float = 0.9
    shape: float | None = None


@dataclass(frozen=True)
class PanelGroup:
    """Panels that belong together and may share colour bars, such as those of one mode, with their series."""

    panels: Sequence[Panel] = ()
    chart: Chart | None = None


Item = Panel | Chart
Row = list[tuple[Item | None, float]]  # with each one's share of the width


def compose(
    groups: Sequence[PanelGroup],
    settings: PlotSettings,
    *,
    heading: str = "",
    note: str = "",
    missing: str = "no data",
    significant: Any = None,
    below: Sequence[Chart] = (),
    legend: tuple[Sequence[Artist], Sequence[str]] | None = None,
    width: float = WIDTHS["double"],
) -> Figure:
    """The groups, then the charts `below` them, then the `legend` and the `note` at the foot.

    `heading` and `width` are defaults, which the user's options replace. `significant` is explained in the note,
    and `missing` says there why cells have no value.
    """
    groups = _with_polar_caps(groups, settings)
    by_scale = _by_colour_scale(groups, settings)
    _refuse_unused(by_scale, settings)
    every_panel = [panel for panels in by_scale for panel in panels]
    contours = (
        None if settings.contours is None else Contours.of(settings.contours, settings.contour_levels, every_panel)
    )
    if settings.axes:
        items = [item for group in groups for item in (*group.panels, group.chart) if item]
        return _draw_on_given([*items, *below], by_scale, settings, legend, contours)
    is_stacked = _are_strips_of_groups(groups, settings)
    rows, needed = (_stack if is_stacked else _arrange)(groups, settings, settings.inches or width)
    width = settings.inches or (width if below else float(np.clip(needed, WIDTHS["single"], width)))
    if below:
        rows += _in_rows(below, len(below) if width > 5 else 1)
    has_charts = any(group.chart for group in groups)
    slots = {item: _slot(item, weight, settings, has_charts) for row in rows for item, weight in row if item}
    for panels in by_scale:
        if settings.colorbar and panels[0].is_coloured:
            slots[panels[-1]].bar_side = _bar_side(panels, rows, slots[panels[-1]], width)
    height = None if settings.figsize is None else settings.figsize[1]
    page = Page([[slots[item] if item else None for item, _ in row] for row in rows], width, height)

    with_graticule = len(every_panel) <= _MOST_WITH_GRATICULE or is_stacked
    for panels in by_scale:
        own = [slots[panel] for panel in panels]
        key = _draw_panels([slot.ax for slot in own], panels, settings, contours, with_graticule=with_graticule)
        if is_stacked:
            for slot in own[:-1]:
                slot.ax.tick_params(labelbottom=False)
        if key and settings.colorbar:
            _add_bar(page, own, key)
    for item, slot in slots.items():
        if isinstance(item, Chart) and (key := item.draw(slot.ax)) and settings.colorbar:
            slot.bar_side = "bottom"
            _add_bar(page, [slot], key)
    if settings.letters or (settings.letters is None and len(slots) > 1):
        _add_letters(slot.ax for slot in page.slots)
    notes = [note, caption(significant, _marks(every_panel, settings)), contours.note if contours else ""]
    if any(panels[0].palette == "phase" and panels[0].is_coloured for panels in by_scale):
        notes.append("Blank: the amplitude is too small for a phase")
    if any(each.get_gid() == "missing" for slot in page.slots for each in slot.ax.get_children()):
        if legend:
            legend = [*legend[0], Patch(facecolor=MISSING)], [*legend[1], missing.capitalize()]
        else:
            notes.append(f"Dark grey: {missing}")
    if legend:
        add_legend(page.figure, *legend, width - 0.1, loc="outside lower center")
    page.finish(heading if settings.title is None else settings.title or "", ". ".join(filter(None, notes)))
    return page.figure


def panels_figure(
    groups: list[list[Panel]], settings: PlotSettings, heading: str, note: str = "", *, significant: Any = None
) -> Figure:
    """A figure with no charts."""
    return compose(
        [PanelGroup(panels) for panels in groups], settings, heading=heading, note=note, significant=significant
    )


def _with_polar_caps(groups: Sequence[PanelGroup], settings: PlotSettings) -> Sequence[PanelGroup]:
    """Polar fields get a map of each hemisphere, unless the projection or the number of axes says otherwise."""
    if settings.projection is not None:
        return groups
    split = by_hemisphere([group.panels for group in groups])
    if settings.axes and len(settings.axes) != sum(map(len, split)):
        return groups
    return [PanelGroup(panels, group.chart) for panels, group in zip(split, groups, strict=True)]


def _by_colour_scale(groups: Sequence[PanelGroup], settings: PlotSettings) -> list[list[Panel]]:
    sharing: dict[tuple, list[Panel]] = {}
    for index, group in enumerate(groups):
        for panel in group.panels:
            key = (settings.colorbar == "shared" or str(index), panel.scale, panel.palette, panel.is_coloured)
            sharing.setdefault(key, []).append(panel)
    return list(sharing.values())


def _are_strips_of_groups(groups: Sequence[PanelGroup], settings: PlotSettings) -> bool:
    if settings.ncols or len(groups) > _MOST_STACKS or len({len(group.panels) for group in groups}) > 1:
        return False
    for group in groups:
        strips = [each for each in group.panels if (each.shape(settings.projection) or 0) >= _STACKED_STRIP]
        labels = {str(each.field["group"].values) for each in strips if "group" in each.field.coords}
        if len(labels) < max(len(group.panels), 2):
            return False
    return True


def _stack(groups: Sequence[PanelGroup], settings: PlotSettings, width: float) -> tuple[list[Row], float]:
    """As `_arrange`, with a column for each variable."""
    rows: list[Row] = [[(panel, 1.0) for panel in row] for row in zip(*(each.panels for each in groups), strict=True)]
    shape = max(group.panels[0].shape(settings.projection) or 0 for group in groups)
    tall = max(_USABLE_HEIGHT / len(rows) - _STACKED_TITLE_HEIGHT, 0.4)
    return rows, min(len(groups) * (tall * shape + LABELS_WIDTH), width)


def _arrange(groups: Sequence[PanelGroup], settings: PlotSettings, width: float) -> tuple[list[Row], float]:
    """The rows, and the width that they need."""
    charts = [group.chart for group in groups if group.chart]
    panels = [panel for group in groups for panel in group.panels]
    if not panels:
        shape = charts[0].shape
        columns = settings.ncols or (_best_columns(len(charts), shape, width, _USABLE_HEIGHT)[0] if shape else 1)
        return _in_rows(charts, min(columns, len(charts))), width
    each = max(len(group.panels) for group in groups)
    shapes = [panel.shape(settings.projection) or section_size(panel)[0] for panel in panels]
    shape = max(shapes)
    if not charts:
        together = [panels] if each == 1 or settings.ncols else [list(group.panels) for group in groups]
        height, run = _USABLE_HEIGHT / len(together), _panels_per_label(together[0])
        columns, tall = _best_columns(max(map(len, together)), shape, width, height, run)
        columns = min(settings.ncols or columns, len(panels))
        needed = width if settings.ncols else columns * (tall * shape + 2 * LABELS_WIDTH)
        return [row for own in together for row in _in_rows(own, columns)], needed
    rows: list[Row] = []
    if each == 1 and settings.ncols and settings.ncols > 1:  # modes side by side, each above its series
        columns = min(settings.ncols, len(groups))
        for pair in zip(_in_rows(panels, columns), _in_rows(charts, columns), strict=True):
            rows += pair
    elif (
        each <= 2
        and sum(shapes[:each]) < _WIDEST_BESIDE_CHART[each]
        and width > 2.3 * (each + 1)
        and (settings.ncols or each) >= each
    ):
        room = width - (each + 1.5) * LABELS_WIDTH
        wide = np.clip(_TALLEST_BESIDE_CHART * np.array(shapes[:each]), 1.6, 0.56 * room)
        weights = [*wide, max(room - wide.sum(), 0.4 * room)]
        rows = [list(zip([*group.panels, group.chart], weights, strict=False)) for group in groups]
    else:
        columns = settings.ncols or _best_columns(each, shape, width, _USABLE_HEIGHT / len(groups) - 1.1)[0]
        for group in groups:
            rows += _in_rows(group.panels, min(columns, each)) + _in_rows([group.chart] if group.chart else [], 1)
    return rows, width


def _panels_per_label(panels: Sequence[Panel]) -> int:
    """Of a composite, which has several for each group if it has lags."""
    labels = {str(each.field["group"].values) for each in panels if "group" in each.field.coords}
    return len(panels) // len(labels) if len(labels) > 1 else 1


def _best_columns(n_panels: int, shape: float, width: float, height: float, run: int = 1) -> tuple[int, float]:
    """The number of columns that gives large panels and leaves little empty, and the panels' height.

    Each `run` of panels stays in one row, if that is wide enough.
    """
    scored = []
    most = 1 if shape > _STRIP else int(np.clip(width // _NARROWEST_COLUMN, 1, n_panels))
    for columns in range(run, most + 1, run) or range(1, most + 1):
        rows, room = -(-n_panels // columns), width / columns - LABELS_WIDTH * (1 if columns < 4 else 0.5)
        # A figure that cannot fit on a page grows longer, so its panels keep some height.
        tall = min(max(room, 0.1) / shape, _TALLEST_MAP, max(height / rows - LABELS_HEIGHT, 0.4))
        scored.append((tall * (n_panels / (rows * columns)) ** 2 * (tall * shape / max(room, 0.1)), columns, tall))
    return max(scored)[1:]


def _in_rows(items: Sequence[Item], columns: int) -> list[Row]:
    padded = [*items, *[None] * (-len(items) % columns)]
    return [[(item, 1.0) for item in padded[start : start + columns]] for start in range(0, len(padded), columns)]


def _slot(item: Item, weight: float, settings: PlotSettings, has_charts: bool) -> Slot:
    if isinstance(item, Chart):
        return Slot(item.height, item.shape, weight)
    view = item.view(settings.projection)
    if view is None:
        return Slot(_SECTION_HEIGHT * section_size(item)[1] * (0.85 if has_charts else 1.2), None, weight)
    return Slot(_TALLEST_BESIDE_CHART if has_charts else _TALLEST_MAP, view.shape, weight, view.projection)


def _bar_side(panels: list[Panel], rows: list[Row], slot: Slot, width: float) -> str:
    """On the right of a single panel that has the height and the width for it, and otherwise below."""
    row = next(row for row in rows if any(item is panels[0] for item, _ in row))
    wide = (width - LABELS_WIDTH * len(row)) * slot.weight / sum(weight for _, weight in row) - 0.5
    is_low = slot.shape is not None and wide / slot.shape < 1.05
    is_below = len(panels) > 1 or is_low or len(row) > 2 or wide < 1.2 or panels[0].palette in TERCILE_PALETTES
    return "bottom" if is_below else "right"


def _add_bar(page: Page, slots: list[Slot], key: ColourKey) -> None:
    last = slots[-1]
    row = next(row for row in page.rows if last in row)
    if sum(slot.bar_side == "bottom" for slot in row) > 1:  # each bar keeps to its own neighbouring slots
        slots = list(takewhile(lambda slot: slot in slots, row[row.index(last) :: -1]))
    last.bar_ax = key.add_fitted_bar([slot.ax for slot in slots], is_below=last.bar_side == "bottom")


def _draw_on_given(
    items: list[Item],
    by_scale: list[list[Panel]],
    settings: PlotSettings,
    legend: tuple[Sequence[Artist], Sequence[str]] | None,
    contours: Contours | None,
) -> Figure:
    if len(settings.axes) != len(items):
        raise EofError(
            f"This plot has {counted(len(items), 'panel')}, and ax= holds {len(settings.axes)} axes. Pass one for each."
        )
    place = dict(zip(items, settings.axes, strict=True))
    for panels in by_scale:
        axes = [place[panel] for panel in panels]
        if (key := _draw_panels(axes, panels, settings, contours)) and settings.colorbar:
            key.add_bar(axes)
    for chart in (item for item in items if isinstance(item, Chart)):
        if (key := chart.draw(place[chart])) and settings.colorbar:
            key.add_bar([place[chart]])
    first, last = settings.axes[0], settings.axes[-1]
    if legend:
        add_legend(last, *legend, 2, loc="upper left", bbox_to_anchor=(1.15, 1), ncols=-(-len(legend[0]) // 25))
    if settings.title is not None and len(items) == 1:
        first.title.set_text(settings.title or "")
    elif settings.title:
        first.figure.suptitle(settings.title, **font("heading"))
    if settings.letters:
        _add_letters(settings.axes)
    for ax in settings.axes:
        ax.title.set_text(wrapped(ax.get_title(), max(size_of(ax)[0] + 0.5, 1.8), points("title")))
        thin_ticks(ax.xaxis)
        thin_ticks(ax.yaxis)
    return first.figure.figure  # the whole figure, also where the axes are in a subfigure


def _add_letters(axes: Iterable[Axes]) -> None:
    """(a), (b), ... for a caption to refer to."""
    letters = ("".join(each) for length in count(1) for each in product(ascii_lowercase, repeat=length))
    for ax, letter in zip(axes, letters, strict=False):
        ax.title.set_text(f"({letter}) {ax.get_title()}".strip())


def _can_hatch(panel: Panel) -> bool:
    """Stations and lines have no area."""
    return SIGNIFICANT in panel.field.coords and panel.is_coloured and not (panel.cells and panel.cells.is_points)


def _marks(panels: Sequence[Panel], settings: PlotSettings) -> str:
    """What marks significance."""
    if not settings.hatch:
        return "Dots"
    is_all = all(_can_hatch(panel) for panel in panels if SIGNIFICANT in panel.field.coords)
    return "Hatching" if is_all else "Hatching and dots"


def _is_contoured(panel: Panel, settings: PlotSettings) -> bool:
    if (
        not panel.is_coloured
        or panel.palette in (*FIXED_PALETTES, "categories")
        or (panel.cells and panel.cells.corners is None)
    ):
        return False
    if settings.kind is not None:
        return settings.kind == "contour"
    return (
        set(settings.style) <= {*_CONTOUR_OPTIONS, *SCALE_OPTIONS}  # options such as `edgecolors` ask for cells
        and isinstance(settings.style.get("norm"), BoundaryNorm | None)  # other norms ask for continuous colours
        and panel.field.size <= _MOST_CONTOURED
        and min(panel.field.shape) >= _FEWEST_CONTOURED_ROWS
    )


def _options_used(panel: Panel, settings: PlotSettings, *, contoured: bool) -> set[str]:
    """Those that bear on this panel, of the options that only some kinds of panel take."""
    if not panel.is_coloured:
        return set(style_for(Rectangle if has_bars(panel) else Line2D, settings.style))
    artist: type = QuadMesh
    if panel.cells and panel.cells.corners is None:
        artist = PathCollection if panel.cells.is_points else PolyCollection
    used = {"kind", *_CONTOUR_OPTIONS} if contoured else set(style_for(artist, settings.style))
    used = used - set(SCALE_OPTIONS) if panel.palette in (*FIXED_PALETTES, "categories") else used | set(SCALE_OPTIONS)
    used |= {"contours", "cmap"} if panel.categories else {"contours"}
    return used | {"projection", "coastlines", "borders"} if panel.cells else used


def _refuse_unused(by_scale: list[list[Panel]], settings: PlotSettings) -> None:
    """An option must bear on at least one panel. A figure of charts alone hands its options to them."""
    given = dict(settings.style) if by_scale else {}
    if settings.hatch and not any(_can_hatch(panel) for panels in by_scale for panel in panels):
        raise EofError(
            Option("hatch", True),
            " marks the significant area of a grid, and this figure has none: it lacks ",
            Option("significant"),
            ", or shows only stations or lines. Leave it out.",
        )
    given |= {
        "contours": settings.contours,
        "kind": "contour" if settings.kind == "contour" else None,
        "projection": settings.projection,
        "borders": settings.borders or None,
        "coastlines": settings.coastlines if isinstance(settings.coastlines, str) else None,
    }
    used: set[str] = set()
    for panels in by_scale:
        used = used.union(
            *(_options_used(each, settings, contoured=_is_contoured(panels[0], settings)) for each in panels)
        )
    if unused := [name for name, value in given.items() if value is not None and name not in used]:
        shown = " and ".join(dict.fromkeys(_described(panels[0], settings) for panels in by_scale)) or "charts"
        raise EofError(Option(unused[0]), f" has no effect on this figure, which shows {shown}. Leave it out.")


def _described(panel: Panel, settings: PlotSettings) -> str:
    if not panel.is_coloured:
        return "bars" if has_bars(panel) else "lines"
    if panel.palette in FIXED_PALETTES:
        return f"{panel.palette} in fixed colours"
    if panel.categories:
        return "categories"
    if not panel.cells:
        return "sections"
    return "contours" if _is_contoured(panel, settings) else "points" if panel.cells.is_points else "cells"


def _draw_panels(
    axes: Sequence[Axes],
    panels: Sequence[Panel],
    settings: PlotSettings,
    contours: Contours | None,
    *,
    with_graticule: bool = True,
) -> ColourKey | None:
    """On one colour scale."""
    values = np.concatenate([panel.values.ravel() for panel in panels])
    if names := panels[0].categories:
        scale = Scale.of_categories(len(names), settings.style.get("cmap"))
    else:
        scale = Scale.of(values, panels[0].palette, settings.style)
    style = {name: value for name, value in settings.style.items() if name not in SCALE_OPTIONS}
    contoured = _is_contoured(panels[0], settings)
    if contoured:
        style = {name: value for name, value in style.items() if name in _CONTOUR_OPTIONS}
    drawn = None
    for ax, panel in zip(axes, panels, strict=True):
        if panel.cells is not None:
            drawn = draw_map(
                ax,
                panel,
                scale,
                style,
                coastlines=settings.coastlines,
                contoured=contoured,
                hatched=settings.hatch,
                with_graticule=with_graticule,
            )
            if settings.borders:
                add_borders(ax)
        elif panel.is_coloured:
            drawn = draw_section(ax, panel, scale, style, contoured=contoured, hatched=settings.hatch)
        else:
            draw_profile(ax, panel, style)
        if contours and panel.is_coloured:
            contours.draw(ax, panel)
        has_arrows = panel.cells is not None and ARROWS in panel.field.coords
        set_title(ax, panel.title, _ARROW_KEY_POINTS if has_arrows else 0)
    if drawn is not None:
        return ColourKey(drawn, scale, panels[0].label, dict(enumerate(names)) or None)
    if len(axes) > 1:
        _share_limits(axes)
    return None


def _share_limits(axes: Sequence[Axes]) -> None:
    """Profiles have no colours to share, so they share their range."""
    corners = np.concatenate([ax.dataLim.get_points() for ax in axes])
    for ax in axes:
        ax.update_datalim(corners)
        ax.autoscale_view()
