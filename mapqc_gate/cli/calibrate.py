"""`mapqc-gate calibrate`: how each dataset of a reference fares as a query, and a policy to suit."""

from __future__ import annotations

import os
from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from mapqc_gate.cli import options
from mapqc_gate.cli.progress import progress_bar

if TYPE_CHECKING:
    from mapqc_gate.calibration import Calibration

_STYLES = {"mixes": "green", "outlier": "red", "not measured": "yellow"}


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("reference", nargs="?", metavar="REFERENCE", help="the reference (default: the policy's)")
    parser.add_argument("--policy", metavar="FILE", help="an existing policy, whose other settings are kept")
    parser.add_argument(
        "--out",
        type=options.out_path,
        default="mapqc-policy.yaml",
        metavar="FILE",
        help="the policy to write (%(default)s)",
    )
    parser.add_argument("--force", action="store_true", help="update that file if it exists")
    options.add_scoring_flags(parser)
    options.add_data_flags(parser, without=["embedding_before"])


def run(args: Namespace) -> int:
    from mapqc_gate.calibration import UNPINNABLE, calibrate
    from mapqc_gate.models.checks import Verdict
    from mapqc_gate.models.findings import InvalidInput
    from mapqc_gate.report import terminal
    from mapqc_gate.report.text import plain

    if args.out.suffix.lower() not in (".yaml", ".yml") or args.out.is_dir():
        raise options.UsageError(f"--out names the policy to write, such as mapqc-policy.yaml, not {args.out}.")
    if os.path.lexists(args.out) and not args.force:
        raise options.UsageError(f"{args.out} exists. Add --force to update it, or give another --out.")
    if args.reference and Path(args.reference).is_dir():
        raise options.UsageError(UNPINNABLE)
    policy = args.policy or (args.out if args.out.exists() else None)  # its waivers and settings must not be lost
    try:
        with progress_bar("Holding out", "datasets") as progress:
            keywords = {"policy": policy, "seed": args.seed, "threads": args.threads, "progress": progress}
            calibration = calibrate(args.reference, **keywords, **options.flags(args))
    except InvalidInput as error:
        terminal.show_findings(error.findings)
        return Verdict.INVALID.exit_code
    calibration.save(args.out, overwrite=args.force)
    if calibration.findings:
        terminal.show_findings(calibration.findings)
        print()
    _show(calibration)
    print(f"\nPolicy: {plain(args.out)}")
    return 0 if calibration.calibrated else Verdict.INCONCLUSIVE.exit_code


def _show(calibration: Calibration) -> None:
    from rich.console import Group
    from rich.table import Table
    from rich.text import Text

    from mapqc_gate.report import terminal
    from mapqc_gate.report.text import percent, plain

    table = Table(box=None, pad_edge=False, header_style="dim")
    table.add_column("Held out", overflow="fold")
    for title in ("Samples", "Cells", "Distant", "99% interval"):
        table.add_column(title, justify="right", no_wrap=True)
    table.add_column("", no_wrap=True)
    for each in calibration.datasets:
        figures = (percent(each.distant_share), " to ".join(map(percent, each.interval or ())))
        status = Text(each.status, _STYLES[each.status])
        table.add_row(Text(plain(each.name)), f"{each.samples:,}", f"{each.cells:,}", *figures, status)
    notes = [Text(plain(f"{each.name}: {each.note}")) for each in calibration.datasets if each.note]
    terminal.print_lines(Group(table, "", *notes, *[""] * bool(notes), Text(plain(calibration.summary))), None)
