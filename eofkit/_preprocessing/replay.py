"""New data taken through a fit's steps, with the fitted baseline, with its own, or with none."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import dask.array as da
import numpy as np

from eofkit._coordinates.time.periods import base_rows, in_period
from eofkit._coordinates.time.samples import Samples
from eofkit._errors import Code, EofError, Option
from eofkit._io.chunking import block_rows
from eofkit._preprocessing.blocks import Blocks, take_columns
from eofkit._preprocessing.cycle_checks import require_known_cycle
from eofkit._preprocessing.fitted import Preprocessing
from eofkit._preprocessing.matching import fields_for, matched
from eofkit._preprocessing.options import Options
from eofkit._preprocessing.output import DONE_STEPS, MEAN_ONLY, anomaly_table
from eofkit._preprocessing.refitting import refit
from eofkit._preprocessing.selection import Selection
from eofkit._preprocessing.series import parse_series
from eofkit._preprocessing.steps import STEPS
from eofkit._preprocessing.steps.months import Months
from eofkit._preprocessing.table import Table
from eofkit._preprocessing.working import places

Mean = str | None  # "fitted", "own" or None


@dataclass(frozen=True)
class Replayed:
    anomalies: Blocks
    raw: Blocks | None  # the field before the steps, if there is a use for it
    is_filtered: bool
    lacking: list[str]  # the variables of joint modes that the data does not have
    has_units: bool
    has_valid_range: bool


def replay(
    fitted: Preprocessing,
    data: Any,
    mean: Mean,
    memory: str | int | None,
    summarise: Callable[[Blocks], da.Array],
    *,
    every_step: bool = False,
    regress_out: Any = None,
) -> Replayed:
    """The anomalies of new data on the model's cells. Nothing is read yet, unless the data is in memory.

    Where they alone cannot show a mix-up, they carry what `summarise` makes of the raw field.
    """
    if not (mean is None or isinstance(mean, str)) or mean not in ("fitted", "own", None):
        raise EofError(Option("mean", mean), " is not one of ", Code("'fitted', 'own', None", "fitted, own, none"), ".")
    if regress_out is not None and not fitted.options.regress_out:
        raise EofError(
            Option("regress_out"), " gives the fit's series at new dates, but the fit regressed nothing out."
        )
    options = (fitted.options.at_every_step(anomalies=mean is None) if every_step else fitted.options).changed(
        memory=memory
    )
    if regress_out is not None:
        options = options.changed(regress_out=parse_series("regress_out", regress_out))
    limit = options.budget
    fields = fields_for(fitted, data, some=True)
    done = set.intersection(*(set(str(each.attrs.get(DONE_STEPS, "")).split()) for each in fields.values()))
    if mean is None and any(step.rescales and step.name in done for step in STEPS):
        raise EofError(
            "The field is standardized, and ",
            Option("mean", None),
            " takes anomalies in the fitted units. Make them without ",
            Option("standardize"),
            ".",
        )
    selection = matched(
        fitted,
        data,
        limit,
        anomalies=mean is None,
        every_step=every_step,
        some_variables=True,
        loses_fitted_mean=mean == "fitted",
    )
    if selection.is_complex and all(each.quantity.float_type.kind != "c" for each in fitted.variables):
        raise EofError("The field is complex, and the modes were fitted to a real one. Pass field.real.")
    if mean == "fitted" and fitted.has_cycle:
        require_known_cycle(fitted, selection.analysed)
    steps = _for_anomalies(fitted, done) if mean is None else fitted
    is_filtered = any(step.mixes_times and step.is_asked(options) for step in steps.steps)
    raw = None
    if mean != "own" or is_filtered:
        raw = replace(raw_blocks(fitted, selection, limit, list(fields)), anomalies=mean is None, options=options)
    needs_raw_check = is_filtered or (mean is None and fitted.has_cycle and selection.samples.n_steps > 1)
    carried = summarise(raw) if raw and needs_raw_check else None
    if raw is None or mean == "own":
        if not options.deseason and selection.samples.is_subannual and fitted.other_seasons(selection.analysed).any():
            options = options.changed(center=options.center or True, deseason=True)  # the modes hold no annual cycle
        anomalies = replace(_with_own_baseline(fitted, selection, list(fields), options), carried=carried)
    else:
        anomalies = steps.apply(replace(raw, carried=carried))
    lacking = [str(each.quantity.name) for index, each in enumerate(fitted.variables) if index not in fields]
    attrs = [*(each.attrs for each in fields.values()), *(each.quantity.attrs for each in fitted.variables)]
    has_units = all(each.get("units") for each in attrs)
    has_valid_range = all(np.isfinite(source.table.valid).all() for source in selection.sources)
    return Replayed(anomalies, raw, is_filtered, lacking, has_units, has_valid_range)


def _for_anomalies(fitted: Preprocessing, done: set[str]) -> Preprocessing:
    """The steps that are left for anomalies that have been through those in `done`."""
    steps = [step for step in fitted.steps if step.name not in done]
    # The mean of some months is then a part of the annual cycle, which anomalies have lost already.
    if fitted.options.months and not fitted.has_cycle and MEAN_ONLY not in done:
        steps = [step.without_mean() if isinstance(step, Months) else step for step in steps]
    return replace(fitted, steps=tuple(steps))


def _with_own_baseline(
    fitted: Preprocessing,
    selection: Selection,
    present: list[int],
    options: Options,
) -> Blocks:
    limit = options.budget
    _require_base_period(selection.samples, options.base_period)
    options = options.for_other_field(selection.samples)
    sizes = [source.quantity.space.size for source in selection.sources]
    is_lazy = selection.is_lazy or 8 * selection.samples.size * sum(sizes) > limit // 4
    own = partial(refit, fitted, selection, options, 0, keep_gaps=True)
    table = Table(anomaly_table(selection, own, limit, is_lazy=is_lazy, scaled=False), np.empty(0), is_lazy)
    blocks = Blocks(table.chunked(limit), selection.analysed, limit, selection.is_lazy)
    columns = _columns(fitted, {index: np.arange(size) for index, size in zip(present, sizes, strict=True)})
    return replace(blocks, data=take_columns(blocks.data.rechunk({1: -1}), columns, _double(fitted, blocks.data)))


def _require_base_period(samples: Samples, period: tuple[str, str] | None) -> None:
    """A mean over a part of it would shift the PCs. A field from other times, such as a control run, needs none."""
    is_dated = samples.dates is not None or samples.years is not None
    if period is None or not is_dated or not in_period(samples, period, "base_period").any():
        return
    try:
        base_rows(samples, period)
    except EofError:
        raise EofError(
            Option("mean", "own"),
            " takes the field's climatology in the fit's ",
            Option("base_period", period),
            ", and the field holds too little of that. Add the years that it lacks, fit with a period that both"
            " records cover, or pass ",
            Option("mean", "fitted"),
            ".",
        ) from None


def raw_blocks(fitted: Preprocessing, selection: Selection, limit: int, present: Sequence[int] | None = None) -> Blocks:
    """The analysed cells and any further box come from one table, so that no chunk is read twice.

    `present` says which of the fitted variables the selection holds, if not all.
    """
    present = range(len(fitted.variables)) if present is None else present
    main = [source.screened(selection.samples) for source in selection.sources]
    boxes = [source.reference.screened(selection.samples) for source in selection.sources if source.reference]
    table = da.concatenate([each.chunked(limit) for each in main + boxes], axis=1)
    blocks = Blocks(table, selection.samples, limit, selection.is_lazy)
    blocks = blocks.in_whole_rows(block_rows(max(table.shape[1], fitted.n_cells), limit // 2))

    def on_cells(target: Preprocessing, tables: list[Table], first: int) -> Blocks:
        columns = _columns(target, {index: each.cells for index, each in zip(present, tables, strict=True)}, first)
        return replace(blocks, data=take_columns(blocks.data, columns, _double(fitted, table)))

    if fitted.box is None or len(boxes) < len(main):
        return on_cells(fitted, main, 0)
    box = on_cells(fitted.box, boxes, sum(len(each.cells) for each in main))
    return replace(on_cells(fitted, main, 0), box=box)


def _columns(fitted: Preprocessing, cells: dict[int, np.ndarray], first: int = 0) -> np.ndarray:
    """The column of each of the model's cells, or -1, in tables that lie side by side and hold these `cells`."""
    found = []
    for index, variable in enumerate(fitted.variables):
        held = cells.get(index, variable.cells[:0])
        own = places(held, variable.quantity.space.size)[variable.cells]
        found.append(np.where(own < 0, -1, own + first))
        first += len(held)
    return np.concatenate(found)


def _double(fitted: Preprocessing, table: da.Array) -> np.dtype:
    return np.result_type(float, table.dtype, *(each.quantity.float_type for each in fitted.variables))
