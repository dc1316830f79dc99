"""The entities that are most like one, by their vectors."""

import numpy as np
import pyarrow as pa
import torch

from dglwa.errors import InputError
from dglwa.nn.link_model import LinkModel


def most_similar(model: LinkModel, entity: int, top: int) -> pa.Table:
    """Those of its own type, by cosine. Such entities have alike links, but need not be linked."""
    if top < 1:
        raise InputError(f"top must be 1 or more, not {top}.")
    schema = model.schema
    ids = schema.id_range(schema.node_types[schema.types_of(np.array([entity]))[0]])
    vectors = model.vectors[ids].cpu()
    lengths = vectors.norm(dim=1).clamp(min=1e-30)
    own = entity - ids.start
    cosines = vectors @ (vectors[own] / lengths[own]) / lengths
    cosines[own] = -torch.inf
    found, places = (x.numpy() for x in cosines.topk(min(top, len(cosines) - 1)))
    names = {} if schema.names is None else {"name": schema.entity_names(places + ids.start)}
    return pa.table(
        {"entity": schema.entity_labels(places + ids.start), **names, "similarity": found}
    )
