"""A gate for mappings of single-cell data onto a reference atlas."""

from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from mapqc_gate.api.calibrate import calibrate
    from mapqc_gate.api.check import check, validate
    from mapqc_gate.api.compare import Ranking, compare
    from mapqc_gate.api.explain import explain
    from mapqc_gate.api.score import score
    from mapqc_gate.api.verify import verify
    from mapqc_gate.consortium.rules_file import RuleError
    from mapqc_gate.inputs.packing import pack
    from mapqc_gate.models.checks import Verdict
    from mapqc_gate.models.policy import Policy
    from mapqc_gate.results.result import Result
    from mapqc_gate.results.scores import Scores

__version__ = "0.2.0"
__all__ = [
    "Policy",
    "Ranking",
    "Result",
    "RuleError",
    "Scores",
    "Verdict",
    "calibrate",
    "check",
    "compare",
    "explain",
    "pack",
    "score",
    "validate",
    "verify",
]

# Every pytest run in the environment imports this package, so its names load on first use.
_HOMES = {
    "Policy": "models.policy",
    "Ranking": "api.compare",
    "Result": "results.result",
    "RuleError": "consortium.rules_file",
    "Scores": "results.scores",
    "Verdict": "models.checks",
    "calibrate": "api.calibrate",
    "check": "api.check",
    "compare": "api.compare",
    "explain": "api.explain",
    "pack": "inputs.packing",
    "score": "api.score",
    "validate": "api.check",
    "verify": "api.verify",
}
_MODULES = ("plot", "simulate", "testing")


def resource(name: str) -> Path:
    """A top-level folder such as `templates`: inside the package in a wheel, beside it in a checkout."""
    package = Path(__file__).parent
    return package / name if (package / name).is_dir() else package.parent / name


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return import_module(f"{__name__}.{name}")
    if name in _HOMES:
        found = getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
        keywords = import_module(f"{__name__}.api.keywords")
        # The command line imports these functions from their modules, and so keeps its flags.
        globals()[name] = found if isinstance(found, type) else keywords.for_python(found)
        return globals()[name]
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, *_MODULES, "__version__"]
