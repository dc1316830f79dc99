"""The settings of training."""

from typing import Annotated, Any, Literal

from pydantic import Field

from dglwa.objectives.loss import Objective


class TrainingOptions(Objective):
    model: str = Field(
        "complex", description="transe, transh, transr, distmult, complex, hole or rotate."
    )
    model_options: dict[str, Any] = Field(
        {}, description="`p` for TransE and TransR; `squared` for TransH."
    )
    dim: int = Field(
        100, ge=1, description="The dimension, in complex numbers for ComplEx and RotatE."
    )
    reciprocal: bool = Field(
        False, description="Learn a second vector for each relation, to ask for heads."
    )
    init_scale: float | None = Field(
        None,
        gt=0,
        description="Start from normal values of this size, in place of the scorer's own.",
    )
    encoder: str | None = Field(
        None, description="rgcn, compgcn or attention. By default entities are a plain table."
    )
    encoder_options: dict[str, Any] = Field({}, description="`dropout`; `num_bases` for R-GCN.")
    layers: int = Field(1, ge=1, description="Of the encoder.")
    fanout: int | None = Field(
        None,
        ge=1,
        description="Sample this many neighbours in each layer. By default the whole graph is used.",
    )

    negatives: Annotated[int, Field(ge=1)] | Literal["all"] = Field(
        1, description="How many for each example, or `all` entities."
    )
    shared: bool = Field(
        False, description="A batch shares its negatives, and each triple is asked from both sides."
    )
    sampler: Literal["uniform", "bernoulli"] = Field(
        "uniform", description="How the side to corrupt is chosen."
    )
    popular: float = Field(
        0.0, ge=0, le=1, description="The share of shared negatives drawn in proportion to degree."
    )
    filtered: bool = Field(False, description="Never use a training triple as a negative.")

    optimizer: Literal["adam", "adagrad", "sgd"] = Field(
        "adagrad", description="Each moves only the rows that a batch touches."
    )
    learning_rate: float = Field(0.1, gt=0, description="For the mean loss of a batch.")
    batch_size: int = Field(1024, ge=1, description="Examples in a step, on each rank.")
    epochs: int = Field(100, ge=1, description="The most epochs.")
    validate_every: int = Field(1, ge=1, description="Epochs between validations.")
    patience: int = Field(
        4, ge=0, description="Stop after this many validations with no gain; 0 never stops."
    )
    checkpoint_seconds: float = Field(30.0, ge=0, description="The least time between checkpoints.")
    seed: int = Field(
        0, ge=0, lt=2**32, description="Fixes the split, the start and the negatives."
    )
    device: str = Field(
        "auto", description="`cpu`, `cuda`, `cuda:1`; `auto` takes a GPU if there is one."
    )
    fused: bool = Field(
        True, description="Use the kernels where they apply. Otherwise autograd computes the same."
    )
