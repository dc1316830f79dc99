"""Graphs for DGL users."""

import logging
from typing import Any

import dgl
from dgl.data import DGLDataset

from dglwa.data import builtin
from dglwa.data.load import read_flat, with_reverses
from dglwa.data.options import DataOptions
from dglwa.errors import unknown
from dglwa.graph.heterograph import to_heterograph


def read_graph(source: Any, nodes: Any = None, **options: Any) -> dgl.DGLGraph:
    """Read triples into a heterograph with one edge type for each relation.

    Parameters
    ----------
    source
        A file, a list of files, a folder, a built-in name, a data frame, a NetworkX or PyG graph,
        a SciPy matrix, or a dict of tables by split.
    nodes
        A node table, or a list of them: an id, and any of a type, a name, a text and numbers.
    options
        Any `data` setting, such as `weight_column="combined_score"`.

    Returns
    -------
    dgl.DGLGraph
        `edata["weight"]` is on the file's own scale, and `labels` has each node type's labels.
        A node table's numbers become `ndata["feat"]`, and its names and texts go with the graph.
        Given splits become `train_mask`, `val_mask` and `test_mask`. An undirected file gives both
        directions of each pair.

    Examples
    --------
    >>> g = dglwa.read_graph([("aspirin", "treats", "pain", 0.9), ("pain", "near", "fever", 0.4)])
    >>> g.etypes
    ['near', 'treats']
    """
    parsed = DataOptions.parse(options)
    flat = with_reverses(read_flat(source, parsed, nodes), parsed)
    for note in flat.notes:
        logging.getLogger(__name__).info(note)
    return to_heterograph(flat, bare_labels=True)


class BuiltinDataset(DGLDataset):
    """A built-in data set as a `DGLDataset` of one graph.

    Parameters
    ----------
    name : str
        `demo`, `cn15k`, `nl27k`, `ppi5k`, `wn18`, `wn18rr`, `fb15k` or `fb15k-237`.
    transform : callable
        Applied to the graph each time that it is taken.

    Examples
    --------
    >>> g = dglwa.BuiltinDataset("demo", transform=dglwa.transforms.SplitEdges())[0]
    """

    def __init__(self, name: str, transform: Any = None) -> None:
        if name not in builtin.NAMES:
            raise unknown("data set", name, builtin.NAMES)
        self._location = builtin.locate(name)
        super().__init__(name, raw_dir=str(self._location.parent), transform=transform)

    def _download(self) -> None:
        """Done by `locate`, with checksums."""

    def process(self) -> None:
        self._graph = read_graph(self._location)

    def __len__(self) -> int:
        return 1

    def __getitem__(self, index: int) -> dgl.DGLGraph:
        graph = [self._graph][index]
        return graph if self._transform is None else self._transform(graph)
