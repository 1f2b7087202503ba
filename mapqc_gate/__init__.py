"""A gate for mappings of single-cell data onto a reference atlas."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from mapqc_gate.api.calibration import calibrate
    from mapqc_gate.api.checking import check
    from mapqc_gate.api.explaining import explain
    from mapqc_gate.api.packing import pack
    from mapqc_gate.api.result import Result
    from mapqc_gate.api.scoring import Scores, score
    from mapqc_gate.api.validating import validate
    from mapqc_gate.models.policy import Policy
    from mapqc_gate.models.result import Verdict

__version__ = "0.1.0"
__all__ = ["Policy", "Result", "Scores", "Verdict", "calibrate", "check", "explain", "pack", "score", "validate"]

# Every pytest run in the environment imports this package, so its names load on first use.
_HOMES = {
    "Policy": "models.policy",
    "Result": "api.result",
    "Scores": "api.scoring",
    "Verdict": "models.result",
    "calibrate": "api.calibration",
    "check": "api.checking",
    "explain": "api.explaining",
    "pack": "api.packing",
    "score": "api.scoring",
    "validate": "api.validating",
}
_MODULES = ("plot", "simulate", "testing")


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return import_module(f"{__name__}.{name}")
    if name in _HOMES:
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, *_MODULES, "__version__"]
