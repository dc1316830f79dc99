"""Sources of evidence, their combination, probabilities and predicted weights."""

from typing import TYPE_CHECKING

from dglwa.lazy import exports

if TYPE_CHECKING:
    from dglwa.prediction.sources.base import Source as Source

__all__, __getattr__ = exports(
    __name__,
    {
        "Source": "sources.base",
    },
)
