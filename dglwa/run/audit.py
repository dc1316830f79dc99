"""Audits a run's graph: joins the search for unsupported facts and for surprising weights."""

from dataclasses import dataclass
from typing import Literal

import pyarrow as pa

from dglwa.config.defaults import with_defaults
from dglwa.config.settings import Config
from dglwa.graph.triples import FlatGraph
from dglwa.lazy import cached_property
from dglwa.nn.link_model import LinkModel
from dglwa.prediction.audit.doubt import Doubts, find_doubts
from dglwa.prediction.audit.facts import Facts
from dglwa.prediction.audit.findings import least_supported, most_surprising
from dglwa.prediction.context import Context
from dglwa.progress import log
from dglwa.settings import Settings, setting
from dglwa.storage.state import RunState
from dglwa.training.loop import State, train
from dglwa.training.trainer import Trainer


class AuditOptions(Settings):
    top: int = setting(100, "How many facts.", ge=1)
    by: Literal["support", "weight"] = setting("support", "What makes a fact doubtful.")


@dataclass
class Audit:
    """Of the facts of every split."""

    run: RunState

    @cached_property
    def context(self) -> Context:
        flat = self.run.flat
        whole = FlatGraph.whole(flat.schema, flat.everything().merged(flat.schema)[0])
        return self.run.fitted.context.moved(whole, self.run.served_model)

    @cached_property
    def facts(self) -> Facts:
        return Facts.of(self.context.flat.schema, self.context.flat.train)

    @cached_property
    def doubts(self) -> Doubts:
        doubts = find_doubts(self.context, self.facts, self._embed)
        found = ", ".join(f"{x:.2f} by {name}" for name, x in doubts.check.items())
        log.info("As a check, false facts were added to a copy. Average precision: %s.", found)
        if unknown := len(self.facts.first) - len(doubts.triples):
            log.info("%s facts are not judged: too little else is known of an end.", f"{unknown:,}")
        return doubts

    def _embed(self, graph: FlatGraph) -> LinkModel:
        """A small one, briefly trained, has little room to memorise what does not fit."""
        asked = self.run.config.model_dump(include={"seed", "fused"})
        asked |= {"effort": "quick", "dim": min(64, self.run.config.dim), "device": "cpu"}
        trainer = Trainer(graph, with_defaults(Config.parse(asked), graph, graph.train.weight))
        train(trainer, State())
        return trainer.model()

    def table(self, options: AuditOptions) -> pa.Table:
        if options.by == "support":
            return least_supported(self.context, self.facts, self.doubts, options.top)
        self.run.fitted.require_weights()
        return most_surprising(self.context, self.facts, options.top)
