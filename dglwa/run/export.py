"""Vectors and labels as plain files."""

from pathlib import Path

import numpy as np

from dglwa.errors import InputError
from dglwa.files import replacing, write_text
from dglwa.nn.model import Model


def export(model: Model, out: str | Path) -> None:
    schema, relations = model.schema, model.scorer.relation.detach().cpu().numpy()
    labels = {"entities": schema.entities.to_pylist(), "relations": schema.relations}
    for label in (
        label for names in labels.values() for label in names if "\n" in label or "\r" in label
    ):
        raise InputError(
            f"The label {label!r} holds a line break, so labels cannot be written one to a line."
        )
    tables = {
        "entities": model.entities.cpu().numpy(),
        "relations": relations[: schema.num_relations],
    }
    if len(relations) > schema.num_relations:
        tables["inverse_relations"] = relations[schema.num_relations :]
    for name, table in tables.items():
        with replacing(Path(out, f"{name}.npy")) as temporary:
            np.save(temporary, table)
    for name, names in labels.items():
        write_text(Path(out, f"{name}.txt"), "\n".join(names) + "\n")
    if "inverse_relations" not in tables:
        Path(out, "inverse_relations.npy").unlink(
            missing_ok=True
        )  # an earlier export's would mislead
