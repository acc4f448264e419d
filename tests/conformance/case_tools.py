"""What the files of one-node cases share."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

MICROSOFT = "com.microsoft"
ML = "ai.onnx.ml"
ONE_STEP = {"atol": 1}
rng = np.random.default_rng(0)


@dataclass
class Weight:
    """An input that is stored in the model."""

    array: np.ndarray


@dataclass
class Case:
    op: str
    # Arrays, Weights, or None for an input that is left out.
    inputs: list
    attributes: dict = field(default_factory=dict)
    opset: int = 21
    domain: str = ""
    outputs: int = 1
    tolerance: dict = field(default_factory=lambda: {"rel_l2": 1e-5})
    # Further inputs for the same model, in place of its arrays.
    later: list = field(default_factory=list)
    # Ask ONNX's Python reference, because onnxruntime lacks the op or this form of it.
    by_onnx: bool = False
    # Gives the outputs from the inputs, where neither of those can.
    oracle: Callable | None = None
    # Takes the inputs and outputs, and zeroes the parts of the outputs that are unspecified.
    tidy: Callable | None = None


def floats(*shape, scale=1.0):
    return np.asarray(rng.standard_normal(shape) * scale, np.float32)


def codes(dtype, *shape):
    return rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max + 1, shape, dtype)


def fixed(values, dtype=np.float32):
    return Weight(np.array(values, dtype))


def ints(values):
    return np.array(values, np.int64)


def int32s(values):
    return np.array(values, np.int32)


def contrib(op, inputs, outputs=1, *, options=None, **attributes):
    """`options` are further fields of the Case."""
    return Case(op, inputs, attributes, domain=MICROSOFT, outputs=outputs, **(options or {}))
