"""What the methods that work on the leading PCs share: the first stage, and the mixtures that maximise a ratio."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import scipy.linalg
import xarray as xr

from eofkit._checks import fraction, whole_number
from eofkit._coordinates.layout import plain_attrs
from eofkit._errors import Code, EofError, Option, counted, notes, warn
from eofkit._methods.decomposition import Truncation, decompose
from eofkit._methods.eof import Eof
from eofkit._model.method import Method
from eofkit._model.model import Model
from eofkit._preprocessing.options import Options
from eofkit._preprocessing.pipeline import Anomalies, preprocess
from eofkit._preprocessing.selection import Selection
from eofkit._storage.threads import serial_blas

# For each PC, the maps that are held while the EOFs are mixed into new patterns and filters.
_MAPS_PER_PC = 3


@dataclass(frozen=True)
class PcCount(Truncation):
    """The option `n_pcs`. Unlike `n_modes` it has a fixed default, so leaving it out is no remedy."""

    @staticmethod
    def of(n_pcs: Any) -> "PcCount":
        if isinstance(n_pcs, float) and n_pcs < 1:
            return PcCount(None, fraction("n_pcs", n_pcs), "n_pcs")
        return PcCount(whole_number("n_pcs", n_pcs, 1), None, "n_pcs")

    def require(self, rank: int) -> None:
        if self.count is not None and self.count > rank > 0:
            raise EofError(
                Option("n_pcs", self.count),
                f" is more than the samples and cells support: the preprocessed data has a rank of {rank:,} at most."
                " Pass ",
                Option("n_pcs", rank),
                " or less.",
            )


@contextmanager
def reduced(selection: Selection, wanted: PcCount, options: Options, name: str) -> Iterator[tuple[Model, Anomalies]]:
    """The leading EOFs, and the anomalies that they came from. What the shape rules out raises before any reading."""
    if selection.is_complex:
        raise EofError(f"{name} needs a real field, and this one is complex. Pass ", Code("field.real"), ".")
    selection.sources[0].quantity.require_equal_samples(name)
    n_cells = sum(len(source.table.cells) for source in selection.sources)
    wanted.require(min(selection.analysed.size - bool(options.center), n_cells))
    with preprocess(selection, options, _MAPS_PER_PC * wanted.first(selection)) as anomalies:
        yield decompose(anomalies, wanted, Eof()), anomalies


def recorded(model: Model, name: str, parameters: dict[str, Any]) -> Model:
    """The model with the method's name, its parameters and its warnings among the attributes."""
    return replace(model, attrs=model.attrs | plain_attrs({"method": name, "notes": notes(), **parameters}))


def mean_pcs(model: Model) -> np.ndarray:
    """The PCs of anomalies from a base period keep a mean, which is no part of their dynamics."""
    return model.pcs[model.rows].mean(axis=0) if model.preprocessing.options.center else np.zeros(len(model.numbers))


def centred_pcs(model: Model) -> np.ndarray:
    """On the model's `rows`."""
    return model.pcs[model.rows] - mean_pcs(model)


def report_overfitting(n_pcs: int, n_samples: int, noun: str) -> None:
    if n_samples < 2 * n_pcs:
        warn(
            f"{counted(n_pcs, 'PC')} are fitted to only {counted(n_samples, noun)}, so the result mostly describes"
            " noise. Lower ",
            Option("n_pcs"),
            ".",
        )


def require_pairs(option: Option, segments: list[np.ndarray], lag: int, least: int, remedy: str = "") -> int:
    """The number of pairs of steps at this lag, which must be `least` or more."""
    longest, count = max(map(len, segments)), sum(max(len(segment) - lag, 0) for segment in segments)
    if count < least:
        record = "the record" if len(segments) == 1 else "the longest unbroken segment of the record"
        raise EofError(
            option,
            f" leaves {counted(count, 'pair')} of time steps where {least:,} are needed: {record} has"
            f" {counted(longest, 'step')}. Give a longer record, or a shorter lag{remedy}.",
        )
    return count


def best_mixtures(products: np.ndarray, squares: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The stationary ratios of ``u @ products @ u`` to ``u @ squares @ u``, falling, and each `u` as a column."""
    ratios, mixes = scipy.linalg.eigh((products + products.T) / 2, squares)
    return ratios[::-1].copy(), mixes[:, ::-1]


@serial_blas()
def optimal_patterns(eofs: Model, method: Method, long_name: str, units: str = "1") -> Model:
    """Modes with uncorrelated PCs, by the falling ratio that the method is sorted by."""
    report_overfitting(len(eofs.numbers), len(eofs.rows), "sample")
    products = method.products(eofs.preprocessing, eofs.rows)(centred_pcs(eofs))
    ratios, mixes = best_mixtures(products / (len(eofs.rows) - 1), eofs.pc_covariance)
    diagnostic = xr.Variable("mode", ratios, {"long_name": long_name, "units": units})
    model = replace(eofs.remix(mixes, {method.sorted_by: diagnostic}), method=method)
    return recorded(model.with_standard_signs(), method.name, method.parameters)
