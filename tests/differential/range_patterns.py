"""Values that half floats cannot hold, masks, and zeros that must stay exact.

Each pattern goes far from 1 and comes back, so its result is as well conditioned as any other.
"""

import numpy as np
from basic_patterns import any_axis, some_axes
from layer_patterns import dense, filters, swap_last, window
from onnx import TensorProto
from sketch import require

HUGE_MASKS = [-np.inf, np.finfo(np.float32).min, -1e9, -65504, -1e4]


def power_of_ten(s, low, high):
    return 10 ** s.random.uniform(low, high)


def wide_norm(s, x):
    """The squares are past 65,504."""
    require(all(np.all(np.abs(a) < 20) for a in x.arrays))
    scale = power_of_ten(s, 2, 3.4)
    axes = s.integers(some_axes(s, x))
    with s.any_size():
        wide = s.op("Mul", x, s.constant(scale))
        if s.chance(0.3):
            return s.op("Div", s.op("ReduceL2", wide, axes), s.constant(scale))
        square = s.op("ReduceMean", s.op("Mul", wide, wide), axes)
        root = s.op("Sqrt", s.op("Add", square, s.constant(0.05 * scale**2)))
        return s.op("Div", wide, root)


def extreme_scale(s, x):
    """Folded into the weights, the scale would overflow or flush them."""
    scale = power_of_ten(s, -9, 9)
    if s.chance(0.5):
        y = dense(s, x)
    else:
        attributes = window(s, x)
        y = s.op("Conv", x, s.weights(filters(s, x, attributes), -0.5, 0.5), **attributes)
    with s.any_size():
        y = s.op("Mul", y, s.constant(scale))
        if s.chance(0.5):
            return s.op("Div", s.op("Relu", y), s.constant(scale))
        return s.op("Div", y, s.op("Add", s.op("Abs", y), s.constant(scale)))


def log_probability(s, x):
    """Probabilities far below the smallest half."""
    logits = s.op("Mul", s.op("Tanh", x), s.constant(s.between(8, 25)))
    p = s.op("Softmax", logits, axis=any_axis(s, x)) if s.chance(0.7) else s.op("Sigmoid", logits)
    if p.rank >= 2 and s.chance(0.4):
        p = swap_last(s, p)
    return s.op("Mul", s.op("Log", p), s.constant(0.03))


def far_positions(s, x):
    """Whole numbers that halves skip."""
    return s.cast(s.made_input(x.shape, lambda shape: s.random.integers(2049, 60000, shape)))


def rotation(s, x):
    with s.any_size():
        angle = s.op("Mul", far_positions(s, x), s.constant(s.choice([1, 0.5, 0.125])))
        return s.op("Mul", x, s.op(s.choice(["Sin", "Cos"]), angle))


def computed_index(s, x):
    """Every quotient is whole, so that one ulp less gives another row."""
    width = s.choice([7, 41, 47, 55])
    flat = s.made_input(x.shape, lambda shape: s.random.integers(0, 1000, shape) * width)
    with s.any_size():
        row = s.op("Floor", s.op("Div", s.cast(flat), s.constant(width)))
    index = s.op("Mod", s.cast(row, TensorProto.INT64), s.integers(5))
    return s.op("Add", x, s.op("Gather", s.weights([5]), index))


def mask_input(s, shape, keeps_first=False):
    def make(extents):
        mask = s.random.random(extents) < s.choice([0.15, 0.5, 0.9])
        if keeps_first:
            mask[..., :1] = True
        return mask

    return s.made_input(shape, make)


def masked(s, scores):
    """Softmax over the last axis, in one of the ways that exporters write a mask."""
    require(scores.rank > 0)
    fill = s.choice(HUGE_MASKS)
    may_hide_all = np.isinf(fill) and s.chance(0.5)
    shape = [e if s.chance(0.6) else 1 for e in scores.shape[:-1]] + scores.shape[-1:]
    mask = mask_input(s, shape, keeps_first=not may_hide_all)
    with s.any_size():
        if s.chance(0.4):
            scores = s.op("Where", mask, scores, s.constant(fill))
        elif np.isinf(fill) or s.chance(0.5):
            scores = s.op("Add", scores, s.op("Where", mask, s.constant(0), s.constant(fill)))
        else:
            hidden = s.op("Sub", s.constant(1), s.cast(mask))
            scores = s.op("Add", scores, s.op("Mul", hidden, s.constant(fill)))
        p = s.op("Softmax", scores, axis=-1)
        return s.op("Where", s.op("IsNaN", p), s.constant(0), p) if may_hide_all else p


def masked_attention(s, x):
    require(x.rank >= 2)
    size = s.between(1, 4)
    scores = s.op("MatMul", dense(s, x, size), swap_last(s, dense(s, x, size)))
    return s.op("MatMul", masked(s, scores), dense(s, x))


def partial_conv(s, x):
    """Divides by the number of known pixels in each window, unless that is exactly 0."""
    attributes = window(s, x)
    shape = filters(s, x, attributes)
    known = s.cast(mask_input(s, x.shape))
    total = s.op("Conv", s.op("Mul", x, known), s.weights(shape), **attributes)
    count = s.op("Conv", known, s.constant(np.ones(shape)), **attributes)
    with s.any_size():
        mean = s.op("Div", total, count)
        return s.op("Where", s.op("Greater", count, s.constant(0)), mean, s.constant(1))


def zero_rows(s, x):
    """A product of padding is exactly 0."""
    require(x.rank >= 2)
    kept = s.cast(mask_input(s, [*x.shape[:-1], 1]))
    positive = s.op("Mul", s.op("Add", s.op("Abs", x), s.constant(0.5)), kept)
    y = s.op("MatMul", positive, s.weights([x.fixed(-1), s.between(1, 5)], 0.1, 0.5))
    if s.chance(0.5):
        return s.op("Sign", y)
    return s.op("Where", s.op("Equal", y, s.constant(0)), s.constant(-1), y)


def declared_half(s, x):
    """Only for a tolerance in halves: the evaluator rounds after every node."""
    require(all(np.all(np.abs(a) < 20) for a in x.arrays))
    scale = s.constant(power_of_ten(s, -2, 3), np.float16)
    y = s.op("Mul", s.cast(x, TensorProto.FLOAT16), scale)
    if x.rank >= 2 and s.chance(0.5):
        weights = s.random.uniform(-0.3, 0.3, [x.fixed(-1), s.between(1, 6)])
        y = s.op("MatMul", y, s.constant(weights, np.float16))
    return s.cast(s.op("Div", y, scale))


WIDE = [
    *[wide_norm, extreme_scale, log_probability, rotation, computed_index],
    *[masked, masked_attention, partial_conv, zero_rows],
]
HALF_ONLY = [declared_half]
