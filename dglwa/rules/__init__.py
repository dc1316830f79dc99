"""Horn rules: mining, grounding, the triple inference graph and its PageRank."""

from typing import TYPE_CHECKING

from dglwa.lazy import exports

if TYPE_CHECKING:
    from dglwa.rules.centrality import information_content as information_content
    from dglwa.rules.centrality import pagerank as pagerank
    from dglwa.rules.grounding import ground as ground
    from dglwa.rules.inference import inference_graph as inference_graph
    from dglwa.rules.inferred import sample_groundings as sample_groundings
    from dglwa.rules.mining import mine_rules as mine_rules
    from dglwa.rules.rules import Atom as Atom
    from dglwa.rules.rules import Rule as Rule
    from dglwa.rules.rules import Rules as Rules

__all__, __getattr__ = exports(
    __name__,
    {
        "Atom": "rules",
        "Rule": "rules",
        "Rules": "rules",
        "ground": "grounding",
        "inference_graph": "inference",
        "information_content": "centrality",
        "mine_rules": "mining",
        "pagerank": "centrality",
        "sample_groundings": "inferred",
    },
)
