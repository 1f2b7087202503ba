"""The five metrics that the MapQC paper compares itself with (its section 4.12), a value a query cell."""
