"""The paper's method, with no verdict."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Unpack

import numpy as np
import pandas as pd

from mapqc_gate.data.mapping import MappedQuery
from mapqc_gate.data.tables import CUTOFF
from mapqc_gate.engine.arrays import Floats, Ints, one_blas_thread
from mapqc_gate.engine.centers import by_group, draw, group_weights
from mapqc_gate.engine.scorer import z_table
from mapqc_gate.flags import Flags
from mapqc_gate.inputs.prepare import Data, Prepared, checked_name, prepare_scores
from mapqc_gate.inputs.sources import GivenPolicy
from mapqc_gate.models.policy import Metric, Scoring
from mapqc_gate.models.result import Provenance
from mapqc_gate.models.scores import ScoresRecord
from mapqc_gate.report import branding, storage, text
from mapqc_gate.results.frames import evaluate
from mapqc_gate.results.scores import Scores
from mapqc_gate.scoring import make_scorer, make_sizing, order_of, tabulating

_NEIGHBORHOODS = 500
_K_MIN = 500
_K_MAX_OVER_K_MIN = 10


@one_blas_thread()
def score(
    data: Data,
    *,
    reference: Data | None = None,
    policy: GivenPolicy | None = None,
    name: str | None = None,
    n_neighborhoods: int | None = None,
    centers: Sequence[str] | None = None,
    k_min: int | None = None,
    k_max: int | None = None,
    min_cells: int | None = None,
    min_reference_samples: int | None = None,
    metric: Metric | None = None,
    exclude_same_dataset: bool | None = None,
    margin: float | None = None,
    outlier_fence: float | None = None,
    seed: int | None = None,
    threads: int | None = None,
    **flags: Unpack[Flags],
) -> Scores:
    """MapQC scores for the query's cells. Bad data raises `ValueError`.

    A parameter that is not given is the policy's, or else the default: 500 neighborhoods, a `k_min` of 500, and a
    `k_max` of ten times `k_min`.
    """
    parameters = {
        "seed": seed,
        "n_neighborhoods": n_neighborhoods,
        "k_min": k_min,
        "k_max": k_max,
        "min_cells": min_cells,
        "min_reference_samples": min_reference_samples,
        "metric": metric,
        "exclude_same_dataset": exclude_same_dataset,
        "margin": margin,
        "outlier_fence": outlier_fence,
    }
    label = checked_name(name)
    given = {key: value for key, value in parameters.items() if value is not None}
    prepared = prepare_scores(data, given, reference=reference, policy=policy, **flags)
    mapping, scoring = prepared.mapping, prepared.policy.scoring
    assert mapping is not None
    smallest = scoring.k_min or min(_K_MIN, scoring.k_max or _K_MIN)
    largest = scoring.k_max or _K_MAX_OVER_K_MIN * smallest
    if centers is None:
        rows = _draw_centers(mapping, scoring.n_neighborhoods or _NEIGHBORHOODS, scoring.seed)
    else:
        rows = _named_centers(mapping.names, centers)
    scorer = make_scorer(mapping, scoring, threads)
    neighborhoods = scorer.score([(rows, make_sizing(scoring, smallest, largest))], lambda each: each)

    cells = tabulating.cell_table(mapping, neighborhoods, scorer.codes)
    types = mapping.query.cell_type
    cells["cell_type"] = pd.Categorical([None]).repeat(len(cells)) if types is None else types
    tables = tabulating.tables(mapping, neighborhoods, scorer.codes, cells)
    centers_by_name = pd.Index(tables.neighborhoods["center"])
    z_scores = pd.DataFrame(z_table(neighborhoods, scorer.codes), centers_by_name, _sample_names(mapping))

    used = scoring.model_copy(update={"n_neighborhoods": len(rows), "k_min": smallest, "k_max": largest})
    consortium, findings = branding.read(prepared.policy.consortium, prepared.policy_folder or Path())
    record = ScoresRecord(
        name=label or prepared.name,
        title=prepared.title,
        summary=_summary(cells),
        evaluation=evaluate(tables),
        findings=(*prepared.findings, *findings),
        provenance=_provenance(prepared, mapping, used),
    )
    inputs = storage.files_given([data, reference, flags.get("sample_sheet")], policy)
    return Scores(record, z_scores, tables, tabulating.for_map(mapping), consortium, inputs)


def _provenance(prepared: Prepared, mapping: MappedQuery, used: Scoring) -> Provenance:
    return prepared.provenance.model_copy(update={"parameters": used, "projection": tabulating.projection(mapping)})


def _summary(cells: pd.DataFrame) -> str:
    scores = cells["mapqc_score"].reset_index(drop=True).dropna()
    if scores.empty:
        return f"None of the {len(cells):,} query cells could be scored."
    return (
        f"{len(scores):,} of {len(cells):,} query cells have a MapQC score, "
        f"and {text.percent((scores > CUTOFF).mean())} of those score above {CUTOFF:g}."
    )


def _sample_names(mapping: MappedQuery) -> pd.Index:
    samples = pd.concat([mapping.reference.samples, mapping.query.samples])
    repeated = samples["name"].duplicated(keep=False)
    names = samples["name"].mask(repeated, samples["name"] + " (" + samples["dataset"] + ")")
    return pd.Index([str(name) for name in names], name="sample")


def _draw_centers(mapping: MappedQuery, count: int, seed: int) -> Ints:
    query, reference = mapping.query, mapping.reference
    order = order_of(query)
    weights: Floats = np.ones(len(query))
    if query.cell_type is not None:
        # Group 0 is the unlabelled cells, and the last is the reference's types that the query lacks.
        labels = query.cell_type.categories
        group = query.cell_type.codes.astype(np.intp) + 1
        in_reference = group  # a reference without labels is taken to have the query's composition
        if reference.cell_type is not None:
            shared = labels.get_indexer(reference.cell_type.categories)
            group_of_label = np.where(shared < 0, len(labels), shared) + 1
            in_reference = np.append(group_of_label, 0)[reference.cell_type.codes]  # no label has the code -1
        order, weights = by_group(order, group), group_weights(group, in_reference)
    return draw(weights, count, order, np.random.default_rng(seed))


def _named_centers(names: pd.Index, centers: Sequence[str]) -> Ints:
    wanted = pd.Index(centers)
    if wanted.empty or wanted.has_duplicates:
        raise ValueError("centers must name at least one query cell, and each cell once")
    rows = np.flatnonzero(names.isin(wanted))
    found = names[rows]
    if found.has_duplicates:
        raise ValueError(f"The center {found[found.duplicated()][0]!r} names several query cells. Make names unique.")
    if len(found) < len(wanted):
        raise ValueError(f"The center {wanted.difference(found)[0]!r} is not the name of a query cell.")
    return rows[found.get_indexer(wanted)]
