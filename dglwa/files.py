"""Writing files so that a crash or a full disk leaves the old ones whole."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from dglwa.errors import InputError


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
        temporary.replace(path)
    except OSError as error:
        raise InputError(
            f"{path} could not be written: {error.strerror or error}. What was there is unchanged."
        ) from None
    finally:
        if temporary.exists():
            temporary.unlink()


def write_text(path: str | Path, text: str) -> None:
    with replacing(path) as temporary:
        temporary.write_text(text, encoding="utf-8", newline="\n")
