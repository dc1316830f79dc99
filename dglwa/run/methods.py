"""The groundings of a run's rule loss, and what a run says of rule losses, slack and walks."""

from collections.abc import Iterator

from dglwa.config.settings import Config
from dglwa.errors import InputError
from dglwa.graph.triples import FlatGraph
from dglwa.progress import counted
from dglwa.rules.inferred import Inferred, infer
from dglwa.storage.start import Start
from dglwa.training.trainer import Trainer


def groundings(start: Start, graph: FlatGraph, must_exist: bool = True) -> Inferred | None:
    """Those that the settings ask for. `graph` has the weights that training uses."""
    config = start.config
    if config.rule_loss == "none":
        return None
    rules = start.rule_base.mine()
    inferred = infer(graph, rules, config.rule_groundings, config.seed)
    if must_exist and not len(inferred.heads):
        lack = "no rule infers a triple that training lacks" if rules else "the graph has no rules"
        remedy = (
            f"Add rules to {config.rules.file}"
            if config.rules.file
            else "Lower rules.min_pca, rules.min_confidence or rules.min_head_size, give rules.file"
        )
        raise InputError(
            f"rule_loss = {config.rule_loss} has nothing to learn from: {lack}. {remedy}, or set "
            "rule_loss = none."
        )
    return inferred if len(inferred.heads) else None


def describe_methods(start: Start, trainer: Trainer) -> Iterator[str]:
    weight = start.flat.train.weight if start.rule_weight is None else start.rule_weight
    is_unweighted = weight.min() == weight.max()
    if trainer.inferred is not None:
        count = counted(len(trainer.inferred.heads), "grounding")
        yield f"The rule loss draws on {count} of {counted(len(start.rule_base.mine()), 'rule')}."
        if is_unweighted:
            yield "With equal weights, the rule loss trusts every grounding's body alike."
    if trainer.slack is not None and is_unweighted:
        yield "With equal weights there is no wrong weight to tolerate, only wrong triples."
    if start.config.walk_length:
        yield _describe_walks(start.config, is_unweighted)


def _describe_walks(config: Config, is_unweighted: bool) -> str:
    if not config.weighted_walks:
        return "Walks ignore the weights, as DeepWalk's do."
    if is_unweighted:
        return "With equal weights the walks are uniform, so ProbWalk is DeepWalk here."
    return "Walks take each edge in proportion to its weight."
