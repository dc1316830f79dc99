"""The built-in losses, fused with their gradients.

`row` takes one positive's score and its negatives' scores. It returns the loss and the positive's
gradient, and leaves each negative's gradient, times `scale`, in place of its score.
"""

from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic
from numpy import float32 as f32

from dglwa._kernels.jit import Plan, inline, reordered

MASKED = f32(-1e30)  # the score of a negative that must not count; every loss gives it nothing
ZERO, ONE = f32(0), f32(1)


class Coefficients(NamedTuple):
    """What every weighting scheme reduces to: three factors for each example."""

    positive: np.ndarray  # multiplies the positive's score
    negative: np.ndarray  # multiplies its negatives' scores
    loss: np.ndarray  # multiplies its loss


class Constants(NamedTuple):
    margin: f32
    temperature: f32
    shift: f32  # added to each score


@intrinsic
def _from_bits(typing: Any, bits: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.bitcast(values[0], ir.FloatType())

    return types.float32(types.int32), emit


@inline
@reordered
def _exp(x: Any) -> Any:
    """e ** x for x <= 0. Unlike libm's it vectorises; it ends at 0 before floats turn denormal."""
    y = max(x, f32(-41)) * f32(1.44269504)
    whole = np.rint(y)
    t = y - whole
    series = f32(0.00961805) + t * (f32(0.00134004) + t * f32(0.00015461))
    series = ONE + t * (
        f32(0.69314720) + t * (f32(0.24022651) + t * (f32(0.05550327) + t * series))
    )
    power = _from_bits(np.int32(whole * f32(1 << 23) + f32(127 << 23)))
    return series * power if x > f32(-40) else ZERO


@inline
@reordered
def _softplus(x: Any) -> tuple[Any, Any]:
    """softplus(x) and its derivative."""
    e = _exp(-abs(x))
    s = e / (f32(2) + e)  # log(1 + e) is 2 atanh(s)
    u = s * s
    tail = f32(2 / 7) + u * (f32(2 / 9) + u * f32(2 / 11))
    log = s * (f32(2) + u * (f32(2 / 3) + u * (f32(2 / 5) + u * tail)))
    return max(x, ZERO) + log, (ONE if x > 0 else e) / (ONE + e)


@inline
@reordered
def _largest(scores: np.ndarray, floor: Any) -> Any:
    for j in range(len(scores)):
        floor = scores[j] if scores[j] > floor else floor
    return floor


class Margin:
    @staticmethod
    @reordered
    def row(pos: Any, neg: np.ndarray, scale: Any, constants: Constants) -> tuple[Any, Any]:
        share = scale / f32(len(neg))
        loss = active = ZERO
        for j in range(len(neg)):
            excess = constants.margin - pos + neg[j]
            loss += max(excess, ZERO)
            neg[j] = share if excess > 0 else ZERO
            active += neg[j]
        return loss * share, -active


class Softplus:
    @staticmethod
    @reordered
    def row(pos: Any, neg: np.ndarray, scale: Any, constants: Constants) -> tuple[Any, Any]:
        share = scale / f32(len(neg))
        loss = ZERO
        for j in range(len(neg)):
            value, grad = _softplus(neg[j])
            loss += value
            neg[j] = grad * share
        value, grad = _softplus(-pos)
        return value * scale + loss * share, -grad * scale


class Softmax:
    @staticmethod
    @reordered
    def row(pos: Any, neg: np.ndarray, scale: Any, constants: Constants) -> tuple[Any, Any]:
        top = _largest(neg, pos)
        others = ZERO
        for j in range(len(neg)):
            neg[j] = _exp(neg[j] - top)
            others += neg[j]
        whole = others + _exp(pos - top)
        share = scale / whole
        for j in range(len(neg)):
            neg[j] *= share
        return (np.log(whole) + (top - pos)) * scale, -others * share


class Adversarial:
    @staticmethod
    @reordered
    def row(pos: Any, neg: np.ndarray, scale: Any, constants: Constants) -> tuple[Any, Any]:
        top = _largest(neg, MASKED)
        whole = loss = ZERO
        for j in range(len(neg)):
            attention = _exp((neg[j] - top) * constants.temperature)
            value, grad = _softplus(constants.margin + neg[j])
            whole += attention
            loss += attention * value
            neg[j] = attention * grad
        share = scale / whole
        for j in range(len(neg)):
            neg[j] *= share
        value, grad = _softplus(-constants.margin - pos)
        return value * scale + loss * share, -grad * scale


class EachWithItsOwn:
    """Compares each positive with its own negatives."""

    @staticmethod
    @reordered
    def batch(
        plan: Plan, pos: Any, neg: Any, k: int, of_loss: Any, constants: Any, spare: Any
    ) -> Any:
        loss = ZERO
        for i in range(len(pos)):
            value, pos[i] = plan.loss.row(pos[i], neg[i, :k], of_loss[i], constants)
            loss += value
        return loss


class EachWithAll:
    """The margin loss between every positive and every negative of the batch."""

    @staticmethod
    @reordered
    def batch(
        plan: Plan, pos: Any, neg: Any, k: int, of_loss: Any, constants: Any, spare: Any
    ) -> Any:
        count = len(pos) * k
        scores, grads = spare[0, :count], spare[1, :count]
        for i in range(len(pos)):
            for j in range(k):
                scores[i * k + j], grads[i * k + j] = neg[i, j], ZERO
        loss = ZERO
        for i in range(len(pos)):
            bar, share = pos[i] - constants.margin, of_loss[i] / f32(count)
            excess = active = ZERO
            for j in range(count):
                grad = share if scores[j] > bar else ZERO
                excess += grad * (scores[j] - bar)
                active += grad
                grads[j] += grad
            loss += excess
            pos[i] = -active
        for i in range(len(pos)):
            for j in range(k):
                neg[i, j] = grads[i * k + j]
        return loss


class Scaled:
    """Scores enter the loss times their coefficient."""

    @staticmethod
    @reordered
    def forward(score: Any, factor: Any, shift: Any) -> tuple[Any, Any]:
        return (score + shift) * factor, factor


class Softened:
    """Scores pass a softplus first, as in FocusE."""

    @staticmethod
    @reordered
    def forward(score: Any, factor: Any, shift: Any) -> tuple[Any, Any]:
        value, grad = _softplus(score + shift)
        return value * factor, grad * factor


class Squashed:
    """Scores pass a sigmoid first."""

    @staticmethod
    @reordered
    def forward(score: Any, factor: Any, shift: Any) -> tuple[Any, Any]:
        value = _softplus(score)[1]
        return value * factor, value * (ONE - value) * factor


@inline
@reordered
def loss_gradients(
    plan: Plan,
    pos: np.ndarray,
    neg: np.ndarray,
    offsets: np.ndarray,
    first: int,
    batch_size: int,
    coefficients: Coefficients,
    constants: Constants,
    scratch: Any,
    part: Any,
) -> Any:
    """Replace the scores of examples `first`... by the gradients of the batch's mean loss.

    `offsets` are added to each row of negatives, once weighted. Returns the summed loss.
    """
    chain_pos = scratch[0][part]
    chain_neg = scratch[1][part]
    spare = scratch[2][part]
    k = len(offsets)
    for i in range(len(pos)):
        factor = coefficients.negative[first + i]
        scores, chain = neg[i], chain_neg[i]
        pos[i], chain_pos[i] = plan.squash.forward(
            pos[i], coefficients.positive[first + i], constants.shift
        )
        for j in range(k):
            value, chain[j] = plan.squash.forward(scores[j], factor, constants.shift)
            scores[j] = value + offsets[j] if scores[j] > MASKED else MASKED
    of_loss = coefficients.loss[first : first + len(pos)]
    loss = plan.pairing.batch(plan, pos, neg, k, of_loss, constants, spare)
    mean = ONE / f32(batch_size)
    for i in range(len(pos)):
        scores, chain = neg[i], chain_neg[i]
        pos[i] *= chain_pos[i] * mean
        for j in range(k):
            scores[j] *= chain[j] * mean
    return loss


def loss_scratch(parts: int, rows: int, k: int) -> tuple[np.ndarray, ...]:
    return tuple(np.empty((parts, *shape), f32) for shape in ((rows,), (rows, k), (2, rows * k)))
