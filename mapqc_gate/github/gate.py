"""The step that gives the verdicts: judge or read them, show them, publish them, and pass or fail."""

import json
import shutil
import traceback
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import NamedTuple

from mapqc_gate.api.batch import Batch, Destination, Job, Outcome, as_key, name_jobs
from mapqc_gate.github import FAILED, ActionError, publishing, runner
from mapqc_gate.github.plan import Plan
from mapqc_gate.github.publishing import Client, Forbidden, Publisher, Standing
from mapqc_gate.github.runner import Annotation, Context
from mapqc_gate.models.checks import Verdict
from mapqc_gate.models.result import Record
from mapqc_gate.report import FolderError, ReportError, changes, markdown, terminal, text
from mapqc_gate.report.storage import INDEX, RECORD, read_record
from mapqc_gate.results.result import Result, save_index

FAILURE_FILE = "failure.txt"
"""Lies in a submission's folder in place of a result when the tool failed on it."""
MOST_RESULTS = 900
MOST_BYTES = 200_000_000
_POLICY_CHANGED = "This changes the policy. Submissions are judged by the base commit's until it is merged."
_PREVIEW = "**If this is merged,** its policy and reference would give the verdicts below. They do not count yet."
_OLD_RULES = "The rules in this pull request were not run, so this list does not show what they would change."
_PREVIEW_BYTES = 20_000
_INCOMPLETE = "The run that checked the submissions did not succeed, so results may be missing. See its log."


class _Judged(NamedTuple):
    """What judging the submissions, or reading another run's results, came to."""

    standings: list[Standing]
    notes: list[Annotation]
    """About the run as a whole."""
    exit_code: int
    """The lowest that the step may end with, whatever the verdicts."""
    preview: str = ""
    """In Markdown, the verdicts that a proposed policy would change."""


def run(context: Context) -> int:
    mode = runner.matching_input("mode", "check|publish|select", "check, publish or select")
    if mode == "select":  # `plan` has done it all
        _set_outputs(context, [], 0)
        return 0
    name = runner.matching_input("name", r"[A-Za-z0-9][A-Za-z0-9_-]{0,39}", "up to 40 letters, digits, - and _")
    fail_on, pdf, publish = runner.fail_on_input(), runner.boolean_input("pdf"), runner.boolean_input("publish")
    client = Client(context.api_url, context.repository, runner.token_input())
    author = runner.text_input("comment-author")
    publisher = Publisher(client, context, name, author, *runner.part_input())

    standings, notes, code, preview = _check(context, pdf) if mode == "check" else _read(context, fail_on)
    remarks = [f"**{note.title}:** {markdown.escape(note.message)}" for note in notes]
    remarks += [preview] if preview else []
    for annotation in publishing.annotations(standings, notes):
        runner.annotate(annotation)
    runner.write_summary(publishing.page(context, standings, remarks, runner.SUMMARY_BYTES))
    _set_outputs(context, standings, code)
    if publish:
        code = max(code, _publish(publisher, standings, remarks))
    return max(code, _exit_code(standings, fail_on))


def _exit_code(standings: Sequence[Standing], fail_on: Collection[Verdict]) -> int:
    failing = [standing for standing in standings if standing.record is None or standing.record.verdict in fail_on]
    return max((standing.exit_code for standing in failing), default=0)


def _check(context: Context, pdf: bool) -> _Judged:
    plan, notes, code = Plan.load(context), [], 0
    with runner.commands_stopped():
        standings, report_error = _judge(context, plan, pdf)
        preview = _preview(context, plan, standings) if plan.preview else ""
    if plan.preview_problem:
        notes.append(Annotation("warning", plan.preview_problem, "The proposed policy was not tried", plan.policy))
    if plan.policy_problem:
        notes.append(Annotation("error", plan.policy_problem, "The proposed policy cannot be used", plan.policy))
        code = Verdict.INVALID.exit_code
    elif plan.policy_changed and standings:
        notes.append(Annotation("warning", _POLICY_CHANGED, "Policy", plan.policy))
    if report_error:
        notes.append(Annotation("error", str(report_error), "A report is missing"))
        code = FAILED
    return _Judged(standings, notes, code, preview)


def _jobs(context: Context, plan: Plan) -> dict[str, Job]:
    """This run's jobs, by the path of their manifest in the repository."""
    workspace = context.workspace
    jobs = name_jobs({str(workspace / path): obstacle for path, obstacle in plan.found.items()}, root=workspace)
    by_path = {job.data: job for job in jobs}
    return {path: by_path[str(workspace / path)] for path in plan.selected}


def _judge(context: Context, plan: Plan, pdf: bool) -> tuple[list[Standing], Exception | None]:
    """Also returns what kept a report from being drawn."""
    jobs, destination = _jobs(context, plan), Destination(context.results, pdf=pdf)
    batch = Batch(policy=plan.base_policy(context), root=context.workspace)
    context.results.mkdir()
    standings, results, report_error = [], {}, None
    for path, job in jobs.items():
        print(f"\nSubmission {text.plain(path)}", flush=True)
        if path in plan.unfetched:
            outcome = Outcome(job, None, ActionError(plan.unfetched[path]))
        else:
            [outcome] = batch.run([job], destination)
        if outcome.result is not None:
            terminal.show(outcome.result)
            results[job.key] = outcome.result
            report_error = outcome.error or report_error
        else:
            traceback.print_exception(outcome.error)
            destination.folder_of(job).mkdir(exist_ok=True)
            (destination.folder_of(job) / FAILURE_FILE).write_text(f"{publishing.NO_VERDICT}\n")
        standings.append(Standing(job.key, outcome.result, path))
    if not standings:
        print(publishing.NOTHING)
    if results:
        report_error = destination.save_index(jobs.values(), results) or report_error
    return standings, report_error


def _preview(context: Context, plan: Plan, standings: Sequence[Standing]) -> str:
    """It only informs the reviewers, so nothing of it is saved, and a failure here fails nothing."""
    batch = Batch(policy=plan.preview_policy(context), root=context.workspace)
    proposed: dict[str, Record | None] = {}
    for path, job in _jobs(context, plan).items():
        try:
            proposed[job.key] = None if path in plan.unfetched else batch.judge(job).record
        except Exception:
            traceback.print_exc()
            proposed[job.key] = None
    diff = changes.between({standing.key: standing.record for standing in standings}, proposed)
    print(f"\nBy the proposed policy:\n{changes.as_text(diff)}")
    lead = f"{_PREVIEW} {_OLD_RULES}" if plan.rules_changed else _PREVIEW
    return f"{lead}\n\n{changes.as_markdown(diff, _PREVIEW_BYTES)}\n---"


def _read(context: Context, fail_on: Collection[Verdict]) -> _Judged:
    expected = "the result of the job that checked, such as success"
    conclusion = runner.matching_input("conclusion", "[a-z_]+", expected)
    standings = _uploaded(context.results)
    if context.event_name != "workflow_run":  # whose artifacts may hold a fork's templates
        try:
            _gather(context.results, standings)
        except (FolderError, ReportError) as error:
            return _Judged(standings, [Annotation("error", str(error), "A report is missing")], FAILED)
    rejection_explains_failure = _exit_code(standings, fail_on or list(Verdict)) > 0
    if conclusion == "success" or rejection_explains_failure:
        return _Judged(standings, [], 0)
    return _Judged(standings, [Annotation("error", _INCOMPLETE, "Incomplete")], FAILED)


def _gather(folder: Path, standings: Sequence[Standing]) -> None:
    """Lay the results of a matrix out as one job's would be, under one index."""
    artifacts = [index.parent for index in folder.glob(f"*/{INDEX}")]
    if not artifacts:  # a lone artifact has no folder of its own, and brings its index
        return
    for record in [record for artifact in artifacts for record in artifact.glob(f"*/{RECORD}")]:
        record.parent.rename(folder / record.parent.name)
    for artifact in artifacts:
        shutil.rmtree(artifact)
    results = {each.key: Result.load(folder / each.key) for each in standings if each.record is not None}
    save_index(results, folder, unjudged=[each.key for each in standings if each.record is None])


def _uploaded(folder: Path) -> list[Standing]:
    """The files may come from a fork, so they supply only names and records, never a commit, a number or a link."""
    files = sorted([*folder.rglob(RECORD), *folder.rglob(FAILURE_FILE)])
    if len(files) > MOST_RESULTS or sum(file.lstat().st_size for file in files) > MOST_BYTES:
        raise ActionError(f"The artifacts hold more than {MOST_RESULTS} results or {MOST_BYTES // 10**6} MB of them.")
    standings = [Standing(as_key(file.parent.name), _record(file)) for file in files]
    # Two results under one name would share a status, so the worse one stands.
    standings.sort(key=lambda standing: standing.exit_code)
    worst = {standing.key.casefold(): standing for standing in standings}
    return sorted(worst.values(), key=lambda standing: standing.key)


def _record(file: Path) -> Record | None:
    try:
        return read_record(file.parent) if file.name == RECORD and not file.is_symlink() else None
    except FolderError:
        return None


def _set_outputs(context: Context, standings: Sequence[Standing], code: int) -> None:
    worst = max(standings, key=lambda standing: standing.exit_code, default=None)
    verdict = worst.verdict if worst else "none"
    if code > (worst.exit_code if worst else 0):
        verdict = "error" if code == FAILED else Verdict.INVALID
    verdicts = json.dumps({standing.key: standing.verdict for standing in standings})
    runner.set_outputs({"verdict": verdict, "verdicts": verdicts, "result-path": str(context.results)})


def _publish(publisher: Publisher, standings: Sequence[Standing], remarks: Sequence[str]) -> int:
    errors = publisher.publish(standings, remarks)
    if not errors:
        return 0
    forbidden = all(isinstance(error, Forbidden) for error in errors)
    if forbidden and publisher.context.expects_read_only_token:
        message = "This run's token is read-only, so statuses and the comment are left to a workflow_run workflow."
        runner.annotate(Annotation("notice", message))
        return 0
    fix = "Give the job `statuses: write` and `pull-requests: write`, or set `publish: false`."
    message = "\n".join([*map(str, errors), fix if forbidden else "Run the job again."])
    runner.annotate(Annotation("error" if standings else "warning", message, "Could not publish"))
    return FAILED if standings else 0  # with no submission, at most an old comment is left as it was
