"""The figure that eofkit's plot calls return."""

from typing import Any

import matplotlib as mpl
import matplotlib.pyplot as plt
from matplotlib.backends.backend_pdf import PdfPages
from matplotlib.figure import Figure

# A journal's 7 pt text is hard to read on a screen at matplotlib's usual resolution.
_ENLARGEMENT = 1.3
_TRUETYPE: Any = {"pdf.fonttype": 42, "ps.fonttype": 42}


class JournalFigure(Figure):
    """Saves with fonts that can be edited, and shows once in a notebook."""

    def savefig(self, fname: Any, **kwargs: Any) -> None:
        # PdfPages embeds its fonts later, when it closes, and they must be of the type that the pages were drawn for.
        with mpl.rc_context({} if isinstance(fname, PdfPages) else _TRUETYPE):
            super().savefig(fname, **kwargs)

    def _repr_mimebundle_(self, **_: Any) -> dict[str, Any]:
        # A notebook shows a cell's value and then every open figure, which would be this one twice.
        if "inline" in plt.get_backend():
            plt.close(self)
        return {}


def new_figure(width: float, height: float) -> Figure:
    dpi = _ENLARGEMENT * mpl.rcParams["figure.dpi"]
    return plt.figure(figsize=(width, height), dpi=dpi, layout="none", FigureClass=JournalFigure)
