"""The commands that set a result against its inputs, or against an earlier run: `verify` and `diff`."""

from argparse import Namespace
from itertools import groupby
from pathlib import Path

from mapqc_gate import verification
from mapqc_gate.batch import folder_name
from mapqc_gate.cli import UsageError, mention_left_out, printing, progress_bar
from mapqc_gate.cli.arguments import data_flags
from mapqc_gate.models.findings import counted
from mapqc_gate.models.result import Record
from mapqc_gate.report import FolderError, changes, storage
from mapqc_gate.report.text import plain

_SHOWN_A_PART = 6


def verify(args: Namespace) -> int:
    """Exits 0 if the inputs give the result, whatever its verdict, and 1 if they do not."""
    with printing(args) as print_json:
        try:
            answer = _verified(args)
        except FolderError as error:
            raise UsageError(error) from error
        print_json(answer.model_dump(mode="json"))
        for part, group in groupby(answer.differences, lambda difference: difference.part):
            lines = [difference.what for difference in group]
            if len(lines) > _SHOWN_A_PART + 1:
                lines[_SHOWN_A_PART:] = [f"and {counted(len(lines) - _SHOWN_A_PART, 'more difference')} (see --json)"]
            print(*(f"{part:<8} {plain(line)}" for line in lines), sep="\n")
        for note in answer.notes:
            print(f"{'note':<8} {plain(note)}")
        print(plain(answer.summary))
    return 0 if answer.verified else 1


def _verified(args: Namespace) -> verification.Verification:
    folders = storage.result_folders(args.folder)
    if len(folders) > 1:
        raise UsageError(f"{args.folder} holds {len(folders)} results. Name one of them, such as {folders[0]}.")
    with progress_bar("Judging again") as progress:
        return verification.verify(
            folders[0],
            args.input,
            reference=args.reference,
            policy=args.policy,
            expression=args.expression,
            layer=args.layer,
            seed=args.seed,
            threads=args.threads,
            progress=progress,
            **data_flags(args),
        )


def diff(args: Namespace) -> int:
    """Exits 1 if a submission that is in both runs has another verdict."""
    try:
        old, new = _read_run(args.old), _read_run(args.new)
    except FolderError as error:
        raise UsageError(error) from error
    if _is_one_result(args.old) and _is_one_result(args.new):  # a pair, whatever they are called
        old = dict(zip(new, old.values(), strict=True))
    found = changes.between(old, new)
    with printing(args) as print_json:
        print_json(found.model_dump(mode="json"))
        print(changes.as_markdown(found).rstrip() if args.markdown else changes.as_text(found))
    return 1 if found.changed else 0


def _is_one_result(path: Path) -> bool:
    return storage.result_folders(path) in ([path], [path.parent])


def _read_run(path: Path) -> dict[str, Record | None]:
    """By the name of each result's folder, which no other submission of the run has."""
    records = {folder: storage.read_record(folder) for folder in storage.result_folders(path)}
    if _is_one_result(path):
        return {folder_name(record.name): record for record in records.values()}
    mention_left_out(path)
    return {**dict.fromkeys(storage.unjudged(path)), **{folder.name: record for folder, record in records.items()}}
