"""Runs ONNX models on any OpenCL device, with the interface of onnxruntime."""

from ._devices import DeviceInfo, list_devices
from ._errors import (
    Cancelled,
    DeviceError,
    Error,
    InvalidArgument,
    InvalidModel,
    LimitExceeded,
    NoDevice,
    NoSuchFile,
    Unsupported,
)
from ._library import library as _load_library
from ._loading import ModelMetadata, NodeArg
from ._onnxruntime.environment import (
    disable_telemetry_events,
    enable_telemetry_events,
    get_build_info,
    get_device,
    get_version_string,
    has_collective_ops,
    preload_dlls,
    set_default_logger_severity,
    set_default_logger_verbosity,
    set_global_thread_pool_sizes,
    set_seed,
)
from ._onnxruntime.io_binding import IOBinding
from ._onnxruntime.providers import (
    get_all_providers,
    get_available_providers,
    install_as_onnxruntime,
    provider_library,
)
from ._onnxruntime.session import InferenceSession
from ._onnxruntime.session_options import (
    ExecutionMode,
    ExecutionOrder,
    GraphOptimizationLevel,
    SessionOptions,
)
from ._onnxruntime.values import OrtValue
from ._prepare import PrepareReport
from ._run_options import RunOptions
from ._session import DeviceTensor, RunStatistics
from ._state import State

__version__: str = _load_library().onnxcl_version().decode()

__all__ = [
    "Cancelled",
    "DeviceError",
    "DeviceInfo",
    "DeviceTensor",
    "Error",
    "ExecutionMode",
    "ExecutionOrder",
    "GraphOptimizationLevel",
    "IOBinding",
    "InferenceSession",
    "InvalidArgument",
    "InvalidModel",
    "LimitExceeded",
    "ModelMetadata",
    "NoDevice",
    "NoSuchFile",
    "NodeArg",
    "OrtValue",
    "PrepareReport",
    "RunOptions",
    "RunStatistics",
    "SessionOptions",
    "State",
    "Unsupported",
    "disable_telemetry_events",
    "enable_telemetry_events",
    "get_all_providers",
    "get_available_providers",
    "get_build_info",
    "get_device",
    "get_version_string",
    "has_collective_ops",
    "install_as_onnxruntime",
    "list_devices",
    "preload_dlls",
    "provider_library",
    "set_default_logger_severity",
    "set_default_logger_verbosity",
    "set_global_thread_pool_sizes",
    "set_seed",
]
