"""One-node models for the product kernels, and a runner that checks them against the reference."""

import json
from dataclasses import dataclass

import numpy as np
import onnx
from onnx import helper, numpy_helper


def sample(dtype, *shape):
    """Small whole numbers for floats, so that every order of summation gives the same result."""
    random = np.random.default_rng([np.dtype(dtype).num, *shape])
    if np.issubdtype(dtype, np.integer):
        return random.integers(np.iinfo(dtype).min, np.iinfo(dtype).max + 1, shape).astype(dtype)
    return random.integers(-3, 4, shape).astype(dtype)


@dataclass
class Case:
    nodes: list
    inputs: dict
    constants: dict
    output_type: type
    # Whether the inputs' first axis is left open.
    dynamic: bool = False

    def model(self):
        def info(name, dtype, shape):
            kind = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
            return helper.make_tensor_value_info(name, kind, shape)

        graph = helper.make_graph(
            self.nodes,
            "product",
            [
                info(name, x.dtype, ("n", *x.shape[1:]) if self.dynamic else x.shape)
                for name, x in self.inputs.items()
            ],
            [info("y", self.output_type, None)],
            [numpy_helper.from_array(x, name) for name, x in self.constants.items()],
        )
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)])


def conv(dtype, channels, columns, image, size=3, weight_type=None, **attributes):
    x = sample(dtype, 1, channels, *image)
    constants = {"w": sample(weight_type or dtype, columns, channels, *[size] * len(image))}
    quantized = np.issubdtype(dtype, np.integer)
    if quantized:
        constants["x_zero"] = np.array(7, dtype)
    node = helper.make_node(
        "ConvInteger" if quantized else "Conv",
        ["x", *constants],
        ["y"],
        pads=[size // 2] * 2 * len(image),
        **attributes,
    )
    return Case([node], {"x": x}, constants, np.int32 if quantized else dtype)


def matmul(a, b, transposed="", constant=True):
    """`transposed` names the operands that are stored with their last two axes swapped."""
    stored = {"a": a, "b": b}
    nodes = []
    for name in transposed:
        rank = stored[name].ndim
        stored[name] = np.ascontiguousarray(stored[name].swapaxes(-1, -2))
        perm = [*range(rank - 2), rank - 1, rank - 2]
        nodes.append(helper.make_node("Transpose", [name], [name + "t"], perm=perm))
    quantized = np.issubdtype(a.dtype, np.integer)
    operands = [name + "t" if name in transposed else name for name in "ab"]
    nodes.append(helper.make_node("MatMulInteger" if quantized else "MatMul", operands, ["y"]))
    constants = {"b": stored.pop("b")} if constant else {}
    return Case(nodes, stored, constants, np.int32 if quantized else a.dtype)


def dense(dtype, m, n, k, weight_type=None, **options):
    return matmul(sample(dtype, m, k), sample(weight_type or dtype, k, n), **options)


def block_quantized(kind, m, n, k, block, dtype=np.float32):
    """A MatMul by DequantizeLinear of weights whose TensorProto type is `kind`."""
    level_type = helper.tensor_dtype_to_np_dtype(kind)
    blocks = -(-k // block)

    def levels(*shape):
        if kind in (onnx.TensorProto.INT8, onnx.TensorProto.UINT8):
            return sample(level_type, *shape)
        return (sample(np.int8 if kind == onnx.TensorProto.INT4 else np.uint8, *shape) >> 4).astype(
            level_type
        )

    scale = (2.0 ** (sample(np.int8, blocks, n) % 3 - 2)).astype(dtype)
    nodes = [
        helper.make_node("DequantizeLinear", ["q", "s", "z"], ["b"], axis=0, block_size=block),
        helper.make_node("MatMul", ["a", "b"], ["y"]),
    ]
    constants = {"q": levels(k, n), "s": scale, "z": levels(blocks, n)}
    return Case(nodes, {"a": sample(dtype, m, k)}, constants, dtype)


class Runner:
    def __init__(self, onnx_run, folder):
        self.onnx_run = onnx_run
        self.folder = folder

    def save(self, case):
        onnx.save(case.model(), self.folder / "model.onnx")
        arguments = [self.folder / "model.onnx"]
        for name, x in case.inputs.items():
            np.save(self.folder / f"{name}.npy", x)
            arguments += ["--input", f"{name}={self.folder / name}.npy"]
        return arguments

    def report(self, command, case, *flags):
        return json.loads(self.onnx_run(command, *self.save(case), "--json", *flags).stdout)

    def plan(self, case, *flags):
        """The parameters of each variant that a run launches."""
        return {
            launch["variant"]: {
                name: int(value)
                for name, value in (x.split("=") for x in launch["parameters"].split(",") if x)
            }
            for launch in self.report("inspect", case, "--plan", *flags)["plan"]
        }

    def run(self, case, *flags):
        self.onnx_run("run", *self.save(case), "--output-dir", self.folder, *flags)
        return np.load(self.folder / "output_0.npy")

    def check(self, case, *flags):
        """Compares with the host reference, exactly, and returns the plan."""
        expected = self.run(case, "--device", "reference")
        np.testing.assert_array_equal(self.run(case, *flags), expected)
        return self.plan(case, *flags)
