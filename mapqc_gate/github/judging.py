"""Judging the planned submissions in one process, which loads their reference once."""

import traceback

from mapqc_gate.batch import check_submission
from mapqc_gate.github import presenting
from mapqc_gate.github.context import Context
from mapqc_gate.github.outcomes import FAILURE_FILE, Outcome
from mapqc_gate.github.plan import Plan
from mapqc_gate.inputs.prepare import ReferenceCache
from mapqc_gate.manifests import folder_name, namesakes
from mapqc_gate.report import terminal, text
from mapqc_gate.result import ReportError, Result, save_index


def judge_all(context: Context, plan: Plan, pdf: bool) -> tuple[list[Outcome], str | None]:
    """The outcomes, and why a report could not be drawn."""
    context.results.mkdir()
    outcomes, results, problem = [], dict[str, Result](), None
    cache = ReferenceCache()
    for manifest in plan.selected:
        others = namesakes(manifest, plan.manifests)
        key = folder_name(manifest, shared=bool(others))
        print(f"\nJudging {text.plain(manifest)}", flush=True)
        try:
            result = check_submission(
                context.workspace / manifest,
                plan.base_policy(context),
                root=context.workspace,
                namesakes=others,
                cache=cache,
            )
            terminal.show(result)
            try:
                result.save(context.results / key, pdf=pdf)
            except ReportError as error:
                problem = str(error)
            results[key] = result
        except Exception:  # the other submissions still get their verdicts
            traceback.print_exc()
            (context.results / key).mkdir(exist_ok=True)
            (context.results / key / FAILURE_FILE).write_text(f"{presenting.NO_VERDICT}\n")
        outcomes.append(Outcome(key, results.get(key), manifest))
    if not outcomes:
        print(presenting.NOTHING)
    if len(results) > 1:
        try:
            save_index(results, context.results)
        except ReportError as error:
            problem = str(error)
    return outcomes, problem
