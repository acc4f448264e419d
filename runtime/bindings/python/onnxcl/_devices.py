"""Listing and opening devices."""

import logging
import os
import threading
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from ._errors import InvalidArgument
from ._library import CDeviceInfo, Handle, LogFunction, library, text

# The options that belong to a device rather than to a model.
DEVICE_KEYS = (
    "device",
    "fallback",
    "cache_dir",
    "max_cache_bytes",
    "slice_ms",
    "priority",
    "recorded_queues",
)

logger = logging.getLogger("onnxcl")

_open_devices: dict[tuple[Any, ...], Handle] = {}
_open_devices_lock = threading.Lock()


@dataclass(frozen=True)
class DeviceInfo:
    index: int
    type: str
    """One of "gpu", "cpu", "other" and "reference"."""
    name: str
    vendor: str
    platform: str
    driver_version: str
    extensions: tuple[str, ...]
    compute_units: int
    global_memory_bytes: int


def describe_device(info: CDeviceInfo) -> DeviceInfo:
    return DeviceInfo(
        index=info.index,
        type={0: "gpu", 1: "cpu", 3: "reference"}.get(info.type, "other"),
        name=text(info.name),
        vendor=text(info.vendor),
        platform=text(info.platform),
        driver_version=text(info.driver_version),
        extensions=tuple(text(info.extensions).split()),
        compute_units=info.compute_units,
        global_memory_bytes=info.global_memory_bytes,
    )


def list_devices() -> list[DeviceInfo]:
    """Every device of every OpenCL platform. Raises NoDevice if there is none."""
    api = library()
    devices = Handle.create("device_list", api.onnxcl_device_list_create)
    count = api.onnxcl_device_list_count(devices)
    return [describe_device(api.onnxcl_device_list_get(devices, i).contents) for i in range(count)]


def make_options(settings: Mapping[str, object]) -> Handle:
    """None leaves a key unset, and a list or tuple sets it once for each item."""
    api = library()
    options = Handle.create("options", api.onnxcl_options_create)
    for key, setting in settings.items():
        for item in setting if isinstance(setting, list | tuple) else [setting]:
            if item is not None:
                value = os.fsencode(item if isinstance(item, os.PathLike) else str(item))
                api.onnxcl_options_set(options, key.encode(), value)
    return options


def is_option(key: str) -> bool:
    try:
        make_options({key: ""})
    except InvalidArgument as error:
        return "no such option" not in str(error)
    return True


def _log(_: object, level: int, message: bytes) -> None:
    logger.log({0: logging.DEBUG, 1: logging.INFO}.get(level, logging.WARNING), "%s", text(message))


_log_callback = LogFunction(_log)


def open_device(settings: Mapping[str, object]) -> Handle:
    """Devices stay open, so that sessions share compiled programs and device tensors."""
    api = library()
    own = {key: settings.get(key) for key in DEVICE_KEYS}
    identity = tuple(map(str, own.values()))
    with _open_devices_lock:
        if identity not in _open_devices:
            options = make_options(own)
            api.onnxcl_options_set_log(options, _log_callback, None)
            _open_devices[identity] = Handle.create("device", api.onnxcl_device_open, options)
        return _open_devices[identity]
