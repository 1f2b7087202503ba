"""Results with made-up figures, so that tests of their presentation do not depend on the rules."""

import numpy as np
import pandas as pd

from mapqc_gate.data.tables import Tables
from mapqc_gate.models.checks import Check, CheckName
from mapqc_gate.models.findings import Finding
from mapqc_gate.models.manifest import Columns
from mapqc_gate.models.result import (
    CaseLabel,
    CaseTest,
    Contrast,
    ControlDonor,
    ControlTest,
    Covariate,
    CovariateValue,
    Dataset,
    Group,
    Input,
    Kept,
    Provenance,
    Record,
    Sample,
)
from mapqc_gate.results.result import Result

HOSTILE = '=1+1 <script>alert(1)</script><img src="https://example.org/x"> $x$ [a](b) @name #1 {{7*7}} [red]|`&amp;'
LONG = "肺胞マクロファージ Альвеолярный макрофаг κύτταρο CD4+ tissue-resident خلية "
_FAILING = {"under-integrated": CheckName.CONTROL_TEST, "over-integrated": CheckName.CASE_TEST}


def result(verdict="pass", *, label="", types=4, samples=6, cells=1200, share=None, name="lab", waiver=None):
    """`label` starts every piece of users' text."""
    if verdict == "invalid":
        return _invalid(label, name)
    if share is None:
        share = 0.4 if verdict == "under-integrated" else 0.06
    names = [f"{label}sample {number}" for number in range(samples)]
    kinds = [f"{label}type {number}" for number in range(types)]
    tables = _tables(names, kinds, label, cells)
    case, rng = f"{label}disease", np.random.default_rng(0)
    contrasts = [
        Contrast(
            label=case,
            group=kind,
            case_donors=samples // 2,
            control_donors=samples // 2,
            kept=0.9 if place == 1 else None,
            excess=0.6 / place,
            interval=(0.5 / place, 0.7 / place),
            samples=samples // 2,
            supporting_samples=names[1::2] if place == 1 else (),
            supporting_donors=samples // 2 if place == 1 else 0,
            retained=place == 1,
        )
        for place, kind in enumerate(kinds, start=1)
    ]
    best = CaseLabel(label=case, status="retained", samples=3, donors=3, replicated=True, best=contrasts[0])
    side = {"cells": cells, "dimensions": 10, "samples": samples, "datasets": 2, "content_sha256": "ab" * 32}
    side |= {"file": f"{label}data.h5ad", "embedding": f"{label}X_emb", "control": [f"{label}healthy"]}
    donors = {"donors": [ControlDonor(name=each, distant_share=share) for each in names[::2]]}
    donors |= {"reference_share": 0.03, "reference_donors": [0.01, 0.03, 0.2]}
    record = Record(
        name=label + name,
        title=label or None,
        verdict=verdict,
        summary=f"A summary that names {kinds[0]}.",
        control=ControlTest(distant_share=share, interval=(share - 0.01, share + 0.01), limit=0.15, **donors),
        kept=Kept(difference=0.9, limit=0.75, structure=0.97),
        case=CaseTest(limit=0.2, labels=[best]),
        groups=[
            Group(
                name=kind,
                status=["usable", "set-aside", "case-specific", "too-thin"][number % 4],
                control_cells=[90, 1200, 5, 300][number % 4],
                case_cells=100,
                control_share=[0.1, 0.6, None, 0.02][number % 4],
                case_share=0.3,
                contrasts=[contrasts[number]],
                usable_cells=[190, 0, 105, 0][number % 4] * (verdict == "pass"),
                case_specific_cells=[0, 0, 40, 0][number % 4] * (verdict == "pass"),
            )
            for number, kind in enumerate(kinds)
        ],
        samples=[
            Sample(
                name=sample,
                dataset=f"{label}study {number // 2 % 2}",
                donor=f"{label}donor {number}",
                condition=case if number % 2 else f"{label}healthy",
                control=not number % 2,
                cells=len(range(number, cells, samples)),
                scored_cells=100,
                stranded_cells=number,
                distant_share=rng.beta(1, 8),
                k_min=500,
                by_group={kind: rng.beta(0.5, 2) for kind in kinds if rng.random() < 0.9},
            )
            for number, sample in enumerate(names)
        ],
        datasets=[
            Dataset(name=f"{label}study {n}", control_samples=2, case_samples=1, cells=600, control_share=share)
            for n in range(2)
        ],
        covariates=[_covariate(label, case)],
        checks=[_check(check, verdict, share, kinds[0], waiver) for check in CheckName.in_result()],
        findings=[_finding("warning", label)],
        provenance=Provenance(
            query=Input(columns=Columns(sample=f"{label}sample", role="role"), query_label="query", **side),
            reference=Input(**side),
            overrides=["--seed"],
            grouping="query labels",
            projection="PCA",
            command=f"mapqc-gate check {label}data.h5ad",
        ),
    )
    return Result.of(record, tables)


def _covariate(label, case):
    counts = {"control_samples": 3, "case_samples": 0, "control_cells": 600, "case_cells": 0, "reference_samples": 2}
    values = [CovariateValue(value=f"{label}site {number}", control_share=0.1, **counts) for number in range(2)]
    return Covariate(name=f"{label}site", values=values, controls_differ=True)


def _check(name, verdict, share, kind, waiver):
    fields = {"name": name, "status": "passed", "message": f"What the {name} check found in {kind}."}
    if name is CheckName.CONTROL_TEST:
        fields |= {"value": share, "interval": (share - 0.01, share + 0.01), "limit": 0.15, "higher_is_better": False}
    if name is CheckName.CASE_TEST:
        fields |= {"value": 0.6, "interval": (0.5, 0.7), "limit": 0.2}
    if name is _FAILING.get(verdict):
        fields |= {"status": "failed", "fix": f"Map {kind} again."}
    if name is CheckName.COVERAGE and verdict == "inconclusive":
        fields |= {"status": "inconclusive", "fix": "Draw more neighborhoods."}
    if name is CheckName.STRUCTURE and waiver:
        fields |= {"status": "waived", "waiver": waiver}
    return Check(**fields)


def _finding(severity, label):
    message, fix = f"A finding about {label}sample 0.", f"Correct {label}sample 0."
    return Finding(code="some-code", severity=severity, message=message, fix=fix, check=CheckName.DATA)


def _invalid(label, name):
    checks = [
        Check(name=check, status="failed" if check is CheckName.DATA else "skipped", message="Not readable.")
        for check in CheckName.in_result()
    ]
    record = Record(
        name=label + name,
        verdict="invalid",
        summary="The input cannot be judged.",
        control=ControlTest(limit=0.15),
        case=CaseTest(limit=0.2),
        checks=checks,
        findings=[_finding("error", label)],
        provenance=Provenance(),
    )
    return Result.of(record, Tables())


def _tables(names, kinds, label, count):
    rng, labels = np.random.default_rng(0), pd.Categorical.from_codes
    sample = np.arange(count) % len(names)
    score = np.where(rng.random(count) < 0.2, np.nan, rng.standard_t(3, count) + sample % 2)
    state = np.where(np.isnan(score), rng.integers(2, 4, count), score > 2)
    states = ["close", "distant", "stranded", "unjudged"]
    cells = pd.DataFrame(
        {
            "mapqc_score": score,
            "reason": labels(np.where(state > 1, state - 2, -1), ["stranded", "not sampled"]),
            "distant_share": np.where(state == 3, np.nan, rng.random(count)),
            "state": labels(state, states),
            "n_neighborhoods": rng.integers(0, 9, count),
            "sample": labels(sample, names),
            "dataset": labels(sample // 2 % 2, [f"{label}study 0", f"{label}study 1"]),
            "condition": labels(sample % 2, [f"{label}healthy", f"{label}disease"]),
            "control": sample % 2 == 0,
            "cell_type": labels(rng.integers(0, len(kinds), count), kinds),
        },
        index=pd.Index([f"{label}cell{number}" for number in range(count)], name="cell"),
    )
    drawn, shown = max(count // 125, 40), min(count, 15_000)
    kept = np.arange(drawn) % 5 > 0
    neighborhoods = pd.DataFrame(
        {
            "center": cells.index[:drawn],
            "cell_type": cells["cell_type"].array[:drawn],
            "k": np.where(kept, 500 + rng.geometric(0.003, drawn), np.nan),
            "status": labels(kept.astype(int), ["not enough reference samples from different studies", "pass"]),
            "reference_samples": 5,
            "query_samples": 4,
        }
    )
    rows = np.repeat(np.flatnonzero(kept), 4)
    z_scores = pd.DataFrame(
        {"neighborhood": rows, "sample": labels(rng.integers(0, len(names), len(rows)), names)}
    ).assign(z=rng.standard_t(2, len(rows)))
    points = cells[:shown].assign(role=np.where(cells["control"][:shown], "control", "case"))
    points = points[["role", "state", "sample", "mapqc_score", "cell_type"]]
    points = pd.concat([points, points[["cell_type"]].assign(role="reference")], ignore_index=True)
    kind = points["cell_type"].cat.codes.to_numpy()
    across = int(np.ceil(np.sqrt(len(kinds))))  # each type is an island on a grid
    x, y = rng.normal([kind % across, kind // across], 0.1)
    points = points.assign(x=x, y=y, case_specific=(points["role"] == "case") & (kind == 2))
    return Tables(cells=cells, neighborhoods=neighborhoods, z_scores=z_scores, map=points)
