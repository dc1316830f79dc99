"""From data and the user's settings to all that stays fixed through training."""

from dataclasses import dataclass, replace
from typing import Any

import dgl
import numpy as np

from dglwa.arrays import checksum
from dglwa.config.checks import check_combination
from dglwa.config.defaults import with_defaults
from dglwa.config.memory import check_memory
from dglwa.config.settings import MAY_CHANGE, Config
from dglwa.data.load import read_flat, with_reverses
from dglwa.errors import InputError
from dglwa.evaluation.metrics import check_positive
from dglwa.graph.seen import SeenTriples
from dglwa.graph.triples import FlatGraph
from dglwa.progress import log
from dglwa.rules.index import JoinIndex
from dglwa.rules.mining import find_rules
from dglwa.run.restore import seen_by
from dglwa.run.run import load
from dglwa.settings import merge
from dglwa.storage.folder import RunFolder, Start
from dglwa.storage.state import Trained, training_weights
from dglwa.training.group import Group
from dglwa.transforms.rule_weights import RuleWeights
from dglwa.transforms.scaling import Scaling
from dglwa.transforms.splitting import split_graph

_INHERITED = ("model", "model_options", "dim", "reciprocal")


@dataclass
class Setup(Start):
    earlier: Trained | None = None  # the run to start from

    def training_graph(self) -> FlatGraph:
        weight = (
            self.arrays["train_weight"]
            if "train_weight" in self.arrays
            else self.scaling(self.flat.train)
        )
        return replace(self.flat, train=replace(self.flat.train, weight=weight))


def implied_by(data: Any) -> dict[str, Any]:
    """A graph that went through `RuleWeights` has them derived again, from the training split."""
    if (transform := RuleWeights.applied_to(data)) is None:
        return {}
    options = transform.options.model_dump(exclude_unset=True)
    return {
        "weights": "product" if transform.product else "rules",
        "rules": options,
        "data": {"weight_column": "given_weight"},
    }


def fingerprint(flat: FlatGraph) -> int:
    columns: dict[str, np.ndarray] = {}
    for name, part in flat.splits.items():
        rounded = *part.columns[:3], part.weight.astype(np.float32, copy=False)
        columns |= {f"{name}{i}": column for i, column in enumerate(rounded)}
    return checksum(columns)


def _checked(config: Config, flat: FlatGraph, group: Group) -> Config:
    check_combination(config, group)
    return check_memory(
        config, flat.schema.num_entities, flat.schema.num_relations, len(flat.train), group
    )


def prepare(data: Any, settings: dict[str, Any], group: Group) -> Setup:
    asked, earlier = Config.parse(settings), None
    if asked.warm_start:
        earlier = load(asked.warm_start, "cpu")
        inherited = earlier.config.model_dump(include=set(_INHERITED))
        asked = Config.parse(merge(inherited, settings))
        if (
            asked.model_dump(include=set(_INHERITED)) != inherited
            or asked.encoder
            or earlier.config.encoder
        ):
            raise InputError(
                f"warm_start needs no encoder, and the earlier run's settings {inherited}."
            )
    if isinstance(data, dgl.DGLGraph):  # flattening a huge graph would itself take the memory
        check_memory(
            asked.model_copy(update={"optimizer": "sgd", "negatives": 1}),
            data.num_nodes(),
            1,
            data.num_edges(),
            group,
        )
    flat, options = read_flat(data, asked.data), asked.data
    as_read = fingerprint(flat)
    seen = seen_by(earlier) if earlier else SeenTriples()
    flat = split_graph(
        with_reverses(flat, options).with_non_links_apart(),
        **options.model_dump(include={"seed", "valid", "test", "max_held_out", "relations"}),
        seen=seen or None,
    )
    scaling = Scaling.fit(flat.train, flat.schema.num_relations, options.scaling)
    for note in flat.notes:
        log.info(note)
    config, schema = with_defaults(asked, flat), flat.schema
    config = _checked(config, flat, group)
    for triples in (flat.valid, flat.test):  # a fault here must not wait for the end of training
        if len(triples):
            check_positive(config.evaluation.g(scaling(triples)))
    schema.entity_ids(config.evaluation.candidates)

    setup = Setup(config, flat, scaling, seen, {}, as_read, earlier)
    weight, rules = training_weights(flat, scaling, config)
    if rules is not None:
        setup.arrays = {"rules": rules.to_array(), "train_weight": weight}
    elif config.rules.file:
        setup.arrays = {"rules": find_rules(JoinIndex(schema, flat.train), config.rules).to_array()}
    config.check_weights(weight)
    return setup


def resume(folder: RunFolder, data: Any, settings: dict[str, Any], group: Group) -> Setup:
    start = folder.read_start()
    config = Config.parse(merge(start.config.model_dump(), settings))
    before, after = start.config.fixed(), config.fixed()
    for key in sorted(after):
        if after[key] != before.get(key):
            raise InputError(
                f"{folder.path} was started with {key} = {before.get(key)}, so it cannot resume "
                f"with {after[key]}. "
                f"Only these may change: {', '.join(MAY_CHANGE)}."
            )
    config = _checked(config, start.flat, group)
    if data is not None and fingerprint(read_flat(data, config.data)) != start.fingerprint:
        raise InputError(
            f"{folder.path} was started on other data. To carry its vectors over, train to a new "
            f"--out with --set warm_start={folder.path}."
        )
    return Setup(config, start.flat, start.scaling, start.seen, start.arrays, start.fingerprint)


def weight_notices(setup: Setup) -> list[str]:
    """How the run uses the weights."""
    config, weight = setup.config, setup.flat.train.weight
    scaled = setup.scaling.describe(setup.flat.schema.relations)
    source = {
        "given": scaled if weight.min() < weight.max() else "The graph's weights are all equal.",
        "rules": f"Training weights come from the graph's rules, by {config.rules.measure}.",
        "product": (
            f"{scaled} They are multiplied by rule-supported weights ({config.rules.measure})."
        ),
    }
    notices = [f"{source[config.weights]} {config.describe_weighting()}"]
    if setup.flat.features is not None and not config.encoder:
        notices.append('ndata["feat"] is used only by an encoder, and this run has none.')
    if not len(setup.flat.valid):
        notices.append(
            "With no validation triples there is no early stopping, blend, reranker or calibration."
        )
    return notices
