"""ONNX's Backend interface."""

from onnxcl.backend import is_compatible, prepare, supports_device
from onnxcl.backend import run_model as run

__all__ = ["is_compatible", "prepare", "run", "supports_device"]
