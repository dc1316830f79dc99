"""Holding out the latest facts, and whole entities."""

import numpy as np
import pandas as pd
import pytest
from helpers import QUICK, as_tuples, family_rows, labelled

import dglwa
from dglwa.data.load import load_flat
from dglwa.data.options import DataOptions
from dglwa.graph.triples import FlatGraph
from dglwa.transforms import SplitEdges
from dglwa.transforms.splitting import split_graph


def split(source, by, **options):
    flat = load_flat(source, DataOptions(split=by))
    return split_graph(flat, split=by, **options)


def by_split(flat):
    parts = flat.splits | {f"arriving {name}": part for name, part in flat.arriving.items()}
    return {name: set(labelled(FlatGraph.whole(flat.schema, x))) for name, x in parts.items()}


@pytest.fixture(scope="module")
def dated():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.integers(60, size=(1000, 2)), columns=["source", "target"])
    days = pd.to_timedelta(rng.integers(200, size=1000), "D")
    return frame.assign(date=(pd.Timestamp("2020-01-01") + days).strftime("%Y-%m-%d"))


def test_the_latest_facts_are_held_out_with_their_restatements(dated):
    first = {}
    for source, target, date in dated.sort_values("date").itertuples(index=False):
        first.setdefault(frozenset((str(source), str(target))), date)
    parts = by_split(flat := split(dated, "time"))
    train, valid, test = ([first[frozenset((h, t))] for h, _, t in x] for x in parts.values())
    assert max(train) < min(valid) and max(valid) < min(test)
    assert [len(valid), len(test)] == pytest.approx([len(flat.everything()) / 10] * 2, abs=5)
    g = dglwa.read_graph(dated, time_column="date")
    assert by_split(split(g, "time")) == by_split(load_flat(SplitEdges(by="time")(g))) == parts


def test_a_split_by_time_says_what_it_lacks(dated):
    for source, message in [
        (dated.drop(columns="date"), "--time-column"),
        (dated.assign(date=2020), "only 1 distinct time"),
        (dated.assign(date="01/02/2024"), "row 1: the time '01/02/2024' is not a date"),
        ({"train": dated, "test": dated}, "split already"),
    ]:
        with pytest.raises(dglwa.InputError, match=message):
            split(source, "time")


@pytest.mark.parametrize("relations", [[], ["sibling"]])
def test_whole_entities_are_held_out(relations):
    rows = family_rows(400)
    flat = split(rows, "entity", relations=relations)
    assert labelled(flat) == labelled(load_flat(rows)) and len(set(flat.train.relation)) == 3
    known = {*flat.train.head, *flat.train.tail}
    for name in ("valid", "test"):
        asked, arriving = flat.splits[name], flat.arriving[name]
        new = {*asked.head, *asked.tail} - known
        assert len(new) == pytest.approx(41, abs=4) and new <= {*arriving.head, *arriving.tail}
        assert all((h in known) != (t in known) for h, _, t in as_tuples(asked))
        assert not set(as_tuples(asked.reversed())) & set(as_tuples(flat.everything())) - set(
            as_tuples(asked)
        )
        if relations:
            assert set(asked.relation) == set(flat.schema.relation_ids(relations))
        else:
            ends = [np.append(part.head, part.tail) for part in (asked, flat.everything())]
            share = np.isin(ends[0], list(new)).sum() / np.isin(ends[1], list(new)).sum()
            assert share == pytest.approx(0.5, abs=0.07)
    assert by_split(split(rows[::-1], "entity", relations=relations)) == by_split(flat)
    assert by_split(split(rows, "entity", relations=relations, seed=1)) != by_split(flat)


def test_arriving_links_are_saved_and_go_with_the_graph(family, tmp_path):
    dglwa.fit(family, tmp_path, **QUICK, epochs=1, data={"split": "entity"})
    run, expected = dglwa.load(tmp_path), by_split(split(family, "entity"))
    assert by_split(run.flat) == by_split(load_flat(run.graph)) == expected
    assert by_split(load_flat(SplitEdges(by="entity")(dglwa.read_graph(family)))) == expected
