"""The names that well-known atlases, schemas and mapping tools use."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Preset:
    name: str
    signs: tuple[str, ...]
    """Patterns that must each match a column or an embedding for the preset to apply."""
    names: dict[str, tuple[str, ...]] = field(default_factory=dict)
    """For each key, its names; the first that the file has is taken."""


PRESETS = (
    Preset("scArches onto the HLCA", ("X_scarches_emb",), {"embedding": ("X_scarches_emb",)}),
    Preset("scArches onto the HLCA", ("ref_or_query", r"ann_level_\d.*"), {"embedding": ("X",)}),
    Preset("scvi-hub", ("scanvi_latent_qzm",), {"embedding": ("scanvi_latent_qzm",)}),
    Preset("ArchMap", ("latent_rep",), {"embedding": ("latent_rep",)}),
    Preset("symphonypy", ("X_pca_harmony",), {"embedding": ("X_pca_harmony",)}),
    Preset("HNOCA-tools", ("X_latent",), {"embedding": ("X_latent",)}),
    Preset("scAtlasTb", ("X_emb",), {"embedding": ("X_emb",)}),
    Preset("Symphony", ("harmony",), {"embedding": ("harmony",)}),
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

USUAL_NAMES = {
    "sample": r"(sample|library)([ _.]?(id|name))?",
    "dataset": r"(dataset|study)([ _.]?(id|name))?",
    "condition": r"(.*[ _.])?(condition|disease|diagnosis)([ _.](status|state|ontology_term_id))?",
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
UNCORRECTED = ("X_pca", "X_pca_reference", "PC", "pca")
"""These are often from before the mapping, so they too are offered and never taken."""
