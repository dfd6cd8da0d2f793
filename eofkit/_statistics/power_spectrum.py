"""The power spectra of the PCs by Welch's method, against the spectrum of red noise."""

import numpy as np
import scipy.signal
import scipy.stats
import xarray as xr

from eofkit._checks import fraction
from eofkit._errors import EofError, Option, counted, notes, notice, recording, warn
from eofkit._model.autocorrelation import RedNoises, red_noise_autocorrelations
from eofkit._model.model import Model

_SHORTEST_SEGMENT = 8
_RESOLVING_SEGMENT = 64  # with fewer frequencies, the fitted noise follows the spectrum too closely for 5% to pass
_WINDOW = "hann"
_PASS_BAND = 0.25  # of a filter's greatest gain in power; beyond it, a spectrum shows mostly the padding


@recording()
def power_spectrum(model: Model, confidence: float = 0.95) -> xr.Dataset:
    """Densities per cycle per step, whose integral is the PC's variance. Complex PCs also have negative frequencies."""
    confidence = fraction("confidence", confidence)
    pcs = model.pcs[model.rows]
    pcs = pcs - pcs.mean(axis=0)
    segments, length = _segments(model)
    hann = scipy.signal.get_window(_WINDOW, length)

    # Windows overlap by at least half, and are spread so that they cover each segment to its end.
    starts = [
        np.linspace(0, len(segment) - length, -(-2 * (len(segment) - length) // length) + 1).round().astype(int)
        for segment in segments
    ]
    windows = np.concatenate(
        [segment[own[:, None] + np.arange(length)] for segment, own in zip(segments, starts, strict=True)]
    )
    frequency, power = scipy.signal.periodogram(pcs[windows], window=hann, detrend=False, return_onesided=False, axis=1)

    # The expected estimate for an AR(1) series: its autocovariance, tapered by the window's own autocorrelation.
    earlier, later = (np.concatenate([segment[part] for segment in segments]) for part in (slice(-1), slice(1, None)))
    memory = _memory(pcs[earlier], pcs[later])
    # From the innovations, since a short record shows too little of a persistent series' variance.
    variance = np.mean(np.abs(pcs[later] - memory * pcs[earlier]) ** 2, axis=0) / (1 - memory**2)
    taper = np.correlate(hann, hann, "full")[length - 1 :] / (hann @ hann)
    autocorrelation, is_tested = memory ** np.arange(length)[:, None], np.ones(length, bool)
    if model.preprocessing.options.mixes_times:
        autocorrelation, variance = RedNoises.of(model.preprocessing, length).like(memory).T, np.var(pcs, axis=0)
        white = _expected(taper, red_noise_autocorrelations(model.preprocessing, np.zeros(1), length).T)[:, 0]
        is_tested = white > _PASS_BAND * white.max()
    if model.method.shapes_spectra:
        notice(f"The PCs of {model.method.name} modes have peaks even for noise, so their spectra get no threshold.")
        is_tested[:] = False
    red_noise = np.where(is_tested[:, None], variance * _expected(taper, autocorrelation), np.nan)

    # Overlapping windows are not independent (Welch 1967).
    shared = sum(np.sum(np.append(taper, 0)[np.abs(own[:, None] - own).clip(max=length)] ** 2) for own in starts)
    degrees = np.full(length, 2 * len(windows) ** 2 / shared)
    is_nyquist = frequency == -0.5
    power = power.mean(axis=0)
    if model.is_complex:
        # Each sense of rotation keeps its own share of the variance: a Hilbert PC has only one.
        forwards, backwards = (power[side].sum(axis=0) for side in (frequency > 0, frequency < 0))
        red_noise *= 2 * np.where(frequency[:, None] > 0, forwards, backwards) / (forwards + backwards)
        kept, factor = np.argsort(frequency)[np.sort(frequency) != 0], 1
    else:
        frequency[is_nyquist], degrees[is_nyquist] = 0.5, degrees[is_nyquist] / 2
        kept, factor = np.flatnonzero(frequency > 0), 2
    threshold = red_noise * (scipy.stats.chi2.ppf(confidence, degrees) / degrees)[:, None]
    columns = {
        "power": (power, "power spectral density of the PC, per cycle per time step"),
        "red_noise": (red_noise, "spectrum of red noise fitted to the PC, as an AR(1) process"),
        "threshold": (threshold, f"power that red noise stays below with probability {confidence:g}"),
    }
    coords = {
        "mode": model.mode_axis.coords["mode"],
        "frequency": ("frequency", frequency[kept], {"long_name": "frequency in cycles per time step"}),
        "period": ("frequency", 1 / frequency[kept], {"long_name": "period in time steps"}),
    }
    return xr.Dataset(
        {
            name: (("mode", "frequency"), factor * values[kept].T, {"long_name": text})
            for name, (values, text) in columns.items()
        },
        coords,
        {"confidence": confidence, "segment_length": length, "degrees_of_freedom": float(degrees[0]), "notes": notes()},
    )


def _expected(taper: np.ndarray, autocorrelation: np.ndarray) -> np.ndarray:
    return 2 * np.fft.fft(taper[:, None] * autocorrelation, axis=0).real - 1


def _segments(model: Model) -> tuple[list[np.ndarray], int]:
    """The unbroken segments that are long enough, and the length of a window."""
    samples = model.preprocessing.samples
    if not samples.is_ordered:
        raise EofError(
            f"A power spectrum needs samples in time order, and those along {samples.time!r} have none. Fit with ",
            Option("dim"),
            " naming time.",
        )
    segments = samples.segments(model.rows)
    lengths = np.sort([len(segment) for segment in segments])
    # A quarter of a long record, but no longer than the segments that together hold nine tenths of it.
    usual = lengths[np.searchsorted(np.cumsum(lengths), 0.1 * lengths.sum(), side="right")]
    wanted = max(lengths.sum() // 4, min(lengths.sum(), _RESOLVING_SEGMENT))
    length = int(min(wanted, max(usual, min(lengths[-1], _SHORTEST_SEGMENT))))
    if length < _SHORTEST_SEGMENT:
        raise EofError(
            f"A power spectrum needs {_SHORTEST_SEGMENT} consecutive time steps, and the longest unbroken segment has "
            f"{lengths[-1]}. Use a longer record, or average the months of each year with ",
            Option("season"),
            ".",
        )
    if dropped := int(lengths[lengths < length].sum()):
        warn(f"The power spectrum leaves out {counted(dropped, 'time step')} in segments shorter than {length} steps.")
    return [segment for segment in segments if len(segment) >= length], length


def _memory(earlier: np.ndarray, later: np.ndarray) -> np.ndarray:
    """The lag-1 autocorrelation."""
    size = np.linalg.norm(earlier, axis=0) * np.linalg.norm(later, axis=0)
    memory = (earlier.conj() * later).real.sum(axis=0) / np.where(size > 0, size, 1)
    return np.clip(memory, -0.999, 0.999)
