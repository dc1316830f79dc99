"""Results as text for a terminal."""

from collections.abc import Sequence
from typing import Any

from dglwa.progress import counted
from dglwa.reporting.headlines import (
    CLEAN_COLUMN,
    RANK_COLUMNS,
    number,
    other_metrics,
    ranking_rows,
    verdict,
    weights_verdict,
)


def aligned(rows: Sequence[Sequence[str]], texts: int = 1, ends_in_text: bool = False) -> str:
    """The first `texts` columns go left, and the numbers after them right."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    padded = (
        [
            cell.ljust(w) if i < texts or (ends_in_text and i == len(row) - 1) else cell.rjust(w)
            for i, (cell, w) in enumerate(zip(row, widths, strict=True))
        ]
        for row in rows
    )
    return "\n".join("  ".join(row).rstrip() for row in padded)


def metrics(splits: dict[str, Any]) -> str:
    """The figures of the last split."""
    lines = []
    for split, found in list(splits.items())[-1:]:
        if rows := ranking_rows(found):
            lines.append(
                aligned(
                    [
                        [split, *RANK_COLUMNS.values(), CLEAN_COLUMN],
                        *([name, *row] for name, row in rows.items()),
                    ]
                )
            )
            lines.append("\nMRR is the mean of 1 / rank, so 1 is perfect.")
            lines.append(
                f"Clean: the {found['clean']['triples']:,} of {found['triples']:,} triples that "
                "train holds neither directly nor reversed."
            )
        lines += [f"{title}: {line}" for title, line in other_metrics(found).items()]
        if sentence := verdict(found):
            lines += ["", sentence]
    lines += filter(None, [weights_verdict(splits.get("valid", {}))])
    return "\n".join(lines) or "There were no held-out triples to evaluate."


def summary(found: dict[str, Any]) -> str:
    lines = [
        f"{found['triples']:,} triples, {found['entities']:,} entities, "
        + counted(found["relations"], "relation"),
        *found["notes"],
        "Weight: " + ", ".join(f"{name} {value:g}" for name, value in found["weight"].items()),
        f"Degree: median {found['degree']['median']:g}, max {found['degree']['max']:,}",
        f"Listed in both directions: {found['listed_both_ways']:.1%}\n",
        aligned(
            [
                ["largest relations", "triples"],
                *([name, f"{n:,}"] for name, n in found["largest_relations"].items()),
            ]
        ),
    ]
    if "splits" in found:
        rows = [["split", "triples", "in train", "reversed in train", "clean", "unseen"]]
        for split, size in found["splits"].items():
            rows.append(
                [
                    split,
                    f"{size:,}",
                    *([f"{x:.1%}" for x in found["leakage"].get(split, {}).values()] or [""] * 4),
                ]
            )
        lines.append("\n" + aligned(rows))
    return "\n".join(lines)


def _triple(row: dict[str, Any]) -> str:
    head, tail = (row.get(f"{end}_name", row[end]) for end in ("head", "tail"))
    return f"({head}, {row['relation']}, {tail})"


def _facts(triples: list[dict[str, Any]]) -> str:
    return " and ".join(f"{_triple(triple)} [{triple['weight']:g}]" for triple in triples)


def explanation(found: dict[str, Any], top: int) -> str:
    figures = ", ".join(
        f"{name} {found[name]:.4g}"
        for name in ("score", "probability", "weight")
        if found[name] is not None
    )
    lines = [
        f"{_triple(found)}: {figures}",
        f"Known, in {' and '.join(found['known_in'])}." if found["known_in"] else "A new triple.",
    ]
    if shares := [row for row in found["sources"] if row["share"] >= 0.005]:
        rows = [
            [f"  {x['source']}".replace("_", " "), f"{x['share']:.0%}", str(x["rank"] or "-")]
            for x in shares
        ]
        lines += ["", aligned([["Evidence", "Share", "Rank by it alone"], *rows])]
    if found.get("paths"):
        lines += [
            "",
            "The strongest paths, with what each adds to the path network's score:",
        ]
        lines += [f"  {path['effect']:.3g} by {_facts(path['triples'])}" for path in found["paths"]]
    if not found["rules"]:
        lines += ["", "No rule infers it from the known facts."]
    for rule in found["rules"][:top]:
        lines += [
            "",
            rule["in_words"],
            f"  Right for {rule['support']:,} of {rule['body_size']:,} training pairs; "
            f"PCA confidence {number(rule['pca'])}",
        ]
        lines += [f"  because {_facts(atoms)}" for atoms in rule["because"]]
        if (more := rule["groundings"] - len(rule["because"])) > 0:
            lines.append(f"  and {more:,} more like these")
    if len(found["rules"]) > top:
        lines.append(f"\nRaise --top to see {counted(len(found['rules']) - top, 'more rule')}.")
    return "\n".join(lines)
