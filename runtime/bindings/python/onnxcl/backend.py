"""ONNX's standard Backend interface. It needs the onnx package."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper
from onnx.backend.base import Backend, BackendRep, namedtupledict

from ._devices import list_devices
from ._errors import InvalidArgument, InvalidModel, NoDevice, Unsupported
from ._onnxruntime.session import InferenceSession


class OnnxclRep(BackendRep):
    def __init__(self, session: InferenceSession) -> None:
        self.session = session
        self._input_names = [value.name for value in session.get_inputs()]
        self._outputs = namedtupledict("Outputs", [value.name for value in session.get_outputs()])

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Any, ...]:
        """`inputs` is a mapping by name, a list in the graph's order, or one array."""
        if not isinstance(inputs, Mapping):
            values = inputs if isinstance(inputs, list | tuple) else [inputs]
            if len(values) > len(self._input_names):
                raise InvalidArgument(f"got {len(values)} inputs for {self._input_names}")
            inputs = dict(zip(self._input_names, values, strict=False))
        return self._outputs(*self.session.run(None, inputs))


def _declare(name: str, dtype: Any, shape: Sequence[int] | None) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(
        name, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), shape
    )


class OnnxclBackend(Backend):
    """ONNX names only two devices: "CPU" is the default OpenCL device, and "CUDA" any GPU."""

    @classmethod
    def supports_device(cls, device: str) -> bool:
        try:
            types = {info.type for info in list_devices()}
        except NoDevice:
            return False
        return device == "CPU" or (device == "CUDA" and "gpu" in types)

    @classmethod
    def is_compatible(cls, model: onnx.ModelProto, device: str = "CPU", **kwargs: Any) -> bool:
        try:
            cls.prepare(model, device, **kwargs)
        except (Unsupported, InvalidModel):
            return False
        return True

    @classmethod
    def prepare(cls, model: onnx.ModelProto, device: str = "CPU", **kwargs: Any) -> OnnxclRep:
        """Keywords go to InferenceSession. Any other `device` is one of onnxcl's selectors."""
        selector = {"CPU": None, "CUDA": "gpu"}.get(device, device)
        # ONNX's test runner passes each test's tolerances along.
        options = {key: value for key, value in kwargs.items() if key not in ("rtol", "atol")}
        source = model.SerializeToString() if isinstance(model, onnx.ModelProto) else model
        return OnnxclRep(InferenceSession(source, device=selector, **options))

    @classmethod
    def run_node(
        cls,
        node: onnx.NodeProto,
        inputs: Any,
        device: str = "CPU",
        outputs_info: Sequence[tuple[np.dtype[Any], tuple[int, ...]]] | None = None,
        **kwargs: Any,
    ) -> tuple[Any, ...]:
        if not isinstance(inputs, Mapping):
            inputs = dict(zip(filter(None, node.input), inputs, strict=True))
        arrays = {name: np.asarray(value) for name, value in inputs.items()}
        names = [name for name in node.output if name]
        outputs = [onnx.ValueInfoProto(name=name) for name in names]
        if outputs_info is not None:
            outputs = [_declare(n, *info) for n, info in zip(names, outputs_info, strict=True)]
        declared = [_declare(name, array.dtype, array.shape) for name, array in arrays.items()]
        opsets = {node.domain: 1, "": kwargs.pop("opset_version", onnx.defs.onnx_opset_version())}
        model = helper.make_model(
            helper.make_graph([node], "node", declared, outputs),
            opset_imports=[helper.make_opsetid(*opset) for opset in opsets.items()],
        )
        return cls.prepare(onnx.shape_inference.infer_shapes(model), device, **kwargs).run(arrays)


is_compatible = OnnxclBackend.is_compatible
prepare = OnnxclBackend.prepare
run = run_model = OnnxclBackend.run_model
run_node = OnnxclBackend.run_node
supports_device = OnnxclBackend.supports_device
