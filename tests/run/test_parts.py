"""`fit` with the kernels off, with callbacks, and with a source of one's own."""

from collections import Counter

import dglwa  # isort: skip
import dgl
import numpy as np
import pytest
import torch
from helpers import QUICK
from scipy import sparse

from dglwa._kernels.rank import scan
from dglwa.prediction.sources.base import SOURCES
from dglwa.rules import inference
from dglwa.training import fused, table


@pytest.mark.parametrize(
    "settings",
    [
        {"model": "complex", "init_scale": 0.3},
        {"model": "transh", "loss": "margin", "negatives": 2, "weighting": "rw"},
    ],
)
def test_without_kernels_dgl_does_the_work_and_gives_the_same_figures(
    settings, family, monkeypatch
):
    settings = (
        QUICK
        | settings
        | {"weights": "product", "epochs": 3, "optimizer": "sgd", "learning_rate": 2}
    )
    by_kernels, calls = dglwa.fit(family, **settings), Counter()
    best = by_kernels.predict(head="p1", relation="likes")[0]
    for module, name in [
        (fused, "train_batches"),
        (fused, "SharedProducts"),
        (table, "update_rows"),
        (scan, "_scan"),
        (inference, "inference_edges"),
    ]:
        monkeypatch.setattr(module, name, None)

    def counting(method):
        def call(*args):
            calls[method.__name__, torch.is_grad_enabled()] += 1
            return method(*args)

        return call

    for name in ("apply_edges", "update_all", "out_edges"):
        monkeypatch.setattr(dgl.DGLGraph, name, counting(getattr(dgl.DGLGraph, name)))
    by_dgl = dglwa.fit(family, **settings, fused=False)
    assert calls.keys() == {
        ("apply_edges", False),
        ("apply_edges", True),
        ("update_all", True),
        ("out_edges", True),
    }
    torch.testing.assert_close(by_dgl.embeddings(), by_kernels.embeddings(), atol=1e-4, rtol=0)
    assert by_dgl.evaluate()["test"]["both"] == pytest.approx(
        by_kernels.metrics["test"]["both"], 1e-3
    )
    assert by_dgl.predict(head="p1", relation="likes")[0] == pytest.approx(best, abs=1e-3)


def test_callbacks_see_every_epoch_and_can_stop_training(family):
    events = []

    class Watch(dglwa.Callback):
        def on_train_begin(self, trainer):
            events.append("begin")

        def on_epoch_end(self, trainer, record):
            events.append(record)
            return record["epoch"] == 3

        def on_train_end(self, trainer):
            events.append(trainer.model().embeddings())

    run = dglwa.fit(family, **QUICK, validate_every=2, callbacks=[Watch()])
    assert events[:-1] == ["begin", *run.history] and len(run.history) == 3
    assert torch.equal(events[-1], run.embeddings())
    with pytest.raises(dglwa.InputError, match="Callback objects"):
        dglwa.fit(family, callbacks=[print])


def test_a_source_of_ones_own_is_one_class_that_is_combined_saved_and_explained(
    family, tmp_path, monkeypatch
):
    monkeypatch.setattr(SOURCES, "classes", dict(SOURCES.classes))

    class Neighbours(dglwa.prediction.Source):
        def fit(self, probe):
            self.links = np.stack([self.train.head, self.train.tail])

        def evidence(self, anchor, directed):
            links = sparse.csr_array((np.ones(self.links.shape[1]), self.links), (160, 160))
            return (links + links.T)[anchor] @ (links + links.T) / 10

        def explain(self, triple, examples):
            return [float(self.evidence(triple.head, triple.relation)[0, triple.tail[0]])]

        def state(self):
            return {"links": self.links}

        def load_state(self, arrays):
            self.links = arrays["links"]

    settings = QUICK | {"blend": True, "epochs": 1}
    test = dglwa.fit(family, **settings, sources=[Neighbours]).metrics["test"]
    assert test["blend"]["both"]["mrr"] > test["both"]["mrr"] + 0.2
    both = dglwa.fit(family, tmp_path, **settings, sources=[Neighbours, "rules"])
    loaded = dglwa.load(tmp_path)
    assert loaded.sources.keys() == {"neighbours", "rules", "embedding", "popularity"}
    assert loaded.evaluate()["test"] == both.metrics["test"]
    assert loaded.explain("p1", "sibling", "p2")["neighbours"][0] > 0
    del SOURCES.classes["neighbours"]
    with pytest.raises(dglwa.InputError, match=r"^Unknown source 'neighbours'"):
        dglwa.load(tmp_path)
