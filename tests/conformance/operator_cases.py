"""One-node models for the attributes, opsets and domains that ONNX's own tests leave out."""

from itertools import product

import numpy as np
from attention_cases import attention_cases, group_query_cases, multi_head_cases
from case_tools import MICROSOFT, ML, ONE_STEP, Case, Weight, codes, fixed, floats, ints, rng
from classical_cases import encoder_cases, support_vector_cases, tree_cases
from language_cases import expert_cases, hybrid_cases, packed_cases
from optimiser_cases import fused_cases, recent_opset_cases

RE2_ONLY_PATTERNS = [
    r"\p{Greek}+",
    r"\p{Lu}\pL",
    r"\Qa.b\E",
    r"(?s)\Aa.b\z",
    r"(?P<first>a+)b",
    r"A(?i:b)",
    r"\x{1F600}",
]


def resize_cases():
    images = [[floats(1, 2, 6, 9)], [floats(2, 2, 11, 4)], [floats(1, 2, 1, 13)]]
    transformations = ["half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "asymmetric"]
    for transformation in [*transformations, "align_corners"]:
        common = {"coordinate_transformation_mode": transformation}
        modes = [{"mode": "linear"}, {"mode": "cubic", "exclude_outside": 1}]
        modes += [{"nearest_mode": mode} for mode in ("floor", "ceil", "round_prefer_ceil")]
        for mode in [*modes, {}]:
            inputs = [floats(1, 2, 5, 8), None, fixed([1, 1, 2, 0.5])]
            yield Case("Resize", inputs, common | mode, later=images)
    for mode, antialias in [("nearest", 0), ("linear", 0), ("linear", 1), ("cubic", 1)]:
        attributes = {"mode": mode, "antialias": antialias}
        later = [
            [floats(1, 2, 30, 8), ints([1, 2, 7, 9])],
            [floats(1, 2, 5, 5), ints([1, 2, 5, 3])],
        ]
        inputs = [floats(1, 2, 17, 6), None, None, ints([1, 2, 4, 11])]
        yield Case("Resize", inputs, attributes, later=later)
    for scale in (0.7, 1 / 3, 1.1, 2.3456):
        later = [[floats(1, 1, size, 30)] for size in (9, 10, 41)]
        inputs = [floats(1, 1, 7, 20), None, fixed([1, 1, scale, scale])]
        yield Case("Resize", inputs, {"mode": "linear"}, later=later)
    yield Case(
        "Resize", [floats(1, 2, 3, 4, 5), None, fixed([1, 1, 2, 1.5, 3])], {"mode": "linear"}
    )
    inputs = [codes(np.uint8, 1, 2, 5, 5), None, fixed([1, 1, 2, 2])]
    yield Case("Resize", inputs, {"mode": "linear"}, tolerance=ONE_STEP)
    for mode in ("nearest", "linear"):
        x = floats(1, 2, 7, 5)
        yield Case("Resize", [x, fixed([1, 1, 0.75, 2.5])], {"mode": mode}, opset=10)
        yield Case("Upsample", [x, fixed([1, 1, 2, 3])], {"mode": mode}, opset=9)
        yield Case("Upsample", [x], {"mode": mode, "scales": [1.0, 1.0, 1.5, 2.0]}, opset=7)
        crop = {"mode": mode, "coordinate_transformation_mode": "tf_crop_and_resize"}
        roi = np.array([0, 0, -0.2, 0.1, 1, 1, 0.9, 1], np.float32)
        inputs = [x, roi, None, fixed([1, 2, 6, 4], np.int64)]
        yield Case("Resize", inputs, crop | {"extrapolation_value": 7.0})


def recurrent_cases():
    def layer(op, attributes, opset=21):
        directions = 2 if attributes.get("direction") == "bidirectional" else 1
        width = 5 * {"RNN": 1, "GRU": 3, "LSTM": 4}[op]
        states = 2 if op == "LSTM" else 1

        def feed(steps, lengths):
            initial = [floats(directions, len(lengths), 5) for _ in range(states)]
            return [floats(steps, len(lengths), 3), np.array(lengths, np.int32), *initial]

        x, *rest = feed(4, [4, 1, 3])
        weights = [Weight(floats(directions, width, depth, scale=0.4)) for depth in (3, 5)]
        inputs = [x, *weights, Weight(floats(directions, 2 * width)), *rest]
        inputs += [Weight(floats(directions, 15))] * (states - 1)
        attributes = attributes | {"hidden_size": 5}
        # onnxruntime's RNN gives undefined states for an empty sequence.
        later = [feed(6, [2, 6]), feed(1, [1]), feed(3, [1 if op == "RNN" else 0, 3])]
        return Case(op, inputs, attributes, opset, outputs=1 + states, later=later)

    for op, direction in product(["RNN", "GRU", "LSTM"], ["forward", "reverse", "bidirectional"]):
        yield layer(op, {"direction": direction}, opset=7 if direction == "reverse" else 21)
    yield layer("GRU", {"direction": "bidirectional", "linear_before_reset": 1})
    yield layer("LSTM", {"input_forget": 1})
    yield layer("LSTM", {"clip": 0.5})
    yield layer("GRU", {"clip": 0.5})
    activations = {"activations": ["HardSigmoid", "Softsign", "LeakyRelu"]}
    yield layer("LSTM", activations | {"activation_alpha": [0.3, 0.1], "activation_beta": [0.4]})


def quantized(dtype, *shape, scale=0.05, zero=None):
    """Values, scale and zero point."""
    zero = (120 if dtype == np.uint8 else -3) if zero is None else zero
    return [codes(dtype, *shape), fixed(scale), fixed(zero, dtype)]


def quantized_weights(dtype, *shape, channels):
    # Small codes, since onnxruntime's 16-bit sums of uint8 by int8 saturate on some processors.
    values, scale, zero = quantized(dtype, *shape, scale=rng.uniform(0.01, 0.02, channels), zero=0)
    return [Weight(values // 4), scale, Weight(np.zeros(channels, dtype) + zero.array)]


def quantized_cases():
    def contrib(op, inputs, tolerance=ONE_STEP, **attributes):
        return Case(op, inputs, attributes, domain=MICROSOFT, tolerance=tolerance)

    close = {"rel_l2": 1e-5}
    for dtype in (np.uint8, np.int8):
        x = quantized(dtype, 2, 4, 5, 6)
        y = quantized(dtype, scale=0.11)[1:]
        w = quantized_weights(np.int8, 6, 2, 3, 3, channels=6)
        conv = {"group": 2, "pads": [1, 0, 2, 1], "strides": [2, 1]}
        bias = Weight(rng.integers(-2000, 2000, 6, np.int32))
        yield Case("QLinearConv", [*x, *w, *y, bias], conv, tolerance=ONE_STEP)
        b = quantized_weights(np.int8, 6, 7, channels=7)
        yield Case("QLinearMatMul", [*x, *b, *y], tolerance=ONE_STEP)
        yield Case("MatMulInteger", [x[0], b[0], x[2], b[2]], tolerance={"atol": 0})
        yield contrib("QLinearAdd", [*x, *quantized(dtype, 4, 1, 6, scale=0.03), *y])
        yield contrib("QLinearMul", [*x, *quantized(dtype, 6, scale=0.01), *y])
        yield contrib("QLinearLeakyRelu", [*x, *y], alpha=0.2)
        yield contrib("QLinearConcat", [*y, *x, *quantized(dtype, 2, 3, 5, 6, scale=0.2)], axis=1)
        yield contrib("QLinearWhere", [floats(5, 6) > 0, *x, *quantized(dtype, 6), *y])
        unit = [fixed(1 / 256), fixed(np.iinfo(dtype).min, dtype)]
        yield contrib("QLinearSigmoid", [*x, *unit])
        for opset in (11, 13):
            yield contrib("QLinearSoftmax", [*x, *unit], axis=2, opset=opset)
        for last in (0, 1):
            yield contrib("QLinearGlobalAveragePool", [*x, *x[1:]], channels_last=last)
            window = {"kernel_shape": [3, 2], "pads": [1, 0, 1, 1], "count_include_pad": last}
            yield contrib("QLinearAveragePool", [*x, *y], channels_last=last, **window)
        gemm = [*quantized(dtype, 9, 3), *quantized_weights(np.int8, 6, 9, channels=6), bias]
        yield contrib("QGemm", gemm + y, transA=1, transB=1, alpha=0.5)
        yield contrib("QGemm", gemm, close, transA=1, transB=1)
        inputs = [x[0], b[0], x[1], b[1], x[2], b[2], Weight(floats(7))]
        yield contrib("MatMulIntegerToFloat", inputs, close)
        b = quantized_weights(dtype, 6, 7, channels=7)
        yield contrib("DynamicQuantizeMatMul", [floats(2, 3, 6), *b, Weight(floats(7))], close)
    x, _, zero = quantized(np.uint8, 1, 2, 4, 5, 6)
    yield Case("ConvInteger", [x, Weight(codes(np.uint8, 3, 2, 2, 2, 2)), zero], {"pads": [1] * 6})
    later = [[np.zeros(4, np.float32)], [-np.abs(floats(9))]]
    yield Case("DynamicQuantizeLinear", [floats(7)], outputs=3, later=later)
    weights = [Weight(codes(np.int8, 1, depth, 16) // 2) for depth in (3, 4)]
    parameters = [fixed(rng.uniform(0.004, 0.008, (1, 16))), fixed(np.zeros((1, 16)), np.int8)] * 2
    inputs = [floats(5, 2, 3), *weights, *[None] * 5, *parameters]
    # onnxruntime also rounds the activations to 8 bits.
    yield contrib("DynamicQuantizeLSTM", inputs, {"rel_l2": 2e-2}, hidden_size=4)


def block_quantized_cases():
    for bits, zero_kind, depth in product([4, 8], ["none", "packed"], [64, 40]):
        blocks = -(-depth // 16)
        zero = Weight(codes(np.uint8, 6, -(-blocks * bits // 8))) if zero_kind == "packed" else None
        weights = [Weight(codes(np.uint8, 6, blocks, 2 * bits)), Weight(floats(6, blocks)), zero]
        attributes = {"K": depth, "N": 6, "bits": bits, "block_size": 16}
        inputs = [floats(2, 3, depth), *weights, None, Weight(floats(6))]
        # onnxruntime's only 8-bit kernel rounds the activations to 8 bits.
        tolerance = {"rel_l2": 1e-5 if bits == 4 else 1e-2}
        later = [[floats(1, 1, depth)]]
        yield Case("MatMulNBits", inputs, attributes, 21, MICROSOFT, 1, tolerance, later)
    attributes = {"K": 32, "N": 6, "bits": 4, "block_size": 16}
    inputs = [floats(3, 32), codes(np.uint8, 6, 2, 8), floats(6, 2)]
    yield Case("MatMulNBits", [*inputs, floats(6, 2)], attributes, domain=MICROSOFT)
    groups = rng.permutation(32).astype(np.int32) // 16
    yield Case("MatMulNBits", [*inputs, None, groups], attributes, domain=MICROSOFT)
    for bits, has_zero in product([4, 8], [False, True]):
        table = [
            Weight(codes(np.uint8, 7, 8 * bits)),
            ints([[6, 0], [-1, 3]]),
            Weight(floats(7, 4)),
        ]
        table += [Weight(codes(np.uint8, 7, bits // 2))] * has_zero
        yield Case("GatherBlockQuantized", table, {"bits": bits, "block_size": 16}, 21, MICROSOFT)


def sampling_cases():
    x = floats(2, 3, 6, 7)
    for mode, padding, align in product(
        ["nearest", "linear", "cubic"], ["zeros", "border", "reflection"], [0, 1]
    ):
        attributes = {"mode": mode, "padding_mode": padding, "align_corners": align}
        yield Case("GridSample", [x, floats(2, 4, 5, 2, scale=1.5)], attributes)
    yield Case("GridSample", [floats(1, 2, 3, 4, 5), floats(1, 2, 3, 2, 3)])
    boxes = np.array([[0, 0, 12, 10], [2.5, 1.2, 3, 9], [-4, -3, 20, 5], [5, 5, 5, 5]], np.float32)
    for opset, mode, ratio in product([10, 16], ["avg", "max"], [0, 2]):
        attributes = {"mode": mode, "sampling_ratio": ratio, "spatial_scale": 0.5}
        attributes |= {"output_height": 2, "output_width": 3}
        later = [[x, boxes[:2] * 3, ints([1, 1])], [x, boxes[:0], ints([])]]
        yield Case("RoiAlign", [x, boxes, ints([0, 1, 1, 0])], attributes, opset, later=later)
    rois = np.column_stack([[0, 1, 1, 0], boxes]).astype(np.float32)
    yield Case("MaxRoiPool", [x, rois], {"pooled_shape": [2, 4], "spatial_scale": 0.5})
    inputs = [floats(2, 4, 6, 5), floats(6, 2, 3, 2), floats(2, 24, 3, 3), floats(6)]
    attributes = {"group": 2, "offset_group": 2, "strides": [2, 1], "dilations": [1, 2]}
    attributes["pads"] = [1, 0, 1, 0]
    yield Case("DeformConv", [*inputs, floats(2, 12, 3, 3)], attributes, by_onnx=True)
    inputs = [floats(2, 12, 12), fixed([6, 7], np.int64), fixed([2, 3], np.int64)]
    yield Case("Col2Im", inputs, {"strides": [2, 1], "dilations": [1, 2], "pads": [1, 0, 1, 0]})
    inputs = [floats(1, 1, 2, 2), ints([[[[6, 3], [15, 18]]]]), fixed([1, 1, 5, 5], np.int64)]
    yield Case("MaxUnpool", inputs, {"kernel_shape": [2, 2], "strides": [2, 2]})


def signal_cases():
    for length, parts, inverse in [(7, 1, 0), (12, 2, 1), (1031, 2, 0), (2100, 1, 0), (4096, 2, 1)]:
        inputs = [floats(2, length, 3, parts), None, fixed(1, np.int64)]
        yield Case("DFT", inputs, {"inverse": inverse}, by_onnx=True)
    for length, inverse in product([5, 16, 2400], [0, 1]):
        inputs = [floats(2, 9, 1 + inverse), fixed(length, np.int64), fixed(1, np.int64)]
        yield Case("DFT", inputs, {"inverse": inverse, "onesided": 1}, by_onnx=True)
    inputs = [floats(2, 100, 1), fixed(12, np.int64), Weight(floats(32))]
    yield Case("STFT", inputs, later=[[floats(1, 32, 1)], [floats(3, 77, 1)]])
    for op, periodic in product(["HannWindow", "HammingWindow", "BlackmanWindow"], [0, 1]):
        yield Case(op, [ints(9)], {"periodic": periodic}, later=[[ints(400)]])


def indexing_cases():
    for equation, *shapes in [
        ("bhid,bhjd->bhij", (2, 3, 4, 5), (2, 3, 6, 5)),
        ("ab,bc,cd->da", (2, 3), (3, 4), (4, 5)),
        ("...ij,...jk", (2, 1, 3, 4), (1, 5, 4, 2)),
        ("iij,jk->k", (3, 3, 4), (4, 2)),
        ("i,j->ji", (3,), (4,)),
        ("bA,Ab->", (3, 4), (4, 3)),
        ("ba", (3, 4)),
    ]:
        yield Case("Einsum", [floats(*shape) for shape in shapes], {"equation": equation})
    sparse = [
        np.maximum(floats(*shape), 0) for shape in [(3, 4, 5), (1, 1, 1), (2, 0, 3), (9, 9, 40)]
    ]
    yield Case("NonZero", sparse[:1], later=[[x] for x in [*sparse[1:], sparse[0] * 0]])
    later = [[floats(4, 6), floats(4) > 0], [floats(2, 3), np.zeros(3, bool)]]
    yield Case("Compress", [floats(3, 5), floats(5) > 0], {"axis": -1}, later=later)
    ties = rng.integers(0, 4, (3, 40)).astype(np.float32)
    later = [[ties, ints([count])] for count in (0, 1, 40)]
    yield Case("TopK", [ties, ints([5])], {"largest": 0}, outputs=2, later=later)
    yield Case("TopK", [ties], {"k": 2, "axis": 0}, opset=9, outputs=2)
    yield Case("CumSum", [floats(3, 700), fixed(1, np.int64)], {"reverse": 1, "exclusive": 1})
    for reduction in ("add", "mul", "min", "max"):
        inputs = [floats(4, 3, 2), ints([[[1, -1], [0, 0]], [[1, 2], [-1, 1]]]), floats(2, 2, 2)]
        yield Case("ScatterND", inputs, {"reduction": reduction})
        inputs = [floats(4, 5), rng.integers(-5, 5, (3, 7)), floats(3, 7)]
        yield Case("ScatterElements", inputs, {"reduction": reduction, "axis": 1})
    corners = rng.uniform(0, 10, (2, 50, 4)).astype(np.float32)
    limits = [fixed([8], np.int64), fixed([0.3]), fixed([0.1])]
    yield Case("NonMaxSuppression", [corners, floats(2, 3, 50), *limits])
    yield Case("Unique", [rng.integers(0, 2, (2, 9, 2))], {"axis": 1, "sorted": 0}, outputs=4)
    yield Case("Det", [floats(3, 5, 5)])


def text_and_ml_cases():
    def words(*values):
        return np.array(values, object)

    yield Case("Cast", [words("1e3", "-INF", "nan", "0.25")], {"to": 1})
    yield Case("Cast", [ints([-3, 2**60])], {"to": 8})
    yield Case("StringConcat", [words(["a"], ["é"]), words("x", "", "zz")])
    yield Case("StringSplit", [words(" a  b c", "", "d")], {"maxsplit": 1}, outputs=2)
    upper = {"case_change_action": "UPPER", "stopwords": ["ÉTÉ"], "locale": "C.UTF-8"}
    yield Case("StringNormalizer", [words("été", "привет", "x")], upper)
    yield Case("RegexFullMatch", [words("éB", "b", "a" * 200_000 + "b")], {"pattern": "(?i).+b"})
    texts = words("αβ", "Éa", "a.b", "a\nb", "aab", "AB", "😀", "")
    for pattern in RE2_ONLY_PATTERNS:
        yield Case("RegexFullMatch", [texts], {"pattern": pattern})
    lower = {"case_change_action": "LOWER", "locale": "C.UTF-8"}
    yield Case("StringNormalizer", [words("ΑΒΓ", "ȺÉ", "𐐀")], lower)
    yield Case("StringNormalizer", [words("straße", "ⱥ")], upper)
    x = floats(4, 3)
    yield Case("Scaler", [x], {"offset": [1.0, 2.0, 3.0], "scale": [0.5, 1.0, 2.0]}, domain=ML)
    for norm in ("MAX", "L1", "L2"):
        yield Case("Normalizer", [x], {"norm": norm}, domain=ML)
    imputer = {"imputed_value_floats": [1.0, 2.0, 3.0], "replaced_value_float": np.nan}
    yield Case("Imputer", [np.where(x > 0, x, np.nan)], imputer, domain=ML)
    linear = {"coefficients": floats(6).tolist(), "intercepts": [0.5, -1.0]}
    yield Case("LinearRegressor", [x], linear | {"targets": 2}, domain=ML)
    for transform in ("NONE", "SOFTMAX", "LOGISTIC"):
        attributes = linear | {"classlabels_ints": [7, 4], "post_transform": transform}
        yield Case("LinearClassifier", [x], attributes, domain=ML, outputs=2)
    categories = {"cats_strings": ["a", "b"], "cats_int64s": [5, 6], "default_int64": 9}
    yield Case("CategoryMapper", [words("b", "c")], categories, domain=ML)


FAMILIES = {
    family.__name__.removesuffix("_cases"): list(family())
    for family in (
        resize_cases,
        recurrent_cases,
        quantized_cases,
        block_quantized_cases,
        sampling_cases,
        signal_cases,
        indexing_cases,
        text_and_ml_cases,
        attention_cases,
        group_query_cases,
        multi_head_cases,
        expert_cases,
        hybrid_cases,
        packed_cases,
        fused_cases,
        recent_opset_cases,
        tree_cases,
        support_vector_cases,
        encoder_cases,
    )
}
