"""The run folder. Every file is replaced whole or not at all, and none holds code."""

import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock, Timeout
from pydantic_core import to_json  # json's own encoder is slow once it indents
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save_file

import dglwa
from dglwa.arrays import Arrays, checksum, require
from dglwa.config.settings import Config
from dglwa.errors import InputError
from dglwa.files import is_run, replacing, write_text
from dglwa.registry import Unregistered
from dglwa.rules.rule_base import RuleBase
from dglwa.settings import read_yaml
from dglwa.storage import migrations
from dglwa.storage.graph_file import pack_graph, unpack_graph
from dglwa.storage.start import Start
from dglwa.training.group import SINGLE_PROCESS, Group
from dglwa.transforms.scaling import Scaling

FORMAT = 6


@cache
def _versions() -> dict[str, str]:
    libraries = {name: version(name) for name in ("dgl", "torch", "numba", "numpy")}
    return {"dglwa": dglwa.__version__} | libraries


class RunFolder:
    def __init__(self, path: str | Path) -> None:
        self.path = Path(path).expanduser()
        # What ties a model or a checkpoint to this run, known once its start is read or written.
        self._origin: dict[str, Any] = {}
        self._needs_origin = True

    def has(self, name: str) -> bool:
        return (self.path / f"{name}.safetensors").exists()

    @contextmanager
    def claimed(self, resume: bool) -> Iterator[None]:
        """Hold the folder for writing, unless that could cost the user something."""
        created = not self.path.exists()
        occupied = self.path.is_file() or any(self.path.glob("[!.]*"))
        if occupied and not is_run(self.path):
            raise InputError(f"{self.path} exists and is not a run. Choose another --out.")
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            lock = FileLock(self.path / ".lock").acquire(timeout=0)
        except Timeout:
            raise InputError(f"Another process is writing to {self.path}.") from None
        except OSError as error:
            raise InputError(f"{self.path} cannot be written: {error.strerror}.") from None
        try:
            with lock:
                self._check_free(resume)
                for leftover in self.path.glob(".partial-*"):
                    leftover.unlink()
                yield
        finally:
            # A refused run leaves no trace. Windows cannot delete the lock while it is held.
            if created and not (self.path / "run.json").exists():
                with suppress(OSError):
                    (self.path / ".lock").unlink(missing_ok=True)
                    self.path.rmdir()

    def _check_free(self, resume: bool) -> None:
        if not resume and (self.has("checkpoint") or self.has("model")):
            raise InputError(
                f"{self.path} already holds a run. Continue it with --resume, or choose "
                "another --out."
            )
        if self.has("model") and not self.has("checkpoint"):
            raise InputError(
                f"{self.path} has no checkpoint to resume. If it has vectors, start a new run "
                f"from them with --set warm_start={self.path}."
            )

    def write_start(self, start: Start) -> None:
        self.write_settings(start)
        arrays, header = pack_graph(start.flat, start.seen)
        header |= {"format": FORMAT, "scaling": start.scaling.state(), "shards": []}
        header |= {"fingerprint": start.fingerprint, "own_splits": start.own_splits}
        crc = self._write_file("graph", arrays | start.rule_state(), header)
        self._origin = {"graph": crc, "settings": start.config.fixed()}

    def write_settings(self, start: Start) -> None:
        """Also marks the folder with this version's format, as it is about to hold that."""
        marker = {"format": FORMAT, "versions": _versions(), "scaling": start.scaling.state()}
        self.write_json("run.json", marker)
        write_text(self.path / "config.yaml", start.config.to_yaml())

    def read_start(self) -> Start:
        config = self.read_config()
        arrays, header, crc = self._read_file("graph")
        with self.reading("graph.safetensors"):
            header = migrations.current_graph_header(header)
            flat, seen = unpack_graph(arrays, header)
            scaling = Scaling.from_state(header["scaling"], flat.schema.num_relations)
            start = Start(
                config, flat, scaling, RuleBase(flat.schema, flat.train, config.rules), seen
            )
            start.fingerprint = header.get("fingerprint")
            start.own_splits = tuple(
                s for s in ("valid", "test") if s in header.get("own_splits", ())
            )
            start.load_rule_state(arrays)
        self._origin = {"graph": crc, "settings": config.fixed()}
        self._needs_origin = "format" in header
        return start

    def read_config(self) -> Config:
        if not (self.path / "run.json").exists():
            raise InputError(f"{self.path} is not a run: it has no run.json.")
        with self.reading("run.json"):
            found = json.loads((self.path / "run.json").read_bytes())["format"]
        if found not in range(1, FORMAT + 1):
            raise InputError(
                f"{self.path} has format {found}, and this dglwa reads up to format {FORMAT}. "
                "Upgrade dglwa."
            )
        with self.reading("config.yaml"):
            values = read_yaml(self.path / "config.yaml")
            require(values.keys() >= {"model", "dim", "evaluation"}, "settings are missing")
            return Config.parse(migrations.current_settings(values, found))

    def write_json(self, name: str, values: Any) -> None:
        write_text(self.path / name, to_json(values, indent=1).decode() + "\n")

    def write(
        self, name: str, arrays: Arrays, header: dict[str, Any], group: Group = SINGLE_PROCESS
    ) -> None:
        """With several ranks, each first writes its rows of the entity tables to a file of its own.

        The main file then names those, so a crash in between leaves the earlier set in force.
        """
        shards = []
        if group.size > 1:
            own = {key: array for key, array in arrays.items() if key.endswith("entities")}
            tag = int(group.sum(np.array([checksum(own)], float))[0])
            shards = [f"{name}-{tag:x}-{rank}" for rank in range(group.size)]
            self._write_file(shards[group.rank], own, {})
            arrays = {key: array for key, array in arrays.items() if key not in own}
            group.barrier()
        if group.rank == 0:
            self._write_file(
                name, arrays, header | {"format": FORMAT, "shards": shards, "origin": self._origin}
            )
            for old in self.path.glob(f"{name}-*.safetensors"):
                if old.stem not in shards:
                    old.unlink()
        group.barrier()

    def read(self, name: str, group: Group = SINGLE_PROCESS) -> tuple[Arrays, dict[str, Any]]:
        """Entity tables come back as this rank's share, however many ranks wrote them."""
        arrays, header, _ = self._read_file(name)
        with self.reading(f"{name}.safetensors"):
            self._check_origin(header.pop("origin", None))
        for key in arrays:
            if key.endswith("entities") and group.size > 1:
                arrays[key] = arrays[key][group.rank :: group.size].copy()
        pieces: dict[str, list[tuple[np.ndarray, np.ndarray]]] = {}
        for rank, shard in enumerate(header["shards"]):
            for key, rows in self._read_file(Path(shard).name)[0].items():
                ids = rank + len(header["shards"]) * np.arange(len(rows))
                own = ids % group.size == group.rank
                pieces.setdefault(key, []).append((ids[own] // group.size, rows[own]))
        for key, parts in pieces.items():
            arrays[key] = np.empty(
                (sum(len(rows) for _, rows in parts), parts[0][1].shape[1]), np.float32
            )
            while parts:
                places, rows = parts.pop()
                arrays[key][places] = rows
        return arrays, header

    def _check_origin(self, origin: dict[str, Any] | None) -> None:
        if origin is None:
            require(not self._needs_origin, "it belongs to another run")
            return
        require(origin["graph"] == self._origin["graph"], "it belongs to another run")
        for key, value in self._origin["settings"].items():
            made_with = origin["settings"].get(key, value)
            require(made_with == value, f"it has {key} = {made_with}, and config.yaml has {value}")

    def _write_file(self, name: str, arrays: Arrays, header: dict[str, Any]) -> int:
        """Returns its checksum."""
        arrays = {key: np.require(array, requirements="C") for key, array in arrays.items()}
        text = json.dumps(header)
        crc = checksum(arrays, text)
        with replacing(self.path / f"{name}.safetensors") as temporary:
            temporary.touch()
            mode = temporary.stat().st_mode
            try:
                save_file(arrays, temporary, {"dglwa": f"{crc} {text}"})
            except SafetensorError as error:
                raise OSError(str(error)) from None
            temporary.chmod(mode)  # safetensors makes its files private
        return crc

    def _read_file(self, name: str) -> tuple[Arrays, dict[str, Any], int]:
        with (
            self.reading(f"{name}.safetensors"),
            safe_open(self.path / f"{name}.safetensors", "numpy") as file,
        ):
            crc, text = file.metadata()["dglwa"].split(" ", 1)
            arrays = {key: file.get_tensor(key) for key in file.keys()}  # noqa: SIM118
            if checksum(arrays, text) != int(crc):
                raise ValueError("its checksum is wrong")
            return arrays, json.loads(text), int(crc)

    @contextmanager
    def reading(self, name: str) -> Iterator[None]:
        """Within it, any sign of damage is reported as that file's."""
        try:
            yield
        except Unregistered:  # a plug-in that was not imported is no damage
            raise
        except (OSError, ValueError, LookupError, TypeError, SafetensorError) as error:
            raise InputError(
                f"The run {self.path} is damaged: {name} cannot be read ({error})."
            ) from None
