"""Word overlap: answers whose name occurs in the anchor's name or text, or the other way round."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dglwa.lazy import cached_property
from dglwa.prediction.forest import Features
from dglwa.prediction.sentences import descriptions_of, names_of
from dglwa.prediction.sources.base import Pool, Source

_STEM = 6  # letters, so that "translate" and "translation" meet
_COMMONEST = 2000  # a word in more entities' texts than this brings no candidates


class Words(Source):
    """The share of a name's words, by their rarity, that the other entity's description holds."""

    @property
    def applies(self) -> bool:
        has_words = self.schema.names is not None or self.schema.texts is not None
        return has_words or self.context.text is not None

    @cached_property
    def _matrices(self) -> tuple[Any, Any]:
        """By entity and word: each word's share of a name; and whether a description holds it."""
        from scipy.sparse import csr_array

        count = self.schema.num_entities
        texts = pc.utf8_lower(
            pa.concat_arrays([names_of(self.schema), descriptions_of(self.schema)])
        )
        words = pc.split_pattern_regex(texts, r"[^\pL\pN]+")
        owner, words = np.asarray(words.value_parent_indices()), words.flatten()
        is_word = np.asarray(pc.utf8_length(words)) > 0
        is_number = pc.match_substring_regex(words, r"\d")  # which must match whole
        stems = pc.if_else(is_number, words, pc.utf8_slice_codeunits(words, 0, _STEM))
        stem = np.asarray(stems.dictionary_encode().indices)
        shape = 2 * count, stem.max(initial=0) + 1
        holds = csr_array(
            (np.ones(is_word.sum(), "f"), (owner[is_word], stem[is_word])), shape
        ).sign()
        names, described = holds[:count], holds[count:]
        uses = described.sum(0)
        names = names.multiply(np.log1p(count / (1 + uses)).astype("f")).tocsr()
        names = names.multiply(1 / names.sum(1).clip(min=1e-9)[:, None]).tocsr()
        described = described.multiply(uses <= _COMMONEST).tocsr()
        described.eliminate_zeros()
        return names, described

    @cached_property
    def _transposed(self) -> list[Any]:
        return [matrix.T.tocsr() for matrix in self._matrices]

    def evidence(self, anchor: np.ndarray, directed: np.ndarray) -> Any:
        (names, described), (by_name, by_description) = self._matrices, self._transposed
        return described[anchor] @ by_name + names[anchor] @ by_description

    def features(self, pool: Pool, own: Any) -> Features:
        names, described = self._matrices
        anchors, answers = names[pool.anchor], names[pool.answer]
        return super().features(pool, own) | {
            "answer's name in anchor's text": answers.multiply(described[pool.anchor]).sum(1),
            "anchor's name in answer's text": anchors.multiply(described[pool.answer]).sum(1),
            "names in common": anchors.minimum(answers).sum(1),
        }
