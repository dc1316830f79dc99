"""Standard output and error, whose reader may leave early, as `head` does."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TextIO


def _silence(stream: TextIO) -> None:
    os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def say(notice: str) -> None:
    """A notice that cannot be shown is no reason to stop the work."""
    try:
        print(notice, file=sys.stderr, flush=True)
    except OSError:
        _silence(sys.stderr)


@contextmanager
def results() -> Iterator[TextIO]:
    """Only here does a broken pipe mean that the reader has seen enough, and nothing is lost."""
    try:
        yield sys.stdout
        sys.stdout.flush()
    except BrokenPipeError:
        _silence(sys.stdout)
