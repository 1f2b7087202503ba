"""The cell table of a verdict."""

import numpy as np
import pandas as pd

from mapqc_gate.tabulating import cell_table
from mapqc_gate.verdict.cell_types import CellTypes
from mapqc_gate.verdict.survey import States, Survey


def cells(survey: Survey, states: States, types: CellTypes) -> pd.DataFrame:
    table = cell_table(survey.mapping, survey.neighborhoods, survey.scorer.codes)
    crowded = (table["reason"] == "stranded").to_numpy() & ~states.stranded
    table["reason"] = table["reason"].cat.add_categories("crowded").mask(crowded, "crowded")
    state = np.select([states.stranded, states.distant, states.judged], [2, 0, 1], default=3)
    table.insert(3, "distant_share", states.share)
    names = pd.Index(["distant", "close", "stranded", "unjudged"])
    table.insert(4, "state", pd.Series(pd.Categorical.from_codes(state, names), table.index))
    table["cell_type"] = types.labels
    if types.uncertainty is not None:
        table["label_uncertainty"] = types.uncertainty
    return table
