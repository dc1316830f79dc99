"""Files as people save them."""

import csv
import gzip
import io
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from helpers import ODD, labelled, write_rows

import dglwa
from dglwa.data.load import load_flat
from dglwa.data.options import DataOptions
from dglwa.graph.triples import Triples
from dglwa.transforms.scaling import Scaling

ROWS = [
    ("aspirin", "treats", "pain", 0.5),
    ("pain", "near", "fever", 0.25),
    ("007", "treats", "7", 1.0),
]
CLEAN = {row[:3]: row[3] for row in ROWS}


def text(separator="\t", end="\n", header=None, rows=ROWS):
    return "".join(
        separator.join(map(str, row)) + end for row in ([header] if header else []) + rows
    )


def read(tmp_path, content, name="graph.txt", **options):
    (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return load_flat(tmp_path / name, DataOptions.parse(options))


HEADER = ("Subject", "PREDICATE", "object", "Confidence")
FORMS = {
    "tab": text(),
    "comma": text(","),
    "comma and space": text(", "),
    "space": text(" "),
    "bar": text("|"),
    "semicolon, decimal comma": text(";").replace(".", ","),
    "tab, decimal comma": text().replace(".", ","),
    "BOM and CRLF": "\ufeff" + text(end="\r\n"),
    "BOM and header": "\ufeff" + text(",", header=HEADER),
    "bare CR": text(",", "\r", HEADER),
    "empty rows": "\n\n" + text(",", "\n\n,,,\n  \n"),
    "no last line end": text().strip(),
    "title": "My export, 2024\n\n" + text(",", header=HEADER),
    "padded title": "My export,,,\n,,,\n" + text(",", header=HEADER),
    "title over spaces": "My export\n" + text(" ", header=HEADER),
    "title and no header": "My export\t\t\t\n\n" + text(),
    "bar, decimal comma": text("|").replace(".", ","),
    "space, decimal comma": text(" ").replace(".", ","),
    "comments": "# made today\n# by hand\n" + text(),
    "hash header": "#" + text(header=("node1", "type", "node2", "combined_score")),
    "other order": text(
        header=("score", "target", "id", "relation", "source"),
        rows=[(w, t, 1, r, h) for h, r, t, w in ROWS],
    ),
    "trailing separators": text(",", ",,\n", HEADER),
    "trailing spaces": text(" ", " \n"),
    "quoted tabs": "".join(f'"{h}"\t"{r}"\t"{t}"\t{w}\n' for h, r, t, w in [HEADER, *ROWS]),
    "pandas index": pd.DataFrame(ROWS, columns=HEADER).to_csv(),
}


@pytest.mark.parametrize("form", FORMS)
def test_each_form_gives_the_clean_graph(form, tmp_path):
    assert labelled(read(tmp_path, FORMS[form])) == CLEAN


def test_gzip_parquet_frames_and_encodings(tmp_path):
    frame = pd.DataFrame(ROWS, columns=HEADER)
    assert labelled(read(tmp_path, gzip.compress(text().encode()), "a.tsv.gz")) == CLEAN
    assert labelled(read(tmp_path, frame.to_parquet(), "a.parquet")) == CLEAN
    assert (
        labelled(read(tmp_path, text(header=HEADER).encode("utf-16"), encoding="utf-16")) == CLEAN
    )
    for source in (
        frame.to_dict("records"),
        frame,
        frame.astype({"PREDICATE": "category"}),
        pd.DataFrame(ROWS),
        ROWS,
    ):
        assert labelled(load_flat(source)) == CLEAN


@pytest.mark.parametrize("separator", ["raw", "\t", ",", ";"])
@pytest.mark.parametrize("seed", range(5))
def test_labels_are_kept_exactly(separator, seed, tmp_path):
    rng = np.random.default_rng(seed)
    rows = [
        (str(h), "a.b", str(t), 0.5)
        for h, t in zip(rng.permutation(ODD), rng.permutation(ODD), strict=True)
    ]
    content = io.StringIO(text(rows=rows) if separator == "raw" else "")
    if separator != "raw":
        csv.writer(content, delimiter=separator).writerows(rows)
    flat = read(tmp_path, content.getvalue())
    assert labelled(flat) == {row[:3]: 0.5 for row in rows} and flat.schema.num_entities == len(ODD)


def test_words_in_a_label_are_not_a_header(tmp_path):
    rows = [("a fish", "runs", "from head to tail"), ("a long dog", "is", "an animal")]
    assert labelled(read(tmp_path, text(rows=rows))).keys() == set(rows)


def test_quotes_that_no_writer_added_stay(tmp_path):
    rows = [("Bowie", "sang", '"Heroes"'), ('"Weird Al" Yankovic', "sang", "Heroes")]
    assert labelled(read(tmp_path, text(rows=rows))).keys() == set(rows)


def test_columns_without_a_header(tmp_path):
    words = [("dog", "is", "animal"), ("subject", "antonym", "object"), ("cat", "is", "00123")]
    assert labelled(read(tmp_path, text(rows=words))).keys() == set(words)
    with pytest.raises(dglwa.InputError, match=r"line 1.*--weight-column 3"):
        read(tmp_path, "a\tb\t0.5\nb\tc\t1\n")
    assert labelled(read(tmp_path, "a\tb\t0.5\n", weight_column=3)) == {
        ("a", "linked_to", "b"): 0.5
    }
    assert labelled(read(tmp_path, "a\tb\t0.5\n", tail_column=3)) == {("a", "b", "0.5"): 1}


def test_no_flag_or_container_lets_a_column_be_misread(tmp_path):
    for decimal in ".,":
        with pytest.raises(dglwa.InputError, match="other decimal mark"):
            read(tmp_path, "a\tr\tb\t0.5\nb\tr\tc\t0,7\n", decimal=decimal)
    with pytest.raises(dglwa.InputError, match="4 columns and no header"):
        read(tmp_path, "1\t2\t3\t0.5\n", relation_column="none")
    with pytest.raises(dglwa.InputError, match="looks like a weight"):
        load_flat([("a", "b", 0.7)])


def test_flags_name_other_columns(tmp_path):
    content = text(",", header=("drug", "does", "illness", "p"))
    with pytest.raises(dglwa.InputError, match=r"line 1.*'p'.*--head-column"):
        read(tmp_path, content)
    flags = {
        "head_column": "drug",
        "relation_column": "does",
        "tail_column": "illness",
        "weight_column": "p",
    }
    assert labelled(read(tmp_path, content, **flags)) == CLEAN
    assert labelled(read(tmp_path, "source,target,weight\na,b,2\n")) == {("a", "linked_to", "b"): 2}
    assert labelled(read(tmp_path, "a\tr\tb\t1,234\n", decimal=".")) == {("a", "r", "b"): 1234}


@pytest.mark.parametrize("value", ["", "-1", "inf", "nan", "high", "1e99", "1,234"])
def test_a_bad_weight_is_named_with_its_file_and_line(value, tmp_path):
    with pytest.raises(dglwa.InputError, match=rf"graph.txt, line 6: the weight '{value}'"):
        read(tmp_path, text(header=HEADER) + f"\na\tb\tc\t{value}\n")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("head,relation,tail\n\n", "header and no triples"),
        (bytes(range(256)), "not utf-8 text"),
        ((text() * 5000 + "Zürich\ta\tb\t1\n").encode("cp1252"), "--encoding"),
        (text() + "a\tb\n", r"line 4: 2 columns where 4 were expected: 'a\\tb'"),
        (text() + "a\t\tb\t1\n", "line 4: the relation '' is empty"),
        ("a r b 150\nb r c 2.500\n", "line 2: the weight '2.500' is ambiguous"),
        ("just\nwords\n", "--separator"),
        ("a\tb\tc\td\te\n", "5 columns and no header"),
        ("source,kind,target\na,b,c\n", "'kind' the relation or the weight"),
        ('a,r,"b\tc"\nd,r,e\nf,r,g\n', "holds a tab"),
    ],
    ids=range(11),
)
def test_bad_files_get_one_clear_message(content, message, tmp_path):
    with pytest.raises(dglwa.InputError, match=message):
        read(tmp_path, content)


@pytest.mark.parametrize(("how", "weight"), [("mean", 2), ("max", 4), ("sum", 6)])
def test_repeats_are_merged_and_counted(how, weight, tmp_path):
    flat = read(tmp_path, "b r a 1\na r b 9\nb r a 4\nb r a 1\n", merge=how)
    assert list(labelled(flat).items()) == [(("b", "r", "a"), weight), (("a", "r", "b"), 9)]
    assert "Merged 2 repeated rows" in flat.notes[-1]


def test_ntriples_skip_and_count_literals(tmp_path):
    flat = read(
        tmp_path, '# note\n<u:a> <u:p> _:x .\n<u:a> <u:p> "text"@en .\n_:x <u:p> <u:b> .\n', "a.nt"
    )
    assert (
        labelled(flat).keys() == {("u:a", "u:p", "_:x"), ("_:x", "u:p", "u:b")}
        and "skipped 1 " in flat.notes[0]
    )
    with pytest.raises(dglwa.InputError, match="line 2"):
        read(tmp_path, "<u:a> <u:p> <u:b> .\n<u:a> oops\n", "a.nt")


def test_given_splits_keep_their_unseen_and_leaking_triples(tmp_path):
    write_rows(tmp_path / "train.tsv", [("a", "r", "b"), ("b", "r", "c")])
    write_rows(
        tmp_path / "test.tsv",
        [("a", "r", "b"), ("c", "s", "b"), ("a", "r", "new"), ("a", "r", "c")],
    )
    found = dglwa.inspect(tmp_path)
    assert found["leakage"] == {
        "test": {"in_train": 0.25, "reversed_in_train": 0.25, "clean": 0.5, "unseen": 0.5}
    }
    assert any("Kept 2 test triples" in note for note in found["notes"])


@pytest.mark.parametrize("method", ["auto", "max", "minmax", "log", "none"])
def test_scaling_is_undone_exactly(method):
    triples = Triples.of([0] * 6, [0, 0, 0, 1, 1, 1], range(6), [150, 400, 999, 2, 30, 900])
    scaling = Scaling.fit(triples, 2, method)
    assert scaling(triples)[2] == (999 if method == "none" else 1)
    restored = scaling.restore(scaling(triples), triples.relation)
    np.testing.assert_allclose(restored, triples.weight, rtol=1e-5)
    small = replace(triples, weight=triples.weight / 1e6)
    assert Scaling.fit(small, 2)(small).tolist() == small.weight.tolist()


WILD = {
    "string_9606.protein.links.v12.0.head.txt.gz": (49, 50, 1, 150, 648),
    "string_9606.protein.links.detailed.v12.0.sample.txt.gz": (5000, 4168, 1, 150, 999),
    "string_web_export_a.tsv": (1728, 290, 1, 0.4, 0.999),
    "conceptnet_assertions.csv": (764, 640, 16, 0.1, 3.462),
    "nell_08m.1115.esv.head.tsv": (4, 6, 2, 0.924, 0.9997),
    "gephi_asoiaf-all-edges.csv": (2823, 796, 1, 3, 334),
    "hetionet_edges-5k.sif.gz": (99676, 26574, 24, 1, 1),
}


@pytest.mark.parametrize("name", WILD)
def test_real_downloads_need_no_flags(name, data_root):
    if not (path := data_root / "wild" / name).exists():
        pytest.skip(f"no {name}")
    found = dglwa.inspect(path)
    got = (
        found["triples"],
        found["entities"],
        found["relations"],
        found["weight"]["min"],
        found["weight"]["max"],
    )
    assert got == pytest.approx(WILD[name], abs=5e-4)


@pytest.mark.parametrize(
    ("name", "total"), [("cn15k", 229_235), ("nl27k", 175_412), ("ppi5k", 255_114)]
)
def test_merging_gives_the_papers_totals(name, total, data_root):
    assert dglwa.inspect(data_root / name)["triples"] == total


@pytest.mark.parametrize(
    ("header", "links"),
    [
        ("Protein A,Protein B", 6),
        ("gene_a,gene_b", 6),
        ("Interactor A,Interactor B", 6),
        ("protein1,protein2", 6),
        ("source,target", 3),
    ],
)
def test_pairs_of_like_things_have_no_direction_and_others_say_so(tmp_path, header, links):
    (path := tmp_path / "pairs.csv").write_text(f"{header}\nRPL5,RPL7\nRPL7,RPS3\nRPS3,RPS9\n")
    graph = load_flat(path)
    assert len(graph.train) == links
    assert any("one way only" in note for note in graph.notes) == (links == 3)
