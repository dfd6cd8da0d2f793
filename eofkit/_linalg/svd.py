"""The truncated SVD: choose a route, then check its answer against the data and refine it until it holds."""

from collections.abc import Callable, Iterable
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial

import numpy as np
import scipy.linalg

from eofkit._errors import EofError, Option, logger
from eofkit._linalg.krylov import Ritz, leading_vectors
from eofkit._linalg.matrix import Matrix
from eofkit._storage.threads import parallel_blas

SOLVERS = ("auto", "krylov", "gram", "lapack")
_DOUBLE_EPS = float(np.finfo(np.float64).eps)
_MAX_ROUNDS = 6
_MAX_STEPS = 500
_SERIAL_ORDER = 700
_SLAB = 2048  # cells
# Over a wider range of singular values, round-off in single-precision products shows in the weakest.
_SINGLE_RANGE = 50
# A sweep is more expensive on disk or over a network, so the Gram matrix pays up to a larger size there.
_GRAM_LIMIT = {"memory": 500, "scratch file": 2000, "cluster": 2000}


@dataclass(frozen=True)
class Svd:
    """Modes above round-off; `following` is an estimate of the next singular value, or 0."""

    left: np.ndarray
    values: np.ndarray
    maps: np.ndarray  # the unweighted `left^H L X`, as (mode, lag, cell)
    following: float
    solver: str
    residual: float

    def first(self, count: int) -> "Svd":
        following = float(self.values[count]) if count < len(self.values) else self.following
        return Svd(
            self.left[:, :count],
            self.values[:count],
            self.maps[:count],
            following,
            self.solver,
            self.residual,
        )


def truncated_svd(matrix: Matrix, count: int, *, noise: float, solver: str = "auto", seed: int = 0) -> Svd:
    """The leading `count` modes, or fewer if the rest have singular values under `noise`."""
    rng = np.random.default_rng(seed)
    width = min(max(16, count + 6), *matrix.shape)
    route = _choose(matrix, width, solver)
    null = max(noise / matrix.norm, 8 * _DOUBLE_EPS)
    accuracy = _Accuracy(*((1e-4, 2e-6) if matrix.is_single else (1e-9, 1e-10)), null)
    nothing = np.empty((matrix.shape[0], 0))

    def iterate(
        operator: Callable[[np.ndarray], np.ndarray],
        start: np.ndarray,
        locked: np.ndarray,
        double: bool,
        max_steps: int,
    ) -> Ritz:
        wanted = count - locked.shape[1]
        eps = np.finfo(np.float32 if matrix.is_single and not double else np.float64).eps

        def is_done(values: np.ndarray, residuals: np.ndarray) -> bool:
            # Under eps times the largest value, products say nothing more until that mode is locked.
            return bool((accuracy.met(values, 1.2 * residuals) | (residuals < eps * values[0] / 4))[:wanted].all())

        affordable = matrix.store.budget // (64 * start.size * (1 + matrix.is_complex))
        return leading_vectors(
            operator,
            start.astype(complex if matrix.is_complex else float, copy=False),
            locked,
            is_done,
            max_steps=max_steps,
            max_blocks=int(np.clip(affordable, 3, 12)),
            rng=rng,
        )

    def spread(squares: np.ndarray) -> float:
        """The ratio of the first eigenvalue to the last wanted one that is above round-off."""
        return float(squares[0] / squares[:count][squares[:count] > null**2].min(initial=max(squares[0], null**2)))

    def needs_double(squares: np.ndarray) -> bool:
        return matrix.is_single and spread(squares) > _SINGLE_RANGE**2

    swept = None  # the products and maps of the vectors, where the search has yielded them already
    if route == "krylov":
        # On a flat spectrum, give up once the steps have cost as much as the Gram matrix would.
        may_switch = solver == "auto" and _gram_bytes(matrix) <= matrix.store.budget
        steps = 12 + matrix.gram_size // 150 if may_switch else _MAX_STEPS
        # The start is random. One from a sample of the cells saves a step, but can miss a local mode and still pass.
        sweeps = _KeptMaps(matrix)
        ritz = iterate(sweeps.product, rng.standard_normal((matrix.shape[0], width)), nothing, False, steps)
        vectors, squares = ritz.vectors, ritz.values
        # A sum of products carries the round-off of the largest, which must stay far below the weakest mode's limit.
        round_off = np.finfo(matrix.store.dtype).eps * spread(squares)
        if may_switch and not ritz.is_done:
            logger.info("solver gram: the spectrum is too flat for %s Krylov steps", steps)
            route = "gram"
        elif ritz.mixes is not None and sweeps.is_whole and 4 * round_off < accuracy.residual:
            swept = ritz.images, sweeps.combined(ritz.mixes)
        del sweeps, ritz
    if route == "gram":
        vectors, squares = _from_gram(matrix, width)
    if route == "lapack":
        with parallel_blas():
            vectors, values = np.linalg.svd(matrix.dense(), full_matrices=False)[:2]
        vectors, squares = vectors[:, :width], values**2

    double = needs_double(squares)
    for round_ in range(_MAX_ROUNDS):
        swept = swept or matrix.product_and_maps(vectors, double or round_ > 1)
        vectors, values, maps, mixes, residuals = _rayleigh_ritz(matrix, vectors, *swept)
        swept = None
        if not double and needs_double(values**2):
            double = True
            vectors, values, maps, mixes, residuals = _rayleigh_ritz(
                matrix, vectors, *matrix.product_and_maps(vectors, double)
            )
        errors = np.linalg.norm(residuals, axis=0)
        met = accuracy.met(values**2, errors)[:count]
        if met.all():
            rank = int((values[:count] > null).sum())
            squares = values[:rank] ** 2
            return Svd(
                # Adding the residual is one more power step, and makes these exactly the data's projection.
                left=vectors[:, :rank] + residuals[:, :rank] / squares,
                values=values[:rank] * matrix.norm,
                maps=_mixed(maps, mixes[:, :rank]),
                following=float(values[rank] * matrix.norm) if rank < width and values[rank] > null else 0.0,
                solver=route,
                residual=float(np.max(errors[:rank] / squares, initial=0)),
            )
        good = int(np.argmin(met))
        logger.info("refining from mode %s, whose residual is %.1e", good + 1, errors[good] / values[good] ** 2)
        product = partial(matrix.product, double=round_ > 0)
        rest = iterate(product, vectors[:, good:], vectors[:, :good], round_ > 0, _MAX_STEPS)
        vectors = np.hstack([vectors[:, :good], rest.vectors])
    raise EofError(
        f"The solver did not converge from mode {good + 1} on. Ask for fewer modes with ",
        Option("n_modes"),
        ", or pass ",
        Option("solver", "lapack"),
        ".",
    )


@dataclass(frozen=True)
class _Accuracy:
    """Limits on a mode's relative residual and eigenvalue error, and the singular value that counts as zero."""

    residual: float
    eigenvalue: float
    null: float

    def met(self, squares: np.ndarray, residuals: np.ndarray) -> np.ndarray:
        squares = np.maximum(squares, 0)
        # An eigenvalue is off by at most its residual, and by its square over the gap to what lies outside.
        gaps = squares - squares[-1]
        sharp = (residuals <= self.eigenvalue * squares) | (residuals**2 <= self.eigenvalue * squares * gaps)
        round_off = residuals <= 32 * _DOUBLE_EPS * np.sqrt(squares)
        return (sharp & (residuals <= self.residual * squares)) | round_off | (squares + residuals <= self.null**2)


class _KeptMaps:
    """Keeps the maps of each Krylov sweep while they are small, so that the check needs no sweep of its own."""

    def __init__(self, matrix: Matrix) -> None:
        self._matrix = matrix
        self._maps: list[np.ndarray] = []
        store = matrix.store
        # From a cluster they would have to cross the network.
        self._room = min(store.budget // 8, store.workspace // 4, store.nbytes // 6) if store.place != "cluster" else 0
        self.is_whole = True

    def product(self, block: np.ndarray) -> np.ndarray:
        matrix = self._matrix
        self._room -= matrix.shape[1] * block.shape[1] * matrix.store.dtype.itemsize * (1 + matrix.rows.is_complex)
        if self._room < 0:
            self._maps, self.is_whole = [], False
            return matrix.product(block)
        product, maps = matrix.product_and_maps(block)
        self._maps.append(maps)
        return product

    def combined(self, mixes: np.ndarray) -> np.ndarray:
        """The maps of those mixes of the blocks, summed in double precision. They overwrite the first block's."""
        combined, height = self._maps[0][:, :, : mixes.shape[1]], _SLAB // len(self._maps)
        for start in range(0, len(combined), height):
            slab = np.concatenate([maps[start : start + height] for maps in self._maps], axis=2)
            combined[start : start + height] = np.tensordot(slab, mixes, 1)
        return combined


def _gram_bytes(matrix: Matrix) -> int:
    return 48 * matrix.gram_size**2 * (1 + matrix.is_complex)


def require_gram(matrix: Matrix, remedy: str) -> None:
    matrix.require(_gram_bytes(matrix), f"A Gram matrix of order {matrix.gram_size:,}", remedy)


def _choose(matrix: Matrix, width: int, solver: str) -> str:
    place, size = matrix.store.place, matrix.gram_size
    cost_of_step = (width + 16) / 32 * matrix.rows.lags * (3 if matrix.rows.is_complex else 1)
    if solver != "auto":
        route, reason = solver, "asked for"
    elif _gram_bytes(matrix) > matrix.store.budget:
        route, reason = "krylov", "the Gram matrix exceeds the budget"
    elif matrix.is_tall and place not in ("memory", "scratch file"):
        route, reason = "krylov", "whole rows are expensive to gather"
    elif size <= _GRAM_LIMIT.get(place, size) * cost_of_step:
        route, reason = "gram", f"one sweep of order {size} is cheaper than several Krylov steps"
    else:
        route, reason = "krylov", f"{width} vectors are few beside a short side of {size}"
    if route == "gram":
        require_gram(matrix, "pass solver='auto'")
    if route == "lapack":
        matrix.require(32 * matrix.shape[0] * matrix.shape[1], "LAPACK's full SVD", "pass solver='auto'")
    logger.info("solver %s: %s", route, reason)
    return route


def _from_gram(matrix: Matrix, width: int) -> tuple[np.ndarray, np.ndarray]:
    """The leading left singular vectors, and the squares of their values."""
    gram, size = matrix.gram, len(matrix.gram)
    with parallel_blas() if size > _SERIAL_ORDER else nullcontext():
        if width < size // 4:
            squares, vectors = scipy.linalg.eigh(gram, subset_by_index=(size - width, size - 1), check_finite=False)
        if width >= size // 4 or vectors.shape[1] < width:  # LAPACK's subset can come short in a tight cluster
            squares, vectors = np.linalg.eigh(gram)
    vectors = np.ascontiguousarray(vectors[:, ::-1][:, :width])
    return np.linalg.qr(matrix.times(vectors))[0] if matrix.is_tall else vectors, squares[::-1]


def _rayleigh_ritz(matrix: Matrix, basis: np.ndarray, product: np.ndarray, maps: np.ndarray) -> tuple[np.ndarray, ...]:
    """The SVD of the data within the basis, which does not square the condition, and its true residuals.

    The product and the maps are those of the basis; `mixes` turns them into the modes' own.
    """
    width = basis.shape[1]
    # QR by slabs of cells stays in cache and needs no weighted copy of the maps.
    height = max(_SLAB, 4 * width)
    slabs = (maps[i : i + height] * matrix.scale[i : i + height, None, None] for i in range(0, len(maps), height))
    triangles = [np.linalg.qr(slab.reshape(-1, width), mode="r") for slab in slabs]
    _, values, rotation = np.linalg.svd(np.vstack(triangles), full_matrices=False)
    mixes = rotation.conj().T
    residuals = (product - basis @ (basis.conj().T @ product)) @ mixes
    return basis @ mixes, values, maps, mixes, residuals


def _mixed(maps: np.ndarray, mixes: np.ndarray) -> np.ndarray:
    """The modes' maps as (mode, lag, cell), by slabs: on a fine grid, copies of them would be most of the memory."""
    mixed = np.empty((mixes.shape[1], maps.shape[1], len(maps)), np.result_type(maps, mixes))
    for start in range(0, len(maps), _SLAB):
        slab = maps[start : start + _SLAB]
        turned = (slab.reshape(-1, len(mixes)) @ mixes).conj()
        mixed[:, :, start : start + _SLAB] = turned.reshape(*slab.shape[:2], len(mixed)).T
    return mixed


_TIE = 1e-6


def standard_signs(loadings: Iterable[np.ndarray], series: np.ndarray) -> np.ndarray:
    """Unit factors that make each row's largest loading real and positive.

    Where opposite loadings tie, as in a pure wave, round-off or the order of the cells would decide. There
    the first large value of the mode's series is made positive instead.
    """
    signs = []
    for mode, loading in enumerate(loadings):
        size = np.abs(loading)
        largest = loading[size >= size.max() * (1 - _TIE)]
        anchor = np.conj(loading[size.argmax()])
        if np.abs(largest - largest[0]).max() > 1e-3 * size.max():
            values = np.nan_to_num(series[:, mode])
            anchor = values[np.argmax(np.abs(values) > 0.6 * np.abs(values).max())]
        signs.append(anchor / abs(anchor) if anchor else 1)
    return np.array(signs)
