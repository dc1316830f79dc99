"""The one switch between the fused kernels and the DGL forms that define them."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_ENABLED = ContextVar("kernels", default=True)


def kernels_enabled() -> bool:
    return _ENABLED.get()


@contextmanager
def use_kernels(enabled: bool) -> Iterator[None]:
    """Switch the fused kernels off, or on again, within a `with` block.

    Without them, training, encoding, grounding and ranking go through DGL graphs and message
    functions, and give the same results more slowly. `fit(..., fused=False)` does this for a run.

    Parameters
    ----------
    enabled : bool
        Whether a kernel may stand in for the DGL form.

    Examples
    --------
    >>> with dglwa.use_kernels(False):
    ...     weighted = dglwa.RuleWeights("pca")(g)
    """
    before = _ENABLED.set(enabled)
    try:
        yield
    finally:
        _ENABLED.reset(before)
