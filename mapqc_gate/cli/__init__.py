"""The `mapqc-gate` command: its exit codes, its JSON, and what it writes to standard error.

This module and `arguments` import nothing heavy. The module that runs a command is imported after parsing.
"""

import json
import os
import sys
import traceback
from argparse import Namespace
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, redirect_stdout, suppress
from contextvars import ContextVar
from importlib import import_module
from io import StringIO, TextIOWrapper
from pathlib import Path

from mapqc_gate.cli.arguments import COMMANDS, parse
from mapqc_gate.process import tune_process

WRONG_USAGE, FAILED, INTERRUPTED, PIPE_CLOSED = 2, 4, 130, 141
_quiet = ContextVar("quiet", default=False)


class UsageError(Exception):
    """The command cannot do what was asked. Its message is printed, and the exit code is 2."""


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command and return its exit code. 0 and 1 are verdicts, so no failure may end in either."""
    if argv is None:  # the process is ours
        tune_process()
    if isinstance(sys.stdout, TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # a tick that the terminal's encoding lacks must not cost the verdict
    try:
        exit_code = _run(sys.argv[1:] if argv is None else argv)
        sys.stdout.flush()  # so that a closed pipe shows here, and not as Python exits
        return exit_code
    except UsageError as error:
        say("error", error)
        return WRONG_USAGE
    except KeyboardInterrupt:
        print("mapqc-gate: interrupted", file=sys.stderr)
        return INTERRUPTED
    except BaseException as error:  # libraries raise SystemExit too
        if isinstance(error.__context__ if isinstance(error, SystemExit) else error, BrokenPipeError):
            with suppress(OSError):  # what is left in the buffer must have somewhere to go
                os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            return PIPE_CLOSED
        with suppress(OSError):
            say_failed(error)
        return FAILED


def _run(argv: Sequence[str]) -> int:
    try:
        args = parse(argv)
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


@contextmanager
def printing(args: Namespace) -> Iterator[Callable[[object], None]]:
    """Obey `--json` and `--quiet`: under either, what the block prints is dropped, whoever prints it.

    Yields the function that prints the result, as plain data, if `--json` asks for it.
    """
    stdout = sys.stdout

    def print_json(result: object) -> None:
        if args.json:
            # A CI runner takes `##[` for a command anywhere in a line. It can only be in a string, which may escape it.
            print(json.dumps(result, indent=2, allow_nan=False).replace("##[", r"##\u005b"), file=stdout)

    token = _quiet.set(args.quiet)
    try:
        with redirect_stdout(StringIO() if args.json or args.quiet else stdout):
            yield print_json
    finally:
        _quiet.reset(token)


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


def say_failed(error: BaseException, submission: str | None = None) -> None:
    if os.environ.get("MAPQC_GATE_DEBUG"):
        traceback.print_exception(error)
    cause, hint = f"{type(error).__name__}: {error}"[:500], " Set MAPQC_GATE_DEBUG=1 to see where it happened."
    if isinstance(error, ConnectionError) and not error.errno:  # a failed download, whose message says it all
        cause, hint = str(error), ""
    say("failed", f"{submission}: {cause}" if submission else cause)
    print(f"This is not a verdict on the data.{hint}", file=sys.stderr)


def require_folder(out: Path) -> None:
    for place in (out, *out.parents):
        if place.is_file():
            raise UsageError(f"--out needs a folder, and {place} is a file.")


def mention_left_out(folder: Path) -> None:
    from mapqc_gate.models.findings import all_quoted
    from mapqc_gate.report.storage import left_out

    if not _quiet.get() and (names := [path.name for path in left_out(folder)]):
        say("note", f"{folder} also holds results of another run, which are left out: {all_quoted(names)}")


@contextmanager
def progress_bar(label: str, unit: str = "neighborhoods") -> Iterator[Callable[[int, int], None] | None]:
    """Yield the function that moves the bar, on a terminal only. Downloads in the block show on it too."""
    if _quiet.get() or not sys.stderr.isatty():
        yield None
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

    from mapqc_gate.io.download import watcher
    from mapqc_gate.report.text import plain

    columns = (TextColumn("{task.description}", markup=False), BarColumn(), "{task.fields[step]}", TimeElapsedColumn())
    with Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(plain(label, 30), total=None, step="reading")

        def downloaded(received: int, total: int | None) -> None:
            bar.update(task, step="reading" if received == total else f"downloading, {received / 1e6:,.0f} MB")

        token = watcher.set(downloaded)
        try:
            yield lambda done, total: bar.update(task, completed=done, total=total, step=f"{done:,}/{total:,} {unit}")
        finally:
            watcher.reset(token)
