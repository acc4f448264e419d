"""The same calls on onnxruntime and on onnxcl give the same answers."""

import json
import queue
import subprocess
import sys

import numpy as np
import onnx
import onnxruntime
import pytest
from text_models import save_model

W = np.array([1, 2, 3, 4], np.float32)
X = np.arange(8, dtype=np.float32).reshape(2, 4)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    graph = "(float[batch,4] x, float[4] w) => (float[batch,4] y) { y = Mul(x, w) }"
    path = save_model(tmp_path_factory.mktemp("ort") / "model.onnx", graph, w=W)
    proto = onnx.load(path)
    proto.producer_name, proto.domain, proto.doc_string = "maker", "org.example", "about"
    proto.model_version, proto.graph.doc_string = 3, "the graph"
    proto.graph.input[0].type.tensor_type.shape.dim[0].denotation = "DATA_BATCH"
    onnx.helper.set_model_props(proto, {"character": "a\né\n", "empty": ""})
    onnx.save(proto, path)
    return str(path)


@pytest.fixture
def same(onnxcl):
    """Calls the script with each package, and gives what both returned."""

    def check(script):
        ours = script(onnxcl)
        np.testing.assert_equal(ours, script(onnxruntime))
        return ours

    return check


def described(values):
    return [(value.name, value.type, value.shape) for value in values]


def test_metadata(same, model):
    def script(ort):
        metadata = ort.InferenceSession(model).get_modelmeta()
        names = [name for name in dir(onnxruntime.ModelMetadata) if not name.startswith("_")]
        return {name: getattr(metadata, name) for name in names}

    assert same(script)["custom_metadata_map"] == {"character": "a\né\n", "empty": ""}


@pytest.mark.parametrize("kind", ["SessionOptions", "RunOptions"])
def test_defaults(onnxcl, kind):
    ours, theirs = getattr(onnxcl, kind)(), getattr(onnxruntime, kind)()
    values = {name: getattr(theirs, name) for name in dir(theirs) if not name.startswith("_")}
    for name, value in values.items():
        if not callable(value):
            assert getattr(ours, name) == getattr(value, "value", value), name


@pytest.mark.parametrize(
    ("body", "shape"),
    [
        ("y = MatMul(x, w)", ["n", 3]),
        ("y = Transpose(x)", [4, "n"]),
        ("y = Concat<axis=0>(x, x)", [None, 4]),
        ("y = ReduceSum<keepdims=0>(x)", []),
        ("y = Slice(x, zero, five, zero)", [None, 4]),
        ("at = NonZero(x) y = Cast<to=1>(at)", [2, None]),
        ("y = Slice(x, from, to, zero)", [None, None]),
    ],
)
def test_output_shapes_are_inferred(same, tmp_path, body, shape):
    weights = {"w": np.ones((4, 3), np.float32), "zero": [0], "five": [5]}
    graph = f"(float[n,4] x, int64[1] from, int64[1] to) => (float[] y) {{{body}}}"
    path = save_model(tmp_path / "m.onnx", graph, **weights)
    assert same(lambda ort: ort.InferenceSession(path).get_outputs()[0].shape) == shape


@pytest.mark.parametrize(("by", "key"), [("name", "batch"), ("denotation", "DATA_BATCH")])
def test_free_dimension_overrides(same, model, by, key):
    def script(ort):
        options = ort.SessionOptions()
        getattr(options, f"add_free_dimension_override_by_{by}")(key, 2)
        session = ort.InferenceSession(model, options)
        with pytest.raises(Exception, match="x"):
            session.run(None, {"x": X[:1]})
        return described(session.get_inputs()), session.run(None, {"x": X})

    assert same(script)[0] == [("x", "tensor(float)", [2, 4])]


def test_initializers_are_fed_or_replaced(same, model):
    def script(ort):
        session = ort.InferenceSession(model)
        feeds = [{"x": X}, {"x": X, "w": -W}, {"x": X, "w": W + 1}, {"x": X}]
        outputs = [session.run(None, feed)[0] for feed in feeds]
        options, value = ort.SessionOptions(), ort.OrtValue.ortvalue_from_numpy(W * 5)
        options.add_initializer("w", value)
        outputs += ort.InferenceSession(model, options).run(None, {"x": X})
        return described(session.get_overridable_initializers()), outputs

    np.testing.assert_equal(same(script)[1], [X * w for w in (W, -W, W + 1, W, W * 5)])


@pytest.mark.parametrize("way", ["folder", "values", "files"])
def test_bytes_with_external_weights(same, tmp_path, way):
    proto = onnx.load(save_model(tmp_path / "m.onnx", "(float[2,4] x) => (float[2,4] y) {}", w=W))
    proto.graph.node.append(onnx.helper.make_node("Mul", ["x", "w"], ["y"]))
    onnx.external_data_helper.set_external_data(proto.graph.initializer[0], "w.bin", 0, 0)
    proto.graph.initializer[0].ClearField("raw_data")
    if way == "folder":
        (tmp_path / "w.bin").write_bytes(W.tobytes())

    def script(ort):
        options, value = ort.SessionOptions(), ort.OrtValue.ortvalue_from_numpy(W)
        if way == "folder":
            key = "session.model_external_initializers_file_folder_path"
            options.add_session_config_entry(key, str(tmp_path))
        elif way == "values":
            options.add_external_initializers(["w"], [value])
        else:
            options.add_external_initializers_from_files_in_memory(["w.bin"], [W], [W.nbytes])
        return ort.InferenceSession(proto.SerializeToString(), options).run(None, {"x": X})

    np.testing.assert_equal(same(script), [X * W])


def test_io_binding_reads_and_writes_the_callers_memory(same, model):
    def script(ort):
        session = ort.InferenceSession(model)
        x, y = X.copy(), np.zeros_like(X)
        binding = session.io_binding()
        binding.bind_input("x", "cpu", 0, np.float32, x.shape, x.ctypes.data)
        binding.bind_output("y", "cpu", 0, np.float32, y.shape, y.ctypes.data)
        x += 1
        session.run_with_iobinding(binding)
        first = y.copy()
        binding.bind_cpu_input("x", X)
        binding.bind_output("y")
        session.run_with_iobinding(binding)
        (value,) = binding.get_outputs()
        facts = (value.shape(), value.data_type(), value.device_name(), value.element_type())
        second = value.numpy().copy()
        binding.bind_ortvalue_output("y", ort.OrtValue.ortvalue_from_shape_and_type([3], np.int8))
        with pytest.raises(RuntimeError):
            session.run_with_iobinding(binding)
        return first, y, second, facts

    np.testing.assert_equal(same(script)[:3], ((X + 1) * W, (X + 1) * W, X * W))


def test_values_for_another_device_stay_on_ours(onnxcl, model):
    session = onnxcl.InferenceSession(model, providers=[("CUDAExecutionProvider", {"a": 1})])
    value = onnxcl.OrtValue.ortvalue_from_numpy(X, "cuda", 0)
    binding = session.io_binding()
    binding.bind_input("x", "cuda", 0, np.float32, value.shape(), value.data_ptr())
    binding.bind_ortvalue_output("y", value)
    session.run_with_iobinding(binding)
    session.run_with_iobinding(binding)
    assert isinstance(value._content, onnxcl.DeviceTensor)
    np.testing.assert_equal(binding.copy_outputs_to_cpu(), [X * W * W])
    value.update_inplace(-X)
    session.run_with_iobinding(binding)
    np.testing.assert_equal(np.from_dlpack(value), -X * W)
    with pytest.raises(onnxcl.Unsupported, match="another device's memory"):
        binding.bind_input("x", "cuda", 0, np.float32, X.shape, X.ctypes.data)


def test_ort_values_and_dlpack(onnxcl, model):
    session = onnxcl.InferenceSession(model)
    for source in (X, X.__dlpack__()):
        value = onnxcl.OrtValue.from_dlpack(source)
        assert value.data_ptr() == X.ctypes.data
        (y,) = session.run_with_ort_values(["y"], {"x": value})
        np.testing.assert_equal(np.from_dlpack(y), X * W)


def test_run_async(onnxcl, model):
    session, answers = onnxcl.InferenceSession(model), queue.Queue()
    session.run_async(None, {"x": X}, lambda *answer: answers.put(answer), "mine")
    np.testing.assert_equal(answers.get(timeout=600), ([X * W], "mine", ""))
    session.run_async(None, {"x": X.T}, lambda *answer: answers.put(answer), None)
    assert "4x2" in answers.get(timeout=600)[2]


def test_our_options_come_from_providers_and_the_environment(onnxcl, model, monkeypatch):
    ours = "OpenCLExecutionProvider"
    for arguments in ([[(ours, {"precision": "fp7"})]], [[ours], [{"precision": "fp7"}]]):
        with pytest.raises(onnxcl.InvalidArgument, match="fp7"):
            onnxcl.InferenceSession(model, None, *arguments)
    session = onnxcl.InferenceSession(model, disabled_optimizers=["A"], enable_fallback=0)
    session.set_providers([ours], [{"max_rank": 1}])
    assert session.get_provider_options() == {ours: {"max_rank": "1"}}
    with pytest.raises(onnxcl.Error, match="limit of 1"):
        session.run(None, {"x": X})

    monkeypatch.setenv("ONNXCL_PRECISION", "fp7")
    with pytest.raises(onnxcl.InvalidArgument, match="fp7"):
        onnxcl.InferenceSession(model)
    monkeypatch.setenv("ONNXCL_DEVICE", "no such name")
    with pytest.raises(onnxcl.Error, match="no such name"):
        onnxcl.InferenceSession(model, precision="fp32")


def test_what_would_change_results_is_refused(onnxcl):
    options = onnxcl.SessionOptions()
    for call in (
        lambda: options.add_session_config_entry("session.set_denormal_as_zero", "1"),
        lambda: options.register_custom_ops_library("libops.so"),
        lambda: onnxcl.RunOptions().add_active_adapter(object()),
        lambda: onnxcl.set_seed(1),
    ):
        with pytest.raises(onnxcl.Unsupported):
            call()


def test_files_that_options_ask_for_are_written(onnxcl, model, tmp_path):
    options = onnxcl.SessionOptions(enable_profiling=True, profile_file_prefix=str(tmp_path / "p"))
    options.optimized_model_filepath = str(tmp_path / "saved.onnx")
    session = onnxcl.InferenceSession(model, options)
    session.run(None, {"x": X})
    with open(session.end_profiling()) as trace:
        assert [event["name"] for event in json.load(trace)] == ["model_run"]
    assert onnx.load(tmp_path / "saved.onnx") == onnx.load(model)


PROGRAM = """
import importlib.metadata, multiprocessing, os, sys
import onnxruntime as ort
from onnxruntime.capi.onnxruntime_pybind11_state import InvalidArgument, NoSuchFile
from onnxruntime.capi.onnxruntime_inference_collection import InferenceSession
import neighbour

def providers():
    return ort.get_available_providers()

if __name__ == "__main__":
    assert os.path.samefile(sys.path[0], os.path.dirname(__file__))
    assert importlib.metadata.version("onnxruntime") == ort.__version__
    ort.disable_telemetry_events()
    session = InferenceSession(sys.argv[1], providers=["CPUExecutionProvider"], misspelt=1)
    try:
        InferenceSession("absent.onnx")
    except NoSuchFile:
        print(session.run(None, {"x": [[1, 1, 1, 1]]})[0].tolist())
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        print(*pool.apply(providers))
    sys.exit(5)
"""


@pytest.mark.parametrize(("folder", "start"), [("..", ["app/main.py"]), (".", ["-m", "main"])])
def test_a_program_runs_unchanged(python_environment, model, tmp_path, folder, start):
    (tmp_path / "app").mkdir()
    (tmp_path / "app/main.py").write_text(PROGRAM)
    (tmp_path / "app/neighbour.py").touch()
    result = subprocess.run(
        [sys.executable, "-m", "onnxcl", *start, model],
        cwd=tmp_path / "app" / folder,
        env=python_environment,
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert result.returncode == 5, result.stderr
    assert result.stdout == "[[1.0, 2.0, 3.0, 4.0]]\nOpenCLExecutionProvider CPUExecutionProvider\n"
