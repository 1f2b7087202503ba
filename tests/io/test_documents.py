"""Manifests and policies as people type them."""

import pytest
from input_cases import codes, text

from mapqc_gate.inputs.prepare import prepare
from mapqc_gate.io.documents import parse_policy, read_manifest
from mapqc_gate.models.findings import InvalidInput

MANIFEST = "version: 1\ndata: lab.h5ad\ncolumns:\n  sample: sample\ncontrol: [Healthy]\n"


@pytest.fixture
def save(tmp_path):
    def save(content):
        path = tmp_path / "lab.mapqc.yaml"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save


@pytest.mark.parametrize(
    "content",
    [
        "\ufeff" + MANIFEST.replace("\n", "\r\n"),
        MANIFEST.encode("utf-16"),
        "---\n# A title\n\n" + MANIFEST.replace("\n", "  \n\n"),
        MANIFEST.replace("[Healthy]", "Healthy"),
        MANIFEST.replace("1", '"1"'),
        MANIFEST + "title:\nsample_sheet: ~\n",
    ],
)
def test_a_manifest_however_it_was_saved(content, save):
    assert read_manifest(save(content)).submission == read_manifest(save(MANIFEST)).submission


@pytest.mark.parametrize("label", ["no", "01", "2020-01", "2020-01-01", "1.10", "0x1F", "1e3", "1:30", "off", "None"])
def test_unquoted_labels_mean_what_was_typed(label, save):
    content = f"version: 1\ndata: a\ncontrol: [{label}]\nquery_label: {label}\ncolumns:\n  sample: {label}\n"
    submission = read_manifest(save(content)).submission
    assert (submission.control, submission.query_label, submission.columns.sample) == ((label,), label, label)


def test_a_policy_as_people_type_it():
    policy = parse_policy(
        b"version: 1\nallowed_hosts: data.example.org\nconsortium:\nlimits:\n  control_share: 0,1\n"
        b"scoring:\n  seed: 010\n  exclude_same_dataset: no\nsecond_opinions:\n  kbet: 0,5\n"
        b"reference:\n  data: a\n  sha256: "
        + b"AB" * 32
        + b"\nwaivers:\n- {submission: 01, check: coverage, reason: no}"
    )
    assert (policy.allowed_hosts, policy.limits.control_share) == (("data.example.org",), 0.1)
    assert (policy.scoring.seed, policy.scoring.exclude_same_dataset) == (10, False)
    assert (policy.second_opinions, policy.reference.sha256) == ({"kbet": 0.5}, "ab" * 32)
    assert (policy.waivers[0].submission, policy.waivers[0].reason) == ("01", "no")


def test_every_problem_of_a_manifest_comes_with_its_line(save):
    prepared = prepare(save(MANIFEST.replace("sample:", "smple:") + "data: other\nsha256: 12\nseed: 1\ndonor: d\n"))
    assert [(found.code, found.key, found.line) for found in prepared.findings] == [
        ("key-unknown", "columns.smple", 4),
        ("key-duplicate", "data", 6),
        ("value-invalid", "sha256", 7),
        ("key-unknown", "seed", 8),
        ("key-unknown", "donor", 9),
    ]
    for words in ("Did you mean 'sample'", "only the policy can set", "Indent it under `columns:`"):
        assert words in text(prepared, "key-unknown")


BOMB = "a: &a [x, x, x, x, x, x, x, x, x]\n" + "".join(
    f"{new}: &{new} [{', '.join([f'*{old}'] * 9)}]\n" for old, new in zip("abcdefghij", "bcdefghijk", strict=True)
)


@pytest.mark.parametrize(
    ("content", "code", "words"),
    [
        ("", "document-unreadable", "no keys"),
        ("- a", "document-unreadable", "no keys"),
        (MANIFEST.replace("  sample", "\tsample"), "document-unreadable", "line 4"),
        (MANIFEST + "title: !!python/object/apply:builtins.str [a]", "document-unreadable", "tags"),
        (MANIFEST + "---\n" + MANIFEST, "document-unreadable", "another document"),
        (MANIFEST + "title: " + "[" * 5000, "document-unreadable", "nested"),
        (MANIFEST + "title: &a [*a]", "document-unreadable", "aliases"),
        (BOMB, "document-unreadable", "aliases"),
        (MANIFEST + "#" * 300_000, "document-unreadable", "limit"),
        ((MANIFEST + "title: é").encode("cp1252"), "document-unreadable", "UTF-8"),
        (MANIFEST.replace("version: 1", ""), "key-missing", "`version: 1`"),
        (MANIFEST.replace("version: 1", "version: 2"), "value-invalid", "Upgrade"),
        (MANIFEST.replace("\n  sample:", ""), "value-invalid", "indented"),
    ],
    ids=lambda value: str(value)[-20:],
)
def test_a_bad_manifest_gets_its_cause_named(content, code, words, save):
    prepared = prepare(save(content))
    assert codes(prepared) == [code]
    assert words in text(prepared, code)


@pytest.mark.parametrize(
    ("lines", "words"),
    [
        ("limits:\n  control_share: 15%", "as 0.15"),
        ("limits:\n  control_share: 15", "less than or equal to 1"),
        ("limits:\n  control_share: nan", "control_share"),
        ("scoring:\n  k_min: 1,000", "line 3"),
        ("scoring: {k_min: 9, k_max: 3}", "must not be larger"),
        ("second_opinions: {lisi: 1}", "batch-lisi"),
        ("reference: {data: a}", "'reference.sha256' is missing"),
        ("waivers:\n- {submission: a, check: coverage, raeson: b}", "Did you mean 'reason'"),
        ("control_share: 0.1", "under `limits:`"),
    ],
)
def test_a_bad_policy_gets_its_cause_named(lines, words):
    with pytest.raises(InvalidInput) as raised:
        parse_policy(f"version: 1\n{lines}\n".encode())
    assert words in str(raised.value)
    assert {(found.check, found.key, found.line) for found in raised.value.findings} == {("schema", None, None)}


def test_a_bad_policy_never_falls_back_on_the_defaults(save, tmp_path):
    prepared = prepare(save(MANIFEST + "titel: a"), policy=tmp_path / "absent.yaml")
    assert codes(prepared) == ["document-unreadable", "key-unknown"]
    assert prepared.mapping is None
