"""Plain, Hilbert and extended EOFs: one decomposition, under three maps of the time axis."""

import numpy as np

from eofkit._checks import whole_number
from eofkit._errors import Code, EofError, counted, warn
from eofkit._linalg.rows import Analytic, Windows, windows
from eofkit._methods.decomposition import Truncation, decompose
from eofkit._model.method import Method
from eofkit._model.model import Model
from eofkit._preprocessing.options import Options
from eofkit._preprocessing.pipeline import Pipeline
from eofkit._preprocessing.selection import Fields, select

SHORTEST_RUN = 4


class Eof(Method):
    name, title, mode_name = "eof", "EOF", "EOF"
    has_eigenvectors = is_plain = True


class Hilbert(Method):
    name, title, mode_name = "hilbert", "Hilbert EOF", "Hilbert EOF"
    has_eigenvectors = True


class Extended(Method):
    name, title, mode_name = "extended", "Extended EOF", "Extended EOF"
    has_eigenvectors = is_lagged = True


class Mca(Method):
    name, title, mode_name = "mca", "MCA", "MCA mode"
    is_coupled = True


class Cca(Mca):
    name, title, mode_name = "cca", "CCA", "CCA mode"


class Rda(Mca):
    name, title, mode_name = "rda", "RDA", "RDA mode"


def eof(fields: Fields, wanted: Truncation, options: Options) -> Model:
    selection = select(fields, options)
    with Pipeline(selection, options).run(wanted.first(selection)) as prepared:
        return decompose(prepared, wanted)


def hilbert(fields: Fields, wanted: Truncation, options: Options, padding: str | None) -> Model:
    if padding not in ("mirror", None):
        raise EofError(f"padding={padding!r} is not one of 'mirror', None.")
    selection = select(fields, options)
    if any(source.table.data.dtype.kind == "c" for source in selection.sources):
        raise EofError(
            "The Hilbert transform makes a real field complex, and this one is complex already. Use ",
            Code(".eof.fit()"),
            ".",
        )
    with Pipeline(selection, options).run(2 * wanted.first(selection)) as prepared:
        runs = prepared.runs()
        if (longest := max(map(len, runs))) < SHORTEST_RUN:
            raise EofError(
                f"The Hilbert transform needs evenly spaced steps, and the longest unbroken run has {longest}. Resample"
                " in time."
            )
        _report_breaks(runs, selection.samples.size // selection.samples.shape[-1], "each is transformed on its own")
        rows = Analytic(runs, mirror=padding == "mirror")
        return decompose(prepared, wanted, "hilbert", rows, padding=str(padding).lower())


def extended(fields: Fields, wanted: Truncation, options: Options, lags: int, step: int) -> Model:
    lags, step = whole_number("lags", lags, 1), whole_number("step", step, 1)
    selection = select(fields, options)
    layouts = [selection.samples, *(source.quantity.space for source in selection.sources)]
    if any("lag" in (*layout.dims, *layout.coords) for layout in layouts):
        raise EofError(
            "The field has a coordinate called 'lag', which the result needs. Rename it: ",
            Code("field.rename(lag='lead')"),
            ".",
        )
    too_long = EofError(
        f"lags={lags} with step={step} spans {(lags - 1) * step + 1} steps, and the record has no room for three "
        "such windows between its ends and breaks. Lower lags= or step=."
    )
    if (lags - 1) * step >= selection.samples.shape[-1]:
        raise too_long
    with Pipeline(selection, options).run(lags * wanted.first(selection, lags)) as prepared:
        runs = prepared.runs()
        rows = Windows(windows(runs, lags, step), len(prepared.rows), bool(options.center))
        if rows.rows.shape[1] < 3:
            raise too_long
        _report_breaks(runs, selection.samples.size // selection.samples.shape[-1], "no window spans a break")
        return decompose(prepared, wanted, "extended", rows, lags=lags, step=step)


def _report_breaks(runs: list[np.ndarray], n_members: int, consequence: str) -> None:
    if len(runs) > n_members:
        warn(f"Breaks in time split the record into {counted(len(runs), 'run')}; {consequence}.")
