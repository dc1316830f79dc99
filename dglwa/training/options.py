"""The settings of training."""

from typing import Annotated, Any, Literal

from pydantic import Field

from dglwa.nn.losses.base import LossOptions
from dglwa.nn.weighting.focuse import FocusEOptions
from dglwa.nn.weighting.waext import WaExtOptions
from dglwa.settings import Settings, setting


class PathOptions(Settings):
    queries: int = setting(64_000, "How many training queries the path network sees.", ge=1)
    width: int = setting(32, "Of a node's state.", ge=1, le=1024)
    layers: int = setting(6, "The most edges in a path.", ge=1, le=64)
    bases: int = setting(
        8, "The vectors of each relation that a query mixes into its own.", ge=1, le=64
    )
    nodes: int = setting(300, "The nodes that PageRank chooses for a query's subgraph.", ge=1)
    common: int = setting(60, "The relation's commonest answers, which join them.", ge=0)
    edges: int = setting(8000, "The most edges in a subgraph.", ge=1)


class TrainingOptions(FocusEOptions, WaExtOptions, LossOptions):
    model: str = setting(
        "complex", "transe, transh, transr, distmult, complex, hole, rotate, skipgram or paths."
    )
    model_options: dict[str, Any] = setting({}, "`p` for TransE and TransR; `squared` for TransH.")
    dim: int = setting(128, "The dimension, in complex numbers for ComplEx and RotatE.", ge=1)
    reciprocal: bool = setting(False, "Learn a second vector for each relation, to ask for heads.")
    init_scale: float | None = setting(
        None, "Start from normal values of this size, in place of the scorer's own.", gt=0
    )
    encoder: str | None = setting(
        None, "rgcn, compgcn or attention. By default entities are a plain table."
    )
    encoder_options: dict[str, Any] = setting({}, "`dropout`; `num_bases` for R-GCN.")
    layers: int = setting(1, "Of the encoder.", ge=1)
    fanout: int | None = setting(
        None, "Sample this many neighbours in each layer. By default the whole graph is used.", ge=1
    )

    weighting: str = setting(
        "sample", "sample, waext, rw, focuse or none, which it is if the graph has no weights."
    )
    weighting_options: dict[str, Any] = setting({}, "For a weighting scheme of your own.")
    loss: str = setting(
        "softmax",
        "margin, softplus, softmax, adversarial, logistic or rectified (UKGE's two), or tolerant.",
    )
    rule_loss: Literal["none", "lukasiewicz", "product"] = setting(
        "none", "A loss on what the rules infer: `lukasiewicz` is UKGE's, `product` Nayyeri's."
    )
    rule_weight: float = setting(0.03, "Its strength.", gt=0)
    rule_groundings: int = setting(200_000, "The most groundings that it draws on.", ge=1)
    penalty: Literal["none", "n3", "l2", "norm", "length"] = setting("none", "On entities.")
    penalty_weight: float = setting(0.0, "Its strength.", ge=0)
    relation_penalty: Literal["none", "n3", "l2", "norm", "orthogonal"] = setting(
        "none", "By default as `penalty`."
    )
    relation_penalty_weight: float = setting(0.0, "By default as `penalty_weight`.", ge=0)
    constraint: Literal["none", "unit", "ball"] = setting(
        "none", "After each step, entities get unit length, or at most that."
    )
    relation_constraint: Literal["none", "unit", "ball", "normal"] = setting(
        "none", "Likewise; `normal` is for TransH's normals."
    )

    negatives: Annotated[int, Field(ge=1)] | Literal["all"] = setting(
        1, "How many for each example, or `all` entities."
    )
    shared: bool = setting(
        False, "A batch shares its negatives, and each triple is asked from both sides."
    )
    sampler: Literal["uniform", "bernoulli"] = setting(
        "uniform", "How the side to corrupt is chosen."
    )
    popular: float = setting(
        0.0, "The share of shared negatives drawn in proportion to degree.", ge=0, le=1
    )
    nearby: int = setting(
        0, "More negatives for each example: its anchor, then entities 1 or 2 steps away.", ge=0
    )
    filtered: bool = setting(False, "Never use a training triple as a negative.")

    walk_length: int = setting(
        0, "ProbWalk: train on walks of this many steps; 0 trains on the triples.", ge=0, le=1000
    )
    window: int = setting(2, "The most steps between a node of a walk and its context.", ge=1)
    weighted_walks: bool = setting(True, "A walk takes an edge in proportion to its weight.")

    optimizer: Literal["adam", "adagrad", "rmsprop", "sgd"] = setting(
        "adagrad", "Each moves only the rows that a batch touches."
    )
    learning_rate: float = setting(0.1, "For the mean loss of a batch.", gt=0)
    encoder_rate: float = setting(1.0, "The encoder's learning rate, as a share of that.", gt=0)
    decay_epochs: int = setting(
        0, "The rate falls to a fifth over this many epochs, then stays; 0 keeps it.", ge=0
    )
    batch_size: int = setting(1024, "Examples in a step, on each rank.", ge=1)
    epochs: int = setting(100, "The most epochs.", ge=1)
    validate_every: int = setting(1, "Epochs between validations.", ge=1)
    patience: int = setting(
        4, "Stop after this many validations with no gain; 0 never stops.", ge=0
    )
    checkpoint_seconds: float = setting(30.0, "The least time between checkpoints.", ge=0)
    seed: int = setting(0, "Fixes the start and the negatives.", ge=0, lt=2**32)
    device: str = setting("auto", "`cpu`, `cuda`, `cuda:1`; `auto` takes a GPU if there is one.")
    bfloat16: bool = setting(
        False, "Multiply by shared negatives in bfloat16, if the CPU can. Ranking never does."
    )
    fused: bool = setting(
        True, "Use the kernels where they apply. Otherwise DGL's graphs compute the same."
    )
