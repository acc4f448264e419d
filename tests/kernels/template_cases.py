"""Small models that together reach every kernel template, with the flags to plan them by."""

import numpy as np
import onnx
from onnx import helper
from text_models import save_model


def ones(*shape, dtype=np.float32):
    return np.ones(shape, dtype)


def products(path):
    graph = """(float[1,32,28,28] image, float[64,64] a, float[1,64] row, float[64,64] b)
        => (float[1,32,28,28] c, float[64,64] d, float[1,64] e, float[64,64] f) {
        convolved = Conv<pads=[1,1,1,1]>(image, filters)
        c = Relu(convolved)
        d = MatMul(a, w)
        e = MatMul(row, w)
        f = MatMul(a, b)
    }"""
    return save_model(path, graph, filters=ones(32, 32, 3, 3), w=ones(64, 64))


def quantized(path):
    graph = """(uint8[1,16,8,8] image, uint8[64,64] a, float[64,64] x, float[1,64] row)
        => (int32[1,16,8,8] c, int32[64,64] d, float[64,64] e, float[1,64] f) {
        c = ConvInteger<pads=[1,1,1,1]>(image, filters, zero)
        d = MatMulInteger(a, w)
        widened = DequantizeLinear<axis=0, block_size=32>(levels, scales)
        e = MatMul(x, widened)
        f = MatMul(row, widened)
    }"""
    return save_model(
        path,
        graph,
        filters=ones(16, 16, 3, 3, dtype=np.int8),
        zero=np.uint8(7),
        w=ones(64, 64, dtype=np.int8),
        levels=ones(64, 64, dtype=helper.tensor_dtype_to_np_dtype(onnx.TensorProto.INT4)),
        scales=ones(2, 64),
    )


def dynamically_quantized(path):
    graph = """(float[40,64] x) => (int32[40,64] y) {
        levels, scale, zero = DynamicQuantizeLinear(x)
        y = MatMulInteger(levels, w, zero, w_zero)
    }"""
    return save_model(path, graph, w=ones(64, 64, dtype=np.uint8), w_zero=np.uint8(3))


def large_products(path):
    graph = """(float16[128,64] a, float16[64,128] b) => (float16[128,128] y, float16[128,128] z) {
        y = MatMul(a, b)
        z = MatMul(a, w)
    }"""
    return save_model(path, graph, w=ones(64, 128, dtype=np.float16))


def gelu_of_row_major(path):
    graph = """(float16[64,64] a, float16[64,64] b) => (float16[64,64] y) {
        x = MatMul(a, b)
        erf = Erf(x)
        shifted = Add(erf, one)
        y = Mul(x, shifted)
    }"""
    return save_model(path, graph, one=np.float16(1))


def attention(path):
    graph = """(float[2,64,32] q, float[2,32,64] k, float[2,64,32] v) => (float[2,64,32] y) {
        scores = MatMul(q, k)
        weights = Softmax(scores)
        y = MatMul(weights, v)
    }"""
    return save_model(path, graph)


def decoding(path, dtype="float"):
    graph = """(float[1,4,1,32] q, float[1,1,900,32] k, float[1,1,900,32] v)
        => (float[1,4,1,32] y) { y = Attention(q, k, v) }"""
    return save_model(path, graph.replace("float", dtype), opset=23)


def half_decoding(path):
    return decoding(path, "float16")


def others(path):
    """Everything that is not a product."""
    graph = """(float[64,64] x, float[1,8,9,9] image, int64[2,64] at, float[2,64] updates,
                float[3,1,4] series, double[4] wide, bfloat16[4] narrow)
        => (float[] a, float[] b, float[] c, int64[] d, float[] e, float[] f, int64[] g, float[] h,
            float[] i, float[] j, float[] k, float[] l, float[] m, uint8[] n, double[] o,
            float[] p) {
        a = Softmax(x)
        b = LayerNormalization(x, gain)
        c = ReduceMax(x, rows)
        d = ArgMax<axis=1>(x)
        e = CumSum(x, one)
        f, g = TopK(x, three)
        h = ScatterElements(x, at, updates)
        i = ScatterElements<reduction="add">(x, at, updates)
        j = Transpose(x)
        k = AveragePool<kernel_shape=[3,3]>(image)
        l = GRU<hidden_size=4>(series, gates, gates)
        m = Erf(x)
        n = QuantizeLinear(x, step)
        o = Neg(wide)
        p = Cast<to=1>(narrow)
    }"""
    return save_model(
        path,
        graph,
        gain=ones(64),
        rows=np.array([1]),
        one=np.array(1),
        three=np.array([3]),
        gates=ones(1, 12, 4),
        step=np.float32(0.5),
    )


def long_rows(path):
    graph = "(float[2,600000] x) => (float[2,600000] y) { y = LayerNormalization(x, gain) }"
    return save_model(path, graph, gain=ones(1))


def mobile_block(path):
    """An inverted residual, then squeeze-and-excite."""
    graph = """(float[1,8,24,24] x) => (float[1,8,24,24] y) {
        wide = Conv(x, expand)
        filtered = Conv<group=16, pads=[1,1,1,1]>(wide, filters)
        active = Relu(filtered)
        narrow = Conv(active, project)
        sum = Add(narrow, x)
        again = Conv(sum, expand)
        mean = GlobalAveragePool(again)
        squeezed = Conv(mean, project)
        units = Relu(squeezed)
        excited = Conv(units, expand)
        gate = Sigmoid(excited)
        scaled = Mul(again, gate)
        y = Conv(scaled, project)
    }"""
    random = np.random.default_rng(0)
    shapes = {"expand": (16, 8, 1, 1), "filters": (16, 1, 3, 3), "project": (8, 16, 1, 1)}
    weights = {name: random.standard_normal(s, np.float32) / 3 for name, s in shapes.items()}
    return save_model(path, graph, **weights)


def hybrid(path):
    """The ops of mixtures of experts and of linear attention."""
    graph = """(float[3,8] x, int64[3,2] experts, float[1,3,8] q) => (y, z, state) {
        y = GroupedMatMul(x, w, experts)
        z, state = LinearAttention<update_rule="linear", q_num_heads=2, kv_num_heads=2>(q, q, q)
    }"""
    return save_model(path, graph, opset=29, w=np.ones((2, 8, 4), np.float32))


HALF = "--precision fp16"

CASES = [
    (products, "--target H100"),
    (products, "--target H100 --variant winograd"),
    (products, f"--target H100 {HALF} --variant tiled_wgmma"),
    (products, f"--target H100 {HALF} --variant tiled_halo"),
    (large_products, "--target H100 --variant tiled_tma"),
    (large_products, "--device cpu --variant tiled_tma"),
    (gelu_of_row_major, "--target H100 --variant tiled_wgmma"),
    (gelu_of_row_major, "--target AMD --variant tiled_wgmma"),
    (products, "--target H100 --precision tf32 --variant tiled_wgmma"),
    (products, f"--target A100 {HALF}"),
    (products, "--target AMD"),
    (products, f"--target AMD {HALF}"),
    (products, "--target Mali-G71"),
    (products, f"--target Mali-G610 {HALF}"),
    (products, "--target Mali-G715"),
    (products, f"--target Adreno-740 {HALF}"),
    (products, "--target Freedreno-740 --precision fp16-fast"),
    (products, "--target Mali-G71 --precision fp16-fast"),
    (products, "--target Panfrost-G610 --precision fp16-fast --variant winograd"),
    (products, "--target AMD --precision fp16-fast"),
    (quantized, "--target H100"),
    (quantized, f"--target H100 {HALF}"),
    (quantized, f"--target H100 {HALF} --variant few_rows:slices=8"),
    (quantized, "--target AMD"),
    (quantized, f"--target AMD {HALF} --variant tiled_mma"),
    (quantized, "--target A100 --variant native_quantized:dot=4"),
    (quantized, "--target Mali-G76"),
    (quantized, "--target Mali-G610"),
    (quantized, "--target Mali-G715"),
    (quantized, "--target Adreno-740"),
    (quantized, "--target Intel"),
    (quantized, "--target CPU --variant native_quantized:dot=4"),
    (dynamically_quantized, "--target H100"),
    (dynamically_quantized, "--target Mali-G610"),
    (decoding, "--target H100"),
    (half_decoding, "--target H100"),
    (decoding, "--target CPU"),
    (decoding, "--target Mali-G610"),
    (attention, "--target H100"),
    (attention, f"--target H100 {HALF}"),
    (attention, f"--target AMD {HALF} --variant attention_mma"),
    (products, f"--target AMD {HALF} --variant tiled_mma"),
    (products, "--device cpu --variant tiled_fma:splits=2"),
    (mobile_block, "--target Freedreno-740"),
    (mobile_block, "--target Freedreno-740 --precision fp16-fast"),
    (mobile_block, "--target Freedreno-740 --variant depthwise:tile_w=2,tile_h=2"),
    (mobile_block, f"--target H100 {HALF}"),
    (mobile_block, "--device cpu"),
    (hybrid, "--target Mali-G610"),
    (others, "--target H100"),
    (others, "--target CPU"),
    (others, "--target H100 --variant recurrent_spread"),
    (others, "--target Freedreno-740 --variant recurrent_spread"),
    (long_rows, "--target Freedreno-740"),
]
