"""The command that gives scores without a verdict: `score`."""

from argparse import Namespace
from pathlib import Path

from pydantic import ValidationError

from mapqc_gate.api.score import score as compute_scores
from mapqc_gate.cli import FAILED, WRONG_USAGE, UsageError, printing, progress_bar, require_folder, say
from mapqc_gate.cli.arguments import data_flags
from mapqc_gate.io.documents import files_read
from mapqc_gate.io.writing import locked
from mapqc_gate.models.findings import InvalidInput
from mapqc_gate.report import ReportError, storage, terminal
from mapqc_gate.report.text import plain
from mapqc_gate.results.scores import Scores


def score(args: Namespace) -> int:
    """Exits 0 once the scores are written, whatever they are, and never with the code of a failing verdict."""
    require_folder(args.out)
    storage.folder_apart(args.out, files_read([args.input, args.reference, args.sample_sheet], args.policy))
    with printing(args) as print_json, locked(args.out):
        # A run that fails must leave nothing that could be taken for its own output.
        storage.clear(args.out, storage.SCORES_FILES, overwrite=args.force)
        try:
            found = _scores(args)
            found.save(args.out, overwrite=args.force)
        except InvalidInput as error:
            for finding in error.findings:
                say("invalid", f"{finding.message} {finding.fix}")
            print_json({"findings": [finding.model_dump(mode="json") for finding in error.findings]})
            return WRONG_USAGE
        except ReportError as error:
            say("failed", error)
            return FAILED
        print(f"No verdict for {plain(found.record.name)}. {found.record.summary}")
        print("A high score can be disease or a batch effect. `mapqc-gate check` tells them apart, given controls.\n")
        if found.record.findings:
            terminal.show_findings(found.record.findings)
            print()
        print(f"Report: {plain(args.out / storage.HTML)}")
        print_json(found.record.as_json())
    return 0


def _scores(args: Namespace) -> Scores:
    try:
        with progress_bar(args.name or Path(args.input).name):
            return compute_scores(
                args.input,
                reference=args.reference,
                policy=args.policy,
                name=args.name,
                n_neighborhoods=args.n_neighborhoods,
                k_min=args.k_min,
                k_max=args.k_max,
                seed=args.seed,
                threads=args.threads,
                **data_flags(args),
            )
    except ValidationError as error:  # the flags and the policy's parameters do not fit together
        first = error.errors()[0]
        raise UsageError(": ".join([*map(str, first["loc"]), first["msg"].removeprefix("Value error, ")])) from error
