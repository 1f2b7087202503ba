"""Which of the query's coordinates goes with which of the reference's."""

import re
from collections.abc import Sequence
from dataclasses import replace

from mapqc_gate.flags import FLAGS
from mapqc_gate.inputs.labels import meaning
from mapqc_gate.io.cells import Matrix
from mapqc_gate.models import codes
from mapqc_gate.models.findings import Findings, InvalidInput, all_quoted, counted

Names = Sequence[str] | None
"""Of an embedding's columns; None for a plain array."""


def matched(query: Matrix, reference_width: int, reference_names: Names, findings: Findings) -> Matrix:
    """The query's embedding with its columns in the reference's order. Raises `InvalidInput` if they differ."""
    width = query.shape[1]
    if width != reference_width:
        raise _different_widths(width, reference_width)
    order = _order(query.columns, reference_names, width, findings)
    if order == list(range(width)):
        return query
    if query.columns is None or reference_names is None:
        named = query.columns or reference_names or ()
        message = (
            f"One embedding has the columns {all_quoted(named, 5)}, which are not in the order of their numbers, and "
            "the other has no names. They were matched by number."
        )
        fix = "If the unnamed columns are in that same order, give both sides the names."
        findings.append(codes.DIMENSIONS_MATCHED(message, fix, key="embedding"))
    return replace(query, read=lambda rows: query.read(rows)[:, order], array=None, columns=None)


def are_in_numbered_order(names: Names) -> bool:
    """Whether the names say no more than the positions do."""
    return names is None or _positions(names, len(names)) == list(range(len(names)))


def _order(query: Names, reference: Names, width: int, findings: Findings) -> list[int]:
    """For each column of the reference, the query's."""
    own, wanted = [_key(name) for name in query or ()], [_key(name) for name in reference or ()]
    if own == wanted:
        return list(range(width))
    if len(set(own)) == width and set(own) == set(wanted):
        places = {key: place for place, key in enumerate(own)}
        return [places[key] for key in wanted]
    own_positions, wanted_positions = _positions(query, width), _positions(reference, width)
    if own_positions is not None and wanted_positions is not None:
        columns = {position: column for column, position in enumerate(own_positions)}
        return [columns[position] for position in wanted_positions]
    if query is not None and reference is not None:
        if set(own) & set(wanted):
            raise _different_names(query, reference)
        message = (
            f"The query's coordinates ({all_quoted(query, 3)}) and the reference's ({all_quoted(reference, 3)}) have "
            "no name in common, and were matched by position."
        )
        findings.append(codes.DIMENSIONS_MATCHED(message, "Give both sides the same names.", key="embedding"))
    return list(range(width))


def _key(name: str) -> str:
    """R writes `HLA-DR` as `HLA.DR`."""
    return re.sub(r"[ ._/-]", "", meaning(name))


def _positions(names: Names, width: int) -> list[int] | None:
    """Each column's place by its number. None unless they count up from 0 or 1, which CD3, CD4, CD5 do not."""
    if names is None:
        return list(range(width))
    parts = [re.fullmatch(r"(.*?)(\d{1,6})", _key(name)) for name in names]
    numbers = [int(part[2]) for part in parts if part]
    first = min(numbers, default=0)
    if (
        len({part and part[1] for part in parts}) > 1
        or first > 1
        or sorted(numbers) != list(range(first, first + width))
    ):
        return None
    return [number - first for number in numbers]


def _different_widths(query: int, reference: int) -> InvalidInput:
    message = f"The query's embedding has {counted(query, 'dimension')}, and the reference's has {reference:,}."
    fix = (
        "Name the embedding that mapping onto this reference gave, not the query's own. If the reference's has another "
        f"name, give it with {FLAGS['reference_embedding'].option}."
    )
    if query < reference:
        fix = (
            f"If the query was mapped onto only the first {query:,} components, cut the reference's embedding to those "
            f"columns, or map again onto all {reference:,}. Otherwise: {fix}"
        )
    return InvalidInput(codes.DIMENSIONS_DIFFER(message, fix, key="embedding"))


def _different_names(query: Sequence[str], reference: Sequence[str]) -> InvalidInput:
    own, wanted = set(map(_key, query)), set(map(_key, reference))
    only_query = all_quoted(name for name in query if _key(name) not in wanted)
    only_reference = all_quoted(name for name in reference if _key(name) not in own)
    message = (
        f"The coordinates have other names. Only the query has: {only_query}. Only the reference has: {only_reference}."
    )
    fix = "Give both sides the same coordinates, each once and under the same name."
    return InvalidInput(codes.DIMENSIONS_DIFFER(message, fix, key="embedding"))
