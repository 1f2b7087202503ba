"""The command that audits a reference and writes its policy: `calibrate`."""

import os
from argparse import Namespace
from collections.abc import Callable
from pathlib import Path

from rich.console import Console, Group, RenderableType
from rich.table import Table
from rich.text import Text

from mapqc_gate.api.calibrate import UNPINNABLE
from mapqc_gate.api.calibrate import calibrate as calibrate_atlas
from mapqc_gate.calibration import page
from mapqc_gate.calibration.advice import caught
from mapqc_gate.cli import UsageError, printing, progress_bar, say
from mapqc_gate.cli.arguments import data_flags
from mapqc_gate.models.audit import Audit
from mapqc_gate.models.checks import Verdict
from mapqc_gate.models.findings import InvalidInput
from mapqc_gate.report import ReportError, terminal
from mapqc_gate.report.text import MISSING, percent, plain

_STYLES = {
    "mixes": "green",
    "integrated": "green",
    "outlier": "red",
    "under-integrated": "red",
    "over-integrated": "red",
}


def calibrate(args: Namespace) -> int:
    with printing(args) as print_json:
        return _calibrate(args, print_json)


def _calibrate(args: Namespace, print_json: Callable[[object], None]) -> int:
    if args.out.suffix.lower() not in (".yaml", ".yml") or args.out.is_dir():
        raise UsageError(f"--out names the policy to write, such as mapqc-policy.yaml, not {args.out}.")
    keep_policy = os.path.lexists(args.out) and not args.force
    if keep_policy and (args.report is None or "out" in args.given):
        raise UsageError(f"{args.out} exists. Add --force to update it, or give another --out.")
    if not keep_policy and any(Path(reference).is_dir() for reference in args.references):
        raise UsageError(UNPINNABLE)
    if args.report:
        page.require_free(args.report)
    policy = args.policy or (args.out if args.out.exists() else None)  # its waivers and settings must not be lost
    flags = data_flags(args)
    flags.pop("embedding", None)
    try:
        with progress_bar("Calibrating", "steps") as progress:
            calibration = calibrate_atlas(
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
