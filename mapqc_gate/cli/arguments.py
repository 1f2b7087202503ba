"""The commands and their flags. `--help` loads this module, so it imports nothing heavy."""

from argparse import Action, ArgumentError, ArgumentParser, ArgumentTypeError, Namespace, RawDescriptionHelpFormatter
from collections.abc import Callable, Collection, Sequence
from pathlib import Path
from typing import NamedTuple, cast

from mapqc_gate import __version__
from mapqc_gate.flags import FLAGS, Flags
from mapqc_gate.manifests import POLICY_NAME


class StoreOnce(Action):
    """Takes the place of argparse's `store`, which keeps the last of two values without a word."""

    def __call__(self, parser: ArgumentParser, namespace: Namespace, values: object, option: str | None = None) -> None:
        earlier = vars(namespace).setdefault("given", {}).setdefault(self.dest, values)
        if earlier != values:
            raise ArgumentError(self, f"is given twice, as {str(earlier)!r} and {str(values)!r}. It takes one value.")
        setattr(namespace, self.dest, values)


def _check(parser: ArgumentParser) -> None:
    _add_inputs(parser)
    _add_output_flags(parser, "mapqc-results")
    _add_name_flag(parser)
    _add_printing_flags(parser)
    _add_scoring_flags(parser)
    _add_data_flags(parser, several_embeddings=True)
    _add_expression_flags(parser)


def _validate(parser: ArgumentParser) -> None:
    parser.set_defaults(seed=None, threads=None)  # it scores nothing
    _add_inputs(parser)
    _add_name_flag(parser)
    _add_printing_flags(parser)
    _add_data_flags(parser, several_embeddings=True)
    _add_expression_flags(parser)


def _score(parser: ArgumentParser) -> None:
    parser.add_argument("input", metavar="INPUT", help="a data file or a manifest")
    _add_baseline_flags(parser)
    parser.add_argument(
        "--out", type=_out, default="mapqc-scores", metavar="FOLDER", help="for the scores (default: %(default)s)"
    )
    _add_force_flag(parser)
    _add_name_flag(parser)
    _add_printing_flags(parser)
    _add_scoring_flags(parser)
    group = parser.add_argument_group("neighborhoods", "These take the place of the policy's.")
    group.add_argument("--n-neighborhoods", type=_at_least(1), metavar="N", help="how many to draw (default: 500)")
    group.add_argument("--k-min", type=_at_least(2), metavar="N", help="cells in one, at least (default: 500)")
    group.add_argument("--k-max", type=_at_least(2), metavar="N", help="and at most (default: ten times --k-min)")
    _add_data_flags(parser, without=["embedding_before", "case"])


def _demo(parser: ArgumentParser) -> None:
    parser.add_argument("--lung", action="store_true", help="download a real lung mapping and judge that instead")
    _add_output_flags(parser, "mapqc-demo")
    _add_printing_flags(parser)


def _init(parser: ArgumentParser) -> None:
    parser.add_argument("path", nargs="?", type=Path, metavar="FILE", help="the data; with --consortium, a folder")
    parser.add_argument("--out", type=_out, metavar="FILE", help="the manifest (default: NAME.mapqc.yaml beside FILE)")
    parser.add_argument("--force", action="store_true", help="replace a manifest that is there")
    parser.add_argument("--consortium", action="store_true", help="lay out a submissions repository with its policy")
    _add_data_flags(parser, without=["reference_embedding"])


def _pack(parser: ArgumentParser) -> None:
    parser.add_argument("input", metavar="INPUT", help="a data file (query, reference or both) or a manifest")
    parser.add_argument("--out", type=_out, metavar="FILE", help="the h5ad to write (default: NAME.packed.h5ad)")
    parser.add_argument("--only", choices=["reference", "query"], help="of a joint file, write only this side")
    _add_force_flag(parser)
    _add_data_flags(parser, without=["reference_embedding"])
    _add_expression_flags(parser)


def _calibrate(parser: ArgumentParser) -> None:
    parser.add_argument(
        "references",
        nargs="*",
        metavar="REFERENCE",
        help="the reference, or several integrations of it to compare (default: the policy's)",
    )
    parser.add_argument("--policy", metavar="FILE", help="an existing policy, whose other settings are kept")
    parser.add_argument(
        "--out", type=_out, default=POLICY_NAME, metavar="FILE", help="the policy to write (%(default)s)"
    )
    parser.add_argument("--force", action="store_true", help="update that policy if it exists")
    parser.add_argument("--report", type=_out, metavar="FOLDER", help="also write an audit of the atlas there")
    _add_printing_flags(parser)
    _add_scoring_flags(parser)
    _add_data_flags(parser, without=["embedding_before", "reference_embedding", "case"], several_embeddings=True)


def _compare(parser: ArgumentParser) -> None:
    parser.add_argument("folders", nargs="+", type=Path, metavar="RESULT_DIR", help="result folders, or their parent")
    parser.add_argument(
        "--out",
        type=_out,
        default="compare.html",
        metavar="PATH",
        help="an .html file, or a folder to write compare.html in (default: compare.html)",
    )
    _add_printing_flags(parser)
    _add_force_flag(parser)


def _report(parser: ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, metavar="RESULT_DIR", help="a folder that `mapqc-gate check` wrote")
    parser.add_argument(
        "--pdf", action="store_true", help="also write report.pdf (one that is there is always redrawn)"
    )
    _add_force_flag(parser)


def _verify(parser: ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, metavar="RESULT_DIR", help="the folder of one result")
    parser.add_argument("input", metavar="INPUT", help="the data file or the manifest that it claims to be of")
    _add_baseline_flags(parser)
    _add_printing_flags(parser)
    _add_scoring_flags(parser)
    _add_data_flags(parser)
    _add_expression_flags(parser)
    parser.epilog = "Exits 0 if the inputs give the result, and 1 if not. Only flags that name a file need repeating."


def _diff(parser: ArgumentParser) -> None:
    parser.add_argument("old", type=Path, metavar="OLD_DIR", help="a result folder, or that of a run of several")
    parser.add_argument("new", type=Path, metavar="NEW_DIR", help="the same, of a later run")
    parser.add_argument("--markdown", action="store_true", help="print Markdown, as for a pull request")
    _add_printing_flags(parser)
    parser.epilog = "Exits 1 if a verdict has changed, and 0 if none has."


class Command(NamedTuple):
    module: str
    """The module of this package that has a function of the command's name."""
    add_arguments: Callable[[ArgumentParser], None]
    summary: str


COMMANDS = {
    "check": Command("checking", _check, "give a mapping its verdict, with a report"),
    "score": Command("scoring", _score, "give scores and a report without a verdict; needs no controls"),
    "demo": Command("checking", _demo, "judge three simulated mappings, or a real one"),
    "validate": Command("checking", _validate, "find every problem in the input, without scoring"),
    "init": Command("preparing", _init, "write a manifest for a data file"),
    "pack": Command("preparing", _pack, "keep only what the gate reads, in a small file"),
    "calibrate": Command("calibrating", _calibrate, "audit a reference, and write a policy that suits it"),
    "compare": Command("results", _compare, "set the results of several mappings side by side"),
    "report": Command("results", _report, "draw the reports again from a result folder"),
    "verify": Command("verifying", _verify, "compute a result again from its inputs, and say what differs"),
    "diff": Command("results", _diff, "list the verdicts that changed between two runs, and why"),
    "explain": Command("checking", _check, "add the genes behind distant cells, and second opinions"),
}
_EXIT_CODES = """\
exit codes:
  0  pass
  1  under-integrated or over-integrated
  2  invalid input, or wrong usage
  3  inconclusive
  4  the tool, or a service it calls, failed
"""


def parse(argv: Sequence[str]) -> Namespace:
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
        subparser.register("action", None, StoreOnce)  # for every flag that names no action
        command.add_arguments(subparser)
    if not argv:
        parser.exit(2, parser.format_help())
    return parser.parse_args(argv)


def data_flags(args: Namespace) -> Flags:
    """The data flags that were given, as keywords for the Python API."""
    flags = {key: value for key, value in vars(args).items() if key in FLAGS and value is not None}
    if len(set(embeddings := getattr(args, "embeddings", []))) == 1:
        flags["embedding"] = embeddings[0]
    return cast("Flags", flags)


def _add_inputs(parser: ArgumentParser) -> None:
    parser.add_argument("inputs", nargs="+", metavar="INPUT", help="a data file, a manifest, or a folder of manifests")
    _add_baseline_flags(parser)


def _add_baseline_flags(parser: ArgumentParser) -> None:
    parser.add_argument("--reference", metavar="FILE", help="the reference, where the data holds only the query")
    parser.add_argument("--policy", metavar="FILE", help="a mapqc-policy.yaml (default: the built-in limits)")


def _add_data_flags(parser: ArgumentParser, *, without: Collection[str] = (), several_embeddings: bool = False) -> None:
    """`without` names the keywords that a command has no use for. Several embeddings are gathered in `embeddings`."""
    group = parser.add_argument_group("how to read the data")
    for flag in FLAGS.values():
        if flag.keyword == "embedding" and several_embeddings:
            text = f"{flag.help}; repeat the flag to compare several"
            group.add_argument(flag.option, action="append", dest="embeddings", default=[], metavar="KEY", help=text)
        elif flag.keyword not in without:
            action = "append" if flag.repeated else StoreOnce
            group.add_argument(flag.option, action=action, metavar=flag.kind.value, help=flag.help)


def _add_expression_flags(parser: ArgumentParser) -> None:
    group = parser.add_argument_group(
        "where the expression is",
        "With either flag, a PCA of it is the embedding from before the mapping, unless one is named.",
    )
    group.add_argument(
        "--expression", metavar="FILE", help="an h5ad or zarr file, matched by cell name (default: the input itself)"
    )
    group.add_argument(
        "--layer", metavar="NAME", help="X, raw or a layer (default: the first usable of raw, counts and X)"
    )


def _add_scoring_flags(parser: ArgumentParser) -> None:
    parser.add_argument("--seed", type=_at_least(0), metavar="N", help="seed for the draw of neighborhoods")
    parser.add_argument("--threads", type=_at_least(1), metavar="N", help="threads to use (default: one a core)")


def _add_output_flags(parser: ArgumentParser, default: str) -> None:
    parser.add_argument("--out", type=_out, default=default, metavar="FOLDER", help=f"for results (default: {default})")
    parser.add_argument("--pdf", action="store_true", help="also write report.pdf")
    _add_force_flag(parser)


def _add_name_flag(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--name", type=_not_empty, metavar="NAME", help="what the result calls the mapping (default: the file's name)"
    )


def _add_printing_flags(parser: ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print the result as JSON, and nothing else")
    parser.add_argument("--quiet", action="store_true", help="print nothing but errors")


def _add_force_flag(parser: ArgumentParser) -> None:
    parser.add_argument("--force", action="store_true", help="replace files that are not mapqc-gate's own output")


def _not_empty(text: str) -> str:
    """An empty value is mostly a shell variable that was never set."""
    if not text.strip():
        raise ArgumentTypeError("must not be empty")
    return text


def _out(text: str) -> Path:
    return Path(_not_empty(text))


def _at_least(lowest: int) -> Callable[[str], int]:
    def number(text: str) -> int:
        if int(text) < lowest:
            raise ArgumentTypeError(f"must be {lowest} or more")
        return int(text)

    return number
