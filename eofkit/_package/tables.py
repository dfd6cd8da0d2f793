"""`eofkit.pca`."""

from typing import Any

from eofkit._analyses.decomposition import Wanted
from eofkit._analyses.eof import eof
from eofkit._fields.frames import table_field
from eofkit._fields.options import Options
from eofkit._numerics.progress import showing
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
    with showing(parsed.progress):
        return Modes(eof(table_field(table), Wanted.parse(n_modes, variance), parsed))
