"""Doing each job once among pytest-xdist's workers, however it deals out the tests."""

import os
import pickle
from collections.abc import Callable, Iterable
from contextlib import suppress
from hashlib import sha256
from pathlib import Path
from typing import TypeVar

from filelock import FileLock, Timeout

from mapqc_gate.io.files import write_atomically

T = TypeVar("T")


def compute_once(wanted: Path, upcoming: Iterable[Path], compute: Callable[[Path], T], folder: Path) -> T:
    """`compute(wanted)`, from whichever worker gets there first. `folder` is private to this run.

    Neighbouring tests go to different workers, so one that would have to wait takes on an upcoming job instead.
    """

    def stored(job: Path) -> Path:
        return folder / sha256(os.fsencode(job)).hexdigest()

    def ensure(job: Path, blocking: bool) -> None:
        with FileLock(stored(job).with_suffix(".lock"), timeout=-1 if blocking else 0):
            if not stored(job).exists():
                with write_atomically(stored(job)) as path:
                    path.write_bytes(pickle.dumps(compute(job)))

    folder.mkdir(mode=0o700, exist_ok=True)
    for job in (wanted, *upcoming):
        if stored(wanted).exists():
            break
        with suppress(Timeout):
            ensure(job, blocking=False)
    ensure(wanted, blocking=True)
    value: T = pickle.loads(stored(wanted).read_bytes())
    return value
