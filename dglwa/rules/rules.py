"""A set of rules with their counts."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from dglwa._kernels.rules.links import PAIR
from dglwa.arrays import check_indices, require
from dglwa.files import check_output, replacing
from dglwa.graph.schema import Schema

BODY = ["head", "shape", "p", "q"]
FIELDS = np.dtype(
    [
        (name, np.int64)
        for name in [
            *BODY,
            "support",
            "groundings",
            "body_size",
            "pca_size",
            "head_size",
            "by_object",
        ]
    ]
)
AMIE_COLUMNS = (
    "Rule\tHead Coverage\tStandard Confidence\tPca Confidence\tSupport\tBody Size\tPca Body "
    "Size\tFunctional Variable"
)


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


@dataclass(frozen=True)
class Rules:
    """Rules `body => head(x, y)`, as a structured array.

    p and q are directed relations. A PAIR body is p(x, y) and q(x, y) with p <= q, and has one
    atom if they are equal. A PATH body is p(x, z) and q(z, y).
    """

    schema: Schema
    table: np.ndarray
    num_triples: int
    inputs: tuple[Path, ...] | None = None  # what they were mined from; None for a run's own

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

    @property
    def atoms(self) -> np.ndarray:
        """The number in each body."""
        return 2 - ((self.table["shape"] == PAIR) & (self.table["p"] == self.table["q"]))

    def measure(self, name: str) -> np.ndarray:
        """`freq`, `hc`, `cwa` or `pca`."""
        if name == "freq":
            return self.table["groundings"] / self.num_triples
        whole = self.table[{"hc": "head_size", "cwa": "body_size", "pca": "pca_size"}[name]]
        return self.table["support"] / np.maximum(whole, 1)

    def texts(self, rows: np.ndarray | slice = slice(None)) -> list[str]:
        """In AMIE's notation."""
        names, count = self.schema.relations, self.schema.num_relations

        def atom(directed: int, left: str, right: str) -> str:
            return (
                f"{left}  {names[directed]}  {right}"
                if directed < count
                else atom(directed - count, right, left)
            )

        def body(shape: int, p: int, q: int) -> str:
            if shape != PAIR:
                return f"{atom(p, '?a', '?f')}  {atom(q, '?f', '?b')}"
            return "  ".join(atom(directed, "?a", "?b") for directed in dict.fromkeys((p, q)))

        return [
            f"{body(*rule)}   => {atom(head, '?a', '?b')}"
            for head, *rule in self.table[rows][BODY].tolist()
        ]

    def write(self, path: str | Path, frequency: bool = False) -> None:
        """In AMIE's columns. `frequency` adds one more."""
        if self.inputs is not None or Path(path).name != "rules.tsv":  # a run saves its own so
            check_output(path, self.inputs or ())
        measures = [self.measure(name).tolist() for name in ("hc", "cwa", "pca", "freq")]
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
