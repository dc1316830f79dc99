from torch import Tensor
from torch.nn.functional import pad

from dglwa.nn.scorers.base import Scorer


class SkipGram(Scorer):
    """f = u(h) . c(t), where each node has a vector u and a context vector c (Mikolov et al. 2013).

    It ignores the relation. Trained on the pairs of `WalkLoader` with `SoftplusLoss`, it is
    ProbWalk (Wu et al. 2021), as in `fit` with a `walk_length`. A node's features hold u, then c.

    Parameters
    ----------
    num_rels, dim : int
        See `Scorer`. `in_feats` is `2 * dim`.

    Examples
    --------
    >>> model = dglwa.nn.LinkModel(g, dglwa.nn.SkipGram(2 * len(g.etypes), 16))
    >>> u, c = model.embeddings().chunk(2, 1)
    """

    def __init__(self, num_rels: int, dim: int) -> None:
        super().__init__(num_rels, dim)
        self.in_feats = 2 * dim

    def relation_feats(self) -> int:
        return 1  # never read, but a table needs a column

    def query(self, h: Tensor, r: Tensor) -> Tensor:
        """u moves to where c stands, so that the key is the node's whole row."""
        return pad(h[..., : self.dim], (self.dim, 0))
