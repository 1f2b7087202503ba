"""The commands that judge submissions: `check`, `explain`, `validate` and `demo`."""

import shlex
from argparse import Namespace
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from pydantic_core import to_jsonable_python

from mapqc_gate.api.batch import Batch, Destination, Job, NoManifests, Outcome, by_embedding, find_jobs, with_readers
from mapqc_gate.api.check import Validation
from mapqc_gate.cli import FAILED, UsageError, mention_left_out, printing, progress_bar, require_folder, say, say_failed
from mapqc_gate.cli.arguments import data_flags
from mapqc_gate.cli.results import show_ranking
from mapqc_gate.io.download import DownloadError
from mapqc_gate.io.writing import LOCK_NAME, locked
from mapqc_gate.manifests import POLICY_NAME
from mapqc_gate.models.checks import Verdict
from mapqc_gate.models.findings import Findings, counted, encodable
from mapqc_gate.report import ranking, storage, terminal
from mapqc_gate.report.text import plain
from mapqc_gate.results.result import Result


def check(args: Namespace) -> int:
    batch, (jobs, one_file) = _batch(args), _jobs(args)
    single = one_file and len(jobs) == 1
    destination = Destination(args.out, pdf=args.pdf, overwrite=args.force, single=single)
    for folder in (args.out, *map(destination.folder_of, jobs)):
        require_folder(folder)

    with printing(args) as print_json, destination.claimed(jobs, batch.files_read(jobs)):
        results, exit_codes = {}, []
        for outcome in batch.run(jobs, destination, progress_bar):
            if outcome.result is not None:
                _show_result(outcome.result)
                _say_errors(args, outcome.result)
                results[outcome.job.key] = outcome.result
                exit_codes.append(outcome.result.verdict.exit_code)
            exit_codes.append(_failure_code(outcome))
        if not results:
            return FAILED
        if single:
            print_json(results[jobs[0].key].model_dump(mode="json"))
        else:
            exit_codes.append(_write_index(destination, jobs, results))
            places, unjudged = _ranked(jobs, results, one_file=one_file)
            if one_file:
                show_ranking(places, unjudged)
            else:
                terminal.show_table(list(results.values()))
                if unjudged:
                    print(plain(ranking.unjudged_note(unjudged)))
            mention_left_out(args.out)
            print_json(ranking.as_json(places, unjudged))
        _show_report(destination)
    return max(exit_codes)


def explain(args: Namespace) -> int:
    """`check`, with a batch that explains each verdict."""
    return check(args)


def validate(args: Namespace) -> int:
    batch, (jobs, one_file) = _batch(args), _jobs(args)
    validations, unjudged = {}, []
    with printing(args) as print_json:
        for job, reader in with_readers(jobs):
            if job is not jobs[0]:
                print()
            try:
                with progress_bar(job.label or job.name):
                    validation = batch.validate(job, reader)
            except DownloadError as error:
                say_failed(error, job.label or job.name)
                unjudged.append(_entry(job, one_file=one_file))
                continue
            _show_validation(validation)
            _say_errors(args, validation)
            validations[_entry(job, one_file=one_file)] = validation
        if not one_file or len(jobs) > 1:
            print_json({"results": to_jsonable_python(validations), "unjudged": unjudged})
        elif validations:
            print_json(to_jsonable_python(validation))
    if unjudged:
        return FAILED
    return 0 if all(validations.values()) else Verdict.INVALID.exit_code


def demo(args: Namespace) -> int:
    """Exits 0 when every verdict is the known truth. Any other verdict is the tool's failure, not the data's."""
    from mapqc_gate.demo import is_demo_folder, mark_demo_folder

    require_folder(args.out)
    with printing(args) as print_json, locked(args.out):
        # The demo writes a policy and a reference, so it must never land on a consortium's own.
        others = sorted(path.name for path in args.out.iterdir() if path.name != LOCK_NAME)
        if others and not args.force and not is_demo_folder(args.out):
            raise UsageError(
                f"{args.out} holds files that the demo did not write, such as {others[0]}. "
                "Give --out a new folder, or use --force."
            )
        mark_demo_folder(args.out)
        return _lung_demo(args, print_json) if args.lung else _simulated_demo(args, print_json)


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


def _jobs(args: Namespace) -> tuple[list[Job], bool]:
    """Also whether the input is one file. A folder is not, however few manifests it holds."""
    try:
        jobs = find_jobs(args.inputs)
    except NoManifests as error:
        raise UsageError(error) from error
    one_file = len(args.inputs) == 1 and jobs[0].data == args.inputs[0] and not jobs[0].obstacle
    if args.name is not None:
        if not one_file:
            raise UsageError("--name is for one input file. Several inputs go by their files' names.")
        jobs = [replace(jobs[0], label=args.name)]
    embeddings = list(dict.fromkeys(map(encodable, args.embeddings)))
    return by_embedding(jobs, embeddings) if len(embeddings) > 1 else jobs, one_file


def _entry(job: Job, *, one_file: bool) -> str:
    """What a list of results calls a job: its embedding where they are all of one file, or else its folder."""
    return job.embedding if one_file and job.embedding is not None else job.key


def _ranked(
    jobs: Sequence[Job], results: Mapping[str, Result], *, one_file: bool
) -> tuple[list[ranking.Place], list[str]]:
    """With the entries that have no result."""
    entries = {job.key: _entry(job, one_file=one_file) for job in jobs}
    candidates = [ranking.Candidate(entries[key], result.record, Path(key)) for key, result in results.items()]
    return ranking.rank(candidates), [entry for key, entry in entries.items() if key not in results]


def _say_errors(args: Namespace, judged: Result | Validation) -> None:
    """Under `--quiet` nothing else would say what is wrong with the input."""
    if args.quiet:
        for error in Findings(judged.findings).errors:
            say("invalid", f"{judged.name}: {error.message} {error.fix}")


def _failure_code(outcome: Outcome) -> int:
    """Say what went wrong, if anything did."""
    if outcome.error is None:
        return 0
    if outcome.result is not None:
        say("failed", outcome.error)
    else:
        say_failed(outcome.error, outcome.job.label or outcome.job.name)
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


def _simulated_demo(args: Namespace, print_json: Callable[[object], None]) -> int:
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
    print_json(ranking.as_json(*_ranked(jobs, results, one_file=False)))
    exit_codes += [_demo_code(outcome, LABS[outcome.job.name].expected) for outcome in outcomes]
    return max(exit_codes)


def _lung_demo(args: Namespace, print_json: Callable[[object], None]) -> int:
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
        [outcome] = Batch(flags=LUNG_COLUMNS | {"donor": "donor_id"}).run(jobs, destination, progress_bar)
    if outcome.result is not None:
        _show_result(outcome.result)
        _show_report(destination)
        print_json(outcome.result.model_dump(mode="json"))
    return _demo_code(outcome, Verdict.PASS)


def _demo_code(outcome: Outcome, expected: Verdict) -> int:
    result = outcome.result
    if result is not None and result.verdict is not expected:
        say("failed", f"{result.name} got the wrong verdict, {result.verdict}: {result.summary}")
        return FAILED
    return _failure_code(outcome)
