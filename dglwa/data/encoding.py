"""Numbers the labels of rows."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dglwa.data.rows import Rows
from dglwa.graph.spelling import normalised

_BREAKS = "[\t\r\n]"


def encode(parts: Sequence[Rows], *roles: str) -> tuple[pa.Array, list[np.ndarray]]:
    """The distinct labels in the order met, and each part's columns as ids."""
    columns = [rows.labels(role) for rows in parts for role in roles]
    encoded = pa.chunked_array(
        [chunk for column in columns for chunk in column.chunks if len(chunk)]
    ).dictionary_encode()
    labels = encoded.chunks[-1].dictionary
    if pc.any(pc.match_substring_regex(labels, _BREAKS)).as_py():
        for rows in parts:
            for role in roles:
                has_break = pc.match_substring_regex(rows.labels(role), _BREAKS)
                rows.refuse(has_break, role, "holds a tab or a line break.")
    ids = np.concatenate([chunk.indices.to_numpy() for chunk in encoded.chunks])
    if (composed := normalised(labels)) is not labels:
        merged = composed.dictionary_encode()
        labels, ids = merged.dictionary, merged.indices.to_numpy()[ids]
    return labels, np.split(ids, np.cumsum([len(column) for column in columns])[:-1])
