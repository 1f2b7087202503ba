"""Every finding code, as `Code` constants: one module for each stage that raises them."""
