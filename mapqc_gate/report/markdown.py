"""GitHub-flavoured Markdown, in which a record's text can never act as markup."""

import re
from collections.abc import Iterable, Sequence
from itertools import groupby

from mapqc_gate.models.checks import Status, Verdict
from mapqc_gate.models.findings import counted
from mapqc_gate.models.result import Record
from mapqc_gate.report import text

COMMENT_LIMIT = 65_000
_LONGEST_TEXT = 1000
_LONGEST_NAME = 100
_MOST_FINDINGS = 20
_ICONS = {
    Verdict.PASS: "\N{WHITE HEAVY CHECK MARK}",
    Verdict.UNDER_INTEGRATED: "\N{CROSS MARK}",
    Verdict.OVER_INTEGRATED: "\N{CROSS MARK}",
    Verdict.INVALID: "\N{NO ENTRY}",
    Verdict.INCONCLUSIVE: "\N{BLACK QUESTION MARK ORNAMENT}",
}
# Words that mean nothing to Markdown: a colon only at the end, an underscore only inside.
_HARMLESS = re.compile(r"""(?:[^\W_]|(?<=[^\W_])_(?=[^\W_])|[-.,;()%'"/+=?!\u2013\u2018-\u201d\u2026])*:?""")
# GitHub links these though they hold no punctuation of note: hosts, issues and commits.
_LINKED = re.compile(r"www\.|gh-\d|(?<![a-z0-9])[0-9a-f]{7,}(?![a-z0-9])", re.IGNORECASE)


def escape(label: object, longest: int = _LONGEST_TEXT, *, in_table: bool = False) -> str:
    """Users' text, to follow words of our own on a line.

    A backslash does not stop GitHub from making mentions, links, emoji or maths; a code span does.
    """
    words = text.plain(label, longest).split()
    runs = groupby(words, key=lambda word: bool(_HARMLESS.fullmatch(word)) and not _LINKED.search(word))
    escaped = " ".join(" ".join(run) if harmless else _code(" ".join(run)) for harmless, run in runs)
    return escaped.replace("|", r"\|") if in_table else escaped


def _prose(message: str, *, in_table: bool = False) -> str:
    """A message of ours, less the backticks that `escape` would print."""
    return escape(text.CODE.sub(r"\1", message), in_table=in_table)


def render(records: Record | Sequence[Record], limit: int = COMMENT_LIMIT) -> str:
    """One result in full, or a table of several with each one's details, in at most `limit` bytes of UTF-8.

    What does not fit is left out, with a note: details before rows, and passes before the rest.
    """
    records = [records] if isinstance(records, Record) else list(records)
    if len(records) == 1:
        record = records[0]
        head = f"### {_verdict(record)}: {escape(record.name, _LONGEST_NAME)}\n"
        return fit([head, *_details(record)], limit)
    if not records:
        return fit(["### 0 submissions\n"], limit)
    records.sort(key=lambda record: (record.verdict is Verdict.PASS, not text.waived(record)))
    head = f"### {counted(len(records), 'submission')}: {text.tally(records)}\n"
    table = _table(["Submission", "Verdict", *text.HEADLINE], map(_row, records))
    return fit([head, *table, *map(_folded, records)], limit)


def fit(blocks: Sequence[str], limit: int) -> str:
    """As many whole blocks as fit, since a cut could open a code span."""
    if len((whole := "".join(blocks)).encode()) <= limit:
        return whole
    note = "\n_The rest does not fit here: see the full report._\n"
    room, kept = limit - len(note), []
    for block in blocks:
        room -= len(block.encode())
        if room < 0:
            break
        kept.append(block)
    return "".join(kept) + note if limit >= len(note) else ""


def _details(record: Record) -> list[str]:
    blocks = [f"\n**Summary:** {_prose(record.summary)}\n"]
    blocks += [f"\n**{heading}:** {_prose(note)}\n" for heading, note in text.notes(record)]
    rows = (
        [
            escape(check.label, _LONGEST_NAME, in_table=True),
            f"{text.MARKS[check.status]} " + (f"**{check.status}**" if check.status is Status.FAILED else check.status),
            text.measured(check),
            text.limit(check),
            _prose(check.message, in_table=True),
        ]
        for check in record.checks
    )
    blocks += _table(["Check", "Status", "Value", "Limit", "Found"], rows)
    if record.design:
        design = text.design_table(record.design)
        blocks += _table(
            text.DESIGN_HEADINGS, ([escape(field, _LONGEST_NAME, in_table=True) for field in row] for row in design)
        )
    findings = text.by_severity(record.findings)
    for finding in findings[:_MOST_FINDINGS]:
        code, message, fix = escape(finding.code, _LONGEST_NAME), _prose(finding.message), _prose(finding.fix)
        blocks.append(f"\n- **{finding.severity}** {code}: {message}" + (f" **Fix:** {fix}\n" if fix else "\n"))
    if len(findings) > _MOST_FINDINGS:
        blocks.append(f"\n_The report lists {counted(len(findings) - _MOST_FINDINGS, 'more finding')}._\n")
    return blocks


def _folded(record: Record) -> str:
    """The name stands outside the `details` element, where code spans are sure to be read."""
    head = f"\n#### {_verdict(record)}: {escape(record.name, _LONGEST_NAME)}\n"
    state = "" if record.verdict is Verdict.PASS and not text.waived(record) else " open"
    return f"{head}\n<details{state}><summary>Details</summary>\n{''.join(_details(record))}\n</details>\n"


def _row(record: Record) -> list[str]:
    return [escape(record.name, _LONGEST_NAME, in_table=True), _verdict(record), *text.headline_figures(record)]


def _verdict(record: Record) -> str:
    return f"{_ICONS[record.verdict]} {text.verdict(record)}"


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> list[str]:
    return [f"\n| {' | '.join(header)} |\n|{'---|' * len(header)}\n", *(f"| {' | '.join(row)} |\n" for row in rows)]


def _code(words: str) -> str:
    fence = "`" * (max(map(len, re.findall("`+", words)), default=0) + 1)
    return f"{fence} {words} {fence}" if "`" in words else f"{fence}{words}{fence}"
