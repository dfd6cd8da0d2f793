"""Choosing the numbers of modes by cross-validation, on the inner products between the samples alone.

A forecast is a weighted sum of the training samples of the target, so no cell is visited until the choice is made.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import NamedTuple

import numpy as np

from eofkit._analyses.forecasts.folds import Fold

_NULL = 1e-10  # of the largest eigenvalue


class ModeCounts(NamedTuple):
    """With no count for the target, it is principal component regression."""

    predictor_pcs: int
    target_pcs: int
    n_modes: int


@dataclass(frozen=True)
class FoldEofs:
    """A field's EOFs in each of several folds, from the largest down."""

    vectors: np.ndarray  # (fold, sample, EOF): orthonormal over the fold's training samples, and zero elsewhere
    squares: np.ndarray  # (fold, EOF)
    fold: np.ndarray  # the one that predicts each sample
    projections: np.ndarray  # (sample, EOF): on its fold's EOFs, scaled as `vectors` are
    mean: np.ndarray  # (sample, sample): the weights of its fold's mean

    @staticmethod
    def of(gram: np.ndarray, folds: Sequence[Fold]) -> "FoldEofs":
        training = np.array([each.training for each in folds], float)
        mean = training / training.sum(axis=1, keepdims=True)
        with_mean = mean @ gram
        centred = gram - with_mean[:, None] - with_mean[:, :, None] + (with_mean * mean).sum(axis=1)[:, None, None]
        squares, vectors = np.linalg.eigh(centred * training[:, None] * training[:, :, None])
        squares = squares[:, ::-1] * (squares[:, ::-1] > _NULL * squares[:, -1:])
        vectors = vectors[:, :, ::-1] * (squares > 0)[:, None]
        fold = np.argmax([each.held_out for each in folds], axis=0)
        projections = (centred @ vectors / np.where(squares > 0, squares, 1)[:, None])[fold, np.arange(len(fold))]
        return FoldEofs(vectors, squares, fold, projections, mean[fold])


def weights(predictor: FoldEofs, target: FoldEofs, choice: ModeCounts) -> np.ndarray:
    """As (sample, training sample): what predicts each sample's anomaly from its fold's mean."""
    (predicted,) = _predictions(predictor, target, [choice])
    return np.einsum("ie,ije->ij", predicted, target.vectors[target.fold, :, : predicted.shape[1]])


def best_choice(predictor: FoldEofs, target: FoldEofs, choices: Sequence[ModeCounts]) -> ModeCounts:
    """The one whose hindcasts correlate best with the target, over all samples and cells. The first wins a tie."""
    squares, scores = target.squares[target.fold], []
    observed = target.projections * squares
    for predicted in _predictions(predictor, target, choices):
        width = predicted.shape[1]
        size = np.sqrt(np.vdot(predicted * squares[:, :width], predicted))
        scores.append(np.vdot(predicted, observed[:, :width]) / size if size else 0.0)
    return choices[int(np.argmax(np.array(scores) >= max(scores) - 1e-9 * abs(max(scores))))]


def _predictions(predictor: FoldEofs, target: FoldEofs, choices: Sequence[ModeCounts]) -> Iterator[np.ndarray]:
    """For each choice, the target's predicted `projections`."""
    most = max(each.predictor_pcs for each in choices)
    cross = predictor.vectors[:, :, :most].transpose(0, 2, 1) @ target.vectors
    for (n_left, n_right), alike in groupby(choices, lambda each: each[:2]):
        pcs = predictor.projections[:, None, :n_left]
        if not n_right:
            yield (pcs @ cross[target.fold, :n_left])[:, 0]
            continue
        left, correlations, right = np.linalg.svd(cross[:, :n_left, :n_right], full_matrices=False)
        canonical = (pcs @ left[target.fold])[:, 0] * correlations[target.fold]
        up_to_mode = np.cumsum(canonical[:, :, None] * right[target.fold], axis=1)
        yield from (up_to_mode[:, choice.n_modes - 1] for choice in alike)
