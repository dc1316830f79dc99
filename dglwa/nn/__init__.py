"""Scorers and encoders, as plain torch modules."""

from dglwa.nn.encoders.attention import Attention, WeightedAttentionConv
from dglwa.nn.encoders.base import Encoder
from dglwa.nn.encoders.compgcn import CompGCN, CompGCNConv
from dglwa.nn.encoders.rgcn import RGCN, RGCNConv
from dglwa.nn.scorers.base import Scorer
from dglwa.nn.scorers.comparators import L1, L2, Comparator, Dot, Modulus, SquaredL2
from dglwa.nn.scorers.complex import ComplEx
from dglwa.nn.scorers.distmult import DistMult
from dglwa.nn.scorers.hole import HolE
from dglwa.nn.scorers.rotate import RotatE
from dglwa.nn.scorers.transe import TransE
from dglwa.nn.scorers.transh import TransH
from dglwa.nn.scorers.transr import TransR
from dglwa.registry import import_all

import_all("dglwa.nn.scorers")
import_all("dglwa.nn.encoders")

__all__ = [
    "L1",
    "L2",
    "RGCN",
    "Attention",
    "CompGCN",
    "CompGCNConv",
    "Comparator",
    "ComplEx",
    "DistMult",
    "Dot",
    "Encoder",
    "HolE",
    "Modulus",
    "RGCNConv",
    "RotatE",
    "Scorer",
    "SquaredL2",
    "TransE",
    "TransH",
    "TransR",
    "WeightedAttentionConv",
]
