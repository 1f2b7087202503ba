"""A progress bar, on a terminal only."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def progress_bar(label: str, unit: str = "neighborhoods") -> Iterator[Callable[[int, int], None] | None]:
    """Yield the function that moves the bar. Until its first call, the bar only shows that work goes on."""
    if not sys.stderr.isatty():
        yield None
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

    from mapqc_gate.io.download import watcher
    from mapqc_gate.report.text import plain

    columns = (TextColumn("{task.description}", markup=False), BarColumn(), "{task.fields[step]}", TimeElapsedColumn())
    with Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(plain(label, 30), total=None, step="reading")

        def downloaded(received: int, total: int | None) -> None:
            bar.update(task, step="reading" if received == total else f"downloading, {received / 1e6:,.0f} MB")

        token = watcher.set(downloaded)
        try:
            yield lambda done, total: bar.update(task, completed=done, total=total, step=f"{done:,}/{total:,} {unit}")
        finally:
            watcher.reset(token)
