"""`filled.plot`: one time step as observed, as filled, and the error of the filling."""

from dataclasses import dataclass

import numpy as np
from matplotlib.figure import Figure

from eofkit._methods.filling import Filling
from eofkit._plotting.panels import panel_of, slices
from eofkit._plotting.patterns import draw_mode
from eofkit._plotting.sheets import sheet


@dataclass(frozen=True, repr=False)
class FilledPlot:
    """Call it for the figure."""

    _filling: Filling

    def __call__(self) -> Figure:
        """The time step with most gaps: observed, filled and error, side by side."""
        filling = self._filling
        part = filling.model.preprocessing.variables[0]
        row = int(np.asarray((filling.errors[0] > 0).sum(axis=1)).argmax())
        field, error = (np.asarray(tables[0][row]) for tables in (filling.fields, filling.errors))
        shown = {"Observed": np.where(error > 0, np.nan, field), "Filled": field, "Standard error": error}
        panels = []
        for title, values in shown.items():
            labelled = part.quantity.space.label(values, None, {})
            cut, words = slices(labelled, labelled, None)[0]
            panels.append(panel_of(cut, title, words, str(part.quantity.attrs.get("units", "")), title))
        page = sheet([panels], None)
        draw_mode(page.panels[0], panels, True, {})
        return page.figure
