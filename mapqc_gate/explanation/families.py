"""Genes that point to an artifact, known by their human or mouse symbols."""

import re

import numpy as np
from numpy.typing import NDArray

_PATTERNS = {
    "MALAT1": "MALAT1",
    "mitochondrial": "MT-.+",
    "ribosomal": r"RP[LS]\d+(A|AL|L|X|Y)?\d?|RPLP[012]|RPSA",  # not the RPS6K kinases
    # Immediate-early and heat-shock genes, which warm dissociation switches on.
    "stress": "FOSB?|JUN[BD]?|EGR1|ATF3|IER[23]|DUSP1|ZFP36|BTG2|NR4A1|SOCS3|PPP1R15A"
    "|HSPA1[AB]|HSPA[68]|HSPB1|HSPE1|HSPH1|HSP90A[AB]1|DNAJ[AB]1",
    "hemoglobin": r"HB[ABDG][12]?|HB[AB]-\w+",
}


def families(symbols: NDArray[np.str_]) -> dict[str, NDArray[np.bool_]]:
    """For each family, which of the genes belong to it."""
    patterns = {family: re.compile(pattern, re.IGNORECASE) for family, pattern in _PATTERNS.items()}
    return {
        family: np.array([bool(pattern.fullmatch(symbol)) for symbol in symbols], bool)
        for family, pattern in patterns.items()
    }
