"""This project's rule: from a validated mapping to checks and a verdict."""
