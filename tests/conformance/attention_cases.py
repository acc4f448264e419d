"""Attention in all its domains, over masks, windows and kinds of cache."""

from itertools import product

import numpy as np
from case_tools import Case, Weight, codes, contrib, fixed, floats, int32s, ints, rng

HEADS, KEY_HEADS, SIZE = 4, 2, 16
GROUPED = {"num_heads": HEADS, "kv_num_heads": KEY_HEADS}


def attention_cases():
    def operands(queries, keys):
        return [floats(2, 6, queries, 8), floats(2, 2, keys, 8), floats(2, 2, keys, 5)]

    def case(inputs, outputs=1, later=(), **attributes):
        return Case("Attention", inputs, attributes, 25, "", outputs, later=later, by_onnx=True)

    windows = [{}, {"is_causal": 1}, {"is_causal": 1, "left_window_size": 2}]
    windows += [{"left_window_size": 0}, {"left_window_size": 1, "right_window_size": 2}]
    for window in windows:
        later = [[*operands(1, 9), ints([9, 1])], [*operands(5, 6), ints([0, 6])]]
        inputs = [*operands(4, 7), None, None, None, ints([2, 7])]
        yield case(inputs, later=later, **window)
        yield case(operands(6, 3), later=[operands(2, 8)], **window)
        past = [floats(2, 2, 3, 8), floats(2, 2, 3, 5)]
        hidden = floats(2, 1, 4, 7) > -0.5
        for mask in (~hidden, np.where(hidden, -np.inf, floats(4, 7))[..., :5]):
            inputs = [*operands(4, 4), mask, *past]
            yield case(inputs, 4, qk_matmul_output_mode=3, softcap=1.5, **window)
    # A NaN in the data is not a masked row.
    q, k, v = operands(3, 4)
    q[0, 1, 2, 0] = np.nan
    yield case([q, k, v, np.tri(3, 4, -1, bool)])


def group_query_inputs(tokens, lengths, capacity, total=None, new=None, dtype=np.float32):
    """`lengths` include the new tokens."""
    batch = len(lengths)
    added = [floats(batch, tokens if new is None else new, KEY_HEADS * SIZE) for _ in "kv"]
    shape = (batch, KEY_HEADS, capacity, SIZE // 2 if dtype == np.uint8 else SIZE)
    past = [floats(*shape) if dtype == np.float32 else codes(dtype, *shape) for _ in "kv"]
    counts = [int32s(lengths) - 1, int32s(total or max(lengths))]
    return [floats(batch, tokens, HEADS * SIZE), *added, *past, *counts]


def with_inputs(inputs, **by_position):
    inputs = list(inputs)
    for name, value in by_position.items():
        position = int(name.removeprefix("at"))
        inputs += [None] * (position + 1 - len(inputs))
        inputs[position] = value
    return inputs


def clear_evicted_rows(inputs, outputs):
    """For a window of 4 in a cache of 6."""
    for sequence, length in enumerate(inputs[5] + 1):
        held = length if length <= 6 else 4 + (length - 7) % 3
        for cache in outputs[1:]:
            cache[sequence, :, held:] = 0


def clear_padding(inputs, outputs):
    for sequence, (last, count) in enumerate(zip(inputs[5], inputs[-1], strict=True)):
        outputs[0][sequence, count:] = 0
        for cache in outputs[1:]:
            cache[sequence, :, last + 1 :] = 0


def group_query_cases():
    def case(inputs, outputs=3, later=(), tidy=None, **attributes):
        options = {"later": later, "tidy": tidy}
        return contrib(
            "GroupQueryAttention", inputs, outputs, options=options, **GROUPED, **attributes
        )

    angles = floats(32, SIZE // 2)
    tables = {"at7": Weight(np.cos(angles)), "at8": Weight(np.sin(angles))}
    steps = [(5, [5, 5], 0), (1, [7, 4], 6), (3, [9], 6)]
    first, *later = (group_query_inputs(*step) for step in steps)
    yield case(first, later=later, local_window_size=3, softcap=2.0)
    yield case(first, later=later, smooth_softmax=1)
    yield case(first, later=later, causal=0)
    yield case(group_query_inputs(5, [3, 5], 0), 1, causal=0)
    sinks = Weight(floats(HEADS))
    rotary = {"do_rotary": 1, "local_window_size": 4}
    yield case(with_inputs(first, at11=sinks, **tables), later=later, **rotary)
    yield case(with_inputs(first, at9=ints([range(3, 8)] * 2), **tables), **rotary)
    yield case(with_inputs(first, at9=ints([[2, 0, 1, 9, 4], [5, 5, 1, 0, 3]]), **tables), **rotary)
    yield case(with_inputs(later[1], at9=ints([[2, 0, 9]]), **tables), **rotary)
    for stage, inputs in product([1, 2], later):
        bias = floats(1, HEADS, inputs[0].shape[1], int(inputs[6]))
        yield case(
            with_inputs(inputs, at10=bias), 4, qk_output=stage, softcap=3.0, local_window_size=5
        )

    shared = [
        group_query_inputs(*step, new=0) for step in [(1, [6, 3], 6), (4, [4], 4), (2, [7], 7)]
    ]
    yield case(with_inputs(shared[0], **tables), later=shared[1:], **rotary)

    for bits, granularity in product([8, 4], ["PER_TENSOR", "PER_CHANNEL"]):
        shape = [1] if granularity == "PER_TENSOR" else [1, KEY_HEADS, 1, SIZE]
        scales = [fixed(rng.uniform(2, 4, shape) / 2 ** (bits - 1)) for _ in "kv"]
        dtype = np.int8 if bits == 8 else np.uint8
        first, *later = (group_query_inputs(*step, dtype=dtype) for step in steps)
        quantization = {"k_quant_type": granularity, "v_quant_type": granularity}
        inputs = with_inputs(first, at12=scales[0], at13=scales[1])
        yield case(inputs, later=later, kv_cache_bit_width=bits, **quantization)

    steps = [(3, [3], 6), (1, [6, 7], 6), (1, [10, 2], 6), (9, [9], 6), (4, [15], 6)]
    first, *later = (group_query_inputs(*step) for step in steps)
    yield case(
        with_inputs(first, **tables), 3, later, clear_evicted_rows, sliding_window_cache=1, **rotary
    )
    inputs = with_inputs(later[1], at10=floats(1, HEADS, 1, 10))
    yield case(inputs, tidy=clear_evicted_rows, sliding_window_cache=1, local_window_size=4)
    chunk = with_inputs(group_query_inputs(3, [3, 8], 12, total=12), at16=int32s([3, 3]), **tables)
    yield case(chunk, tidy=clear_padding, **rotary)
    chunk = with_inputs(group_query_inputs(3, [2, 8], 12, total=12), at16=int32s([2, 0]), **tables)
    yield case(chunk, tidy=clear_padding, **rotary)


def multi_head_cases():
    def tokens(batch, count):
        return [floats(batch, count, 64) for _ in "qkv"]

    bias = Weight(floats(192))
    cross = [floats(2, 3, 64), floats(2, 7, 64), floats(2, 7, 64)]
    yield contrib("MultiHeadAttention", [*cross, bias], 4, num_heads=2, scale=0.3)
    inputs = [*cross, None, int32s(floats(2, 7) > -1), floats(1, 2, 3, 7)]
    yield contrib("MultiHeadAttention", inputs, 4, num_heads=2)
    yield contrib("MultiHeadAttention", tokens(2, 3), 4, num_heads=2, unidirectional=1)
    for beams, past in product([1, 2], [0, 5]):
        cache = [floats(4, 2, 8, 32), floats(4, 2, 8, 32), int32s([past])]
        sources = int32s(rng.integers(0, beams, (4 // beams, beams, 8)))
        yield contrib(
            "MultiHeadAttention", [*tokens(4, 1), bias, None, None, *cache, sources], 3, num_heads=2
        )
        mask = int32s([[1, 0, 1, 1, 1, 1][: past + 1]] * 4)
        inputs = [
            *tokens(4, 1),
            mask,
            floats(1, 2, 1, past + 1),
            *cache,
            int32s([beams]),
            sources,
            bias,
        ]
        shared = {"num_heads": 2, "past_present_share_buffer": 1}
        yield contrib("DecoderMaskedMultiHeadAttention", inputs, 3, **shared)
    cache = [floats(2, 2, 8, 32), floats(2, 2, 8, 32), int32s([2])]
    yield contrib(
        "MultiHeadAttention",
        [*tokens(2, 3), None, None, None, *cache],
        3,
        num_heads=2,
        unidirectional=1,
    )
    inputs = [floats(2, 1, 64), floats(2, 2, 7, 32), floats(2, 2, 7, 32)]
    yield contrib("DecoderMaskedMultiHeadAttention", inputs, num_heads=2)

    for per_column, has_past in product([False, True], repeat=2):
        shape = [48] if per_column else []
        weights = [Weight(codes(np.int8, 12, 48) // 4), Weight(floats(48))]
        scales = [fixed(0.01), fixed(rng.uniform(0.01, 0.02, shape))]
        zeros = [fixed(120, np.uint8), fixed(np.zeros(shape), np.int8)]
        rest = [None, *zeros, floats(2, 2, 2, 3, 8)] if has_past else [int32s([5, 2]), *zeros]
        inputs = [codes(np.uint8, 2, 5, 12), *weights, *scales, *rest]
        yield contrib("QAttention", inputs, 1 + has_past, num_heads=2, unidirectional=int(has_past))
