"""Principal components of the query's expression: its own structure, where no earlier embedding was given."""

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import eigh

from mapqc_gate.engine.arrays import Ints
from mapqc_gate.explanation.moments import Moments, Tally
from mapqc_gate.expression import Expression

COMPONENTS = 50
VARIABLE_GENES = 2000
FITTED_CELLS = 10_000


def principal_components(expression: Expression, fitted: Ints) -> NDArray[np.float32]:
    """Every cell on the components of the scaled variable genes, which are fitted to the cells in `fitted`."""
    cells = len(expression.detected)
    place = np.full(cells, -1)
    place[fitted] = np.arange(len(fitted))
    tally = Tally(np.minimum(place, 0), 1, len(expression.genes))
    for tile in expression.tiles():
        tally.add(tile)
    genes = _variable(tally.moments[0])
    if not len(genes):
        return np.zeros((cells, 1), np.float32)
    moments = tally.moments[0].of(genes)
    spread = np.sqrt(moments.variance)

    sample = np.zeros((len(fitted), len(genes)), np.float32)
    for tile in expression.tiles():
        part, rows = tile.columns(genes), np.flatnonzero(place[tile.cells] >= 0)
        sample[np.ix_(place[part.cells[rows]], part.genes)] = part.values[rows].toarray()
    sample -= moments.mean
    sample /= spread
    count = min(COMPONENTS, len(genes))
    _, axes = eigh((sample.T @ sample).astype(float), subset_by_index=(len(genes) - count, len(genes) - 1))
    loadings = axes[:, ::-1] / spread[:, None]

    embedding = np.tile(-moments.mean @ loadings, (cells, 1))
    for tile in expression.tiles():
        part = tile.columns(genes)
        embedding[part.cells] += part.values @ loadings[part.genes]
    return np.asarray(embedding, np.float32)


def _variable(moments: Moments) -> NDArray[np.intp]:
    """The genes that vary most for their level, which is judged in 20 bins of mean expression."""
    # Scaling would blow a gene that is seen in a few cells up into a component of its own.
    genes = np.flatnonzero((moments.variance > 0) & (moments.fraction >= 0.005))
    if len(genes) <= VARIABLE_GENES:
        return genes
    genes = genes[np.argsort(moments.mean[genes], kind="stable")]
    dispersion = np.log(moments.variance[genes] / moments.mean[genes])
    excess = np.concatenate([values - np.median(values) for values in np.array_split(dispersion, 20)])
    return np.sort(genes[np.argsort(-excess, kind="stable")[:VARIABLE_GENES]])
