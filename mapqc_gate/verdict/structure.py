"""Lost biology: noise mixes with anything, so do the cell types still hold together?"""

from mapqc_gate.models.checks import Check, CheckName, Status
from mapqc_gate.models.policy import Limits


def structure(query: float | None, reference: float | None, limits: Limits) -> Check:
    """Each side's agreement between a cell's label and its neighbors', or None where it has no labels to test."""
    name, limit = CheckName.STRUCTURE, limits.structure
    if query is not None and query >= limit:
        message = f"The query's cell types hold together (agreement {query:.2f}, where 0 is chance)."
        return Check(name=name, status=Status.PASSED, message=message, value=query, limit=limit, percent=False)
    side, value = ("reference", reference) if query is None else ("query", query)
    if value is None or value >= limit:
        message = "Not tested: the query does not have two or more cell types of its own."
        return Check(name=name, status=Status.SKIPPED, message=message)
    return Check(
        name=name,
        status=Status.FAILED,
        message=f"The {side}'s cell types are mixed up in this embedding (agreement {value:z.2f}, where 0 is chance).",
        fix=(
            "Check that this is the mapped embedding, and that its rows are in the same order as the labels. If so, "
            "map again with weaker batch correction."
        ),
        value=value,
        limit=limit,
        percent=False,
    )
