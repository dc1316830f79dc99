"""From data and the user's settings to all that stays fixed through training."""

from dataclasses import dataclass, replace
from typing import Any

import dgl

from dglwa.data.load import load_flat
from dglwa.data.scaling import Scaling
from dglwa.data.split import mirrored, split_graph
from dglwa.errors import InputError
from dglwa.evaluation.metrics import check_positive
from dglwa.graph.triples import FlatGraph
from dglwa.progress import log
from dglwa.rules.index import JoinIndex
from dglwa.rules.mining import find_rules
from dglwa.rules.weights import RuleWeights
from dglwa.run.checks import check_combination
from dglwa.run.config import Config
from dglwa.run.defaults import with_defaults
from dglwa.run.folder import Arrays, RunFolder, checksum
from dglwa.run.memory import check_memory
from dglwa.run.restore import trained_on
from dglwa.run.run import load
from dglwa.run.trained import Trained, rules_as_array, training_weights
from dglwa.settings import dotted, merge
from dglwa.training.team import Team

_MAY_CHANGE = (
    "epochs",
    "patience",
    "device",
    "checkpoint_seconds",
    "blend",
    "rerank",
    "calibrate",
    "estimate_weights",
)
_INHERITED = ("model", "model_options", "dim", "reciprocal")


@dataclass
class Setup:
    config: Config
    flat: FlatGraph
    scaling: Scaling
    arrays: Arrays  # `rules`, and `train_weight` if it comes from them
    facts: dict[str, Any]  # `fingerprint`, of the data as it was read
    earlier: Trained | None = None  # the run to start from

    def training_graph(self) -> FlatGraph:
        weight = (
            self.arrays["train_weight"]
            if "train_weight" in self.arrays
            else self.scaling(self.flat.train.weight)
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
    return checksum(
        {f"{name}{i}": c for name, part in flat.splits.items() for i, c in enumerate(part.columns)}
    )


def _check(config: Config, flat: FlatGraph, team: Team) -> None:
    check_combination(config, team)
    check_memory(config, flat.schema.num_entities, flat.schema.num_relations, len(flat.train), team)


def prepare(data: Any, settings: dict[str, Any], team: Team) -> Setup:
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
            team,
        )
    whole = load_flat(data, asked.data)
    flat = split_graph(
        whole, asked.data, asked.seed, trained_on(earlier, whole.schema) if earlier else None
    )
    flat = mirrored(flat, asked.data)
    facts, scaling = (
        {"fingerprint": fingerprint(whole)},
        Scaling.fit(flat.train.weight, asked.data.scaling),
    )
    del whole
    for note in flat.notes:
        log.info(note)
    config, schema = with_defaults(asked, flat), flat.schema
    _check(config, flat, team)
    for triples in (flat.valid, flat.test):  # a fault here must not wait for the end of training
        if len(triples):
            check_positive(config.evaluation.g(scaling.bounded(triples.weight)))
    schema.entity_ids(config.evaluation.candidates)

    setup = Setup(config, flat, scaling, {}, facts, earlier)
    weight, rules = training_weights(flat, scaling, config)
    if rules is not None:
        setup.arrays = {"rules": rules_as_array(rules), "train_weight": weight}
    elif config.rules.file:
        setup.arrays = {
            "rules": rules_as_array(find_rules(JoinIndex(schema, flat.train), config.rules))
        }
    config.check_weights(weight)
    return setup


def resume(folder: RunFolder, data: Any, settings: dict[str, Any], team: Team) -> Setup:
    stored, flat, scaling, arrays, facts = folder.read_start()
    config = Config.parse(merge(stored.model_dump(), settings))
    before, after = dotted(stored.model_dump()), dotted(config.model_dump())
    for key in sorted(after):
        if after[key] != before.get(key) and key not in _MAY_CHANGE:
            raise InputError(
                f"{folder.path} was started with {key} = {before.get(key)}, so it cannot resume "
                f"with {after[key]}. "
                f"Only these may change: {', '.join(_MAY_CHANGE)}."
            )
    _check(config, flat, team)
    if data is not None and fingerprint(load_flat(data, config.data)) != facts["fingerprint"]:
        raise InputError(
            f"{folder.path} was started on other data. To carry its vectors over, train to a new "
            f"--out with --set warm_start={folder.path}."
        )
    return Setup(config, flat, scaling, arrays, facts)


def weight_notices(setup: Setup) -> list[str]:
    """How the run uses the weights."""
    config, weighted = setup.config, setup.scaling.low < setup.scaling.high
    source = {
        "given": str(setup.scaling) if weighted else "The graph's weights are all equal.",
        "rules": f"Training weights come from the graph's rules, by {config.rules.measure}.",
        "product": (
            f"{setup.scaling} They are multiplied by rule-supported weights "
            f"({config.rules.measure})."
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
