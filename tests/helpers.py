"""Small seeded graphs, and other things that tests share."""

import os
import subprocess
import sys
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pyarrow as pa

from dglwa.graph.schema import Schema
from dglwa.graph.triples import FlatGraph, Triples

# One dimension throughout, so that few kernels need compiling.
QUICK = {"dim": 10, "blend": False, "calibrate": False, "estimate_weights": False, "refit": False}
TESTS = Path(__file__).parent
ODD = [
    "NA",
    "nan",
    "null",
    "007",
    "7",
    "7.0",
    "1e3",
    "5'-\"cap",
    "#x",
    "Zürich",
    "New York",
    "a,b;c",
    "<script>",
    "=1+1",
]


LOOPBACK = os.environ | {
    "GLOO_SOCKET_IFNAME": "lo" if sys.platform == "linux" else "lo0",
    "OMP_NUM_THREADS": "1",
}
TORCHRUN = [
    sys.executable,
    "-m",
    "torch.distributed.run",
    "--nproc-per-node=2",
    "--local-addr=127.0.0.1",
]
TORCHRUN += ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0"]


def family_rows(people=150, seed=0):
    """Households, with rules to find. A weight is set by its relation and its head's household."""
    rng, rows = np.random.default_rng(seed), []
    for a in range(people):
        home = a // 5
        rows.append((f"p{a}", "lives_in", f"town{home % 10}", 900))
        rows.append((f"p{a}", "likes", f"p{rng.integers(people)}", int(rng.integers(150, 200))))
        for b in range(5 * home, 5 * home + 5):
            if a != b and rng.random() < 0.9:
                rows.append((f"p{a}", "sibling", f"p{b}", 300 + 20 * home))
    return rows


def write_rows(path, rows):
    path.write_text("".join("\t".join(map(str, row)) + "\n" for row in rows), encoding="utf-8")
    return path


def random_graph(seed=0, entities=40, relations=3, count=300):
    """Distinct triples with self-loops, split 8:1:1."""
    rng = np.random.default_rng(seed)
    keys = rng.choice(entities * relations * entities, count, replace=False)
    triples = Triples.of(
        *np.unravel_index(keys, (entities, relations, entities)), rng.uniform(0.1, 1, count)
    )
    schema = Schema.untyped(
        pa.array([f"e{i}" for i in range(entities)]), [f"r{i}" for i in range(relations)]
    )
    a, b = count * 8 // 10, count * 9 // 10
    return FlatGraph(schema, triples[:a], triples[a:b], triples[b:])


def as_tuples(triples):
    return list(zip(*(column.tolist() for column in triples.columns[:3]), strict=True))


def labelled(flat):
    """{(head, relation, tail): weight} over all splits."""
    triples = flat.everything()
    columns = [column.to_pylist() for column in triples.labelled(flat.schema).values()]
    return dict(zip(zip(*columns, strict=True), triples.weight.tolist(), strict=True))


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.sources, self.text = set(), [], ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.sources += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


def finished(*command, **options):
    """Run a command that must succeed."""
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr[-3000:]
    return done
