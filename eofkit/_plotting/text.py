"""The words on a figure. Names and units come from users, so they are drawn as typed."""

import textwrap
from collections.abc import Sequence
from string import ascii_lowercase
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.legend import Legend

from eofkit._coordinates import axes
from eofkit._model.model import Model
from eofkit._preprocessing.selection import Quantity

AS_TYPED: dict[str, Any] = {"parse_math": False, "usetex": False}
SMALL: dict[str, Any] = {"fontsize": "small", **AS_TYPED}
LETTERS_PER_INCH = 13.5  # of text of medium size, with some to spare

_SUPERSCRIPTS = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")


def wrapped(text: str, inches: float) -> str:
    width = max(int(inches * LETTERS_PER_INCH), 14)
    return "\n".join(textwrap.fill(line, width) for line in text.splitlines())


def set_title(ax: Axes, text: str, inches: float | None = None) -> None:
    ax.set_title(wrapped(text, inches or size_of(ax)[0] + 0.6), fontsize="medium", **AS_TYPED)


def set_heading(figure: Figure, text: str) -> None:
    if text:
        figure.suptitle(wrapped(text, 0.85 * figure.get_figwidth()), fontsize="large", **AS_TYPED)


def size_of(ax: Axes) -> tuple[float, float]:
    """Width and height in inches, as they stand before the layout is settled."""
    box = ax.get_position(original=True).transformed(ax.figure.transSubfigure)
    return box.width / ax.figure.dpi, box.height / ax.figure.dpi


def add_letters(panels: Sequence[Axes]) -> None:
    """(a), (b), ... for a caption to refer to."""
    if 1 < len(panels) <= len(ascii_lowercase):
        for ax, letter in zip(panels, ascii_lowercase, strict=False):
            ax.title.set_text(f"({letter}) {ax.get_title()}")


def add_legend(owner: Axes | Figure, handles: Sequence[Artist], labels: Sequence[str], **style: Any) -> Legend:
    # The labels go in afterwards, since matplotlib may leave out those that begin with an underscore.
    legend = owner.legend(handles, ["-"] * len(handles), fontsize="small", frameon=False, **style)
    for text, label in zip(legend.get_texts(), labels, strict=True):
        text.set(text=label, **AS_TYPED)
    return legend


def mode_name(model: Model, index: int) -> str:
    return f"{'Rotated ' if model.rotation else ''}{model.method.mode_name} {model.numbers[index]}"


def percent(fraction: float) -> str:
    return f"{fraction:.1%}" if fraction >= 0.0005 else "<0.1%"


def quantity_name(quantity: Quantity) -> str:
    return str(quantity.attrs.get("long_name") or quantity.name or "")


def heading(model: Model) -> str:
    """What was analysed, and over which years."""
    preprocessing = model.preprocessing
    names = dict.fromkeys(quantity_name(part.quantity) for part in preprocessing.variables)
    words = [model.index_name or ", ".join(names), preprocessing.options.season]
    if dates := axes.dates_of(preprocessing.samples, preprocessing.time):
        words.append("\N{EN DASH}".join(dict.fromkeys(map(str, (dates.year.min(), dates.year.max())))))
    return ", ".join(str(word) for word in words if word)


def axis_label(field: xr.DataArray, dim: str) -> str:
    units = field[dim].attrs.get("units")
    return f"{dim} ({units})" if units and units != "1" else dim


def spelled(value: Any) -> str:
    """A coordinate's value."""
    if isinstance(value, float | np.floating):
        return f"{value:g}"
    if isinstance(value, np.datetime64):
        return str(np.datetime_as_string(value, unit="auto"))
    if isinstance(value, np.timedelta64):
        return f"{value / np.timedelta64(1, 'D'):g} days"
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)


def power_of_ten(size: float, label: str) -> tuple[float, str]:
    """A factor that keeps tick labels short, and the label that owns up to it."""
    exponent = int(np.floor(np.log10(size))) if 0 < size < np.inf else 0
    if -3 < exponent < 4:
        return 1.0, label
    return 10.0**exponent, f"10{str(exponent).translate(_SUPERSCRIPTS)} {label}"


def name_ticks(ax: Axes, side: str, labels: np.ndarray) -> None:
    """Labels for the positions 0, 1, ... along `side`, "x" or "y", as many as there is room for."""
    inches = size_of(ax)["xy".index(side)]
    names = [spelled(label) for label in labels]
    names = [name if len(name) <= 24 else name[:23] + "…" for name in names]
    positions = range(0, len(names), -(-len(names) // max(int(inches * 6.5), 2)))
    is_crowded = side == "x" and (max(map(len, names)) + 1) * len(positions) > inches * LETTERS_PER_INCH
    slant: dict[str, Any] = {"rotation": 60, "ha": "right", "rotation_mode": "anchor"} if is_crowded else {}
    getattr(ax, f"set_{side}ticks")(positions, [names[i] for i in positions], **SMALL, **slant)


def label_points(ax: Axes, x: np.ndarray, y: np.ndarray, labels: Sequence[str]) -> None:
    """Write each label on the side of its point where it covers least. The limits must be set."""
    size = np.array(size_of(ax))
    spots = ax.transLimits.transform(np.c_[x, y]) * size
    taken = [np.r_[spot - 0.04, spot + 0.04] for spot in spots]
    sides = np.array([(1, 0), (-1, 0), (0, 1), (0, -1), (1, 1), (-1, 1), (1, -1), (-1, -1)])
    for point, spot, label in zip(np.c_[x, y], spots, labels, strict=True):
        half = np.array([len(label) / LETTERS_PER_INCH, 0.14]) / 2
        centres = spot + sides * (half + 0.07)
        low, high, others = centres - half, centres + half, np.array(taken)
        shared = np.minimum(high[:, None], others[:, 2:]) - np.maximum(low[:, None], others[:, :2])
        outside = (np.maximum(-low, 0) + np.maximum(high - size, 0)).sum(axis=1)
        best = np.argmin(shared.clip(0).prod(axis=2).sum(axis=1) + outside)
        taken.append(np.r_[low[best], high[best]])
        across, up = sides[best]
        ax.annotate(
            label,
            tuple(point),
            (6 * across, 6 * up),
            textcoords="offset points",
            ha=("center", "left", "right")[across],
            va=("center", "bottom", "top")[up],
            zorder=5,
            bbox={"facecolor": "white", "alpha": 0.7, "linewidth": 0, "pad": 0.5},
            **SMALL,
        )
