"""The layers that passes look for, with variations that must not be mistaken for them."""

import numpy as np
from basic_patterns import any_axis, partner, reshape, some_axes, transpose
from onnx import TensorProto, helper
from sketch import require, require_clear_of_jumps


def spelled_norm(s, x):
    axes = s.integers([-1] if s.chance(0.6) and x.rank > 0 else some_axes(s, x))
    if s.chance(0.6):
        mean_axes = axes if s.chance(0.85) else s.integers(some_axes(s, x))
        x = s.op("Sub", x, s.op("ReduceMean", x, mean_axes))
    square = s.op("Pow", x, s.constant(2)) if s.chance(0.7) else s.op("Mul", x, x)
    root = s.op("Sqrt", s.op("Add", s.op("ReduceMean", square, axes), s.constant(0.05)))
    if s.chance(0.1):
        s.pool.append(root)
    return s.op("Div", x, root) if s.chance(0.5) else s.op("Mul", x, s.op("Reciprocal", root))


def dense(s, x, columns=None):
    require(x.rank >= 2)
    columns = columns or s.between(1, 8)
    y = s.op("MatMul", x, s.weights([x.fixed(-1), columns], -0.5, 0.5))
    return s.op("Add", y, s.weights([columns])) if s.chance(0.7) else y


def product(s, x):
    require(x.rank >= 2)
    other = s.choice([y for y in s.pool if y.rank >= 2 and y.shape[-2] == x.shape[-1]])
    return s.op("MatMul", x, other)


def swap_last(s, x):
    return s.op("Transpose", x, perm=[*range(x.rank - 2), x.rank - 1, x.rank - 2])


def attention(s, x):
    require(x.rank == 3)
    heads, size = s.between(1, 2), s.between(1, 4)
    batch, length = s.extent(x, 0), s.extent(x, 1)
    merges_batch = s.chance(0.3)
    merged = s.op("Mul", batch, s.integers([heads]))

    def project():
        y = s.reshape(dense(s, x, heads * size), [batch, length, heads, size])
        y = s.op("Transpose", y, perm=[0, 2, 1, 3])
        y = s.op("Mul", y, s.constant(0.6)) if s.chance(0.3) else y
        return s.reshape(y, [merged, length, size]) if merges_batch else y

    scores = s.op("Div", s.op("MatMul", project(), swap_last(s, project())), s.constant(3))
    if merges_batch:
        scores = s.reshape(scores, [batch, heads, length, length])
    if s.chance(0.7):
        scores = s.op("Add", scores, partner(s, scores))
    if merges_batch:
        scores = s.reshape(scores, [merged, length, length])
    p = s.op("Softmax", scores, axis=-1 if s.chance(0.9) else -2)
    if s.chance(0.3):
        p = s.op("Where", s.op("IsNaN", p), s.constant(0), p)
    if s.chance(0.1):
        s.pool.append(p)
    return s.op("MatMul", p, project())


def window(s, x, padded=True):
    """Attributes for a window that fits x."""
    require(3 <= x.rank <= 5 and all(a.size > 0 for a in x.arrays))
    smallest = [min(a.shape[i] for a in x.arrays) for i in range(2, x.rank)]
    sizes = [s.between(1, min(3, extent)) for extent in smallest]
    pads = [s.between(0, size - 1) if padded else 0 for size in sizes * 2]
    return {"kernel_shape": sizes, "pads": pads, "strides": [s.between(1, 2) for _ in sizes]}


def filters(s, x, attributes):
    channels = x.fixed(1)
    groups = s.choice([1, 1, channels])
    attributes["group"] = groups
    count = groups * s.between(1, 4 if groups == 1 else 2)
    return [count, channels // groups, *attributes["kernel_shape"]]


def batch_norm(s, x):
    require(x.rank >= 3)
    scale, bias, mean = (s.weights([x.fixed(1)]) for _ in range(3))
    return s.op("BatchNormalization", x, scale, bias, mean, s.weights([x.fixed(1)], 0.5, 2))


def conv(s, x):
    attributes = window(s, x)
    if s.chance(0.3):
        before, after = ([0, 0] + [s.between(0, 2) for _ in x.shape[2:]] for _ in range(2))
        x = s.op("Pad", x, s.integers(before + after), s.constant(s.choice([0, 0, 0, 1])))
    shape = filters(s, x, attributes)
    bias = [s.weights(shape[:1])] if s.chance(0.6) else []
    y = s.op("Conv", x, s.weights(shape, -0.5, 0.5), *bias, **attributes)
    return batch_norm(s, y) if s.chance(0.5) else y


def conv_transpose(s, x):
    attributes = window(s, x, padded=False)
    weights = s.weights([x.fixed(1), s.between(1, 3), *attributes["kernel_shape"]], -0.5, 0.5)
    y = s.op("ConvTranspose", x, weights, **attributes)
    return batch_norm(s, y) if s.chance(0.5) else y


def pool(s, x):
    if s.chance(0.5):
        # The evaluator misplaces MaxPool's uneven pads.
        return s.op("MaxPool", x, **window(s, x, padded=False))
    return s.op("AveragePool", x, count_include_pad=s.between(0, 1), **window(s, x))


def quantization(s):
    dtype = s.choice([np.uint8, np.int8])
    zero = s.between(-9, 9) + (128 if dtype == np.uint8 else 0)
    return s.constant(s.random.uniform(0.02, 0.05)), s.constant(zero, dtype)


def round_trip(s, x, parameters=None):
    scale, zero = parameters or quantization(s)
    require_clear_of_jumps(a / scale.arrays[0] + 0.5 for a in x.arrays)
    return s.op("DequantizeLinear", s.op("QuantizeLinear", x, scale, zero), scale, zero)


def quantized_weights(s, shape, axis):
    dtype, middle = s.choice([(np.int8, 0), (np.uint8, 128)])
    count = [shape[axis]] if s.chance(0.7) else []
    spread = s.choice([0, 5])
    levels = s.constant(s.random.integers(-100, 100, shape) + middle, dtype)
    zero = s.constant(s.random.integers(-spread, spread + 1, count) + middle, dtype)
    return s.op("DequantizeLinear", levels, s.weights(count, 0.002, 0.005), zero, axis=axis)


def quantized_conv(s, x):
    attributes = window(s, x)
    shape = filters(s, x, attributes)
    weights = quantized_weights(s, shape, 0 if s.chance(0.9) else 1)
    y = s.op("Conv", round_trip(s, x), weights, s.weights(shape[:1]), **attributes)
    return round_trip(s, y) if s.chance(0.7) else y


def quantized_dense(s, x):
    require(x.rank >= 2)
    shape = [x.fixed(-1), s.between(1, 6)]
    if s.chance(0.3):
        weights = swap_last(s, quantized_weights(s, shape[::-1], s.between(0, 1)))
    else:
        weights = quantized_weights(s, shape, s.between(0, 1))
    return s.op("MatMul", round_trip(s, x) if s.chance(0.7) else x, weights)


def block_quantized_dense(s, x):
    require(x.rank >= 2)
    rows, columns, block = x.fixed(-1), s.between(2, 6), s.choice([2, 4])
    int4 = helper.tensor_dtype_to_np_dtype(TensorProto.INT4)
    levels = s.constant(s.random.integers(-8, 8, [rows, columns]), int4)
    scale = s.weights([-(-rows // block), columns], 0.02, 0.06)
    return s.op("MatMul", x, s.op("DequantizeLinear", levels, scale, axis=0, block_size=block))


def quantized_movement(s, x):
    def join(s, y):
        return s.op("Concat", y, round_trip(s, x), axis=any_axis(s, x))

    parameters = quantization(s)
    moved = s.choice([pool, pool, transpose, reshape, join])(s, round_trip(s, x, parameters))
    return round_trip(s, moved, parameters if s.chance(0.6) else None)


SMOOTH = [
    *[spelled_norm, dense, attention, conv] * 3,
    *[product, batch_norm, conv_transpose, pool, block_quantized_dense],
]
JUMPING = [round_trip, *[quantized_conv, quantized_dense, quantized_movement] * 2]
