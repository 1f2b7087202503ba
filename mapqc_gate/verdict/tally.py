"""Per-cell shares, summed by sample and group, with replicates for intervals."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np

from mapqc_gate.engine.arrays import Bools, Floats, ratio
from mapqc_gate.engine.cell_scores import memberships
from mapqc_gate.engine.neighborhoods import Neighborhood
from mapqc_gate.verdict.survey import Survey

FOLDS = 20
_HELD, _OWN, _WEIGHT, _MARKED = range(4)  # the rows of `_sums`
_GOLDEN_RATIO = (1 + 5**0.5) / 2


@dataclass(frozen=True)
class Tally:
    """Along the replicates' axis, the first uses every neighborhood and each other one leaves out a fold of them."""

    weight: Floats
    """Replicate x sample x group: the cells that the judged cells stand for."""
    marked: Floats
    """Mark x replicate x sample x group: the part of that weight that carries the mark."""
    stranded: Floats
    """Sample x group: the part that has no reference near it."""
    share: Floats
    """For each cell, the share of its neighborhoods with the first mark; NaN if none judged it."""
    stranded_cells: Bools
    crowded_cells: Bools
    """Those that only a second look could judge, and found close."""


def tally(survey: Survey, marks: Callable[[Floats], Floats]) -> Tally:
    """`marks` turns z-scores (neighborhood x query sample) into marks (mark x neighborhood x query sample)."""
    remote, shape = survey.surroundings.remote, (len(survey.sizings), int(survey.group.max()) + 1)
    stratum = (survey.sample * shape[1] + survey.group)[survey.order]  # sums then round alike in any row order

    def by_stratum(values: Floats) -> Floats:
        return np.asarray(np.bincount(stratum, values[survey.order], shape[0] * shape[1]), float).reshape(shape)

    def layers(neighborhoods: list[Neighborhood]) -> Floats:
        others = (
            [found[each.center] for each in neighborhoods if each.center in found]
            for found in (survey.second_looks, survey.dropped)
        )
        return np.array([_sums(layer, survey, marks) for layer in (neighborhoods, *others)])

    # A fold's sums are worked out twice, since keeping them all would take most of a large query's memory.
    folds = _folds(survey)
    everything = reduce(np.add, map(layers, folds))
    weight, shares, stranded = _by_cell(everything, survey.chance, remote)
    tables = [[by_stratum(weight * part) for part in (1, *shares)]]
    chance = survey.chance * (1 - (1 - survey.chance) / FOLDS)
    for fold in folds[:FOLDS]:
        others, parts, _ = _by_cell(everything - layers(fold), chance, remote)
        tables.append([by_stratum(others * part) for part in (1, *parts)])
    weights, *marked = np.swapaxes(tables, 0, 1)
    share = np.where(weight > 0, shares[0].clip(0, 1), np.nan)
    return Tally(
        weight=weights,
        marked=np.array(marked),
        stranded=by_stratum(weight * stranded),
        share=share,
        stranded_cells=(weight > 0) & (stranded > 0.5),
        crowded_cells=(everything[0, _HELD] == 0) & (share <= 0.5),
    )


def _folds(survey: Survey) -> list[list[Neighborhood]]:
    """A center that was sure to be drawn adds no uncertainty.

    So one more fold, which is never left out, takes each center as often as it was likely.
    """
    number, centers = np.arange(len(survey.neighborhoods)), [each.center for each in survey.neighborhoods]
    fold_of = np.where(number * _GOLDEN_RATIO % 1 < survey.chance[centers], FOLDS, number % FOLDS)
    return [[survey.neighborhoods[each] for each in number[fold_of == fold]] for fold in range(FOLDS + 1)]


def _by_cell(sums: Floats, chance: Floats, remote: Bools) -> tuple[Floats, Floats, Floats]:
    """Each cell's weight, its share by mark, and the stranded part of its first share."""
    kept, second_looks, dropped = sums
    scored = kept[_HELD] > 0
    judged = np.where(scored, kept, second_looks)
    shares = judged[_MARKED:] / np.where(judged[_HELD] > 0, judged[_WEIGHT], np.inf)
    # One lucky, or wide and blunt, neighborhood must not clear a region where most lie off the reference's edge.
    off_edge = (dropped[_HELD] > 0) & (2 * dropped[_MARKED] > kept[_WEIGHT] + dropped[_WEIGHT])
    shares[0, off_edge] = 1
    stranded = shares[0] * (off_edge | ~scored)
    # A cell that only its own neighborhood holds stands for all those like it that were not drawn.
    weight = np.where((judged[_HELD] == 1) & (judged[_OWN] == 1), ratio(judged[_HELD], chance), judged[_HELD] > 0)
    return np.where(remote, 1, weight), np.where(remote, 1, shares), np.where(remote, 1, stranded)


def _sums(neighborhoods: Sequence[Neighborhood], survey: Survey, marks: Callable[[Floats], Floats]) -> Floats:
    """For each cell: how many of these judge it, whether its own does, their weight, and their weight by mark."""
    z = survey.z(neighborhoods)
    marked = marks(z)
    sums = np.zeros((_MARKED + len(marked), len(survey.sample)))
    if not neighborhoods:
        return sums
    center = np.array([each.center for each in neighborhoods])
    cell, entry = memberships(neighborhoods, survey.sample, z.shape[1])
    judged = ~np.isnan(z)
    weight = judged / survey.chance[center, None]
    sums[_HELD], sums[_WEIGHT] = (
        np.bincount(cell, values.take(entry), len(survey.sample)) for values in (judged, weight)
    )
    few = np.flatnonzero(marked.any(axis=0).take(entry))
    sums[_MARKED:] = [np.bincount(cell[few], (weight * mark).take(entry[few]), len(survey.sample)) for mark in marked]
    sums[_OWN, center] = judged[np.arange(len(center)), survey.sample[center]]
    return sums
