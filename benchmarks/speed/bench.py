"""Start processes and measure them.

A child's peak memory starts from its parent's, so this process imports nothing heavy and holds no data.
"""

import os
import shutil
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryFile

ROOT = Path(__file__).parents[2]
RELEASED = "a0d5869"  # version 0.1.0


@dataclass(frozen=True)
class Run:
    seconds: float
    gigabytes: float
    output: str

    def __str__(self) -> str:
        return f"{self.seconds:.2f} s, {self.gigabytes:.2f} GB"


def measure(*command: object, codes: tuple[int, ...] = (0,), folder: Path = ROOT) -> Run:
    """Wall time and peak resident memory of a cold process, which must end with one of `codes`."""
    words = [str(word) for word in command]
    with TemporaryFile("w+") as output, TemporaryFile("w+") as errors:
        start = time.perf_counter()
        process = subprocess.Popen(words, cwd=folder, stdout=output, stderr=errors)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        process.returncode = os.waitstatus_to_exitcode(status)
        output.seek(0)
        errors.seek(0)
        if process.returncode not in codes:
            said = (output.read() + errors.read())[-2000:]
            raise RuntimeError(f"`{' '.join(words)}` exited {process.returncode}\n{said}")
        return Run(seconds, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9, output.read())


def python(*arguments: object, codes: tuple[int, ...] = (0,)) -> Run:
    return measure(sys.executable, *arguments, codes=codes)


def gate(*arguments: object, codes: tuple[int, ...] = (0, 1, 3), checkout: Path = ROOT) -> Run:
    return measure(sys.executable, "-m", "mapqc_gate", *arguments, codes=codes, folder=checkout)


def header(*titles: str) -> None:
    row(*titles)
    row(*["---"] * len(titles))


def row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


@dataclass(frozen=True)
class Bench:
    folder: Path
    peer_environment: Path | None
    shrink: int

    def data(self, name: str) -> Path:
        """The file or folder that `data.py` makes under this name, once."""
        if name == "lung":
            return Path(python("-m", "benchmarks.speed.data", name).output.strip())
        path = self.folder / f"shrink-{self.shrink}" / (name if name == "twenty" else f"{name}.h5ad")
        if not path.exists():
            python("-m", "benchmarks.speed.data", name, path, self.shrink)
        return path

    def out(self, name: str) -> Path:
        (self.folder / "out").mkdir(parents=True, exist_ok=True)
        return self.folder / "out" / name

    def released(self) -> Path:
        """A copy of the last release, which runs on the same libraries."""
        checkout = self.folder / RELEASED
        if not checkout.exists():
            measure("git", "archive", "--output", self.out("released.tar"), RELEASED)
            shutil.unpack_archive(self.out("released.tar"), checkout)
            python("-m", "compileall", "-q", checkout / "mapqc_gate")
        return checkout

    def peer(self) -> Path:
        """The Python that has mapqc, which needs a pandas older than ours may be."""
        if self.peer_environment:
            return self.peer_environment.absolute() / "bin" / "python"
        environment = self.folder / "mapqc-0.1.1"
        python("-m", "uv", "venv", "--allow-existing", "--python", sys.executable, environment)
        python("-m", "uv", "pip", "install", "--compile-bytecode", "-p", environment, "mapqc==0.1.1", "pandas<3")
        return environment / "bin" / "python"
