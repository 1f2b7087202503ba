import json

import jsonschema
import pytest
import yaml

from mapqc_gate import resource
from mapqc_gate.models.schemas import schemas

WRITTEN_BY_THE_DEMO = {
    "submission": "submissions/lab-a.mapqc.yaml",
    "policy": "mapqc-policy.yaml",
    "result": "results/lab-b/result.json",
}


def test_the_schemas_match_the_models():
    stored = {path.name: path.read_text() for path in resource("schemas").iterdir()}
    assert stored == schemas(), "Run `python -m mapqc_gate.models.schemas` and commit schemas/."


@pytest.mark.parametrize("name", WRITTEN_BY_THE_DEMO)
def test_a_schema_accepts_a_real_file_and_no_unknown_key(demo_folder, name):
    schema = json.loads((resource("schemas") / f"{name}.schema.json").read_text())
    read = json.loads if name == "result" else yaml.safe_load
    document = read((demo_folder / WRITTEN_BY_THE_DEMO[name]).read_text())
    jsonschema.validate(document, schema)
    for change in ({"threshold": 1}, {"version": 99}):
        with pytest.raises(jsonschema.ValidationError):
            jsonschema.validate(document | change, schema)
