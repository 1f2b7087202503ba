"""The speed benchmarks. Each prints its tables."""

import json
from collections import Counter
from pathlib import Path
from statistics import median

from benchmarks.speed.bench import Bench, Run, gate, header, measure, python, row

LUNG = {"embedding": "X", "role": "r_or_q", "query_label": "q", "sample": "sample", "dataset": "study"}
SIMULATED = {"embedding": "X_emb", "role": "role", "query_label": "query", "sample": "sample", "dataset": "dataset"}
TITLES = {
    "lung": "Lung, 3,898 + 31,990 cells x 10",
    "atlas": "585,000 + 60,000 x 30, 178 samples",
    "no-clusters": "585,000 + 60,000 x 30, no clusters",
    "100k": "100,000 + 5,000 x 30, 32 samples",
    "1m": "1,000,000 + 50,000 x 30, 212 samples",
    "10m": "10,000,000 + 500,000 x 30, 2,000 samples",
    "5000-samples": "2,000,000 + 60,000 x 30, 5,000 samples",
    "512-dimensions": "200,000 + 20,000 x 512, 68 samples",
}


def flags(name: str, **changes: str | None) -> list[str]:
    lung = LUNG | {"condition": "lung_condition", "control": "Healthy", "cell_type": "ann_level_4"}
    simulated = SIMULATED | {"condition": "condition", "control": "healthy", "cell_type": "cell_type"}
    keywords = (lung if name == "lung" else simulated) | changes
    return [f"--{key.replace('_', '-')}={value}" for key, value in keywords.items() if value]


def check(bench: Bench, name: str, **changes: str | None) -> tuple[Run, str]:
    """A cold, default `check` with its report, and its verdict."""
    run = gate("check", bench.data(name), *flags(name, **changes), "--out", bench.out(name))
    result = json.loads((bench.out(name) / "result.json").read_text())
    return run, f"{result['verdict']}, {result['provenance']['parameters']['n_neighborhoods']} neighborhoods"


def score(bench: Bench, name: str, *peer_output: Path) -> dict[str, float]:
    keywords = json.dumps(LUNG if name == "lung" else SIMULATED)
    return json.loads(python("-m", "benchmarks.speed.run_score", bench.data(name), keywords, *peer_output).output)


def beside_mapqc(bench: Bench, name: str, **keywords: object) -> None:
    ours = LUNG if name == "lung" else SIMULATED
    theirs = dict(zip(("adata_emb_loc", "ref_q_key", "q_cat", "sample_key", "study_key"), ours.values(), strict=True))
    script, output = Path(__file__).with_name("run_mapqc.py"), bench.out(f"mapqc-{name}.json")
    peer = measure(bench.peer(), "-I", script, bench.data(name), json.dumps(theirs | keywords), output)
    found = score(bench, name, output)
    cold, verdict = sorted((check(bench, name) for _ in range(3)), key=lambda each: each[0].seconds)[1]

    call = found["mapqc"]
    header(f"{TITLES[name]}; {keywords['n_nhoods']} shared centers", "mapqc 0.1.1", "mapqc-gate", "Ratio")
    for title, seconds in (("`score`, first call", found["first"]), ("`score`, median of 5 more", found["median"])):
        row(title, f"{call:.1f} s", f"{seconds:.3f} s", f"{call / seconds:.0f}x")
    ratio = f"{call / cold.seconds:.1f}x"
    row("Cold `check` (median of 3), beside mapqc's call alone", f"{call:.1f} s", f"{cold.seconds:.2f} s", ratio)
    ratios = f"{peer.seconds / cold.seconds:.1f}x, {peer.gigabytes / cold.gigabytes:.1f}x"
    row("The same, beside mapqc's whole process", peer, cold, ratios)
    print(f"\n`check`: {verdict}. Largest relative error over {found['cells']:,} scored cells: {found['error']:.1e}.")
    if found["other_k"] or found["other_cells"]:
        raise RuntimeError(f"{found['other_k']} neighborhoods and {found['other_cells']} cells differ from mapqc's")
    print("Both keep the same neighborhoods, at the same sizes, and score the same cells.")


def lung(bench: Bench) -> None:
    beside_mapqc(bench, "lung", r_cat="r", n_nhoods=100, grouping_key="leiden")  # the tutorial's run


def atlas(bench: Bench) -> None:
    beside_mapqc(bench, "atlas", r_cat="reference", n_nhoods=500)


def clusters(bench: Bench) -> None:
    header("Data", "`score`, 500 centers, median of 5", "Cold `check`", "Verdict")
    for name in ("atlas", "no-clusters"):
        row(TITLES[name], f"{score(bench, name)['median']:.3f} s", *check(bench, name))


def scaling(bench: Bench) -> None:
    header("Data", "Cold `check`", "Verdict")
    for name in ("100k", "1m", "10m"):
        row(TITLES[name], *check(bench, name))


def shapes(bench: Bench) -> None:
    header("Data", "Cold `check`", "Verdict")
    for name in ("5000-samples", "512-dimensions"):
        row(TITLES[name], *check(bench, name))
    row(f"{TITLES['atlas']}, labels on the reference only", *check(bench, "atlas", cell_type="reference_type"))
    row(f"{TITLES['atlas']}, no labels", *check(bench, "atlas", cell_type=None))


def twenty(bench: Bench) -> None:
    folder = bench.data("twenty")
    policy, submissions = folder / "mapqc-policy.yaml", folder / "submissions"
    header("Submissions of 10,000 cells on a reference of 585,000", "Cold process", "Outcome")
    for title, inputs in (("one", submissions / "lab-00.mapqc.yaml"), ("twenty", submissions)):
        run = gate("check", inputs, "--policy", policy, "--out", bench.out(title))
        verdicts = Counter(json.loads(path.read_text())["verdict"] for path in bench.out(title).rglob("result.json"))
        row(f"`check`, {title}", run, ", ".join(f"{count} {verdict}" for verdict, count in verdicts.items()))
    run = python("-m", "pytest", "-q", "--rootdir", folder, "--mapqc-policy", policy, submissions, codes=(0, 1))
    row("pytest, twenty", run, run.output.splitlines()[-1])


def startup(bench: Bench) -> None:
    header("Command", "Median of 9")
    for title, arguments in {
        "python -c pass": ("-c", "pass"),
        "import mapqc_gate": ("-c", "import mapqc_gate"),
        "mapqc-gate --help": ("-m", "mapqc_gate", "--help"),
        "mapqc-gate check --help": ("-m", "mapqc_gate", "check", "--help"),
    }.items():
        row(f"`{title}`", f"{median(python(*arguments).seconds for _ in range(9)):.3f} s")
    print(f"\n`mapqc-gate demo`: {gate('demo', '--out', bench.out('demo'), codes=(0,))}.")


def commands(bench: Bench) -> None:
    small, large = (_commands(bench, name) for name in ("lung", "atlas"))
    header("Command", TITLES["lung"], TITLES["atlas"])
    for command in small:
        row(f"`{command}`", small[command], large[command])


def _commands(bench: Bench, name: str) -> dict[str, Run]:
    data, result = [bench.data(name), *flags(name)], bench.out(name)
    return {
        "check": check(bench, name)[0],
        "validate": gate("validate", *data),
        "pack": gate("pack", *data, "--out", bench.out(f"packed-{name}.h5ad")),
        "calibrate": gate("calibrate", *data, "--out", bench.out(f"policy-{name}.yaml"), "--force"),
        "compare": gate("compare", result, result, "--out", bench.out(f"compare-{name}")),
        "report": gate("report", result),
        "report --pdf": gate("report", result, "--pdf"),
        "explain": gate("explain", *data, "--out", bench.out(f"explain-{name}")),
    }


SUITES = {suite.__name__: suite for suite in (lung, atlas, clusters, scaling, shapes, twenty, startup, commands)}
