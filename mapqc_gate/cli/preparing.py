"""The commands that prepare a submission or a consortium: `init`, `pack` and `calibrate`."""

from __future__ import annotations

import os
import shlex
from argparse import Namespace
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from rich.console import Console, Group, RenderableType
from rich.filesize import decimal
from rich.table import Table
from rich.text import Text

from mapqc_gate.cli import FAILED, UsageError, printing, progress_bar, require_folder, say
from mapqc_gate.cli.arguments import data_flags
from mapqc_gate.inputs import packing
from mapqc_gate.inputs.drafting import draft_manifest
from mapqc_gate.inputs.prepare import submission_name
from mapqc_gate.io.download import DownloadError
from mapqc_gate.io.files import cause, real, repository_of
from mapqc_gate.io.writing import NotOurs, require_not_input, write_atomically
from mapqc_gate.models.checks import Verdict
from mapqc_gate.models.findings import InvalidInput, all_quoted
from mapqc_gate.models.manifest import MANIFEST_ENDING
from mapqc_gate.report import ReportError, terminal
from mapqc_gate.report.text import MISSING, percent, plain

if TYPE_CHECKING:
    from mapqc_gate.models.audit import Audit

_STYLES = {
    "mixes": "green",
    "integrated": "green",
    "outlier": "red",
    "under-integrated": "red",
    "over-integrated": "red",
}


def init(args: Namespace) -> int:
    if args.consortium:
        if args.force or data_flags(args) or (args.path and args.out):
            raise UsageError("--consortium takes one folder and no other option")
        return _init_repository(args.path or args.out or Path())
    if args.path is None:
        raise UsageError("name a data file, or use --consortium")
    return _init_manifest(args)


def _init_repository(folder: Path) -> int:
    from mapqc_gate.demo import write_repository

    if folder.exists() and not folder.is_dir():
        raise UsageError(f"--consortium takes a folder, and {plain(folder)} is a file")
    written, kept = write_repository(folder)
    for path in sorted([*written, *kept]):
        print(f"{'kept ' if path in kept else 'wrote'} {plain(path)}")
    print(f"Next: read {plain(folder / 'README.md')}.")
    return 0


def _init_manifest(args: Namespace) -> int:
    name = submission_name(args.path) + MANIFEST_ENDING
    out = args.out or args.path.parent
    if args.out is None or out.is_dir():
        out = out / name
    if not out.name.endswith(MANIFEST_ENDING):
        raise UsageError(f"a manifest's name must end in {MANIFEST_ENDING}")
    require_not_input(out, [Path(place) for place in (args.path, args.sample_sheet) if place])
    if os.path.lexists(out) and not args.force:
        raise UsageError(f"{plain(out)} exists; use --force to replace it, or --out for another name")
    try:
        draft = draft_manifest(args.path, out.parent, **data_flags(args))
    except InvalidInput as error:
        return _invalid(error)
    try:
        with write_atomically(out) as path:
            path.write_text(draft.text, encoding="utf-8")
    except OSError as error:
        raise UsageError(f"cannot write {plain(out)}: {error.strerror}; choose another place with --out") from error

    print(f"Wrote {plain(out)}. Check it against what you know of the data.")
    for key, candidates in draft.open.items():
        print(f"  Fill in `{key}`" + (f", from: {plain(all_quoted(candidates))}" if candidates else "."))
    print(f"  Embedding from before the mapping: {plain(draft.before_note)}")
    if not real(args.path).is_relative_to(repository_of(out, None)):
        print("  A manifest cannot read outside its repository or folder: `mapqc-gate pack` makes a copy to put there.")
    print(f"Next: mapqc-gate validate {plain(shlex.quote(str(out)))}, with --policy or --reference for a query alone.")
    return 0


def pack(args: Namespace) -> int:
    side = f".{args.only}" if args.only else ""
    out = args.out or Path(f"{submission_name(args.input)}{side}.packed.h5ad")
    if out.is_dir():
        raise UsageError(f"--out must name a file, and {plain(out)} is a folder")
    require_folder(out.parent)
    try:
        with progress_bar(submission_name(args.input)):
            packed = packing.pack(
                args.input,
                out,
                only=args.only,
                expression=args.expression,
                layer=args.layer,
                overwrite=args.force,
                **data_flags(args),
            )
    except (NotOurs, DownloadError):
        raise
    except OSError as error:
        say("failed", f"could not write {out}: {cause(error)}. Check the free space and your rights to the folder.")
        return FAILED
    except InvalidInput as error:
        return _invalid(error)
    print(f"Wrote {plain(out)}: {packed.cells:,} cells, {decimal(out.stat().st_size)}.")
    print(f"  columns: {plain(', '.join(packed.columns))}")
    print(f"  embeddings: {plain(', '.join(packed.embeddings))}")
    print(f"  embedding from before the mapping: {plain(packed.before_note)}")
    print(f"  sha256: {packed.sha256}")
    return 0


def calibrate(args: Namespace) -> int:
    with printing(args) as print_json:
        return _calibrate(args, print_json)


def _calibrate(args: Namespace, print_json: Callable[[object], None]) -> int:
    from mapqc_gate import calibration as calibrating
    from mapqc_gate.calibration import page

    if args.out.suffix.lower() not in (".yaml", ".yml") or args.out.is_dir():
        raise UsageError(f"--out names the policy to write, such as mapqc-policy.yaml, not {args.out}.")
    keep_policy = os.path.lexists(args.out) and not args.force
    if keep_policy and (args.report is None or "out" in args.given):
        raise UsageError(f"{args.out} exists. Add --force to update it, or give another --out.")
    if not keep_policy and any(Path(reference).is_dir() for reference in args.references):
        raise UsageError(calibrating.UNPINNABLE)
    if args.report:
        page.require_free(args.report)
    policy = args.policy or (args.out if args.out.exists() else None)  # its waivers and settings must not be lost
    flags = data_flags(args)
    flags.pop("embedding", None)
    try:
        with progress_bar("Calibrating", "steps") as progress:
            calibration = calibrating.calibrate(
                args.references,
                embeddings=args.embeddings,
                policy=policy,
                plant_shifts=bool(args.report or args.json),
                seed=args.seed,
                threads=args.threads,
                progress=progress,
                **flags,
            )
    except InvalidInput as error:
        terminal.show_findings(error.findings, Console(stderr=args.json or args.quiet))
        return Verdict.INVALID.exit_code

    if calibration.refused:
        written = ["No policy was written."]
    elif keep_policy:
        written = [f"Policy: {plain(args.out)} was left as it is. Add --force to update it."]
    else:
        calibration.save(args.out, overwrite=args.force)
        written = [f"Policy: {plain(args.out)}"]
    if args.report:
        try:
            calibration.save_report(args.report)
        except ReportError as error:  # the audit was written all the same
            say("note", error)
        written.append(f"Audit: {plain(args.report / 'report.html')}")
    _show_audit(calibration.audit)
    print("", *written, sep="\n")
    print_json(calibration.audit.model_dump(mode="json"))
    if calibration.refused:
        return Verdict.UNDER_INTEGRATED.exit_code
    return 0 if calibration.calibrated else Verdict.INCONCLUSIVE.exit_code


def _show_audit(audit: Audit) -> None:
    from mapqc_gate.calibration.advice import caught

    if audit.findings:
        terminal.show_findings(audit.findings)
        print()
    first, parts = audit.integrations[0], list[RenderableType]()
    if len(audit.integrations) > 1:
        table = _table("Integration", "Between datasets", "Within", "Label agreement", "Structure kept")
        for each in audit.integrations:
            figures = map(_figure, (each.between_datasets, each.within_datasets, each.label_agreement))
            table.add_row(Text(plain(each.name)), *figures, percent(each.kept_structure, 0), _status(each.status))
        reasons = [Text(plain(f"{each.name}: {each.reason}")) for each in audit.integrations[1:] if each.refused]
        parts += [table, "", *reasons, *([""] if reasons else [])]
    if not first.refused:
        table = _table("Held out", "Donors", "Cells", "Distant", "90% interval")
        for dataset in first.datasets:
            interval = " to ".join(map(percent, dataset.interval or ())) if dataset.donors > 1 else ""
            counts = (f"{dataset.donors:,}", f"{dataset.cells:,}", percent(dataset.distant_share), interval)
            table.add_row(Text(plain(dataset.name)), *counts, _status(dataset.status))
        notes = [Text(plain(f"{each.name}: {each.note}")) for each in first.datasets if each.note]
        parts += [table, "", *notes, *([""] if notes else [])]
    parts.append(Text(plain(audit.summary), "bold"))
    if sentence := caught(first):
        parts.append(Text(f"{sentence} SD is the standard deviation of one type's cells."))
    terminal.print_lines(Group(*parts, *(Text(f"Next: {plain(step)}") for step in audit.advice)))


def _table(name: str, *figures: str) -> Table:
    """Names, columns of figures, and a status."""
    table = terminal.headed_table()
    table.add_column(name, overflow="fold")
    for title in figures:
        table.add_column(title, justify="right")
    table.add_column("", no_wrap=True)
    return table


def _figure(value: float | None) -> str:
    return MISSING if value is None else f"{value:z.2f}"


def _status(word: str) -> Text:
    return Text(word, _STYLES.get(word, "yellow"))


def _invalid(error: InvalidInput) -> int:
    terminal.show_findings(error.findings)
    return Verdict.INVALID.exit_code
