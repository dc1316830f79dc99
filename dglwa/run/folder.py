"""The run folder. Every file is replaced whole or not at all, and none holds code."""

import json
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from filelock import FileLock, Timeout
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save_file

import dglwa
from dglwa.data.scaling import Scaling
from dglwa.errors import InputError
from dglwa.files import replacing, write_text
from dglwa.graph.schema import Schema
from dglwa.graph.triples import SPLITS, FlatGraph, Triples
from dglwa.run.config import Config
from dglwa.settings import read_yaml
from dglwa.training.team import ALONE, Team

FORMAT = 3
_COLUMNS = ("head", "relation", "tail", "weight")

Arrays = dict[str, np.ndarray]


@cache
def _versions() -> dict[str, str]:
    libraries = {name: version(name) for name in ("dgl", "torch", "numba", "numpy")}
    return {"dglwa": dglwa.__version__} | libraries


def under(prefix: str, values: dict[str, Any]) -> dict[str, Any]:
    return {f"{prefix}.{name}": value for name, value in values.items()}


def inside(prefix: str, values: dict[str, Any]) -> dict[str, Any]:
    return {
        name.removeprefix(f"{prefix}."): v
        for name, v in values.items()
        if name.startswith(f"{prefix}.")
    }


def checksum(arrays: Arrays, text: str = "") -> int:
    crc = zlib.crc32(text.encode())
    for name, array in sorted(arrays.items()):
        crc = zlib.crc32(
            np.ascontiguousarray(array).data if array.size else b"",
            zlib.crc32(f"{name}{array.shape}{array.dtype}".encode(), crc),
        )
    return crc


class RunFolder:
    def __init__(self, path: str | Path) -> None:
        self.path = Path(path).expanduser()

    def has(self, name: str) -> bool:
        return (self.path / f"{name}.safetensors").exists()

    def _is_run(self) -> bool:
        """Other tools write a `run.json` too, and their folders must not be written over."""
        marker = self.path / "run.json"
        return self.has("graph") or (marker.is_file() and b'"dglwa"' in marker.read_bytes())

    @contextmanager
    def claimed(self, resume: bool) -> Iterator[None]:
        """Hold the folder for writing, unless that could cost the user something."""
        created = not self.path.exists()
        occupied = self.path.is_file() or any(self.path.glob("[!.]*"))
        if occupied and not self._is_run():
            raise InputError(f"{self.path} exists and is not a run. Choose another --out.")
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            lock = FileLock(self.path / ".lock").acquire(timeout=0)
        except Timeout:
            raise InputError(f"Another process is writing to {self.path}.") from None
        except OSError as error:
            raise InputError(f"{self.path} cannot be written: {error.strerror}.") from None
        with lock:
            if not resume and (self.has("checkpoint") or self.has("model")):
                raise InputError(
                    f"{self.path} already holds a run. Continue it with --resume, or choose "
                    "another --out."
                )
            if self.has("model") and not self.has("checkpoint"):
                raise InputError(
                    f"{self.path} has no checkpoint to resume. Start a new run with --set "
                    f"warm_start={self.path}."
                )
            for leftover in self.path.glob(".partial-*"):
                leftover.unlink()
            try:
                yield
            finally:
                if (
                    created and not (self.path / "run.json").exists()
                ):  # it was refused: leave no trace
                    (self.path / ".lock").unlink(missing_ok=True)
                    with suppress(OSError):
                        self.path.rmdir()

    def write_start(
        self,
        config: Config,
        graph: FlatGraph,
        scaling: Scaling,
        arrays: Arrays,
        facts: dict[str, Any],
    ) -> None:
        """What stays fixed through training. `arrays` and `facts` are kept with the graph."""
        self.write_json(
            "run.json", {"format": FORMAT, "versions": _versions(), "scaling": asdict(scaling)}
        )
        self.write_config(config)
        schema, labels = graph.schema, graph.schema.entities.cast(pa.large_string())
        bounds = np.frombuffer(labels.buffers()[1], np.int64)[labels.offset :][: len(labels) + 1]
        arrays = arrays | {
            "labels.bounds": bounds,
            "labels.text": np.frombuffer(labels.buffers()[2], np.uint8)[: bounds[-1]],
        }
        for name, triples in (graph.splits | {"repeats": graph.repeats or graph.train[:0]}).items():
            arrays |= under(name, dict(zip(_COLUMNS, triples.columns, strict=True)))
        if graph.features is not None:
            arrays["features"] = graph.features
        types = {name: getattr(schema, name) for name in ("node_types", "offsets", "edge_types")}
        self.write(
            "graph", arrays, facts | types | {"notes": graph.notes, "scaling": asdict(scaling)}
        )

    def read_start(self) -> tuple[Config, FlatGraph, Scaling, Arrays, dict[str, Any]]:
        if not (self.path / "run.json").exists():
            raise InputError(f"{self.path} is not a run: it has no run.json.")
        with self._reading("run.json"):
            found = json.loads((self.path / "run.json").read_bytes())["format"]
        if found not in range(1, FORMAT + 1):
            raise InputError(
                f"{self.path} has format {found}, and this dglwa reads up to format {FORMAT}. "
                "Upgrade dglwa."
            )
        with self._reading("config.yaml"):
            values = read_yaml(self.path / "config.yaml")
            if not values.keys() >= {"model", "dim", "evaluation"}:
                raise ValueError("settings are missing")
            if found == 1 and values["rules"]["max_steps"] == 5e10:  # how it wrote "not set"
                values["rules"]["max_steps"] = None
            config = Config.parse(values)
        arrays, facts = self.read("graph")
        with self._reading("graph.safetensors"):
            bounds, text = arrays.pop("labels.bounds"), arrays.pop("labels.text")
            labels = pa.LargeStringArray.from_buffers(
                len(bounds) - 1, pa.py_buffer(bounds), pa.py_buffer(text)
            )
            labels.validate(full=True)
            schema = Schema(
                labels.cast(pa.string()),
                facts["node_types"],
                facts["offsets"],
                list(map(tuple, facts["edge_types"])),
            )
            train, valid, test, repeats = (
                Triples.of(*(arrays.pop(f"{name}.{c}") for c in _COLUMNS))
                for name in (*SPLITS, "repeats")
            )
            graph = FlatGraph(
                schema,
                train,
                valid,
                test,
                True,
                tuple(facts["notes"]),
                arrays.pop("features", None),
                repeats or None,
            )
        return config, graph, Scaling(**facts["scaling"]), arrays, facts

    def write_config(self, config: Config) -> None:
        write_text(self.path / "config.yaml", config.to_yaml())

    def write_json(self, name: str, values: Any) -> None:
        write_text(self.path / name, json.dumps(values, indent=1, ensure_ascii=False) + "\n")

    def write(self, name: str, arrays: Arrays, facts: dict[str, Any], team: Team = ALONE) -> None:
        """With several ranks, each first writes its rows of the entity tables to a file of its own.

        The main file then names those, so a crash in between leaves the earlier set in force.
        """
        shards = []
        if team.size > 1:
            own = {key: array for key, array in arrays.items() if key.endswith("entities")}
            tag = int(team.add(np.array([checksum(own)], float))[0])
            shards = [f"{name}-{tag:x}-{rank}" for rank in range(team.size)]
            self._write_file(shards[team.rank], own, {})
            arrays = {key: array for key, array in arrays.items() if key not in own}
            team.any(False)
        if team.rank == 0:
            self._write_file(name, arrays, facts | {"shards": shards})
            for old in self.path.glob(f"{name}-*.safetensors"):
                if old.stem not in shards:
                    old.unlink()
        team.any(False)

    def read(self, name: str, team: Team = ALONE) -> tuple[Arrays, dict[str, Any]]:
        """Entity tables come back as this rank's share, however many ranks wrote them."""
        arrays, facts = self._read_file(name)
        for key in arrays:
            if key.endswith("entities") and team.size > 1:
                arrays[key] = arrays[key][team.rank :: team.size].copy()
        pieces: dict[str, list[tuple[np.ndarray, np.ndarray]]] = {}
        for rank, shard in enumerate(facts["shards"]):
            for key, rows in self._read_file(Path(shard).name)[0].items():
                ids = rank + len(facts["shards"]) * np.arange(len(rows))
                own = ids % team.size == team.rank
                pieces.setdefault(key, []).append((ids[own] // team.size, rows[own]))
        for key, parts in pieces.items():
            arrays[key] = np.empty(
                (sum(len(rows) for _, rows in parts), parts[0][1].shape[1]), np.float32
            )
            while parts:
                places, rows = parts.pop()
                arrays[key][places] = rows
        return arrays, facts

    def _write_file(self, name: str, arrays: Arrays, facts: dict[str, Any]) -> None:
        arrays, text = (
            {key: np.require(array, requirements="C") for key, array in arrays.items()},
            json.dumps(facts),
        )
        with replacing(self.path / f"{name}.safetensors") as temporary:
            temporary.touch()
            mode = temporary.stat().st_mode
            try:
                save_file(arrays, temporary, {"dglwa": f"{checksum(arrays, text)} {text}"})
            except SafetensorError as error:
                raise OSError(str(error)) from None
            temporary.chmod(mode)  # safetensors makes its files private

    def _read_file(self, name: str) -> tuple[Arrays, dict[str, Any]]:
        with (
            self._reading(f"{name}.safetensors"),
            safe_open(self.path / f"{name}.safetensors", "numpy") as file,
        ):
            crc, text = file.metadata()["dglwa"].split(" ", 1)
            arrays = {key: file.get_tensor(key) for key in file.keys()}  # noqa: SIM118
            if checksum(arrays, text) != int(crc):
                raise ValueError("its checksum is wrong")
            return arrays, json.loads(text)

    @contextmanager
    def _reading(self, name: str) -> Iterator[None]:
        try:
            yield
        except (OSError, ValueError, KeyError, TypeError, SafetensorError) as error:
            raise InputError(
                f"The run {self.path} is damaged: {name} cannot be read ({error})."
            ) from None
