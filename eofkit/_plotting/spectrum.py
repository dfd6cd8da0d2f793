"""Each mode's share of the variance, with North's errors and groups where his rule holds."""

from dataclasses import replace
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cbook import normalize_kwargs
from matplotlib.lines import Line2D
from matplotlib.patches import Rectangle
from matplotlib.ticker import MaxNLocator

from eofkit._model.model import Model
from eofkit._plotting.figures import tidy
from eofkit._plotting.text import SMALL, add_legend, set_title, size_of
from eofkit._statistics.north import north


def draw_spectrum(ax: Axes, model: Model, style: dict[str, Any]) -> None:
    numbers, shares = model.numbers, 100 * model.variance_fraction
    look: dict[str, Any] = {"marker": "o", "markersize": 4, "linestyle": "none", "color": "0.15"}
    look |= normalize_kwargs(style, Line2D)
    last = numbers.max()
    if model.spectrum is None:
        ax.vlines(numbers, 0, shares, color=look["color"], linewidth=0.8)
        ax.plot(numbers, shares, **look)
    else:
        errors = 100 * north(model, True)["error"].values / model.total_variance
        look = {"capsize": 2, "elinewidth": 0.8} | look
        bars = ax.errorbar(numbers, shares, errors, **look)
        entries: dict[str, Any] = {"North's error": bars}
        # The modes left out, up to the next one, show whether those kept stand clear of them.
        eigenvalues = model.spectrum[0][: last + 1]
        others = np.setdiff1d(np.flatnonzero(eigenvalues > 0) + 1, numbers)
        if len(others):
            shares = 100 * eigenvalues[others - 1] / model.total_variance
            entries["not kept"] = ax.plot(others, shares, "o", color="0.5", markerfacecolor="white", markersize=4)[0]
            last = max(last, others.max())
        if shades := _shade_groups(ax, model):
            entries["not separated"] = shades[0]
        # The legend gets a band of its own, above the data.
        top = min(ax.get_ylim()[1], 135)
        columns = len(entries) if size_of(ax)[0] > 3.8 else 1
        band = min(0.2 * -(-len(entries) // columns) / size_of(ax)[1], 0.4)
        ax.set_yticks(
            [tick for tick in MaxNLocator(6, steps=[1, 2, 2.5, 5, 10]).tick_values(0, min(top, 100)) if tick <= top]
        )
        ax.set_ylim(top=top / (1 - band))
        for shade in shades:
            shade.set_height(1 - band)
        spacing = {"borderaxespad": 0, "borderpad": 0.1, "labelspacing": 0.2, "handletextpad": 0.4}
        add_legend(ax, list(entries.values()), list(entries), loc="upper right", ncols=columns, **spacing)
    ax.set(xlim=(0.5, last + 0.5), ylim=(-0.04 * ax.get_ylim()[1], None))
    ax.xaxis.set_major_locator(
        MaxNLocator(min(int(3 * size_of(ax)[0]) + 1, 12), steps=[1, 2, 5, 10], integer=True, min_n_ticks=1)
    )
    ax.set_xlabel("mode", **SMALL)
    ax.set_ylabel("variance (%)", **SMALL)
    set_title(ax, "Variance explained")
    tidy(ax)


def _shade_groups(ax: Axes, model: Model) -> list[Rectangle]:
    assert model.spectrum is not None
    numbers = np.arange(1, model.spectrum.shape[1] + 1)
    groups = north(replace(model, numbers=numbers[:-1]), True)["group"].values
    # The first mode not fitted may belong to the last group.
    last_pair = north(replace(model, numbers=numbers[:1], spectrum=model.spectrum[:, -2:]), True)
    groups = np.r_[groups, groups[-1] + last_pair["separated"].values]
    shades = []
    for group in np.unique(groups[model.numbers - 1]):
        if len(members := numbers[groups == group]) > 1:
            shades.append(ax.axvspan(members[0] - 0.35, members[-1] + 0.35, color="0.93", linewidth=0, zorder=0))
    return shades
