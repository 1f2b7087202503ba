"""Run the benchmarks and print their tables as Markdown. Use a quiet Linux or macOS machine."""

import argparse
import compileall
import os
import pkgutil
import platform
import subprocess
import sys
import time
from importlib.metadata import version
from pathlib import Path

from benchmarks.speed.bench import Bench
from benchmarks.speed.suites import SUITES

HERE = Path(__file__).parent
SCRIPTS = [module.name for module in pkgutil.iter_modules([str(HERE)]) if module.name not in ("__main__", "speed")]


def hardware() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    lines = cpuinfo.read_text().splitlines() if cpuinfo.exists() else []
    processor = next((line.partition(": ")[2] for line in lines if line.startswith("model name")), platform.machine())
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") / 2**30
    software = [f"{name} {version(name)}" for name in ("mapqc-gate", "numpy", "pandas", "anndata")]
    software += [f"{name}={value}" for name, value in os.environ.items() if name.startswith("OPENBLAS_")]
    machine = f"{processor}, {os.cpu_count()} cores, {memory:.0f} GiB, {platform.system()}"
    return f"{machine}; Python {platform.python_version()}, {', '.join(software)}."


def main() -> int:
    known = [*SUITES, *SCRIPTS]
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", help=f"any of {', '.join(known)}; `speed` is the first {len(SUITES)}")
    parser.add_argument("--data", type=Path, default=HERE / ".data_cache", help="the folder that keeps generated data")
    parser.add_argument("--peer", type=Path, help="an environment with mapqc 0.1.1 (default: make one under --data)")
    parser.add_argument("--shrink", type=int, default=1, metavar="N", help="a trial, with 1/N of the simulated cells")
    args = parser.parse_args()
    names = [name for asked in args.names or known for name in (SUITES if asked == "speed" else [asked])]
    if unknown := set(names) - set(known):
        parser.error(f"no such benchmark: {', '.join(sorted(unknown))}")

    bench, failed = Bench(args.data.resolve(), args.peer, args.shrink), []
    compileall.compile_dir(HERE.parent / "mapqc_gate", quiet=1)  # as an install does
    print(hardware())
    if args.shrink > 1:
        print(f"\n**A trial: simulated data has 1/{args.shrink} of the cells stated.**")
    for name in names:
        print(f"\n## {name}\n", flush=True)
        start = time.perf_counter()
        try:
            if name in SUITES:
                SUITES[name](bench)
            else:
                subprocess.run([sys.executable, "-m", f"benchmarks.{name}"], cwd=HERE.parent, check=True)
        except (RuntimeError, subprocess.CalledProcessError) as error:
            print(f"\n**Failed:** {error}", flush=True)
            failed.append(name)
        print(f"[{name}: {time.perf_counter() - start:.0f} s]", file=sys.stderr)
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
