"""What onnxruntime's optimisers write, and the plain ops of recent opsets."""

from itertools import product

import numpy as np
from case_tools import Case, Weight, codes, contrib, fixed, floats, int32s, ints, rng


def skip_group_norm(x, scale, shift, skip, bias):
    """With channels last, 3 groups and SiLU."""
    total = x + (skip[:, None, None] if skip.ndim == 2 else skip) + bias
    groups = total.reshape(len(x), -1, 3, x.shape[-1] // 3)
    unit = (groups - groups.mean((1, 3), keepdims=True)) / np.sqrt(
        groups.var((1, 3), keepdims=True) + 1e-5
    )
    y = unit.reshape(x.shape) * scale + shift
    return [y / (1 + np.exp(-y)), total]


def fused_cases():
    conv = [floats(2, 4, 7, 6), Weight(floats(6, 2, 3, 2)), Weight(floats(6)), floats(2, 6, 4, 5)]
    window = {"group": 2, "strides": [2, 1], "pads": [1, 0, 1, 0]}
    for name, parameters in [
        ("Clip", [-1.0, 2.0]),
        ("HardSigmoid", [0.3, 0.4]),
        ("LeakyRelu", [0.2]),
    ]:
        yield contrib("FusedConv", conv, activation=name, activation_params=parameters, **window)
    yield contrib("FusedConv", conv, **window)
    gemm = [floats(5, 3), Weight(floats(5, 4)), Weight(floats(4))]
    for name, parameters in {
        "Celu": ["alpha"],
        "Elu": ["alpha"],
        "ParametricSoftplus": ["alpha", "beta"],
        "ScaledTanh": ["alpha", "beta"],
        "Selu": ["alpha", "gamma"],
        "Softplus": [],
        "Softsign": [],
        "ThresholdedRelu": ["alpha"],
    }.items():
        attributes = {f"activation_{parameter}": rng.uniform(0.5, 2) for parameter in parameters}
        yield contrib(
            "FusedGemm", gemm, activation=name, transA=1, alpha=0.5, beta=2.0, **attributes
        )
    yield contrib(
        "FusedMatMul",
        [floats(5, 2, 4), floats(6, 2, 5)],
        transA=1,
        transB=1,
        transBatchA=1,
        transBatchB=1,
    )
    yield contrib("TransposeMatMul", [floats(2, 5, 4), floats(5, 3)], transA=1, alpha=2.0)
    window = {"kernel_shape": [3, 2], "strides": [2, 2], "pads": [1, 0, 1, 1], "ceil_mode": 1}
    yield contrib("NhwcMaxPool", [codes(np.int8, 2, 8, 7, 5)], **window)
    for skip in (floats(2, 12), floats(2, 1, 1, 12), floats(2, 5, 4, 12)):
        inputs = [
            floats(2, 5, 4, 12),
            Weight(floats(12)),
            Weight(floats(12)),
            skip,
            Weight(floats(12)),
        ]
        yield contrib(
            "SkipGroupNorm", inputs, 2, options={"oracle": skip_group_norm}, groups=3, activation=1
        )
    for size in (1, 2, 9):
        yield contrib(
            "Inverse", [floats(2, 3, size, size)], options={"tolerance": {"rel_l2": 1e-4}}
        )
    for has_segments in (False, True):

        def five(values, has_segments=has_segments):
            return [
                None if i == 2 and not has_segments else Weight(x) for i, x in enumerate(values)
            ]

        tables = five(codes(np.int8, *shape) for shape in [(20, 8), (9, 8), (2, 8), (8,), (8,)])
        scales = five(np.array(x, np.float32) for x in rng.uniform(0.01, 0.05, 5))
        zeros = five(np.array(x) for x in codes(np.int8, 5))
        ids = [
            int32s(rng.integers(0, 20, (2, 4))),
            int32s([[0, 0, 1, 1]] * 2) if has_segments else None,
        ]
        mask = int32s([[1, 1, 1, 0], [1, 0, 0, 0]]) if has_segments else None
        yield contrib("QEmbedLayerNormalization", [*ids, *tables, mask, *scales, *zeros], 2)


def recent_opset_cases():
    def case(op, inputs, later=(), **attributes):
        return Case(op, inputs, attributes, 29, later=later, by_onnx=True)

    later = [[floats(2, length, 3, scale=50)] for length in (1, 2, 64, 300)]
    yield case("LogCumSumExp", [floats(2, 9, 3)], later, axis=-2)
    for dtype in (np.float32, np.int8, np.uint64):
        values = (
            (lambda *shape: floats(*shape))
            if dtype == np.float32
            else (lambda *shape, dtype=dtype: codes(dtype, *shape) // 16)
        )
        yield case(
            "ScatterElements",
            [values(4, 3), rng.integers(-3, 3, (4, 9)), values(4, 9)],
            axis=1,
            reduction="mean",
        )
    yield case(
        "ScatterND", [floats(2, 3), np.zeros((4, 0), np.int32), floats(4, 2, 3)], reduction="mean"
    )
    for axes, epsilon in product([[-1], [0, 2]], [0.0, 0.5]):
        yield case("MeanVarianceNormalization", [floats(3, 4, 5)], axes=axes, epsilon=epsilon)
    yield case(
        "Gemm",
        [floats(2, 3, 5, 4), Weight(floats(6, 5)), floats(3, 1, 6)],
        transA=1,
        transB=1,
        beta=0.5,
    )
    for pads in ([0, 5, 0, -4], [-3, -1, 2, 1], [1, -2, 0, -1]):
        yield case("Pad", [floats(2, 3), ints(pads), fixed(1.5)])
    yield case("SpaceToDepth", [floats(2, 2, 6, 9)], blocksize=3, mode="CRD")
    yield case("SwiGLU", [floats(3, 70), floats(3, 70)], alpha=1.7)
