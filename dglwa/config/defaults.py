"""Fills in the settings that the user left out, to suit the scorer, the loss and the graph."""

import math
from typing import Any

import numpy as np
import torch

from dglwa.config.settings import Config
from dglwa.graph.leakage import leaks
from dglwa.graph.triples import FlatGraph
from dglwa.nn.losses.base import LOSSES, Loss
from dglwa.nn.scorers.base import SCORERS, Scorer
from dglwa.nn.scorers.comparators import L1, L2, Dot, Modulus, SquaredL2
from dglwa.nn.weighting.base import SCHEME_SETTINGS, WEIGHTINGS
from dglwa.registry import is_built_in

_SMALL = 30_000  # triples
_OWN_NEGATIVES = 32
_TRIPLES_SEEN = 2_100_000  # by a run with many negatives, within the limits on epochs


def sample_scorer(config: Config) -> Scorer:
    """A small instance, to learn what kind of scorer the settings name."""
    with torch.random.fork_rng([]):
        return SCORERS.build(config.model, 1, min(config.dim, 512), **config.model_options)


def with_defaults(asked: Config, graph: FlatGraph, weights: np.ndarray) -> Config:
    """`weights` are those of the training triples, scaled."""
    chooser = _Chooser(asked, graph, weights)
    chooser.objective()
    chooser.weighting()
    chooser.negatives()
    chooser.start_and_penalty()
    chooser.steps()
    chooser.schedule()
    return chooser.config


class _Chooser:
    """Each choice sees those before it, and never overrides one, or the user's.

    It depends on the values of settings, not on who chose them, so naming one changes nothing.
    """

    def __init__(self, asked: Config, graph: FlatGraph, weights: np.ndarray) -> None:
        self.config, self.graph, self.size = asked, graph, len(graph.train)
        self.scorer = sample_scorer(asked)
        self.is_dot = isinstance(self.scorer.comparator, Dot)
        self.weights = weights

    def default(self, **choices: Any) -> None:
        self.config = Config.parse(choices | self.config.model_dump(exclude_unset=True))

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

    def objective(self) -> None:
        stated = Config.parse(self.scorer.defaults | self.config.model_dump(exclude_unset=True))
        if "loss" in self.scorer.defaults:
            self.default(loss=stated.loss)
        if stated.pairing == "all" or stated.sigmoid:
            self.default(loss="margin")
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
                negatives=512,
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

    def n3_strength(self) -> float:
        """Small graphs need more, and so do those whose triples do not echo each other."""
        echoed = leaks(self.graph, self.graph.train.sample(5000, 0))[1].mean()
        for_size = np.clip(0.03 * (10_000 / self.size) ** 0.55, 0.0068, 0.03)
        return max(for_size, 0.025 - 0.02 * echoed)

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
            "adagrad": 0.08,
            "adam": 0.01 if encoder else 0.002 if is_steep else 0.005,
            "rmsprop": 0.003 if encoder else 0.001,
            "sgd": 0.5 if encoder else 0.01 * self.config.batch_size,
        }
        self.default(learning_rate=rates[self.config.optimizer])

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
        rounds = _TRIPLES_SEEN / self.size
        epochs = int(np.clip(rounds, 5, 100) if self.many else np.clip(20 * rounds, 20, 500))
        self.default(epochs=epochs, decay_epochs=epochs * (self.many and self.size > _SMALL))
