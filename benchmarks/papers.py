"""The two papers' experiments, as names, data and settings. docs/papers.md gives the reasons."""

from itertools import product

WEIGHTED = ["cn15k", "nl27k", "ppi5k"]
MEASURES, SAMPLERS = ["freq", "hc", "cwa", "pca"], ["uniform", "bernoulli"]

WAEXT = {
    "dim": 50,
    "optimizer": "rmsprop",
    "learning_rate": 0.001,
    "batch_size": 256,
    "negatives": 1,
    "epochs": 1000,
}
MARGIN = {"loss": "margin", "margin": 1, "pairing": "all"}
SCORERS = {
    "transe": MARGIN | {"constraint": "unit", "validate_every": 40},
    "transh": MARGIN
    | {"model_options": {"squared": True}, "constraint": "none", "validate_every": 20}
    | {"penalty": "length", "penalty_weight": 0.05}
    | {"relation_penalty": "orthogonal", "relation_penalty_weight": 0.05},
    "distmult": MARGIN
    | {"constraint": "unit", "relation_penalty": "norm", "relation_penalty_weight": 0.1}
    | {"validate_every": 15, "patience": 8},
    "complex": {"loss": "softplus", "penalty": "norm", "penalty_weight": 0.01}
    | {"validate_every": 50, "patience": 3},
}
# For each activation, its base and w'.
VARIANTS = {
    "transe": {"linear": (None, "mean"), "static": (1.5, 0.5), "dynamic": (0, 0.5)},
    "transh": {"linear": (None, "own"), "static": (1.5, 0.5), "dynamic": (0.5, 0.5)},
    "distmult": {"linear": (None, 0.5), "static": (4, 1), "dynamic": (2, "own")},
    "complex": {"linear": (None, 0.5), "static": (0.5, 1), "dynamic": (0, 0.5)},
}
# Where NL27K's choice did worse than no weights on PPI5K.
ON_PPI5K = {
    "distmult": {"linear": (None, "mean"), "static": (1.5, 1), "dynamic": (0, 0.5)},
    "complex": VARIANTS["complex"] | {"static": (1.5, 1)},
}


def waext():
    for data, model in product(WEIGHTED, SCORERS):
        settings = {"model": model} | WAEXT | SCORERS[model]
        yield f"waext/{data}/{model}/base", data, settings | {"weighting": "none"}
        variants = VARIANTS | (ON_PPI5K if data == "ppi5k" else {})
        for g, (base, w) in variants[model].items():
            weighted = {"weighting": "waext", "activation": g, "negative_weight": w}
            weighted |= {} if base is None else {"base": base}
            yield f"waext/{data}/{model}/{g}", data, settings | weighted


def focuse():
    shared = WAEXT | {"loss": "softmax", "negatives": 10, "shared": False, "reciprocal": False}
    shared |= {"learning_rate": 0.003, "batch_size": 1024, "epochs": 60, "validate_every": 10}
    for data, model in product(WEIGHTED, ["transe", "distmult"]):
        settings = {"model": model, "init_scale": 0.1, "penalty": "none"} | shared
        weighted = {"weighting": "focuse", "beta_epochs": 60, "shift": 9.21 * (model == "transe")}
        yield f"focuse/{data}/{model}/base", data, settings | {"weighting": "none"}
        yield f"focuse/{data}/{model}/focuse", data, settings | weighted


def _rw(dim, margin, rate, epochs, **more):
    shared = {"loss": "margin", "constraint": "unit", "optimizer": "rmsprop", "batch_size": 1024}
    own = {"dim": dim, "margin": margin, "learning_rate": rate, "epochs": epochs}
    return own | shared | {"validate_every": max(1, epochs // 6), "pairing": "all"} | more


HOLE = {"sigmoid": True, "pairing": "own", "nearby": 1, "batch_size": 4096}
HOLE |= {"relation_penalty": "l2", "relation_penalty_weight": 1e-5}
# Shared negatives corrupt both sides, so they cannot follow the Bernoulli sampler.
HOLE_NEGATIVES = {"uniform": {"shared": True, "negatives": 128}, "bernoulli": {"negatives": 8}}
RW = {
    "wn18": {
        "transe": _rw(20, 2, 5e-4, 600),
        "transr": _rw(30, 2, 1e-3, 240),
        "hole": _rw(150, 0.2, 1e-2, 12, decay_epochs=12, validate_every=4, **HOLE),
    },
    "fb15k-237": {
        "transe": _rw(50, 1, 1e-3, 90),
        "transr": _rw(30, 1, 1e-3, 48),
        "hole": _rw(200, 0.2, 1e-2, 4, decay_epochs=4, validate_every=2, **HOLE),
    },
    "fb15k": {
        "transe": _rw(50, 1, 1e-4, 1000),
        "transr": _rw(80, 1, 1e-4, 1000),
        "hole": _rw(200, 1, 2e-3, 1000, sigmoid=True),
    },
}


def rw_settings(data, model, sampler, measure):
    weighted = {"weighting": "rw", "rules": {"measure": measure}}
    settings = {"model": model} | RW[data][model] | {"sampler": sampler}
    if model == "hole" and data != "fb15k":
        settings |= HOLE_NEGATIVES[sampler]
    return settings | ({"weighting": "none"} if measure == "none" else weighted)


def rw():
    for point in product(["wn18", "fb15k-237"], RW["wn18"], SAMPLERS, ["none", *MEASURES]):
        yield "/".join(["rw", *point]), point[0], rw_settings(*point)
