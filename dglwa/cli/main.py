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
from dglwa.cli.streams import say
from dglwa.errors import InputError, out_of_memory


class _Notices(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        # Not a StreamHandler, since a progress bar stands in for standard error while it runs.
        say(record.getMessage())


def run(arguments: Sequence[str]) -> int:
    """Returns the exit status."""
    args = build_parser().parse_args(arguments)
    log = logging.getLogger("dglwa")
    notices = _Notices()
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
    except (InputError, OSError) as error:
        say(f"dglwa: {error}")
        return 2
    except (MemoryError, RuntimeError) as error:
        if not (reason := out_of_memory(error)):
            raise
        say(f"dglwa: {reason}")
        return 2
    except KeyboardInterrupt:
        hints = {
            "train": " Add --resume to go on from the last checkpoint.",
            "sweep": " Run it again to go on.",
        }
        say("dglwa: interrupted." + hints.get(args.command, "") * bool(getattr(args, "out", "")))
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
    if "triton" not in sys.modules:  # it would report its frozen objects as leaks
        gc.freeze()
    sys.exit(status)
