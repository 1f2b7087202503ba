"""Every finding code. `python -m mapqc_gate.models.codes > docs/findings.md` writes their table."""

from mapqc_gate.models.checks import CheckName
from mapqc_gate.models.findings import Code, Severity

_ERROR, _WARNING, _INFO = Severity.ERROR, Severity.WARNING, Severity.INFO
_SCHEMA, _DATA, _REFERENCE = CheckName.SCHEMA, CheckName.DATA, CheckName.REFERENCE
_CONTROLS = CheckName.CONTROLS_PRESENT

DOCUMENT_UNREADABLE = Code(
    "document-unreadable", _ERROR, _SCHEMA, "The manifest or policy is missing, too large, or not plain YAML."
)
KEY_DUPLICATE = Code("key-duplicate", _ERROR, _SCHEMA, "A key is given twice.")
KEY_UNKNOWN = Code("key-unknown", _ERROR, _SCHEMA, "A key is misspelt, or belongs somewhere else.")
KEY_MISSING = Code("key-missing", _ERROR, _SCHEMA, "A required key is absent or empty.")
VALUE_INVALID = Code("value-invalid", _ERROR, _SCHEMA, "A key's value has the wrong type or is out of range.")
RULES_UNUSABLE = Code(
    "rules-unusable",
    _ERROR,
    _SCHEMA,
    "The policy's `rules` file is missing, or a rule in it could not fail as written.",
)
WAIVER_UNKNOWN = Code("waiver-unknown", _ERROR, _SCHEMA, "A waiver names a rule that the policy does not have.")
PATH_OUTSIDE = Code("path-outside", _ERROR, _SCHEMA, "A manifest's path leads out of its repository.")
ADDRESS_REFUSED = Code(
    "address-refused", _ERROR, _SCHEMA, "An address or redirect is not https, lacks a checksum or has an unlisted host."
)

FILE_MISSING = Code("file-missing", _ERROR, _DATA, "Nothing is at the path or address.")
FILE_FORMAT = Code("file-format", _ERROR, _DATA, "The file is something else, such as a Git LFS pointer or an `.rds`.")
FILE_DAMAGED = Code("file-damaged", _ERROR, _DATA, "The file is cut short, or a part that is needed cannot be read.")
FILE_UNSAFE = Code("file-unsafe", _ERROR, _DATA, "The file links to other files, or holds pickled objects.")
CHECKSUM_MISMATCH = Code("checksum-mismatch", _ERROR, _DATA, "The data is not the file that `sha256` pins.")
TOO_LARGE = Code("too-large", _ERROR, _DATA, "The input is past one of the stated limits.")
TABLE_MALFORMED = Code("table-malformed", _ERROR, _DATA, "A table's header, rows or numbers cannot be read.")
SHEET_CONFLICT = Code("sheet-conflict", _ERROR, _DATA, "The sample sheet is ambiguous, or contradicts the data.")
MODALITY_UNKNOWN = Code("modality-unknown", _ERROR, _DATA, "None of a MuData file's modalities is named.")
SHEET_UNMATCHED = Code(
    "sheet-unmatched",
    _ERROR,
    _DATA,
    "No row of the sheet matches a sample, or a row that matches none may be misspelt.",
)
SHEET_ROWS_UNUSED = Code(
    "sheet-rows-unused", _WARNING, _DATA, "The sheet has rows for samples that are not in the data."
)
SPELLINGS_MERGED = Code("spellings-merged", _WARNING, _DATA, "Several spellings were read as one id or label.")
SAMPLES_AMBIGUOUS = Code("samples-ambiguous", _ERROR, _DATA, "Ids such as `a1` and `A1` could be one sample or two.")
DONORS_UNCERTAIN = Code(
    "donors-uncertain", _WARNING, _DATA, "Samples may come from one person, so the mapping is judged both ways."
)
DONORS_AMBIGUOUS = Code("donors-ambiguous", _ERROR, _DATA, "The verdict depends on whether samples are one person's.")
CONDITION_UNCLEAR = Code(
    "condition-unclear",
    _ERROR,
    _DATA,
    "A condition is not a declared case, or looks like a control, a placeholder or a technical call.",
)
CASES_MISSING = Code(
    "cases-missing", _ERROR, _DATA, "Cases that `case`, the sheet or another column names are not among the query's."
)
ROLE_UNCLEAR = Code("role-unclear", _ERROR, _DATA, "A role label that would count as reference looks like a query's.")
NO_CELLS = Code("no-cells", _ERROR, _DATA, "The data has no cells.")
COLUMN_UNNAMED = Code("column-unnamed", _ERROR, _DATA, "No column is named for the sample, dataset or condition.")
COLUMN_MISSING = Code("column-missing", _ERROR, _DATA, "A named column is not in the data.")
LABELS_MISSING = Code("labels-missing", _ERROR, _DATA, "Cells lack a sample, dataset, condition or role.")
QUERY_NOT_FOUND = Code("query-not-found", _ERROR, _DATA, "No cell has the query label in the role column.")
SAMPLE_MIXED = Code("sample-mixed", _ERROR, _DATA, "One sample holds cells of different conditions.")
SAMPLE_POOLED = Code("sample-pooled", _WARNING, _DATA, "One sample holds cells of several donors.")
EMBEDDING_MISSING = Code("embedding-missing", _ERROR, _DATA, "The named embedding is not in the data, or none is.")
EMBEDDING_AMBIGUOUS = Code("embedding-ambiguous", _ERROR, _DATA, "Several embeddings could be meant; none is named.")
EMBEDDING_CHOSEN = Code("embedding-chosen", _INFO, _DATA, "No embedding is named, so the only candidate is used.")
EMBEDDING_UNSUITABLE = Code(
    "embedding-unsuitable", _ERROR, _DATA, "The embedding is a UMAP or t-SNE, a gene matrix, constant, or not numbers."
)
COORDINATES_DAMAGED = Code(
    "coordinates-damaged", _ERROR, _DATA, "Coordinates are missing, infinite, huge, all zero, or piled on one point."
)
DIMENSIONS_DIFFER = Code(
    "dimensions-differ", _ERROR, _DATA, "The query's and the reference's dimensions differ in number or name."
)
DIMENSIONS_MATCHED = Code(
    "dimensions-matched", _WARNING, _DATA, "The query's coordinates were put in another order, or matched by position."
)
CELLS_COPIED = Code(
    "cells-copied", _ERROR, _DATA, "Cells stand twice, exactly or after rounding, on one side or on both."
)
BEFORE_UNSUITABLE = Code(
    "before-unsuitable",
    _ERROR,
    _DATA,
    "The embedding from before the mapping is the mapped one, a UMAP, constant or incomplete.",
)
BEFORE_UNDERIVABLE = Code(
    "before-underivable",
    _ERROR,
    _DATA,
    "`--expression` or `--layer` is given, and no PCA can be made of what it names.",
)
BEFORE_DERIVED = Code(
    "before-derived", _INFO, _DATA, "The embedding from before the mapping is a PCA of the expression."
)
BEFORE_PACKED = Code(
    "before-packed", _INFO, _DATA, "The embedding from before the mapping is the one that `pack` stored."
)
BEFORE_NOT_DERIVED = Code(
    "before-not-derived", _INFO, _DATA, "An embedding from before the mapping is named, so the expression gives none."
)
CELLS_COINCIDE = Code(
    "cells-coincide", _WARNING, _DATA, "A few query cells equal reference cells, as can happen by chance."
)

REFERENCE_MISSING = Code("reference-missing", _ERROR, _REFERENCE, "No reference is given.")
INTEGRATIONS_DIFFER = Code(
    "integrations-differ", _ERROR, _REFERENCE, "The references that `calibrate` is to compare hold different cells."
)
REFERENCE_TOO_SMALL = Code(
    "reference-too-small", _ERROR, _REFERENCE, "The reference has too few samples or datasets for a baseline."
)
REFERENCE_OTHER_SPACE = Code(
    "reference-other-space", _ERROR, _REFERENCE, "A joint file's reference cells lie in another embedding space."
)
REFERENCE_CELLS_LEFT_OUT = Code(
    "reference-cells-left-out", _WARNING, _REFERENCE, "A few reference cells lack coordinates, a sample or a dataset."
)
REFERENCE_CASES_LEFT_OUT = Code(
    "reference-cases-left-out", _WARNING, _REFERENCE, "Reference cells have a condition that is not a control label."
)
REFERENCE_UNLABELLED = Code(
    "reference-unlabelled", _WARNING, _REFERENCE, "Some reference cells lack a condition, and count as controls."
)
REFERENCE_AMBIGUOUS = Code(
    "reference-ambiguous", _ERROR, _REFERENCE, "The mapping passes only if samples without a condition are controls."
)
SAMPLE_SHARED = Code(
    "sample-shared", _ERROR, _REFERENCE, "A query sample would be compared with itself in the reference."
)
SHEET_UNPINNED = Code(
    "sheet-unpinned", _WARNING, _REFERENCE, "The policy pins the reference, but not its sample sheet."
)
REFERENCE_ROLES = Code("reference-roles", _WARNING, _REFERENCE, "Several role labels count as the reference.")
REFERENCE_UNPINNED = Code(
    "reference-unpinned",
    _WARNING,
    _REFERENCE,
    "The policy pins no reference, so a joint file named with flags supplies it.",
)
REFERENCE_REPLACED = Code(
    "reference-replaced", _INFO, _REFERENCE, "A joint file's reference cells give way to the separate reference."
)
DATASET_SHARED = Code("dataset-shared", _WARNING, _REFERENCE, "A dataset of the query is also in the reference.")

CONTROLS_MISSING = Code("controls-missing", _ERROR, _CONTROLS, "No query cell has a control label.")
CONTROL_LABEL_UNUSED = Code("control-label-unused", _WARNING, _CONTROLS, "One of the control labels matches no cell.")


SMALL_CONTROL = Code(
    "small-control-sample", _INFO, CheckName.COVERAGE, "A control sample is too small to need scoring."
)
CROWDED = Code(
    "crowded-reference",
    _INFO,
    CheckName.COVERAGE,
    "The query outnumbers the reference, so some cells are not judged.",
)
STRANDED = Code("stranded-controls", _WARNING, CheckName.CONTROL_TEST, "Control cells have no reference near them.")
SET_ASIDE = Code(
    "cell-type-set-aside", _WARNING, CheckName.CONTROL_TEST, "A cell type does not mix, or lies on another."
)
DISTANT_SAMPLE = Code(
    "distant-control-sample", _WARNING, CheckName.CONTROL_SAMPLES, "Most cells of a control sample are distant."
)
ONE_STUDY = Code(
    "reference-one-study", _INFO, CheckName.BASELINE, "The reference is one study, so it shows no study effects."
)
NOT_RETAINED = Code("case-not-retained", _WARNING, CheckName.CASE_TEST, "No disease is claimed for a case label.")
UNREPLICATED = Code("case-unreplicated", _WARNING, CheckName.CASE_TEST, "A case label has one donor.")
EVERYWHERE = Code(
    "case-differs-everywhere",
    _WARNING,
    CheckName.CASE_TEST,
    "The cases differ in every cell type, as they also would after separate handling.",
)
DIFFERENCE_WEAKENED = Code(
    "difference-weakened", _WARNING, CheckName.CASE_TEST, "A cell type lost much of the cases' difference."
)
COVARIATE_UNEVEN = Code(
    "covariate-uneven", _WARNING, CheckName.COVARIATES, "Most case samples have a value that no control has."
)
COVARIATE_DIFFERS = Code(
    "covariate-differs",
    _WARNING,
    CheckName.COVARIATES,
    "The controls differ from most of the reference in one.",
)
BASELINE_MATCHED = Code(
    "baseline-matched", _INFO, CheckName.COVARIATES, "The baseline is the reference samples that match the query."
)
UNTESTED = Code(
    "lost-biology-untested", _WARNING, CheckName.STRUCTURE, "The policy accepts that nothing could show lost biology."
)
POLICY_PASSED_OVER = Code(
    "policy-passed-over", _WARNING, _SCHEMA, "A policy lies in the input's folder or above it, and was not used."
)
REQUIREMENT_UNMET = Code(
    "requirement-unmet", _WARNING, _SCHEMA, "`validate` found that a minimum under the policy's `require` is not met."
)
WAIVER_UNPINNED = Code("waiver-unpinned", _WARNING, _SCHEMA, "A waiver has no `sha256`, and so covers no data.")
UNUSED_WAIVER = Code("waiver-unused", _INFO, _SCHEMA, "A waiver for this submission had no effect.")


EXPRESSION_ABSENT = Code("expression-absent", _INFO, _DATA, "`explain` found no expression, so it compared no genes.")
EXPRESSION_UNREADABLE = Code(
    "expression-unreadable", _WARNING, _DATA, "The expression file or layer is missing or damaged."
)
EXPRESSION_UNMATCHED = Code(
    "expression-unmatched",
    _WARNING,
    _DATA,
    "The expression file's cell names do not match the query's, one to one.",
)
EXPRESSION_VALUES = Code("expression-values", _WARNING, _DATA, "The expression is neither counts nor log-normalised.")
GENE_SYMBOLS_ABSENT = Code(
    "gene-symbols-absent",
    _WARNING,
    _DATA,
    "No gene has a familiar symbol, so the signs of an artifact that go by name could not be looked for.",
)
ARTIFACT_SUSPECTED = Code(
    "artifact-suspected",
    _WARNING,
    CheckName.CASE_TEST,
    "The distant cells of a case-specific cell type are of poor quality, or many of their genes may be artifacts.",
)


BRANDING_UNUSABLE = Code(
    "branding-unusable", _WARNING, _SCHEMA, "The consortium's logo or templates could not be read."
)


NAME_SHARED = Code("name-shared", _ERROR, _SCHEMA, "Two manifests under one policy have one name.")
MANIFEST_MISNAMED = Code(
    "manifest-misnamed",
    _ERROR,
    _SCHEMA,
    "A file in a folder of submissions looks like a manifest, but lacks its ending.",
)
FOLDER_UNSEARCHED = Code(
    "folder-unsearched", _ERROR, _SCHEMA, "A link or a subfolder that may hold submissions cannot be searched."
)


_INTRODUCTION = """\
# Finding codes

<!-- Generated by `python -m mapqc_gate.models.codes > docs/findings.md`. -->

Each finding has a stable `code`, a `severity`, a `message` and a `fix`. An `error` in the manifest, the policy or the
data makes the verdict `invalid`. A `warning` or an `info` does not change the verdict. The codes under "Query data"
are also used for the reference's data, and then belong to the `reference` check.
"""


def all_codes() -> list[Code]:
    return [value for value in globals().values() if isinstance(value, Code)]


def markdown() -> str:
    ordered = sorted(all_codes(), key=lambda code: (list(Severity).index(code.severity), code.code))
    sections = [_INTRODUCTION]
    for check in CheckName:
        if rows := [
            f"| `{code.code}` | {code.severity} | {code.meaning} |\n" for code in ordered if code.check is check
        ]:
            sections.append(f"## {check.label}\n\n| Code | Severity | Meaning |\n|---|---|---|\n{''.join(rows)}")
    return "\n".join(sections)


if __name__ == "__main__":
    print(markdown(), end="")
