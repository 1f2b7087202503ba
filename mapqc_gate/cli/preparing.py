"""The commands that prepare a submission or a consortium: `init` and `pack`."""

import os
import shlex
from argparse import Namespace
from pathlib import Path

from rich.filesize import decimal

from mapqc_gate.cli import FAILED, UsageError, progress_bar, require_folder, say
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
from mapqc_gate.report import terminal
from mapqc_gate.report.text import plain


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


def _invalid(error: InvalidInput) -> int:
    terminal.show_findings(error.findings)
    return Verdict.INVALID.exit_code
