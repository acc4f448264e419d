#!/usr/bin/env python3
"""Writes a Llama-like decoder with random weights, as onnxruntime-genai or PyTorch exports one.

The default sizes are Llama-3.2-1B's. Tests import this and make small ones.
"""

import argparse
import dataclasses
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper

Feeds = dict[str, NDArray[Any]]

MICROSOFT = "com.microsoft"
EPSILON = 1e-5
ROPE_BASE = 500000.0
# Larger tensors repeat their random numbers, which are slow to draw.
MOST_DRAWN = 4_000_037
MOST_INLINE_BYTES = 1024


@dataclass(frozen=True)
class Decoder:
    layers: int = 16
    hidden: int = 2048
    heads: int = 32
    key_heads: int = 8
    head_size: int = 64
    intermediate: int = 8192
    vocabulary: int = 128256
    positions: int = 16384
    # Of activations and the cache: "float16" or "float32".
    dtype: str = "float16"
    # 4 or 8 for MatMulNBits, 0 for weights of `dtype`.
    bits: int = 4
    block: int = 32
    zero_points: bool = False
    # On the Q, K and V projections.
    bias: bool = False
    # Keys that a query sees; 0 for all earlier ones. Only in genai's form.
    window: int = 0
    # "genai" has GroupQueryAttention and fused norms; "pytorch" spells them out.
    form: str = "genai"

    def cache_names(self) -> dict[str, str]:
        """Each cache input's name, with that of the output that replaces it."""
        return {
            f"past_key_values.{layer}.{part}": f"present.{layer}.{part}"
            for layer in range(self.layers)
            for part in ("key", "value")
        }

    def token_feeds(self, tokens: NDArray[np.int64], past: int) -> Feeds:
        """Every input but the cache, for `tokens` of [batch, count] after `past` others."""
        batch, count = tokens.shape
        feeds = {"input_ids": tokens, "attention_mask": np.ones((batch, past + count), np.int64)}
        if self.form == "pytorch":
            feeds["position_ids"] = np.tile(np.arange(past, past + count), (batch, 1))
        return feeds

    def feeds(self, count: int, past: int, batch: int = 1) -> Feeds:
        """Random tokens after a random cache."""
        random = np.random.default_rng(1)
        feeds = self.token_feeds(random.integers(0, self.vocabulary, (batch, count)), past)
        shape = (batch, self.key_heads, past, self.head_size)
        for name in self.cache_names():
            feeds[name] = random.standard_normal(shape, np.float32).astype(self.dtype)
        return feeds

    def save(self, path: Path) -> Path:
        """Writes the model, and its weights beside it."""
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.with_name(path.name + ".data").open("wb") as data:
            writer = (_GenaiWriter if self.form == "genai" else _PyTorchWriter)(self, data)
            onnx.save(writer.model(), path)
        return path


class _Writer:
    """What both forms share."""

    def __init__(self, decoder: Decoder, data: BinaryIO) -> None:
        self.decoder = decoder
        self.data = data
        self.element = helper.np_dtype_to_tensor_dtype(np.dtype(decoder.dtype))
        self.random = np.random.default_rng(0)
        self.normal = self.random.standard_normal(MOST_DRAWN, np.float32)
        self.nodes: list[onnx.NodeProto] = []
        self.initializers: list[TensorProto] = []

    def op(self, op_type: str, *inputs: str, output: str = "", **attributes: Any) -> str:
        name = f"{op_type}_{len(self.nodes)}"
        self.nodes.append(helper.make_node(op_type, inputs, [output or name], name, **attributes))
        return output or name

    def constant(self, value: Any, dtype: Any = None) -> str:
        array = np.asarray(value, dtype)
        name = f"constant_{len(self.initializers)}"
        if array.nbytes <= MOST_INLINE_BYTES:
            self.initializers.append(numpy_helper.from_array(array, name))
            return name
        tensor = TensorProto(name=name, dims=array.shape, data_location=TensorProto.EXTERNAL)
        tensor.data_type = helper.np_dtype_to_tensor_dtype(array.dtype)
        self.data.write(bytes(-self.data.tell() % 64))
        place = {"location": Path(self.data.name).name, "offset": self.data.tell()}
        for key, entry in {**place, "length": array.nbytes}.items():
            tensor.external_data.add(key=key, value=str(entry))
        self.data.write(np.ascontiguousarray(array).data)
        self.initializers.append(tensor)
        return name

    def floats(self, shape: tuple[int, ...], deviation: float, mean: float = 0) -> str:
        count = min(int(np.prod(shape)), MOST_DRAWN)
        first = self.random.integers(MOST_DRAWN)
        drawn = self.normal.take(np.arange(first, first + count), mode="wrap") * deviation + mean
        return self.constant(np.resize(drawn.astype(self.decoder.dtype), shape))

    def codes(self, shape: tuple[int, ...]) -> str:
        drawn = self.random.bytes(min(int(np.prod(shape)), MOST_DRAWN))
        return self.constant(np.resize(np.frombuffer(drawn, np.uint8), shape))

    def project(self, x: str, channels: int, columns: int, output: str = "") -> str:
        bits, block = self.decoder.bits, self.decoder.block
        if bits == 0:
            weights = self.floats((channels, columns), channels**-0.5)
            return self.op("MatMul", x, weights, output=output)
        blocks = -(-channels // block)
        # Scales of either sign keep the codes' mean from adding up.
        inputs = [
            self.codes((columns, blocks, block * bits // 8)),
            self.floats((columns * blocks,), 3 * channels**-0.5 / 2**bits),
        ]
        if self.decoder.zero_points:
            inputs.append(self.codes((columns * -(-blocks * bits // 8),)))
        sizes = {"K": channels, "N": columns, "bits": bits, "block_size": block}
        return self.op("MatMulNBits", x, *inputs, output=output, domain=MICROSOFT, **sizes)

    def project_heads(self, x: str) -> list[str]:
        d = self.decoder
        parts = []
        for heads in (d.heads, d.key_heads, d.key_heads):
            part = self.project(x, d.hidden, heads * d.head_size)
            if d.bias:
                part = self.op("Add", part, self.floats((heads * d.head_size,), 0.2))
            parts.append(part)
        return parts

    def feed_forward(self, x: str) -> str:
        d = self.decoder
        gate = self.project(x, d.hidden, d.intermediate)
        up = self.project(x, d.hidden, d.intermediate)
        activation = self.op("Mul", gate, self.op("Sigmoid", gate))
        return self.project(self.op("Mul", activation, up), d.intermediate, d.hidden)

    def frequencies(self) -> NDArray[Any]:
        size = self.decoder.head_size
        return np.power(ROPE_BASE, -np.arange(0, size, 2) / size)

    def prepare(self) -> None:
        """Adds what all layers share."""
        raise NotImplementedError

    def add_and_norm(self, stream: str, added: str) -> tuple[str, str]:
        """The sum, and its norm. Nothing is added in the first layer."""
        raise NotImplementedError

    def attend(self, layer: int, q: str, k: str, v: str) -> str:
        raise NotImplementedError

    def model(self) -> onnx.ModelProto:
        d = self.decoder
        self.prepare()
        stream = self.op("Gather", self.floats((d.vocabulary, d.hidden), 1), "input_ids")
        added = ""
        for layer in range(d.layers):
            stream, x = self.add_and_norm(stream, added)
            attended = self.attend(layer, *self.project_heads(x))
            added = self.project(attended, d.heads * d.head_size, d.hidden)
            stream, x = self.add_and_norm(stream, added)
            added = self.feed_forward(x)
        self.project(self.add_and_norm(stream, added)[1], d.hidden, d.vocabulary, "logits")

        declare = helper.make_tensor_value_info
        tokens = ["batch_size", "sequence_length"]
        inputs = [
            declare("input_ids", TensorProto.INT64, tokens),
            declare("attention_mask", TensorProto.INT64, ["batch_size", "total_sequence_length"]),
        ]
        if d.form == "pytorch":
            inputs.append(declare("position_ids", TensorProto.INT64, tokens))
        outputs = [declare("logits", self.element, [*tokens, d.vocabulary])]
        for past, present in d.cache_names().items():
            for values, name, length in ((inputs, past, "past"), (outputs, present, "total")):
                shape: list[Any] = [
                    "batch_size",
                    d.key_heads,
                    f"{length}_sequence_length",
                    d.head_size,
                ]
                values.append(declare(name, self.element, shape))
        graph = helper.make_graph(self.nodes, "decoder", inputs, outputs, self.initializers)
        opsets = [helper.make_opsetid("", 17), helper.make_opsetid(MICROSOFT, 1)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=10)


class _GenaiWriter(_Writer):
    def prepare(self) -> None:
        one = self.constant([1])
        last = self.op("Sub", self.op("ReduceSum", "attention_mask", one), one)
        total = self.op("Gather", self.op("Shape", "attention_mask"), self.constant(1))
        angles = np.outer(np.arange(self.decoder.positions), self.frequencies())
        self.shared = [self.op("Cast", x, to=TensorProto.INT32) for x in (last, total)]
        self.shared += [self.constant(f(angles), self.decoder.dtype) for f in (np.cos, np.sin)]

    def add_and_norm(self, stream: str, added: str) -> tuple[str, str]:
        gain = self.floats((self.decoder.hidden,), 0.1, 1)
        if not added:
            return stream, self.op("SimplifiedLayerNormalization", stream, gain, epsilon=EPSILON)
        kind = "SkipSimplifiedLayerNormalization"
        x = self.op(kind, stream, added, gain, domain=MICROSOFT, epsilon=EPSILON)
        self.nodes[-1].output.extend(["", "", f"{x}_sum"])
        return f"{x}_sum", x

    def attend(self, layer: int, q: str, k: str, v: str) -> str:
        d = self.decoder
        past = [f"past_key_values.{layer}.{part}" for part in ("key", "value")]
        attended = self.op(
            "GroupQueryAttention",
            *(q, k, v, *past, *self.shared),
            domain=MICROSOFT,
            num_heads=d.heads,
            kv_num_heads=d.key_heads,
            local_window_size=d.window or -1,
            do_rotary=1,
            scale=d.head_size**-0.5,
        )
        self.nodes[-1].output.extend(d.cache_names()[name] for name in past)
        return attended


class _PyTorchWriter(_Writer):
    def unsqueeze(self, x: str, *axes: int) -> str:
        return self.op("Unsqueeze", x, self.constant(axes))

    def prepare(self) -> None:
        d = self.decoder
        positions = self.unsqueeze("position_ids", 1, 3)
        frequencies = self.constant(self.frequencies(), np.float32)
        angles = self.op("Mul", self.op("Cast", positions, to=TensorProto.FLOAT), frequencies)
        angles = self.op("Concat", angles, angles, axis=-1)
        self.cos = self.op("Cast", self.op("Cos", angles), to=self.element)
        self.sin = self.op("Cast", self.op("Sin", angles), to=self.element)
        total = self.op("Gather", self.op("Shape", "attention_mask"), self.constant(1))
        keys = self.op("Range", self.constant(0), total, self.constant(1))
        given = self.op("Cast", self.unsqueeze("attention_mask", 1, 2), to=TensorProto.BOOL)
        visible = self.op("And", self.op("LessOrEqual", keys, positions), given)
        lowest = self.constant(np.finfo(d.dtype).min, d.dtype)
        self.mask = self.op("Where", visible, self.constant(0, d.dtype), lowest)

    def add_and_norm(self, stream: str, added: str) -> tuple[str, str]:
        stream = self.op("Add", stream, added) if added else stream
        x = self.op("Cast", stream, to=TensorProto.FLOAT)
        mean = self.op("ReduceMean", self.op("Pow", x, self.constant(2, np.float32)), axes=[-1])
        root = self.op("Sqrt", self.op("Add", mean, self.constant(EPSILON, np.float32)))
        x = self.op("Mul", x, self.op("Div", self.constant(1, np.float32), root))
        gain = self.floats((self.decoder.hidden,), 0.1, 1)
        return stream, self.op("Mul", gain, self.op("Cast", x, to=self.element))

    def rotate(self, x: str) -> str:
        size = self.decoder.head_size
        first, second = (
            self.op("Slice", x, *(self.constant([n]) for n in (start, start + size // 2, -1)))
            for start in (0, size // 2)
        )
        turned = self.op("Concat", self.op("Neg", second), first, axis=-1)
        return self.op("Add", self.op("Mul", x, self.cos), self.op("Mul", turned, self.sin))

    def append_and_repeat(self, past: str, x: str) -> str:
        d = self.decoder
        x = self.op("Concat", past, x, axis=2, output=d.cache_names()[past])
        repeats = self.constant([1, 1, d.heads // d.key_heads, 1, 1])
        x = self.op("Expand", self.unsqueeze(x, 2), repeats)
        return self.op("Reshape", x, self.constant([0, d.heads, -1, d.head_size]))

    def attend(self, layer: int, q: str, k: str, v: str) -> str:
        d = self.decoder
        split = self.constant([0, 0, -1, d.head_size])
        q, k, v = (
            self.op("Transpose", self.op("Reshape", x, split), perm=[0, 2, 1, 3]) for x in (q, k, v)
        )
        k = self.append_and_repeat(f"past_key_values.{layer}.key", self.rotate(k))
        v = self.append_and_repeat(f"past_key_values.{layer}.value", v)
        scores = self.op("MatMul", self.rotate(q), self.op("Transpose", k, perm=[0, 1, 3, 2]))
        scores = self.op("Mul", scores, self.constant(d.head_size**-0.5, d.dtype))
        scores = self.op("Cast", self.op("Add", scores, self.mask), to=TensorProto.FLOAT)
        weights = self.op("Cast", self.op("Softmax", scores, axis=-1), to=self.element)
        attended = self.op("Transpose", self.op("MatMul", weights, v), perm=[0, 2, 1, 3])
        return self.op("Reshape", attended, self.constant([0, 0, -1]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("path", type=Path, help="of the .onnx file")
    for field in dataclasses.fields(Decoder):
        flag = "--" + field.name.replace("_", "-")
        if isinstance(field.default, bool):
            parser.add_argument(flag, action="store_true")
        else:
            parser.add_argument(flag, type=type(field.default), default=field.default)
    arguments = vars(parser.parse_args())
    path = arguments.pop("path")
    print(f"{Decoder(**arguments).save(path)} is ready")


if __name__ == "__main__":
    main()
