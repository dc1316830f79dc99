"""The other libraries, each set up to do the same work at its best.

`train` and `rank` return a function that does some work and says how much, or None if the
library lacks that scorer.
"""

import contextlib
import functools
import logging
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from harness import NAMES

warnings.simplefilter("ignore")
for noisy in ("pykeen", "torch_max_mem"):
    logging.getLogger(noisy).setLevel("ERROR")

STEPS = 100  # a dense optimiser takes as long on any step, so these stand for the epoch
MOST = {"transr": 25_000, "hole": 50_000}  # these are slow enough to time on fewer


def ids(triples):
    return torch.from_numpy(np.stack(triples.columns[:3], 1)).long()


def optimiser(name, parameters):
    if name == "rmsprop":
        return torch.optim.Adam(parameters, 1e-3, (0.0, 0.999), fused=True)
    kind = {"adam": torch.optim.Adam, "adagrad": torch.optim.Adagrad, "sgd": torch.optim.SGD}[name]
    return kind(parameters, lr=1e-3, fused=True)


def pykeen_epochs(loop, factory, batch, count, at_once=1):
    epochs = iter(range(at_once, 1000, at_once))

    def work():
        goes_on = bool(loop.optimizer.state)  # it refuses to with SGD, which has none
        loop.train(
            factory,
            next(epochs),
            batch,
            use_tqdm=False,
            continue_training=goes_on,
            pin_memory=False,
        )
        return count * at_once

    return work


class PyKEEN:
    def __init__(self, graph, dim, device="cpu"):
        self.graph, self.dim, self.device = graph, dim, device

    def factory(self, triples):
        from pykeen.triples import CoreTriplesFactory

        schema = self.graph.schema
        return CoreTriplesFactory(ids(triples), schema.num_entities, schema.num_relations)

    def model(self, name, loss="marginranking"):
        from pykeen.models import model_resolver

        options = {"relation_dim": self.dim} if name == "transr" else {}
        options |= {"embedding_dim": self.dim, "random_seed": 0, "loss": loss}
        factory = self.factory(self.graph.train)
        return model_resolver.make(name, triples_factory=factory, **options).to(self.device)

    def train(self, name, batch, optimizer="adam", loss="marginranking", negatives=1, epochs=1):
        from pykeen.training import SLCWATrainingLoop

        model = self.model(name, loss)
        factory = self.factory(
            self.graph.train.sample(min(STEPS * batch, MOST.get(name, 10**6)), 0)
        )
        loop = SLCWATrainingLoop(
            model=model,
            triples_factory=factory,
            optimizer=optimiser(optimizer, model.parameters()),
            negative_sampler_kwargs={"num_negs_per_pos": negatives},
            automatic_memory_optimization=False,
        )
        return pykeen_epochs(loop, factory, batch, factory.num_triples, epochs)

    def rank(self, name, batch, count):
        from pykeen.evaluation import RankBasedEvaluator

        model, test = self.model(name), ids(self.graph.test.sample(count, 0))
        known = [ids(self.graph.everything())]
        evaluator = RankBasedEvaluator(metrics=["mrr"], add_defaults=False)

        def work():
            evaluator.evaluate(model, test, batch, additional_filter_triples=known, use_tqdm=False)
            return 2 * len(test)

        return work


class TorchKGE:
    def __init__(self, graph, dim):
        from torchkge import KnowledgeGraph

        self.graph, self.dim, schema = graph, dim, graph.schema
        heads, relations, tails = ids(graph.everything()).T
        self.names = {
            "ent2ix": {i: i for i in range(schema.num_entities)},
            "rel2ix": {i: i for i in range(schema.num_relations)},
        }
        self.whole = KnowledgeGraph(
            kg={"heads": heads, "relations": relations, "tails": tails}, **self.names
        )

    def part(self, triples):
        from torchkge import KnowledgeGraph

        columns = dict(zip(("heads", "relations", "tails"), ids(triples).T, strict=True))
        known = {
            name: getattr(self.whole, name)
            for name in ("dict_of_heads", "dict_of_tails", "dict_of_rels")
        }
        return KnowledgeGraph(kg=columns, **self.names, **known)

    @functools.lru_cache(1)  # noqa: B019  (TransH and TransR project every entity once, slowly)
    def model(self, name):
        from torchkge import models

        sizes = [self.dim] * (1 + (name == "transr")) + [self.whole.n_ent, self.whole.n_rel]
        kind = getattr(models, f"{NAMES[name]}Model", None)
        return kind and kind(*sizes, *(["L1"] if name == "transe" else []))

    def train(self, name, batch, optimizer="adam", loss="margin"):
        from torchkge.sampling import UniformNegativeSampler
        from torchkge.utils import DataLoader, LogisticLoss, MarginLoss

        if (model := self.model(name)) is None:
            return None
        part = self.part(self.graph.train.sample(min(STEPS * batch, MOST.get(name, 10**6)), 0))
        sampler = UniformNegativeSampler(part)
        loss = MarginLoss(1.0) if loss == "margin" else LogisticLoss()
        step = optimiser(optimizer, [p for p in model.parameters() if p.requires_grad])

        def work():
            for h, t, r in DataLoader(part, batch):
                step.zero_grad()
                loss(*model(h, t, r, *sampler.corrupt_batch(h, t, r))).backward()
                step.step()
            return len(part)

        return work

    def rank(self, name, batch, count):
        from torchkge.evaluation import LinkPredictionEvaluator

        if (model := self.model(name)) is None:
            return None
        part = self.part(self.graph.test.sample(count, 0))

        @torch.no_grad()
        def work():
            LinkPredictionEvaluator(model, part).evaluate(batch, verbose=False)
            return 2 * len(part)

        return work


class PyG:
    def __init__(self, graph, dim):
        self.graph, self.dim = graph, dim

    def model(self, name):
        from torch_geometric.nn import kge

        kind, schema = getattr(kge, NAMES[name], None), self.graph.schema
        return kind and kind(schema.num_entities, schema.num_relations, self.dim)

    def train(self, name, batch, optimizer="adam"):
        if (model := self.model(name)) is None:
            return None
        triples = ids(self.graph.train.sample(min(STEPS * batch, MOST.get(name, 10**6)), 0))
        step = optimiser(optimizer, model.parameters())

        def work():
            for rows in torch.randperm(len(triples)).split(batch):
                step.zero_grad()
                model.loss(*triples[rows].T).backward()
                step.step()
            return len(triples)

        return work

    def rank(self, name, batch, count):
        """PyG ranks one tail query at a time and does not filter: less work than the rest."""
        if batch > 1 or (model := self.model(name)) is None:
            return None
        test = ids(self.graph.test.sample(count, 0))

        def work():
            model.test(*test.T, batch_size=4096, log=False)
            return len(test)

        return work


def grape_transe(graph, dim, epochs=20):
    from ensmallen import Graph, models

    frame = pd.DataFrame(ids(graph.train).numpy(), columns=["h", "r", "t"])
    with tempfile.NamedTemporaryFile(suffix=".tsv") as file:
        frame.to_csv(file.name, sep="\t", index=False)
        columns = {
            "sources_column": "h",
            "destinations_column": "t",
            "edge_list_edge_types_column": "r",
        }
        loaded = Graph.from_csv(edge_path=file.name, directed=True, verbose=False, **columns)

    def work():
        models.TransE(embedding_size=dim, epochs=epochs, verbose=False, dtype="f32").fit_transform(
            loaded
        )
        return epochs * loaded.get_number_of_directed_edges()

    return work


def biggraph_complex(graph, floats, negatives, epochs=4):
    """Triples a second in its best epoch, checkpoint writing excluded."""
    from torchbiggraph.config import parse_config
    from torchbiggraph.converters.import_from_tsv import convert_input_data
    from torchbiggraph.train import train_and_report_stats

    with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stdout(None):
        np.savetxt(source := Path(folder, "train.tsv"), ids(graph.train).numpy(), "%d", "\t")
        config = parse_config(
            {
                "entities": {"all": {"num_partitions": 1}},
                "relations": [
                    {"name": "r", "lhs": "all", "rhs": "all", "operator": "complex_diagonal"}
                ],
                "dynamic_relations": True,
                "dimension": floats,
                "comparator": "dot",
                "loss_fn": "softmax",
                "num_batch_negs": negatives // 2,
                "num_uniform_negs": negatives // 2,
                "global_emb": False,
                "batch_size": 1000,
                "lr": 0.1,
                "num_epochs": epochs,
                "eval_fraction": 0,
                "workers": torch.get_num_threads(),
                "entity_path": folder,
                "edge_paths": [f"{folder}/edges"],
                "checkpoint_path": f"{folder}/model",
            }
        )
        convert_input_data(
            config.entities,
            config.relations,
            folder,
            config.edge_paths,
            [source],
            0,
            2,
            1,
            dynamic_relations=True,
        )
        seconds = []

        class Timings(logging.Handler):
            def emit(self, record):
                if " edges in " in (message := record.getMessage()):
                    seconds.append(float(message.split(" edges in ")[1].split()[0]))

        logger = logging.getLogger("torchbiggraph")
        logger.addHandler(Timings())
        logger.setLevel("INFO")
        logger.propagate = False
        list(train_and_report_stats(config))
    return len(graph.train) / min(seconds)
