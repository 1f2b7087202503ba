"""The speed benchmarks. Each prints its tables."""

import json
from pathlib import Path
from statistics import median

from benchmarks.speed.bench import Bench, Run, gate, header, measure, python, row

LUNG = {"embedding": "X", "role": "r_or_q", "query_label": "q", "sample": "sample", "dataset": "study"}
SIMULATED = {"embedding": "X_emb", "role": "role", "query_label": "query", "sample": "sample", "dataset": "dataset"}
TITLES = {
    "lung": "Lung, 3,898 + 31,990 cells x 10",
    "atlas": "585,000 + 60,000 x 30, 178 samples",
    "overlapping": "585,000 + 60,000 x 30, types that overlap",
    "no-clusters": "585,000 + 60,000 x 30, no clusters",
    "100k": "100,000 + 5,000 x 30, 32 samples",
    "1m": "1,000,000 + 50,000 x 30, 212 samples",
    "10m": "10,000,000 + 500,000 x 30, 2,000 samples",
    "5000-samples": "2,000,000 + 60,000 x 30, 5,000 samples",
    "512-dimensions": "200,000 + 20,000 x 512, 68 samples",
    "384-dimensions": "200,000 + 20,000 x 384, 68 samples",
    "500-types": "30,000 + 50,000 x 15, 1,000 query samples, 500 types",
    "1000-types": "100,000 + 150,000 x 15, 1,000 query samples, 1,000 types",
    "100-labels": "80,000 + 120,000 x 15, 100 case labels, 500 types",
    "10000-samples": "50,000 + 300,000 x 15, 10,000 query samples",
}


def flags(name: str, **changes: str | None) -> list[str]:
    lung = LUNG | {"condition": "lung_condition", "control": "Healthy", "cell_type": "ann_level_4"}
    simulated = SIMULATED | {"condition": "condition", "control": "healthy", "cell_type": "cell_type"}
    simulated["embedding_before"] = "X_before"
    keywords = (lung if name == "lung" else simulated) | changes
    return [f"--{key.replace('_', '-')}={value}" for key, value in keywords.items() if value]


def check(bench: Bench, name: str, **changes: str | None) -> tuple[Run, str]:
    """A cold, default `check` with its report, and its verdict."""
    run = gate("check", bench.data(name), *flags(name, **changes), "--out", bench.out(name))
    result = json.loads((bench.out(name) / "result.json").read_text())
    return run, f"{result['verdict']}, {result['provenance']['parameters']['n_neighborhoods']} neighborhoods"


def _median_check(bench: Bench, name: str, **changes: str | None) -> tuple[Run, str]:
    return sorted((check(bench, name, **changes) for _ in range(3)), key=lambda each: each[0].seconds)[1]


def score(bench: Bench, name: str, *peer_output: Path) -> dict[str, float]:
    keywords = json.dumps(LUNG if name == "lung" else SIMULATED)
    return json.loads(python("-m", "benchmarks.speed.run_score", bench.data(name), keywords, *peer_output).output)


def beside_mapqc(bench: Bench, name: str, **keywords: object) -> None:
    ours = LUNG if name == "lung" else SIMULATED
    theirs = dict(zip(("adata_emb_loc", "ref_q_key", "q_cat", "sample_key", "study_key"), ours.values(), strict=True))
    script, output = Path(__file__).with_name("run_mapqc.py"), bench.out(f"mapqc-{name}.json")
    peer = measure(bench.peer(), "-I", script, bench.data(name), json.dumps(theirs | keywords), output)
    found = score(bench, name, output)
    cold, verdict = _median_check(bench, name)

    call = found["mapqc"]
    header(f"{TITLES[name]}; {keywords['n_nhoods']} shared centers", "mapqc 0.1.1", "mapqc-gate", "Ratio")
    for title, seconds in (("`score`, first call", found["first"]), ("`score`, median of 5 more", found["median"])):
        row(title, f"{call:.1f} s", f"{seconds:.3f} s", f"{call / seconds:.0f}x")
    ratio = f"{call / cold.seconds:.1f}x"
    row("Cold `check` (median of 3), beside mapqc's call alone", f"{call:.1f} s", f"{cold.seconds:.2f} s", ratio)
    if name != "lung":  # which has no earlier embedding
        seconds = _median_check(bench, name, embedding_before=None)[0].seconds
        row("The same, without the earlier embedding", f"{call:.1f} s", f"{seconds:.2f} s", f"{call / seconds:.1f}x")
    ratios = f"{peer.seconds / cold.seconds:.1f}x, {peer.gigabytes / cold.gigabytes:.1f}x"
    row("Cold `check`, beside mapqc's whole process", peer, cold, ratios)
    print(f"\n`check`: {verdict}. Largest relative error over {found['cells']:,} scored cells: {found['error']:.1e}.")
    if found["other_k"] or found["other_cells"]:
        raise RuntimeError(f"{found['other_k']} neighborhoods and {found['other_cells']} cells differ from mapqc's")
    print("Both keep the same neighborhoods, at the same sizes, and score the same cells.")


def lung(bench: Bench) -> None:
    beside_mapqc(bench, "lung", r_cat="r", n_nhoods=100, grouping_key="leiden")  # the tutorial's run


def atlas(bench: Bench) -> None:
    beside_mapqc(bench, "atlas", r_cat="reference", n_nhoods=500)


def overlapping(bench: Bench) -> None:
    beside_mapqc(bench, "overlapping", r_cat="reference", n_nhoods=500)


def clusters(bench: Bench) -> None:
    header("Data", "`score`, 500 centers, median of 5", "Cold `check`", "Verdict")
    row(TITLES["no-clusters"], f"{score(bench, 'no-clusters')['median']:.3f} s", *check(bench, "no-clusters"))


def scaling(bench: Bench) -> None:
    header("Data", "Cold `check`", "Verdict")
    for name in ("100k", "1m", "10m"):
        row(TITLES[name], *check(bench, name))


def shapes(bench: Bench) -> None:
    header("Data", "Cold `check`", "Verdict")
    for name in ("5000-samples", "10000-samples"):
        row(TITLES[name], *check(bench, name))
    row(f"{TITLES['atlas']}, labels on the reference only", *check(bench, "atlas", cell_type="reference_type"))
    row(f"{TITLES['atlas']}, no labels", *check(bench, "atlas", cell_type=None))


def twenty(bench: Bench) -> None:
    folder = bench.data("twenty")
    policy, submissions = folder / "mapqc-policy.yaml", folder / "submissions"
    header("Submissions of 10,000 cells on a reference of 585,000", "Cold process", "Outcome")
    run = gate("check", submissions / "lab-00.mapqc.yaml", "--policy", policy, "--out", bench.out("one"))
    row("`check`, one", run, json.loads((bench.out("one") / "result.json").read_text())["verdict"])
    run = python("-m", "pytest", "-q", "--rootdir", folder, "--mapqc-policy", policy, submissions, codes=(0, 1))
    row("pytest, twenty", run, run.output.splitlines()[-1])


def released(bench: Bench) -> None:
    """Both versions get the same command, without the earlier embedding, which only one of them would use."""

    def given(name: str) -> list[object]:
        return [bench.data(name), *flags(name, embedding_before=None)]

    folder = bench.data("twenty")
    work = {
        f"`calibrate`, {TITLES['atlas']}": ["calibrate", *given("atlas"), "--force"],
        "`explain`, the same, without expression": ["explain", *given("atlas")],
        "`check`, the same": ["check", *given("atlas")],
        "`check`, twenty submissions": ["check", folder / "submissions", "--policy", folder / "mapqc-policy.yaml"],
    }
    for name in ("384-dimensions", "512-dimensions", "500-types", "1000-types", "100-labels"):
        work[f"`check`, {TITLES[name]}"] = ["check", *given(name)]
    header("Cold process", "Version 0.1.0", "This version", "Time", "Memory")
    for number, (title, command) in enumerate(work.items()):
        name = "policy.yaml" if command[0] == "calibrate" else f"result-{number}"
        old = gate(*command, "--out", bench.out(f"old-{name}"), checkout=bench.released())
        new = gate(*command, "--out", bench.out(f"new-{name}"))
        row(title, old, new, f"{old.seconds / new.seconds:.1f}x", f"{old.gigabytes / new.gigabytes:.1f}x")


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
    unmapped = [bench.data(name), *flags(name, embedding_before=None)]
    audit = ["--report", bench.out(f"audit-{name}"), "--out", bench.out(f"policy-{name}.yaml"), "--force"]
    return {
        "check": check(bench, name)[0],
        "validate": gate("validate", *data),
        "pack": gate("pack", *data, "--out", bench.out(f"packed-{name}.h5ad")),
        "score": gate("score", *unmapped, "--out", bench.out(f"scores-{name}")),
        "calibrate --report": gate("calibrate", *unmapped, *audit),
        "verify": gate("verify", result, bench.data(name), codes=(0,)),
        "diff": gate("diff", result, result),
        "compare": gate("compare", result, result, "--out", bench.out(f"compare-{name}")),
        "report": gate("report", result),
        "report --pdf": gate("report", result, "--pdf"),
        "explain": gate("explain", *data, "--out", bench.out(f"explain-{name}")),
    }


SUITES = {
    suite.__name__: suite
    for suite in (lung, atlas, overlapping, clusters, scaling, shapes, twenty, released, startup, commands)
}
