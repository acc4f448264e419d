"""One small model for each way of appending to a cache, and random steps for them."""

import numpy as np
import onnx
import onnx.parser

HEADS, SIZE, FIXED = 2, 8, 24
CACHE = f"float[batch,{HEADS},past,{SIZE}]"
PRESENT = f"float[batch,{HEADS},total,{SIZE}]"
TOKENS = f"float[batch,count,{HEADS * SIZE}]"


def parse(graph):
    header = '<ir_version: 10, opset_import: ["" : 24, "com.microsoft" : 1]> model '
    return onnx.parser.parse_model(header + graph).SerializeToString()


class Growing:
    """Inputs are `feeds` and the caches; outputs are y and then the caches."""

    caches = ("past",)
    axis = 2
    graph = f"""({CACHE} past, float[batch,{HEADS},count,{SIZE}] x)
        => (float[batch,{HEADS},1,{SIZE}] y, {PRESENT} present) <int64[1] axes = {{2}}> {{
        new = Neg(x)
        present = Concat<axis=2>(past, new)
        y = ReduceSum(present, axes) }}"""

    def __init__(self, batch, random):
        self.batch, self.random = batch, random

    def normal(self, *shape):
        return self.random.standard_normal(shape, np.float32)

    def first(self):
        return [self.normal(self.batch, HEADS, 2, SIZE) for _ in self.caches]

    def starts(self, lengths, room):
        """Mostly where each sequence ends, but also before or after that."""
        moves = self.random.integers(-3, 3, self.batch) * (self.random.random() < 0.25)
        return np.clip(lengths + moves, 0, room)

    def step(self, extent, lengths, count):
        """The feeds for `count` tokens, and the lengths after them."""
        return {"x": self.normal(self.batch, HEADS, count, SIZE)}, lengths + count


class TransposedKeys(Growing):
    axis = 3
    graph = f"""(float[batch,{HEADS},{SIZE},past] past, float[batch,{HEADS},count,{SIZE}] x)
        => (float[batch,{HEADS},count,total] y, float[batch,{HEADS},{SIZE},total] present) {{
        new = Transpose<perm=[0,1,3,2]>(x)
        present = Concat<axis=-1>(past, new)
        y = MatMul(x, present) }}"""

    def first(self):
        return [self.normal(self.batch, HEADS, SIZE, 0)]


class Scatter(Growing):
    mode = "linear"

    @property
    def graph(self):
        return f"""({CACHE} past, float[batch,{HEADS},count,{SIZE}] x, int64[batch] at)
        => (float[batch,{HEADS},1,{SIZE}] y, {CACHE} present) <int64[1] axes = {{2}}> {{
        present = TensorScatter<mode="{self.mode}">(past, x, at)
        y = ReduceSum(present, axes) }}"""

    def first(self):
        return [self.normal(self.batch, HEADS, FIXED, SIZE) for _ in self.caches]

    def step(self, extent, lengths, count):
        at = self.starts(lengths, extent - count if self.mode == "linear" else 1000)
        return {"x": self.normal(self.batch, HEADS, count, SIZE), "at": at}, at + count


class Circular(Scatter):
    mode = "circular"


class Attention(Growing):
    caches = ("past_key", "past_value")
    node = f"Attention<q_num_heads={HEADS}, kv_num_heads={HEADS}>(x, k, v, , past_key, past_value)"
    more_inputs = ""

    @property
    def graph(self):
        return f"""({TOKENS} x, {CACHE} past_key, {CACHE} past_value{self.more_inputs})
        => ({TOKENS} y, {PRESENT} present_key, {PRESENT} present_value) {{
        k = Neg(x)
        v = Abs(x)
        y, present_key, present_value = {self.node} }}"""

    def step(self, extent, lengths, count):
        return {"x": self.normal(self.batch, count, HEADS * SIZE)}, lengths + count


class MultiHead(Attention):
    node = (
        f"com.microsoft.MultiHeadAttention<num_heads={HEADS}>(x, k, v, , , , past_key, past_value)"
    )


class FixedMultiHead(Attention):
    node = MultiHead.node.replace("past_value)", "past_value, length)")
    more_inputs = ", int32[1] length"
    first = Scatter.first

    def step(self, extent, lengths, count):
        at = np.full(self.batch, self.starts(lengths, extent - count)[0])
        feeds, lengths = super().step(extent, at, count)
        return {**feeds, "length": at[:1].astype(np.int32)}, lengths


class Stacked(Attention):
    caches = ("past",)
    axis = 3
    graph = f"""({TOKENS} x, float[2,batch,{HEADS},past,{SIZE}] past, float[16,48] w, float[48] b)
        => ({TOKENS} y, float[2,batch,{HEADS},total,{SIZE}] present) {{
        y, present = com.microsoft.Attention<num_heads={HEADS}>(x, w, b, , past) }}"""

    def first(self):
        return [self.normal(2, self.batch, HEADS, 2, SIZE)]

    def step(self, extent, lengths, count):
        feeds, lengths = super().step(extent, lengths, count)
        return {**feeds, "w": self.normal(16, 48) / 4, "b": self.normal(48)}, lengths


class GroupQuery(Attention):
    node = (
        f"com.microsoft.GroupQueryAttention<num_heads={HEADS}, kv_num_heads={HEADS}>"
        "(x, k, v, past_key, past_value, last, total)"
    )
    more_inputs = ", int32[batch] last, int32 total"

    def total(self, extent, at, count):
        return extent + count

    def room(self, extent, count):
        return extent

    def step(self, extent, lengths, count):
        at = self.starts(lengths, self.room(extent, count))
        feeds, lengths = super().step(extent, at, count)
        total = np.array(self.total(extent, at, count), np.int32)
        return {**feeds, "last": (lengths - 1).astype(np.int32), "total": total}, lengths


class FixedGroupQuery(GroupQuery):
    first = Scatter.first

    def total(self, extent, at, count):
        return at.max() + count

    def room(self, extent, count):
        return extent - count


FORMS = [
    Growing,
    TransposedKeys,
    Scatter,
    Circular,
    Attention,
    MultiHead,
    FixedMultiHead,
    Stacked,
    GroupQuery,
    FixedGroupQuery,
]
