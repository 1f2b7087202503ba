"""`mapqc-gate explain`: `check`, with the genes behind distant cells and the second opinions."""

from argparse import ArgumentParser, Namespace
from functools import partial

from mapqc_gate.cli import check


def add_arguments(parser: ArgumentParser) -> None:
    check.add_arguments(parser)
    group = parser.add_argument_group("where the expression is")
    group.add_argument(
        "--expression", metavar="FILE", help="an h5ad or zarr file, matched by cell name (default: the input itself)"
    )
    group.add_argument(
        "--layer", metavar="NAME", help="X, raw or a layer (default: the first usable of raw, counts and X)"
    )


def run(args: Namespace) -> int:
    from mapqc_gate.explaining import judge_and_explain

    judge = partial(judge_and_explain, expression=args.expression, layer=args.layer)
    return check.run(args, judge, also_read=[args.expression])
