"""A detector, a model that looks at its best box, and NV21 frames for the two."""

import re

import cv2
import numpy as np
import onnxruntime
from text_models import save_model

WIDTH, HEIGHT, STRIDE = 640, 480, 704
CELL = 40
# The letterbox of an upright frame in the detector's 320 x 240.
BAR, SHOWN_WIDTH = 70, 180
# The row and column of the cell that a red square fills in each frame.
RED_CELLS = [(1, 2), (4, 5), (0, 3), (3, 4), (5, 2)]


def save_detector(path):
    """With UltraFace's inputs and outputs. Each cell is a box, and the reddest scores highest."""
    rows, columns = np.divmod(np.arange(48), 8)
    cells = np.stack([columns / 8, rows / 6, (columns + 1) / 8, (rows + 1) / 6], 1)
    weights = np.zeros((6, 3, 1, 1), np.float32)
    weights[1, :, 0, 0] = [2, -1, -1]
    weights[2:] = 1e-4
    graph = """(float[1,3,240,320] input) => (float[1,48,2] scores, float[1,48,4] boxes) {
        pooled = AveragePool<kernel_shape=[40,40], strides=[40,40]>(input)
        head = Conv(pooled, weights)
        last = Transpose<perm=[0,2,3,1]>(head)
        flat = Reshape(last, shape)
        logits, offsets = Split<axis=2>(flat, parts)
        scores = Softmax(logits)
        boxes = Add(offsets, cells) }"""
    constants = dict(shape=[1, 48, 6], parts=[2, 4], cells=cells.astype(np.float32))
    return save_model(path, graph, weights=weights, **constants)


def save_second(path, boxes):
    """Gives the best box in pixels, and its mean colour."""
    graph = f"""(float[1,3,240,320] image, float[1,{boxes},2] scores, float[1,{boxes},4] boxes)
            => (float[1,7] result) {{
        found = Gather<axis=2>(scores, one)
        best = ArgMax<axis=1, keepdims=0>(found)
        all = Squeeze(boxes, zero)
        box = Gather(all, best)
        corners = Mul(box, size)
        crop = RoiAlign<output_height=2, output_width=2, sampling_ratio=2>(image, corners, zero)
        color = ReduceMean<keepdims=0>(crop, axes)
        result = Concat<axis=1>(corners, color) }}"""
    size = np.array([320, 240, 320, 240], np.float32)
    return save_model(path, graph, one=1, zero=[0], axes=[2, 3], size=size)


def make_frame(row, column):
    """Dense NV21, as a sensor on its side stores it."""
    upright = np.random.default_rng(row).integers(90, 130, (WIDTH, HEIGHT, 3), np.uint8)
    corners = np.array([[column * CELL - BAR, row * CELL]]) + np.array([[0], [CELL]])
    (left, top), (right, bottom) = corners * HEIGHT // SHOWN_WIDTH
    upright[top:bottom, left:right] = [220, 40 + 10 * row, 30]
    stored = cv2.rotate(upright, cv2.ROTATE_90_COUNTERCLOCKWISE)
    planar = cv2.cvtColor(stored, cv2.COLOR_RGB2YUV_I420)
    u, v = planar[HEIGHT:].reshape(2, HEIGHT // 2, WIDTH // 2)
    return np.concatenate([planar[:HEIGHT], np.stack([v, u], -1).reshape(-1, WIDTH)])


def save_scene(folder):
    """The paths of the two models and of the frames."""
    frames = np.stack([make_frame(*cell) for cell in RED_CELLS])
    np.pad(frames, [(0, 0), (0, 0), (0, STRIDE - WIDTH)]).tofile(folder / "frames.nv21")
    detector = save_detector(folder / "detector.onnx")
    return [detector, save_second(folder / "second.onnx", 48), folder / "frames.nv21"]


def expected_results(detector, second):
    """Through OpenCV and onnxruntime."""
    sessions = [onnxruntime.InferenceSession(path) for path in (detector, second)]
    for cell in RED_CELLS:
        stored = cv2.cvtColor(make_frame(*cell), cv2.COLOR_YUV2RGB_NV21)
        shown = cv2.resize(cv2.rotate(stored, cv2.ROTATE_90_CLOCKWISE), (SHOWN_WIDTH, 240))
        levels = np.pad(shown, [(0, 0), (BAR, BAR), (0, 0)]).astype(np.float32)
        image = (levels.transpose(2, 0, 1)[None] - 127) / 128
        scores, boxes = sessions[0].run(None, {"input": image})
        yield sessions[1].run(None, {"image": image, "scores": scores, "boxes": boxes})[0][0]


def check_steady(output):
    """Gives each frame's result, from the lines that the samples print."""
    pattern = r"^waits (\d+) allocations (\d+) copied_bytes (\d+) result (.*)"
    lines = re.findall(pattern, output, re.MULTILINE)
    assert len(lines) == len(RED_CELLS), output
    # The 4 bytes say whether an index was out of range.
    assert {line[:3] for line in lines[1:]} == {("1", "0", "4")}, output
    return np.array([line[3].split() for line in lines], np.float32)


def check_output(output, detector, second):
    results = check_steady(output)
    np.testing.assert_allclose(results, list(expected_results(detector, second)), atol=2 / 128)
    np.testing.assert_allclose(results[:, 1::-1], np.array(RED_CELLS) * CELL, atol=0.5)
