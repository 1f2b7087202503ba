"""Labels and figures as plain text, the same in every output."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence

from mapqc_gate.models.checks import Check, CheckKind, CheckName, GroupStatus, Status, Verdict
from mapqc_gate.models.findings import Finding, Severity, counted, listed
from mapqc_gate.models.result import Contrast, DesignRow, Interval, Record

MISSING = "\N{EN DASH}"
MARKS = {
    Status.PASSED: "\N{CHECK MARK}",
    Status.FAILED: "\N{BALLOT X}",
    Status.INCONCLUSIVE: "?",
    Status.WAIVED: "!",
    Status.ADVISORY: "!",
    Status.SKIPPED: MISSING,
}
DESIGN_HEADINGS = ("Side", "Condition", "Read as", "Donors", "Samples", "Cells")
CODE = re.compile(r"(?<![\w`])`([\w-][\w .:=\[\]-]*)`(?![\w`])")
"""How our messages mark a command or a key. It is narrow, to leave the backticks in users' labels alone."""
_UNUSABLE = {
    GroupStatus.SET_ASIDE: "Cell types that are set aside",
    GroupStatus.DOUBTFUL: "Doubtful cell types",
    GroupStatus.TOO_THIN: "Cell types too thin to judge",
}
_DESIGN_ROWS = 12
_BREAKS = re.compile(r"[\t-\r\x85\u2028\u2029]+")
_CONTROLS = re.compile(r"[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def visible(text: object) -> str:
    """One line, without the characters that steer a terminal or reverse the text after them."""
    return _CONTROLS.sub("\N{REPLACEMENT CHARACTER}", _BREAKS.sub(" ", str(text)))


def plain(text: object, longest: int | None = None) -> str:
    """Text that is safe in a log, after words of our own: a CI runner takes a line that starts `::` as a command."""
    line = visible(text).replace("##[", "## [")
    return shorten(line, longest) if longest else line


def shorten(text: str, longest: int) -> str:
    return text if len(text) <= longest else text[: longest - 1] + "\N{HORIZONTAL ELLIPSIS}"


def design_table(design: Sequence[DesignRow]) -> list[list[str]]:
    """The rows under `DESIGN_HEADINGS`. Of each side, only the first few; a label is still the user's own text."""
    table = []
    for side in ("query", "reference"):
        rows = [row for row in design if row.side == side]
        for row in rows[:_DESIGN_ROWS]:
            table.append([side, row.label or "(none)", row.read_as, *map(count, (row.donors, row.samples, row.cells))])
        if rest := rows[_DESIGN_ROWS:]:
            samples, cells = sum(row.samples or 0 for row in rest) or None, sum(row.cells for row in rest)
            read_as = ", ".join(dict.fromkeys(row.read_as for row in rest))
            table.append([side, f"({len(rest):,} more)", read_as, MISSING, count(samples), count(cells)])
    return table


def percent(share: float | None, digits: int = 1) -> str:
    return MISSING if share is None else f"{share:z.{digits}%}"


def count(number: float | None) -> str:
    return MISSING if number is None else f"{number:,.0f}"


def span(interval: Interval | None, shown: Callable[[float], str] = percent) -> str:
    """Such as `5.2% to 7.0%`. Empty if its ends read the same, which would claim a certainty that no estimate has."""
    ends = [shown(end) for end in interval or ()]
    return " to ".join(ends) if len(set(ends)) == 2 else ""


def _number(check: Check, figure: float, digits: int = 1) -> str:
    if check.name.kind is CheckKind.REQUIREMENT:
        return count(figure)
    return percent(figure, digits) if check.percent else f"{figure:z.{digits + 1}f}"


def value(check: Check) -> str:
    """Such as `6.1%`, with more digits where rounding would make it read as the limit. Empty if there is none."""
    if check.value is None:
        return ""
    for digits in range(1, 5):
        shown = _number(check, check.value, digits)
        if check.limit is None or check.limit == check.value or shown != _number(check, check.limit, digits):
            break
    return shown


def interval(check: Check) -> str:
    return span(check.interval, lambda end: _number(check, end))


def measured(check: Check) -> str:
    """The value with its interval, such as `6.1% (5.2% to 7.0%)`."""
    return f"{value(check)} ({interval(check)})" if interval(check) and check.value is not None else value(check)


def limit(check: Check) -> str:
    """Such as `below 15%`. Empty if there is none."""
    if check.limit is None:
        return ""
    if check.name.kind is CheckKind.REQUIREMENT:
        return f"at least {count(check.limit)}"
    figure = f"{check.limit * 100:g}%" if check.percent else f"{check.limit:g}"
    return f"{'above' if check.higher_is_better else 'below'} {figure}"


def waived(record: Record) -> list[Check]:
    return [check for check in record.checks if check.status is Status.WAIVED]


def verdict(record: Record) -> str:
    """The verdict's word, which never hides a waiver."""
    return f"{record.verdict} (with {counted(len(waived(record)), 'waiver')})" if waived(record) else record.verdict


def by_severity(findings: Iterable[Finding]) -> list[Finding]:
    return sorted(findings, key=lambda finding: list(Severity).index(finding.severity))


def next_steps(record: Record) -> list[str]:
    """The fixes for what stands between this result and a pass, failures first."""
    fixes = [finding.fix for finding in record.findings if finding.severity is Severity.ERROR]
    for status in (Status.FAILED, Status.INCONCLUSIVE):
        fixes += [check.fix for check in record.checks if check.status is status and check.fix]
    return list(dict.fromkeys(fixes))


def notes(record: Record) -> list[tuple[str, str]]:
    """What follows the summary, each with its heading. A finding's fix is left out, as it stands by the finding."""
    rows = [("Waived", f"{check.label}: {check.waiver}") for check in waived(record)]
    if record.provenance.overrides:
        rows.append(("Overridden", ", ".join(record.provenance.overrides)))
    fixes = {finding.fix for finding in record.findings}
    return rows + [("Next", step) for step in next_steps(record) if step not in fixes] + selection(record)


def selection(record: Record) -> list[tuple[str, str]]:
    """After a pass: which cells to use, to leave out and to look at, each with its heading."""
    if record.verdict is not Verdict.PASS:
        return []
    rows = []
    cells = sum(sample.cells for sample in record.samples)
    usable = [group.usable_cells for group in record.groups if group.usable_cells is not None]  # none in version 1
    if usable:
        which = f"{sum(usable):,} of {cells:,}" if sum(usable) < cells else f"All {cells:,}"
        rows.append(("Use", f"{which} query cells. `annotate` marks them as `mapqc_usable`."))
    if reasons := " ".join(_left_out(record)):
        rows.append(("Leave out", f"{counted(cells - sum(usable), 'cell')} in all. {reasons}" if usable else reasons))
    claimed = [group for group in record.groups if group.status is GroupStatus.CASE_SPECIFIC]
    if specific := {group.name: group.case_specific_cells for group in claimed if group.case_specific_cells}:
        total = counted(sum(specific.values()), "case-specific cell")
        rows.append(("Look at", f"{total}, marked as `mapqc_case_specific`: {_largest(specific)}."))
    elif claimed:
        rows.append(("Look at", f"The case cells of {listed([group.name for group in claimed], 4)}."))
    return rows


def _left_out(record: Record) -> Iterator[str]:
    for status, kind in _UNUSABLE.items():
        if sizes := {
            each.name: each.control_cells + each.case_cells for each in record.groups if each.status is status
        }:
            yield f"{kind}: {_largest(sizes)}."
    if sizes := {sample.name: sample.cells for sample in record.samples if sample.set_aside}:
        yield f"Control samples that do not mix: {_largest(sizes)}."


def _largest(cells: dict[str, int]) -> str:
    """Such as `B (90), A (12) and 3 more`."""
    return listed(
        [f"{shorten(name, 40)} ({cells[name]:,})" for name in sorted(cells, key=lambda name: -cells[name])], 4
    )


def best_contrast(record: Record) -> Contrast | None:
    """Where the cases differ most surely from the controls, if the case test was judged."""
    if not any(check.name is CheckName.CASE_TEST and check.status is not Status.SKIPPED for check in record.checks):
        return None
    best = [label.best for label in record.case.labels if label.best]
    return max(best, key=lambda contrast: (contrast.retained, contrast.interval[0], contrast.excess), default=None)


HEADLINE = ("Control share", "Separation", "Kept")


def headline_figures(record: Record) -> list[str]:
    """The figures that a table of several results shows under `HEADLINE`."""
    best, kept = best_contrast(record), record.kept
    shares = (record.control.distant_share, best.excess if best else None, kept.difference if kept else None)
    return [percent(share) for share in shares]


def tally(records: Iterable[Record]) -> str:
    """Such as `2 pass, 1 invalid`."""
    verdicts = [record.verdict for record in records]
    return ", ".join(f"{verdicts.count(word)} {word}" for word in Verdict if word in verdicts)
