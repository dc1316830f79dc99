"""Derive the `demo` graph from the source of the running Python's standard library.

A module imports modules, calls their functions, raises and catches exceptions, and inherits from
classes. A weight counts how often; for `imports`, how often the imported names are used.
The shipped file came from CPython 3.11.7:

    python examples/derive_demo.py > dglwa/data/demo.tsv
"""

import ast
import builtins
import sys
import sysconfig
from collections import Counter
from pathlib import Path

SKIPPED = {"test", "idlelib", "lib2to3", "turtledemo", "encodings", "pydoc_data", "distutils"}


def imported_names(tree):
    """Each local name that an import binds, with what it stands for."""
    names = {}
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            for alias in node.names:
                top = alias.name.partition(".")[0]
                names[alias.asname or top] = alias.name if alias.asname else top
        elif isinstance(node, ast.ImportFrom) and not node.level:
            names |= {a.asname or a.name: f"{node.module}.{a.name}" for a in node.names}
    return {local: full for local, full in names.items() if not full.startswith("_")}


def facts(tree):
    names = imported_names(tree)

    def full_name(node):
        if isinstance(node, ast.Attribute):
            owner = full_name(node.value)
            return owner and f"{owner}.{node.attr}"
        if isinstance(node, ast.Name):
            is_class = isinstance(getattr(builtins, node.id, None), type)
            return names.get(node.id, node.id if is_class else None)
        return None

    for node in ast.walk(tree):
        if isinstance(node, ast.Name) and node.id in names:
            yield "imports", names[node.id].partition(".")[0]
        elif isinstance(node, ast.Call) and "." in (full_name(node.func) or ""):
            yield "calls", full_name(node.func)
        elif isinstance(node, ast.Raise):
            yield "raises", full_name(getattr(node.exc, "func", node.exc))
        elif isinstance(node, ast.ExceptHandler):
            yield from (("catches", full_name(e)) for e in getattr(node.type, "elts", [node.type]))
        elif isinstance(node, ast.ClassDef):
            yield from (("inherits", full_name(base)) for base in node.bases)


def main():
    root, counts = Path(sysconfig.get_path("stdlib")), Counter()
    for path in sorted(root.rglob("*.py")):
        parts = path.relative_to(root).with_suffix("").parts
        if parts[0] in sys.stdlib_module_names - SKIPPED and "test" not in parts:
            module = ".".join(parts).removesuffix(".__init__")
            found = facts(ast.parse(path.read_bytes()))
            counts.update((module, relation, tail) for relation, tail in found if tail)
    users = Counter(tail for _, _, tail in counts)
    kept = {fact: n for fact, n in counts.items() if users[fact[2]] >= 3 and fact[0] != fact[2]}
    for tail in {tail for _, relation, tail in kept if relation == "calls"}:
        if (owner := tail.partition(".")[0]) in sys.stdlib_module_names:
            kept[owner, "defines", tail] = 1
    print("head\trelation\ttail\tcount")
    for fact, count in sorted(kept.items()):
        print(*fact, count, sep="\t")


if __name__ == "__main__":
    main()
