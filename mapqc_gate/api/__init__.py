"""A module for each function of the Python API, with its steps in order. `batch` runs `check` on many submissions.

Users import these functions from `mapqc_gate`, which wraps them with `keywords`.
"""
