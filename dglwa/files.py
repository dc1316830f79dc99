"""Writing files so that none is lost: to a crash, a full disk or a mistaken --out."""

import os
import re
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from dglwa.errors import InputError

_RUN_FILE = re.compile(
    r"run\.json|config\.yaml|metrics\.json|rules\.tsv|(graph|model|checkpoint|stage\.\w+)(-.*)?\.safetensors",
    re.IGNORECASE,  # as the file systems of Windows and macOS are
)
_PAUSES = (0.05, 0.2, 0.75, 2)  # seconds, while another program holds a file


class FileHeld(InputError):
    """A file cannot be replaced for now. Windows refuses while any program has it open."""


def is_run(folder: Path) -> bool:
    """Other tools write a `run.json` too."""
    marker = folder / "run.json"
    return (folder / "graph.safetensors").exists() or (
        marker.is_file() and b'"dglwa"' in marker.read_bytes()
    )


def run_files(run: str | Path) -> list[Path]:
    """A run's own files, without what else has been put in its folder."""
    return [file for file in Path(run).expanduser().glob("*") if _RUN_FILE.fullmatch(file.name)]


def check_output(out: str | Path, inputs: Iterable[str | Path] = ()) -> None:
    """Refuse to write a file of any run, or one of `inputs` under whatever name.

    A folder among the inputs stands for all the files that it holds.
    """
    out = Path(out)
    for name in (out, out.resolve()):
        if _RUN_FILE.fullmatch(name.name) and is_run(name.parent):
            raise InputError(f"{out} belongs to the run {name.parent}. Choose another --out.")
    if out.is_file() and any(out.samefile(file) for path in inputs for file in _files(Path(path))):
        raise InputError(f"{out} is the data itself, or another input. Choose another --out.")


def _files(path: Path) -> list[Path]:
    found = list(path.iterdir()) if path.is_dir() else [path]
    return [file for file in found if file.is_file()]


@contextmanager
def replacing(path: str | Path) -> Iterator[Path]:
    """Yields a temporary path, which takes the place of `path` once it is safely on disk."""
    path = Path(path)
    if path.exists() and not path.is_file():
        if path.is_dir():
            raise InputError(f"{path} is a folder, where a file was expected.")
        yield path  # such as /dev/null
        return
    if path.parts[1:2] in (("dev",), ("proc",)) and path.is_symlink():
        raise InputError(
            f"{path} leads to a file that would be replaced. Name a file, or leave --out off."
        )
    path = path.resolve()
    temporary = path.with_name(f".partial-{os.getpid()}-{path.name}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        yield temporary
        with temporary.open("rb+") as file:
            os.fsync(file.fileno())
        _replace(temporary, path)
    except OSError as error:
        raise InputError(
            f"{path} could not be written: {error.strerror or error}. What was there is unchanged."
        ) from None
    finally:
        if temporary.exists():
            temporary.unlink()


def _replace(temporary: Path, path: Path) -> None:
    for pause in (0, *_PAUSES):
        time.sleep(pause)
        try:
            temporary.replace(path)
            return
        except PermissionError:
            continue
    raise FileHeld(
        f"{path} could not be replaced: it is protected, or open in another program. What was "
        "there is unchanged."
    )


def write_text(path: str | Path, text: str) -> None:
    with replacing(path) as temporary:
        temporary.write_text(text, encoding="utf-8", newline="\n")
