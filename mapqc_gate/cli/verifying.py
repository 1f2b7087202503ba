"""The command that sets a result against its inputs: `verify`."""

from argparse import Namespace
from itertools import groupby

from mapqc_gate.api.verify import Verification
from mapqc_gate.api.verify import verify as verify_folder
from mapqc_gate.cli import UsageError, printing, progress_bar
from mapqc_gate.cli.arguments import data_flags
from mapqc_gate.models.findings import counted
from mapqc_gate.report import FolderError, storage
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


def _verified(args: Namespace) -> Verification:
    folders = storage.result_folders(args.folder)
    if len(folders) > 1:
        raise UsageError(f"{args.folder} holds {len(folders)} results. Name one of them, such as {folders[0]}.")
    with progress_bar("Judging again") as progress:
        return verify_folder(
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
