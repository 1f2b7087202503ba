"""A gate made from the percentages that mapqc prints, to compare with."""

import mapqc_gate
from mapqc_gate.simulate import COLUMNS

CONTROL_LIMIT, CASE_EXCESS = 0.15, 0.05


def printed_verdict(adata):
    """From the share of scored cells above 2, with the paper's parameters. Our `score` stands in: it is the same."""
    scores = mapqc_gate.score(adata, **COLUMNS | {"cell_type": None}, threads=1).cells["mapqc_score"]
    healthy = adata.obs.loc[scores.index, "condition"] == "healthy"
    controls, cases = ((part > 2).sum() / max(part.count(), 1) for part in (scores[healthy], scores[~healthy]))
    if controls > CONTROL_LIMIT:
        return "under-integrated"
    return "pass" if healthy.all() or cases - controls > CASE_EXCESS else "over-integrated"
