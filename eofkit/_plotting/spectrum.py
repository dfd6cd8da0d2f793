"""Each mode's share of the variance, with North's errors and groups where his rule holds."""

from dataclasses import replace
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.cbook import normalize_kwargs
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from eofkit._analyses.model import Model
from eofkit._analyses.separation import north
from eofkit._plotting.figures import tidy
from eofkit._plotting.text import SMALL, add_legend, set_title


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
        bars = ax.errorbar(numbers, shares, errors, **{"capsize": 2, "elinewidth": 0.8} | look)
        entries: dict[str, Any] = {"with North's sampling error": bars}
        # The modes left out, up to the next one, show whether those kept stand clear of them.
        eigenvalues = model.spectrum[0][: last + 1]
        others = np.setdiff1d(np.flatnonzero(eigenvalues > 0) + 1, numbers)
        if len(others):
            hollow = look | {"markerfacecolor": "white", "color": "0.5", "linestyle": "none"}
            hollow = {
                key: hollow[key] for key in ("marker", "markersize", "markerfacecolor", "color", "linestyle")
            }
            shares = 100 * eigenvalues[others - 1] / model.total_variance
            entries["not kept"] = ax.plot(others, shares, **hollow)[0]
            last = max(last, others.max())
        if shades := _shade_groups(ax, model):
            entries["not separated"] = shades[0]
        ax.set_ylim(top=1.15 * ax.get_ylim()[1])
        add_legend(ax, list(entries.values()), list(entries), loc="upper right", labelspacing=0.2).set(
            frame_on=True
        )
    ax.set(xlim=(0.5, last + 0.5), ylim=(0, None))
    ax.xaxis.set_major_locator(MaxNLocator(12, integer=True, min_n_ticks=1))
    ax.set_xlabel("mode", **SMALL)
    ax.set_ylabel("variance (%)", **SMALL)
    set_title(ax, "Variance explained")
    tidy(ax)


def _shade_groups(ax: Axes, model: Model) -> list[Artist]:
    assert model.spectrum is not None
    fitted = np.arange(1, model.spectrum.shape[1])
    test = north(replace(model, numbers=fitted), True)
    groups = test["group"].values
    shades: list[Artist] = []
    for group in np.unique(groups[model.numbers - 1][~test["separated"].values[model.numbers - 1]]):
        members = fitted[groups == group]
        # A mode that is alone in its group and not separated is close to the first one not fitted.
        end = members[-1] + (len(members) == 1)
        shades.append(ax.axvspan(members[0] - 0.35, end + 0.35, color="0.9", linewidth=0, zorder=0))
    return shades
