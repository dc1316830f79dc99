"""Labels that look alike: two spellings of one Unicode text, and two cases of one word."""

import unicodedata

import pyarrow as pa
import pyarrow.compute as pc


def normalised(labels: pa.Array) -> pa.Array:
    """In Unicode's composed form, NFC. If all are so already, it gives the very same array."""
    is_other = pc.invert(pc.string_is_ascii(labels)).fill_null(False)
    others = labels.filter(is_other).to_pylist()
    # Not Arrow's `utf8_normalize`, which in some versions never composes.
    composed = [unicodedata.normalize("NFC", label) for label in others]
    if composed == others:
        return labels
    return pc.replace_with_mask(labels, is_other, pa.array(composed, labels.type))


def case_notice(kind: str, labels: pa.Array) -> list[str]:
    """A notice, if some of these distinct labels differ only in case."""
    lower = pc.utf8_lower(labels)
    if lower.equals(labels):
        return []
    counts = lower.value_counts()
    shared = counts.field("values").filter(pc.greater(counts.field("counts"), 1))
    if not len(shared):
        return []
    example = " and ".join(map(repr, labels.filter(pc.equal(lower, shared[0]))[:2].to_pylist()))
    return [
        f"{len(labels) - len(counts) + len(shared):,} {kind} labels differ only in case, such as "
        f"{example}. They are kept apart."
    ]
