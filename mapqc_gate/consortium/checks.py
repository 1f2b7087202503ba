"""A consortium's own checks: the minimums under its policy's `require`, and the functions in its `rules` file."""

import json
import pickle
import subprocess
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from mapqc_gate.consortium.rules_file import RuleError, RulesFile
from mapqc_gate.data.mapping import Cells, MappedQuery
from mapqc_gate.models.checks import Check, CheckName, RuleName, Status
from mapqc_gate.models.findings import all_quoted, counted, encodable, quoted
from mapqc_gate.models.manifest import Columns
from mapqc_gate.models.policy import Policy
from mapqc_gate.models.result import Record

_LONGEST_MESSAGE = 500


def not_run(policy: Policy, file: RulesFile | None) -> list[Check]:
    named: list[tuple[CheckName | RuleName, str | None]] = [(name, None) for name in policy.require.checks]
    named += [(rule.name, rule.title) for rule in file.rules] if file else []
    message = "Not run, since the input is invalid."
    return [Check(name=name, title=title, status=Status.SKIPPED, message=message) for name, title in named]


def requirement_checks(mapping: MappedQuery, named: Columns, policy: Policy) -> Iterator[Check]:
    query, require, min_cells = mapping.query, policy.require, policy.scoring.min_cells
    if require.control_donors:
        yield _donors(CheckName.CONTROL_DONORS, "control", query, query.control, require.control_donors, min_cells)
    if require.case_donors:
        yield _donors(CheckName.CASE_DONORS, "case", query, ~query.control, require.case_donors, min_cells)
    if require.cells_per_sample:
        yield _cells_per_sample(query, require.cells_per_sample)
    if require.columns:
        yield _columns(query, named, require.columns)
    if require.embedding_before:
        given = mapping.before is not None
        yield _check(
            CheckName.EMBEDDING_BEFORE,
            given,
            f"The policy requires an embedding from before the mapping; the query has {'one' if given else 'none'}.",
            "Name it as `embedding_before` in the manifest, or with --embedding-before.",
        )


def _donors(name: CheckName, kind: str, query: Cells, samples: NDArray[np.bool_], least: int, min_cells: int) -> Check:
    """Elsewhere a sample without a donor stands for one. Here that would let one person's samples count as several."""
    named = query.samples["donor"].notna().to_numpy()
    cells = np.bincount(query.donor, weights=np.bincount(query.sample) * (samples & named))
    count, too_small = int((cells >= min_cells).sum()), int(((cells > 0) & (cells < min_cells)).sum())
    message = f"The policy requires {counted(least, f'{kind} donor')}, and the query has {count:,}"
    fix = f"Add {kind} samples from {counted(least - count, 'more donor')}."
    if unnamed := int((samples & ~named).sum()):
        message += f", not counting {counted(unnamed, 'sample')} without a donor"
        fix = "Give every sample its donor, and name that column as `columns.donor` or with --donor."
    if too_small:
        message += f", not counting {counted(too_small, 'donor')} with fewer than {min_cells} cells"
    return _check(name, count >= least, f"{message}.", fix, count, least)


def _cells_per_sample(query: Cells, least: int) -> Check:
    cells = np.bincount(query.sample)
    small = query.samples["name"][cells < least]
    return _check(
        CheckName.CELLS_PER_SAMPLE,
        small.empty,
        f"The policy requires {counted(least, 'cell')} a sample, and the smallest has {cells.min():,}.",
        f"Leave out the samples with fewer than {counted(least, 'cell')}: {all_quoted(small)}.",
        int(cells.min()),
        least,
    )


def _columns(query: Cells, named: Columns, required: Sequence[str]) -> Check:
    """A column counts if it has a value for most cells of every sample."""

    def is_filled(values: pd.Categorical) -> bool:
        return bool((np.bincount(query.sample, weights=~values.isna()) > np.bincount(query.sample) / 2).all())

    filled = {name: is_filled(values) for name, values in query.covariates.items()}
    # A covariate of one of these names does not count, since the checks would not read it as that column.
    filled |= {
        "sample": True,
        "condition": True,
        "dataset": named.dataset is not None,
        "donor": bool(query.samples["donor"].notna().all()),
        "cell_type": query.cell_type is not None and is_filled(query.cell_type),
    }
    lacking = [name for name in required if not filled.get(name)]
    message = f"The required columns are named and filled in: {all_quoted(required)}."
    if lacking:
        message = f"The policy requires columns that are not named, or are empty for a sample: {all_quoted(lacking)}."
    fix = (
        f"Give every sample its {all_quoted(lacking)}. In the manifest's `columns`, name `dataset`, `donor` and "
        "`cell_type` by those keys, and any other column under `covariates`."
    )
    return _check(CheckName.COLUMNS, not lacking, message, fix)


def _check(
    name: CheckName, met: bool, message: str, fix: str, count: int | None = None, least: int | None = None
) -> Check:
    status = Status.PASSED if met else Status.FAILED
    return Check(
        name=name, status=status, message=message, fix=None if met else fix, value=count, limit=least, percent=False
    )


def rule_checks(file: RulesFile, result: Record) -> Iterator[Check]:
    """Raises `RuleError` if a rule does anything but hold or fail an assert."""
    unmet = _run(file, result)
    for rule in file.rules:
        if (message := unmet[rule.function]) is None:
            yield Check(name=rule.name, title=rule.title, status=Status.PASSED, message="The consortium's rule is met.")
            continue
        message = encodable(message[:_LONGEST_MESSAGE])
        fix = f"{message.removesuffix('.')}. If the consortium's rule cannot be met, ask for a waiver of {rule.name}."
        yield Check(name=rule.name, title=rule.title, status=Status.FAILED, message=message, fix=fix)


def _run(file: RulesFile, result: Record) -> dict[str, str | None]:
    """The rules run from copies, so that the recorded checksum is that of what ran, wherever the gate was started."""
    import_path = [str(Path(entry).absolute()) for entry in sys.path]
    request = pickle.dumps((import_path, [rule.function for rule in file.rules], pickle.dumps(result)))
    with TemporaryDirectory() as temporary:
        folder, answer = Path(temporary), Path(temporary, "answer.json")
        for name, content in file.sources.items():
            (folder / name).write_bytes(content)
        script = Path(__file__).with_name("rule_process.py")
        command: list[str | Path] = [sys.executable, "-I", script, folder / file.name, answer]
        done = subprocess.run(command, input=request, cwd=folder, capture_output=True, check=False)
        if answer.exists():
            outcome = json.loads(answer.read_text())
        else:
            last_words = done.stderr.decode(errors="replace")[-200:]
            outcome = {"broken": f"their process ended early, with code {done.returncode}. {last_words}".strip()}
    if "broken" in outcome:
        raise RuleError(f"The policy's rules in {quoted(file.name)} are broken: {outcome['broken']}")
    unmet: dict[str, str | None] = outcome["unmet"]
    return unmet
