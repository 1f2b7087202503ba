"""A gate for mappings of single-cell data onto a reference atlas."""

from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from mapqc_gate.api import check, validate
    from mapqc_gate.calibration import calibrate
    from mapqc_gate.comparing import Ranking, compare
    from mapqc_gate.explaining import explain
    from mapqc_gate.inputs.packing import pack
    from mapqc_gate.io.rules import RuleError
    from mapqc_gate.models.checks import Verdict
    from mapqc_gate.models.policy import Policy
    from mapqc_gate.result import Result
    from mapqc_gate.scores import Scores, score
    from mapqc_gate.verification import verify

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
    "Ranking": "comparing",
    "Result": "result",
    "RuleError": "io.rules",
    "Scores": "scores",
    "Verdict": "models.checks",
    "calibrate": "calibration",
    "check": "api",
    "compare": "comparing",
    "explain": "explaining",
    "pack": "inputs.packing",
    "score": "scores",
    "validate": "api",
    "verify": "verification",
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
        # The command line imports these functions from their modules, and so keeps its flags.
        globals()[name] = found if isinstance(found, type) else import_module(f"{__name__}.keywords").for_python(found)
        return globals()[name]
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, *_MODULES, "__version__"]
