"""A run's best new facts, each with the chains of known facts that the report draws for it."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from dglwa.graph.triples import Triples
from dglwa.prediction.answers import Answerer
from dglwa.prediction.discovery import discover
from dglwa.prediction.explanation import explain
from dglwa.prediction.options import PredictOptions
from dglwa.storage.state import RunState

_FACTS, _LINKED_FACTS, _CHAINS = 20, 5, 3

Row = dict[str, Any]


class Step(NamedTuple):
    """A known fact, as a chain walks it."""

    fact: Row
    is_forward: bool  # from its head to its tail

    @property
    def end(self) -> str:
        """The end of the fact that it arrives at."""
        return "tail" if self.is_forward else "head"


def chains(fact: Row) -> list[list[Step]]:
    """From an explained fact's head to its tail: its strongest paths, or else its rules' bodies."""
    reasons = [path["triples"] for path in fact.get("paths", [])]
    reasons = reasons or [body for rule in fact["rules"] for body in rule["because"]]
    found: dict[tuple[str, ...], list[Step]] = {}
    for triples in reasons:
        for chain in walked(triples, fact["head"], fact["tail"]):
            found.setdefault(tuple(step.fact[step.end] for step in chain), chain)
    return list(found.values())[:_CHAINS]


def walked(triples: list[Row], head: str, tail: str) -> Iterator[list[Step]]:
    """A rule whose atoms each join the two ends gives a chain for each."""
    at, chain = head, []
    for triple in triples:
        chain.append(step := Step(triple, triple["head"] == at))
        if (at := triple[step.end]) == tail:
            yield chain
            at, chain = head, []


def new_facts(run: RunState) -> dict[str, Any]:
    """The facts as `Run.explain` gives them, with what the page must say of the search."""
    served, schema, share = run.served, run.flat.schema, run.config.evaluation.share
    answerer = Answerer(served, PredictOptions(top=_FACTS), share)
    # Nothing is known of how far to trust a relation that was not judged.
    judged = schema.relation_ids(run.config.data.relations or schema.relations)
    found = discover(answerer, np.unique(judged))

    def explained(triples: Triples) -> list[Row]:
        rows = (
            explain(answerer, run.flat, triples[i : i + 1], _CHAINS, may_mine=False)
            for i in range(len(triples))
        )
        return [row | {"chains": chains(row)} for row in rows]

    mirrored = served.context.rates.canonical[schema.num_relations :] < schema.num_relations
    return {
        "unlinked": explained(found.unlinked),
        "linked": explained(found.linked[: _FACTS if not found.unlinked else _LINKED_FACTS]),
        "asked": found.asked,
        "possible": found.possible,
        "missing": served.calibrator and served.lack.times * served.calibrator.facts,
        "share": share,
        "has_weights": served.has_weights,
        "heaviest": float(served.context.flat.train.weight.max()),
        "relations": schema.num_relations,
        "symmetric": {schema.relations[r] for r in np.flatnonzero(mirrored)},
    }
