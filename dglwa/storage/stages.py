"""Keeps the result of each stage that follows training, so that a resumed run does none twice."""

import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import torch

from dglwa.arrays import Arrays, require
from dglwa.errors import InputError
from dglwa.files import FileHeld
from dglwa.progress import log
from dglwa.storage.checkpoint import as_arrays
from dglwa.storage.folder import RunFolder
from dglwa.training.group import SINGLE_PROCESS, Group
from dglwa.training.paths import PathTrainer

Result = tuple[Arrays, dict[str, Any]]


@dataclass(frozen=True)
class Stages:
    """`basis` stands for all that the results follow from. One that had another is ignored."""

    folder: RunFolder | None
    basis: str
    seconds: float  # the least time between checkpoints
    group: Group = SINGLE_PROCESS

    def once(
        self, name: str, work: Callable[[], Result], restore: Callable[..., None] | None = None
    ) -> Result:
        """The result that was kept; or else that of `work`, which is kept if it took a while.

        `restore` is given a kept result, to leave things as `work` would have.
        """
        if (kept := self._kept(name)) is not None:
            log.info("Resuming after the stage of the %s.", name.replace("_", " "))
            if restore:
                restore(*kept)
            return kept
        began, result = time.monotonic(), work()
        if time.monotonic() - began >= min(1, self.seconds):
            self._keep(name, result)
        return result

    def steps_of(self, trainer: PathTrainer) -> Iterator[int]:
        """`trainer.run`, from its last checkpoint and with more on the way."""
        if self.folder and (kept := self._kept("steps")):
            with self.folder.reading("stage.steps.safetensors"):
                for name, tensor in trainer.tensors().items():
                    require(kept[0][name].shape == tensor.shape, f"{name} does not fit")
                    tensor.copy_(torch.from_numpy(kept[0][name]))
                trainer.losses = list(kept[1]["losses"])
            log.info("Resuming the path network after %s steps.", f"{len(trainer.losses):,}")
        saved = time.monotonic()
        for done in trainer.run():
            yield done
            if time.monotonic() - saved >= self.seconds:
                self._keep("steps", (as_arrays(trainer.tensors()), {"losses": trainer.losses}))
                saved = time.monotonic()

    def clear(self) -> None:
        for file in self.folder.path.glob("stage.*.safetensors") if self.folder else ():
            file.unlink()

    def _kept(self, name: str) -> Result | None:
        found = None
        if self.folder and self.folder.has(f"stage.{name}"):
            with suppress(InputError):  # one that is damaged, or another run's, is just done again
                arrays, header = self.folder.read(f"stage.{name}")
                found = (arrays, header["result"]) if header["basis"] == self.basis else None
        # No rank may go on to write the file before all have looked for it.
        return None if self.group.any(found is None)[0] else found

    def _keep(self, name: str, result: Result) -> None:
        if self.folder and self.group.rank == 0:
            try:
                self.folder.write(
                    f"stage.{name}", result[0], {"basis": self.basis, "result": result[1]}
                )
            except FileHeld as error:
                log.warning("This checkpoint is skipped. %s", error)
