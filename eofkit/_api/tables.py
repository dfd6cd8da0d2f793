"""`eofkit.pca`."""

from typing import Any

from eofkit._errors import recording
from eofkit._methods.decomposition import Truncation
from eofkit._methods.eof import eof
from eofkit._preprocessing.frames import table_field
from eofkit._preprocessing.options import Options
from eofkit._progress import showing
from eofkit._results.modes import Modes


def pca(table: Any, *, n_modes: int | None = None, variance: float | None = None, **options: Any) -> Modes:
    """Principal components of a DataFrame or 2-D array, on the dimensions `sample` and `variable`.

    The options are those of ``ds.eof.fit``. ``standardize=True`` analyses the correlation matrix, and
    ``remove_spatial_mean=True`` removes the rows' means as well as the columns'.

    >>> import eofkit
    >>> eofkit.pca([[0, 0], [1, 1], [2, 2], [3, 3]]).vectors.values.round(3)
    array([[0.707, 0.707]])
    """
    parsed = Options.parse({"dim": "sample"} | options)
    with recording(), showing(parsed.progress):
        return Modes(eof(table_field(table), Truncation.parse(n_modes, variance), parsed))
