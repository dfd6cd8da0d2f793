"""Series that follow from the time alone. Unrelated records share them, so the tests take them out."""

import numpy as np

from eofkit._coordinates.time.samples import Samples


def trends(samples: Samples, rows: np.ndarray, degree: int) -> np.ndarray:
    """As (row, degree): a line, a parabola and so on. They are orthonormal, and their means are zero."""
    clock = samples.by_sample(samples.clock)[rows]
    powers = np.vander((clock - clock.mean()) / (np.ptp(clock) or 1), degree + 1, increasing=True)
    return np.linalg.qr(powers)[0][:, 1:]


def annual_harmonics(samples: Samples, rows: np.ndarray, count: int) -> np.ndarray:
    """As (row, 2 * count): the cosines, and then the sines."""
    assert samples.dates is not None
    waves = np.exp(2j * np.pi * np.outer(samples.by_sample(samples.dates.phase)[rows], np.arange(1, count + 1)))
    return np.c_[waves.real, waves.imag]
