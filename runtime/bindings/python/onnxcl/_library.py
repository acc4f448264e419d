"""libonnxcl.so through ctypes, which releases the GIL in every call. Mirrors onnxcl/onnxcl.h."""

import ctypes
import functools
import os
import sys
from collections.abc import Sequence
from ctypes import POINTER, c_char_p, c_double, c_int32, c_int64, c_size_t, c_void_p
from pathlib import Path
from typing import Any

from ._errors import BY_STATUS, Error


class CDeviceInfo(ctypes.Structure):
    _fields_ = (
        ("index", c_int32),
        ("type", c_int32),
        ("name", c_char_p),
        ("vendor", c_char_p),
        ("platform", c_char_p),
        ("driver_version", c_char_p),
        ("extensions", c_char_p),
        ("compute_units", c_int64),
        ("global_memory_bytes", c_int64),
    )


class CValueInfo(ctypes.Structure):
    _fields_ = (
        ("name", c_char_p),
        ("dtype", c_int32),
        ("rank", c_int32),
        ("shape", POINTER(c_int64)),
        ("dim_names", POINTER(c_char_p)),
        ("is_sequence", c_int32),
        ("is_optional", c_int32),
    )


class CMetadata(ctypes.Structure):
    _fields_ = (
        ("producer_name", c_char_p),
        ("producer_version", c_char_p),
        ("domain", c_char_p),
        ("description", c_char_p),
        ("graph_name", c_char_p),
        ("graph_description", c_char_p),
        ("version", c_int64),
        ("property_count", c_size_t),
    )


class CProperty(ctypes.Structure):
    _fields_ = (("key", c_char_p), ("value", c_void_p), ("value_length", c_size_t))


class CExternalData(ctypes.Structure):
    _fields_ = (
        ("data", c_void_p),
        ("fd", c_int32),
        ("offset", c_int64),
        ("size", c_int64),
        ("release", c_void_p),
        ("release_data", c_void_p),
    )


class CRunReport(ctypes.Structure):
    _fields_ = (
        ("launches", c_int64),
        ("host_nodes", c_int64),
        ("waits", c_int64),
        ("arena_bytes", c_int64),
        ("arena_lower_bound_bytes", c_int64),
        ("weight_bytes", c_int64),
        ("device_bytes", c_int64),
        ("compile_ms", c_double),
        ("programs_built", c_int64),
        ("programs_from_cache", c_int64),
        ("allocations", c_int64),
        ("graphs_compiled", c_int64),
    )


class CRunOptions(ctypes.Structure):
    _fields_ = (
        ("struct_size", c_size_t),
        ("keep_on_device", c_char_p),
        ("report", c_int32),
        ("state", c_void_p),
    )


class CStatePair(ctypes.Structure):
    _fields_ = (("input", c_size_t), ("output", c_size_t))


LogFunction = ctypes.CFUNCTYPE(None, c_void_p, c_int32, c_char_p)
ExternalFunction = ctypes.CFUNCTYPE(c_int32, c_void_p, c_char_p, POINTER(CExternalData))
ProgressFunction = ctypes.CFUNCTYPE(c_int32, c_void_p, c_int64, c_int64)


class CPrepareOptions(ctypes.Structure):
    _fields_ = (
        ("struct_size", c_size_t),
        ("dims", POINTER(c_char_p)),
        ("dim_count", c_size_t),
        ("examples", POINTER(c_void_p)),
        ("keep_on_device", c_char_p),
        ("state", c_void_p),
        ("tune_seconds", c_double),
        ("frames", c_int32),
        ("progress", ProgressFunction),
        ("progress_data", c_void_p),
    )


class CPrepareReport(ctypes.Structure):
    _fields_ = (
        ("graphs_compiled", c_int64),
        ("sizes_tried", c_int64),
        ("sizes_refused", c_int64),
        ("is_exhaustive", c_int32),
        ("depends_on_data", c_int32),
        ("programs_built", c_int64),
        ("programs_from_cache", c_int64),
    )


# Stands for a result that is an onnxcl_status, which raises if it is not ONNXCL_OK.
_STATUS = object()
_PTR = c_void_p

# The result, then the parameters, of each function without its "onnxcl_".
_PROTOTYPES: dict[str, tuple[Any, ...]] = {
    "version": (c_char_p,),
    "last_error": (c_char_p,),
    "dtype_name": (c_char_p, c_int32),
    "options_create": (_STATUS, _PTR),
    "options_release": (None, _PTR),
    "options_set": (_STATUS, _PTR, c_char_p, c_char_p),
    "options_set_log": (_STATUS, _PTR, LogFunction, _PTR),
    "options_set_external_data": (_STATUS, _PTR, ExternalFunction, _PTR),
    "options_set_initializer": (_STATUS, _PTR, c_char_p, _PTR),
    "options_set_device": (_STATUS, _PTR, _PTR),
    "device_list_create": (_STATUS, _PTR),
    "device_list_release": (None, _PTR),
    "device_list_count": (c_size_t, _PTR),
    "device_list_get": (POINTER(CDeviceInfo), _PTR, c_size_t),
    "device_open": (_STATUS, _PTR, _PTR),
    "device_release": (None, _PTR),
    "device_get_info": (POINTER(CDeviceInfo), _PTR),
    "tensor_wrap": (_STATUS, c_int32, _PTR, c_size_t, _PTR, c_size_t, _PTR, _PTR, _PTR),
    "tensor_create_strings": (_STATUS, _PTR, c_size_t, _PTR, _PTR, c_size_t, _PTR),
    "sequence_create": (_STATUS, _PTR, c_size_t, _PTR),
    "none_create": (_STATUS, _PTR),
    "value_release": (None, _PTR),
    "value_kind": (c_int32, _PTR),
    "tensor_dtype": (c_int32, _PTR),
    "tensor_rank": (c_size_t, _PTR),
    "tensor_shape": (POINTER(c_int64), _PTR),
    "tensor_on_device": (c_int32, _PTR),
    "tensor_data": (_PTR, _PTR),
    "tensor_string": (_PTR, _PTR, c_size_t, _PTR),
    "sequence_length": (c_size_t, _PTR),
    "sequence_get": (_STATUS, _PTR, c_size_t, _PTR),
    "model_load_file": (_STATUS, c_char_p, _PTR, _PTR),
    "model_load_memory": (_STATUS, c_char_p, c_size_t, _PTR, _PTR, _PTR, _PTR),
    "model_release": (None, _PTR),
    "model_input_count": (c_size_t, _PTR),
    "model_output_count": (c_size_t, _PTR),
    "model_input": (POINTER(CValueInfo), _PTR, c_size_t),
    "model_output": (POINTER(CValueInfo), _PTR, c_size_t),
    "model_infer_output": (_STATUS, _PTR, c_size_t, _PTR),
    "model_output_keys": (_STATUS, _PTR, c_size_t, _PTR),
    "model_overridable_count": (c_size_t, _PTR),
    "model_overridable": (POINTER(CValueInfo), _PTR, c_size_t),
    "model_metadata": (POINTER(CMetadata), _PTR),
    "model_property": (POINTER(CProperty), _PTR, c_size_t),
    "state_create": (_STATUS, _PTR, _PTR, _PTR, c_size_t, _PTR),
    "state_copy": (_STATUS, _PTR, _PTR),
    "state_release": (None, _PTR),
    "state_pair_count": (c_size_t, _PTR),
    "state_get_pair": (POINTER(CStatePair), _PTR, c_size_t),
    "state_get_value": (_STATUS, _PTR, c_size_t, _PTR),
    "state_length": (c_int64, _PTR),
    "state_reset": (_STATUS, _PTR),
    "state_truncate": (_STATUS, _PTR, c_int64),
    "context_create": (_STATUS, _PTR, _PTR),
    "context_release": (None, _PTR),
    "context_run": (_STATUS, _PTR, _PTR, c_size_t, _PTR, c_size_t, POINTER(CRunOptions)),
    "context_prepare": (_STATUS, _PTR, POINTER(CPrepareOptions), _PTR),
    "context_cancel": (None, _PTR),
    "context_report": (POINTER(CRunReport), _PTR),
    "context_to_device": (_STATUS, _PTR, _PTR, _PTR),
    "context_to_host": (_STATUS, _PTR, _PTR, _PTR),
}


def find_library() -> Path:
    if chosen := os.environ.get("ONNXCL_LIBRARY"):
        return Path(chosen)
    package = Path(__file__).resolve().parent
    folders = [package]
    if package.parent.match("runtime/bindings/python"):
        checkout = package.parents[3]
        build = os.environ.get("ONNXCL_BUILD")
        folders = [
            checkout / name for name in ([build] if build else ["build/release", "build/dev"])
        ]
    for folder in folders:
        if (folder / "libonnxcl.so").exists():
            return folder / "libonnxcl.so"
    tried = ", ".join(map(str, folders))
    raise ImportError(f"libonnxcl.so is not in {tried}; build it, or set ONNXCL_LIBRARY")


def _raise_on_failure(status: Any, *_: Any) -> Any:
    if status != 0:
        raise BY_STATUS.get(status, Error)(text(library().onnxcl_last_error()))
    return status


@functools.cache
def library() -> ctypes.CDLL:
    try:
        loaded = ctypes.CDLL(str(find_library()))
    except OSError as error:
        raise ImportError(f"cannot load libonnxcl.so: {error}") from error
    for name, (result, *parameters) in _PROTOTYPES.items():
        function = getattr(loaded, f"onnxcl_{name}")
        function.argtypes = parameters
        function.restype = c_int32 if result is _STATUS else result
        if result is _STATUS:
            function.errcheck = _raise_on_failure
    return loaded


def text(raw: bytes) -> str:
    return raw.decode(errors="replace")


@functools.cache
def _release_function(kind: str) -> Any:
    return getattr(library(), f"onnxcl_{kind}_release")


class Handle:
    """Owns one object of the C API, and passes to ctypes as its pointer."""

    # A decoder makes dozens for each token, which rules out weakref.finalize.
    __slots__ = ("_release", "borrowed", "pointer")

    def __init__(self, kind: str, pointer: int | None, borrowed: object = None) -> None:
        self._release = _release_function(kind)
        self.pointer = pointer
        # Python objects whose memory the C object reads.
        self.borrowed = borrowed

    @property
    def _as_parameter_(self) -> c_void_p:
        return c_void_p(self.pointer)

    def __del__(self, is_finalizing: Any = sys.is_finalizing) -> None:
        # At exit a daemon thread may still be using it.
        if not is_finalizing():
            self._release(self.pointer)

    @classmethod
    def create(cls, kind: str, function: Any, *arguments: Any) -> "Handle":
        """Calls a function whose last parameter receives the new object."""
        result = c_void_p()
        function(*arguments, ctypes.byref(result))
        return cls(kind, result.value)


def pointers(handles: Sequence[Handle | None]) -> "ctypes.Array[c_void_p]":
    return (c_void_p * len(handles))(*[handle.pointer if handle else None for handle in handles])
