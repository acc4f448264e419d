"""The Python package, from this checkout and against the build under test."""

import gc
import os
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import ml_dtypes
import numpy as np
import onnx
import onnxruntime
import pytest
from text_models import save_model

WEIGHTS = np.random.default_rng(0).normal(size=(4, 4)).astype(np.float32)
X = np.arange(8, dtype=np.float32).reshape(2, 4)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    graph = "(float[batch,4] x) => (float[batch,4] y, float[batch,4] z) {y=MatMul(x,w) z=Neg(y)}"
    return save_model(tmp_path_factory.mktemp("é m") / "model.onnx", graph, w=WEIGHTS)


@pytest.fixture(scope="module")
def session(onnxcl, model):
    return onnxcl.InferenceSession(model)


@pytest.fixture
def identity(onnxcl, tmp_path):
    def load(declared):
        graph = f"({declared} x) => ({declared} y) {{ y = Identity(x) }}"
        return onnxcl.InferenceSession(save_model(tmp_path / "m.onnx", graph).read_bytes())

    return load


def assert_close(got, wanted):
    np.testing.assert_allclose(got, wanted, rtol=1e-5, atol=1e-5)


def test_a_script_changes_one_import(onnxcl, model):
    def script(ort):
        options = ort.SessionOptions()
        options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_ALL
        session = ort.InferenceSession(str(model), options, providers=["CPUExecutionProvider"])
        values = session.get_inputs() + session.get_outputs()
        outputs = session.run(None, {"x": X}) + session.run(["z", "y"], {"x": X.tolist()})
        return [(value.name, value.type, value.shape) for value in values], outputs

    ours, theirs = script(onnxcl), script(onnxruntime)
    assert ours[0] == theirs[0]
    assert_close(ours[1], theirs[1])


@pytest.mark.parametrize("x", [np.asfortranarray(X), X.astype(">f4"), X[::-1], X[:0]])
def test_any_memory_layout(session, x):
    assert_close(session.run(["y"], {"x": x})[0], x @ WEIGHTS)


@pytest.mark.parametrize(
    ("declared", "value"),
    [
        ("int64", np.array(2**62 + 1)),
        ("bool[2]", np.array([True, False])),
        ("bfloat16[2]", np.array([1.5, -3], ml_dtypes.bfloat16)),
        ("int4[3]", np.array([-8, 7, -1], ml_dtypes.int4)),
        ("string[1,2]", np.array([["é\0x", ""]], object)),
    ],
)
def test_types_come_back_as_copies(identity, declared, value):
    (got,) = identity(declared).run(None, {"x": value})
    assert got.dtype == value.dtype and got.tolist() == value.tolist()
    assert got.flags.writeable and not np.shares_memory(got, value)


def test_sequences_and_optionals(identity):
    assert_close(identity("seq(float[2,4])").run(None, {"x": [X, -X]})[0], [X, -X])
    optional = identity("optional(float[2,4])")
    assert optional.get_inputs()[0].type == "optional(tensor(float))"
    assert optional.run(None, {}) == [None]
    assert_close(optional.run(None, {"x": X})[0], X)


def test_failures_name_their_cause(onnxcl, session, model, identity):
    for outputs, feeds, cause in [
        (None, {}, "'x' is missing"),
        (None, {"x": X, "typo": X}, "no input 'typo'"),
        (["typo"], {"x": X}, "no output 'typo'"),
        (None, {"x": X.T}, "4x2"),
        (None, {"x": X.astype(np.float64)}, "float64"),
        (None, {"x": X.astype(np.complex64)}, "complex64"),
    ]:
        with pytest.raises(onnxcl.InvalidArgument, match=cause):
            session.run(outputs, feeds)
    with pytest.raises(onnxcl.InvalidArgument, match="do not fit int64"):
        identity("int64[1]").run(None, {"x": [0.5]})
    with pytest.raises(onnxcl.InvalidArgument, match="fp8"):
        onnxcl.InferenceSession(model, precision="fp8")
    with pytest.raises(onnxcl.Error, match="absent"):
        onnxcl.InferenceSession("absent.onnx")
    with pytest.raises(onnxcl.InvalidModel):
        onnxcl.InferenceSession(b"\xff" * 9)


def test_device_tensors_feed_back_and_outlive_their_session(onnxcl, model, session):
    first = onnxcl.InferenceSession(model)
    y, z = first.run(None, {"x": first.to_device(X)}, keep_on_device=["y"])
    del first
    gc.collect()
    assert isinstance(y, onnxcl.DeviceTensor) and isinstance(z, np.ndarray)
    assert (y.shape, y.dtype) == ((2, 4), np.float32)
    (again,), statistics = session.run_with_statistics(["y"], {"x": y}, keep_on_device=True)
    assert_close(again, X @ WEIGHTS @ WEIGHTS)
    assert_close(y.numpy(), X @ WEIGHTS)
    assert statistics.launches >= 1 and statistics.host_nodes == 0
    assert session.device in onnxcl.list_devices()


def test_threads_share_a_session(session):
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda k: session.run(["y"], {"x": X + k})[0], range(32)))
    assert_close(results, [(X + k) @ WEIGHTS for k in range(32)])


@pytest.fixture
def looping(onnxcl, tmp_path):
    graph = """(float[4] x, int64 count) => (float[4] y) {
        y = Loop(count, , x) <body = step (int64 i, bool go, float[4] a) => (bool on, float[4] b) {
            on = Identity(go) b = Neg(a)
        }>
    }"""
    return onnxcl.InferenceSession(save_model(tmp_path / "m.onnx", graph))


ENDLESS = {"x": X[0], "count": 50_000_000}


def test_ctrl_c_stops_a_run(looping):
    looping.run(None, {"x": X[0], "count": 2})
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    start = time.monotonic()
    threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
    with pytest.raises(KeyboardInterrupt):
        looping.run(None, ENDLESS)
    signal.signal(signal.SIGINT, previous)
    assert time.monotonic() - start < 20
    assert signal.set_wakeup_fd(-1) == -1
    assert_close(looping.run(None, {"x": X[0], "count": 3})[0], -X[0])


def test_terminate_stops_the_runs_that_were_given_it(onnxcl, looping):
    options = onnxcl.RunOptions()
    short = {"x": X[0], "count": 3}
    threading.Timer(0.2, setattr, (options, "terminate", True)).start()
    with pytest.raises(onnxcl.Cancelled):
        looping.run(None, ENDLESS, options)
    with pytest.raises(onnxcl.Cancelled):
        looping.run(None, short, options)
    assert_close(looping.run(None, short)[0], -X[0])
    options.terminate = False
    assert_close(looping.run(None, short, options)[0], -X[0])


def test_a_run_releases_the_gil_and_can_be_cancelled(onnxcl, looping):
    done = threading.Event()

    def keep_cancelling():
        while not done.wait(0.2):
            looping.cancel()

    threading.Thread(target=keep_cancelling, daemon=True).start()
    with pytest.raises(onnxcl.Cancelled):
        looping.run(None, ENDLESS)
    done.set()


def test_backend(onnxcl, model):
    backend = onnxcl.backend
    proto = onnx.load(model)
    assert backend.supports_device("CPU") and backend.is_compatible(proto)
    assert_close(backend.prepare(proto).run([X])["z"], -X @ WEIGHTS)
    assert_close(backend.run_model(proto, {"x": X})[0], X @ WEIGHTS)
    assert_close(backend.run_node(onnx.helper.make_node("Neg", ["a"], ["b"]), [X])[0], -X)
    proto.graph.node[1].op_type = "NoSuchOp"
    assert not backend.is_compatible(proto)


def test_limits_of_rank_and_nesting_are_options(onnxcl, tmp_path):
    shape = (1,) * 17
    sizes = ",".join(map(str, shape))
    graph = f"(float[{sizes}] x) => (float[{sizes}] y) {{ y = Neg(x) }}"
    deep = save_model(tmp_path / "deep.onnx", graph)
    feed = {"x": np.ones(shape, np.float32)}
    with pytest.raises(onnxcl.Error, match="limit of 16"):
        onnxcl.InferenceSession(deep).run(None, feed)
    (y,) = onnxcl.InferenceSession(deep, max_rank=17).run(None, feed)
    np.testing.assert_array_equal(y, -feed["x"], strict=True)

    nested = save_model(
        tmp_path / "nested.onnx",
        """(bool c, float[1] x) => (float[1] y) { y = If(c) <
          then_branch = t () => (float[1] a) { a = Neg(x) },
          else_branch = e () => (float[1] b) { b = Abs(x) }> }""",
    )
    onnxcl.InferenceSession(nested, max_nesting=2)
    with pytest.raises(onnxcl.Error, match="limit of 0"):
        onnxcl.InferenceSession(nested, max_nesting=0)


def test_bits_do_not_depend_on_earlier_sizes(onnxcl, tmp_path):
    rng = np.random.default_rng(1)
    graph = "(float[1,64,h,w] x) => (float[1,64,h,w] y) { y = Conv<pads=[1,1,1,1]>(x, f) }"
    filters = rng.normal(size=(64, 64, 3, 3)).astype(np.float32)
    path = save_model(tmp_path / "conv.onnx", graph, f=filters)
    sizes = [(64, 64), (8, 8), (15, 16), (16, 15), (2, 70), (33, 63), (4, 4), (70, 65)]
    inputs = {size: rng.normal(size=(1, 64, *size)).astype(np.float32) for size in sizes}

    def run(order):
        session = onnxcl.InferenceSession(path)
        return {size: session.run(None, {"x": inputs[size]})[0].tobytes() for size in order}

    alone = {size: run([size])[size] for size in sizes}
    for order in [(8, 8), (64, 64)], sizes, sizes[::-1], sorted(sizes):
        assert [size for size, bits in run(order).items() if bits != alone[size]] == []


@pytest.mark.parametrize("labels", ["int64s = [7, 3]", 'strings = ["b", "a"]'])
def test_zip_map_gives_dictionaries(onnxcl, labels):
    model = onnx.parser.parse_model(
        '<ir_version: 10, opset_import: ["" : 21, "ai.onnx.ml" : 1]> model (float[n, 2] x) => (y) {'
        f"z = Neg(x) y = ai.onnx.ml.ZipMap<classlabels_{labels}>(z) }}"
    ).SerializeToString()
    ours, theirs = onnxcl.InferenceSession(model), onnxruntime.InferenceSession(model)
    assert ours.run(None, {"x": X[:, :2]}) == theirs.run(None, {"x": X[:, :2]})
    assert ours.get_outputs()[0].type == theirs.get_outputs()[0].type
