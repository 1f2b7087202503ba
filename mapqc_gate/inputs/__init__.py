"""From what the caller gave to a validated mapping; drafting and packing."""
