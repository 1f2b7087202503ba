"""What `explain` adds to a result."""

from mapqc_gate.models.base import Model


class Explanation(Model):
    """Genes behind distant cells, and second opinions."""
