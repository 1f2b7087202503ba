"""How large the reports of a big query are, and how long they take to draw.

    python -m benchmarks.report_size [--cells 1000000]

The query has 80 cell types and 200 samples. Each time is the median of fresh processes, with the imports that
drawing needs, and without loading the result.
"""

import statistics
import subprocess
import sys
import time
from argparse import SUPPRESS, ArgumentParser
from pathlib import Path
from tempfile import TemporaryDirectory

from mapqc_gate.results.result import Result

STEPS = {"html": "HTML", "pdf": "HTML and PDF", "save": "The whole folder, without the PDF"}


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--cells", type=int, default=1_000_000, help="in the query")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--time", nargs=2, help=SUPPRESS)
    args = parser.parse_args()
    if args.time:
        print(seconds(args.time[0], Path(args.time[1])))
        return
    with TemporaryDirectory() as folder:
        simulated(args.cells).save(folder, pdf=True)
        for name in ("report.html", "report.pdf", "cells.csv.gz"):
            print(f"{name}: {(Path(folder) / name).stat().st_size / 1e6:.2f} MB")
        for step, title in STEPS.items():
            command = [sys.executable, "-m", "benchmarks.report_size", "--time", step, folder]
            times = [float(subprocess.check_output(command)) for _ in range(args.repeats)]
            print(f"{title}: {statistics.median(times):.2f} s")


def simulated(cells: int) -> Result:
    from mapqc_gate import check
    from mapqc_gate.simulate import COLUMNS, Scenario

    scenario = Scenario(
        reference_cells=cells // 2, query_cells=cells, cell_types=80, control_samples=100, case_samples=100
    )
    return check(scenario.build(), donor="donor", **COLUMNS)


def seconds(step: str, folder: Path) -> float:
    result = Result.load(folder)
    start = time.perf_counter()
    from mapqc_gate.report.drawing import Drawing
    from mapqc_gate.report.storage import write_files

    with TemporaryDirectory() as out:
        if step == "save":
            result.save(out)
        else:
            drawing = Drawing()
            drawing.add_result(result.record, result.tables, result.branding, pdf=step == "pdf")
            write_files(Path(out), drawing.files)
        return time.perf_counter() - start


if __name__ == "__main__":
    main()
