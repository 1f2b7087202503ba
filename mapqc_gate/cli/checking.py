"""The commands that judge submissions: `check`, `explain`, `validate` and `demo`."""

import shlex
from argparse import Namespace
from collections.abc import Iterable, Sequence

from mapqc_gate.api import Validation
from mapqc_gate.batch import Batch, Destination, Job, NoManifests, Outcome, find_jobs
from mapqc_gate.cli import FAILED, UsageError, mention_left_out, progress_bar, require_folder, say, say_failed
from mapqc_gate.cli.arguments import data_flags
from mapqc_gate.io.download import DownloadError
from mapqc_gate.io.writing import LOCK_NAME, locked
from mapqc_gate.manifests import POLICY_NAME
from mapqc_gate.models.checks import Verdict
from mapqc_gate.models.findings import Findings, counted
from mapqc_gate.report import storage, terminal
from mapqc_gate.report.ranking import unjudged_note
from mapqc_gate.report.text import plain
from mapqc_gate.result import Result


def check(args: Namespace) -> int:
    batch, jobs = _batch(args), _jobs(args.inputs)
    one_file = len(args.inputs) == 1 and jobs[0].data == args.inputs[0] and not jobs[0].obstacle
    destination = Destination(args.out, pdf=args.pdf, overwrite=args.force, single=one_file)
    for folder in (args.out, *map(destination.folder_of, jobs)):
        require_folder(folder)

    with destination.claimed(jobs, batch.files_read(jobs)):
        results, exit_codes = {}, []
        for outcome in batch.run(jobs, destination, progress_bar):
            if outcome.result is not None:
                _show_result(outcome.result)
                results[outcome.job.key] = outcome.result
                exit_codes.append(outcome.result.verdict.exit_code)
            exit_codes.append(_failure_code(outcome))
        if not results:
            return FAILED
        if not one_file:
            exit_codes.append(_write_index(destination, jobs, results))
            terminal.show_table(list(results.values()))
            if unjudged := [job.name for job in jobs if job.key not in results]:
                print(plain(unjudged_note(unjudged)))
            mention_left_out(args.out)
    _show_report(destination)
    return max(exit_codes)


def explain(args: Namespace) -> int:
    """`check`, with a batch that explains each verdict."""
    return check(args)


def validate(args: Namespace) -> int:
    batch = _batch(args)
    exit_codes: list[int] = []
    for job in _jobs(args.inputs):
        if exit_codes:
            print()
        try:
            with progress_bar(job.name):
                validation = batch.validate(job)
        except DownloadError as error:
            say_failed(error, job.name)
            exit_codes.append(FAILED)
            continue
        _show_validation(validation)
        exit_codes.append(0 if validation.valid else Verdict.INVALID.exit_code)
    return max(exit_codes)


def demo(args: Namespace) -> int:
    """Exits 0 when every verdict is the known truth. Any other verdict is the tool's failure, not the data's."""
    from mapqc_gate.demo import is_demo_folder, mark_demo_folder

    require_folder(args.out)
    with locked(args.out):
        # The demo writes a policy and a reference, so it must never land on a consortium's own.
        others = sorted(path.name for path in args.out.iterdir() if path.name != LOCK_NAME)
        if others and not args.force and not is_demo_folder(args.out):
            raise UsageError(
                f"{args.out} holds files that the demo did not write, such as {others[0]}. "
                "Give --out a new folder, or use --force."
            )
        mark_demo_folder(args.out)
        return _lung_demo(args) if args.lung else _simulated_demo(args)


def _batch(args: Namespace) -> Batch:
    return Batch(
        policy=args.policy,
        reference=args.reference,
        expression=args.expression,
        layer=args.layer,
        flags=data_flags(args),
        seed=args.seed,
        threads=args.threads,
        explain=args.command == "explain",
    )


def _jobs(inputs: Iterable[str]) -> list[Job]:
    try:
        return find_jobs(inputs)
    except NoManifests as error:
        raise UsageError(error) from error


def _failure_code(outcome: Outcome) -> int:
    """Say what went wrong, if anything did."""
    if outcome.error is None:
        return 0
    if outcome.result is not None:
        say("failed", outcome.error)
    else:
        say_failed(outcome.error, outcome.job.name)
    return FAILED


def _write_index(destination: Destination, jobs: Sequence[Job], results: dict[str, Result]) -> int:
    if error := destination.save_index(jobs, results):
        say("failed", error)
        return FAILED
    return 0


def _show_result(result: Result) -> None:
    terminal.show(result)
    if result.explanation:
        terminal.show_explanation(result.explanation)
    print(flush=True)


def _show_report(destination: Destination) -> None:
    page = storage.HTML if destination.single else storage.INDEX
    print(f"Report: {plain(destination.folder / page)}", flush=True)


def _show_validation(validation: Validation) -> None:
    if validation.findings:
        terminal.show_findings(validation.findings)
        print()
    if validation.design:
        terminal.show_design(validation.design)
        print()
    if not validation.valid:
        print(f"invalid: {plain(validation.name)} has {counted(len(Findings(validation.findings).errors), 'error')}.")
        return
    print(f"valid: {plain(validation.name)} can be judged. `mapqc-gate check` gives its verdict.")
    for name, side in (("query", validation.provenance.query), ("reference", validation.provenance.reference)):
        sizes = {"cell": side.cells, "sample": side.samples, "dataset": side.datasets, "dimension": side.dimensions}
        print(f"  {name:<10} {', '.join(counted(size or 0, noun) for noun, size in sizes.items())}")
    print(f"  {'checksum':<10} {validation.provenance.query.content_sha256}")


def _simulated_demo(args: Namespace) -> int:
    from mapqc_gate.demo import LABS, manifest_of, write_demo

    policy = args.out / POLICY_NAME
    jobs = find_jobs(str(manifest_of(args.out, name)) for name in LABS)
    destination = Destination(args.out / "results", pdf=args.pdf, overwrite=args.force)
    destination.require_replaceable(jobs, index=True)
    with progress_bar("Simulating"):
        write_demo(args.out, overwrite=args.force)
    print("Three labs have mapped healthy and diseased samples onto one simulated atlas.\n", flush=True)
    with destination.claimed(jobs, ()):
        outcomes = list(Batch(policy=policy).run(jobs, destination, progress_bar))
        results = {outcome.job.key: outcome.result for outcome in outcomes if outcome.result is not None}
        if len(results) < len(jobs):
            return max(map(_failure_code, outcomes))
        exit_codes = [_write_index(destination, jobs, results)]

    terminal.show_table(list(results.values()), notes=[f"truth: {LABS[name].truth}" for name in results])
    again = ["mapqc-gate", "check", str(manifest_of(args.out, "lab-b")), "--policy", str(policy)]
    print(f"\nTo see one in full:\n  {shlex.join(again)}\n")
    _show_report(destination)
    exit_codes += [_demo_code(outcome, LABS[outcome.job.name].expected) for outcome in outcomes]
    return max(exit_codes)


def _lung_demo(args: Namespace) -> int:
    from mapqc_gate.demo import LUNG_COLUMNS, LUNG_FILE, write_lung

    destination = Destination(args.out / "lung", pdf=args.pdf, overwrite=args.force, single=True)
    data = destination.folder / LUNG_FILE
    jobs = find_jobs([str(data)])
    destination.require_replaceable(jobs, index=False)
    print("Fibrotic and healthy lung (Tsukui et al. 2020) mapped onto the Human Lung Cell Atlas")
    print("(Sikkema et al. 2023). This is the tutorial data of mapqc, whose authors judge it good.\n", flush=True)
    with progress_bar("lung"):
        write_lung(data, overwrite=args.force)
    with destination.claimed(jobs, ()):
        [outcome] = Batch(flags=LUNG_COLUMNS).run(jobs, destination, progress_bar)
    if outcome.result is not None:
        _show_result(outcome.result)
        _show_report(destination)
    return _demo_code(outcome, Verdict.PASS)


def _demo_code(outcome: Outcome, expected: Verdict) -> int:
    result = outcome.result
    if result is not None and result.verdict is not expected:
        say("failed", f"{result.name} got the wrong verdict, {result.verdict}: {result.summary}")
        return FAILED
    return _failure_code(outcome)
