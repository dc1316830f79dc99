"""Sources that match entities by vectors that describe them: of their text, or of their numbers."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from dglwa._kernels.search import Lists, locate
from dglwa.arrays import Arrays, check_floats, inside, require, under
from dglwa.devices import upload
from dglwa.errors import InputError
from dglwa.lazy import cached_property
from dglwa.nn.matcher import Matcher
from dglwa.prediction.forest import Features
from dglwa.prediction.probe import Probe
from dglwa.prediction.sentences import descriptions_of, digests, encode
from dglwa.prediction.sources.base import Pool, Source
from dglwa.training.matcher import train_matcher

_EXAMPLES = {"quick": 100_000, "default": 500_000, "best": 2_000_000}
_MOST_EPOCHS = 8
_PAIRS_AT_ONCE = 4096


class _Described(Source):
    """A subclass gives `vectors`, and keeps in `kept` what it needs to make them again."""

    matcher: Matcher
    kept: Arrays

    @property
    def vectors(self) -> Tensor:
        raise NotImplementedError

    @property
    def device(self) -> torch.device:
        return torch.device(self.context.device)

    def _new_matcher(self, inputs: int) -> Matcher:
        with torch.random.fork_rng([]):
            torch.default_generator.manual_seed(self.context.seed)
            return Matcher(inputs, 2 * self.schema.num_relations).to(self.device)

    def fit(self, probe: Probe) -> None:
        context, train = self.context, self.context.origin.flat.train
        self.matcher = self._new_matcher(self.vectors.shape[1])
        examples = min(_EXAMPLES[context.effort], _MOST_EPOCHS * 2 * len(train))
        train_matcher(self.matcher, self.vectors, self.schema, train, examples, context.seed)
        self.matcher.requires_grad_(False)

    @cached_property
    def _keys(self) -> Tensor:
        return self.matcher.keys(self.vectors)

    def _queries(self, anchor: np.ndarray, directed: np.ndarray) -> Tensor:
        anchors, relations = upload(self.device, anchor, directed)
        return self.matcher.queries(self.vectors[anchors], relations.long())

    def find(self, anchor: np.ndarray, directed: np.ndarray, scratch: Any) -> Lists:
        """Its values are the logits' exponentials, over that of a perfect match."""
        logits = self._queries(anchor, directed) @ self._keys.T
        values = logits.sub_(self.matcher.log_sharpness.exp()).clamp_(min=-80).exp_()
        count = self.schema.num_entities
        ids = np.tile(np.arange(count, dtype=np.int32), len(anchor))
        return Lists.packed(ids, np.full(len(anchor), count), values.cpu().numpy().ravel())

    def features(self, pool: Pool, own: Lists) -> Features:
        """It can score any candidate, and from either end."""
        back, found = self.schema.inverse(pool.directed), self.vectors.new_empty(3, len(pool.query))
        *asked, query = self.schema.distinct(pool.anchor, pool.directed)
        *turned, answer_query = self.schema.distinct(pool.answer, back)
        queries, of_answers = self._queries(*asked), self._queries(*turned)
        columns = upload(self.device, pool.anchor, pool.answer, query, answer_query)
        for first in range(0, len(pool.query), _PAIRS_AT_ONCE):
            rows = slice(first, first + _PAIRS_AT_ONCE)
            anchor, answer, forwards, backwards = (column[rows] for column in columns)
            pairs = [
                (queries[forwards], self._keys[answer]),
                (of_answers[backwards], self._keys[anchor]),
                (self.vectors[anchor], self.vectors[answer]),
            ]
            found[:, rows] = torch.stack([torch.linalg.vecdot(*pair) for pair in pairs])
        names = "score", "score from the answer", "likeness"
        features = {name: x for name, x in super().features(pool, own).items() if name != "best"}
        for name, values in zip(names, found.cpu().numpy(), strict=True):
            features |= {name: values, f"{name}, less the best": values - pool.best(values)}
        return features

    def state(self) -> Arrays:
        return (
            under("matcher", {k: x.cpu().numpy() for k, x in self.matcher.state_dict().items()})
            | self.kept
        )

    def load_state(self, arrays: Arrays) -> None:
        saved = inside("matcher", arrays)
        self.kept = {name: x for name, x in arrays.items() if "." not in name}
        self.matcher = self._new_matcher(self._check_kept()).requires_grad_(False)
        for name, values in self.matcher.state_dict().items():
            check_floats(f"the matcher's {name}", saved[name], *values.shape)
            values.copy_(torch.from_numpy(saved[name]))

    def _check_kept(self) -> int:
        """Returns the width of the vectors."""
        raise NotImplementedError


class Text(_Described):
    """The run keeps each text's vector, so it needs the encoder again only for a new text."""

    @property
    def applies(self) -> bool:
        return self.context.text is not None

    def fit(self, probe: Probe) -> None:
        texts = descriptions_of(self.schema).unique().to_pylist()
        order = np.argsort(keys := digests(texts))
        self.kept = {
            "digests": keys[order],
            "vectors": encode(str(self.context.text), texts, self.device)[order],
        }
        super().fit(probe)

    @cached_property
    def vectors(self) -> Tensor:
        texts = descriptions_of(self.schema).dictionary_encode()
        at = locate(self.kept["digests"], digests(distinct := texts.dictionary.to_pylist()))
        vectors = self.kept["vectors"][at]
        if len(new := np.flatnonzero(at < 0)):
            vectors[new] = encode(str(self.context.text), [distinct[i] for i in new], self.device)
        return torch.from_numpy(vectors[np.asarray(texts.indices)]).to(self.device).float()

    def _check_kept(self) -> int:
        keys, vectors = self.kept["digests"], self.kept["vectors"]
        require(keys.ndim == 1 and len(keys) > 0, "the texts' digests are missing")
        check_floats("the texts' vectors", vectors, len(keys), vectors.shape[-1])
        return int(vectors.shape[1])


class NodeFeatures(_Described, name="node_features"):
    """Numeric columns, each put on the scale that it has in the training graph."""

    @property
    def applies(self) -> bool:
        return self.context.flat.features is not None

    def fit(self, probe: Probe) -> None:
        features = np.asarray(self.context.flat.features, float)
        spread = features.std(0)
        self.kept = {"scale": np.stack([features.mean(0), np.where(spread > 0, spread, 1)])}
        super().fit(probe)

    @cached_property
    def vectors(self) -> Tensor:
        features, (centre, spread) = self.context.flat.features, self.kept["scale"]
        if features is None or features.shape[1] != len(centre):
            raise InputError(f"The graph needs {len(centre)} node features, as in training.")
        standard = (features - centre) / spread / np.sqrt(len(centre))
        return torch.from_numpy(standard).float().to(self.device)

    def _check_kept(self) -> int:
        scale = self.kept["scale"]
        check_floats("the features' scale", scale, 2, scale.shape[-1])
        return int(scale.shape[1])
