"""What a PyKEEN user writes in place of each command: pykeen_commands.py COMMAND DATA RUN"""

import functools
import sys
from pathlib import Path

import torch

SETTINGS = {"model": "transe", "dim": 50, "batch_size": 1024, "epochs": 2}
HELD_OUT = 300  # triples in valid, and in test
HEAD, RELATION = "entity:1", "rel:1"


def read(data):
    from pykeen.triples import TriplesFactory

    return TriplesFactory.from_path(data, load_triples_kwargs={"column_remapping": [0, 1, 2]})


def split(data):
    whole = read(data)
    share = HELD_OUT / whole.num_triples
    return whole.split([1 - 2 * share, share, share], random_state=0)


def inspect(data, run):
    from pykeen.triples.analysis import get_entity_counts, get_relation_counts

    parts = [part.mapped_triples for part in split(data)]
    return [count(part) for count in (get_entity_counts, get_relation_counts) for part in parts]


def train(data, run):
    from pykeen.pipeline import pipeline

    training, valid, test = split(data)
    result = pipeline(
        training=training,
        validation=valid,
        testing=test,
        model=SETTINGS["model"],
        model_kwargs={"embedding_dim": SETTINGS["dim"]},
        training_kwargs={"batch_size": SETTINGS["batch_size"]},
        epochs=SETTINGS["epochs"],
        evaluation_kwargs={"batch_size": 4},
        random_seed=0,
        use_tqdm=False,
    )
    result.save_to_directory(run)
    torch.save([valid.mapped_triples, test.mapped_triples], Path(run, "held_out.pt"))
    return result


@functools.cache
def load(run):
    from pykeen.triples import TriplesFactory

    model = torch.load(Path(run, "trained_model.pkl"), weights_only=False)
    return model, TriplesFactory.from_path_binary(Path(run, "training_triples"))


def evaluate(data, run):
    from pykeen.evaluation import RankBasedEvaluator

    (model, training), (valid, test) = load(run), torch.load(Path(run, "held_out.pt"))
    known = [training.mapped_triples, valid]
    return RankBasedEvaluator().evaluate(
        model, test, 4, additional_filter_triples=known, use_tqdm=False
    )


def predict(data, run):
    from pykeen.predict import predict_target

    model, training = load(run)
    found = predict_target(model, head=HEAD, relation=RELATION, triples_factory=training)
    return found.filter_triples(training).df.head(10)


def score(triples, run):
    from pykeen.predict import predict_triples

    model, training = load(run)
    found = predict_triples(model, triples=triples, triples_factory=training, batch_size=4096)
    return found.process(training).df


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
