"""`mapqc-gate init`: write a manifest for a data file, or lay out a consortium's repository."""

import os
import shlex
from argparse import ArgumentParser, Namespace
from pathlib import Path

from mapqc_gate.cli import options
from mapqc_gate.cli.options import UsageError


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("path", nargs="?", type=Path, metavar="FILE", help="the data; with --consortium, a folder")
    parser.add_argument(
        "--out", type=options.out_path, metavar="FILE", help="the manifest (default: NAME.mapqc.yaml beside FILE)"
    )
    parser.add_argument("--force", action="store_true", help="replace a manifest that is there")
    parser.add_argument("--consortium", action="store_true", help="lay out a submissions repository with its policy")
    options.add_data_flags(parser)


def run(args: Namespace) -> int:
    if args.consortium:
        if args.force or options.flags(args) or (args.path and args.out):
            raise UsageError("--consortium takes one folder and no other option")
        return _repository(args.path or args.out or Path())
    if args.path is None:
        raise UsageError("name a data file, or use --consortium")
    return _manifest(args)


def _repository(folder: Path) -> int:
    from mapqc_gate.github.scaffold import write_repository
    from mapqc_gate.report.text import plain

    if folder.exists() and not folder.is_dir():
        raise UsageError(f"--consortium takes a folder, and {plain(folder)} is a file")
    written, kept = write_repository(folder)
    for path in sorted([*written, *kept]):
        print(f"{'kept ' if path in kept else 'wrote'} {plain(path)}")
    print(f"Next: read {plain(folder / 'README.md')}.")
    return 0


def _manifest(args: Namespace) -> int:
    from mapqc_gate.inputs.drafting import draft_manifest
    from mapqc_gate.inputs.prepare import InvalidInput, submission_name
    from mapqc_gate.io.files import real, repository_of, write_atomically
    from mapqc_gate.io.ownership import require_not_input
    from mapqc_gate.models.checks import Verdict
    from mapqc_gate.models.findings import all_quoted
    from mapqc_gate.models.manifest import MANIFEST_ENDING
    from mapqc_gate.report.terminal import show_findings
    from mapqc_gate.report.text import plain

    name = submission_name(args.path) + MANIFEST_ENDING
    out = args.out or args.path.parent
    out = out / name if args.out is None or out.is_dir() else out
    if not out.name.endswith(MANIFEST_ENDING):
        raise UsageError(f"a manifest's name must end in {MANIFEST_ENDING}")
    require_not_input(out, [Path(place) for place in (args.path, args.sample_sheet) if place])
    if os.path.lexists(out) and not args.force:
        raise UsageError(f"{plain(out)} exists; use --force to replace it, or --out for another name")
    try:
        draft = draft_manifest(args.path, out.parent, **options.flags(args))
    except InvalidInput as error:
        show_findings(error.findings)
        return Verdict.INVALID.exit_code
    try:
        with write_atomically(out) as path:
            path.write_text(draft.text, encoding="utf-8")
    except OSError as error:
        raise UsageError(f"cannot write {plain(out)}: {error.strerror}; choose another place with --out") from error

    print(f"Wrote {plain(out)}. Check it against what you know of the data.")
    for key, candidates in draft.open.items():
        print(f"  Fill in `{key}`" + (f", from: {plain(all_quoted(candidates))}" if candidates else "."))
    if not real(args.path).is_relative_to(repository_of(out, None)):
        print("  A manifest cannot read outside its repository or folder: `mapqc-gate pack` makes a copy to put there.")
    print(f"Next: mapqc-gate validate {plain(shlex.quote(str(out)))}, with --policy or --reference for a query alone.")
    return 0
