"""Each format and each source's columns are read rightly, or refused with a flag that works."""

import json
import lzma
import tarfile
import unicodedata
import zipfile
from types import SimpleNamespace

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import torch
from helpers import labelled
from scipy import sparse

import dglwa
from dglwa.data.load import load_flat, read_flat
from dglwa.data.options import DataOptions

PEOPLE = ["Ann", "Bob", "Cy", "Di", "Ed", "Flo", "Gus", "Hal"]
PAIRS = [(a, (a + step) % 8) for step in (1, 3) for a in range(8)]
EDGES = [(PEOPLE[a], PEOPLE[b], i + 2) for i, (a, b) in enumerate(PAIRS)]
WEIGHTED = {(a, "linked_to", b): w for a, b, w in EDGES}
PLAIN = dict.fromkeys(WEIGHTED, 1)
NUMBERED = {(str(a), "linked_to", str(b)): i + 2 for i, (a, b) in enumerate(PAIRS)}
RELATED = {(a, "ab"[w % 2], b): 1 for a, b, w in EDGES}
RATED = {(f"user:{h}", r, f"item:{t}"): w for (h, r, t), w in NUMBERED.items()}


def lines(pattern, top=""):
    """{a} and {b} are names, {i} and {j} numbers, {r} a relation, {w} a weight, {t} a time."""
    return top + "".join(
        pattern.format(a=a, b=b, i=i, j=j, w=w, r="ab"[w % 2], t=1_400_000_000 + w) + "\n"
        for (a, b, w), (i, j) in zip(EDGES, PAIRS, strict=True)
    )


def read(tmp_path, content, name="graph.txt", **options):
    (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return read_flat(tmp_path / name, DataOptions.parse(options))


CLEAR = {
    "whole scores": (lines("{a} {b} {w}"), WEIGHTED),
    "aligned": (lines("  {a:6}{b:6}{w:4}"), WEIGHTED),
    "unknown header": (lines("{a};{b};{w}", "Von;Nach;Gewicht\n"), WEIGHTED),
    "title and unknown header": (lines("{a},{b},{w}", "Post\n\nby,for,letters\n"), WEIGHTED),
    "header of column words": (lines("{a},{b}", "Person A,Person B\n"), PLAIN),
    "header in a comment": (lines("{b} {a} {w}", "# Mail\n# target source weight\n#\n"), WEIGHTED),
    "relation last": (lines("{a}\t{b}\t{r}"), RELATED),
    "relation first": (lines("{r}\t{a}\t{b}"), RELATED),
    "times": (lines("{a} {b} {t}"), PLAIN),
    "dated triples": (lines("{a}\t{r}\t{b}\t2014-05-{w:02}"), RELATED),
    "R's row names": ('"from" "to"\n"1" "a" "b"\n"2" "b" "c"\n', None),
    "pandas without names": (lines("{w},{a},{r},{b}", ",0,1,2\n"), RELATED),
    "Gephi": (lines("{a},{b},Directed,{r}", "Source,Target,Type,Label\n"), RELATED),
    "KGTK": (lines("{a}\t{r}\t{b}", 'node1\tlabel\tnode2\nAnn\tname\t"Ann Lee"\n'), RELATED),
    "KGX": (lines("{a},x,{r},{b}", "subject,relation,predicate,object\n"), RELATED),
    "Neo4j": (
        lines("{i},{w},{j}", ":START_ID(user),weight:int,:END_ID(item)\n"),
        RATED,
    ),
    "KONECT": (lines("{i}\t{j} {w} {t}", "% asym posweighted\n% 16 8 8\n"), NUMBERED),
    "MovieLens": (lines("{i}::{j}::{w}::{t}"), RATED),
    "ratings": (lines("{i},{j},{w},ok", "user_id,item_id,rating,review\n"), RATED),
    "NetworkX's edge list": (lines("{a} {b} {{'weight': {w}}}"), WEIGHTED),
    "JSON Lines": (lines('{{"from": "{a}", "to": "{b}", "score": {w}}}'), WEIGHTED),
    "UTF-16": (lines("{a}\t{b}\t{w}").encode("utf-16"), WEIGHTED),
}


@pytest.mark.parametrize("form", CLEAR)
def test_clear_files_need_no_flags(form, tmp_path):
    content, expected = CLEAR[form]
    short = {("a", "linked_to", "b"): 1, ("b", "linked_to", "c"): 1}
    assert labelled(read(tmp_path, content)) == (expected or short)


EDGE_LIST = {"head_column": 1, "tail_column": 2, "weight_column": 3}
UNCLEAR = {
    "all integers": (lines("{i} {j} {w}"), {"weight_column": 3}, NUMBERED),
    "a time last": (
        lines("{i}\t{j}\t{w}\t{t}"),
        EDGE_LIST | {"head_type": "user", "tail_type": "item"},
        RATED,
    ),
    "a header of plain words": (lines("{a},{b}", "Boss,Underling\n"), {"header": "yes"}, PLAIN),
    "a line of counts": (lines("{i} {j}", "8 16\n"), {"header": "yes"}, dict.fromkeys(NUMBERED, 1)),
    "signs": (lines("{a} {b} -{w}"), {"negative_weights": "absolute"}, WEIGHTED),
    "p-values": (
        lines("{a},{b},1e-{w}", "source,target,p_value\n"),
        {"weight_transform": "neglog10"},
        WEIGHTED,
    ),
    "distances": (
        "from,to,distance\na,b,4\n",
        {"weight_transform": "reciprocal"},
        {("a", "linked_to", "b"): 0.25},
    ),
    "a grid": (
        "plant,bee,wasp,moth,fly\nrose,2,0,,0\nlily,0,0,0,3\niris,0,0,0,0\nfern,0,0,0,0\n",
        {"format": "matrix"},
        {("rose", "linked_to", "bee"): 2, ("lily", "linked_to", "fly"): 3},
    ),
}


@pytest.mark.parametrize("form", UNCLEAR)
def test_unclear_files_are_refused_with_flags_that_work(form, tmp_path):
    content, flags, expected = UNCLEAR[form]
    with pytest.raises(dglwa.InputError) as refusal:
        read(tmp_path, content)
    for name, value in flags.items():
        assert f"--{name.replace('_', '-')} {value}" in str(refusal.value)
    assert labelled(read(tmp_path, content, **flags)) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (lines("{a}\t{b}\t{r}\t2290982{w}"), "column 3 looks like the relation"),
        (lines("{i},{j},fun{w}", "userId,movieId,tag\n"), "'movieId' has too many labels"),
        (lines("{a}\tx{w}\t{w}"), "looks like a weight"),
        (lines("{a} {b} {w}") + "Ann Ed high\n", "line 17: the weight 'high'"),
        ("subject,object,negated\na,b,maybe\n", "'maybe' is neither true nor false"),
        ("<!DOCTYPE html>\n<html lang=en>\n", "is a web page"),
        ('{"head": "a", "tail": "b"}\n{oops\n', "line 2: not JSON"),
        ("<graphml><oops", "cannot be read as graphml"),
    ],
    ids=range(8),
)
def test_no_score_becomes_a_tail_and_no_junk_a_graph(content, message, tmp_path):
    with pytest.raises(dglwa.InputError, match=message):
        read(tmp_path, content)


def test_numbered_flags_leave_a_header_a_header(tmp_path):
    content = lines("{w}\tx\t{a}\t{b}\tPMID:{t}", "id\tnote\tbait\tprey\tpaper\n")
    assert labelled(read(tmp_path, content, head_column=3, tail_column=4)) == PLAIN


def test_negated_and_negative_rows(tmp_path):
    flat = read(tmp_path, "subject,object,negated\na,b,True\nb,c,\n").with_non_links_apart()
    assert list(labelled(flat)) == [("b", "linked_to", "c")] and len(flat.non_links["train"]) == 1
    signed = "head,relation,tail,weight\na,trusts,b,-3\nb,trusts,c,2\n"
    assert list(labelled(read(tmp_path, signed, negative_weights="non-link")).values()) == [0, 2]
    assert labelled(read(tmp_path, signed, negative_weights="opposite")) == {
        ("a", "negative_trusts", "b"): 3,
        ("b", "trusts", "c"): 2,
    }


def test_only_undirected_rows_are_mirrored(tmp_path):
    flat = read(tmp_path, "Source,Target,Type\na,b,Undirected\nb,c,Directed\n")
    assert {(h, t) for h, _, t in labelled(flat)} == {("a", "b"), ("b", "a"), ("b", "c")}


def test_archives(tmp_path):
    content = lines("{a} {b} {w}")
    assert labelled(read(tmp_path, lzma.compress(content.encode()), "a.txt.xz")) == WEIGHTED
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("set/train.txt", content)
        archive.writestr("set/test.txt", "Ann Cy 7\n")
        archive.writestr("set/README.md", "Some words here\n")
    flat = load_flat(tmp_path / "a.zip")
    assert len(flat.test) == 1 and labelled(flat) == WEIGHTED | {("Ann", "linked_to", "Cy"): 7}
    (tmp_path / "bad.txt").write_text(content + "Ann\n")
    with tarfile.open(tmp_path / "a.tar.gz", "w:gz") as archive:
        archive.add(tmp_path / "bad.txt", "set/bad.txt")
    with pytest.raises(dglwa.InputError, match=r"a.tar.gz/set/bad.txt, line 17"):
        load_flat(tmp_path / "a.tar.gz")


def write_workbook(path, sheets):
    """The least that makes an OpenDocument spreadsheet, which calamine reads as it does Excel's."""
    cell = '<table:table-cell office:value-type="string" office:string-value="{}"/>'
    tables = "".join(
        f'<table:table table:name="{name}">'
        + "".join(
            f"<table:table-row>{''.join(map(cell.format, r))}</table:table-row>" for r in rows
        )
        + "</table:table>"
        for name, rows in sheets.items()
    )
    with zipfile.ZipFile(path, "w") as book:
        book.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        book.writestr("META-INF/manifest.xml", "<manifest/>")
        book.writestr("content.xml", f"<office:spreadsheet>{tables}</office:spreadsheet>")
    return path


def test_a_workbooks_sheets(tmp_path):
    sheets = {"mail": [("from", "to", "count"), *EDGES], "calls": [("from", "to"), ("Ann", "Cy")]}
    path = write_workbook(tmp_path / "b.ods", sheets | {"nodes": [("id", "name"), ("Cy", "Cyril")]})
    with pytest.raises(dglwa.InputError, match="--sheet 'mail'"):
        load_flat(path)
    flat = load_flat(path, DataOptions(sheet="mail"))
    assert labelled(flat) == WEIGHTED and flat.schema.names.drop_null().to_pylist() == ["Cyril"]
    assert load_flat(path, DataOptions(sheet="all")).schema.relations == ["mail", "calls"]


@pytest.mark.parametrize("suffix", ["graphml", "gexf", "gml", "net", "json"])
def test_networkx_graphs_and_their_files(suffix, tmp_path):
    graph = nx.DiGraph()
    graph.add_weighted_edges_from(EDGES)
    writers = {
        "net": nx.write_pajek,
        "json": lambda g, path: path.write_text(json.dumps(nx.node_link_data(g, edges="links"))),
    }
    (writers.get(suffix) or getattr(nx, f"write_{suffix}"))(graph, tmp_path / f"g.{suffix}")
    assert labelled(load_flat(tmp_path / f"g.{suffix}")) == labelled(load_flat(graph)) == WEIGHTED
    assert len(load_flat(graph.to_undirected()).train) == 2 * len(EDGES)


def test_a_networkx_graph_brings_its_types_names_and_keys():
    graph = nx.MultiGraph()
    graph.add_node(1, type="drug", name="aspirin", mass=180)
    graph.add_nodes_from([0, 2], type="disease")
    graph.add_edges_from([(0, 1, "treats", {}), (1, 2, "causes", {"weight": 0.5})])
    flat = load_flat(graph)
    assert labelled(flat) == {("0", "treats", "1"): 1, ("2", "causes", "1"): 0.5}
    aspirin = flat.schema.entity_ids(["aspirin"])
    assert flat.features[aspirin].tolist() == [[180]] and flat.schema.node_types[1] == "drug"


def test_matrices(tmp_path):
    matrix = sparse.coo_array(([w for *_, w in EDGES], np.array(PAIRS).T))
    frame = pd.DataFrame(matrix.toarray(), PEOPLE, PEOPLE)
    assert labelled(load_flat(matrix.tocsr())) == NUMBERED
    assert labelled(load_flat(frame)) == labelled(read(tmp_path, frame.to_csv())) == WEIGHTED
    assert labelled(read(tmp_path, frame.astype(float).to_csv(float_format="%e"))) == WEIGHTED
    assert load_flat(matrix.tocsr()[:5]).schema.node_types == ["column", "row"]
    banner = "%%MatrixMarket matrix coordinate real symmetric\n3 3 1\n2 1 0.5\n"
    flat = read(tmp_path, banner, "m.mtx")
    assert labelled(flat) == {("2", "linked_to", "1"): 0.5} and flat.undirected


def test_sif_openke_and_turtle(tmp_path):
    found = labelled(read(tmp_path, "a pp b c\nb pd c\nd\n", "g.sif")).keys()
    assert found == {("a", "pp", "b"), ("a", "pp", "c"), ("b", "pd", "c")}
    assert list(labelled(read(tmp_path, "1\n4 5 0\n", "train2id.txt"))) == [("4", "0", "5")]
    turtle = (
        '@prefix : <u:> .\n:a :p :b, [] ; <http://www.w3.org/2000/01/rdf-schema#label> "Al" .\n'
    )
    flat = read(tmp_path, turtle, "g.ttl")
    assert list(labelled(flat)) == [("u:a", "u:p", "u:b"), ("u:a", "u:p", "_:b0")]
    assert flat.schema.entity_names([0, 1]).to_pylist() == ["Al", "u:b"]


def test_pyg_data():
    class Store(dict):
        """What the reader uses of PyG's storage, which the tests do not install."""

        __getattr__ = dict.__getitem__

        def is_edge_attr(self, name):
            return name.startswith("edge")

    class Data(SimpleNamespace):
        edge_stores = None

    buys = Store(_key=("user", "buys", "item"), edge_index=torch.tensor([[0, 1], [1, 1]]))
    buys |= {"edge_attr": torch.tensor([[0.5], [2.0]]), "train_mask": torch.tensor([True, False])}
    nodes = [Store(_key="user", num_nodes=2, x=torch.eye(2)), Store(_key="item", num_nodes=3)]
    flat = load_flat(Data(node_stores=nodes, edge_stores=[buys]))
    assert labelled(flat) == {("user:0", "buys", "item:1"): 0.5, ("user:1", "buys", "item:1"): 2}
    assert flat.features.shape == (5, 2) and not flat.is_split


def test_two_spellings_are_one_label_and_two_cases_get_a_notice():
    composed, apart = "Zürich", unicodedata.normalize("NFD", "Zürich")
    flat = load_flat([(composed, "in", "Bern"), (apart, "in", "bern")])
    assert flat.schema.entities.to_pylist() == [composed, "Bern", "bern"]
    assert flat.schema.entity_ids([apart]).tolist() == [0]
    assert any("differ only in case, such as 'Bern' and 'bern'" in note for note in flat.notes)
    # As a run that was saved with the other spelling holds it.
    graph = dglwa.read_graph([("a", "in", "b")])
    dglwa.set_labels(graph, ["a", apart])
    assert load_flat(graph).schema.entity_ids([composed, apart]).tolist() == [1, 1]


ANSWERS = {
    "all_integers.txt": {"weight_column": 3},
    "signed_trust.csv": EDGE_LIST | {"negative_weights": "absolute"},
    "u.data": EDGE_LIST | {"head_type": "user", "tail_type": "item"},
    "tiny_pvalues.tsv": {"weight_transform": "neglog10"},
    "wikidata_query.csv": {"head_column": "item", "tail_column": "twin"},
    "string_one_channel.txt": {"weight_column": "experimental"},
    "latin1.csv": {"encoding": "cp1252"},
}


def test_every_sample_gives_its_expected_reading(data_root):
    folder = data_root / "formats"
    for name, expected in json.loads((folder / "expected.json").read_text("utf-8")).items():
        flags = ANSWERS.get(name, {})
        if flags:
            with pytest.raises(dglwa.InputError, match=f"--{next(iter(flags)).replace('_', '-')}"):
                dglwa.inspect(folder / name)
            assert expected["ambiguous"], name
        flat = read_flat(folder / name, DataOptions.parse(flags)).with_non_links_apart()
        schema, triples = flat.schema, flat.train
        counts = len(triples), schema.num_entities, schema.num_relations
        assert counts == (expected["triples"], expected["entities"], expected["relations"]), name
        ends = schema.entity_ids(expected["first"][::2], np.array([schema.num_relations, 0]))
        assert ends.tolist() == [triples.head[0], triples.tail[0]], name
        assert schema.relations[0] == (expected["first"][1] or "linked_to"), name
        low, high = expected["weight"] or (1, 1)
        if "weight_transform" in flags:
            low, high = -np.log10([high, low])
        assert triples.weight.max() == pytest.approx(high), name
        assert low < 0 or triples.weight.min() == pytest.approx(low), name
