"""The logic of the GitHub Action. `action.yml` runs it as `python -I -m mapqc_gate.github`."""

FAILED = 4
"""The exit code when the tool, or GitHub, fails."""


class ActionError(Exception):
    """The action cannot do its job. The message names the cause and the fix."""
