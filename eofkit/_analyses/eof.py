"""Plain, Hilbert and extended EOFs: one decomposition, under three maps of the time axis."""

from collections.abc import Sequence

import numpy as np

from eofkit._analyses.decomposition import Wanted, decompose
from eofkit._analyses.model import Model
from eofkit._errors import EofError, counted, warn
from eofkit._fields.options import Options, whole_number
from eofkit._fields.pipeline import Pipeline
from eofkit._fields.selection import Fields, select
from eofkit._numerics.rows import Analytic, Windows, windows

SHORTEST_RUN = 4


def eof(fields: Fields, wanted: Wanted, options: Options, notes: Sequence[str] = ()) -> Model:
    said = list(notes)
    selection = select(fields, options, said)
    with Pipeline(selection, options, said).run(wanted.first(selection)) as prepared:
        return decompose(prepared, wanted, said)


def hilbert(fields: Fields, wanted: Wanted, options: Options, padding: str | None) -> Model:
    if padding not in ("mirror", None):
        raise EofError(f"padding={padding!r} is not one of 'mirror', None.")
    notes: list[str] = []
    selection = select(fields, options, notes)
    if any(source.table.data.dtype.kind == "c" for source in selection.sources):
        raise EofError(
            "The Hilbert transform makes a real field complex, and this one is complex already. Use .eof.fit()."
        )
    with Pipeline(selection, options, notes).run(2 * wanted.first(selection)) as prepared:
        runs = prepared.runs()
        if (longest := max(map(len, runs))) < SHORTEST_RUN:
            raise EofError(
                f"The Hilbert transform needs evenly spaced steps, and the longest unbroken run has {longest}. Resample"
                " in time."
            )
        _report_breaks(
            runs, selection.samples.size // selection.samples.shape[-1], "each is transformed on its own", notes
        )
        rows = Analytic(runs, mirror=padding == "mirror")
        return decompose(prepared, wanted, notes, "hilbert", rows, padding=str(padding).lower())


def extended(fields: Fields, wanted: Wanted, options: Options, lags: int, step: int) -> Model:
    lags, step = whole_number("lags", lags, 1), whole_number("step", step, 1)
    notes: list[str] = []
    selection = select(fields, options, notes)
    layouts = [selection.samples, *(source.quantity.space for source in selection.sources)]
    if any("lag" in (*layout.dims, *layout.coords) for layout in layouts):
        raise EofError(
            "The field has a coordinate called 'lag', which the result needs. Rename it: field.rename(lag='lead')."
        )
    too_long = EofError(
        f"lags={lags} with step={step} spans {(lags - 1) * step + 1} steps, and the record has no room for three "
        "such windows between its ends and breaks. Lower lags= or step=."
    )
    if (lags - 1) * step >= selection.samples.shape[-1]:
        raise too_long
    with Pipeline(selection, options, notes).run(lags * wanted.first(selection, lags)) as prepared:
        runs = prepared.runs()
        rows = Windows(windows(runs, lags, step), len(prepared.rows), bool(options.center))
        if rows.rows.shape[1] < 3:
            raise too_long
        _report_breaks(runs, selection.samples.size // selection.samples.shape[-1], "no window spans a break", notes)
        return decompose(prepared, wanted, notes, "extended", rows, lags=lags, step=step)


def _report_breaks(runs: list[np.ndarray], n_members: int, consequence: str, notes: list[str]) -> None:
    if len(runs) > n_members:
        warn(f"Breaks in time split the record into {counted(len(runs), 'run')}; {consequence}.", notes)
