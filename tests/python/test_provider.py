"""onnxcl as a plugin of stock onnxruntime."""

import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

ort = pytest.importorskip("onnxruntime", minversion="1.32")

OURS, CPU = "OpenCLExecutionProvider", "CPUExecutionProvider"
W = np.random.default_rng(0).normal(size=(32, 32)).astype(np.float32)
X = np.random.default_rng(1).normal(size=(2, 32)).astype(np.float32)
QUICK_MODELS = ["mnist", "silero-vad"]
OTHER_MODELS = """antispoof-int8 brainchop-3d gtcrn mediapipe-selfie mnist-int8 ppocr-rec
    squeezenet-fp16 ultraface-rfb320 vittrack yunet""".split()  # noqa: SIM905


@pytest.fixture(scope="module")
def library(onnxcl):
    try:
        return onnxcl.provider_library()
    except onnxcl.Unsupported as error:
        pytest.skip(str(error))


@pytest.fixture(scope="module", autouse=True)
def registered(library):
    # It stays: unregistering is not safe while a failed test's traceback holds a session.
    ort.register_execution_provider_library("onnxcl", library)


def parse(graph, **weights):
    header = '<ir_version: 10, opset_import: ["": 21, "com.microsoft": 1]> model '
    model = onnx.parser.parse_model(header + graph)
    model.graph.initializer.extend(numpy_helper.from_array(v, k) for k, v in weights.items())
    return model.SerializeToString()


def load(model, fallback=False, **provider_options):
    options = ort.SessionOptions()
    options.log_severity_level = 3
    options.add_session_config_entry("session.record_ep_graph_assignment_info", "1")
    options.add_session_config_entry("session.disable_cpu_ep_fallback", str(int(not fallback)))
    devices = [device for device in ort.get_ep_devices() if device.ep_name == OURS]
    options.add_provider_for_devices(devices, provider_options)
    return ort.InferenceSession(model, options, enable_fallback=0)


def placement(session):
    """The ops of each of our partitions, and those left to the CPU."""
    parts = {OURS: [], CPU: []}
    for part in session.get_provider_graph_assignment_info():
        parts[part.ep_name].append(sorted(node.op_type for node in part.get_nodes()))
    return sorted(parts[OURS]), sorted(op for ops in parts[CPU] for op in ops)


def assert_as_on_cpu(session, model, feed):
    wanted = ort.InferenceSession(model, providers=[CPU]).run(None, feed)
    for ours, theirs in zip(session.run(None, feed), wanted, strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-4, atol=1e-4)


DENSE = parse("(float[n,32] x) => (float[n,32] y) { p = MatMul(x, w) y = Relu(p) }", w=W)


def test_sizes_stay_dynamic_and_threads_share_a_session():
    session = load(DENSE)
    assert placement(session) == ([["MatMul", "Relu"]], [])
    inputs = [np.tile(X, (count, 1)) + count for count in (2, 0, 3, 4, 5, 6)]
    with ThreadPoolExecutor(3) as pool:
        outputs = pool.map(lambda x: session.run(None, {"x": x})[0], inputs)
    for x, y in zip(inputs, outputs, strict=True):
        np.testing.assert_allclose(y, np.maximum(x @ W, 0), rtol=1e-4, atol=1e-4)


def test_the_name_in_a_provider_list_is_enough():
    session = ort.InferenceSession(DENSE, providers=[(OURS, {"max_tensor_bytes": "8192"})])
    assert session.get_providers()[0] == OURS
    with pytest.raises(Exception, match="limit of 8192"):
        session.run(None, {"x": np.tile(X, (50, 1))})


def test_options_are_ours():
    exact = load(DENSE).run(None, {"x": X})[0]
    error = np.abs(load(DENSE, precision="fp16").run(None, {"x": X})[0] - exact).max()
    assert 1e-5 < error < 0.05
    kept = load(DENSE, precision="fp16", fp32_node="p;y").run(None, {"x": X})[0]
    np.testing.assert_allclose(kept, exact, atol=1e-5)
    for options in ({"precision": "fp7"}, {"typo": "1"}, {"device": "no such name"}):
        with pytest.raises(Exception, match=r"fp7|typo|no such name"):
            load(DENSE, **options)


def test_an_op_of_onnxruntime_splits_the_model():
    """The weights are dequantized where they are read, and not in the first partition."""
    model = parse(
        """(float[2,32] x) => (float[2,2] y) {
            a = Neg(x)
            beside = Abs(x)
            d = com.microsoft.CDist<metric="sqeuclidean">(a, beside)
            w = DequantizeLinear(q, scale)
            y = Mul(d, w)
        }""",
        q=np.array([[1, 2], [3, 4]], np.int8),
        scale=np.float32(0.5),
    )
    session = load(model, fallback=True)
    assert placement(session) == ([["Abs", "Neg"], ["DequantizeLinear", "Mul"]], ["CDist"])
    assert_as_on_cpu(session, model, {"x": X})


def test_a_node_that_is_refused_for_its_inputs_is_left_to_onnxruntime():
    model = parse(
        """(int32[2,2] a) => (int32[2,2] y) {
            b = Neg(a)
            y = Gemm<alpha=0.5>(b, b)
        }"""
    )
    with pytest.raises(Exception, match="Could not find an implementation for Gemm"):
        load(model, fallback=True)


def test_sequences_and_strings_do_not_cross_a_border():
    model = parse(
        """(float[2,32] x) => (seq(float[1,32]) rows, float[2,32] y, string[2,32] text) {
            a = Neg(x)
            rows = SplitToSequence(a)
            pair = SequenceConstruct(a, x)
            joined = ConcatFromSequence<axis=0, new_axis=1>(pair)
            y = ReduceSum<keepdims=0>(joined, zero)
            text = Cast<to=8>(y)
        }""",
        zero=np.array([0]),
    )
    session = load(model, fallback=True)
    assert placement(session)[1] == ["Cast", "SplitToSequence"]
    rows, y, text = session.run(None, {"x": X})
    np.testing.assert_array_equal(np.concatenate(rows), -X)
    assert not y.any() and set(text.flat) == {"0"}


@pytest.mark.parametrize("other", ["Neg(x)", 'com.microsoft.CDist<metric="sqeuclidean">(x, w)'])
def test_nested_graphs_read_outer_values_and_weights(other):
    model = parse(
        f"""(bool c, float[32,32] x) => (float[32,32] y) {{
            y = If(c) <then_branch = t () => (float[32,32] a) {{ a = Add(x, w) }},
                       else_branch = e () => (float[32,32] b) {{ b = {other} }}>
        }}""",
        w=W,
    )
    session = load(model, fallback=True)
    for condition in (True, False):
        assert_as_on_cpu(
            session, model, {"c": np.array(condition), "x": W / 9 + np.eye(32, dtype="f")}
        )
    if other == "Neg(x)":
        assert placement(session) == ([["If"]], [])
    else:
        assert ["Add"] in placement(session)[0]


def test_initializers_can_be_overridden():
    model = parse("(float[n,32] x, float[32,32] w) => (float[n,32] y) { y = MatMul(x, w) }", w=W)
    session = load(model)
    for feed in ({"x": X}, {"x": X, "w": -W}, {"x": X}):
        assert_as_on_cpu(session, model, feed)


MEASURE = """
import sys, numpy as np, onnxruntime as ort
ort.register_execution_provider_library("onnxcl", sys.argv[1])
def resident(model):
    session = ort.InferenceSession(model, providers=["OpenCLExecutionProvider"])
    assert session.run(None, {"at": np.array([3])})[0].min() == 3
    status = dict(line.split(":") for line in open("/proc/self/status"))
    return session, int(status["RssAnon"].split()[0]) * 1024
small, large = map(resident, sys.argv[2:])
print(large[1] - small[1])
"""


def test_weights_are_on_the_host_once(library, tmp_path):
    paths = []
    for rows in (8, 2**15):
        table = np.repeat(np.arange(rows, dtype=np.float32)[:, None], 1024, axis=1)
        paths.append(tmp_path / f"{rows}.onnx")
        graph = "(int64[1] at) => (float[1,1024] y) { y = Gather(table, at) }"
        paths[-1].write_bytes(parse(graph, table=table))
    command = [sys.executable, "-c", MEASURE, library, *paths]
    growth = int(subprocess.check_output(command, timeout=600))
    # A CPU device's copy counts too.
    assert growth < 2.5 * table.nbytes


def cpp_sample(root):
    return (root / "docs/onnxruntime.md").read_text().split("```cpp\n")[1].split("```")[0]


def run_cpp(root, folder, source, *arguments, stdin=b""):
    """Builds it against the library in onnxruntime's wheel."""
    (folder / "main.cc").write_text(source)
    (runtime,) = (Path(ort.__file__).parent / "capi").glob("libonnxruntime.so.*")
    (folder / "libonnxruntime.so.1").symlink_to(runtime)
    headers = root / ".cache/sources/onnxruntime"
    build = ["c++", "-std=c++17", f"-I{headers}", "main.cc", runtime, f"-Wl,-rpath,{folder}"]
    subprocess.run(build, cwd=folder, check=True)
    return subprocess.check_output([folder / "a.out", *arguments], input=stdin, timeout=600)


def test_the_cpp_sample(root, library, tmp_path):
    model = root / "models/demo/model.onnx"
    assert run_cpp(root, tmp_path, cpp_sample(root), library, model) == b"digit 1\n"


RUN_MNIST = """
  const int64_t shape[] = {1, 1, 28, 28};
  float pixels[784];
  std::cin.read(reinterpret_cast<char*>(pixels), sizeof(pixels));
  const auto host = Ort::MemoryInfo::CreateCpu(OrtDeviceAllocator, OrtMemTypeDefault);
  const auto input = Ort::Value::CreateTensor(host, pixels, 784, shape, 4);
  const char *input_name = "Input3", *output_name = "Plus214_Output_0";
  const auto outputs = session.Run({}, &input_name, &input, 1, &output_name, 1);
  std::cout.write(outputs[0].GetTensorData<char>(), 10 * sizeof(float));
}
"""


@pytest.mark.full
def test_a_shared_model_from_cpp(root, shared, library, tmp_path):
    folder = shared / "models/mnist"
    (image,), (wanted,) = (read_tensors(folder / "test_data_set_0", s) for s in ("input", "output"))
    source = cpp_sample(root).split("  const int64_t shape")[0] + RUN_MNIST
    scores = run_cpp(root, tmp_path, source, library, folder / "model.onnx", stdin=image.tobytes())
    np.testing.assert_allclose(np.frombuffer(scores, np.float32), wanted[0], rtol=1e-4)


def read_tensors(folder, stem):
    paths = sorted(folder.glob(f"{stem}_*.pb"), key=lambda path: int(path.stem.split("_")[1]))
    return [numpy_helper.to_array(onnx.load_tensor(path)) for path in paths]


@pytest.mark.parametrize(
    "name", [*QUICK_MODELS, *(pytest.param(name, marks=pytest.mark.full) for name in OTHER_MODELS)]
)
def test_shared_model_is_one_partition(shared, name):
    folder = shared / "models" / name
    session = load(folder / "model.onnx")
    ours, left = placement(session)
    assert (len(ours), left) == (1, [])
    tolerance = json.loads((folder / "tolerance.json").read_text())
    for data in sorted(folder.glob("test_data_set_*")):
        names = [value.name for value in session.get_inputs()]
        outputs = session.run(None, dict(zip(names, read_tensors(data, "input"), strict=True)))
        for got, wanted in zip(outputs, read_tensors(data, "output"), strict=True):
            assert (got.shape, got.dtype) == (wanted.shape, wanted.dtype)
            error = got.astype(np.float64) - wanted
            if "atol" in tolerance:
                assert np.abs(error).max() <= tolerance["atol"]
            else:
                bound = tolerance["rel_l2"] * np.linalg.norm(wanted.astype(np.float64))
                assert np.linalg.norm(error) <= bound


def test_the_reference_is_a_device():
    session = load(parse("(float[2] x) => (float[2] y) { y = Relu(x) }"), device="reference")
    assert placement(session) == ([["Relu"]], [])
    assert session.run(None, {"x": np.float32([-1, 2])})[0].tolist() == [0, 2]
