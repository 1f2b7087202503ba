"""The step that gives the verdicts: judge or read them, show them, publish them, and pass or fail."""

import json
from collections.abc import Collection, Sequence

from mapqc_gate.github import FAILED, inputs, presenting, runner
from mapqc_gate.github.client import Client, Forbidden
from mapqc_gate.github.context import Context
from mapqc_gate.github.judging import judge_all
from mapqc_gate.github.outcomes import Outcome, read_outcomes
from mapqc_gate.github.plan import Plan
from mapqc_gate.github.publishing import Publisher
from mapqc_gate.github.runner import Annotation
from mapqc_gate.models.checks import Verdict
from mapqc_gate.report import markdown

_POLICY_CHANGED = "This changes the policy. Submissions are judged by the base commit's until it is merged."
_INCOMPLETE = "The run that checked the submissions did not succeed, so results may be missing. See its log."


def run(context: Context) -> int:
    checking = inputs.matching("mode", "check|publish", "check or publish") == "check"
    name = inputs.matching("name", r"[A-Za-z0-9][A-Za-z0-9_-]{0,39}", "up to 40 letters, digits, - and _")
    fail_on, pdf, publish = inputs.fail_on(), inputs.boolean("pdf"), inputs.boolean("publish")
    client = Client(context.api_url, context.repository, inputs.token())
    publisher = Publisher(client, context, name, inputs.text("comment-author"), whole=inputs.part() == (1, 1))

    outcomes, notes, code = _check(context, pdf) if checking else _read(context, fail_on)
    remarks = [f"**{note.title}:** {markdown.escape(note.message)}" for note in notes]
    for annotation in presenting.annotations(outcomes, notes):
        runner.annotate(annotation)
    runner.write_summary(presenting.page(context, outcomes, remarks, runner.SUMMARY_BYTES))
    _set_outputs(context, outcomes, code)
    if publish:
        code = max(code, _publish(publisher, outcomes, remarks))
    return max(code, _exit_code(outcomes, fail_on))


def _exit_code(outcomes: Sequence[Outcome], fail_on: Collection[Verdict]) -> int:
    failing = (outcome for outcome in outcomes if not outcome.record or outcome.record.verdict in fail_on)
    return max((outcome.exit_code for outcome in failing), default=0)


def _check(context: Context, pdf: bool) -> tuple[list[Outcome], list[Annotation], int]:
    """The outcomes, notes on the whole run, and the exit code that it has whatever the verdicts."""
    plan, notes, code = Plan.load(context), [], 0
    with runner.commands_stopped():
        outcomes, problem = judge_all(context, plan, pdf)
    if plan.policy_problem:
        notes.append(Annotation("error", plan.policy_problem, "The proposed policy cannot be used", plan.policy))
        code = Verdict.INVALID.exit_code
    elif plan.policy_changed and outcomes:
        notes.append(Annotation("warning", _POLICY_CHANGED, "Policy", plan.policy))
    if problem:
        notes.append(Annotation("error", problem, "A report is missing"))
        code = FAILED
    return outcomes, notes, code


def _read(context: Context, fail_on: Collection[Verdict]) -> tuple[list[Outcome], list[Annotation], int]:
    conclusion = inputs.matching("conclusion", "[a-z_]+", "the result of the job that checked, such as success")
    outcomes = read_outcomes(context.results)
    if conclusion == "success" or _exit_code(outcomes, fail_on or list(Verdict)):  # a rejection explains a failure
        return outcomes, [], 0
    return outcomes, [Annotation("error", _INCOMPLETE, "Incomplete")], FAILED


def _set_outputs(context: Context, outcomes: Sequence[Outcome], code: int) -> None:
    worst = max(outcomes, key=lambda outcome: outcome.exit_code, default=None)
    verdict = worst.verdict if worst else "none"
    if code > (worst.exit_code if worst else 0):
        verdict = "error" if code == FAILED else Verdict.INVALID
    verdicts = json.dumps({outcome.key: outcome.verdict for outcome in outcomes})
    runner.set_outputs({"verdict": verdict, "verdicts": verdicts, "result-path": str(context.results)})


def _publish(publisher: Publisher, outcomes: Sequence[Outcome], remarks: Sequence[str]) -> int:
    errors = publisher.publish(outcomes, remarks)
    if not errors:
        return 0
    forbidden = all(isinstance(error, Forbidden) for error in errors)
    if forbidden and publisher.context.expects_read_only_token:
        message = "This run's token is read-only, so statuses and the comment are left to a workflow_run workflow."
        runner.annotate(Annotation("notice", message))
        return 0
    fix = "Give the job `statuses: write` and `pull-requests: write`, or set `publish: false`."
    message = "\n".join([*map(str, errors), fix if forbidden else "Run the job again."])
    runner.annotate(Annotation("error" if outcomes else "warning", message, "Could not publish"))
    return FAILED if outcomes else 0  # with no submission, at most an old comment is left as it was
