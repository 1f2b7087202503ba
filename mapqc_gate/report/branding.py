"""Reads the logo and the templates that a policy names."""

import os
from base64 import b64encode
from pathlib import Path

from mapqc_gate.models.codes import BRANDING_UNUSABLE
from mapqc_gate.models.findings import Finding
from mapqc_gate.models.policy import Consortium
from mapqc_gate.models.result import Branding

LARGEST = 1_000_000
"""Bytes, for the logo and for the templates together."""
_IMAGES = {".png": "png", ".jpg": "jpeg", ".jpeg": "jpeg", ".svg": "svg+xml"}
_TEMPLATES = (".html", ".css", ".js", ".svg")


def read(consortium: Consortium, folder: Path) -> tuple[Branding, list[Finding]]:
    """What cannot be read is left out with a warning: a logo has no bearing on a verdict."""
    parts, findings = {}, []
    for key, reader in (("logo", _logo), ("templates", _templates)):
        if name := getattr(consortium, key):
            try:
                parts[key] = reader(Path(os.path.normpath(folder.resolve() / name)))
            except (OSError, ValueError) as error:
                cause = error.strerror if isinstance(error, OSError) else error
                message = f"The reports are drawn without the consortium's {key} '{Path(name).name}': {cause}."
                fix = f"Correct consortium.{key} in the policy. Its path starts from the policy's folder."
                findings.append(BRANDING_UNUSABLE(message, fix))
    return Branding.model_validate({"name": consortium.name, **parts}), findings


def _logo(path: Path) -> str:
    if path.suffix.lower() not in _IMAGES:
        raise ValueError("it is not a PNG, JPEG or SVG file")
    _require_small_and_unlinked([path])
    return f"data:image/{_IMAGES[path.suffix.lower()]};base64,{b64encode(path.read_bytes()).decode()}"


def _templates(folder: Path) -> dict[str, str]:
    paths = sorted(path for path in folder.rglob("*") if path.suffix in _TEMPLATES)
    if not paths:
        raise ValueError("it is not a folder with templates in it")
    _require_small_and_unlinked(paths)
    return {path.relative_to(folder).as_posix(): path.read_text("utf-8-sig") for path in paths}


def _require_small_and_unlinked(paths: list[Path]) -> None:
    # A pull request could otherwise point a link at a secret, and find it in the published report.
    if any(path.resolve() != path for path in paths):
        raise ValueError("symbolic links are not followed")
    if sum(path.stat().st_size for path in paths) > LARGEST:
        raise ValueError(f"it is larger than {LARGEST:,} bytes")
