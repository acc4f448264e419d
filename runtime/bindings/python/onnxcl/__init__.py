"""Runs ONNX models on any OpenCL device, with the interface of onnxruntime."""

from ._compatibility import (
    ExecutionMode,
    GraphOptimizationLevel,
    RunOptions,
    SessionOptions,
    get_available_providers,
    get_device,
    set_default_logger_severity,
)
from ._devices import DeviceInfo, list_devices
from ._errors import (
    Cancelled,
    DeviceError,
    Error,
    InvalidArgument,
    InvalidModel,
    LimitExceeded,
    NoDevice,
    Unsupported,
)
from ._library import library as _load_library
from ._session import DeviceTensor, InferenceSession, NodeArg, RunStatistics

__version__: str = _load_library().onnxcl_version().decode()

__all__ = [
    "Cancelled",
    "DeviceError",
    "DeviceInfo",
    "DeviceTensor",
    "Error",
    "ExecutionMode",
    "GraphOptimizationLevel",
    "InferenceSession",
    "InvalidArgument",
    "InvalidModel",
    "LimitExceeded",
    "NoDevice",
    "NodeArg",
    "RunOptions",
    "RunStatistics",
    "SessionOptions",
    "Unsupported",
    "get_available_providers",
    "get_device",
    "list_devices",
    "set_default_logger_severity",
]
