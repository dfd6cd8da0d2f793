"""A figure of a given width, whose height follows from its rows of axes. All lengths are in inches.

matplotlib's constrained layout places the axes and their labels, but only within a given size, which leaves gaps round
maps of a fixed shape. So the height of each row is worked out here, from the widths that the layout finds.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import matplotlib as mpl
import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.text import Text

from eofkit._plotting.text import font, size_of, thin_ticks, wrapped

_PAGE_HEIGHT = 247 / 25.4
_PAD, _TITLE_GAP = 0.05, 0.3
_LEAST_SCALE = 0.55  # rather than shrink the rows further, the figure grows longer than a page
# Guesses of the room that labels take, until they can be measured.
LABELS_WIDTH, LABELS_HEIGHT, _BAR_DEPTH = 0.6, 0.55, 0.45
_MOST_ROUNDS, _TOLERANCE = 4, 0.01
# A journal's 7 pt text is hard to read on a screen at matplotlib's usual resolution.
_ENLARGEMENT = 1.3
_TRUETYPE: Any = {"pdf.fonttype": 42, "ps.fonttype": 42}


class JournalFigure(Figure):
    """Saves with fonts that can be edited, and shows once in a notebook."""

    def savefig(self, fname: Any, **kwargs: Any) -> None:
        is_pdf_pages = hasattr(fname, "attach_note")  # the class is slow to import
        # PdfPages embeds its fonts later, when it closes, and they must be of the type that the pages were drawn for.
        with mpl.rc_context({} if is_pdf_pages else _TRUETYPE):
            super().savefig(fname, **kwargs)

    def _repr_mimebundle_(self, **_: Any) -> dict[str, Any]:
        # A notebook shows a cell's value and then every open figure, which would be this one twice.
        if "inline" in plt.get_backend():
            plt.close(self)
        return {}


@dataclass(eq=False)
class Slot:
    """The place of one axes. With a `shape` (width over height), `height` is the most that it may take."""

    height: float
    shape: float | None = None
    weight: float = 1  # its share of the row's width
    projection: Any = None
    bar_side: str | None = None  # of its colour bar; the last slot of those that share a bar has it
    bar_ax: Axes | None = None
    ax: Axes = field(init=False)


class Page:
    """Make it, draw on its slots' axes, and call `finish`. None in a row is an empty place."""

    def __init__(self, rows: Sequence[Sequence[Slot | None]], width: float, height: float | None) -> None:
        self.width, self.height = width, height
        self.rows = [[slot for slot in row if slot] for row in rows]
        self.slots = [slot for row in self.rows for slot in row]
        dpi = _ENLARGEMENT * mpl.rcParams["figure.dpi"]
        self.figure = plt.figure(figsize=(width, _PAGE_HEIGHT), dpi=dpi, layout="none", FigureClass=JournalFigure)
        weights = [slot.weight if slot else 1 for slot in rows[0]]
        self._grid = self.figure.add_gridspec(len(rows), len(weights), width_ratios=weights)
        for index, row in enumerate(rows):
            if len(row) == len(weights):
                places = [self._grid[index, column] for column in range(len(row))]
            elif len(row) == 1:
                places = [self._grid[index, :]]
            else:
                divided = self._grid[index, :].subgridspec(1, len(row))
                places = [divided[column] for column in range(len(row))]
            for slot, place in zip(row, places, strict=True):
                if slot:
                    slot.ax = self.figure.add_subplot(place, projection=slot.projection)
        self._unwrapped: dict[Text, str] = {}
        self._guess_sizes()

    def finish(self, heading: str, note: str) -> None:
        if heading:
            self._wrap(self.figure.suptitle(heading, **font("heading")), self.width - 2 * _PAD)
        if note:
            self._wrap(self.figure.supxlabel(note, color="0.25", **font()), self.width - 2 * _PAD)
        # The layout misjudges the labels of axes that do not fill their place, so maps are stretched while it runs.
        maps = [slot.ax for slot in self.slots if slot.shape and slot.ax.get_adjustable() == "box"]
        aspects = [ax.get_aspect() for ax in maps]
        for ax in maps:
            ax.set_aspect("auto")
        for slot in self.slots:  # what is drawn stays within the frame, and is slow to measure
            for artist in (*slot.ax.collections, *slot.ax.artists, *slot.ax.lines, *slot.ax.patches):
                artist.set_in_layout(False)
        self._lay_out()
        for ax, aspect in zip(maps, aspects, strict=True):
            ax.set_aspect(aspect, anchor="C" if self.height else "N")
            ax.apply_aspect()  # so that its ticks are thinned for the size at which it is drawn
        for ax in self.figure.axes:
            thin_ticks(ax.xaxis)
            thin_ticks(ax.yaxis)

    def _guess_sizes(self) -> None:
        """Ticks, dots and legends are chosen for the size of their axes, before there are labels to lay out."""
        columns, bars = self._grid.ncols, sum(slot.bar_side == "right" for slot in self.rows[0])
        share = max(1 - (columns * LABELS_WIDTH + bars * _BAR_DEPTH) / self.width, 0.4)
        gap = (1 - share) / columns
        self.figure.subplots_adjust(left=gap / 2, right=1 - gap / 2, wspace=gap * columns / share)
        bars = sum(any(slot.bar_side == "bottom" for slot in row) for row in self.rows)
        self._heights = self._row_heights(LABELS_HEIGHT * (len(self.rows) + 0.5) + _BAR_DEPTH * bars)
        self._grid.set_height_ratios(self._heights)
        self.figure.set_figheight(self._heights.sum())
        self.figure.subplots_adjust(bottom=0, top=1, hspace=0)

    def _lay_out(self) -> None:
        # The engine is not attached to the figure, which would run it again at every save.
        engine = ConstrainedLayoutEngine(w_pad=_PAD, h_pad=_PAD, wspace=0, hspace=0)
        self._wrap_labels()
        # The labels are measured with room to spare: in too low a figure, the layout gives up.
        self.figure.set_figheight(self._heights.sum() + 3 * LABELS_HEIGHT * (len(self.rows) + 1))
        engine.execute(self.figure)
        for _ in range(_MOST_ROUNDS):
            found = np.array([_place_of(row[0].ax)[1] for row in self.rows])
            labels = self.figure.get_figheight() - found.sum()
            self._heights = self._row_heights(labels)
            is_rewrapped = self._wrap_labels()
            if not is_rewrapped and np.abs(self._heights - found).max() < _TOLERANCE:
                break
            # A row with a grid of its own holds its labels too, so it takes more than its axes' height.
            ratios = np.array(self._grid.get_height_ratios())
            taken = ratios * found[0] / ratios[0]
            self._grid.set_height_ratios(taken + self._heights - found)
            self.figure.set_figheight(self.height or labels + self._heights.sum())
            engine.execute(self.figure)

    def _row_heights(self, labels: float) -> np.ndarray:
        """What each row wants, scaled to the room that the `labels` leave. At a set height, charts stretch first."""
        heights = np.array([max(map(self._wanted_height, row)) for row in self.rows])
        room = (self.height or _PAGE_HEIGHT) - labels
        if not self.height:
            return heights * np.clip(room / heights.sum(), _LEAST_SCALE, 1)
        is_chart = np.array([all(slot.shape is None for slot in row) for row in self.rows])
        if heights.sum() < room and is_chart.any():
            heights[is_chart] *= (room - heights[~is_chart].sum()) / heights[is_chart].sum()
        return heights * max(room / heights.sum(), 0.05)

    def _wanted_height(self, slot: Slot) -> float:
        if slot.shape is None:
            return slot.height
        filling = _place_of(slot.ax)[0] / slot.shape
        return filling if self.height else min(filling, slot.height)

    def _wrap_labels(self) -> bool:
        """The layout makes no room for the length of a title or a label. Returns whether any changed."""
        before = [text.get_text() for text in self._unwrapped]
        for row, height in zip(self.rows, self._heights, strict=True):
            # A title may reach into the gaps beside its axes, but stays well clear of the next one.
            sides = self.width * np.array([slot.ax.get_position(original=True).intervalx for slot in row])
            between = sides[1:, 0] - sides[:-1, 1] - _TITLE_GAP
            gaps = np.r_[2 * sides[0, 0], between, 2 * (self.width - sides[-1, 1])]
            spares = np.clip(np.minimum(gaps[:-1], gaps[1:]), 0, LABELS_WIDTH)
            for slot, width, spare in zip(row, np.ptp(sides, axis=1), spares, strict=True):
                self._wrap(slot.ax.title, width + spare)
                self._wrap(slot.ax.xaxis.label, width + 0.1)
                self._wrap(slot.ax.yaxis.label, max(height + 0.15, 0.7))
                if slot.bar_ax:
                    self._wrap(slot.bar_ax.xaxis.label, size_of(slot.bar_ax)[0] + 0.2)
                    self._wrap(slot.bar_ax.yaxis.label, max(height + 0.15, 0.7))
        return before != [text.get_text() for text in self._unwrapped]

    def _wrap(self, text: Text, inches: float) -> None:
        text.set_text(wrapped(self._unwrapped.setdefault(text, text.get_text()), inches, float(text.get_fontsize())))


def _place_of(ax: Axes) -> np.ndarray:
    """The width and height that are set aside for the axes, which a map may not fill."""
    return np.multiply(ax.get_position(original=True).size, ax.figure.bbox.size) / ax.figure.dpi
