"""One triple's prediction, with the reasons that each source has for it."""

from dataclasses import replace
from typing import Any

from dglwa.data.rows import records
from dglwa.graph.triples import FlatGraph, Triples
from dglwa.prediction.answers import Answerer, with_names
from dglwa.prediction.sources.rules import RuleEvidence


def explain(
    answerer: Answerer, split: FlatGraph, triple: Triples, examples: int, may_mine: bool = True
) -> dict[str, Any]:
    """As `Run.explain` gives it. `split` has the run's own splits, which `known_in` names.

    A run that has no rules mines them for this call alone, if it `may_mine`.
    """
    served = answerer.pipeline
    context, sources = served.context, served.sources
    if context.rule_base.rules is not None:
        sources = {"rules": RuleEvidence(context)} | sources
    elif may_mine:  # on a copy, so that the run stays as it is
        context = replace(context, rule_base=replace(context.rule_base))
        sources = {"rules": RuleEvidence(context)} | sources
    reasons = {name: source.explain(triple, examples) for name, source in sources.items()}
    reasons = {"rules": []} | {
        name: found for name, found in reasons.items() if found or name == "paths"
    }
    known_in = [name for name, part in split.splits.items() if part.holds(triple)]
    is_new = not served.is_fact(triple)[0]
    shares = served.combiner.shares(triple) if served.combiner and is_new else []
    row = records(next(answerer.score(triple)))[0]
    return row | {"known_in": known_in, "sources": shares} | with_names(split.schema, reasons)
