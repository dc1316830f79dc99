"""From a typed DGL heterograph of your own to embeddings in its `ndata`."""

import dglwa  # isort: skip  (in an editable install it must come before dgl)
import dgl
import torch

torch.manual_seed(0)
users = torch.randint(200, (2000,))
films = users % 10 + 10 * torch.randint(8, (2000,))  # each user keeps to one of ten genres
g = dgl.heterograph(
    {
        ("user", "rates", "film"): (users, films),
        ("film", "is", "genre"): (torch.arange(80), torch.arange(80) % 10),
    }
)
g.edges["rates"].data["weight"] = torch.randint(1, 6, (2000,)).float()

run = dglwa.fit(g)
g.ndata["h"] = run.embeddings()
print({node_type: tuple(h.shape) for node_type, h in g.ndata["h"].items()})
print(run.predict(head=3, relation="rates", top=1))
