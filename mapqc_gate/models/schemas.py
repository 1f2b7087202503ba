"""The JSON Schemas of the stored formats. `python -m mapqc_gate.models.schemas` writes them to `schemas/`."""

import json

from mapqc_gate import resource
from mapqc_gate.models import Model
from mapqc_gate.models.audit import Audit
from mapqc_gate.models.manifest import Submission
from mapqc_gate.models.policy import Policy
from mapqc_gate.models.result import Record

_MODELS: dict[str, type[Model]] = {"submission": Submission, "policy": Policy, "result": Record, "audit": Audit}


def schemas() -> dict[str, str]:
    """The text of each schema, by file name."""
    dialect = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
    return {
        f"{name}.schema.json": json.dumps(dialect | model.model_json_schema(), indent=2) + "\n"
        for name, model in _MODELS.items()
    }


if __name__ == "__main__":
    for file_name, text in schemas().items():
        (resource("schemas") / file_name).write_text(text, encoding="utf-8")
