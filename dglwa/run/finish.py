"""After training: evaluates, gathers the ranks' parts, and saves the run."""

from typing import Any

import numpy as np
import torch

from dglwa.config.memory import memory_limit
from dglwa.nn.link_model import Model
from dglwa.progress import log
from dglwa.run.extras import fit_extras
from dglwa.run.prepare import Setup
from dglwa.run.run import Run
from dglwa.storage.checkpoint import as_arrays
from dglwa.storage.folder import RunFolder
from dglwa.storage.state import evaluated, link_task
from dglwa.training.sharded_ranking import ranks_of
from dglwa.training.trainer import Trainer


def conclude(
    setup: Setup, trainer: Trainer, facts: dict[str, Any], folder: RunFolder | None
) -> Run | None:
    """Evaluate and save. Of several ranks only the first gets the run, and only if it fits."""
    config, group, ranked = setup.config, trainer.group, {}
    arrays = setup.arrays | as_arrays(trainer.parameters())
    for split in ("valid", "test"):
        if len(triples := evaluated(setup.flat, config, split)):
            task = link_task(setup.flat, setup.scaling, triples, config.evaluation)
            ranked[split] = task, ranks_of(trainer, task)
            facts["metrics"][split] = task.report(ranked[split][1])
    if "test" in ranked:
        arrays["ranks"] = ranked["test"][1].filtered.astype(np.float32)
    model = trainer.model()
    if folder and group.size > 1:
        folder.write("model", arrays, facts, group)
        if group.rank > 0:
            return None
        if 4 * group.size * arrays["entities"].nbytes > memory_limit():
            log.warning(
                "The entity table is too large for one machine, so the run has no blend, reranker, "
                "probabilities or weights."
            )
            folder.write_json("metrics.json", facts["metrics"])
            return None
        arrays = folder.read("model")[0]
        model = Model(
            model.schema, model.scorer, torch.from_numpy(arrays["entities"]).to(trainer.device)
        )
    if config.encoder:
        arrays["encoded"] = model.entities.cpu().numpy()
    run = Run(config, setup.flat, setup.scaling, model, arrays, facts, setup.seen)
    fit_extras(run, ranked)
    if folder:
        run.write_results(folder)
    return run
