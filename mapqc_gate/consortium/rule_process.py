"""The script that runs a consortium's rules. It has a process of its own, whose working folder holds their files.

So a rule cannot reach the gate's result, write to its output or end its run, and `python -O` drops no assert.
"""

import gc
import json
import pickle
import runpy
import sys
import traceback
from pathlib import Path
from typing import Any


def main(file: str, functions: list[str], result: bytes) -> dict[str, Any]:
    """Either `unmet`, the message of each rule or None where it holds, or else `broken`, which says why not."""
    unmet: dict[str, str | None] = {}
    running = "loading the file"
    try:
        namespace = runpy.run_path(file)
        for running in namespace:
            if running.startswith("test_") and callable(namespace[running]) and running not in functions:
                return {"broken": f"{running} would never be run. Define it with `def` in this file"}
        for running in functions:
            try:
                returned = namespace[running](pickle.loads(result))  # a copy each, so no rule depends on another
            except AssertionError as error:
                unmet[running] = str(error).strip() or f"This does not hold: {_last_frame(error).line}"
                continue
            if returned is not None:  # False, or a generator, whose asserts have not been run
                return {"broken": f"{running} returned a {type(returned).__name__}. Use assert, not return or yield"}
            unmet[running] = None
    except BaseException as error:  # sys.exit and pytest.skip too
        frame = _last_frame(error)
        place = f"{Path(frame.filename).name}, line {frame.lineno}"
        return {"broken": f"{running} raised {type(error).__name__} in {place}: {error}"}
    return {"unmet": unmet}


def _last_frame(error: BaseException) -> traceback.FrameSummary:
    """The last line of the consortium's own code on the way to an error."""
    frames = traceback.extract_tb(error.__traceback__)
    own = [frame for frame in frames if Path(frame.filename).parent == Path(sys.argv[1]).parent]
    return (own or frames)[-1]


if __name__ == "__main__":
    file, answer = sys.argv[1:]
    import_path, functions, result = pickle.load(sys.stdin.buffer)
    sys.path[:] = import_path
    gc.disable()  # searching the libraries for garbage, now and at exit, would take a third of this process's time
    pickle.loads(result)  # imports what it needs before a file of the consortium's could take a library's place
    gc.freeze()
    gc.enable()
    sys.path.insert(0, str(Path(file).parent))
    Path(answer).write_text(json.dumps(main(file, functions, result)))
