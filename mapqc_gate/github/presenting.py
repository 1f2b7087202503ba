"""Outcomes as Markdown and as annotations."""

from collections.abc import Iterator, Sequence
from itertools import zip_longest

from mapqc_gate.github.context import Context
from mapqc_gate.github.outcomes import Outcome
from mapqc_gate.github.runner import ANNOTATIONS_A_LEVEL, Annotation
from mapqc_gate.models.checks import Status
from mapqc_gate.models.findings import Severity
from mapqc_gate.report import markdown, text

NO_VERDICT = "mapqc-gate failed, so there is no verdict. See the log of the run."
NOTHING = "No submission needs a verdict."
_LEVELS = {Status.FAILED: "error", Status.INCONCLUSIVE: "error", Status.WAIVED: "warning", Status.ADVISORY: "warning"}


def page(context: Context, outcomes: Sequence[Outcome], notes: Sequence[str], limit: int) -> str:
    """The comment or the job summary, in at most `limit` bytes. `notes` are Markdown."""
    blocks = list(notes)
    if failed := [outcome.key for outcome in outcomes if not outcome.record]:
        blocks.append(f"**Not judged:** {markdown.escape(', '.join(failed))}. {NO_VERDICT}")
    head = "".join(f"{block}\n\n" for block in blocks or ([] if outcomes else [NOTHING]))
    foot = f"\nCommit {context.head_sha}. [The run{' and its reports' if outcomes else ''}]({context.run_url})\n"
    records = [outcome.record for outcome in outcomes if outcome.record]
    return head + (markdown.render(records, limit - len((head + foot).encode())) if records else "") + foot


def description(outcome: Outcome) -> str:
    return f"{text.verdict(outcome.record)}: {outcome.record.summary}" if outcome.record else NO_VERDICT


def annotations(outcomes: Sequence[Outcome], first: Sequence[Annotation]) -> list[Annotation]:
    """As many as GitHub shows, with one for each submission before a second for any."""
    in_turn = [*first, *(note for turn in zip_longest(*map(_annotations, outcomes)) for note in turn if note)]
    # One of each level is left free, to report a failure to publish.
    return [
        note
        for level in ("error", "warning")
        for note in [note for note in in_turn if note.level == level][: ANNOTATIONS_A_LEVEL - 1]
    ]


def _annotations(outcome: Outcome) -> Iterator[Annotation]:
    def note(error: bool, title: str, sentences: Sequence[str | None], line: int | None = None) -> Annotation:
        message = "\n".join(text.plain(sentence) for sentence in sentences if sentence)
        return Annotation("error" if error else "warning", message, title, outcome.manifest, line or 1)

    if not outcome.manifest:
        return
    if not outcome.record:
        yield note(True, outcome.key, [NO_VERDICT])
        return
    for check in outcome.record.checks:
        if check.status in _LEVELS and not check.name.on_input:
            title = f"{outcome.key}: {check.name.label}, {check.status}"
            yield note(_LEVELS[check.status] == "error", title, [check.message, check.waiver or check.fix])
    for finding in text.by_severity(outcome.record.findings):
        if finding.severity is not Severity.INFO:
            title = f"{outcome.key}: {finding.code}"
            yield note(finding.severity is Severity.ERROR, title, [finding.message, finding.fix], finding.line)
