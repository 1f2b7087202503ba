"""The flags that several commands share."""

from __future__ import annotations

from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Callable, Collection
from pathlib import Path
from typing import cast

from mapqc_gate.flags import FLAGS, Flags


class UsageError(Exception):
    """The command cannot do what was asked. Its message is printed, and the exit code is 2."""


def add_data_flags(parser: ArgumentParser, *, without: Collection[str] = ()) -> None:
    """The flags that say how to read data; `without` names the keywords that a command has no use for."""
    group = parser.add_argument_group("how to read the data")
    for flag in FLAGS.values():
        if flag.keyword not in without:
            action = "append" if flag.repeated else "store"
            group.add_argument(flag.option, action=action, metavar=flag.kind.value, help=flag.help)


def flags(args: Namespace) -> Flags:
    """The data flags that were given, as keywords for the Python API."""
    return cast("Flags", {key: value for key, value in vars(args).items() if key in FLAGS and value is not None})


def add_policy_flags(parser: ArgumentParser) -> None:
    parser.add_argument("--reference", metavar="FILE", help="the reference, where the data holds only the query")
    parser.add_argument("--policy", metavar="FILE", help="a mapqc-policy.yaml (default: the built-in limits)")


def add_scoring_flags(parser: ArgumentParser) -> None:
    parser.add_argument("--seed", type=at_least(0), metavar="N", help="seed for the draw of neighborhoods")
    parser.add_argument("--threads", type=at_least(1), metavar="N", help="threads to use (default: one a core)")


def add_output_flags(parser: ArgumentParser, default: str = "mapqc-results") -> None:
    parser.add_argument(
        "--out", type=out_path, default=default, metavar="FOLDER", help=f"for results (default: {default})"
    )
    parser.add_argument("--pdf", action="store_true", help="also write report.pdf")
    add_force_flag(parser)


def add_force_flag(parser: ArgumentParser) -> None:
    parser.add_argument("--force", action="store_true", help="replace files that are not mapqc-gate's own output")


def out_path(text: str) -> Path:
    """An argparse type. An empty path is mostly a shell variable that was never set."""
    if not text.strip():
        raise ArgumentTypeError("must not be empty")
    return Path(text)


def require_folder(out: Path) -> None:
    if obstacle := next((place for place in (out, *out.parents) if place.is_file()), None):
        raise UsageError(f"--out needs a folder, and {obstacle} is a file.")


def at_least(lowest: int) -> Callable[[str], int]:
    """An argparse type for whole numbers."""

    def number(text: str) -> int:
        if int(text) < lowest:
            raise ArgumentTypeError(f"must be {lowest} or more")
        return int(text)

    return number
