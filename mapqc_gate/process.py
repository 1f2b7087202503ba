"""Settings for a process that runs nothing but the gate: the command's, or a step of the GitHub Action."""

import atexit
import gc
import os


def tune_process() -> None:
    """Call it before numpy is imported."""
    # Imports make many objects and little garbage. Searching them for it takes a fifth of a short run.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    # The gate has threads of its own. OpenBLAS would start another for each core, and those spin while they wait.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
