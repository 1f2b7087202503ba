"""Each metric as a function of neighbor tables, which have a row a cell and a column a neighbor."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import chdtrc, entr

from mapqc_gate.engine.arrays import slices

BEST_PRESERVATION = 5.0


def lisi(distances: NDArray[Any], labels: NDArray[Any], perplexity: float) -> NDArray[np.float64]:
    """The effective number of labels among each cell's neighbors, which leave out the cell itself."""
    return np.asarray(1 / np.square(_totals(labels, _kernel(distances, perplexity))).sum(axis=1))


def kbet(labels: NDArray[Any], frequencies: NDArray[np.float64]) -> NDArray[np.float64]:
    """The p-value of a chi-square test of the neighbors' labels against the labels' overall frequencies."""
    expected = frequencies * labels.shape[1]
    statistic = (np.square(_totals(labels, kinds=len(frequencies)) - expected) / expected).sum(axis=1)
    return np.asarray(chdtrc(len(frequencies) - 1, statistic))


def rank_correlation(first: NDArray[Any], second: NDArray[Any]) -> NDArray[np.float64]:
    """Spearman's correlation of each pair of rows. A constant row has kept no order, and gets 0."""
    from scipy.stats import rankdata

    a, b = (rankdata(values, axis=1) - (values.shape[1] + 1) / 2 for values in (first, second))
    scale = np.sqrt(np.vecdot(a, a) * np.vecdot(b, b))
    return np.asarray(np.vecdot(a, b) / np.where(scale > 0, scale, np.inf))


def entropy(labels: NDArray[Any]) -> NDArray[np.float64]:
    """Shannon entropy of each row's labels, in nats."""
    parts = (labels[part] for part in slices(len(labels), 1024))  # the totals are cells by clusters
    return np.concatenate([entr(_totals(part) / labels.shape[1]).sum(axis=1) for part in parts])


def preservation(before: NDArray[np.float64], after: NDArray[np.float64]) -> NDArray[np.float64]:
    """Azimuth's scale for a gain in entropy: -log2 of it, held between 0 and 5."""
    return np.asarray(np.log2(1 / np.clip(after - before, 2**-BEST_PRESERVATION, 1)))


def _kernel(distances: NDArray[Any], perplexity: float) -> NDArray[np.float32]:
    """Weights `exp(-beta * distance)` that sum to 1, with each row's beta found by bisection to give the perplexity."""
    gaps = (distances - distances.min(axis=1, keepdims=True)).astype(np.float32)
    gaps /= np.maximum(gaps.max(axis=1, keepdims=True), np.finfo(np.float32).tiny)  # so that one bracket fits all
    log_beta, step = np.full(len(gaps), 8, np.float32), 8.0
    while True:
        beta = np.exp2(log_beta)
        # Past -60 a weight is nothing, and would only slow the arithmetic with subnormal numbers.
        weights = np.exp(np.maximum(gaps * -beta[:, None], -60))
        total = weights.sum(axis=1)
        if step < 2e-5:
            return np.asarray(weights / total[:, None])
        too_wide = np.log(total) + beta * np.vecdot(gaps, weights) / total > np.log(perplexity)
        log_beta += np.where(too_wide, step, -step)
        step /= 2


def _totals(labels: NDArray[Any], weights: NDArray[Any] | None = None, kinds: int | None = None) -> NDArray[Any]:
    """For each row, the count or the weight of each label."""
    kinds = kinds or int(labels.max()) + 1
    slots = labels + kinds * np.arange(len(labels))[:, None]
    flat = np.bincount(slots.ravel(), None if weights is None else weights.ravel(), len(labels) * kinds)
    return flat.reshape(-1, kinds)
