"""Cross-validation for gap filling: what to withhold, which noise level to keep, and how wide the errors."""

from copy import deepcopy
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import ndtri, stdtrit

from eofkit._preprocessing.gaps.gaussian import GapModel, blocks
from eofkit._preprocessing.gaps.learning import Learner
from eofkit._progress import bar

Where = tuple[np.ndarray, ...]

MAX_RANK = 200
_WITHHELD_SHARE = 0.04
_ENOUGH_WITHHELD = 2000
# A small matrix is validated several times over, with other values withheld each time.
_MAX_FOLDS = 6
_SMALL_VALUES = 2**17
_FEW_TIMES = 40
_DENSE_GAPS = 0.25
_MAX_STEPS = 100
_CALIBRATION_SAMPLES = 600


@dataclass(frozen=True)
class Choice:
    model: GapModel
    rank: int
    cv_rmse: float
    n_withheld: int


def choose_model(samples: np.ndarray, unseen: np.ndarray, time_axis: int, seed: int) -> Choice:
    """Learn from `samples`, which have NaN in their gaps.

    If they are only part of the matrix, `unseen` holds some of the rest. The errors are then measured on
    those, since a model fits its own samples better than others.
    """
    random = np.random.default_rng(seed)
    gaps = np.isnan(samples)
    n_folds = min(_MAX_FOLDS, max(1, _SMALL_VALUES // samples.size))
    folds = [withhold(samples, time_axis, random) for _ in range(n_folds)]
    max_rank = min(MAX_RANK, len(samples) // 3) if len(unseen) else MAX_RANK
    learners = [Learner(samples, _with(gaps, fold), time_axis, max_rank, seed) for fold in folds]
    del gaps
    noise, models, learner = _search(learners, folds, [samples[fold] for fold in folds])

    trials = [_trial(model, samples, fold, random) for model, fold in zip(models, folds, strict=True)]
    learner.reveal(folds[0], samples[folds[0]])
    for _ in range(2 if n_folds == 1 else 2 * n_folds):
        learner.step(noise)
    model = learner.model(noise)
    if len(unseen):
        fold = withhold(unseen, time_axis, random, share=3 * _WITHHELD_SHARE)
        trials = [_trial(model, unseen, fold, random)] if len(fold[0]) else trials
    misses, errors = np.hstack(trials)
    model = replace(model, error_factor=model.error_factor * _widening(misses, errors) ** 2)
    cv_rmse = float(np.sqrt(np.mean(misses**2))) if len(misses) else np.nan
    return Choice(model, learner.rank(noise), cv_rmse, len(misses))


def withhold(samples: np.ndarray, time_axis: int, random: np.random.Generator, share: float = _WITHHELD_SHARE) -> Where:
    """Choose observed values that lie under the real gaps of another time.

    Shifting the whole mask in time keeps both the shape of clouds and the length of a station's outages.
    """
    gaps = np.isnan(samples)
    n_times = gaps.shape[time_axis]
    n_observed = gaps.size - int(gaps.sum())
    shift = random.integers(max(1, n_times // 4), max(2, 3 * n_times // 4))
    chosen = np.roll(gaps, shift, time_axis) & ~gaps
    # A whole second mask would leave far less to go by than the real gaps do. On a small grid, half is no cloud.
    if gaps.mean() > _DENSE_GAPS and gaps.size > _SMALL_VALUES:
        # A map that is almost complete takes the whole mask, or a sparse early record would look easy.
        is_complete = gaps.mean(axis=1 - time_axis) < _DENSE_GAPS / 2
        halves = _halves(samples if time_axis == 0 else samples.T, random) | is_complete[:, None]
        chosen &= halves.transpose(time_axis, 1 - time_axis)
    # Keep whole time steps, or whole time series where a few time steps would not be typical.
    lines = chosen.T if time_axis == 1 and n_times >= _FEW_TIMES else chosen
    order = random.permutation(len(lines))
    counts = lines.sum(axis=1)[order]
    lines[order[np.cumsum(counts) - counts >= share * n_observed]] = False

    lacking = min(_ENOUGH_WITHHELD, int(np.ceil(share * n_observed))) - int(chosen.sum())
    if lacking > 0:  # too few real gaps to copy, so scatter some more
        chosen.flat[random.choice(np.flatnonzero(~(gaps | chosen)), lacking, replace=False)] = True
    for axis in (0, 1):  # like the real gaps, leave every row and column a value
        chosen &= ~(gaps | chosen).all(axis=axis, keepdims=True)
    return np.nonzero(chosen)


def _halves(field: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """For each time, one of two halves of the cells. They part along the leading EOF, and so cut few clouds."""
    known = np.nan_to_num(field)
    pattern = random.standard_normal(known.shape[1]).astype(known.dtype)
    for _ in range(3):
        pattern = known.T @ (known @ (pattern / (np.linalg.norm(pattern) or 1)))
    return (pattern > np.median(pattern)) ^ (random.random((len(field), 1)) < 0.5)


def _with(gaps: np.ndarray, where: Where) -> np.ndarray:
    gaps = gaps.copy()
    gaps[where] = True
    return gaps


def _search(
    learners: list[Learner], folds: list[Where], truths: list[np.ndarray]
) -> tuple[float, list[GapModel], Learner]:
    """Lower the noise level step by step, which lets in ever more modes, while the withheld values gain.

    Return the best level, each fold's model there, and the first fold's learner as it then stood.
    """

    def miss() -> float:
        pairs = zip(learners, folds, truths, strict=True)
        return float(np.linalg.norm(np.hstack([each.values(fold) - truth for each, fold, truth in pairs])))

    first = learners[0]
    top = max(float(each.eigenvalues[0]) for each in learners) or 1.0
    floor = top * (1e-6 if first.anomalies.dtype == np.float32 else 1e-11)
    average = float(np.vecdot(first.anomalies, first.anomalies).sum()) / first.gaps.size
    # Stop once `patience` steps with new modes gain less than `least_gain`; sooner where steps are expensive.
    patience, least_gain = (4, 0.01) if len(learners) > 1 else (2, 0.05)
    noise = best_noise = 2 * top
    best, least, mark, idle = deepcopy(learners), miss(), miss(), 0
    with bar("learning the gaps") as progress:
        for _ in range(_MAX_STEPS):
            last_rank = first.rank(noise)
            # The few modes far above the average eigenvalue are well determined, so hurry past them.
            noise = max(noise / (3.0 if noise > 4 * average else 1.8), floor)
            for learner in learners:
                learner.step(noise)
            progress.update()
            error, rank = miss(), first.rank(noise)
            if error < least:
                best.clear()
                best, least, best_noise = deepcopy(learners), error, noise
            waiting = first.eigenvalues[rank : first.max_rank]
            if error < (1 - least_gain) * mark:
                mark, idle = error, 0
            elif rank > last_rank or not (waiting > floor).any():
                idle += noise < 2 * average  # above that, the modes have only begun to enter
            else:  # a gap in the spectrum, beyond which weaker modes may still help
                noise = min(noise, 2 * float(waiting[0]))
            if idle == patience or (noise == floor and error > mark):
                break
    learners.clear()
    return best_noise, [learner.model(best_noise) for learner in best], best[0]


def _trial(model: GapModel, samples: np.ndarray, withheld: Where, random: np.random.Generator) -> np.ndarray:
    """Fill withheld values just as the real gaps will be. Return their misses over their standard errors."""
    hidden = _with(np.zeros(samples.shape, bool), withheld)
    tried = random.permutation(np.unique(withheld[0]))[: max(_CALIBRATION_SAMPLES, 2**18 // samples.shape[1])]
    results = [np.empty((2, 0))]
    for block in blocks(len(tried), samples.shape[1]):
        truth, mask = samples[tried[block]], hidden[tried[block]]
        filled, errors = model.fill(np.where(mask, np.nan, truth), with_errors=True)
        results.append(np.array([(filled - truth)[mask], errors[mask]]))
    return np.hstack(results)


def _widening(misses: np.ndarray, errors: np.ndarray) -> float:
    """The factor on the standard errors that makes 1.96 of them cover 95% of the misses."""
    ratios = np.abs(misses[errors > 0]) / errors[errors > 0]
    if not len(ratios):
        return 1.0
    if len(ratios) < 100:  # too few for a quantile, so take them as normal
        return float(np.sqrt(np.mean(ratios**2)) * stdtrit(len(ratios), 0.975) / ndtri(0.975))
    return float(np.quantile(ratios, 0.95) / ndtri(0.975))
