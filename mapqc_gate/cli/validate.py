"""`mapqc-gate validate`: every check that needs no scoring."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING

from mapqc_gate.cli import options

if TYPE_CHECKING:
    from mapqc_gate.api import Validation


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("inputs", nargs="+", metavar="INPUT", help="a manifest or a data file")
    options.add_policy_flags(parser)
    options.add_data_flags(parser)


def run(args: Namespace) -> int:
    from mapqc_gate.api import Validation
    from mapqc_gate.inputs.prepare import ReferenceCache, prepare
    from mapqc_gate.io.download import progress_bar
    from mapqc_gate.models.checks import Verdict
    from mapqc_gate.report.terminal import show_findings

    code, cache = 0, ReferenceCache()
    for number, data in enumerate(args.inputs):
        with progress_bar():
            prepared = prepare(data, reference=args.reference, policy=args.policy, cache=cache, **options.flags(args))
        validation = Validation.of(prepared)
        if number:
            print()
        if validation.findings:
            show_findings(validation.findings)
        print(_summary(validation))
        code = code if validation.valid else Verdict.INVALID.exit_code
    return code


def _summary(validation: Validation) -> str:
    from mapqc_gate.models.findings import Findings, counted
    from mapqc_gate.report.text import plain

    if not validation.valid:
        return f"invalid: {plain(validation.name)} has {counted(len(Findings(validation.findings).errors), 'error')}."
    lines = [f"valid: {plain(validation.name)} can be judged. `mapqc-gate check` gives its verdict."]
    for name, side in (("query", validation.provenance.query), ("reference", validation.provenance.reference)):
        sizes = {"cell": side.cells, "sample": side.samples, "dataset": side.datasets, "dimension": side.dimensions}
        lines.append(f"  {name:<10} {', '.join(counted(size or 0, noun) for noun, size in sizes.items())}")
    lines.append(f"  {'checksum':<10} {validation.provenance.query.content_sha256}")
    return "\n".join(lines)
