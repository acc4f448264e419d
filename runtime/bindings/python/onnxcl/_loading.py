"""Loading a model through the C API, and reading what it says about itself."""

import ctypes
import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from ._arrays import Array, read_array, wrap_array
from ._devices import make_options
from ._errors import InvalidModel, NoSuchFile
from ._library import CValueInfo, ExternalFunction, Handle, library, text

PathLike = str | os.PathLike[str]


@dataclass(frozen=True)
class NodeArg:
    """An input or output of a model."""

    name: str
    type: str
    """As in onnxruntime: "tensor(float)", "seq(tensor(int64))", ..."""
    shape: list[int | str | None]


@dataclass(frozen=True)
class ModelMetadata:
    producer_name: str
    domain: str
    description: str
    graph_name: str
    graph_description: str
    version: int
    custom_metadata_map: dict[str, str]


@dataclass(frozen=True)
class ModelSource:
    """A model, and weights for it. All of this memory is read in place."""

    path_or_bytes: str | bytes
    initializers: Mapping[str, Array] = field(default_factory=dict)
    external_files: Mapping[str, Array] = field(default_factory=dict)


def _no_release() -> ctypes.c_void_p:
    """Makes the library read in place. No Python runs in it, so it is safe while Python exits."""
    return ctypes.cast(library().onnxcl_options_release, ctypes.c_void_p)


def _serve_files(files: Mapping[str, Array]) -> Any:
    by_path = {os.path.normpath(name): contents for name, contents in files.items()}

    def read(_: object, location: bytes, result: Any) -> int:
        contents = by_path.get(os.path.normpath(os.fsdecode(location)))
        if contents is None:
            return 1
        result.contents.data = contents.ctypes.data
        result.contents.size = contents.nbytes
        result.contents.release = _no_release()
        return 0

    return ExternalFunction(read)


def load_model(source: ModelSource, settings: Mapping[str, object], device: Handle) -> Handle:
    api = library()
    options = make_options(settings)
    api.onnxcl_options_set_device(options, device)
    initializers = {name: wrap_array(array) for name, array in source.initializers.items()}
    for name, tensor in initializers.items():
        api.onnxcl_options_set_initializer(options, name.encode(), tensor)
    if source.external_files:
        options.borrowed = _serve_files(source.external_files)
        api.onnxcl_options_set_external_data(options, options.borrowed, None)

    given = source.path_or_bytes
    if isinstance(given, bytes):
        in_place = (given, len(given), _no_release(), None)
        model = Handle.create("model", api.onnxcl_model_load_memory, *in_place, options)
    else:
        try:
            model = Handle.create("model", api.onnxcl_model_load_file, os.fsencode(given), options)
        except InvalidModel as error:
            if os.path.exists(given):
                raise
            raise NoSuchFile(*error.args) from None
    model.borrowed = (source, initializers)
    return model


def type_name(number: int) -> str:
    element = text(library().onnxcl_dtype_name(number))
    return "tensor({})".format({"float32": "float", "float64": "double"}.get(element, element))


def describe(info: CValueInfo) -> NodeArg:
    kind = type_name(info.dtype)
    if info.is_sequence:
        kind = f"seq({kind})"
    if info.is_optional:
        kind = f"optional({kind})"
    shape = [
        info.shape[axis] if info.shape[axis] >= 0 else text(info.dim_names[axis]) or None
        for axis in range(0 if info.is_sequence else info.rank)
    ]
    return NodeArg(text(info.name), kind, shape)


def map_keys(model: Handle, index: int) -> list[int] | list[str]:
    """The keys of an output that is a sequence of maps. Other outputs have none."""
    api = library()
    keys = Handle.create("value", api.onnxcl_model_output_keys, model, index)
    return list(read_array(keys).tolist()) if api.onnxcl_value_kind(keys) else []


def describe_output(model: Handle, index: int) -> NodeArg:
    if keys := map_keys(model, index):
        name = text(library().onnxcl_model_output(model, index).contents.name)
        key_type = "string" if isinstance(keys[0], str) else "int64"
        return NodeArg(name, f"seq(map({key_type},tensor(float)))", [])
    info = ctypes.POINTER(CValueInfo)()
    library().onnxcl_model_infer_output(model, index, ctypes.byref(info))
    return describe(info.contents)


def describe_overridable(model: Handle) -> list[NodeArg]:
    api = library()
    indices = range(api.onnxcl_model_overridable_count(model))
    return [describe(api.onnxcl_model_overridable(model, i).contents) for i in indices]


def read_metadata(model: Handle) -> ModelMetadata:
    api = library()
    metadata = api.onnxcl_model_metadata(model).contents
    entries = (api.onnxcl_model_property(model, i).contents for i in range(metadata.property_count))
    return ModelMetadata(
        producer_name=text(metadata.producer_name),
        domain=text(metadata.domain),
        description=text(metadata.description),
        graph_name=text(metadata.graph_name),
        graph_description=text(metadata.graph_description),
        version=metadata.version,
        custom_metadata_map={
            text(entry.key): text(ctypes.string_at(entry.value, entry.value_length))
            for entry in entries
        },
    )
