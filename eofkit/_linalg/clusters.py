"""K-means that gives one answer: SciPy's algorithm from many starts, then a search around the best of them.

Weather has no gaps between its clusters, so the sum of squares has a few broad minima, and each of those has many
shallow ones that differ by a handful of samples. Random starts find the right broad minimum, but seldom its lowest
point.
"""

from typing import NamedTuple

import numpy as np

_STARTS, _NUDGES, _MOST_SEARCHES = 20, 32, 16
# A start stops once its mean distance falls by less than this share of the spread of the points.
_ROUGH, _CONVERGED = 6e-4, 1e-6


class Clusters(NamedTuple):
    labels: np.ndarray  # the cluster of each point, from 0
    centres: np.ndarray
    sizes: np.ndarray
    explained: float  # the points' sum of squares less that within the clusters; minus infinity if one is empty

    @staticmethod
    def of(points: np.ndarray, labels: np.ndarray, count: int) -> "Clusters":
        sizes = np.bincount(labels, minlength=count)
        centres = (labels == np.arange(count)[:, None]) @ points / np.maximum(sizes, 1)[:, None]
        return Clusters(labels, centres, sizes, sizes @ (centres**2).sum(axis=1) if sizes.all() else -np.inf)


def best_clusters(points: np.ndarray, count: int, rng: np.random.Generator) -> Clusters | None:
    """The partition of the rows with the least sum of squares, or None if no start kept `count` clusters."""
    n_searches = np.clip(6 * (count - 4), 1, _MOST_SEARCHES)  # beyond four clusters, the broad minima multiply
    found = filter(None, (_search(points, count, rng) for _ in range(n_searches)))
    return max(found, key=lambda each: each.explained, default=None)


def _search(points: np.ndarray, count: int, rng: np.random.Generator) -> Clusters | None:
    starts = _random_starts(points, count, _ROUGH, rng)
    found = [Clusters.of(points, nearest(points, centres), count) for centres in starts]
    if not (found := [each for each in found if each.sizes.all()]):
        return None
    best = _refined(points, max(found, key=lambda each: each.explained))
    for _ in range(_NUDGES):
        # Random weights move the centres by about their own sampling error.
        weights = (best.labels == np.arange(count)[:, None]) * rng.exponential(size=len(points))
        nudged = Clusters.of(points, nearest(points, weights @ points / weights.sum(axis=1, keepdims=True)), count)
        if nudged.sizes.all():
            best = max(best, _refined(points, nudged), key=lambda each: each.explained)
    return best


def classifiability(points: np.ndarray, count: int, rng: np.random.Generator) -> float:
    """How alike the results of random starts are: for two of them, the cosine of the worst matched centre."""
    starts = _random_starts(points, count, _CONVERGED, rng)
    if len(starts) < 2:
        return np.nan
    lengths = np.linalg.norm(starts, axis=2, keepdims=True)
    directions = np.array(starts) / np.where(lengths > 0, lengths, 1)
    similarity = np.einsum("pik,qjk->pqij", directions, directions).max(axis=3).min(axis=2)
    return min(float(similarity[~np.eye(len(starts), dtype=bool)].mean()), 1.0)


def nearest(points: np.ndarray, centres: np.ndarray) -> np.ndarray:
    return np.argmin((centres**2).sum(axis=1) - 2 * points @ centres.T, axis=1)


def _random_starts(points: np.ndarray, count: int, tolerance: float, rng: np.random.Generator) -> list[np.ndarray]:
    """The centres that k-means reaches from random points. A start that loses a cluster is left out."""
    from scipy.cluster.vq import kmeans  # slow to load, and no other method needs it

    threshold = tolerance * np.sqrt(points.var(axis=0).sum())
    starts = (points[rng.choice(len(points), count, replace=False)] for _ in range(_STARTS))
    found = (kmeans(points, start, thresh=threshold, check_finite=False)[0] for start in starts)
    return [centres for centres in found if len(centres) == count]


def _refined(points: np.ndarray, clusters: Clusters) -> Clusters:
    """Hartigan's rule: move points while that lowers the sum of squares, given that the centres move with them."""
    rows, lengths, columns = np.arange(len(points)), (points**2).sum(axis=1), np.ascontiguousarray(points.T)
    while True:
        labels, centres, sizes, explained = clusters
        distances = lengths - 2 * centres @ columns + (centres**2).sum(axis=1)[:, None]
        savings = distances[labels, rows] * ((sizes > 1) * sizes / np.maximum(sizes - 1, 1))[labels]
        costs = distances * (sizes / (sizes + 1))[:, None]
        costs[labels, rows] = np.inf
        gains = savings - costs.min(axis=0)
        # Moving all that would gain is quicker, but only a single move is sure to help.
        for movers in (np.flatnonzero(gains > 0), gains.argmax(keepdims=True)):
            moved = labels.copy()
            moved[movers] = costs[:, movers].argmin(axis=0)
            if (trial := Clusters.of(points, moved, len(sizes))).explained > explained:
                clusters = trial
                break
        else:
            return clusters
