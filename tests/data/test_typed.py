"""Several files and node tables as one heterograph; names; and graphs that grow."""

import dglwa  # isort: skip
import dgl
import numpy as np
import pandas as pd
import pytest
from helpers import QUICK, labelled

from dglwa.data.grow import grow
from dglwa.data.load import load_flat
from dglwa.data.options import DataOptions
from dglwa.data.queries import read_triples

NODES = """id,type,name,description,mass
d1,drug,aspirin,a painkiller,180.2
d2,drug,ibuprofen,,206
s1,disease,cold,a virus,
s2,disease,cold,feeling chilly,
s3,disease,pain,,
g1,gene,pain,,
g2,gene,,,
x9,gene,unlinked,,
"""
FACTS = {
    ("d1", "treats", "s1"): 900,
    ("d1", "treats", "s3"): 500,
    ("d2", "treats", "s2"): 700,
    ("d2", "binds", "g1"): 1,
    ("g1", "touches", "g2"): 1,
    ("g2", "touches", "g1"): 1,
}
RATINGS = pd.DataFrame({"user": [1, 1, 2], "item": [1, 2, 2], "rating": [5, 3, 4]})


@pytest.fixture
def folder(tmp_path):
    (folder := tmp_path / "graph").mkdir()
    (folder / "nodes.csv").write_text(NODES)
    (folder / "treats.csv").write_text("source,target,score\nd1,s1,900\nd1,s3,500\nd2,s2,700\n")
    (folder / "more.tsv").write_text("d2\tbinds\tg1\n")
    (folder / "touches.csv").write_text("gene1,gene2\ng1,g2\n")
    (folder / "README.md").write_text("Not an edge\n")
    return folder


def test_a_folder_or_a_list_of_files_is_one_heterograph(folder):
    edges = [folder / name for name in ("treats.csv", "more.tsv", "touches.csv")]
    listed = dglwa.read_graph(edges, nodes=pd.read_csv(folder / "nodes.csv"))
    for g in (dglwa.read_graph(folder), listed):
        assert g.canonical_etypes == [
            ("drug", "binds", "gene"),
            ("drug", "treats", "disease"),
            ("gene", "touches", "gene"),
        ]
        assert labelled(load_flat(g)) == FACTS and sorted(g.labels["gene"]) == ["g1", "g2"]
        assert sorted(g.ndata["feat"]["drug"].flatten().tolist()) == pytest.approx([180.2, 206])
    part = load_flat(dgl.edge_type_subgraph(listed, ["treats"])).schema
    assert part.texts.take(part.entity_ids(["aspirin"])).to_pylist() == ["a painkiller"]
    found = dglwa.inspect(folder)
    assert found["node_types"] == {"disease": 3, "drug": 2, "gene": 2}
    assert any("Left out 1 node with no edge" in note for note in found["notes"])
    assert load_flat(folder, DataOptions(typed=False)).schema.node_types == ["entity"]


def test_names_stand_for_labels(folder):
    schema = load_flat(folder).schema
    ids = schema.entity_ids(["aspirin", "g2"])
    assert schema.entity_labels(ids).to_pylist() == ["d1", "g2"]
    assert schema.entity_names(ids).to_pylist() == ["aspirin", "g2"]
    pain = schema.entity_ids(["pain", "pain"], schema.relation_ids(["treats", "binds"]))
    assert schema.entity_labels(pain).to_pylist() == ["s3", "g1"]
    with pytest.raises(dglwa.InputError, match=r"s1 \(disease: a virus\); s2 \(disease: feeling"):
        schema.entity_ids(["cold"], schema.relation_ids(["treats"]))
    with pytest.raises(dglwa.InputError, match="Did you mean 'aspirin'"):
        schema.entity_ids(["Asprin"])


def test_a_run_keeps_names_texts_and_features(folder, tmp_path, cli):
    flags = [x for key, value in QUICK.items() for x in ("--set", f"{key}={value}")]
    (folder / "nodes.csv").rename(nodes := tmp_path / "about.csv")
    files, out = sorted(folder.glob("*.?sv")), tmp_path / "run"
    cli("train", *files, "--nodes", nodes, "--epochs", 1, "--out", out, *flags)
    saved, read = dglwa.load(out).flat, load_flat(files, DataOptions(nodes=nodes))
    assert saved.schema.names == read.schema.names and saved.schema.texts == read.schema.texts
    assert saved.feature_names == ("mass",) and np.array_equal(saved.features, read.features)
    said = cli("predict", out, "--head", "aspirin", "--relation", "treats").out
    assert "s2" in said and "g1" not in said and "d2" not in said
    assert "another input" in cli("rules", *files, "--nodes", nodes, "--out", nodes, status=2).err


def test_users_and_items_that_share_an_id_stay_apart():
    g = dglwa.read_graph(RATINGS, nodes=pd.DataFrame({"itemId": [1, 2], "title": ["Up", "Jaws"]}))
    assert g.labels == {"item": ["1", "2"], "user": ["1", "2"]}
    schema = load_flat(g).schema
    assert schema.entity_labels(schema.entity_ids(["Jaws"])).to_pylist() == ["item:2"]
    with pytest.raises(dglwa.InputError, match="Add a column called type"):
        dglwa.read_graph(RATINGS, nodes=pd.DataFrame({"id": [1], "name": ["Up"]}))
    both = pd.DataFrame({"id": [1, 1], "type": ["user", "item"]})
    with pytest.raises(dglwa.InputError, match=r"several node types.*--head-type"):
        dglwa.read_graph(pd.DataFrame({"head": [1], "tail": [1]}), nodes=both)
    with pytest.raises(dglwa.InputError, match="lists none of the graph's entities"):
        dglwa.read_graph(RATINGS, nodes=pd.DataFrame({"id": ["x"], "name": ["Up"]}))


def test_the_headers_of_several_files_agree_on_their_types(tmp_path):
    (tmp_path / "binds.csv").write_text("drug,protein\n1,1\n")
    (tmp_path / "causes.csv").write_text("geneId,diseaseId\n1,1\n")
    (tmp_path / "touches.csv").write_text("gene1,gene2\n1,2\n")
    assert {(h, t) for h, _, t in labelled(load_flat(tmp_path))} == {
        ("drug:1", "protein:1"),
        ("protein:1", "disease:1"),
        ("protein:1", "protein:2"),
        ("protein:2", "protein:1"),
    }
    assert load_flat(tmp_path / "touches.csv").schema.node_types == ["entity"]


def test_neo4js_id_spaces(tmp_path):
    (tmp_path / "actor_nodes.csv").write_text("personId:ID(Actor),name,:LABEL\n1,Ann,Person\n")
    (tmp_path / "film_nodes.csv").write_text("filmId:ID(Film),title,year:int\n1,Up,2009\n")
    (tmp_path / "roles.csv").write_text(":START_ID(Actor),role,:END_ID(Film),:TYPE\n1,Al,1,IN\n")
    flat = load_flat(tmp_path)
    assert labelled(flat) == {("Actor:1", "IN", "Film:1"): 1}
    assert flat.schema.names.to_pylist() == ["Ann", "Up"] and flat.features.tolist() == [
        [0],
        [2009],
    ]


def test_a_relation_may_join_several_pairs_of_types():
    rows = [("a", "user", "likes", "x", "item"), ("a", "user", "likes", "b", "user")]
    rows += [("s", "shop", "sells", "x", "item")]
    names = ["head", "head_type", "relation", "tail", "tail_type"]
    schema = load_flat(pd.DataFrame(rows, columns=names)).schema
    asked = read_triples(schema, [("b", "likes", "a"), ("b", "likes", "x")], DataOptions())
    assert asked.relation.tolist() == [1, 0] and schema.relation_ids(["sells"]).tolist() == [2]
    with pytest.raises(dglwa.InputError, match="user:likes:item, user:likes:user"):
        schema.relation_ids(["likes"])


def test_an_entity_that_the_table_lacks_takes_its_relations_type(folder):
    (folder / "more.tsv").write_text("d2\tbinds\tg1\nd2\tbinds\tg7\n")
    flat = load_flat(folder)
    assert "g7" in flat.schema.bare_labels("gene").to_pylist() and flat.schema.num_relations == 3
    assert any("no stated type" in note for note in flat.notes)


def test_a_graph_grows(folder):
    old = load_flat(folder)
    facts = [("d3", "treats", "pain"), ("g2", "touches", "g5"), ("d1", "treats", "s1")]
    nodes = pd.DataFrame({"id": ["d3", "s9"], "type": ["drug", "disease"], "mass": [151, None]})
    new, ids, added, _ = grow(old, facts, nodes=nodes.assign(text=[None, "only words"]))
    schema = new.schema
    brought = {("d3", "treats", "s3"): 700, ("g2", "touches", "g5"): 1, ("g5", "touches", "g2"): 1}
    assert labelled(new) == FACTS | brought
    assert labelled(type(new).whole(schema, added)) == brought
    assert schema.entities.take(ids) == old.schema.entities
    assert schema.names.take(ids) == old.schema.names
    assert np.array_equal(new.features[ids], old.features)
    d3, s9, g5 = schema.entity_ids(["d3", "s9", "g5"])
    assert [schema.node_types[t] for t in schema.types_of([d3, s9, g5])] == [
        "drug",
        "disease",
        "gene",
    ]
    assert new.features[d3] == 151 and schema.texts[s9].as_py() == "only words"
    assert grow(old, None, nodes=nodes).graph.schema.num_entities == old.schema.num_entities + 2


def test_growing_keeps_types_apart_and_refuses_what_does_not_fit(folder):
    grown = grow(load_flat(RATINGS), pd.DataFrame({"user": [3], "item": [3], "rating": [2]}))
    assert labelled(grown.graph)["user:3", "linked_to", "item:3"] == 2
    for fact, message in [
        (("d1", "treat", "s1"), "Unknown relation 'treat'. Did you mean 'treats'"),
        (("d1", "treats", "g2"), "row 1: 'treats' needs a disease there, and 'g2' is not one"),
    ]:
        with pytest.raises(dglwa.InputError, match=message):
            grow(load_flat(folder), [fact])


def test_hetionets_tables(data_root):
    schema = load_flat(data_root / "typed").schema
    assert schema.num_entities == 7642 and schema.node_types == ["Compound", "Disease", "Gene"]
    assert schema.bare_labels("Compound")[schema.entity_ids(["Goserelin"])[0]].as_py() == (
        "Compound::DB00014"
    )


@pytest.mark.parametrize("name", ["cn15k", "wn18rr", "fb15k-237"])
def test_the_benchmarks_take_their_names(name, data_root):
    plain = load_flat(data_root / name).schema
    named = load_flat(
        data_root / name, DataOptions(nodes=data_root / f"names/{name}.tsv.gz")
    ).schema
    assert named.entities == plain.entities and named.names.null_count == 0
    assert (named.texts is not None) == (name == "wn18rr")
