"""Vectors and labels as plain files."""

from contextlib import ExitStack
from pathlib import Path

import numpy as np

from dglwa.errors import InputError
from dglwa.files import check_output, replacing
from dglwa.nn.link_model import LinkModel

_FILES = ("entities.npy", "entities.txt", "relations.npy", "relations.txt", "inverse_relations.npy")


def export(model: LinkModel, out: str | Path) -> None:
    _check_folder(Path(out))
    schema, relations = model.schema, model.scorer.relation.detach().cpu().numpy()
    labels = {"entities": schema.entities.to_pylist(), "relations": schema.relations}
    for label in (
        label for names in labels.values() for label in names if "\n" in label or "\r" in label
    ):
        raise InputError(
            f"The label {label!r} holds a line break, so labels cannot be written one to a line."
        )
    tables = {
        "entities": model.vectors.cpu().numpy(),
        "relations": relations[: schema.num_relations],
    }
    if len(relations) > schema.num_relations:
        tables["inverse_relations"] = relations[schema.num_relations :]
    with ExitStack() as stack:  # a full disk must not leave parts of two exports
        for name, table in tables.items():
            np.save(stack.enter_context(replacing(Path(out, f"{name}.npy"))), table)
        for name, names in labels.items():
            temporary = stack.enter_context(replacing(Path(out, f"{name}.txt")))
            temporary.write_text("\n".join(names) + "\n", encoding="utf-8", newline="\n")
    if "inverse_relations" not in tables:  # an earlier export's would mislead
        Path(out, "inverse_relations.npy").unlink(missing_ok=True)


def _check_folder(out: Path) -> None:
    """A run does not know where its data lies, so only an earlier export may be replaced."""
    for name in _FILES:
        check_output(out / name)
    if (taken := [name for name in _FILES if (out / name).exists()]) and not _is_export(out):
        raise InputError(
            f"{out} holds {', '.join(taken)}, but not as an earlier export left them. Choose "
            "another --out."
        )


def _is_export(out: Path) -> bool:
    """Whether both tables are there, each with a label for every row."""
    try:
        return all(
            len(np.load(out / f"{name}.npy", "r"))
            == (out / f"{name}.txt").read_bytes().count(b"\n")
            for name in ("entities", "relations")
        )
    except (OSError, ValueError, TypeError, EOFError):
        return False
