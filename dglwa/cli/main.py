"""Parses the command line, runs a command, and turns bad input into one message."""

import gc
import logging
import os
import runpy
import signal
import sys
from collections.abc import Sequence
from pathlib import Path

from dglwa.cli import commands
from dglwa.cli.parser import build_parser
from dglwa.errors import InputError


class _Notices(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        # Looked up each time, since a progress bar stands in for it while it runs.
        print(record.getMessage(), file=sys.stderr, flush=True)


def run(arguments: Sequence[str]) -> int:
    """Returns the exit status."""
    args, log, notices = (
        build_parser().parse_args(arguments),
        logging.getLogger("dglwa"),
        _Notices(),
    )
    log.setLevel(
        logging.WARNING if args.quiet or os.environ.get("RANK", "0") != "0" else logging.INFO
    )
    log.addHandler(notices)
    try:
        for plugin in args.plugin:
            if not Path(plugin).is_file():
                raise InputError(f"There is no file {plugin}.")
            runpy.run_path(plugin, run_name=Path(plugin).stem)
        getattr(commands, args.command)(args)
        sys.stdout.flush()
    except BrokenPipeError:  # the reader, such as `head`, has seen enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (InputError, OSError, MemoryError) as error:
        print(f"dglwa: {str(error) or 'Out of memory.'}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        hints = {
            "train": " Add --resume to go on from the last checkpoint.",
            "sweep": " Run it again to go on.",
        }
        print(
            "dglwa: interrupted." + hints.get(args.command, "") * bool(getattr(args, "out", "")),
            file=sys.stderr,
        )
        return 128 + signal.SIGINT
    finally:
        log.removeHandler(notices)
        log.setLevel(logging.NOTSET)
    return 0


def main() -> None:
    # Importing torch makes many objects that never die. Looking them over again and again, and
    # once more at exit, would cost a short command a third of its time.
    gc.set_threshold(500_000)
    sys.stdout.reconfigure(encoding="utf-8")  # type: ignore[union-attr]
    status = run(sys.argv[1:])
    gc.freeze()
    sys.exit(status)
