"""Finds the built-in data sets: shipped, under `$DGLWA_DATA`, or downloaded and checked."""

import logging
import os
import zipfile
from pathlib import Path
from typing import Any, NamedTuple

from filelock import FileLock

from dglwa.errors import InputError
from dglwa.graph.triples import SPLITS

_UKGE = (
    "https://raw.githubusercontent.com/stasl0217/UKGE/5049b84501657abc44c36dd7d2db5f8519e5ee8f/data"
)
_FIGSHARE = "https://ndownloader.figshare.com/files"
_RETRIES = 2


class Source(NamedTuple):
    url: str  # a folder of train, val and test.tsv; or a zip with train, valid and test.txt
    zipped: bool
    checksums: str  # md5 of the three files


SOURCES = {
    "cn15k": Source(
        f"{_UKGE}/cn15k",
        False,
        "8bf2ecc8f34e7b3b544afc30abaac478 15b63ebd7428a262ad5fe869cc944208 "
        "29df4b8d24a3d89fc7c1032b9c508112",
    ),
    "nl27k": Source(
        f"{_UKGE}/nl27k",
        False,
        "d4ce775401d299074d98e046f13e7283 00177fa6b9f5cec18814ee599c02eae3 "
        "2ba17f29119688d93c9d29ab40f63b3e",
    ),
    "ppi5k": Source(
        f"{_UKGE}/ppi5k",
        False,
        "d8b54de3482c0d043118cbd05f2666cf 2bd094118f4be1f4f6d6a1d4707271c1 "
        "7e6e345f496ed9a0cc58b91d4877ddd6",
    ),
    "wn18": Source(
        f"{_FIGSHARE}/66192227",
        True,
        "7d68324d293837ac165c3441a6c8b0eb f4f66fec0ca83b5ebe7ad7003404e61d "
        "b035247a8916c7ec3443fa949e1ff02c",
    ),
    "wn18rr": Source(
        f"{_FIGSHARE}/66192221",
        True,
        "35e81af3ae233327c52a87f23b30ad3c 74a2ee9eca9a8d31f1a7d4d95b5e0887 "
        "2b45ba1ba436b9d4ff27f1d3511224c9",
    ),
    "fb15k": Source(
        f"{_FIGSHARE}/66192239",
        True,
        "5a87195e68d7797af00e137a7f6929f2 275835062bb86a86477a3c402d20b814 "
        "71098693b0efcfb8ac6cd61cf3a3b505",
    ),
    "fb15k-237": Source(
        f"{_FIGSHARE}/66193226",
        True,
        "c05b87b9ac00f41901e016a2092d7837 6a94efd530e5f43fcf84f50bc6d37b69 "
        "f5bdf63db39f455dec0ed259bb6f8628",
    ),
}
NAMES = ("demo", *SOURCES)


def _home(name: str) -> Path:
    if (root := os.environ.get("DGLWA_DATA")) and Path(root, name).is_dir():
        return Path(root, name)
    if name == "demo":
        return Path(__file__).with_name("demo.tsv")
    import pooch

    return Path(pooch.os_cache("dglwa"), name)


def paths_of(source: Any) -> list[Path]:
    """The files and folders that reading a source may open. Nothing is downloaded."""
    if isinstance(source, dict):
        return [path for part in source.values() for path in paths_of(part)]
    if isinstance(source, list | tuple) and source and isinstance(source[0], str | Path):
        return [path for part in source for path in paths_of(part)]
    if not isinstance(source, str | Path):
        return []
    named = Path(source).expanduser().absolute()
    return [named, _home(str(source))] if source in NAMES else [named]


def locate(name: str) -> Path:
    if (home := _home(name)).exists():
        return home
    try:
        home.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(home.with_name(f".{name}.lock")):
            if not home.exists():  # another process may have fetched it meanwhile
                logging.getLogger(__name__).info("Downloading %s to %s.", name, home)
                _download(SOURCES[name], home)
    except (OSError, ValueError, KeyError, zipfile.BadZipFile) as error:
        raise InputError(
            f"{name} could not be downloaded: {error}\nYou can put its train, valid and test "
            f"files in $DGLWA_DATA/{name}/ instead."
        ) from None
    return home


def _download(source: Source, folder: Path) -> None:
    """The folder appears only once all three files have passed their checks.

    Until then those that have are kept beside it, for the next attempt.
    """
    import pooch

    pooch.get_logger().setLevel("ERROR")
    partial = folder.with_name(f".partial-{folder.name}")
    urls = {"all.zip": source.url} | {
        f"{split}.tsv": f"{source.url}/{remote}.tsv"
        for split, remote in zip(SPLITS, ("train", "val", "test"), strict=True)
    }
    fetch = pooch.Pooch(partial, "", dict.fromkeys(urls), urls, retry_if_failed=_RETRIES).fetch
    if source.zipped:
        packed = Path(fetch("all.zip"))
        try:
            with zipfile.ZipFile(packed) as archive:
                members = {Path(member).name: member for member in archive.namelist()}
                for split in SPLITS:
                    (partial / f"{split}.tsv").write_bytes(archive.read(members[f"{split}.txt"]))
        finally:
            packed.unlink()
    for split, checksum in zip(SPLITS, source.checksums.split(), strict=True):
        if pooch.file_hash(file := fetch(f"{split}.tsv"), "md5") != checksum:
            Path(file).unlink()
            raise ValueError(f"the {split} file does not have its published checksum.")
    partial.rename(folder)
