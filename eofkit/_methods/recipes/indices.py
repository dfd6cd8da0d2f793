"""Indices that are weighted sums of cells, and the field's regression on them."""

import numpy as np

from eofkit._coordinates.grids.geography import Geography
from eofkit._coordinates.layout import scatter
from eofkit._errors import EofError, Option
from eofkit._linalg.matrix import Matrix
from eofkit._methods.decomposition import record, uncentred
from eofkit._methods.recipes.definitions import Centres
from eofkit._model.method import Method
from eofkit._model.model import Model
from eofkit._preprocessing.fitted import FittedVariable, box_text
from eofkit._preprocessing.pipeline import Anomalies
from eofkit._preprocessing.sea_surface import on_land

# Of a box's cells at sea. A field's own coasts may lie further out than those of the map.
_LEAST_SEA = 0.7


class BoxIndex(Method):
    """Its eigenvalue is the variance of the index, so that its scores are the index in the field's units."""

    name, title, mode_name = "box_index", "Box index", "Index"
    scores_have_units = True


def box_means(part: FittedVariable, centres: Centres) -> np.ndarray:
    """As (box, cell), the weights of each box's area mean; zeros for a box without values.

    Constant cells, such as land that is stored as zero, are no part of a mean.
    """
    space = part.quantity.space
    geography = Geography.of(space)
    areas = np.array([space.flat(geography.inside(box))[part.cells] for box in centres])
    areas = areas * part.weights * np.isfinite(part.scale)
    totals = areas.sum(axis=1, keepdims=True)
    return areas / np.where(totals > 0, totals, 1)


def weighted_sums(anomalies: Anomalies, filters: np.ndarray) -> np.ndarray:
    """As (row, filter), for filters as (filter, cell)."""
    plain = Matrix(anomalies.store, np.ones(len(anomalies.order)), anomalies.energy)
    return plain.times(filters[:, np.argsort(anomalies.order)].T) * plain.norm


def modes_of_indices(anomalies: Anomalies, filters: np.ndarray, method: Method) -> Model:
    """Modes whose PCs are these weighted sums, standardized. Each eigenvalue is the variance of its sum."""
    fitted, indices = anomalies.preprocessing, weighted_sums(anomalies, filters)
    degrees = len(indices) - 1
    sizes = np.linalg.norm(indices, axis=0) / np.sqrt(degrees)
    if (sizes <= 1e-6 * np.abs(filters) @ np.sqrt(anomalies.energy[anomalies.order] / degrees)).any():
        raise EofError("The index does not vary, since its boxes cancel each other. Check the field.")
    pcs = indices / sizes
    patterns = np.linalg.solve(pcs.T @ pcs / degrees, anomalies.regression_maps(pcs))
    model = Model(
        fitted,
        method,
        numbers=np.arange(1, len(filters) + 1),
        pcs=scatter(pcs.T, anomalies.rows, fitted.samples.size).T,
        patterns=(patterns * np.isfinite(fitted.scale))[:, None],
        eigenvalues=sizes**2,
        total_variance=anomalies.matrix().norm ** 2 / degrees,
        attrs=record(anomalies, method),
        own_filters=(filters / sizes[:, None])[:, None],
    )
    return uncentred(model, anomalies)


def box_index(anomalies: Anomalies, key: str, centres: Centres) -> Model:
    anomalies.matrix()  # raises if the whole field is constant
    means = box_means(anomalies.preprocessing.variables[0], centres)
    if empty := [box for box, weights in zip(centres, means, strict=True) if not weights.any()]:
        raise EofError(
            f"The {key} index needs the mean over {box_text(empty[0])}, where no analysed cell has values that vary."
            " Give data and a ",
            Option("region"),
            " that cover that box.",
        )
    space = anomalies.preprocessing.variables[0].quantity.space
    geography = Geography.of(space)
    for box, weights in zip(centres, means, strict=True):
        inside, count = geography.inside(box), np.count_nonzero(weights)
        share = count / space.flat(inside).sum()
        if share < _LEAST_SEA and count < _LEAST_SEA * space.flat(inside & ~on_land(geography)).sum():
            raise EofError(
                f"The {key} index needs the mean over {box_text(box)}, where only {share:.0%} of the cells have values"
                " that vary. Give data that cover that box."
            )
    return modes_of_indices(anomalies.centred(), (np.array([*centres.values()]) @ means)[None], BoxIndex())
