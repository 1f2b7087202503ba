"""The stored formats, as frozen pydantic models, and what they have in common."""

import ast
import inspect
from itertools import pairwise
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field

Share = Annotated[float, Field(ge=0, le=1)]


def field_docs(model: type[BaseModel]) -> dict[str, str]:
    """The docstring under each field. pydantic's `use_attribute_docstrings` would parse them all at every start."""
    docs = {}
    for owner in reversed(model.__mro__):
        if owner.__module__.startswith(__name__):
            [definition] = ast.parse(inspect.getsource(owner)).body
            for field, below in pairwise(ast.iter_child_nodes(definition)):
                match field, below:
                    case ast.AnnAssign(ast.Name(name)), ast.Expr(ast.Constant(str(doc))):
                        docs[name] = inspect.cleandoc(doc)
    return docs


def _describe_fields(schema: dict[str, Any], model: type[BaseModel]) -> None:
    for name, doc in field_docs(model).items():
        if name in schema["properties"]:
            schema["properties"][name]["description"] = doc


class Model(BaseModel):
    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, json_schema_extra=_describe_fields, defer_build=True
    )
