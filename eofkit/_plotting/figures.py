"""New figures, and the axes that users bring."""

from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine

from eofkit._errors import EofError

Size = tuple[float, float]


class ShownOnce(Figure):
    """A notebook shows a cell's value and then every open figure, which would be this one twice."""

    def _repr_mimebundle_(self, **_: Any) -> dict[str, Any]:
        if "inline" in plt.get_backend():
            plt.close(self)
        return {}


def new_figure(size: Size) -> Figure:
    layout = ConstrainedLayoutEngine(w_pad=0.06, h_pad=0.05, wspace=0, hspace=0)
    return plt.figure(figsize=size, layout=layout, FigureClass=ShownOnce)


def figure_of(ax: Axes) -> Figure:
    """The whole figure, where `ax` is in a subfigure too."""
    return ax.figure.figure


def listed(ax: Any) -> list[Axes]:
    """The `ax=` option as a flat list; empty if it was not given."""
    given = [] if ax is None else list(np.ravel(np.array(ax, object)))
    if ax is not None and not (given and all(isinstance(each, Axes) for each in given)):
        raise EofError(f"ax= takes matplotlib axes, or a sequence of them, not {ax!r}. See plt.subplots().")
    return given


def one_axes(ax: Any, size: Size) -> Axes:
    given = listed(ax)
    if len(given) > 1:
        raise EofError(f"This plot has one panel, and ax= holds {len(given)} axes. Pass one of them.")
    return given[0] if given else new_figure(size).add_subplot()


def tidy(ax: Axes) -> None:
    """The look of every chart that is no map."""
    ax.spines[["top", "right"]].set_visible(False)
    ax.tick_params(labelsize="small")
