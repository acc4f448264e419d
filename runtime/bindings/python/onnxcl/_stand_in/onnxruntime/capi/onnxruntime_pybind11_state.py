"""Everything public, and onnxruntime's names for the exceptions that onnxcl raises."""

import onnxcl
from onnxcl import *  # noqa: F403

Session = onnxcl.InferenceSession
SessionIOBinding = onnxcl.IOBinding

# onnxruntime raises either for nearly any failure.
Fail = RuntimeException = onnxcl.Error
InvalidGraph = InvalidProtobuf = NoModel = onnxcl.InvalidModel
NotImplemented = onnxcl.Unsupported
EPFail = EngineError = DeviceReset = onnxcl.DeviceError


class _NeverRaised(onnxcl.Error):
    pass


ModelLoaded = ModelLoadCanceled = ModelRequiresCompilation = NotFound = _NeverRaised
