"""The stored formats, as frozen pydantic models, and the tables that pass between layers."""
