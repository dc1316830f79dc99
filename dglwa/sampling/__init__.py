"""Negative samplers, and the batches and negative graphs that they make."""

from typing import TYPE_CHECKING

from dglwa.lazy import exports

if TYPE_CHECKING:
    from dglwa.sampling.loader import EdgeLoader as EdgeLoader
    from dglwa.sampling.samplers import Bernoulli as Bernoulli
    from dglwa.sampling.samplers import NegativeSampler as NegativeSampler
    from dglwa.sampling.samplers import Uniform as Uniform
    from dglwa.sampling.subgraph_loader import SubgraphLoader as SubgraphLoader
    from dglwa.sampling.subgraphs import SubgraphSampler as SubgraphSampler
    from dglwa.sampling.walk_loader import WalkLoader as WalkLoader
    from dglwa.sampling.walks import WalkSampler as WalkSampler

__all__, __getattr__ = exports(
    __name__,
    {
        "Bernoulli": "samplers",
        "EdgeLoader": "loader",
        "NegativeSampler": "samplers",
        "SubgraphLoader": "subgraph_loader",
        "SubgraphSampler": "subgraphs",
        "Uniform": "samplers",
        "WalkLoader": "walk_loader",
        "WalkSampler": "walks",
    },
)
