"""Names that scripts written for onnxruntime use. Their settings have no meaning for OpenCL."""

import enum
import logging
from types import SimpleNamespace

from ._devices import list_devices, logger

PROVIDER = "OpenCLExecutionProvider"


class GraphOptimizationLevel(enum.IntEnum):
    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_ALL = 99


class ExecutionMode(enum.IntEnum):
    ORT_SEQUENTIAL = 0
    ORT_PARALLEL = 1


class SessionOptions(SimpleNamespace):
    """Takes any attribute, and is ignored."""

    def add_session_config_entry(self, key: str, value: str) -> None:
        logger.debug("ignored the session setting %s=%s", key, value)


class RunOptions(SimpleNamespace):
    """Takes any attribute, and is ignored."""


def get_available_providers() -> list[str]:
    return [PROVIDER]


def get_device() -> str:
    return "GPU" if any(device.type == "gpu" for device in list_devices()) else "CPU"


def set_default_logger_severity(severity: int) -> None:
    """From 0 (verbose) to 4 (fatal), for the logger named "onnxcl"."""
    logger.setLevel(logging.DEBUG + severity * (logging.INFO - logging.DEBUG))
