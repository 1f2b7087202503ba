"""How often the verdict is right, on real and simulated mappings. Exits 1 if a goal is missed."""

import argparse
import sys
import time

from benchmarks.verdicts import deals, detection, lung, mappings, scarches, simulated, variation, wrong

FIRST_SEED = 8_000_000  # the rule was developed, and is tested, on seeds below this
PARTS = {
    "mappings": mappings,
    "deals": deals,
    "lung": lung,
    "wrong": wrong,
    "simulated": simulated,
    "detection": detection,
    "variation": variation,
    "scarches": scarches,
}
ENVIRONMENT = """environment:
  MAPQC_GATE_REAL         the folder of real data, with mappings.csv and pools/
  MAPQC_GATE_SCVI_PYTHON  the Python of an environment that has scvi-tools
  MAPQC_GATE_SCVI_CACHE   where its mappings are kept (default: ~/.cache/mapqc-gate-scarches)
"""


def main():
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks.verdicts",
        description=__doc__,
        epilog=ENVIRONMENT,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(PARTS)} (default: all)")
    parser.add_argument("--runs", type=int, metavar="N", help="how many runs a part makes (default: its own number)")
    parser.add_argument("--first-seed", type=int, default=FIRST_SEED, metavar="N", help="default: %(default)s")
    args = parser.parse_args()
    if unknown := set(args.parts) - set(PARTS):
        parser.error(f"no such part: {', '.join(sorted(unknown))}")
    if args.runs is not None and args.runs < 1:
        parser.error("--runs must be 1 or more")

    runs, missed = {"runs": args.runs} if args.runs else {}, []
    for name in args.parts or PARTS:
        print(f"\n### {name}\n", flush=True)
        start = time.perf_counter()
        if not PARTS[name].report(args.first_seed, **runs):
            missed.append(name)
        print(f"[{name}: {time.perf_counter() - start:.0f} s]", file=sys.stderr)
    if missed:
        print(f"\nGoals were missed in: {', '.join(missed)}.")
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main())
