"""Small graphs, each run on several inputs in one process so that compiled segments are reused."""

from collections import namedtuple

import numpy as np

Case = namedtuple("Case", "graph runs opset", defaults=[21])
RANDOM = np.random.default_rng(0)


def floats(*shape):
    return RANDOM.standard_normal(shape).astype(np.float32)


def ints(values, dtype=np.int64):
    return np.array(values, dtype)


def each_shape(*shapes):
    return [[floats(*shape)] for shape in shapes]


IMAGES = each_shape((1, 2, 7, 8), (1, 2, 8, 9), (1, 2, 9, 5), (1, 2, 3, 3), (1, 2, 12, 12))
ROWS = each_shape((5, 3), (6, 3), (2, 3), (1, 3), (0, 3), (9, 3))

DYNAMIC_SIZES = {
    "slice_bounds": Case(
        """(float[n,3] x) => (float[] a, float[] b, float[] c)
        <int64[1] zero={0}, int64[1] one={1}, int64[1] four={4}, int64[1] back={-2},
         int64[1] low={-9223372036854775807}, int64[1] high={9223372036854775807}> {
          a = Slice(x, one, four, zero)
          b = Slice(x, back, high, zero)
          c = Slice(x, four, low, zero, back) }""",
        ROWS,
    ),
    "pads": Case(
        """(float[1,2,h,w] x) => (float[] a, float[] b, float[] c, float[] d)
        <int64[8] pads={0,0,2,1,0,0,1,2}, int64[8] crop={0,0,-1,2,0,0,1,-1}, float fill={7}> {
          a = Pad<mode="reflect">(x, pads)
          b = Pad<mode="wrap">(x, pads)
          c = Pad<mode="edge">(x, crop)
          d = Pad(x, crop, fill) }""",
        IMAGES,
    ),
    "windows": Case(
        """(float[1,2,h,w] x) => (float[] a, int64[] at, float[] b, float[] c, float[] d, float[] e)
        <float[2,1,2,2] k={1,2,3,4,5,6,7,8}> {
          a, at = MaxPool<kernel_shape=[3,2], strides=[2,2], pads=[1,0,1,1], ceil_mode=1>(x)
          b = AveragePool<kernel_shape=[3,3], strides=[2,2], auto_pad="SAME_LOWER">(x)
          c = Conv<group=2, strides=[2,1], auto_pad="SAME_UPPER">(x, k)
          d = ConvTranspose<strides=[2,3], output_padding=[1,2], pads=[1,0,0,1]>(x, k)
          e = LRN<size=3>(x) }""",
        IMAGES,
    ),
    "sizes_as_data": Case(
        """(float[n,3] x) => (float[] r, float[] root, int64[] s, float[] flat)
        <int64 zero={0}, float start={0.5}, float step={2}, int64[2] shape={-1,1}> {
          s = Shape(x)
          count = Gather(s, zero)
          n = Cast<to=1>(count)
          root = Sqrt(n)
          r = Range(start, n, step)
          flat = Reshape(x, shape) }""",
        ROWS,
    ),
    "one_name_two_sizes": Case(
        "(float[n] a, float[n] b) => (float[] y) { y = Concat<axis=0>(a, b) }",
        [[floats(a), floats(b)] for a, b in [(3, 3), (4, 4), (2, 5), (5, 5), (1, 2)]],
    ),
    "undeclared_rank": Case(
        "(float[] x) => (float[] y) { y = ReduceLogSumExp<keepdims=0>(x) }",
        each_shape((4,), (2, 3), (5,), (2, 1, 3)),
    ),
    "sizes_from_inputs": Case(
        """(float[12] x, int64[2] shape, int64[1] axis) => (float[] y) {
          r = Reshape(x, shape)
          y = ReduceSum(r, axis) }""",
        [
            [floats(12), ints(shape), ints([axis])]
            for shape, axis in [([3, 4], 0), ([4, 3], 0), ([4, 3], 1), ([-1, 2], 1), ([0, 1], 0)]
        ],
    ),
    "sizes_from_data": Case(
        """(float[n,3] x) => (float[] y, int64[] s, float[] same)
        <float zero={0}, int64[1] last={-1}> {
          s = Shape(x)
          positive = Greater(x, zero)
          places = NonZero(positive)
          rows = Transpose(places)
          picked = GatherND(x, rows)
          ones = ConstantOfShape<value=float[1]{1}>(s)
          flat = Reshape(ones, last)
          y = Concat<axis=0>(picked, flat)
          same = Identity(x) }""",
        ROWS,
    ),
    "withdrawn_ops": Case(
        """(float[1,2,h,w] x) => (float[] y, float[] z) {
          a = ImageScaler<scale=0.5, bias=[1.0, -2.0]>(x)
          b = Affine<alpha=2.0, beta=0.5>(a)
          c = ScaledTanh<alpha=3.0, beta=0.2>(b)
          d = ParametricSoftplus<alpha=1.5, beta=2.0>(c)
          e = Scale<scale=3.0>(d)
          y = Crop<border=[1,0,0,2]>(e)
          z = Crop<border=[0,1,0,0], scale=[2,1]>(e) }""",
        IMAGES,
        opset=8,
    ),
    "local_sequence": Case(
        """(float[n,3] x) => (float[] y, int64[] count) <int64 last={-1}> {
          parts = SplitToSequence<axis=1, keepdims=0>(x)
          y = SequenceAt(parts, last)
          count = SequenceLength(parts) }""",
        ROWS[:4],
    ),
}

CONTROL_FLOW = {
    "arms_of_different_rank": Case(
        """(float[n,3] x) => (float[] y) <int64[1] one={1}, int64[1] first={0}> {
          rows = Shape<end=1>(x)
          single = Equal(rows, one)
          z = If(single) <
            then_branch = a () => (float[] t) { t = Squeeze(x, first) },
            else_branch = b () => (float[] e) { e = Identity(x) }>
          y = Neg(z) }""",
        ROWS,
    ),
    "condition_from_data_with_a_break_in_an_arm": Case(
        """(float[n] x) => (float[] y) <float zero={0}> {
          doubled = Add(x, x)
          sum = ReduceSum<keepdims=0>(x)
          positive = Greater(sum, zero)
          z = If(positive) <
            then_branch = a () => (float[] t) {
              keep = Greater(x, zero)
              t = Compress(doubled, keep) },
            else_branch = b () => (float[] e) { e = Abs(doubled) }>
          y = Exp(z) }""",
        [[ints(x, np.float32)] for x in ([1, -1, 2], [-3, 1], [1, 2, 3, -1], [-1, -2, 0], [2, -1])],
    ),
    "loop_that_grows": Case(
        """(float[2] x, int64 trips) => (float[] all, float[] sums) <bool go={1}, float most={40}> {
          all, sums = Loop(trips, go, x) <body = b (int64 i, bool c, float[] before)
            => (bool more, float[] after, float sum) {
              f = Cast<to=1>(i)
              next = Add(x, f)
              after = Concat<axis=0>(before, next)
              sum = ReduceSum<keepdims=0>(after)
              more = Less(sum, most) }> }""",
        [[floats(2), ints(trips)] for trips in (3, 1, 100, 0)],
    ),
    "nested_loops_with_a_sequence": Case(
        """(float[2] x, int64 trips) => (float[] y) <bool go={1}> {
          none = SequenceEmpty()
          all = Loop(trips, go, none) <body = outer (int64 i, bool c, seq(float[2]) before)
            => (bool more, seq(float[2]) after) {
              power = Loop(i, go, x) <body = inner (int64 j, bool d, float[2] p)
                => (bool again, float[2] q) { q = Mul(p, x) again = Identity(d) }>
              after = SequenceInsert(before, power)
              more = Identity(c) }>
          y = ConcatFromSequence<axis=1, new_axis=1>(all) }""",
        [[floats(2), ints(trips)] for trips in (4, 2)],
    ),
    "scan_axes_and_directions": Case(
        """(float[2] start, float[2,n] x) => (float[] last, float[] all) {
          last, all = Scan(start, x) <num_scan_inputs=1, scan_input_axes=[1],
            scan_input_directions=[1], scan_output_axes=[-1], scan_output_directions=[1],
            body = b (float[2] s, float[2] item) => (float[2] t, float[2] out) {
              t = Add(s, item)
              out = Mul(t, item) }> }""",
        [[floats(2), floats(2, n)] for n in (3, 5, 1)],
    ),
    "strings_through_views": Case(
        """(int64[n] at) => (bool[] y) <string[3] words={"a","b",""}, string b={"b"}> {
          picked = Gather(words, at)
          twice = Concat<axis=0>(picked, words)
          y = Equal(twice, b) }""",
        [[ints([1, 0])], [ints([-2, 2, 1])]],
    ),
}


def cache_runs(make):
    """Calls `make(batch, tokens, past)` for a prompt and then for steps that follow one."""
    return [make(*sizes) for sizes in [(2, 5, 0), (2, 1, 5), (2, 1, 6), (1, 3, 4), (1, 2, 7)]]


def padding_mask(batch, keys):
    return (np.arange(keys) >= np.arange(batch)[:, None]).astype(np.int32)


def group_query_case(attributes, spare=0):
    def make(batch, tokens, past):
        total = past + tokens
        lengths = total - 1 - (np.arange(batch) if past else np.zeros(batch))
        held = total + spare if spare else past
        return [
            floats(batch, tokens, 128),
            *(floats(batch, 2, held, 16) for _ in range(2)),
            ints(lengths, np.int32),
            ints(total, np.int32),
            *(floats(16, 8) for _ in range(2)),
        ]

    return Case(
        f"""(float[b,s,128] qkv, float[b,2,p,16] pk, float[b,2,p,16] pv, int32[b] lengths,
             int32 total, float[16,8] cos, float[16,8] sin) => (float[] y, float[] k, float[] v) {{
          y, k, v = com.microsoft.GroupQueryAttention<num_heads=4, kv_num_heads=2, {attributes}>
            (qkv, , , pk, pv, lengths, total, cos, sin) }}""",
        cache_runs(make),
    )


TRANSFORMERS = {
    "attention": Case(
        """(float[b,s,8] x, float[8,24] w, float[24] bias, int32[b,t] mask, float[2,b,2,p,4] past)
        => (float[] y, float[] present) {
          y, present = com.microsoft.Attention<num_heads=2, unidirectional=1>
            (x, w, bias, mask, past) }""",
        cache_runs(
            lambda b, s, p: [
                floats(b, s, 8),
                floats(8, 24),
                floats(24),
                padding_mask(b, s + p) if p else np.ones((b, s), np.int32),
                floats(2, b, 2, p, 4),
            ]
        ),
    ),
    "attention_with_lengths": Case(
        """(float[2,5,8] x, float[8,14] w, float[14] bias, int32[n] mask, float[1,2,5,5] extra)
        => (float[] y) {
          y = com.microsoft.Attention<num_heads=2, qkv_hidden_sizes=[4,4,6], scale=0.3>
            (x, w, bias, mask, , extra) }""",
        [
            [floats(2, 5, 8), floats(8, 14), floats(14), ints(mask, np.int32), floats(1, 2, 5, 5)]
            for mask in ([5, 3], [4, 5, 1, 2])
        ],
    ),
    "multi_head": Case(
        """(float[b,s,8] q, float[b,s,8] k, float[b,s,8] v, float[24] bias, int32[b,t] mask,
            float[b,2,p,4] pk, float[b,2,p,4] pv) => (float[] y, float[] nk, float[] nv) {
          y, nk, nv = com.microsoft.MultiHeadAttention<num_heads=2, unidirectional=1>
            (q, k, v, bias, mask, , pk, pv) }""",
        cache_runs(
            lambda b, s, p: [
                *(floats(b, s, 8) for _ in range(3)),
                floats(24),
                padding_mask(b, s + p) if p else np.ones((b, s), np.int32),
                *(floats(b, 2, p, 4) for _ in range(2)),
            ]
        ),
    ),
    "cross_attention": Case(
        """(float[2,3,8] q, float[2,2,5,4] k, float[2,2,5,4] v, float[24] bias) => (float[] y) {
          y = com.microsoft.MultiHeadAttention<num_heads=2>(q, k, v, bias) }""",
        [[floats(2, 3, 8), floats(2, 2, 5, 4), floats(2, 2, 5, 4), floats(24)]],
    ),
    "group_query": group_query_case("do_rotary=1"),
    "group_query_windowed": group_query_case(
        "do_rotary=1, rotary_interleaved=1, local_window_size=3, softcap=2.0"
    ),
    "group_query_in_a_larger_cache": group_query_case("scale=0.2", spare=3),
    "rotary": Case(
        """(float[2,3,16] x, int64[] at, float[9,4] cos, float[9,4] sin) => (float[] y, float[] z) {
          y = com.microsoft.RotaryEmbedding(x, at, cos, sin)
          z = com.microsoft.RotaryEmbedding<interleaved=1, num_heads=1, rotary_embedding_dim=8>
            (x, at, cos, sin) }""",
        [
            [floats(2, 3, 16), ints(at), floats(9, 4), floats(9, 4)]
            for at in ([4], [[0, 1, 2], [8, 3, 5]])
        ],
    ),
    "norms_and_gelus": Case(
        """(float[2,s,4] x, float[2,s,4] skip, float[4] g, float[4] b)
        => (float[] y, float[] sum, float[] z) {
          n, , , sum = com.microsoft.SkipLayerNormalization<epsilon=1e-5>(x, skip, g, b, g)
          r = com.microsoft.SkipSimplifiedLayerNormalization<epsilon=1e-6>(n, skip, g, b)
          y = SimplifiedLayerNormalization(r, g)
          z1 = com.microsoft.BiasGelu(x, b)
          z2 = com.microsoft.FastGelu(z1, g)
          z3 = com.microsoft.QuickGelu(z2)
          z4 = com.microsoft.Gelu(z3)
          z = com.microsoft.FusedMatMul<transB=1, alpha=0.5>(z4, x) }""",
        [[floats(2, s, 4), floats(2, s, 4), floats(4), floats(4)] for s in (3, 5)],
    ),
    "embedding": Case(
        """(int32[2,3] ids, int32[2,3] kinds, float[5,4] words, float[6,4] places, float[2,4] types,
            float[4] g, int32[2,3] mask) => (float[] y, int32[] lengths) {
          y, lengths = com.microsoft.EmbedLayerNormalization<epsilon=1e-6>
            (ids, kinds, words, places, types, g, g, mask) }""",
        [
            [
                ints([[4, 0, 2], [1, 1, 3]], np.int32),
                padding_mask(2, 3),
                *(floats(rows, 4) for rows in (5, 6, 2)),
                floats(4),
                ints([[1, 1, 1], [1, 1, 0]], np.int32),
            ]
        ],
    ),
}

CASES = DYNAMIC_SIZES | CONTROL_FLOW | TRANSFORMERS
