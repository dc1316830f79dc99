"""Trains a `Matcher` with a softmax over candidates that each batch shares."""

import numpy as np
import torch
from torch import Tensor

from dglwa.adam import Adam
from dglwa.devices import upload
from dglwa.graph.schema import Schema
from dglwa.graph.triples import Triples
from dglwa.nn.matcher import Matcher
from dglwa.progress import progress

_RATE = 3e-3


def train_matcher(
    matcher: Matcher, vectors: Tensor, schema: Schema, train: Triples, examples: int, seed: int
) -> None:
    """Rivals are the batch's other answers and as many random entities."""
    rng, batch = np.random.default_rng(seed), int(np.clip(examples // 400, 32, 512))
    anchor, directed, answer = train.queries(schema)
    steps, types = max(1, examples // batch), schema.types_of(np.arange(schema.num_entities))
    order = np.concatenate(
        [rng.permutation(len(anchor)) for _ in range(1 + examples // len(anchor))]
    )
    # A common answer is a rival more often than its due, which the logits correct for.
    drawn = np.bincount(answer, minlength=len(types)) / len(answer) + 1 / len(types)
    correction = np.log(drawn).astype(np.float32)
    tables = upload(vectors.device, correction, types)
    optimizer = Adam(matcher.parameters())
    with torch.enable_grad(), progress("Learning from the entities' descriptions", steps) as show:
        for step, rows in enumerate(np.array_split(order[: steps * batch], steps)):
            rivals = np.append(answer[rows], rng.integers(len(types), size=len(rows)))
            batch_ids = upload(vectors.device, anchor[rows], directed[rows], rivals)
            loss = _loss(matcher, vectors, *tables, *batch_ids)
            loss.backward()
            optimizer.step(_RATE * min(1 - step / steps, (1 + step) / 20))
            show(step + 1)


def _loss(
    matcher: Matcher,
    vectors: Tensor,
    correction: Tensor,
    types: Tensor,
    anchor: Tensor,
    directed: Tensor,
    rivals: Tensor,
) -> Tensor:
    """The first of the `rivals` are the queries' own answers, in order."""
    queries = matcher.queries(vectors[anchor], directed.long())
    logits = queries @ matcher.keys(vectors[rivals]).T - correction[rivals]
    answer = rivals[: len(anchor), None]
    is_void = (rivals == answer) | (types[rivals] != types[answer])
    is_void.diagonal().zero_()
    own = torch.arange(len(anchor), device=logits.device)
    return torch.nn.functional.cross_entropy(logits.masked_fill(is_void, -1e4), own)
