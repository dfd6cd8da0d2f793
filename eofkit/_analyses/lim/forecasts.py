"""What a linear inverse model does: forecasts, optimal growth and simulations."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import dask.array as da
import numpy as np
import xarray as xr
from dask.utils import format_bytes

from eofkit._analyses.lim.fitting import LinearDynamics
from eofkit._checks import parse_seed, whole_number
from eofkit._coordinates.axes import refuse_name
from eofkit._coordinates.layout import Layout, counting
from eofkit._coordinates.time.periods import whole_steps
from eofkit._coordinates.time.samples import Samples
from eofkit._coordinates.time.seasons import season_text
from eofkit._errors import EofError, Option, counted, notes, notice, recording, warn
from eofkit._linalg.svd import standard_signs
from eofkit._methods.reduction import mean_pcs
from eofkit._model.projection import project
from eofkit._model.reconstruction import labelled_series, synthesize
from eofkit._preprocessing.fitted import Labelled, Preprocessing, by_variable
from eofkit._preprocessing.replay import Mean
from eofkit._storage.budget import budget

Leads = int | str | Iterable[int | str]
MOST_LEADS, LONGEST_LEAD, MOST_STEPS = 1000, 10_000, 1_000_000
_LARGEST_GROWTH = 1e12  # of an amplitude; its square must fit single precision


def parse_leads(dynamics: LinearDynamics, name: str, leads: Any, least: int = 0) -> list[int]:
    """One lead or several, in time steps."""
    leads = leads.values if isinstance(leads, xr.DataArray) else leads
    leads = leads.tolist() if isinstance(leads, np.ndarray | np.generic) else leads
    if isinstance(leads, str) or not isinstance(leads, Iterable):
        leads = [leads]
    given = [lead for _, lead in zip(range(MOST_LEADS + 1), leads, strict=False)]
    if not 0 < len(given) <= MOST_LEADS:
        raise EofError(Option(name), f" must hold from 1 to {MOST_LEADS:,} values, as in ", Option(name, [3, 6]), ".")
    fitted = dynamics.eofs.preprocessing
    steps = [whole_steps(name, lead, fitted.samples, least) for lead in given]
    whole_number(name, max(steps), least, LONGEST_LEAD)
    if len(set(steps)) < len(steps):
        raise EofError(Option(name, given), " repeats a value. Give each once.")
    if dynamics.eigenmodes[0][0].real * max(steps) > np.log(_LARGEST_GROWTH):
        raise EofError(f"The model is unstable, and blows up within {max(steps):,} steps. Lower ", Option(name), ".")
    return steps


def lead_axis(steps: Sequence[int], *others: Layout) -> Layout:
    """The dimension `lead`, which must be new to these layouts."""
    refuse_name("lead", (dim for layout in others for dim in layout.dims))
    return counting("lead", np.array(steps), "time steps after the start")


def valid_samples(
    fitted: Preprocessing, samples: Samples, steps: Sequence[int]
) -> tuple[list[Samples], xr.Variable | None]:
    """For each lead, the samples with the timestamps for which it is valid; and those timestamps, where they exist."""
    name = samples.date_name or samples.time
    if name is None:
        return [samples] * len(steps), None
    if name not in samples.coords:  # a trend then counts positions
        samples = replace(samples, coords=samples.coords | {name: xr.Variable(name, np.arange(samples.sizes[name]))})
    if samples.coords[name].dtype.kind not in "fiu" and samples.dates is None:
        return [samples] * len(steps), None
    is_alike = (samples.dates is None) == (fitted.samples.dates is None)
    step = (fitted.samples.step if is_alike else samples.step) or 1
    layouts = [samples.shifted(lead, step) for lead in steps]
    stamps = np.stack([each.coords[name].values for each in layouts], axis=-1)
    attrs = {"long_name": "time for which the forecast is valid"}
    return layouts, xr.Variable((*samples.coords[name].dims, "lead"), stamps, attrs)


def with_valid_time(forecasts: Any, valid: xr.Variable | None) -> Any:
    if valid is None:
        return forecasts
    if "valid_time" in forecasts.dims:  # as in ERA5, but here these are the starts
        forecasts = forecasts.drop_vars("time", errors="ignore").rename(valid_time="time")
        valid = xr.Variable(("time", "lead"), valid.values, valid.attrs)
    return forecasts.assign_coords(valid_time=valid)


@recording()
def forecast(
    dynamics: LinearDynamics,
    field: Any,
    leads: Leads,
    anomalies: bool,
    mean: Mean,
    regress_out: Any,
    memory: str | int | None,
) -> Labelled:
    steps, limit, eofs = parse_leads(dynamics, "leads", leads), budget(memory), dynamics.eofs
    if any(step.mixes_times and not step.is_causal for step in eofs.preprocessing.steps):
        warn(
            "The time filter lets each start depend on later time steps, so these forecasts look more skilful than"
            " real ones would be. For true forecasts, fit without the filter."
        )
    # These would be put back from their values at the valid time, which a forecast must not know.
    fitted = eofs.preprocessing.without(lambda step: step.removes_series)
    if not anomalies and len(fitted.steps) < len(eofs.preprocessing.steps):
        notice("What the fit removed as a spatial mean, or regressed out, is not forecast, and is not put back.")
    if not anomalies and mean == "own":
        notice("The forecast anomalies are added to the fitted climatology, and not to the field's own.")
    samples, pcs = labelled_series(eofs, project(eofs, field, mean, memory, regress_out=regress_out))
    axis = lead_axis(steps, samples, *(each.quantity.space for each in fitted.variables))
    layouts, valid = valid_samples(fitted, samples, steps)
    is_large = 8 * samples.size * len(steps) * fitted.places[1] > limit // 4
    chunks: Any = {} if is_large or isinstance(pcs, da.Array) else None
    fields: list[Any] = []
    for lead, layout, is_outside in zip(steps, layouts, _outside_season(fitted, layouts), strict=True):
        series = dynamics.advance(pcs, lead) * np.where(is_outside, np.nan, 1)[:, None]
        own = synthesize(fitted, layout, series, eofs.patterns[:, 0], anomalies=anomalies, limit=limit, chunks=chunks)
        fields.append(own.drop_vars([*layout.coords, "lead"], errors="ignore"))
    joined = xr.concat(fields, "lead", coords="minimal", compat="override", join="override")
    joined = joined.assign_coords(samples.coords | axis.coords).transpose(*samples.dims, "lead", ...)
    return with_valid_time(joined, valid).assign_attrs({"notes": notes()} if notes() else {})


def _outside_season(fitted: Preprocessing, layouts: list[Samples]) -> np.ndarray:
    """As (lead, sample): the forecasts that are valid in months whose mean the model does not know."""
    if fitted.has_cycle or not fitted.samples.is_subannual:
        return np.zeros((len(layouts), layouts[0].size), bool)
    outside = np.array([fitted.other_seasons(layout) for layout in layouts])
    if outside.any():
        cause = f"The model knows only the mean of {season_text(fitted.samples)}"
        if outside.all():
            raise EofError(
                f"{cause}, and every forecast is valid in another month. Choose other leads, or fit the whole year's"
                " record with ",
                Option("deseason", True),
                ".",
            )
        notice(f"{cause}, so {counted(int(outside.sum()), 'forecast')} for other months are NaN.")
    return outside


def optimal(dynamics: LinearDynamics, lead: Leads) -> xr.Dataset:
    """The leading singular vectors of the propagator, in the norm of the weighted field."""
    steps, eofs = parse_leads(dynamics, "lead", lead, 1), dynamics.eofs
    size, loadings, pcs = np.sqrt(eofs.eigenvalues), eofs.loadings, eofs.pcs
    gains, directions = dynamics.growth(steps)
    first = directions * size  # what gives the amplitude along the direction, from the PCs
    spread = np.sqrt(np.einsum("li,ij,lj->l", first, eofs.pc_covariance, first))
    initial = directions * spread[:, None] / size
    final = np.array([dynamics.ahead(each) @ state for each, state in zip(steps, initial, strict=True)])
    signs = standard_signs(final @ loadings, pcs @ first.T)[:, None]
    axis = lead_axis(steps, *(each.quantity.space for each in eofs.preprocessing.variables))
    maps = {
        name: eofs.preprocessing.label(signs * state @ eofs.patterns[:, 0], axis, name, text)
        for name, state, text in (
            ("initial", initial, "anomaly that grows most"),
            ("final", final, "what that anomaly becomes"),
        )
    }
    growth = axis.label(gains, "growth", {"long_name": "growth of the weighted variance", "units": "1"})
    found = xr.Dataset(by_variable(maps) | {"growth": growth})
    return found.isel(lead=0) if np.ndim(lead) == 0 and len(steps) == 1 else found  # type: ignore[arg-type]


@recording()
def simulate(dynamics: LinearDynamics, n_steps: int, seed: int, memory: str | int | None) -> Labelled:
    """Each step is drawn from the exact solution over one time step, so no finer steps are needed."""
    n_steps, limit, eofs = whole_number("n_steps", n_steps, 1, MOST_STEPS), budget(memory), dynamics.eofs
    rng, n_pcs = np.random.default_rng(parse_seed(seed)), len(eofs.numbers)
    if dynamics.n_unstable:
        raise EofError(
            f"The model has {counted(dynamics.n_unstable, 'unstable eigenmode')}, so a simulation would blow up. Fit it"
            " to anomalies without a trend or an annual cycle, or with fewer PCs."
        )
    if (needed := 16 * n_steps * n_pcs) > limit:
        raise EofError(
            Option("n_steps", n_steps),
            f" needs {format_bytes(needed)} for the PCs, but the memory budget is {format_bytes(limit)}. Lower it, or"
            " raise ",
            Option("memory"),
            ".",
        )
    step, covariance = dynamics.ahead(1), eofs.pc_covariance
    variances, directions = np.linalg.eigh(covariance - step @ covariance @ step.T)
    if negative := int((variances < -1e-9).sum()):
        warn(
            f"The noise has a negative variance in {counted(negative, 'direction')} of {n_pcs}, which is taken as zero."
            " The simulation therefore has more variance than the record."
        )
    state = np.linalg.cholesky(covariance) @ rng.standard_normal(n_pcs)
    series = rng.standard_normal((n_steps, n_pcs)) @ (directions * np.sqrt(variances.clip(0))).T
    for row in series:
        row += step @ state
        state = row
    series += mean_pcs(eofs)
    samples = Samples.from_layout(counting("time", np.arange(n_steps), "time step of the simulation"), "time")
    undated = replace(eofs.preprocessing, steps=())
    return synthesize(undated, samples, series, eofs.patterns[:, 0], anomalies=True, limit=limit)
