"""Forced patterns: those on which the members of an ensemble agree most."""

from dataclasses import dataclass
from typing import Unpack

import numpy as np
import scipy.linalg
import xarray as xr

from eofkit._coordinates import axes
from eofkit._coordinates.time.samples import Samples
from eofkit._errors import Code, EofError, Option, counted, warn
from eofkit._methods.input import Input
from eofkit._methods.reduction import PcCount, optimal_patterns, reduced
from eofkit._model.method import Method, Products
from eofkit._model.model import Model
from eofkit._model.seasonal_variance import class_means
from eofkit._preprocessing.fitted import Preprocessing
from eofkit._preprocessing.options import Options, OptionValues
from eofkit._preprocessing.selection import select


@dataclass(frozen=True)
class Forced(Method):
    name, title, mode_name = "forced", "Forced pattern", "Forced pattern"
    sorted_by, compares_members = "signal_fraction", True

    member: str
    n_pcs: int

    def describe(self) -> list[str]:
        return [f"truncated to {counted(self.n_pcs, 'PC')}"]

    def products(self, fitted: Preprocessing, rows: np.ndarray) -> Products:
        """All the variance, less the internal one. That comes from the deviations, so a lone member is no signal."""
        samples, member = fitted.samples, fitted.samples.group_index([self.member])[rows]
        moment = moments(samples, self.member, rows)

        def deviations(values: np.ndarray) -> np.ndarray:
            return values - class_means(values, moment)[moment]

        # Members that cover different years have lost different means, unless those are of a base period.
        members = (member[:, None] == np.unique(member)) * float(fitted.options.base_period is None)
        offsets = scipy.linalg.orth(deviations(members), 1e-8)
        factor = (1 - 1 / len(np.unique(member))) * len(rows) / (len(rows) - moment.max() - 1)

        def of(pcs: np.ndarray) -> np.ndarray:
            internal = deviations(pcs)
            internal -= offsets @ (offsets.T @ internal)
            return pcs.T @ pcs - factor * internal.T @ internal

        return of


def forced(source: Input, *, member: str = "member", n_pcs: float = 30, **options: Unpack[OptionValues]) -> Model:
    """Find the patterns of an ensemble's forced response: those with the highest ratio of signal to noise.

    The members are pooled as samples, and each loses its own time mean, so neither `dim` nor `center` is needed.

    Parameters
    ----------
    member : str, default: "member"
        The dimension along which the members lie.
    n_pcs : int or float, default: 30
        The number of leading PCs that are mixed, or the fraction of the variance that they must reach.
    {options}

    Returns
    -------
    Modes
        One mode for each PC, by falling ``diagnostics.signal_fraction``: the ensemble mean's share of the variance.
        Internal variability alone gives the first modes well over one over the number of members; ``rule_n`` tells
        how much.

    References
    ----------
    Wills, R. C. J., D. S. Battisti, K. C. Armour, T. Schneider and C. Deser (2020). Pattern recognition methods to
    separate forced responses from internal variability in climate model ensembles and observations. Journal of
    Climate, 33, 8693-8719.

    Examples
    --------
    >>> import eofkit
    >>> import xarray as xr
    >>> runs = xr.concat([eofkit.sample(name).air_temperature for name in ("a1b", "e1")], "member")
    >>> runs.eof.forced(n_pcs=5).pcs.dims
    ('member', 'time', 'mode')
    """
    wanted = PcCount.of(n_pcs)
    parsed = _pooled(source, member, source.options(options))
    selection = select(source.fields, parsed)
    samples = selection.analysed
    with reduced(selection, wanted, parsed, "forced") as (eofs, _):
        _report_missing_members(np.bincount(moments(samples, member, eofs.rows)), samples.sizes[member])
    return optimal_patterns(eofs, Forced(member, len(eofs.numbers)), "ensemble mean's share of the variance")


def moments(samples: Samples, member: str, rows: np.ndarray) -> np.ndarray:
    """Numbers the rows that differ only in their member."""
    return np.unique(samples.group_index(dim for dim in samples.dims if dim != member)[rows], return_inverse=True)[1]


def _pooled(source: Input, member: str, options: Options) -> Options:
    """The options with the members among the samples, each about its own mean."""
    field = source.fields if isinstance(source.fields, xr.DataArray) else source.fields[0]
    if not isinstance(member, str) or member not in field.dims:
        raise EofError(
            Option("member", member),
            f" is not among the dimensions {field.dims}. Name the one that holds the members, or join the runs with ",
            Code("xr.concat(runs, 'member')"),
            ".",
        )
    if field.sizes[member] < 2:
        raise EofError(
            f"forced needs at least 2 members, and {member!r} has {field.sizes[member]}. For a single run, use ",
            Code(".eof.lfca()"),
            ".",
        )
    others = [dim for dim in options.dim or field.dims if dim != member]
    time = axes.find_time(tuple(others), field.coords.variables, strict=not options.dim)
    if not others or (time is None and not options.dim):
        raise EofError(
            f"forced needs a time dimension beside {member!r}, among {field.dims}. Name it with ", Option("dim"), "."
        )
    time = time or str(others[-1])
    if options.center not in (True, "time", time):
        raise EofError("forced removes each member's own time mean. Leave out ", Option("center", options.center), ".")
    return options.changed(dim=(member, *(others if options.dim else [time])), center=time)


def _report_missing_members(counts: np.ndarray, n_members: int) -> None:
    if counts.max() < 2:
        raise EofError(
            "No time step has values in more than one member, so there is no ensemble mean. Give the members the same"
            " timestamps before joining them, with ",
            Code("assign_coords"),
            ".",
        )
    if incomplete := int((counts < n_members).sum()):
        warn(
            f"Members are missing at {counted(incomplete, 'time step')} of {len(counts):,}, which have as few as"
            f" {counts.min()} of the {n_members}. The signal fractions are estimates of those of the whole ensemble."
        )
