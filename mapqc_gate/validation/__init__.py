"""From tables and arrays to findings, and to a mapping that can be scored."""
