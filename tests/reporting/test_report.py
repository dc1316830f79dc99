"""The HTML report, and its search for the best new facts."""

import re

import numpy as np
import pyarrow as pa
import pytest
from helpers import TESTS, Page, as_tuples, family_rows
from worlds import grouped_rows, quick_fit

import dglwa
from dglwa.prediction import discovery
from dglwa.prediction.answers import Answerer
from dglwa.prediction.options import PredictOptions
from dglwa.reporting import figures, wording
from dglwa.reporting.new_facts import chains, new_facts


@pytest.fixture(autouse=True)
def few_facts(monkeypatch):
    monkeypatch.setattr("dglwa.reporting.new_facts._FACTS", 4)


@pytest.fixture
def page(tmp_path, monkeypatch):
    """Without the plots, which take most of the time."""
    monkeypatch.setattr(figures, "draw", lambda plot, subject: None)
    return lambda runs: Page(dglwa.report(runs, tmp_path / "report.html").read_text("utf-8"))


def discovered(run):
    answerer = Answerer(run.served, PredictOptions(top=20), None)
    return discovery.discover(answerer, np.arange(run.flat.schema.num_relations))


def pairs(triples):
    return [frozenset((head, tail)) for head, _, tail in as_tuples(triples)]


def triple(row):
    return row["head"], row["relation"], row["tail"]


def test_it_opens_with_the_verdict_and_then_the_facts_that_predict_gives(trained, page):
    facts, text = new_facts(trained), page(trained).text
    every = [
        row
        for relation in trained.flat.schema.relations
        for row in trained.predict(relation=relation, unlinked=True, top=1)
    ]
    best = facts["unlinked"][0]
    assert best["score"] == pytest.approx(max(row["score"] for row in every), abs=1e-4)
    assert best == trained.explain(*triple(best)) | {"chains": best["chains"]}
    claim = "1. {} {} {}".format(*triple(best))
    marks = [
        "among the first 10 answers",
        "Guessing the commonest answers",
        claim,
        f"probability {wording.percent(best['probability'])}",
        f"weight {wording.amount(best['weight'])}",
        "Patterns in your data",
        "WaMRR",
    ]
    places = [text.index(mark) for mark in marks]
    assert places == sorted(places) and "?a" not in text and "not complete" not in text
    assert "If Y sibling X, then X sibling Y." in text


def test_a_drawing_walks_known_facts_from_the_head_to_the_tail(trained):
    known, facts = {row[:3] for row in family_rows()}, new_facts(trained)
    rows = facts["unlinked"] + facts["linked"]
    for without in ([], ["paths"]):  # without paths, the rules' facts are drawn
        drawn = [(row, chain) for row in rows for chain in chains(row | dict.fromkeys(without, ()))]
        assert drawn
        for row, chain in drawn:
            stops = [row["head"], *(step.fact[step.end] for step in chain)]
            assert stops[-1] == row["tail"]
            for step, *ends in zip(chain, stops, stops[1:], strict=False):
                head, tail = ends if step.is_forward else ends[::-1]
                assert (head, step.fact["relation"], tail) in known


def test_a_pair_comes_once_and_no_reverse_of_a_known_fact_is_listed(trained):
    known = {row[:3] for row in family_rows()}
    plain = trained.predict(relation="sibling", top=20)
    assert sum(triple(row)[::-1] in known for row in plain) > 5
    found = discovered(trained)
    listed = pairs(found.unlinked) + pairs(found.linked)
    assert len(set(listed)) == len(listed) and len(found.unlinked) == 20
    assert not set(pairs(found.unlinked)) & set(pairs(trained.flat.everything()))
    labels = (column.to_pylist() for column in found.linked.labelled(trained.flat.schema).values())
    assert not {(t, r, h) for h, r, t in zip(*labels, strict=True) if r == "sibling"} & known


def test_a_large_graph_gets_a_bounded_search_that_repeats(trained, page, monkeypatch):
    monkeypatch.setattr(discovery, "_MOST", 60)
    found = discovered(trained)
    assert 40 < found.asked <= 60 and found.possible == 3 * 160
    assert as_tuples(found.unlinked) == as_tuples(discovered(trained).unlinked)
    assert "The search was not complete" in page(trained).text


def test_a_weights_interval_is_shown_when_a_row_has_one(trained, page, monkeypatch):
    table = Answerer.table

    def with_interval(*arguments):
        found = table(*arguments)
        columns = {"weight_low": [123.0] * len(found), "weight_high": [456.0] * len(found)}
        return pa.table(dict(zip(found.column_names, found.columns, strict=True)) | columns)

    monkeypatch.setattr(Answerer, "table", with_interval)
    assert "(123 to 456)" in page(trained).text


def test_a_bare_run_keeps_names_as_text_and_claims_nothing_that_it_lacks(page, tmp_path):
    rows = [(h, "<i>$r$", t) for h, _, t in grouped_rows(300, 60, relations=1)]
    nodes = tmp_path / "nodes.tsv"
    nodes.write_text("id\tname\n" + "".join(f"e{i}\t<script>_${i}$\n" for i in range(60)))
    run = quick_fit(rows, data={"nodes": nodes, "valid": 0, "test": 0})
    found = page(run)
    assert re.search(r"1\. <script>_\$\d+\$ <i>\$r\$ <script>", found.text)
    assert not found.tags & {"script", "i"} and run.rules is None
    assert "nothing says how far to trust it" in found.text and "no probabilities" in found.text
    assert not re.search(r"probability \d|weight \d|None|\bnan\b", found.text)


def test_only_the_relations_that_were_judged_are_searched(family):
    facts = new_facts(quick_fit(family, data={"relations": ["likes"]}))
    assert {row["relation"] for row in facts["unlinked"] + facts["linked"]} == {"likes"}


def test_runs_of_earlier_formats_stand_side_by_side(page):
    text = page([TESTS / f"format-{number}" for number in (1, 2, 3)]).text
    assert text.count("An earlier version") == text.count("The search asked about every") == 3


def test_it_replaces_its_own_page(family, page):
    run = quick_fit(family)
    assert page(run).text == page(run).text
