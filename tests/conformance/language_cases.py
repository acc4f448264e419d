"""Experts, linear attention and packed weights."""

from itertools import product

import numpy as np
from case_tools import Case, Weight, codes, contrib, fixed, floats, ints, rng
from onnx import helper
from onnx.reference import ReferenceEvaluator
from onnx.reference.ops.op_dequantize_packed import GGUF_BLOCK_SIZES, GGUF_FORMATS

EXPERTS, HIDDEN, INNER = 5, 64, 32
SWIGLU = {"activation_type": "swiglu", "swiglu_fusion": 1, "activation_alpha": 1.7}
SWIGLU |= {"activation_beta": 1.0, "swiglu_limit": 1.5}
NEEDS_CODEBOOK = ("iq1", "iq2", "iq3")


def routed(tokens):
    return [floats(1, tokens, HIDDEN), floats(tokens, EXPERTS)]


def mixtral(x, logits, gate, _, down, __, up):
    """Every expert on every token, of which two count."""
    weights = np.exp(logits) * (logits >= np.sort(logits)[:, -2:-1])
    opening = np.einsum("th,eih->tei", x[0], gate)
    hidden = opening / (1 + np.exp(-opening)) * np.einsum("th,eih->tei", x[0], up)
    y = np.einsum("tei,ehi,te->th", hidden, down, weights / weights.sum(1, keepdims=True))
    return [y[None]]


def expert_cases():
    def weights(rows, depth):
        return [Weight(floats(EXPERTS, rows, depth, scale=0.2)), Weight(floats(EXPERTS, rows))]

    def mixture(op, layers, options=None, **attributes):
        options = {"later": [routed(1), routed(23)]} | (options or {})
        return contrib(op, [*routed(3), *layers], options=options, **attributes)

    down = weights(HIDDEN, INNER)
    for kind, k in [("relu", 1), ("gelu", 2), ("silu", 3), ("identity", EXPERTS)]:
        attributes = {"activation_type": kind, "k": k, "normalize_routing_weights": k % 2}
        yield mixture("MoE", [*weights(INNER, HIDDEN), *down], **attributes)
    yield mixture("MoE", [*weights(2 * INNER, HIDDEN), *down], k=2, **SWIGLU)
    layers = [weights(INNER, HIDDEN)[0], None, down[0], None, weights(INNER, HIDDEN)[0]]
    attributes = {"activation_type": "silu", "k": 2, "normalize_routing_weights": 1}
    yield mixture("MoE", layers, {"oracle": mixtral}, **attributes)

    def quantized(rows, depth, bits, block):
        shape = (EXPERTS, rows, depth // block) if block else (EXPERTS, rows)
        packed = Weight(codes(np.uint8, EXPERTS, rows, depth * bits // 8))
        zeros = Weight(codes(np.uint8, *shape[:-1], -(-shape[-1] * bits // 8)))
        scales = fixed(rng.uniform(0.2, 0.4, shape) / 2**bits)
        return [packed, scales, Weight(floats(EXPERTS, rows))], zeros

    for bits, block, has_zeros in product([2, 4, 8], [0, 16], [False, True]):
        first, first_zeros = quantized(2 * INNER, HIDDEN, bits, block)
        second, second_zeros = quantized(HIDDEN, INNER, bits, block)
        layers = [*first, *second, *[None, None, None, first_zeros, second_zeros] * has_zeros]
        attributes = {
            "expert_weight_bits": bits,
            "k": 2,
            "normalize_routing_weights": 1,
        }
        attributes |= {"block_size": block} if block else {}
        # onnxruntime's kernel for blocks of 8 bits rounds the activations to 8 bits too.
        options = {"tolerance": {"rel_l2": 1e-2}} if bits == 8 and block else {}
        yield mixture("QMoE", layers, options, **attributes, **SWIGLU)
    layers = [*quantized(2 * INNER, HIDDEN, 4, 0)[0], *quantized(HIDDEN, INNER, 4, 0)[0]]
    for normalizes in (0, 1):
        inputs = [*routed(7), *layers, *[None] * 6, np.abs(floats(7, EXPERTS))]
        yield contrib("QMoE", inputs, k=3, normalize_routing_weights=normalizes, **SWIGLU)

    for transposed, depth in product([0, 1], [7, 40]):
        w = Weight(floats(3, 9, depth) if transposed else floats(3, depth, 9))
        later = [[floats(count, depth), rng.integers(0, 3, (count, 2))] for count in (0, 1, 21)]
        inputs = [floats(2, depth), w, ints([[2, 2], [0, 1]]), Weight(floats(3, 9))]
        yield Case("GroupedMatMul", inputs, {"transB": transposed}, 29, later=later, by_onnx=True)


def last_states(states, window):
    return np.stack([np.zeros_like(states[0])] * window + list(states))[-window:]


def linear_attention_with_window(q, k, v, past, decay, beta):
    feed = {"q": q, "k": k, "v": v, "past": past[-1], "decay": decay, "beta": beta}
    node = helper.make_node(
        "LinearAttention", feed, ["y", "last", "all"], q_num_heads=2, kv_num_heads=2
    )
    y, _, states = ReferenceEvaluator(node).run(None, feed)
    return [y, last_states(states.swapaxes(0, 1), len(past))]


def causal_conv_with_window(x, w, bias, past):
    """With 3 taps, 2 apart, and SiLU."""
    samples = np.concatenate([past[-1], x], 2)
    length = x.shape[2]
    z = (
        sum(w[:, :, tap] * samples[:, :, 2 * tap :][:, :, :length] for tap in range(3))
        + bias[:, None]
    )
    states = [samples[:, :, end - 4 : end] for end in range(5, length + 5)]
    return [z / (1 + np.exp(-z)), last_states(states, len(past))]


def hybrid_cases():
    def linear_inputs(tokens, rule, heads, depth, decays, rates, window=()):
        query_heads, key_heads, value_heads = heads
        inputs = [floats(2, tokens, query_heads * depth)]
        inputs += [floats(2, tokens, key_heads * depth, scale=depth**-0.5)]
        inputs += [floats(2, tokens, value_heads * 5), floats(*window, 2, value_heads, depth, 5)]
        inputs += [-np.abs(floats(2, tokens, decays)) if "gated" in rule else None]
        return inputs + [rng.random((2, tokens, rates), np.float32)] * ("delta" in rule)

    def linear(rule, heads, *sizes, **fields):
        first, *later = (linear_inputs(tokens, rule, heads, *sizes) for tokens in (3, 1, 70))
        later = [[x for x in inputs if x is not None] for inputs in later]
        attributes = {"update_rule": rule, "q_num_heads": heads[0], "kv_num_heads": heads[2]}
        return Case("LinearAttention", first, attributes, later=later, **fields)

    for rule in ("linear", "gated", "delta", "gated_delta"):
        yield linear(rule, (4, 2, 2), 24, 48, 1, opset=29, outputs=3, by_onnx=True)
    case = linear("gated_delta", (2, 2, 6), 128, 6, 6, opset=29, outputs=2, by_onnx=True)
    case.attributes |= {"kv_num_heads": 2, "v_num_heads": 6, "scale": 0.3}
    yield case
    for heads in [(4, 2, 2), (2, 2, 4), (2, 4, 4)]:
        yield linear("gated_delta", heads, 8, heads[2], heads[2], domain="com.microsoft", outputs=2)
    case = linear("gated_delta", (2, 2, 2), 8, 2, 2, (4,), domain="com.microsoft", outputs=2)
    case.attributes["state_window"] = 4
    case.oracle = linear_attention_with_window
    yield case

    w = [Weight(floats(6, 1, 3)), Weight(floats(6))]
    for last, window in [(0, 0), (1, 0), (0, 3)]:

        def samples(length, last=last):
            return floats(2, length, 2, 3) if last else floats(2, 6, length)

        past = np.stack([samples(4)] * window) if window else samples(4)
        options = {"later": [[samples(1), past], [samples(33), past]]}
        options["oracle"] = causal_conv_with_window if window else None
        attributes = {
            "channels_last": last,
            "state_window": window,
            "dilation": 2,
            "activation": "silu",
        }
        yield contrib(
            "CausalConvWithState", [samples(2), *w, past], 2, options=options, **attributes
        )
    for activation in ("silu", "sigmoid"):
        inputs = [floats(2, 3, 30), Weight(floats(10)), floats(2, 3, 30)]
        yield contrib("GatedRMSNorm", inputs, activation=activation)
    yield contrib("LinearAttentionGate", [floats(2, 3, 4, scale=30), floats(4), floats(4)])
    yield contrib("GatedAdd", [floats(3, 7), floats(3, 7), floats(3, 1)])


def packed_cases():
    exact = {"opset": 29, "by_onnx": True, "tolerance": {"atol": 0}}
    groupings = [(2**bits, 1) for bits in range(1, 9)] + [
        (3, 5),
        (5, 3),
        (7, 11),
        (3, 39),
        (255, 7),
    ]
    for (radix, size), (word, number) in product(groupings, [(np.uint8, 2), (np.uint32, 12)]):
        bits = (radix**size - 1).bit_length()
        attributes = {"axis": 1} | (
            {"bits": bits} if size == 1 else {"radix": radix, "group_size": size}
        )
        x = rng.integers(0, radix, (2, 83, 3), np.uint8)
        yield Case("Pack", [x], attributes | {"output_type": number}, **exact)
        groups = -(-83 // size)
        stream = sum(int(rng.integers(radix**size)) << (i * bits) for i in range(groups))
        word_bytes = np.dtype(word).itemsize
        count = -(-groups * bits // (8 * word_bytes))
        words = np.frombuffer(stream.to_bytes(count * word_bytes, "little"), word)
        yield Case("Unpack", [words[None], fixed(83, np.int64)], attributes, **exact)

    for name, number in GGUF_FORMATS.items():
        if name.removeprefix("gguf:").startswith(NEEDS_CODEBOOK):
            continue
        elements, size = GGUF_BLOCK_SIZES[number]
        attributes = {"format": name, "shape": [8, 2 * elements]}
        x = codes(np.uint8, 16 * size)
        yield Case(
            "DequantizePacked",
            [x],
            attributes,
            29,
            by_onnx=True,
            tolerance={"rtol": 1e-6, "atol": 1e-30},
        )

    for kind, (rows, depth) in product([0, 1], [(5, 27), (6, 64)]):
        weights = [codes(np.uint8, (rows * depth + 1) // 2), np.abs(floats(-(-rows * depth // 16)))]
        inputs = [floats(2, 3, depth), *map(Weight, weights)]
        yield contrib(
            "MatMulBnb4", inputs, K=depth, N=rows, block_size=16, quant_type=kind, transB=1
        )
