"""Reads the columns that a submission names as covariates, from the data and, where that has none, from the sheet."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from mapqc_gate.inputs.labels import meaning, understood, usual_spellings
from mapqc_gate.inputs.sheets import SheetUse
from mapqc_gate.io.cells import Labels, covariate_field
from mapqc_gate.models import codes
from mapqc_gate.models.findings import Findings, all_quoted, quoted


def by_cell(
    names: Sequence[str],
    in_data: Mapping[str, Labels],
    sheet: SheetUse | None,
    annotation: NDArray[np.intp],
    findings: Findings,
) -> dict[str, pd.Categorical]:
    """Those that either has a column for. `annotation` is each cell's place among the sheet's matches."""
    covariates = {}
    for name in names:
        labels = in_data.get(name)
        if sheet is not None and covariate_field(name) in sheet.fields:
            labels = _filled(name, labels, sheet, annotation, findings)
        if labels is not None:
            covariates[name] = _understood(labels)
    return covariates


def _filled(name: str, own: Labels | None, sheet: SheetUse, annotation: NDArray[np.intp], findings: Findings) -> Labels:
    field = covariate_field(name)
    own = own or Labels(np.full(len(annotation), -1), [])
    own_names = [*(understood(label, "covariate") for label in own.names), None]
    pair, distinct = pd.factorize(annotation * len(own_names) + own.codes.astype(np.intp) % len(own_names))
    values, conflicting = [], set()
    for place, code in zip(*np.divmod(distinct, len(own_names)), strict=True):
        each, lines = sheet.matches[place]
        claims = [label for label in (own_names[code], *(line.labels.get(field) for line in lines)) if label]
        if len(set(map(meaning, claims))) > 1:
            conflicting.add(each.sample or "")
        values.append(claims[0] if claims else "")
    if conflicting:
        message = f"The sample sheet does not settle {quoted(name)} for {all_quoted(sorted(conflicting))}."
        fix = "Give each sample one row that agrees with the data."
        findings.append(codes.SHEET_CONFLICT(message, fix, key="sample_sheet"))
    return Labels(pair, values)


def _understood(labels: Labels) -> pd.Categorical:
    """Without placeholders, and each value in its most common spelling."""
    counts = labels.counts()[:-1].tolist()
    names = [understood(name, "covariate") if count else None for name, count in zip(labels.names, counts, strict=True)]
    usual = usual_spellings(zip(names, counts, strict=True))
    return pd.Categorical([*map(usual.get, names), None], sorted(set(usual.values())))[labels.codes]
