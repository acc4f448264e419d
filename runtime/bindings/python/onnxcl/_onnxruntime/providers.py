"""Provider lists, and the two ways into programs that were written for onnxruntime."""

import importlib
import sys
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path

from .._errors import InvalidArgument, Unsupported
from .._library import find_library

PROVIDER = "OpenCLExecutionProvider"
_CPU_PROVIDER = "CPUExecutionProvider"

# Holds a package named onnxruntime, with the metadata that programs look its version up in.
_STAND_IN = str(Path(__file__).resolve().parent.parent / "_stand_in")


def is_standing_in() -> bool:
    return str(getattr(sys.modules.get("onnxruntime"), "__file__", "")).startswith(_STAND_IN)


def install_as_onnxruntime() -> None:
    """Makes `import onnxruntime` give onnxcl, here and in multiprocessing's children."""
    if is_standing_in():
        return
    loaded = [name for name in sys.modules if name.partition(".")[0] == "onnxruntime"]
    if loaded:
        warnings.warn("whatever has already imported onnxruntime keeps using it", stacklevel=2)
    for name in loaded:
        del sys.modules[name]
    sys.path.insert(0, _STAND_IN)
    importlib.import_module("onnxruntime")
    # Scripts find their own folder in the first entry.
    sys.path.insert(1, sys.path.pop(0))


def provider_library() -> str:
    """The path for onnxruntime's `register_execution_provider_library`."""
    path = find_library().resolve().with_name("libonnxcl_provider.so")
    if not path.exists():
        raise Unsupported(
            f"{path} was not built, as onnxruntime's headers could not be fetched from conda-forge"
        )
    return str(path)


def get_available_providers() -> list[str]:
    """Programs for onnxruntime insist on its CPU provider. Asking for it gives OpenCL too."""
    return [PROVIDER, _CPU_PROVIDER] if is_standing_in() else [PROVIDER]


def get_all_providers() -> list[str]:
    return [PROVIDER, _CPU_PROVIDER]


def own_options(providers: object, provider_options: object) -> dict[str, str]:
    """Those given for our provider. As in onnxruntime, an absent provider's have no effect."""
    if isinstance(providers, str) or not isinstance(providers, Sequence):
        return {}
    listed = provider_options if isinstance(provider_options, Sequence) else []
    for index, entry in enumerate(providers):
        beside = listed[index] if index < len(listed) else None
        name, options = entry if isinstance(entry, tuple | list) else (entry, beside)
        if name != PROVIDER:
            continue
        if not isinstance(options, Mapping | None):
            raise InvalidArgument(f"the options of {PROVIDER} must be a dict")
        return {str(key): str(value) for key, value in (options or {}).items()}
    return {}


def as_settings(options: Mapping[str, str]) -> dict[str, object]:
    """From the provider's spelling, in which semicolons separate the values of a repeated key."""
    repeated = ("fp32_node", "force_variant", "disable_pass")
    return {
        "device" if key == "device_id" else key: value.split(";") if key in repeated else value
        for key, value in options.items()
    }
