"""What a file's columns and embeddings probably mean, by the names that well-known atlases and tools use."""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from mapqc_gate.inputs import before, embedding
from mapqc_gate.inputs.design import reading_of
from mapqc_gate.inputs.labels import labels_in_use, meaning, meanings
from mapqc_gate.inputs.reading import CONDITION_NAMES
from mapqc_gate.inputs.samples import annotate
from mapqc_gate.inputs.sheets import fill_from_sheet
from mapqc_gate.inputs.sources import GivenFlags
from mapqc_gate.io.cells import CellData
from mapqc_gate.models.findings import Findings, InvalidInput
from mapqc_gate.models.manifest import Columns


@dataclass(frozen=True)
class Preset:
    name: str
    signs: tuple[str, ...]
    """Patterns that must each match a column or an embedding for the preset to apply."""
    names: dict[str, tuple[str, ...]] = field(default_factory=dict)
    """For each key, its names; the first that the file has is taken."""


PRESETS = (
    Preset("scArches onto the HLCA", ("ref_or_query", r"ann_level_\d.*"), {"embedding": ("X",)}),
    Preset(
        "the HLCA",
        (r"lung_condition|ann_level_\d.*",),
        {
            "sample": ("sample",),
            "donor": ("donor_id", "subject_ID"),
            "dataset": ("study", "dataset"),
            "condition": ("lung_condition",),
        },
    ),
    Preset(
        "HCA Tier 1",
        ("sample_id", "disease_ontology_term_id"),
        {
            "sample": ("sample_id",),
            "donor": ("donor_id",),
            "dataset": ("dataset_id",),
            "condition": ("disease_ontology_term_id",),
            "cell_type": ("author_cell_type",),
        },
    ),
    Preset(
        "CELLxGENE",
        ("disease_ontology_term_id", "cell_type_ontology_term_id"),
        {
            "donor": ("donor_id",),
            "dataset": ("dataset_id",),
            "condition": ("disease", "disease_ontology_term_id"),
            "cell_type": ("cell_type", "cell_type_ontology_term_id"),
        },
    ),
)

MAPPED_EMBEDDINGS = {
    "scArches onto the HLCA": r"X_scarches_emb",
    "scvi-hub": r"scanvi_latent_qzm",
    "scvi-tools": r"(X_)?(scVI|scANVI|totalVI)",
    "ArchMap": r"latent_rep",
    "symphonypy": r"X_pca_harmony",
    "HNOCA-tools": r"X_latent",
    "scAtlasTb": r"X_emb",
    "Symphony": r"harmony",
    "Seurat": r"(X_)?(ref[._]?(s?pca|dr)|integrated[._]?dr)",
}
USUAL_NAMES = {
    "sample": r"(sample|library)([ _.]?(id|name))?",
    "dataset": r"(dataset|study)([ _.]?(id|name))?",
    "condition": CONDITION_NAMES,
    "donor": r"(donor|subject|patient|individual)([ _.]?id)?",
    "cell_type": (
        r"(.*[ _.])?cell[ _.]?type([ _.](pred|ontology_term_id|l\d))?"
        r"|ann_(finest_)?level(_\d)?(_transferred_label|_pred)?"
    ),
}
"""Without a preset, a column is taken if it is the only one that matches."""
POSSIBLE_NAMES = {
    "sample": r"orig\.ident|batch|donor_id",
    "dataset": r"batch|project|source",
    "condition": r"status|group|treatment|genotype",
}
"""Offered where no usual name matches, and never taken."""
ROLE_NAMES = r"role|type|r_or_q|.*(ref|query).*"
QUERY_LABELS = ("query", "q")
REFERENCE_LABELS = ("reference", "ref", "r", "atlas")
CONTROL_LABELS = ("healthy", "healthy (tumor adjacent)", "normal", "control", "ctrl", "pato:0000461")
UNCORRECTED_NAMES = r"(x_)?(pca?|pca_reference|lsi|diffmap|mapqc_before|(pca_)?(before|query|unintegrated|uncorrected))"
"""These are often from before the mapping, so they too are offered and never taken."""
COVARIATE_NAMES = r"assay|chemistry|protocol|suspension_type|site|cent(er|re)|run|batch|sex|age"
BEFORE_NAMES = r"(x_)?(pca?|(pca_)?(before|query|unintegrated|uncorrected))"
"""The usual names of the query's own embedding from before the mapping."""


@dataclass(frozen=True)
class Guess:
    chosen: tuple[str, ...]
    """One value, or none; for `control` and `case`, any number."""
    candidates: tuple[str, ...]
    presets: tuple[str, ...] = ()
    """Those that the choice comes from."""


def guess_keys(data: CellData, given: GivenFlags, sheet: Path | None) -> dict[str, Guess]:
    """By manifest key, less any `columns.`. What is `given` is taken as it is."""
    embeddings = embedding.candidates(data)
    names = [*data.columns, *embeddings]
    active = [preset for preset in PRESETS if all(_matching(sign, names) for sign in preset.signs)]
    guesses = {"embedding": _embedding([name for name in embeddings if name != given.get("embedding_before")], active)}
    for key, pattern in USUAL_NAMES.items():
        guesses[key] = _column(key, _matching(pattern, data.columns), data.columns, active)
    guesses["role"] = _only([name for name in _matching(ROLE_NAMES, data.columns) if _is_role(data, name)])
    guesses["covariate"] = Guess((), tuple(_matching(COVARIATE_NAMES, data.columns)))
    guesses |= {key: Guess(value if isinstance(value, tuple) else (str(value),), ()) for key, value in given.items()}

    roles = _labels(data, guesses["role"].chosen)
    guesses.setdefault("query_label", Guess(_among(roles, QUERY_LABELS)[:1], roles))
    of_query = _query_conditions(data, guesses, sheet)
    conditions = tuple(
        {meaning(label): label for label in (*of_query, *_labels(data, guesses["condition"].chosen))}.values()
    )
    guesses.setdefault("control", Guess(_among(conditions, CONTROL_LABELS), conditions))
    guesses.setdefault("case", _cases(of_query, guesses["control"].chosen))
    if "embedding_before" not in guesses:
        guesses["embedding_before"] = _before(data, embeddings, guesses)
    return guesses


def _before(data: CellData, embeddings: list[str], guesses: dict[str, Guess]) -> Guess:
    """Taken if only one has a usual name, it is not the mapped embedding, and `check` would accept it."""
    mapped = guesses["embedding"].chosen
    candidates = tuple(name for name in embeddings if name not in mapped)
    likely = _matching(BEFORE_NAMES, candidates)
    has_other = bool(mapped) or len(candidates) > 1  # a file's only embedding may well be the mapped one
    from_mapped = mapped == ("X",)  # scanpy computes its PCA from X
    if len(likely) == 1 and has_other and not from_mapped and embedding.PACKED_BEFORE not in data.embeddings:
        with suppress(InvalidInput):
            rows = _query_rows(data, guesses)
            rows = rows[:: max(1, len(rows) // 1000)]
            mapped_values = embedding.as_float32(embedding.find(data, mapped[0]), rows) if mapped else None
            before.require_no_copy(before.read(data, rows, likely[0]), mapped_values)
            return Guess((likely[0],), candidates)
    return Guess((), candidates)


def _query_rows(data: CellData, guesses: dict[str, Guess]) -> NDArray[np.intp]:
    """All rows, if the query's cannot be told."""
    rows = np.arange(data.cells)
    column, label = guesses["role"].chosen, guesses["query_label"].chosen
    if column and label and (roles := data.labels(column[0])) is not None:
        query_codes = [code for code, name in enumerate(roles.names) if meaning(name) == meaning(label[0])]
        if (is_query := np.isin(roles.codes, query_codes)).any():
            rows = rows[is_query]
    return rows


def _query_conditions(data: CellData, guesses: dict[str, Guess], sheet: Path | None) -> tuple[str, ...]:
    """From the data and the sheet. Whatever is wrong with either is for `validate` to say."""
    columns = {key: guesses[key].chosen[0] for key in ("sample", "dataset", "condition") if guesses[key].chosen}
    declared = meanings(label for key in ("control", "case") if key in guesses for label in guesses[key].chosen)
    with suppress(InvalidInput):
        labels = {key: found for key, column in columns.items() if (found := data.labels(column)) is not None}
        annotations = annotate(labels, _query_rows(data, guesses), declared).distinct
        if sheet is not None:
            from mapqc_gate.io.tables import read_sheet

            use = fill_from_sheet(annotations, read_sheet(sheet, Columns(**columns)), declared, Findings())
            annotations = [filled for filled, _ in use.matches]
        conditions = sorted({each.condition for each in annotations if each.condition is not None})
        return tuple({meaning(label): label for label in conditions}.values())
    return ()


def _cases(conditions: Sequence[str], control: Sequence[str]) -> Guess:
    """The candidates are all that are no control. Those that can be a disease are chosen once a control is."""
    candidates = tuple(label for label in conditions if meaning(label) not in meanings(control))
    chosen = tuple(label for label in candidates if control and reading_of(label, control, None) == "case")
    return Guess(chosen, candidates)


def _embedding(candidates: list[str], active: list[Preset]) -> Guess:
    """Taken only if no other could be the mapped one: a lab's own Harmony run has the same name as Symphony's."""
    likely = [name for name in candidates if not _matching(UNCORRECTED_NAMES, [name])]
    if len(likely) != 1:
        return Guess((), tuple(candidates))
    tools = [tool for tool, pattern in MAPPED_EMBEDDINGS.items() if _matching(pattern, likely)]
    tools += _offers("embedding", likely, active)
    return Guess((likely[0],) if tools or len(candidates) == 1 else (), tuple(candidates), tuple(tools))


def _column(key: str, usual: list[str], columns: Sequence[str], active: list[Preset]) -> Guess:
    if offers := _offers(key, columns, active):
        preset, name = next(iter(offers.items()))
        return Guess((name,), tuple(usual), (preset,))
    if usual or key not in POSSIBLE_NAMES:
        return _only(usual)
    return Guess((), tuple(_matching(POSSIBLE_NAMES[key], columns)))


def _offers(key: str, present: Sequence[str], active: list[Preset]) -> dict[str, str]:
    offers = ((preset.name, [name for name in preset.names.get(key, ()) if name in present]) for preset in active)
    return {preset: names[0] for preset, names in offers if names}


def _only(candidates: list[str]) -> Guess:
    return Guess(tuple(candidates) if len(candidates) == 1 else (), tuple(candidates))


def _matching(pattern: str, names: Iterable[str]) -> list[str]:
    return [name for name in names if re.fullmatch(pattern, name[:200], re.IGNORECASE)]


def _labels(data: CellData, columns: Sequence[str]) -> tuple[str, ...]:
    with suppress(InvalidInput):
        if columns and (labels := data.labels(columns[0])) is not None:
            return tuple({meaning(name): name for name in labels_in_use(labels)}.values())
    return ()


def _among(labels: Iterable[str], known: Sequence[str]) -> tuple[str, ...]:
    return tuple(label for label in labels if meaning(label) in known)


def _is_role(data: CellData, column: str) -> bool:
    labels = _labels(data, [column])
    return bool(_among(labels, REFERENCE_LABELS) or (_among(labels, QUERY_LABELS) and len(labels) > 1))
