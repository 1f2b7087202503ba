"""The `mapqc-gate` command.

`arguments` declares every flag, and imports nothing heavy. The module that runs a command is imported after parsing.
"""

import sys
from argparse import ArgumentParser, Namespace, RawDescriptionHelpFormatter
from collections.abc import Callable, Sequence
from contextlib import suppress
from importlib import import_module
from io import TextIOWrapper
from typing import NamedTuple

from mapqc_gate import __version__
from mapqc_gate.cli import arguments
from mapqc_gate.cli.console import FAILED, INTERRUPTED, WRONG_USAGE, UsageError, say, say_failed


class Command(NamedTuple):
    module: str
    """The module of this package that has a function of the command's name."""
    add_arguments: Callable[[ArgumentParser], None]
    summary: str


COMMANDS = {
    "check": Command("checking", arguments.check, "give a mapping its verdict, with a report"),
    "demo": Command("checking", arguments.demo, "judge three simulated mappings, or a real one"),
    "validate": Command("checking", arguments.validate, "find every problem in the input, without scoring"),
    "init": Command("preparing", arguments.init, "write a manifest for a data file"),
    "pack": Command("preparing", arguments.pack, "keep only what the gate reads, in a small file"),
    "calibrate": Command("preparing", arguments.calibrate, "write a policy with limits that suit a reference"),
    "compare": Command("results", arguments.compare, "set the results of several mappings side by side"),
    "report": Command("results", arguments.report, "draw the reports again from a result folder"),
    "explain": Command("checking", arguments.check, "add the genes behind distant cells, and second opinions"),
}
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
            say_failed(error)
        return FAILED


def _run(argv: Sequence[str]) -> int:
    try:
        args = _parse(argv)
    except SystemExit as stop:  # argparse has printed the help, the version or what is wrong
        return WRONG_USAGE if stop.code else 0
    from mapqc_gate.io.writing import NotOurs, WouldOverwrite

    module = import_module(f"{__name__}.{COMMANDS[args.command].module}")
    run: Callable[[Namespace], int] = getattr(module, args.command)
    try:
        return run(args)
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
    subparsers = parser.add_subparsers(title="commands", metavar="COMMAND", dest="command", required=True)
    for name, command in COMMANDS.items():
        description = f"{command.summary.capitalize()}."
        subparser = subparsers.add_parser(name, help=command.summary, description=description, allow_abbrev=False)
        subparser.register("action", None, arguments.StoreOnce)  # for every flag that names no action
        command.add_arguments(subparser)
    if not argv:
        parser.exit(WRONG_USAGE, parser.format_help())
    return parser.parse_args(argv)
