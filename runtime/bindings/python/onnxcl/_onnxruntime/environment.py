"""onnxruntime's functions for the whole process."""

import logging

from .._devices import list_devices, logger
from .._errors import Unsupported
from .._library import library, text

# The release whose interface this follows. The stand-in's egg-info file repeats it.
ONNXRUNTIME_VERSION = "1.32.0"


def get_device() -> str:
    return "GPU" if any(device.type == "gpu" for device in list_devices()) else "CPU"


def get_version_string() -> str:
    return ONNXRUNTIME_VERSION


def get_build_info() -> str:
    return f"onnxcl {text(library().onnxcl_version())}, as onnxruntime {ONNXRUNTIME_VERSION}"


def set_default_logger_severity(severity: int) -> None:
    """From 0 (verbose) to 4 (fatal), for the logger named "onnxcl"."""
    logger.setLevel(logging.DEBUG + severity * (logging.INFO - logging.DEBUG))


def set_seed(seed: int) -> None:
    raise Unsupported("there is no global seed; give the model's random ops a 'seed' attribute")


def has_collective_ops() -> bool:
    return False


def _without_effect(*arguments: object, **keywords: object) -> None:
    """onnxcl has no telemetry, CUDA libraries, thread pools or verbosity levels to set up."""


disable_telemetry_events = _without_effect
enable_telemetry_events = _without_effect
preload_dlls = _without_effect
set_default_logger_verbosity = _without_effect
set_global_thread_pool_sizes = _without_effect
