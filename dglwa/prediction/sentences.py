"""Each entity's name and text as a vector, from a pretrained sentence encoder, made only once."""

import hashlib
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import torch

from dglwa.errors import InputError
from dglwa.files import replacing
from dglwa.graph.schema import Schema
from dglwa.progress import log, progress

_TEXTS_AT_ONCE = 2048


def names_of(schema: Schema) -> pa.Array:
    """In words. A label stands in for a name that is missing."""
    names = schema.entity_names(np.arange(schema.num_entities))
    return pc.replace_substring(names, "_", " ")


def descriptions_of(schema: Schema) -> pa.Array:
    """Each name, followed by its text if it has one."""
    if schema.texts is None:
        return names_of(schema)
    return pc.binary_join_element_wise(names_of(schema), schema.texts, ": ", null_handling="skip")


def digests(texts: list[str]) -> np.ndarray:
    """A number for each text, by which its vector is found again."""
    parts = (hashlib.blake2b(text.encode(), digest_size=8).digest() for text in texts)
    return np.frombuffer(b"".join(parts), "<i8")


def check_encoder(model: str, schema: Schema) -> None:
    """Refuses before training an encoder that will be needed and cannot be loaded."""
    if not _cache_file(model, descriptions_of(schema).unique().to_pylist()).exists():
        _encoder(model)


@lru_cache(maxsize=1)
def _encoder(model: str) -> Any:
    try:
        from sentence_transformers import SentenceTransformer
    except ImportError:
        raise InputError(
            'Text needs the extra of that name. In a clone of dglwa: pip install ".[text]"'
        ) from None
    try:
        return SentenceTransformer(model, device="cpu")  # until `encode` names the run's device
    except (OSError, ValueError) as error:
        reason = str(error).partition("\n")[0]
        raise InputError(f"The sentence encoder {model!r} cannot be loaded: {reason}") from None


def _cache_file(model: str, texts: list[str]) -> Path:
    import pooch

    # A folder's model can be trained on under the same name.
    changed = [file.stat().st_mtime_ns for file in sorted(Path(model).glob("*"))]
    key = hashlib.sha256(f"{model}{changed}".encode() + np.sort(digests(texts)).tobytes())
    return Path(pooch.os_cache("dglwa"), "text", f"{key.hexdigest()[:32]}.npy")


def encode(model: str, texts: list[str], device: torch.device) -> np.ndarray:
    """A unit vector for each of some distinct texts, in 16-bit floats."""
    file, place = _cache_file(model, texts), np.argsort(np.argsort(digests(texts)))
    with suppress(OSError, ValueError, EOFError):
        return np.asarray(np.load(file)[place])
    log.info("Encoding %s texts with %s. Later runs will reuse them.", f"{len(texts):,}", model)
    order, parts = np.argsort([len(text) for text in texts]), []  # alike lengths need no padding
    with progress("Encoding", len(texts)) as show:
        for first in range(0, len(texts), _TEXTS_AT_ONCE):
            some = [texts[i] for i in order[first : first + _TEXTS_AT_ONCE]]
            found = _encoder(model).encode(
                some,
                device=str(device),
                batch_size=128,
                normalize_embeddings=True,
                show_progress_bar=False,
            )
            parts.append(found.astype(np.float16))
            show(first + len(some))
    vectors = np.concatenate(parts)[np.argsort(order)]
    with suppress(InputError, OSError), replacing(file) as temporary, temporary.open("wb") as out:
        np.save(out, vectors[np.argsort(place)])  # a full disk costs only the cache
    return np.asarray(vectors)
