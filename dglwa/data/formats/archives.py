"""Unpacks archives, and writes the sheets of workbooks, as plain files in a temporary folder."""

import csv
import lzma
import shutil
import tarfile
import tempfile
import weakref
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

from dglwa.data.text import File
from dglwa.errors import InputError, unknown

WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".xlsb", ".ods")


class _Scratch:
    """A folder that lasts as long as any file refers to it: an error may need to find its line."""

    def __init__(self) -> None:
        self.path, self._count = Path(tempfile.mkdtemp(prefix="dglwa-")), 0
        weakref.finalize(self, shutil.rmtree, self.path, ignore_errors=True)

    def new(self, name: str) -> Path:
        """Only the last part of a member's name is kept, so that none can lead elsewhere."""
        self._count += 1
        (folder := self.path / str(self._count)).mkdir()
        return folder / (Path(name).name.lstrip(".") or "file")


def unpacked(file: File, sheet: str | None) -> list[File]:
    """The files inside an archive or a workbook; any other file is its own one."""
    try:
        if file.suffix in WORKBOOKS:
            return _sheets(file, sheet)
        if file.suffix not in (".zip", ".xz", ".tar", ".tgz"):
            return [file]
        scratch, found = _Scratch(), []
        for name, stream in _members(file):
            if not any(part.startswith((".", "__MACOSX")) for part in Path(name).parts):
                with (path := scratch.new(name)).open("wb") as copy:
                    shutil.copyfileobj(stream, copy)
                shown = file.name if file.suffix == ".xz" else f"{file.name}/{name}"
                found += unpacked(File(path, shown, scratch), sheet)
    except (OSError, EOFError, RuntimeError, lzma.LZMAError, tarfile.TarError, zipfile.error) as e:
        raise InputError(f"{file.name} cannot be unpacked: {e}") from None
    if not found:
        raise InputError(f"{file.name} is empty.")
    return found


def _members(file: File) -> Iterator[tuple[str, IO[bytes]]]:
    if file.suffix == ".xz":
        with lzma.open(file.path) as stream:
            yield file.stem, stream
    elif file.suffix == ".zip":
        with zipfile.ZipFile(file.path) as archive:
            for name in sorted(n for n in archive.namelist() if not n.endswith("/")):
                with archive.open(name) as member:
                    yield name, member
    else:
        with tarfile.open(file.path) as tar:
            for entry in tar:
                if entry.isfile() and (content := tar.extractfile(entry)):
                    yield entry.name, content


def _sheets(file: File, wanted: str | None) -> list[File]:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        book = CalamineWorkbook.from_path(file.path)
        names = book.sheet_names
        if wanted not in (None, "all", *names):
            raise unknown("sheet", wanted, names)
        sheets = {
            name: book.get_sheet_by_name(name, load_merged_cells=False).to_python(
                skip_empty_area=False
            )
            for name in names
            if wanted not in names or name == wanted or name.lower() == "nodes"
        }
    except CalamineError as error:
        raise InputError(f"{file.name} cannot be read as a workbook: {error}") from None
    sheets = {name: rows for name, rows in sheets.items() if rows}
    if not sheets:
        raise InputError(f"{file.name} is empty.")
    others = [name for name in sheets if name.lower() not in ("nodes", "train", "valid", "test")]
    if len(others) > 1 and wanted is None:
        raise InputError(
            f"{file.name} has the sheets {others}. Choose one, as in --sheet {others[0]!r}, or "
            "read them as one graph with --sheet all."
        )
    scratch, found = _Scratch(), []
    for name, rows in sheets.items():
        path = scratch.new(f"{name if len(sheets) > 1 else file.stem}.csv")
        first = min(next((i for i, cell in enumerate(row) if cell != ""), len(row)) for row in rows)
        # The byte order mark settles the encoding, whatever --encoding says of other files.
        with path.open("w", encoding="utf-16", newline="") as text:
            csv.writer(text).writerows(map(_text, row[first:]) for row in rows)
        found.append(File(path, f"{file.name}, sheet {name}", scratch, ","))
    return found


def _text(cell: Any) -> str:
    """A workbook holds the label 7 as the number 7.0."""
    return str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell)
