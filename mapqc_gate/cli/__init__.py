"""The `mapqc-gate` command.

Each command is a module here with `add_arguments(parser)` and `run(args) -> int`. Only the one asked for is imported.
"""

import os
import sys
import traceback
from argparse import ArgumentParser, Namespace, RawDescriptionHelpFormatter
from collections.abc import Sequence
from contextlib import suppress
from importlib import import_module
from io import TextIOWrapper

from mapqc_gate import __version__
from mapqc_gate.cli.options import UsageError

COMMANDS = {
    "check": "give a mapping its verdict, with a report",
    "demo": "judge three simulated mappings, or a real one",
    "validate": "find every problem in the input, without scoring",
    "init": "write a manifest for a data file",
    "pack": "keep only what the gate reads, in a small file",
    "calibrate": "write a policy with limits that suit a reference",
    "compare": "set the results of several mappings side by side",
    "report": "draw the reports again from a result folder",
    "explain": "add the genes behind distant cells, and second opinions",
}
WRONG_USAGE, CRASHED, INTERRUPTED = 2, 4, 130
_EXIT_CODES = """\
exit codes:
  0  pass
  1  under-integrated or over-integrated
  2  invalid input, or wrong usage
  3  inconclusive
  4  the tool, or a service it calls, failed
"""


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command and return its exit code. 0 and 1 are verdicts, so no failure may end in either."""
    if isinstance(sys.stdout, TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # a tick that the terminal's encoding lacks must not cost the verdict
    try:
        return _run(sys.argv[1:] if argv is None else argv)
    except UsageError as error:
        say("error", error)
        return WRONG_USAGE
    except KeyboardInterrupt:
        print("mapqc-gate: interrupted", file=sys.stderr)
        return INTERRUPTED
    except BaseException as error:  # libraries raise SystemExit(1) on a closed pipe, among others
        with suppress(OSError):
            _describe(error)
        return CRASHED


def _run(argv: Sequence[str]) -> int:
    try:
        args = _parse(argv)
    except SystemExit as stop:  # argparse has printed the help, the version or what is wrong
        return WRONG_USAGE if stop.code else 0
    from mapqc_gate.io.ownership import NotOurs, WouldOverwrite

    try:
        return int(args.run(args))
    except NotOurs as error:
        raise UsageError(error.advice("--force")) from error
    except WouldOverwrite as error:
        raise UsageError(error) from error


def _parse(argv: Sequence[str]) -> Namespace:
    parser = ArgumentParser(
        prog="mapqc-gate",
        description="A pass/fail gate for mappings of single-cell data onto a reference atlas.",
        epilog=_EXIT_CODES,
        formatter_class=RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="version", version=f"mapqc-gate {__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name, summary in COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=f"{summary.capitalize()}.", allow_abbrev=False)
        if name in argv[:1]:
            module = import_module(f"{__name__}.{name}")
            module.add_arguments(command)
            command.set_defaults(run=module.run)
    if not argv:
        parser.exit(WRONG_USAGE, parser.format_help())
    return parser.parse_args(argv)


def _describe(error: BaseException) -> None:
    if os.environ.get("MAPQC_GATE_DEBUG"):
        traceback.print_exception(error)
    say("failed", f"{type(error).__name__}: {error}"[:500])
    print("This is not a verdict on the data. Set MAPQC_GATE_DEBUG=1 to see where it happened.", file=sys.stderr)


def say(kind: str, message: object) -> None:
    """One line on standard error. The message may hold users' text."""
    try:
        from mapqc_gate.report.text import plain
    except ImportError:  # a broken install must still end with its own exit code
        line = ascii(str(message))
    else:
        line = plain(message)
    with suppress(OSError):
        print(f"mapqc-gate: {kind}: {line}", file=sys.stderr)
