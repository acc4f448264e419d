"""The layers of recent language models, stepped with a state and beside onnxruntime."""

import numpy as np
import onnx.parser
import onnxruntime
from onnx import numpy_helper

RANDOM = np.random.default_rng(0)
HYBRID = """<ir_version: 10, opset_import: ["": 21, "com.microsoft": 1]> hybrid (
    float[1,n,32] x, int32[1] last, int32 total,
    float[1,32,3] past_conv, float[1,2,16,16] past_recurrent,
    int8[1,2,past,16] past_key, int8[1,2,past,16] past_value
) => (
    float[1,n,32] y,
    float[1,32,3] present_conv, float[1,2,16,16] present_recurrent,
    int8[1,2,all,16] present_key, int8[1,2,all,16] present_value
) {
    channels = Transpose<perm=[0,2,1]>(x)
    mixed, present_conv = com.microsoft.CausalConvWithState<activation="silu">(
        channels, taps, , past_conv)
    h = Transpose<perm=[0,2,1]>(mixed)
    gates = MatMul(h, gating)
    rate = Sigmoid(gates)
    decay = Neg(rate)
    recalled, present_recurrent = com.microsoft.LinearAttention<q_num_heads=2, kv_num_heads=2>(
        x, h, x, past_recurrent, decay, rate)
    attended, present_key, present_value = com.microsoft.GroupQueryAttention<
        num_heads=2, kv_num_heads=2, local_window_size=6, kv_cache_bit_width=8,
        k_quant_type="PER_TENSOR", v_quant_type="PER_TENSOR"
    >(recalled, x, x, past_key, past_value, last, total, , , , , sinks, step, step)
    rows = Flatten<axis=2>(attended)
    routes = MatMul(rows, router)
    y = com.microsoft.MoE<k=2, activation_type="silu">(attended, routes, up, , down)
}"""
SHAPES = {"taps": (32, 1, 4), "gating": (32, 2), "sinks": (2,), "router": (32, 4)}
SHAPES |= {"up": (4, 8, 32), "down": (4, 32, 8)}


def test_a_hybrid_model_keeps_its_states_and_8_bit_cache(onnxcl):
    model = onnx.parser.parse_model(HYBRID)
    weights = {name: RANDOM.normal(0, 0.2, shape) for name, shape in SHAPES.items()}
    for name, values in (weights | {"step": [1 / 32]}).items():
        model.graph.initializer.append(numpy_helper.from_array(np.float32(values), name))
    oracle = onnxruntime.InferenceSession(model.SerializeToString())
    session = onnxcl.InferenceSession(model.SerializeToString())
    state = session.new_state()
    past = {"past_conv": np.zeros((1, 32, 3), np.float32)}
    past["past_recurrent"] = np.zeros((1, 2, 16, 16), np.float32)
    past |= dict.fromkeys(["past_key", "past_value"], np.zeros((1, 2, 0, 16), np.int8))

    total = 0
    # The cache moves when it passes 16 entries.
    for count in [13] + [1] * 6:
        total += count
        feeds = {"x": np.float32(RANDOM.normal(size=(1, count, 32)))}
        feeds |= {"last": np.int32([total - 1]), "total": np.array(total, np.int32)}
        expected, *presents = oracle.run(None, feeds | past)
        past = dict(zip(past, presents, strict=True))
        (y,) = session.run(None, feeds, state=state)
        assert np.linalg.norm(y - expected) <= 1e-4 * np.linalg.norm(expected)
    assert np.array_equal(state["past_key"].numpy(), past["past_key"])
