"""Elementwise, movement and reduction patterns. Each takes a float32 value and gives one."""

import numpy as np
from onnx import TensorProto
from sketch import require, require_clear_of_jumps


def any_axis(s, x):
    require(x.rank > 0)
    return s.between(0, x.rank - 1)


def some_axes(s, x):
    return sorted({any_axis(s, x) for _ in range(s.between(1, 2))})


def broadcasts(a, b):
    pairs = zip(reversed(a.shape), reversed(b.shape), strict=False)
    return all(m == n or 1 in (m, n) for m, n in pairs)


def partner(s, x):
    """Something that broadcasts with x: an earlier result, a constant or a new input."""
    if s.chance(0.45):
        return s.choice([y for y in s.pool if broadcasts(x, y)] or [x])
    shape = [e if s.chance(0.6) else 1 for e in x.shape[s.between(0, x.rank) :]]
    if s.chance(0.3):
        return s.input(shape)
    return s.weights([e if isinstance(e, int) else 1 for e in shape])


def unary(s, x):
    names = ["Relu", "Sigmoid", "Tanh", "Neg", "Abs", "HardSwish", "LeakyRelu", "Elu", "Identity"]
    return s.op(s.choice(names), x)


def binary(s, x):
    operands = [x, partner(s, x)]
    if s.chance(0.15):
        return s.op("Div", x, s.op("Add", s.op("Abs", operands[1]), s.constant(1)))
    s.random.shuffle(operands)
    return s.op(s.choice(["Add", "Add", "Sub", "Mul", "Mul", "Max", "Min"]), *operands)


def gate(s, x):
    if s.chance(0.5):
        return s.op("Mul", x, s.op("Sigmoid", x))
    erf = s.op("Erf", s.op("Div", x, s.constant(2**0.5)))
    return s.op("Mul", s.op("Mul", x, s.op("Add", erf, s.constant(1))), s.constant(0.5))


def where(s, x):
    tested = partner(s, x)
    limit = s.random.uniform(-0.5, 0.5)
    require_clear_of_jumps(a - limit for a in tested.arrays)
    return s.op("Where", s.op("Less", tested, s.constant(limit)), x, partner(s, x))


def wrapping_integers(s, x):
    shifted = s.op("Add", s.op("Abs", x), s.constant(0.37))
    require_clear_of_jumps(shifted.arrays)
    product = s.op("Mul", s.cast(shifted, TensorProto.INT32), s.constant(77, np.int32))
    narrow = s.cast(product, s.choice([TensorProto.INT8, TensorProto.UINT8]))
    return s.op("Div", s.cast(s.op("Add", narrow, narrow)), s.constant(100))


def positions(s, x):
    axis = any_axis(s, x)
    count = s.op("Squeeze", s.extent(x, axis))
    ramp = s.cast(s.op("Range", s.integers(0), count, s.integers(1)))
    if axis + 1 < x.rank:
        ramp = s.op("Unsqueeze", ramp, s.integers(range(1, x.rank - axis)))
    return s.op("Add", x, ramp)


def triangle(s, x):
    require(x.rank >= 2)
    return s.op("Trilu", x, s.integers(s.between(-1, 1)), upper=s.between(0, 1))


def transpose(s, x):
    require(x.rank >= 2)
    return s.op("Transpose", x, perm=s.random.permutation(x.rank).tolist())


def reshape(s, x):
    axis = any_axis(s, x)
    extents = [s.extent(x, i) for i in range(x.rank)]
    if s.chance(0.5) and axis > 0:
        extents[axis - 1 : axis + 1] = [s.op("Mul", extents[axis - 1], extents[axis])]
    else:
        size = x.fixed(axis)
        factor = s.choice([f for f in range(1, size + 1) if size % f == 0])
        extents[axis : axis + 1] = [factor, size // factor]
    return s.reshape(x, extents)


def take_slice(s, x):
    step = s.choice([1, 1, 2, -1])
    start, end = (s.between(0, 1), s.choice([-1, 99])) if step > 0 else (-1, -99)
    return s.op("Slice", x, *(s.integers([n]) for n in (start, end, any_axis(s, x), step)))


def concat(s, x):
    others = [y for y in s.pool if y.shape == x.shape] or [x]
    parts = [x, *(s.choice(others) for _ in range(s.between(1, 2)))]
    return s.op("Concat", *parts, axis=any_axis(s, x))


def repeat(s, x):
    require(x.rank > 0)
    if s.chance(0.5):
        return s.op("Tile", x, s.integers([s.between(1, 2) for _ in x.shape]))
    return s.op("Expand", x, s.integers([2, *(3 if e == 1 else 1 for e in x.shape)]))


def pad(s, x):
    require(x.rank > 0)
    pads = s.integers([s.choice([0, 0, 1, 2]) for _ in range(2 * x.rank)])
    if s.chance(0.5):
        return s.op("Pad", x, pads, s.constant(s.choice([0, 0.5])))
    require(all(a.size > 0 for a in x.arrays))
    return s.op("Pad", x, pads, mode="edge")


def gather(s, x):
    axis = any_axis(s, x)
    size = min(a.shape[axis] for a in x.arrays)
    require(size > 0 and all(a.size > 0 for a in x.arrays))
    indices = s.random.integers(-size, size, s.choice([(), (3,), (2, 2)]))
    return s.op("Gather", x, s.integers(indices), axis=axis)


def reduce(s, x):
    name = s.choice(["ReduceSum", "ReduceMean", "ReduceMax", "ReduceMin", "ReduceL2"])
    return s.op(name, x, s.integers(some_axes(s, x)), keepdims=int(s.chance(0.7)))


def running_sum(s, x):
    return s.op("CumSum", x, s.integers(any_axis(s, x)), reverse=s.between(0, 1))


def softmax(s, x):
    return s.op("Softmax", x, axis=any_axis(s, x))


SMOOTH = [
    *[unary, binary, binary, transpose, reshape] * 3,
    *[gate, positions, triangle, take_slice, concat, repeat, pad, gather, running_sum, softmax],
    *[reduce] * 2,
]
JUMPING = [where, wrapping_integers]
