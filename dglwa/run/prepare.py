"""From data and the user's settings to all that stays fixed through training."""

from dataclasses import replace
from typing import Any

import dgl
import numpy as np

from dglwa.arrays import checksum
from dglwa.config.checks import check_combination
from dglwa.config.defaults import LEAST_DIM, with_defaults
from dglwa.config.memory import check_memory
from dglwa.config.settings import MAY_CHANGE, Config
from dglwa.data.load import read_flat, with_reverses
from dglwa.errors import InputError
from dglwa.evaluation.metrics import check_positive
from dglwa.graph.seen import SeenTriples
from dglwa.graph.triples import FlatGraph
from dglwa.prediction.sentences import check_encoder
from dglwa.progress import log
from dglwa.rules.rule_base import RuleBase
from dglwa.run.transfer import seen_by
from dglwa.run.weights import with_rule_weights
from dglwa.settings import merge
from dglwa.storage.folder import RunFolder
from dglwa.storage.start import Start
from dglwa.storage.state import RunState
from dglwa.training.group import Group
from dglwa.transforms.scaling import Scaling
from dglwa.transforms.splitting import split_graph

_INHERITED = {"model", "model_options", "dim", "reciprocal"}
_OF_THE_SPLIT = {"split", "seed", "valid", "test", "max_held_out", "relations"}


def prepare(source: Any, settings: dict[str, Any], group: Group) -> tuple[Start, RunState | None]:
    """Read, split and scale the data, and choose the defaults. Also gives any run to start from."""
    asked, earlier = _with_inherited(settings)
    if isinstance(source, dgl.DGLGraph):  # flattening a huge graph would itself take the memory
        dim = asked.dim if "dim" in asked.model_fields_set else LEAST_DIM
        least = asked.model_copy(update={"optimizer": "sgd", "negatives": 1, "dim": dim})
        check_memory(least, source.num_nodes(), 1, source.num_edges(), group)

    flat = read_flat(source, asked.data)
    as_read = fingerprint(flat)
    flat = with_reverses(flat, asked.data).with_non_links_apart()
    seen = seen_by(earlier.start) if earlier else SeenTriples()
    given = {name: len(part) for name, part in flat.splits.items()}
    flat = split_graph(flat, **asked.data.model_dump(include=_OF_THE_SPLIT), seen=seen or None)
    for note in flat.notes:
        log.info(note)
    scaling = Scaling.fit(flat.train, flat.schema.num_relations, asked.data.scaling)
    config = _checked(with_defaults(asked, flat, scaling(flat.train)), flat, group)

    # A fault in what is needed later must not wait for the end of training.
    for triples in filter(len, (flat.valid, flat.test)):
        check_positive(config.evaluation.g(scaling(triples).astype(float)))
    flat.schema.entity_ids(config.evaluation.candidates)
    if config.text:
        check_encoder(config.text, flat.schema)
    rule_base = RuleBase(flat.schema, flat.train, config.rules)
    if config.rules.file:
        rule_base.mine()
    own = tuple(name for name in ("valid", "test") if len(flat.splits[name]) > given[name])
    start = Start(config, flat, scaling, rule_base, seen, None, as_read, own)
    return with_rule_weights(start), earlier


def prepare_to_resume(
    folder: RunFolder, source: Any, settings: dict[str, Any], group: Group
) -> Start:
    """The stored start, once the data and the settings are seen to be the same."""
    start = folder.read_start()
    config = Config.parse(merge(start.config.model_dump(), settings))
    before, after = start.config.fixed(), config.fixed()
    for key in sorted(after):
        if after[key] != before.get(key):
            raise InputError(
                f"{folder.path} was started with {key} = {before.get(key)}, so it cannot resume "
                f"with {after[key]}. Only these may change: {', '.join(MAY_CHANGE)}."
            )
    config = _checked(config, start.flat, group)
    if source is not None and fingerprint(read_flat(source, config.data)) != start.fingerprint:
        raise InputError(
            f"{folder.path} was started on other data. To carry its vectors over, train to a new "
            f"--out with --set warm_start={folder.path}."
        )
    return replace(start, config=config)


def _with_inherited(settings: dict[str, Any]) -> tuple[Config, RunState | None]:
    """A warm start takes the shape of its vectors from the earlier run."""
    asked = Config.parse(settings)
    if not asked.warm_start:
        return asked, None
    earlier = RunState.read(asked.warm_start, "cpu")
    inherited = earlier.config.model_dump(include=_INHERITED)
    asked = Config.parse(merge(inherited, settings))
    if asked.model_dump(include=_INHERITED) != inherited or asked.encoder or earlier.config.encoder:
        raise InputError(
            f"warm_start needs no encoder, and the earlier run's settings {inherited}."
        )
    return asked, earlier


def _checked(config: Config, flat: FlatGraph, group: Group) -> Config:
    check_combination(config, group)
    schema = flat.schema
    return check_memory(config, schema.num_entities, schema.num_relations, len(flat.train), group)


def fingerprint(flat: FlatGraph) -> int:
    columns: dict[str, np.ndarray] = {}
    for name, part in flat.splits.items():
        rounded = *part.columns[:3], part.weight.astype(np.float32, copy=False)
        columns |= {f"{name}{i}": column for i, column in enumerate(rounded)}
    return checksum(columns)
