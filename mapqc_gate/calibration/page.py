"""An audit's folder: `report.html` and `audit.json`. Only an earlier audit's files are ever replaced."""

from collections import defaultdict
from pathlib import Path
from typing import Any

from mapqc_gate.calibration import advice
from mapqc_gate.calibration.integration import AS_MUCH_BIOLOGY
from mapqc_gate.calibration.trials import SIZES
from mapqc_gate.io import writing
from mapqc_gate.models.audit import Audit, Integration
from mapqc_gate.models.result import Branding
from mapqc_gate.report import storage, text
from mapqc_gate.report.drawing import Drawing

JSON = "audit.json"
_GENERATOR = '<meta name="generator" content="mapqc-gate calibrate">'  # so no check takes the page for its own
_MOST_TYPES, _MOST_DATASETS = 60, 24


def _is_page(path: Path) -> bool:
    return writing.is_sealed(path) and _GENERATOR.encode() in path.read_bytes()


def _is_audit(path: Path) -> bool:
    return bool(Audit.model_validate_json(path.read_bytes()))


def require_free(folder: Path) -> None:
    """There is no way to force it, since `--force` is needed to update a policy, and would then do both."""
    if file := next((place for place in (folder, *folder.parents) if place.exists() and not place.is_dir()), None):
        raise writing.WouldOverwrite(f"An audit needs a folder, and {file} is a file.")
    if (folder / storage.RECORD).exists():
        raise writing.WouldOverwrite(f"{folder} holds a {storage.RECORD}. Give the audit a folder of its own.")
    for path, proof in ((folder / storage.HTML, _is_page), (folder / JSON, _is_audit)):
        if (path.exists() or path.is_symlink()) and not writing.is_ours(path, proof):
            raise writing.WouldOverwrite(
                f"{path} is not from an audit, or has been changed since. Move it, or write to another folder."
            )


def write(folder: Path, audit: Audit, branding: Branding) -> None:
    drawing = Drawing()
    page = drawing.html("audit.html", _context(audit) | {"branding": branding})
    files = {
        storage.HTML: writing.seal(page.replace(writing.GENERATOR, _GENERATOR)),
        JSON: audit.model_dump_json(indent=2) + "\n",
    }
    require_free(folder)
    with writing.locked(folder):
        require_free(folder)
        storage.write_files(folder, {name: content.encode() for name, content in files.items()})
    drawing.raise_problems()


def _context(audit: Audit) -> dict[str, Any]:
    first = audit.integrations[0]
    shifts = first.sensitivity.shifts if first.sensitivity else ()
    return {
        "audit": audit,
        "atlas": first,
        "findings": text.by_severity(audit.findings),
        "datasets": sorted(first.datasets, key=lambda each: (-(each.distant_share or 0), -(each.offset or 0))),
        "grid": _grid(first),
        "caught": advice.caught(first),
        "shifts": {(each.size, each.trial): each for each in shifts},
        "largest_shift": SIZES[-1],
        "as_much_biology": AS_MUCH_BIOLOGY,
    }


def _grid(atlas: Integration) -> dict[str, Any]:
    """The worst datasets and then the largest, by the cell types with most distant cells and then the largest."""
    place = {name: number for number, name in enumerate(atlas.worst)}
    datasets = sorted(atlas.datasets, key=lambda each: (place.get(each.name, len(place)), -each.cells))
    distant, cells = defaultdict[str, float](float), defaultdict[str, int](int)
    for each in atlas.types_in_datasets:
        distant[each.cell_type] += each.cells * (each.distant_share or 0)
        cells[each.cell_type] += each.cells
    types = sorted(cells, key=lambda name: (-distant[name], -cells[name]))
    return {
        "datasets": [each.name for each in datasets[:_MOST_DATASETS]],
        "types": types[:_MOST_TYPES],
        "pairs": {(each.cell_type, each.dataset): each for each in atlas.types_in_datasets},
        "held_out": any(each.distant_share is not None for each in atlas.types_in_datasets),
    }
