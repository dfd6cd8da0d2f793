"""The folds of a cross-validation: which samples each holds out, and fitting anew without them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, TypeVar

import dask
import numpy as np

from eofkit._checks import whole_number
from eofkit._coordinates.time.samples import Samples
from eofkit._errors import EofError, Option, muted
from eofkit._io.chunking import block_rows
from eofkit._model.interpolation import DIAGNOSTICS, MaskedProduct
from eofkit._model.model import Model
from eofkit._preprocessing.blocks import Blocks
from eofkit._preprocessing.fitted import Preprocessing
from eofkit._preprocessing.options import Options
from eofkit._preprocessing.selection import Selection, Source
from eofkit._progress import bar
from eofkit._storage.cluster import active_client
from eofkit._storage.plan import stage
from eofkit._storage.reading import compute_here

Fitted = TypeVar("Fitted")


class Fold(NamedTuple):
    """Masks over the samples that are verified. Those in a buffer are in neither."""

    training: np.ndarray
    held_out: np.ndarray


@dataclass(frozen=True)
class Folds:
    """Contiguous blocks of time, each held out in turn. All members of one time stay together."""

    rows: np.ndarray  # the analysed samples that are verified
    each: list[Fold]

    @staticmethod
    def of(samples: Samples, rows: np.ndarray, n_folds: int | None, buffer: int = 0) -> "Folds":
        """By default, each time step is a fold. `buffer` more steps on each side stay out of the training."""
        step = samples.time_ranks(rows)
        n_times = int(step.max()) + 1
        n_folds = n_times if n_folds is None else whole_number("folds", n_folds, 2, n_times)
        buffer = min(whole_number("buffer", buffer, 0), n_times)
        each = [
            Fold((step < block[0] - buffer) | (step > block[-1] + buffer), (step >= block[0]) & (step <= block[-1]))
            for block in np.array_split(np.arange(n_times), n_folds)
        ]
        return Folds(rows, each)

    def map(self, function: Callable[[Fold], Fitted]) -> list[Fitted]:
        """The function for each fold, without the warnings that the whole fit has given already."""
        results = []
        with muted(), bar("fitting folds", len(self.each)) as progress:
            for number, fold in enumerate(self.each, 1):
                try:
                    results.append(function(fold))
                except EofError as error:
                    raise EofError(f"In fold {number} of {len(self.each)}: ", *error.args) from error
                progress.update()
        return results

    def training(self, fold: Fold, selection: Selection, options: Options) -> Selection:
        """The part of a field that the fold's fit may see."""
        time = selection.samples.dims[-1]
        chosen = selection.narrowed({time: self._steps(fold.training, selection)}, options)
        if not options.needs_whole_record:
            return chosen
        verified = selection.samples.positions(selection.kept)[self.rows]
        usable = np.flatnonzero(usable_steps(selection.samples, verified, fold.training))
        kept = {**chosen.kept, time: np.searchsorted(usable, chosen.kept[time])}
        return replace(chosen.take({time: usable}, options.budget), kept=kept)

    def held_out(self, fold: Fold, selection: Selection, budget: int) -> Selection:
        """The analysed samples at the fold's times."""
        time = selection.samples.dims[-1]
        steps = selection.kept.get(time, np.arange(selection.samples.n_steps))[self._steps(fold.held_out, selection)]
        return replace(selection.take({**selection.kept, time: steps}, budget), kept={})

    def held_out_rows(self, fold: Fold, selection: Selection) -> np.ndarray:
        """Where the samples of `held_out` stand among the analysed ones."""
        return selection.analysed.positions({selection.samples.dims[-1]: self._steps(fold.held_out, selection)})

    def _steps(self, mask: np.ndarray, selection: Selection) -> np.ndarray:
        return np.unique(self.rows[mask] % selection.analysed.n_steps)


def usable_steps(record: Samples, verified: np.ndarray, training: np.ndarray) -> np.ndarray:
    """Which time steps of a record a fold may learn from. One that is not verified goes with the nearest that is."""
    clock = record.clock
    times = clock[verified % record.n_steps]
    if training.all():
        return np.ones(len(clock), bool)
    reach = np.median(np.diff(np.unique(times))) / 2
    is_apart = (clock < times[~training].min() - reach) | (clock > times[~training].max() + reach)
    return is_apart | np.isin(clock, times[training])


def require_separable(fitted: Preprocessing) -> None:
    """Raise where the preprocessing cannot keep the held-out samples out of the training ones."""
    for step in fitted.options.steps:
        if step.mixes_times:
            raise EofError(
                "A fit with ",
                fitted.options.set_for(step)[0],
                " cannot be cross-validated: it mixes each held-out sample into its neighbours, which would pass for"
                " skill. Fit without it, or average with ",
                Option("season"),
                ".",
            )
    if fitted.samples.time in fitted.group_dims:
        raise EofError(
            "A fit with ",
            Option("center", fitted.options.center),
            " cannot be cross-validated: a held-out time has no training samples to give its mean. Subtract that mean"
            " before the fit.",
        )


def held_out_pcs(model: Model, anomalies: Blocks) -> np.ndarray:
    width = len(model.numbers)
    sums = anomalies.map(MaskedProduct.of(model, model.filters), width=width + len(DIAGNOSTICS), dtype=float)
    return computed_anywhere(anomalies.is_lazy, sums.data)[0][:, :width]


def computed_anywhere(is_lazy: bool, *arrays: Any) -> tuple[Any, ...]:
    """A lazy field is held by the cluster, if there is one. All else is in this process."""
    return dask.compute(*arrays) if is_lazy and active_client() else compute_here(*arrays)


def read_once(selection: Selection, limit: int) -> Selection:
    """The same selection on a store, so that the folds do not read the source again."""
    sources = [*selection.sources, *(each.reference for each in selection.sources if each.reference)]
    if all(isinstance(each.table.data, np.ndarray) for each in sources):
        return selection
    store = stage([each.table.data for each in sources], limit, n_maps=0, distribute=selection.is_lazy)
    whole = store.lazy(block_rows(store.shape[1], limit))
    edges = np.cumsum([0, *(len(each.table.cells) for each in sources)])
    columns = {id(each): slice(*edges[index : index + 2]) for index, each in enumerate(sources)}

    def stored(source: Source) -> Source:
        table = replace(source.table, data=whole[:, columns[id(source)]])
        return replace(source, table=table, reference=source.reference and stored(source.reference))

    return replace(selection, sources=tuple(map(stored, selection.sources)))
