#!/usr/bin/env python3
"""Writes MobileNetV2 and ResNet-50 with random weights, in float32 and as int8 QDQ models.

Batch norms are folded in, as exporters do. Only onnx and NumPy are needed.
"""

import argparse
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper

CLASSES = 1000
# Every activation of the int8 forms, which covers about -6 to 6.
ACTIVATION_SCALE = np.float32(0.047)


class Network:
    """Adds layers to a graph. Each takes and gives a tensor's name."""

    def __init__(self, is_quantized: bool) -> None:
        self.is_quantized = is_quantized
        self.random = np.random.default_rng(0)
        self.nodes: list[onnx.NodeProto] = []
        self.initializers: list[TensorProto] = []

    def op(self, op_type: str, *inputs: str, **attributes: Any) -> str:
        name = f"{op_type}_{len(self.nodes)}"
        self.nodes.append(helper.make_node(op_type, inputs, [name], name, **attributes))
        return name

    def constant(self, value: Any) -> str:
        name = f"constant_{len(self.initializers)}"
        self.initializers.append(numpy_helper.from_array(np.asarray(value), name))
        return name

    def stored(self, x: str) -> str:
        if not self.is_quantized:
            return x
        scale, zero = self.constant(ACTIVATION_SCALE), self.constant(np.uint8(128))
        return self.op("DequantizeLinear", self.op("QuantizeLinear", x, scale, zero), scale, zero)

    def weights_and_bias(self, shape: tuple[int, ...], gain: float) -> tuple[str, str]:
        spread = np.float32(np.sqrt(3 * gain / np.prod(shape[1:])))
        levels = self.random.integers(-127, 128, shape, np.int8)
        scales = np.full(shape[0], spread / 127, np.float32)
        bias: NDArray[Any] = self.random.standard_normal(shape[0], np.float32) / 10
        if not self.is_quantized:
            return self.constant(levels * scales[0]), self.constant(bias)
        bias_scales = scales * ACTIVATION_SCALE
        bias_levels = np.round(bias / bias_scales).astype(np.int32)
        return self.dequantized(levels, scales), self.dequantized(bias_levels, bias_scales)

    def dequantized(self, levels: NDArray[Any], scales: NDArray[Any]) -> str:
        operands = levels, scales, np.zeros(len(scales), levels.dtype)
        return self.op("DequantizeLinear", *map(self.constant, operands), axis=0)

    def conv(
        self, x: str, shape: tuple[int, int], size: int, stride: int = 1, activation: str = ""
    ) -> str:
        """`shape` is the input's and the output's channels. With no inputs it is depthwise."""
        inputs, outputs = shape
        gain = 2 if activation else 0.5
        y = self.op(
            "Conv",
            x,
            *self.weights_and_bias((outputs, inputs or 1, size, size), gain),
            group=1 if inputs else outputs,
            strides=[stride] * 2,
            pads=[size // 2] * 4,
        )
        if activation == "relu6":
            y = self.op("Clip", y, self.constant(np.float32(0)), self.constant(np.float32(6)))
        return self.stored(self.op("Relu", y) if activation == "relu" else y)

    def classify(self, x: str, channels: int) -> str:
        features = self.stored(self.op("Flatten", self.stored(self.op("GlobalAveragePool", x))))
        weights = self.weights_and_bias((CLASSES, channels), 1)
        return self.stored(self.op("Gemm", features, *weights, transB=1))


def mobilenet_v2(net: Network, x: str) -> str:
    x, channels = net.conv(x, (3, 32), 3, 2, "relu6"), 32
    stages = [(1, 16, 1, 1), (6, 24, 2, 2), (6, 32, 3, 2), (6, 64, 4, 2), (6, 96, 3, 1)]
    for expansion, outputs, blocks, stride in [*stages, (6, 160, 3, 2), (6, 320, 1, 1)]:
        for block in range(blocks):
            wide = channels * expansion
            y = x if expansion == 1 else net.conv(x, (channels, wide), 1, 1, "relu6")
            y = net.conv(y, (0, wide), 3, 1 if block else stride, "relu6")
            y = net.conv(y, (wide, outputs), 1)
            x, channels = net.stored(net.op("Add", x, y)) if block else y, outputs
    return net.classify(net.conv(x, (channels, 1280), 1, 1, "relu6"), 1280)


def resnet50(net: Network, x: str) -> str:
    x, channels = net.conv(x, (3, 64), 7, 2, "relu"), 64
    x = net.stored(net.op("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4))
    for narrow, blocks, stride in (64, 3, 1), (128, 4, 2), (256, 6, 2), (512, 3, 2):
        for block in range(blocks):
            y = net.conv(x, (channels, narrow), 1, 1, "relu")
            y = net.conv(y, (narrow, narrow), 3, 1 if block else stride, "relu")
            y = net.conv(y, (narrow, 4 * narrow), 1)
            shortcut = x if block else net.conv(x, (channels, 4 * narrow), 1, stride)
            x, channels = net.stored(net.op("Relu", net.op("Add", y, shortcut))), 4 * narrow
    return net.classify(x, channels)


def make_model(build: Callable[[Network, str], str], is_quantized: bool) -> onnx.ModelProto:
    """Its batch size is open."""
    net = Network(is_quantized)
    output = build(net, net.stored("image"))
    graph = helper.make_graph(
        net.nodes,
        build.__name__,
        [helper.make_tensor_value_info("image", TensorProto.FLOAT, ["batch", 3, 224, 224])],
        [helper.make_tensor_value_info(output, TensorProto.FLOAT, ["batch", CLASSES])],
        net.initializers,
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)


def save_all(folder: Path) -> list[Path]:
    folder.mkdir(parents=True, exist_ok=True)
    paths = []
    for build in mobilenet_v2, resnet50:
        for is_quantized in False, True:
            paths.append(folder / f"{build.__name__}{'-int8' if is_quantized else ''}.onnx")
            onnx.save(make_model(build, is_quantized), paths[-1])
    return paths


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    print(*save_all(parser.parse_args().folder), sep="\n")
