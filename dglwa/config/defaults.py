"""Fills in the settings that the user left out, to suit the scorer, the loss and the graph."""

import math
from typing import Any

import numpy as np
import torch

from dglwa.config.settings import Config
from dglwa.graph.leakage import leaks
from dglwa.graph.triples import FlatGraph
from dglwa.lazy import cached_property
from dglwa.nn.losses.base import LOSSES, Loss
from dglwa.nn.scorers.base import SCORERS, Scorer
from dglwa.nn.scorers.comparators import L1, L2, Dot, Modulus, SquaredL2
from dglwa.nn.weighting.base import SCHEME_SETTINGS, WEIGHTINGS
from dglwa.prediction.options import ALL_SOURCES, QUICK_SOURCES
from dglwa.registry import is_built_in
from dglwa.sampling.subgraphs import is_dense
from dglwa.settings import merge

_SMALL = 30_000  # triples
_HUGE = 20_000_000  # triples, above which the default leaves out what takes most memory
_COSTLY_SOURCES = ("resource_allocation", "l3", "similar_anchors", "similar_answers", "ease")
_MOST_NUMBERS, LEAST_DIM = 160_000_000, 32  # the former is of entities times dimension
_OWN_NEGATIVES = 32
# For each triple, and at most. The highest counts.
_PATH_QUERIES = ((12, 9000), (1.6, 30_000), (0.8, 75_000), (0.34, 200_000))
_MOST_BASES = 4000  # over all relations, since each step updates them all
# By a run with many negatives, within the limits on epochs.
_TRIPLES_SEEN = {"quick": 1_200_000, "default": 2_100_000, "best": 3_000_000}


def sample_scorer(config: Config) -> Scorer:
    """A small instance, to learn what kind of scorer the settings name."""
    with torch.random.fork_rng([]):
        return SCORERS.build(config.model, 1, min(config.dim, 512), **config.model_options)


def with_defaults(asked: Config, graph: FlatGraph, weights: np.ndarray) -> Config:
    """`weights` are those of the training triples, scaled."""
    chooser = _Chooser(asked, graph, weights)
    chooser.default(blend=asked.has_embedding)
    chooser.memory()
    chooser.effort()
    if not asked.has_embedding:
        chooser.paths_alone()
        chooser.weighting()
        return chooser.config
    chooser.objective()
    chooser.weighting()
    chooser.negatives()
    chooser.start_and_penalty()
    chooser.steps()
    chooser.schedule()
    return chooser.config


def describe_savings(config: Config, graph: FlatGraph) -> list[str]:
    """A notice of what the run does without, if its graph is large enough for that to be why."""
    saved = [x for x in _usual_sources(config) if x in _COSTLY_SOURCES and x not in config.sources]
    saved += ["estimate_weights"] * (not config.estimate_weights)
    notices = []
    if saved and len(graph.train) > _HUGE:
        notices.append(
            f"To save memory above {_HUGE:,} triples, this run leaves out: {', '.join(saved)}. "
            "The settings sources and estimate_weights bring them back."
        )
    if config.has_embedding and config.dim == _widest(graph) < _usual_dim(config):
        notices.append(f"To save memory on so many entities, the dimension is {config.dim}.")
    return notices


def _usual_sources(config: Config) -> list[str]:
    return QUICK_SOURCES if config.effort == "quick" else ALL_SOURCES


def _usual_dim(config: Config) -> int:
    own = SCORERS[config.model].defaults if config.has_embedding else {}
    return int(own.get("dim", Config.model_fields["dim"].default)) << (config.effort == "best")


def _widest(graph: FlatGraph) -> int:
    """The largest power of 2 that keeps the entity table within its room."""
    return max(LEAST_DIM, 1 << (_MOST_NUMBERS // graph.schema.num_entities).bit_length() >> 1)


class _Chooser:
    """Each choice sees those before it, and never overrides one, or the user's.

    It depends on the values of settings, not on who chose them, so naming one changes nothing.
    """

    def __init__(self, asked: Config, graph: FlatGraph, weights: np.ndarray) -> None:
        self.config, self.graph, self.size = asked, graph, len(graph.train)
        self.weights = weights

    @cached_property
    def scorer(self) -> Scorer:
        return sample_scorer(self.config)

    @property
    def is_dot(self) -> bool:
        return isinstance(self.scorer.comparator, Dot)

    def default(self, **choices: Any) -> None:
        self.config = Config.parse(merge(choices, self.config.model_dump(exclude_unset=True)))

    @property
    def loss(self) -> type[Loss]:
        return LOSSES[self.config.loss]

    @property
    def many(self) -> bool:
        """Whether to train on many negatives, or else as the papers with a margin loss did."""
        config = self.config
        negatives = config.model_dump(exclude_unset=True).get("negatives", "all")
        is_few = negatives != "all" and negatives < _OWN_NEGATIVES
        as_papers = is_few or config.pairing == "all" or config.sigmoid
        return config.loss in ("softmax", "adversarial") or not as_papers

    def memory(self) -> None:
        if self.size > _HUGE:
            self.default(estimate_weights=False)
        if self.size > _HUGE and self.config.combined:
            usual = _usual_sources(self.config)
            self.default(sources=[x for x in usual if x not in _COSTLY_SOURCES])
        if (widest := _widest(self.graph)) < _usual_dim(self.config):
            self.default(dim=widest)

    def effort(self) -> None:
        """The path network's budget grows with the graph, as the embedding's does."""
        config, size = self.config, self.size
        queries = max(min(share * size, most) for share, most in _PATH_QUERIES)
        paths = {"layers": 4} if is_dense(self.graph) else {}
        if paths and size > _SMALL:
            paths = {"nodes": 400, "common": 80, "edges": 10_000}
            paths["layers"] = 3 if size > 15 * self.graph.schema.num_entities else 4
        elif size > _SMALL:  # only where links are few do long paths say more
            is_sparse = size < 4 * self.graph.schema.num_entities
            paths = {"nodes": 500, "common": 30} if is_sparse else {"layers": 4, "common": 30}
        if config.effort == "quick":
            self.default(sources=_usual_sources(config))
            queries /= 4
        elif config.effort == "best":
            self.default(dim=_usual_dim(config))
            queries = max(queries, min(3 * size, 60_000), min(2.5 * size, 250_000))  # more overfits
            paths |= {"nodes": 900, "common": 100, "edges": 16_000}
            paths["layers"] = max(4, paths.get("layers", 6))
        paths["bases"] = int(np.clip(_MOST_BASES // self.graph.schema.num_relations, 1, 8))
        if not config.has_embedding and "epochs" in config.model_fields_set:
            queries = 2 * size * config.epochs
        self.default(paths=paths | {"queries": math.ceil(queries)})

    def paths_alone(self) -> None:
        epochs = math.ceil(self.config.paths.queries / (2 * self.size))
        self.default(learning_rate=5e-3, optimizer="adam", epochs=epochs)

    def objective(self) -> None:
        if self.config.walk_length:  # skip-gram with negative sampling
            self.default(model="skipgram", loss="softplus", weighting="none")
            self.default(negatives=64, filtered=False, nearby=0)
        stated = Config.parse(self.scorer.defaults | self.config.model_dump(exclude_unset=True))
        if "loss" in self.scorer.defaults:
            self.default(loss=stated.loss)
        if stated.pairing == "all" or stated.sigmoid:
            self.default(loss="margin")
        if stated.rule_loss != "none":
            self.default(loss="logistic")
        self.default(**self.scorer.defaults | self.loss.defaults)
        if self.many and not self.is_dot:
            self.default(**self.loss.distance_defaults)
            if self.config.loss != "softmax":  # distances grow with the root of the dimension
                self.default(margin=round(0.25 * math.sqrt(self.config.dim), 1))
                if not is_built_in(type(self.scorer)):  # it may start on a long plateau
                    self.default(patience=12)
        elif self.config.loss == "margin" and isinstance(self.scorer.comparator, L1 | Modulus):
            self.default(margin=round(0.45 * math.sqrt(self.config.dim), 1))  # on unit vectors

    def weighting(self) -> None:
        if self.weights.min() == self.weights.max() and self.config.weights == "given":
            self.default(weighting="none")
        scheme = WEIGHTINGS[self.config.weighting]
        self.default(**scheme.defaults)
        if self.config.weighting == "sample" and self.config.activation == "static":
            self.default(base=1.5)
        if self.config.weighting == "focuse" and self.config.beta_epochs:
            self.default(beta=0)  # only at the end, when a positive of weight 1 has been learned
        own = scheme.parameter_defaults()
        self.default(**{name: own[name] for name in SCHEME_SETTINGS if own.get(name) is not None})

    def negatives(self) -> None:
        can_share = self.config.sampler == "uniform" and self.config.pairing == "own"
        self.default(
            shared=self.config.negatives == "all" or (self.many and self.is_dot and can_share),
            reciprocal=self.many,
        )
        if self.config.shared:
            # On a small graph, filtering leaves the held-out answers as the only hard negatives.
            self.default(
                negatives=1024 if self.config.effort == "best" else 512,
                filtered=self.size > _SMALL,
                popular=0.25 * (self.config.loss == "softmax"),
            )
            # A narrow model cannot tell an anchor from its neighbours, and stalls trying.
            if self.many and self.config.negatives != "all":
                self.default(nearby=3 * (self.config.dim >= 32))
        self.default(negatives=_OWN_NEGATIVES if self.many else 1)

    def start_and_penalty(self) -> None:
        strength = 0.01
        if self.config.encoder:
            self.default(init_scale=0.1)
        elif self.many and self.is_dot:
            self.default(init_scale=1e-3, penalty="n3")
            strength = self.n3_strength() * self.loss.penalty_scale
            if self.config.loss != "softmax":
                strength *= self.scorer.penalty_scale
        elif self.many:
            self.default(init_scale=0.01)
        elif not self.scorer.is_complex:
            self.default(constraint="unit")
        if self.config.weighting == "sample":  # the loss grows by the mean of g, so this does too
            strength *= float(self.config.g(self.weights).mean())
        if self.config.penalty != "none":
            self.default(penalty_weight=float(f"{strength:.2g}"))
        if self.config.penalty in ("n3", "l2", "norm"):
            self.default(relation_penalty=self.config.penalty)
        if self.config.relation_penalty != "none":
            has_penalty = self.config.penalty != "none"
            self.default(
                relation_penalty_weight=self.config.penalty_weight if has_penalty else 0.01
            )

    @cached_property
    def unechoed(self) -> float:
        """The share of triples whose pair is not linked the other way too. Those overfit sooner."""
        return float(1 - leaks(self.graph, self.graph.train.sample(5000, 0))[1].mean())

    @property
    def is_large_softmax(self) -> bool:
        """Its few epochs can take longer steps, under a stronger penalty."""
        is_plain = self.is_dot and self.config.loss == "softmax" and not self.config.encoder
        return is_plain and self.size > _SMALL

    def n3_strength(self) -> float:
        """Small graphs need more, and so do those whose triples do not echo each other."""
        for_size = np.clip(0.03 * (10_000 / self.size) ** 0.55, 0.0068, 0.03)
        slope = 0.06 if self.is_large_softmax else 0.02
        return max(for_size, min(0.005 + slope * self.unechoed, 0.05))

    @property
    def examples(self) -> int:
        return self.size * (2 if self.config.shared else 1)

    def steps(self) -> None:
        encoder = self.config.encoder
        if encoder and not self.config.fanout:  # a step encodes the whole graph, so take few
            self.default(batch_size=int(np.clip(self.examples // 32, 256, 8192)))
        most = 2048 if self.config.shared and self.size > _SMALL else 1024
        # UKGE's line needs many steps to move from 0 to where distances lie.
        steps = 64 if self.many and self.loss.fits_weights and not self.is_dot else 8
        self.default(batch_size=int(np.clip(self.examples // steps, 32, most)))
        smooth = isinstance(self.scorer.comparator, Dot | L2 | SquaredL2)
        self.default(optimizer="adagrad" if self.many and smooth and not encoder else "adam")
        is_steep = self.many and self.config.loss != "softplus"
        rates = {
            "adagrad": round(0.08 + 0.1 * self.unechoed, 2) if self.is_large_softmax else 0.08,
            "adam": 0.01 if encoder else 0.002 if is_steep else 0.005,
            "rmsprop": 0.003 if encoder else 0.001,
            "sgd": 0.5 if encoder else 0.01 * self.config.batch_size,
        }
        self.default(learning_rate=rates[self.config.optimizer])
        self.default(bfloat16=self.is_large_softmax and self.config.shared)

    def schedule(self) -> None:
        """Validation gets about a seventh of the time. Costs are in scores of a ranking."""
        config, entities = self.config, self.graph.schema.num_entities
        k = entities if config.negatives == "all" else min(config.negatives, entities)
        epoch = self.examples * (3 * k + 300 if config.shared and self.is_dot else 20 * k + 100)
        validation = 2 * min(config.evaluation.monitor, len(self.graph.valid)) * (entities + 500)
        self.default(
            validate_every=int(
                np.clip(math.ceil(6 * validation / epoch), 1, 5 if self.many else 25)
            )
        )
        rounds = _TRIPLES_SEEN[config.effort] / self.size
        fewest = 3 if config.effort == "quick" else 5
        epochs = int(np.clip(rounds, fewest, 100) if self.many else np.clip(20 * rounds, 20, 500))
        if config.effort == "quick":
            epochs = min(epochs, 15 if self.many else 200)
            self.default(patience=2)
        self.default(epochs=epochs, decay_epochs=epochs * (self.many and self.size > _SMALL))
