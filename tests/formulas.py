"""The papers' formulas, one triple at a time, written without any of the package's code."""

import math

import torch
from torch.nn.functional import softplus


def as_complex(x):
    return torch.complex(x[: len(x) // 2], x[len(x) // 2 :])


def score(model, h, r, t, p=1, squared=False):
    d = len(h)
    if model == "transe":
        return -(h + r - t).norm(p)
    if model == "transh":
        n = r[d:] / r[d:].norm()
        return -((h - (n @ h) * n + r[:d] - (t - (n @ t) * n)).norm() ** (2 if squared else 1))
    if model == "transr":
        return -(h @ r[d:].view(d, d) + r[:d] - t @ r[d:].view(d, d)).norm(p)
    if model == "distmult":
        return (h * r * t).sum()
    if model == "complex":
        return (as_complex(h) * as_complex(r) * as_complex(t).conj()).sum().real
    if model == "rotate":
        return -(as_complex(h) * torch.exp(1j * as_complex(r).angle()) - as_complex(t)).abs().sum()
    if model == "hole":
        return r @ torch.stack([h @ t.roll(-k) for k in range(d)])
    if model == "skipgram":
        return h[: d // 2] @ t[d // 2 :]
    if model == "pairre":  # the scorer of one's own in plugin.py
        return -(h * r[:d] - t * r[d:]).norm(1)
    raise KeyError(model)


def g(options, w, epoch):
    if options.activation == "linear":
        return options.slope * w
    return (
        options.base + ((epoch + 3) / (epoch + 2) if options.activation == "dynamic" else 0)
    ) ** w


def weighted(options, pos, neg, w, mean, epoch):
    """The positive's score, the negatives' scores, and the loss's factor."""
    if options.weighting == "focuse":
        beta = (
            max(options.beta, 1 - (1 - options.beta) * (epoch - 1) / options.beta_epochs)
            if options.beta_epochs
            else options.beta
        )
        pos, neg = softplus(pos + options.shift), softplus(neg + options.shift)
        return (beta + (1 - w) * (1 - beta)) * pos, (beta + w * (1 - beta)) * neg, 1
    if options.sigmoid:
        pos, neg = pos.sigmoid(), neg.sigmoid()
    else:
        pos, neg = pos + options.shift, neg + options.shift
    if options.weighting in ("waext", "rw"):
        other = {"own": w, "mean": mean, "1-mean": 1 - mean}.get(
            options.negative_weight, options.negative_weight
        )
        return g(options, w, epoch) * pos, g(options, other, epoch) * neg, 1
    return pos, neg, g(options, w, epoch) if options.weighting == "sample" else 1


def loss(options, pos, neg, k):
    """`neg` holds those of the k negatives that count."""
    if options.loss == "margin":
        return (options.margin - pos + neg).clamp(min=0).sum() / k
    if options.loss == "softplus":
        return softplus(-pos) + softplus(neg).sum() / k
    if options.loss == "softmax":
        return -torch.log(pos.exp() / (pos.exp() + neg.exp().sum()))
    attention = (options.temperature * neg).detach().softmax(0)
    return (
        -torch.log(torch.sigmoid(options.margin + pos))
        - (attention * torch.log(torch.sigmoid(-options.margin - neg))).sum()
    )


def penalty(kind, x, is_complex):
    size = as_complex(x).abs() if is_complex else x.abs()
    if kind == "orthogonal":
        r, n = x.chunk(2)
        return (r @ n) ** 2 / (r @ r)
    return {
        "none": 0 * x.sum(),
        "l2": (size**2).sum(),
        "n3": (size**3).sum(),
        "norm": size.norm() / math.sqrt(len(size)),
        "length": (x @ x - 1).clamp(min=0),
    }[kind]


def constrain(kind, table):
    if kind == "normal":
        constrain("unit", table[:, table.shape[1] // 2 :])
    elif kind != "none":
        table /= table.norm(dim=1, keepdim=True).clamp(min=1 if kind == "ball" else 0)
