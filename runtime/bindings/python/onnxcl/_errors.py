"""One exception for each status of the C API."""


class Error(RuntimeError):
    """The base of every failure that onnxcl reports."""


class InvalidArgument(Error, ValueError):
    """A bad option, or an input that the model does not accept."""


class InvalidModel(Error):
    """The model is missing, damaged or inconsistent."""


class NoSuchFile(InvalidModel):
    """The model's file does not exist."""


class Unsupported(Error):
    """The model uses an operator, attribute or type that onnxcl lacks."""


class LimitExceeded(Error):
    """The model is past a limit, or host memory ran out."""


class DeviceError(Error):
    """The device or its driver failed."""


class NoDevice(DeviceError):
    """There is no OpenCL device, or none of the kind asked for."""


class Cancelled(Error):
    """InferenceSession.cancel or RunOptions.terminate ended the run."""


BY_STATUS: dict[int, type[Error]] = {
    1: InvalidArgument,
    2: InvalidModel,
    3: Unsupported,
    4: LimitExceeded,
    5: NoDevice,
    6: DeviceError,
    7: Cancelled,
}
