"""The `branding.json` file: a consortium's name, logo and templates, kept so that reports can be drawn again."""

from typing import Literal

from pydantic import Field

from mapqc_gate.models.base import Model


class Branding(Model):
    version: Literal[1] = 1
    name: str | None = None
    logo: str | None = Field(None, pattern=r"^data:image/(png|jpeg|svg\+xml);base64,[A-Za-z0-9+/=]*$")
    templates: dict[str, str] = {}
    """The source of each template that takes the place of a built-in one, by name."""
