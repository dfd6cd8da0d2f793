"""What a calibration leaves: a regression for each model, the target's climate, and the hindcasts that verify them."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from eofkit._analyses.calibration.climatology import Climatology
from eofkit._analyses.calibration.predictors import Timing
from eofkit._analyses.calibration.search import ModeCounts
from eofkit._model.model import Model
from eofkit._preprocessing.fitted import Preprocessing


@dataclass(frozen=True)
class CalibratedModel:
    """Arrays have the forecast cells on their last axis."""

    eofs: Model  # of the predictor
    timing: Timing
    lag: int  # in years, from the hindcasts' dates to the observations
    choice: ModeCounts
    coefficients: np.ndarray  # from the PCs and a constant to the target's scores, shrunk
    spread: np.ndarray
    hindcast: np.ndarray  # (verified sample, cell)
    probability: np.ndarray  # (verified sample, category, cell)


@dataclass(frozen=True)
class Verification:
    """What each verified sample's fold knew of the climate, and what happened. Arrays are (sample, ..., cell)."""

    observed: np.ndarray
    climatology: np.ndarray
    usual: np.ndarray  # the probability of each category
    category: np.ndarray


@dataclass(frozen=True)
class Calibration:
    target: Preprocessing
    rows: np.ndarray  # the target's samples that were verified
    cells: np.ndarray  # the target's cells that are forecast
    is_dry: np.ndarray  # for each of the target's cells
    climatology: Climatology
    limits: tuple[float, float]  # of a forecast
    models: dict[str, CalibratedModel]
    verification: Verification
    attrs: dict[str, Any]
