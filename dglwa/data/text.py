"""A file, and its lines of text."""

import io
import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa

from dglwa.errors import InputError

_COMPRESSED = (".gz", ".bz2", ".zst", ".lz4")  # Arrow unpacks these as it reads


@dataclass(frozen=True)
class File:
    path: Path
    name: str  # what messages call it, which for a member of an archive is not its path
    scratch: object = None  # keeps the temporary folder that holds it
    separator: str | None = None  # known for a file that was written here

    @property
    def suffix(self) -> str:
        """The ending that tells the format, in lower case."""
        return self._unpacked.suffix.lower()

    @property
    def stem(self) -> str:
        return self._unpacked.stem

    @property
    def _unpacked(self) -> Path:
        return Path(self.path.stem) if self.path.suffix in _COMPRESSED else self.path

    def read(self, size: int | None = None) -> bytes:
        with pa.input_stream(self.path) as stream:
            return bytes(stream.read(size))

    def encoding(self, default: str) -> str:
        """The encoding that a byte order mark states, as in Excel's Unicode Text."""
        stated = json.detect_encoding(self.read(4))
        return stated if stated in ("utf-16", "utf-32") else default

    def lines(self, encoding: str) -> Iterator[str]:
        """With no byte order mark or line ends."""
        with io.TextIOWrapper(pa.input_stream(self.path), self.encoding(encoding)) as text:
            for line in text:
                yield line.rstrip("\n").lstrip("\ufeff")


def read_lines(path: Path) -> list[str]:
    try:
        return list(File(path, str(path)).lines("utf-8"))
    except (OSError, UnicodeError) as error:
        raise InputError(f"{path} cannot be read as UTF-8 text: {error}") from None


def read_labels(path: Path) -> list[str]:
    if not (labels := [line.strip() for line in read_lines(path) if line.strip()]):
        raise InputError(f"{path} is empty.")
    return labels
