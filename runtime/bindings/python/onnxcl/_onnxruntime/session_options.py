"""SessionOptions. What changes results is honoured or refused; the rest is only remembered."""

import enum
from collections.abc import Mapping, Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np

from .._arrays import Array
from .._errors import Error, InvalidArgument, Unsupported
from .providers import PROVIDER, as_settings
from .values import OrtValue


class GraphOptimizationLevel(enum.IntEnum):
    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_LAYOUT = 3
    ORT_ENABLE_ALL = 99


class ExecutionMode(enum.IntEnum):
    ORT_SEQUENTIAL = 0
    ORT_PARALLEL = 1


class ExecutionOrder(enum.IntEnum):
    DEFAULT = 0
    PRIORITY_BASED = 1
    MEMORY_EFFICIENT = 2


_PROVIDER_PREFIX = f"ep.{PROVIDER.lower()}."
_EXTERNAL_FOLDER = "session.model_external_initializers_file_folder_path"
# With these values, onnxruntime would give other numbers or read or write other files.
_REFUSED_ENTRIES = {
    ("session.set_denormal_as_zero", "1"): "the device decides how denormals are treated",
    ("optimization.enable_gelu_approximation", "1"): "Gelu is computed as the model writes it",
    ("mlas.enable_gemm_fastmath_arm64_bfloat16", "1"): "choose a precision instead",
    ("session.load_model_format", "ORT"): "use the .onnx file",
    ("session.save_model_format", "ORT"): "only .onnx files are written",
    ("ep.context_enable", "1"): "compiled programs are kept in cache_dir instead",
}


class SessionOptions(SimpleNamespace):
    """onnxruntime's, with its defaults. Takes any attribute."""

    enable_cpu_mem_arena = True
    enable_mem_pattern = True
    enable_mem_reuse = True
    enable_profiling = False
    execution_mode = ExecutionMode.ORT_SEQUENTIAL
    execution_order = ExecutionOrder.DEFAULT
    graph_optimization_level = GraphOptimizationLevel.ORT_ENABLE_ALL
    inter_op_num_threads = 0
    intra_op_num_threads = 0
    log_severity_level = -1
    log_verbosity_level = 0
    logid = ""
    optimized_model_filepath = ""
    profile_file_prefix = "onnxruntime_profile_"
    use_deterministic_compute = False
    use_per_session_threads = True

    def __init__(self, **attributes: object) -> None:
        super().__init__(**attributes)
        self._entries: dict[str, str] = {}
        self._dims: dict[str, list[str]] = {"fix_dim": [], "fix_denotation": []}
        self._initializers: dict[str, Array] = {}
        self._external_files: dict[str, Array] = {}
        self._has_providers = False

    def add_session_config_entry(self, key: str, value: str) -> None:
        if reason := _REFUSED_ENTRIES.get((key, value)):
            raise Unsupported(f"the session setting {key}={value} is not supported: {reason}")
        self._entries[key] = value

    def get_session_config_entry(self, key: str) -> str:
        if key not in self._entries:
            raise Error(f"the session options have no entry {key!r}")
        return self._entries[key]

    def add_free_dimension_override_by_name(self, name: str, size: int) -> None:
        self._dims["fix_dim"].append(f"{name}={size}")

    def add_free_dimension_override_by_denotation(self, denotation: str, size: int) -> None:
        self._dims["fix_denotation"].append(f"{denotation}={size}")

    def add_initializer(self, name: str, value: OrtValue) -> None:
        self._initializers[name] = value.numpy()

    def add_external_initializers(self, names: Sequence[str], values: Sequence[OrtValue]) -> None:
        if len(names) != len(values):
            raise InvalidArgument(f"got {len(names)} names for {len(values)} values")
        # As in onnxruntime, the caller may reuse these once the session exists.
        for name, value in zip(names, values, strict=True):
            self._initializers[name] = value.numpy().copy()

    def add_external_initializers_from_files_in_memory(
        self, names: Sequence[str], buffers: Sequence[Any], lengths: Sequence[int]
    ) -> None:
        if not len(names) == len(buffers) == len(lengths):
            raise InvalidArgument("names, buffers and lengths must be equally many")
        for name, buffer, length in zip(names, buffers, lengths, strict=True):
            contents = np.frombuffer(buffer, np.uint8, length)
            self._external_files[name] = contents.copy() if contents.flags.writeable else contents

    def add_provider(self, name: str, options: Mapping[str, object]) -> None:
        self._has_providers = True
        for key, value in options.items():
            self._entries[f"ep.{name.lower()}.{key}"] = str(value)

    def has_providers(self) -> bool:
        return self._has_providers

    def register_custom_ops_library(self, path: str) -> None:
        raise Unsupported("custom ops need onnxruntime itself, with onnxcl as its provider")

    def _settings(self) -> dict[str, object]:
        own = {
            key.removeprefix(_PROVIDER_PREFIX): value
            for key, value in self._entries.items()
            if key.startswith(_PROVIDER_PREFIX)
        }
        folder = self._entries.get(_EXTERNAL_FOLDER)
        return {**self._dims, "external_data_dir": folder, **as_settings(own)}
