"""Rule mining and `dglwa weights`. Given AMIE 3's jar, it times that too.

python benchmarks/rules.py [--amie amie.jar]
"""

import argparse
import re
import subprocess
import tempfile
from pathlib import Path

import generate
from harness import measure, publish, rate

from dglwa.data.load import load_flat
from dglwa.rules.index import JoinIndex
from dglwa.rules.mining import find_rules
from dglwa.rules.options import RuleOptions


def amie_seconds(jar, graph, folder):
    """The mining time that AMIE prints, which leaves out its loading."""
    columns = [column.to_pylist() for column in graph.train.labelled(graph.schema).values()]
    (path := folder / "amie.tsv").write_text(
        "".join("<{}>\t<{}>\t<{}>\n".format(*row) for row in zip(*columns, strict=True))
    )
    flags = ["-minis", "100", "-minhc", "0.01", "-minpca", "0.1", "-maxad", "3"]
    printed = subprocess.run(
        ["java", "-jar", jar, *flags, path], capture_output=True, text=True, check=True
    ).stdout
    units = {"h": 3600, "min": 60, "s": 1, "ms": 1e-3}
    spans = re.findall(r"([\d.]+) (h|min|ms|s)\b", re.search(r"Mining done in (.*)", printed)[1])
    return sum(float(number) * units[unit] for number, unit in spans)


def row(name, source, folder, jar=None, repeats=3):
    graph, found = load_flat(source), []

    def mine():
        found[:] = [len(find_rules(JoinIndex(graph.schema, graph.train), RuleOptions()))]
        return 1

    mining = 1 / rate(mine, repeats)
    seconds, memory, _ = min(
        measure("-m", "dglwa", "weights", source, "--out", folder / "w.tsv", "--quiet")
        for _ in range(min(2, repeats))
    )
    result = {
        "Graph": name,
        "Rules": f"{found[0]:,}",
        "Mining, s": mining,
        "`dglwa weights`, s": seconds,
        "Its peak, GB": memory,
    }
    if jar:
        result["AMIE mining, s"] = amie_seconds(jar, graph, folder)
        result["Ratio"] = result["AMIE mining, s"] / mining
    print(result, flush=True)
    return result


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--amie", metavar="JAR")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        rows = [
            row(name, name, folder, args.amie)
            for name in ("wn18", "nl27k", "cn15k", "ppi5k", "fb15k-237")
        ]
        for size in (500_000, 5_000_000):
            path = generate.write(folder / "skewed.tsv", size, size // 10, 1000)
            rows.append(
                row(f"skewed, {size / 1e6:g}M triples, 1,000 relations", path, folder, repeats=1)
            )
    publish("rules", rows)
