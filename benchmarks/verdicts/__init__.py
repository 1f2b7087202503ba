"""How often the verdict is right, and how much it depends on the seed."""
