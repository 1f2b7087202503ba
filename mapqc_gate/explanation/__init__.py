"""The genes behind distant cells, and second opinions. `api.explain` adds both to a verdict."""
