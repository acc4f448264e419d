"""The sample of docs/camera.md, and the conversion of frames against OpenCV's."""

import ctypes
import itertools
from ctypes import c_float, c_int32, c_int64, c_size_t, c_void_p

import camera_scene
import cv2
import numpy as np
import pytest
from embedding_support import BINDINGS, run, samples

FORMATS = ["rgba", "nv12", "nv21", "i420", "yuv_420_888"]
STRETCH, CROP, LETTERBOX = range(3)
ONNX_TYPES = {"float32": 1, "uint8": 2, "int8": 3, "float16": 10}
WIDTH, HEIGHT = 96, 64
PADDING = 114


def integers(names):
    return [(name, c_int32) for name in names.split()]


class Plane(ctypes.Structure):
    _fields_ = (
        *[("data", c_void_p), ("size", c_size_t), ("tensor", c_void_p), ("offset", c_int64)],
        *integers("row_stride pixel_stride"),
    )


class Frame(ctypes.Structure):
    _fields_ = (
        ("struct_size", c_size_t),
        *integers("format color_space width height"),
        *[("planes", Plane * 3), ("hardware_buffer", c_void_p)],
        *integers("rotation mirror"),
    )


class Conversion(ctypes.Structure):
    _fields_ = (
        ("struct_size", c_size_t),
        *integers("width height dtype channels_last colors"),
        ("region", c_int32 * 4),
        *integers("fit antialias"),
        *[("mean", c_float * 3), ("std", c_float * 3), ("padding", c_float)],
    )


@pytest.fixture(scope="module", params=["", "reference"])
def convert(request, build_dir):
    """Takes the fields of both structs, and gives levels of [height, width, channels]."""
    api = ctypes.CDLL(str(build_dir / "libonnxcl.so"))
    api.onnxcl_last_error.restype = ctypes.c_char_p

    def call(name, *arguments):
        assert getattr(api, f"onnxcl_{name}")(*arguments) == 0, api.onnxcl_last_error()

    def create(name, *arguments):
        handle = c_void_p()
        call(name, *arguments, ctypes.byref(handle))
        return handle

    options = create("options_create")
    call("options_set", options, b"device", request.param.encode())
    device = create("device_open", options)
    queue = create("queue_create", device, None)

    def convert_frame(frame, width, height, dtype="float32", channels=3, **fields):
        conversion = Conversion(ctypes.sizeof(Conversion), width, height, ONNX_TYPES[dtype])
        for name, value in fields.items():
            setattr(conversion, name, value)
        tensor = create("queue_convert", queue, ctypes.byref(frame), ctypes.byref(conversion))
        result = np.empty(height * width * channels, dtype)
        call("queue_read", queue, tensor, c_void_p(result.ctypes.data), c_size_t(result.nbytes))
        call("queue_wait", queue)
        api.onnxcl_value_release(tensor)
        if conversion.channels_last:
            return result.reshape(height, width, channels).astype(float)
        return result.reshape(channels, height, width).transpose(1, 2, 0).astype(float)

    yield convert_frame
    api.onnxcl_queue_release(queue)
    api.onnxcl_device_release(device)
    api.onnxcl_options_release(options)


def noise_frame(name, **fields):
    """Random bytes in padded rows, and OpenCV's RGB of them."""
    random = np.random.default_rng(0)

    def padded(rows, columns):
        return random.integers(0, 256, (rows, columns + 10), np.uint8)[:, :columns]

    if name == "rgba":
        planes = [padded(HEIGHT, 4 * WIDTH)]
        rgb = planes[0].reshape(HEIGHT, WIDTH, 4)[..., :3]
    elif name == "i420":
        planes = [padded(HEIGHT, WIDTH), *(padded(HEIGHT // 2, WIDTH // 2) for _ in "uv")]
        dense = np.concatenate([plane.ravel() for plane in planes]).reshape(-1, WIDTH)
        rgb = cv2.cvtColor(dense, cv2.COLOR_YUV2RGB_I420)
    else:
        planes = [whole := padded(HEIGHT * 3 // 2, WIDTH)]
        rgb = cv2.cvtColor(whole, getattr(cv2, f"COLOR_YUV2RGB_NV{12 if name == 'nv12' else 21}"))
        if name == "yuv_420_888":
            planes = [whole[:HEIGHT], whole[HEIGHT:, 1::2], whole[HEIGHT:, ::2]]
    frame = Frame(ctypes.sizeof(Frame), min(FORMATS.index(name), 3), 0, WIDTH, HEIGHT, **fields)
    for i, plane in enumerate(planes):
        size = int(np.dot(np.array(plane.shape) - 1, plane.strides)) + 1
        pixel_stride = plane.strides[1] if len(planes) == 3 else 0
        frame.planes[i] = Plane(plane.ctypes.data, size, None, 0, plane.strides[0], pixel_stride)
    frame.memory = planes
    return frame, np.ascontiguousarray(rgb)


def fitted(image, width, height, fit):
    """Every size here divides evenly."""
    rows, columns = image.shape[:2]
    if fit == CROP:
        scale = min(columns / width, rows / height)
        top, left = round((rows - height * scale) / 2), round((columns - width * scale) / 2)
        image = image[top : rows - top, left : columns - left]
    top = left = 0
    if fit == LETTERBOX:
        scale = min(width / columns, height / rows)
        top, left = round((height - rows * scale) / 2), round((width - columns * scale) / 2)
    resized = cv2.resize(image, (width - 2 * left, height - 2 * top))
    return np.pad(resized, [(top, top), (left, left), (0, 0)], constant_values=PADDING)


@pytest.mark.parametrize("name", FORMATS)
def test_conversion_is_within_two_levels_of_opencvs(convert, name):
    ways = itertools.product([0, 90, 180, 270], [0, 1], [STRETCH, CROP, LETTERBOX], [42, 120])
    for rotation, mirror, fit, side in ways:
        frame, rgb = noise_frame(name, rotation=rotation, mirror=mirror)
        upright = cv2.rotate(rgb, rotation // 90 - 1) if rotation else rgb
        expected = fitted(cv2.flip(upright, 1) if mirror else upright, side, side, fit)
        result = convert(frame, side, side, fit=fit, padding=PADDING)
        assert np.abs(result - expected).max() <= 2, (rotation, mirror, fit, side)


@pytest.mark.parametrize("dtype", ONNX_TYPES)
def test_region_order_and_normalisation(convert, dtype):
    frame, rgb = noise_frame("nv21", rotation=90)
    part = cv2.rotate(rgb, cv2.ROTATE_90_CLOCKWISE)[7:58, 3:36, ::-1]
    mean, std = ((0, -1, 0), (1, 2, 4)) if dtype == "uint8" else ((128, 120, 110), (1, 2, 4))
    fields = dict(region=(3, 7, 33, 51), colors=1, channels_last=1, mean=mean, std=std)
    expected = (cv2.resize(part, (20, 31)) - np.array(mean, float)) / std
    assert np.abs(convert(frame, 20, 31, dtype, **fields) - expected).max() <= 2


def test_antialiased_grey_is_the_mean_of_an_area(convert):
    frame, rgb = noise_frame("rgba")
    grey = cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY)
    expected = cv2.resize(grey, (WIDTH // 8, HEIGHT // 4), interpolation=cv2.INTER_AREA)
    result = convert(frame, WIDTH // 8, HEIGHT // 4, channels=1, colors=2, antialias=1)
    assert np.abs(result[..., 0] - expected).max() <= 2


def test_full_range_is_jpegs(convert):
    frame, _ = noise_frame("i420")
    frame.color_space = 1
    y, u, v = frame.memory
    planes = [y, *(plane.repeat(2, 0).repeat(2, 1) for plane in (v, u))]
    expected = cv2.cvtColor(np.stack(planes, -1), cv2.COLOR_YCrCb2RGB)
    assert np.abs(convert(frame, WIDTH, HEIGHT) - expected).max() <= 2


@pytest.fixture(scope="module")
def sample(build_dir, tmp_path_factory):
    folder = tmp_path_factory.mktemp("camera")
    (folder / "camera.cc").write_text(samples("camera.md", "cpp")[0])
    flags = ["-std=c++17", "-Wall", "-Wextra", "-Werror", f"-I{BINDINGS}/c/include"]
    flags += [f"-L{build_dir}", "-lonnxcl", f"-Wl,-rpath,{build_dir}"]
    run("c++", "camera.cc", *flags, cwd=folder)
    return folder / "a.out"


def test_sample_chains_two_models(sample, tmp_path):
    detector, second, frames = camera_scene.save_scene(tmp_path)
    camera_scene.check_output(run(sample, detector, second, frames), detector, second)


@pytest.mark.full
def test_sample_with_a_trained_detector(sample, shared, tmp_path):
    frames = camera_scene.save_scene(tmp_path)[-1]
    second = camera_scene.save_second(tmp_path / "faces.onnx", 4420)
    output = run(sample, shared / "models/ultraface-rfb320/model.onnx", second, frames)
    assert np.isfinite(camera_scene.check_steady(output)).all()
