"""Progress on standard error: a bar on a terminal, an occasional line elsewhere."""

import logging
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

log = logging.getLogger("dglwa")

_LINE_SECONDS = 15


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" + "s" * (count != 1)


@contextmanager
def progress(stage: str, total: float, done: int = 0) -> Iterator[Callable[..., None]]:
    """Yields `show(done, note="")`. It is silent unless the `dglwa` logger shows notices."""
    if log.isEnabledFor(logging.INFO) and sys.stderr.isatty():
        from rich import progress as bars
        from rich.console import Console

        columns = (
            "{task.description}",
            bars.BarColumn(),
            bars.TimeRemainingColumn(),
            "{task.fields[note]}",
        )
        with bars.Progress(
            *columns,
            console=Console(stderr=True),
            transient=True,
            refresh_per_second=4,
            redirect_stdout=False,
        ) as bar:
            task = bar.add_task(stage, total=total, completed=done, note="")
            yield lambda now, note="": bar.update(task, completed=now, note=note)
        return
    last, first = time.monotonic(), None

    def show(now: float, note: str = "") -> None:
        nonlocal last, first
        # The pace counts from the first report, since the work before it may include compiling.
        began, had = first = first or (time.monotonic(), now)
        if time.monotonic() - last > _LINE_SECONDS and now > had:
            last = time.monotonic()
            left = (last - began) * (total - now) / (now - had)
            log.info("%s: %.0f%%, about %.0f s left. %s", stage, 100 * now / total, left, note)

    yield show
