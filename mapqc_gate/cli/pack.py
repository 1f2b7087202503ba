"""`mapqc-gate pack`: keep only what the gate reads."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from mapqc_gate.cli import CRASHED, options, say


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("input", metavar="INPUT", help="a data file (query, reference or both) or a manifest")
    parser.add_argument(
        "--out", type=options.out_path, metavar="FILE", help="the h5ad to write (default: NAME.packed.h5ad)"
    )
    options.add_force_flag(parser)
    options.add_data_flags(parser)


def run(args: Namespace) -> int:
    from rich.filesize import decimal

    from mapqc_gate.inputs.packing import pack
    from mapqc_gate.inputs.prepare import InvalidInput, submission_name
    from mapqc_gate.io.download import DownloadError, progress_bar
    from mapqc_gate.io.files import cause
    from mapqc_gate.io.ownership import NotOurs
    from mapqc_gate.models.checks import Verdict
    from mapqc_gate.report.terminal import show_findings
    from mapqc_gate.report.text import plain

    out = args.out or Path(f"{submission_name(args.input)}.packed.h5ad")
    if out.is_dir():
        raise options.UsageError(f"--out must name a file, and {plain(out)} is a folder")
    options.require_folder(out.parent)
    try:
        with progress_bar():
            packed = pack(args.input, out, overwrite=args.force, **options.flags(args))
    except (NotOurs, DownloadError):
        raise
    except OSError as error:
        say("failed", f"could not write {out}: {cause(error)}. Check the free space and your rights to the folder.")
        return CRASHED
    except InvalidInput as error:
        show_findings(error.findings)
        return Verdict.INVALID.exit_code
    print(f"Wrote {plain(out)}: {packed.cells:,} cells, {decimal(out.stat().st_size)}.")
    print(f"  columns: {plain(', '.join(packed.columns))}")
    print(f"  embeddings: {plain(', '.join(packed.embeddings))}")
    print(f"  sha256: {packed.sha256}")
    return 0
