"""The tables that lie beside `result.json`. All are empty for invalid input."""

from dataclasses import dataclass, field

import pandas as pd

CUTOFF = 2.0
"""The paper's line: a z-score or MapQC score above it is distant."""


@dataclass(frozen=True, eq=False)
class Tables:
    cells: pd.DataFrame = field(default_factory=pd.DataFrame)
    """A row a query cell, in the input's order, indexed by `cell` (its name).

    `mapqc_score` (NaN beside a `reason`), `distant_share`, `state` (distant, close, stranded or unjudged),
    `n_neighborhoods`, `sample`, `dataset`, `donor` (the sample, where none is named), `condition`, `control`,
    `cell_type`, `usable`, `case_specific`, `covariate_NAME` for each covariate, and `label_uncertainty` where labels
    were transferred. Text columns are categorical.

    Version 1 has `unscored` for `unjudged`, and no `donor`, `usable` or `case_specific`.
    """
    neighborhoods: pd.DataFrame = field(default_factory=pd.DataFrame)
    """A row a neighborhood: `center` (a cell name), `cell_type`, `k` (missing if it got no size), `status` (`pass`, or
    why it was dropped), `reference_samples`, `query_samples`, and since version 2 its `radius` in the embedding."""
    z_scores: pd.DataFrame = field(default_factory=pd.DataFrame)
    """A row for each query sample in each kept neighborhood: `neighborhood` (its row above), `sample`, `z`."""
    map: pd.DataFrame = field(default_factory=pd.DataFrame)
    """Some cells of each side, to plot: `x`, `y`, `role` (reference, control or case; query where there are no
    controls), `cell_type` where known, and for the query `state`, `sample`, `mapqc_score` and `case_specific`.

    Version 1 has `x`, `y`, `role` and `state`.
    """
