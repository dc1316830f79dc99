"""Reads rules in AMIE's or AnyBURL's notation."""

import re
from collections import Counter
from pathlib import Path

import numpy as np

from dglwa._kernels.rules.links import PAIR, PATH
from dglwa.data.text import read_lines
from dglwa.errors import InputError, unknown
from dglwa.graph.schema import Schema
from dglwa.progress import counted, log
from dglwa.rules.rules import BODY, FIELDS

Atom = tuple[str, str, str]  # variable, relation, variable

_AMIE_ATOM = r"\s*(\?\w+)\s+((?:(?!\s\?\w+\s).)+?)\s+(\?\w+)(?=\s|$)"
_AMIE_RULE = re.compile(r"(|.*?\s)=>(.*)")
_ANYBURL_ATOM = r"\s*([^()]+?)\(([A-Z]),([A-Z])\),?"
_ANYBURL_LINE = re.compile(r"\d+\t\d+\t[^\t]+\t(.*) <=(.*)")


class _Unsupported(Exception):
    """A well-formed rule of another kind."""


def read_rules(path: str | Path, schema: Schema) -> np.ndarray:
    """AnyBURL's rules of other shapes are skipped and counted. Any other such rule is refused."""
    numbers = {name: i for i, name in enumerate(schema.relations)}
    numbers = {f"<{name}>": i for name, i in numbers.items()} | numbers
    numbered = list(enumerate(read_lines(Path(path)), 1))
    found, skipped = [], Counter[str]()
    for number, line in numbered:
        anyburl = _ANYBURL_LINE.match(line)
        rule = line.partition("\t")[0].strip().strip('"')
        try:
            if anyburl:
                head, body = (
                    [(x, r, y) for r, x, y in _atoms(_ANYBURL_ATOM, side)]
                    for side in anyburl.groups()
                )
            elif amie := _AMIE_RULE.match(rule):
                body, head = (_atoms(_AMIE_ATOM, side) for side in amie.groups())
            else:
                continue  # a header, or AMIE's log
            found.append(_encode(head, body, numbers, schema.num_relations))
        except _Unsupported as reason:
            if not anyburl:
                raise InputError(
                    f"{path}, line {number}: the rule '{rule}' cannot be used: it has {reason}."
                ) from None
            skipped[str(reason)] += 1
        except InputError as error:
            raise InputError(f"{path}, line {number}: {error}") from None
    if skipped:
        reasons = ", ".join(f"{count:,} with {reason}" for reason, count in skipped.items())
        log.warning("Skipped %s of %s: %s.", counted(skipped.total(), "rule"), path, reasons)
    if not found and not any(line.startswith("Rule\t") for _, line in numbered):
        raise InputError(f"{path} holds no usable rule in AMIE's or AnyBURL's notation.")
    table = np.zeros(len(found), FIELDS)
    table[BODY] = found or 0
    return table


def _atoms(pattern: str, text: str) -> list[Atom]:
    if re.sub(pattern, "", text).strip():
        raise _Unsupported("a constant or a malformed atom")
    return re.findall(pattern, text)


def _encode(
    head: list[Atom], body: list[Atom], numbers: dict[str, int], count: int
) -> tuple[int, ...]:
    if len(body) > 2:
        raise _Unsupported("more than two body atoms")
    for _, relation, _ in head + body:
        if relation not in numbers:
            raise unknown("relation", relation, numbers)

    def between(left: str, right: str) -> list[int]:
        """The body's atoms on these variables, as directed relations from the left one."""
        return sorted(
            {numbers[r] + count * (a != left) for a, r, b in body if {a, b} == {left, right}}
        )

    if len(head) == 1 and head[0][0] != head[0][2] and body:
        x, relation, y = head[0]
        others = {variable for a, _, b in body for variable in (a, b)} - {x, y}
        if (
            not others
            and all(a != b for a, _, b in body)
            and numbers[relation] not in between(x, y)
        ):
            return numbers[relation], PAIR, between(x, y)[0], between(x, y)[-1]
        if len(others) == 1 and (p := between(x, z := min(others))) and (q := between(z, y)):
            return numbers[relation], PATH, p[0], q[0]
    raise _Unsupported("a body that is not a pair or a path from x to y")
