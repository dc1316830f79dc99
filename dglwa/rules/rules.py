"""A set of rules with their counts."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple, overload

import numpy as np

from dglwa._kernels.rules.links import PAIR, PATH
from dglwa.arrays import check_indices, require
from dglwa.errors import choose
from dglwa.files import check_output, replacing
from dglwa.graph.schema import Schema

BODY = ["head", "shape", "p", "q"]
_COUNTS = ["support", "groundings", "body_size", "pca_size", "head_size", "by_object"]
FIELDS = np.dtype([(name, np.int64) for name in BODY + _COUNTS])
MEASURES = ("hc", "cwa", "pca", "freq")
CAUTION = 5  # imagined failures added to each rule's record, so that a rare rule counts for less
_LETTERS = {"?a": "X", "?b": "Y", "?f": "Z"}
AMIE_COLUMNS = (
    "Rule\tHead Coverage\tStandard Confidence\tPca Confidence\tSupport\tBody Size\tPca Body "
    "Size\tFunctional Variable"
)


def sureness(counts: Any) -> Any:
    """The confidence that orders and weighs rules, from their `support` and `body_size`."""
    return counts["support"] / (counts["body_size"] + CAUTION)


def from_other_end(schema: Schema, table: np.ndarray) -> np.ndarray:
    """The same rules with x and y exchanged, so that the head is a directed relation's inverse."""
    other, is_pair = table.copy(), table["shape"] == PAIR
    other["head"] = schema.inverse(table["head"])
    other["p"] = schema.inverse(np.where(is_pair, table["p"], table["q"]))
    other["q"] = schema.inverse(np.where(is_pair, table["q"], table["p"]))
    return other


def body_keys(schema: Schema, table: np.ndarray) -> np.ndarray:
    """One integer for each distinct rule."""
    directed = 2 * schema.num_relations
    return ((table["head"] * 2 + table["shape"]) * directed + table["p"]) * directed + table["q"]


class Atom(NamedTuple):
    """One triple of a rule, between two variables.

    Parameters
    ----------
    subject, relation, object : str
        The variables are `?a` and `?b`, which the head joins, and `?f`, between them.

    Examples
    --------
    >>> print(dglwa.rules.Atom("?a", "imports", "?b"))
    """

    subject: str
    relation: str
    object: str

    def __str__(self) -> str:
        return "  ".join(self)


@dataclass(frozen=True)
class Rule:
    """A Horn rule, `body => head`, with its record on the graph that it was mined from.

    Parameters
    ----------
    body : tuple of Atom
        One or two atoms.
    head : Atom
        What they infer.
    support, body_size : int
        The pairs that satisfy the body and the head, and those that satisfy the body.
    hc, cwa, pca, freq : float
        Head coverage, standard confidence, PCA confidence and frequency.

    Examples
    --------
    >>> rule = dglwa.mine_rules(g)[0]
    >>> print(rule, rule.in_words(), rule.head.relation, rule.pca)
    """

    body: tuple[Atom, ...]
    head: Atom
    support: int
    body_size: int
    hc: float
    cwa: float
    pca: float
    freq: float

    def __str__(self) -> str:
        """In AMIE's notation."""
        return _text(self.body, self.head)

    def in_words(self) -> str:
        """As a sentence, in which X and Y are the ends of the inferred triple."""
        *body, head = (
            f"{_LETTERS[atom.subject]} {atom.relation} {_LETTERS[atom.object]}"
            for atom in (*self.body, self.head)
        )
        return f"If {' and '.join(body)}, then {head}."

    def encode(self, schema: Schema) -> tuple[int, int, int, int]:
        """Its head, shape, p and q, as `Rules` holds them, under a graph's relation ids."""
        head, *body = schema.relation_ids([a.relation for a in (self.head, *self.body)]).tolist()
        is_path = "?f" in (self.body[0].subject, self.body[0].object)
        starts = ("?a", "?f" if is_path else "?a")
        directed = [
            relation + schema.num_relations * (atom.subject != start)
            for relation, atom, start in zip(body, self.body, starts, strict=False)
        ]
        return head, PATH if is_path else PAIR, directed[0], directed[-1]


def _text(body: tuple[Atom, ...], head: Atom) -> str:
    return f"{'  '.join(map(str, body))}   => {head}"


@dataclass(frozen=True, eq=False, repr=False)
class Rules(Sequence[Rule]):
    """A sequence of `Rule` objects. A slice, a mask or a list of places gives `Rules` again.

    Parameters
    ----------
    schema, table, num_triples
        The graph's names, a row for each rule, and the graph's size. In the table, p and q are
        directed relations. A PAIR body is p(x, y) and q(x, y) with p <= q, and has one atom if they
        are equal. A PATH body is p(x, z) and q(z, y).

    Examples
    --------
    >>> rules = dglwa.mine_rules(g)
    >>> confident = rules[rules.measure("pca") > 0.5]
    >>> heads = {rule.head.relation for rule in confident}
    """

    schema: Schema
    table: np.ndarray
    num_triples: int
    inputs: tuple[Path, ...] = ()  # the files that they were mined from

    def to_array(self) -> np.ndarray:
        return self.table.view(np.int64).reshape(len(self), len(FIELDS.descr))

    @classmethod
    def from_array(cls, schema: Schema, array: np.ndarray, num_triples: int) -> "Rules":
        is_table = array.dtype == np.int64 and array.shape[1:] == (len(FIELDS.descr),)
        require(is_table and array.min(initial=0) >= 0, "the rules are not a table of counts")
        table = array.reshape(-1).view(FIELDS)
        check_indices("a rule's head", table["head"], schema.num_relations)
        check_indices("a rule's shape", table["shape"], 2)
        check_indices("a rule's atom", np.append(table["p"], table["q"]), 2 * schema.num_relations)
        return cls(schema, table, num_triples)

    def __len__(self) -> int:
        return len(self.table)

    def __repr__(self) -> str:
        return f"Rules({len(self):,})"

    @overload
    def __getitem__(self, rows: int) -> Rule: ...

    @overload
    def __getitem__(self, rows: slice | np.ndarray | list[int]) -> "Rules": ...

    def __getitem__(self, rows: Any) -> "Rule | Rules":
        if not isinstance(rows, int | np.integer):
            return replace(self, table=self.table[rows])
        one = self[[int(rows)]]
        counts = one.table[["support", "body_size"]].item()
        measures = (one.measure(name).item() for name in MEASURES)
        return Rule(*self._atoms(*one.table[BODY].item()), *counts, *measures)

    def for_schema(self, schema: Schema) -> "Rules":
        """The same rules and counts, under another graph's relation ids."""
        relation = schema.relation_ids(self.schema.relations)
        directed = np.append(relation, relation + schema.num_relations)
        table = self.table.copy()
        for name in ("head", "p", "q"):
            table[name] = directed[table[name]]
        return replace(self, schema=schema, table=table)

    @property
    def atoms(self) -> np.ndarray:
        """The number in each body."""
        return 2 - ((self.table["shape"] == PAIR) & (self.table["p"] == self.table["q"]))

    def measure(self, name: str) -> np.ndarray:
        """Each rule's `freq`, `hc`, `cwa` or `pca`."""
        if name == "freq":
            return self.table["groundings"] / self.num_triples
        sizes = {"hc": "head_size", "cwa": "body_size", "pca": "pca_size", "freq": ""}
        whole = self.table[choose("measure", name, sizes)]
        return self.table["support"] / np.maximum(whole, 1)

    def _atoms(self, head: int, shape: int, p: int, q: int) -> tuple[tuple[Atom, ...], Atom]:
        names, count = self.schema.relations, self.schema.num_relations

        def atom(directed: int, left: str, right: str) -> Atom:
            if directed < count:
                return Atom(left, names[directed], right)
            return Atom(right, names[directed - count], left)

        if shape == PAIR:
            body = tuple(atom(directed, "?a", "?b") for directed in dict.fromkeys((p, q)))
        else:
            body = atom(p, "?a", "?f"), atom(q, "?f", "?b")
        return body, atom(head, "?a", "?b")

    def texts(self) -> list[str]:
        """Each rule in AMIE's notation."""
        return [_text(*self._atoms(*row)) for row in self.table[BODY].tolist()]

    def write(self, path: str | Path, frequency: bool = False) -> None:
        """Save them in AMIE's columns. `frequency` adds one more."""
        check_output(path, self.inputs)
        self.write_unchecked(path, frequency)

    def write_unchecked(self, path: str | Path, frequency: bool = False) -> None:
        """`write`, for a run that saves its own file."""
        measures = [self.measure(name).tolist() for name in MEASURES]
        counts = self.table[["support", "body_size", "pca_size", "by_object"]].tolist()
        with (
            replacing(path) as temporary,
            temporary.open("w", encoding="utf-8", newline="\n") as file,
        ):
            file.write(AMIE_COLUMNS + "\tFrequency" * frequency + "\n")
            for text, hc, cwa, pca, freq, (support, body, pca_body, by_object) in zip(
                self.texts(), *measures, counts, strict=True
            ):
                row = f"{text}\t{hc:.6f}\t{cwa:.6f}\t{pca:.6f}"
                row += f"\t{support}\t{body}\t{pca_body}\t{-1 - by_object}"
                file.write(f"{row}\t{freq:.6g}\n" if frequency else f"{row}\n")
