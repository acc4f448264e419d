"""The inner modules of onnxruntime that programs import from. All three are one module here."""

import sys

from . import onnxruntime_pybind11_state

_pybind_state = onnxruntime_inference_collection = onnxruntime_pybind11_state
sys.modules[f"{__name__}._pybind_state"] = _pybind_state
sys.modules[f"{__name__}.onnxruntime_inference_collection"] = onnxruntime_inference_collection
