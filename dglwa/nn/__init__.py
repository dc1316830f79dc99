"""Scorers, encoders, losses and weighting schemes, as plain torch modules."""

from dglwa.nn.encoders.attention import Attention, WeightedAttentionConv
from dglwa.nn.encoders.base import Encoder
from dglwa.nn.encoders.compgcn import CompGCN, CompGCNConv
from dglwa.nn.encoders.rgcn import RGCN, RGCNConv
from dglwa.nn.link_model import LinkModel
from dglwa.nn.losses.adversarial import AdversarialLoss
from dglwa.nn.losses.base import Loss
from dglwa.nn.losses.margin import MarginLoss
from dglwa.nn.losses.rules import LukasiewiczRuleLoss, ProductRuleLoss, RuleLoss
from dglwa.nn.losses.softmax import SoftmaxLoss
from dglwa.nn.losses.softplus import SoftplusLoss
from dglwa.nn.losses.tolerant import NoiseTolerantLoss
from dglwa.nn.losses.ukge import LogisticLoss, RectifiedLoss
from dglwa.nn.paths.network import PathNetwork
from dglwa.nn.paths.predictor import PathPredictor
from dglwa.nn.scorers.base import Scorer
from dglwa.nn.scorers.comparators import L1, L2, Comparator, Dot, Modulus, SquaredL2
from dglwa.nn.scorers.complex import ComplEx
from dglwa.nn.scorers.distmult import DistMult
from dglwa.nn.scorers.hole import HolE
from dglwa.nn.scorers.rotate import RotatE
from dglwa.nn.scorers.skipgram import SkipGram
from dglwa.nn.scorers.transe import TransE
from dglwa.nn.scorers.transh import TransH
from dglwa.nn.scorers.transr import TransR
from dglwa.nn.weighting.base import Unweighted, Weighting
from dglwa.nn.weighting.focuse import FocusE
from dglwa.nn.weighting.sample import SampleWeight
from dglwa.nn.weighting.waext import RW, WaExt
from dglwa.registry import import_all

# A file dropped into one of these folders registers its classes.
for _folder in ("scorers", "encoders", "losses", "weighting"):
    import_all(f"dglwa.nn.{_folder}")

__all__ = [
    "L1",
    "L2",
    "RGCN",
    "RW",
    "AdversarialLoss",
    "Attention",
    "CompGCN",
    "CompGCNConv",
    "Comparator",
    "ComplEx",
    "DistMult",
    "Dot",
    "Encoder",
    "FocusE",
    "HolE",
    "LinkModel",
    "LogisticLoss",
    "Loss",
    "LukasiewiczRuleLoss",
    "MarginLoss",
    "Modulus",
    "NoiseTolerantLoss",
    "PathNetwork",
    "PathPredictor",
    "ProductRuleLoss",
    "RGCNConv",
    "RectifiedLoss",
    "RotatE",
    "RuleLoss",
    "SampleWeight",
    "Scorer",
    "SkipGram",
    "SoftmaxLoss",
    "SoftplusLoss",
    "SquaredL2",
    "TransE",
    "TransH",
    "TransR",
    "Unweighted",
    "WaExt",
    "WeightedAttentionConv",
    "Weighting",
]
