"""The Jinja environment. Templates may come from a policy or a result folder, so it is a sandbox."""

from collections.abc import Mapping
from functools import cache
from typing import Any

from jinja2 import ChoiceLoader, DictLoader, Environment, FileSystemLoader, PrefixLoader, StrictUndefined
from jinja2.sandbox import ImmutableSandboxedEnvironment
from markupsafe import Markup
from pydantic import BaseModel

from mapqc_gate import __version__
from mapqc_gate.models.findings import counted
from mapqc_gate.report import text
from mapqc_gate.report.figures import layout
from mapqc_gate.resources import resource
from mapqc_gate.tables import CUTOFF

_FILTERS = {
    "percent": text.percent,
    "count": lambda count: text.MISSING if count is None else f"{count:,.0f}",
    "fixed": lambda figure, digits=2: text.MISSING if figure is None else f"{figure:z.{digits}f}",
    "counted": counted,
    "shorten": text.shorten,
    "value": text.value,
    "interval": text.interval,
    "limit": text.limit,
    "fit": layout.fit,
    "text_width": layout.text_width,
}


class _Sandbox(ImmutableSandboxedEnvironment):
    def is_safe_attribute(self, obj: Any, attr: str, value: Any) -> bool:
        # A model's fields are harmless, but its methods read files and unpickle.
        if isinstance(obj, BaseModel) and (callable(value) or attr.startswith("model_")):
            return False
        return super().is_safe_attribute(obj, attr, value)


def environment(overrides: Mapping[str, str] | None = None) -> Environment:
    """An override takes the place of the built-in template of its name, which stays there as `builtin/NAME`."""
    return _environment(overrides) if overrides else _builtin()


@cache
def _builtin() -> Environment:
    return _environment({})


def _environment(overrides: Mapping[str, str]) -> Environment:
    builtin = FileSystemLoader(resource("templates"))
    made = _Sandbox(
        loader=ChoiceLoader([DictLoader(overrides), builtin, PrefixLoader({"builtin": builtin})]),
        autoescape=True,
        finalize=_finalize,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
        optimized=False,
    )
    made.filters.update(_FILTERS)
    made.globals.update(colours=layout.COLOURS, cutoff=CUTOFF, missing=text.MISSING, version=__version__)
    return made


def _finalize(value: Any) -> Any:
    if isinstance(value, float):
        return f"{value:.10g}"
    return text.visible(value) if isinstance(value, str) and not isinstance(value, Markup) else value
