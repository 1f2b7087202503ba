"""`mapqc-gate check`: a verdict and a result folder for each input."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from mapqc_gate.cli import CRASHED, options, say
from mapqc_gate.cli.progress import progress_bar

if TYPE_CHECKING:
    from mapqc_gate.cli.batch import Job
    from mapqc_gate.inputs.prepare import ReferenceCache
    from mapqc_gate.result import Result

Judge = Callable[..., "Result"]
"""Called as `judge(prepared, threads=, progress=)`."""


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("inputs", nargs="+", metavar="INPUT", help="a data file, a manifest, or a folder of manifests")
    options.add_policy_flags(parser)
    options.add_output_flags(parser)
    options.add_scoring_flags(parser)
    options.add_data_flags(parser)


def run(args: Namespace, judge: Judge | None = None, also_read: Iterable[str | None] = ()) -> int:
    """`also_read` are further inputs, which the results must not overwrite."""
    from mapqc_gate.cli import batch
    from mapqc_gate.inputs.sources import submission_name
    from mapqc_gate.io.files import locked
    from mapqc_gate.outputs import files_read, require_apart
    from mapqc_gate.report import folder as files

    inputs = batch.expand(args.inputs)
    single = len(inputs) == 1 and inputs == args.inputs
    jobs = [batch.Job(inputs[0], submission_name(inputs[0]), args.out)] if single else batch.plan(inputs, args.out)
    needed = {} if single else {args.out: list(files.INDEX_FILES)}
    needed |= {job.folder: files.result_files(pdf=args.pdf) for job in jobs}
    require_apart(needed, files_read([*inputs, args.reference, args.sample_sheet, *also_read], args.policy))
    for folder in needed:
        options.require_folder(folder)

    with locked(args.out):  # for the whole run, so that an index and its results are never from two runs
        for folder, names in needed.items():
            files.require_replaceable(folder, names, overwrite=args.force)
        for folder in needed:
            files.clear(folder)  # a run that dies must leave no earlier verdict
        _mention_policy(inputs, args.policy)
        return _judge_all(jobs, args, judge, single=single)


def _judge_all(jobs: Sequence[Job], args: Namespace, judge: Judge | None, *, single: bool) -> int:
    from mapqc_gate.inputs.prepare import ReferenceCache
    from mapqc_gate.report import terminal
    from mapqc_gate.result import save_index

    results, codes, cache = {}, [], ReferenceCache()
    for job in jobs:
        with progress_bar(job.name) as progress:
            result = _judge(job, args, judge, progress, cache)
            problem = _problem(result.save, job.folder, pdf=args.pdf, overwrite=args.force)
        terminal.show(result)
        if result.explanation:
            terminal.show_explanation(result.explanation)
        print(flush=True)
        codes += [result.verdict.exit_code, _complain(problem)]
        results[job.folder.name] = result
    if not single:
        codes.append(_complain(_problem(save_index, results, args.out, overwrite=args.force)))
        terminal.show_table(list(results.values()))
        mention_left_out(args.out)
    show_report(args.out / ("report.html" if single else "index.html"))
    return max(codes)


def mention_left_out(folder: Path) -> None:
    from mapqc_gate.models.findings import all_quoted
    from mapqc_gate.report.folder import left_out

    if names := [path.name for path in left_out(folder)]:
        say("note", f"{folder} also holds results of another run, which are left out: {all_quoted(names)}")


def show_report(path: Path) -> None:
    from mapqc_gate.report.text import plain

    print(f"Report: {plain(path)}", flush=True)


def _judge(
    job: Job, args: Namespace, judge: Judge | None, progress: Callable[[int, int], None] | None, cache: ReferenceCache
) -> Result:
    from mapqc_gate import api as checking
    from mapqc_gate.batch import check_submission
    from mapqc_gate.inputs.prepare import prepare

    if job.namesakes:
        return check_submission(Path(job.data), args.policy and Path(args.policy), namesakes=job.namesakes, cache=cache)
    prepared = prepare(
        job.data, reference=args.reference, policy=args.policy, seed=args.seed, cache=cache, **options.flags(args)
    )
    return (judge or checking.judge)(replace(prepared, name=job.name), threads=args.threads, progress=progress)


def _problem(save: Callable[..., None], *arguments: object, **keywords: object) -> Exception | None:
    """What kept a report from being drawn. The other files were written, so the run goes on."""
    from mapqc_gate.report import ReportError

    try:
        save(*arguments, **keywords)
    except ReportError as error:
        return error
    return None


def _complain(problem: Exception | None) -> int:
    if problem:
        say("failed", problem)
    return CRASHED if problem else 0


def _mention_policy(inputs: Iterable[str], policy: str | None) -> None:
    from mapqc_gate.io.files import POLICY_NAME
    from mapqc_gate.manifests import is_manifest

    nearby = (folder / POLICY_NAME for data in inputs if is_manifest(data) for folder in Path(data).parents)
    if policy is None and (path := next((path for path in nearby if path.is_file()), None)):
        say("note", f"the built-in limits apply. To use the policy found nearby, add --policy {path}")
