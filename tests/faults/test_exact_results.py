"""Values that a shortcut in an operator or an optimisation would silently change."""

import numpy as np
import onnxruntime
import pytest
from text_models import save_model

RANDOM = np.random.default_rng(0)


def floats(values):
    return np.asarray(values, np.float32)


@pytest.fixture
def both(onnxcl, tmp_path):
    """Gives a function of the inputs, which gives our outputs and onnxruntime's."""

    def load(graph, weights=None, **options):
        model = save_model(tmp_path / "model.onnx", graph, **(weights or {}))
        sessions = onnxcl.InferenceSession(model, **options), onnxruntime.InferenceSession(model)
        return lambda **feed: [session.run(None, feed) for session in sessions]

    return load


def relative_l2(ours, theirs):
    return np.linalg.norm(ours - theirs) / np.linalg.norm(theirs)


def test_range_counts_by_the_true_quotient(both):
    run = both("(float a, float b, float c) => (float[n] y) { y = Range(a, b, c) }")
    steps = [0.01, 0.1, 0.3, 1e-3, 7, -0.1, -0.7, 3e-5]
    for start, limit in [(0, 1), (0, 21), (1, -2.1), (0.5, 0.5), (0, 0.05)]:
        for step in steps:
            ours, theirs = run(a=floats(start), b=floats(limit), c=floats(step))
            assert ours[0].shape == theirs[0].shape, (start, limit, step)


@pytest.mark.parametrize("dtype", ["int32", "int64"])
def test_integer_norms_keep_every_bit(onnxcl, tmp_path, dtype):
    graph = f"({dtype}[n,2] x) => ({dtype}[n] y) {{ y = ReduceL2<keepdims = 0>(x, last) }}"
    session = onnxcl.InferenceSession(save_model(tmp_path / "m.onnx", graph, last=np.array([1])))
    sides = np.concatenate([np.arange(50), RANDOM.integers(2**24, 2**28, 200)])
    x = np.concatenate([np.outer(sides, [3, -4]) + np.array([0, off]) for off in (-1, 0, 1)])
    (y,) = session.run(None, {"x": x.astype(dtype)})
    squares = (x * x).sum(axis=1)
    assert np.all((y.astype(np.int64) ** 2 <= squares) & (squares < (y.astype(np.int64) + 1) ** 2))


def test_a_large_exponent_keeps_its_parity(onnxcl, tmp_path):
    graph = "(float[4] x, int64[4] n) => (float[4] y) { y = Pow(x, n) }"
    session = onnxcl.InferenceSession(save_model(tmp_path / "m.onnx", graph))
    feed = {"x": floats([-1, -1, -2, 1]), "n": np.array([2**24 + 1, 2**40 + 2, -3, 2**62 + 1])}
    assert session.run(None, feed)[0].tolist() == [-1, 1, -0.125, 1]


FUNCTIONS = [
    "Sin",
    "Cos",
    "Tan",
    "Asin",
    "Acos",
    "Atan",
    "Sinh",
    "Cosh",
    "Tanh",
    "Asinh",
    "Acosh",
    "Atanh",
    "Exp",
    "Log",
    "Sqrt",
    "Erf",
]


def test_a_value_does_not_depend_on_its_neighbours(onnxcl, tmp_path):
    nodes = [f"y{i} = {name}(x)" for i, name in enumerate(FUNCTIONS)]
    nodes += ["p = Pow(x, x)", "m = Mod<fmod = 1>(x, k)"]
    outputs = ", ".join(f"float[n,16] {node.split()[0]}" for node in nodes)
    graph = f"(float[n,16] x) => ({outputs}) {{ {' '.join(nodes)} }}"
    session = onnxcl.InferenceSession(save_model(tmp_path / "m.onnx", graph, k=floats(0.3)))
    odd = [2.0**23, -3e38, 1e10, 1e-42, 0, np.inf, np.nan, 100]
    alone = np.tile(np.geomspace(1e-4, 3, 16, dtype=np.float32), (len(odd), 1))
    beside = alone.copy()
    beside[:, 5] = odd
    for node, *pair in zip(
        nodes, *(session.run(None, {"x": x}) for x in (alone, beside)), strict=True
    ):
        np.testing.assert_allclose(*np.delete(pair, 5, axis=2), rtol=1e-6, err_msg=node)


def test_a_sequence_length_past_the_end_is_refused(onnxcl, tmp_path):
    graph = """(float[3,1,1] x, int32[1] n) => (float[3,1,1,1] y) {
        y = RNN<hidden_size = 1>(x, w, w, "", n) }"""
    model = save_model(tmp_path / "m.onnx", graph, w=floats([[[0.5]]]))
    with pytest.raises(onnxcl.InvalidArgument, match="out of range"):
        onnxcl.InferenceSession(model).run(None, {"x": np.ones((3, 1, 1), np.float32), "n": [4]})


COUNT = "count = Conv<pads = [1, 1, 1, 1]>(mask, ones)"
READERS = {
    "comparison": "is = Equal(count, zero) y = Cast<to = 1>(is)",
    "full window": "is = GreaterOrEqual(count, window) y = Cast<to = 1>(is)",
    "division": "padded = Add(count, epsilon) y = Div(window, padded)",
    "root": "y = Sqrt(count)",
    "floor": "part = Mul(count, eighth) y = Floor(part)",
    "pooled": """most = MaxPool<kernel_shape = [3, 3], pads = [1, 1, 1, 1]>(count)
        is = Greater(most, zero) y = Where(is, mask, window)""",
    "second layer": """valid = Min(count, window) again = Conv<pads = [1, 1, 1, 1]>(valid, ones)
        is = Greater(again, zero) y = Cast<to = 1>(is)""",
}
MASK_WEIGHTS = {
    "ones": np.ones((64, 64, 3, 3), np.float32),
    "zero": floats(0),
    "epsilon": floats(1e-8),
    "eighth": floats(0.125),
    "window": floats(576),
}
MASK_GRAPH = "(float[1,64,32,32] mask) => (float[1,64,32,32] y) {{ {} {} }}"


@pytest.mark.parametrize("reader", READERS)
def test_counts_of_a_mask_stay_exact(both, onnx_run, tmp_path, reader):
    run = both(MASK_GRAPH.format(COUNT, READERS[reader]), MASK_WEIGHTS)
    plan = onnx_run("inspect", tmp_path / "model.onnx", "--plan", "--variant", "winograd")
    assert "winograd" not in plan.stdout
    mask = np.ones((1, 64, 32, 32), np.float32)
    mask[..., 5:18, 7:21] = 0
    ours, theirs = run(mask=mask)
    np.testing.assert_allclose(ours[0], theirs[0], rtol=1e-6)


@pytest.mark.parametrize("activation", ["Relu", "LeakyRelu", "Elu", "Sigmoid", "HardSwish"])
def test_activations_leave_winograd_on(onnx_run, tmp_path, activation):
    graph = MASK_GRAPH.format(COUNT, f"y = {activation}(count)")
    model = save_model(tmp_path / "m.onnx", graph, ones=MASK_WEIGHTS["ones"])
    assert "winograd" in onnx_run("inspect", model, "--plan", "--variant", "winograd").stdout


NARROW = ["fp16", "fp16-fast", "tf32"]


@pytest.mark.parametrize("precision", NARROW[:2])
@pytest.mark.parametrize(("weight", "scale", "x"), [(90, 900, 1e-3), (1e-5, 2e-3, 1e3)])
def test_folded_scales_stay_in_range(both, precision, weight, scale, x):
    weights = {
        "w": floats(RANDOM.uniform(-weight, weight, (80, 80))),
        "scale": floats(RANDOM.uniform(0.9, 1, 80) * scale),
    }
    # Narrow weights are the model's own here, so that only the folding could harm them.
    weights["w"] = floats(weights["w"].astype(np.float16))
    graph = "(float[4,80] x) => (float[4,80] y) { t = MatMul(x, w) y = Mul(t, scale) }"
    ours, theirs = both(graph, weights, precision=precision)(x=floats(RANDOM.random((4, 80)) * x))
    assert relative_l2(ours[0], theirs[0]) < 1e-2


@pytest.mark.parametrize(("op", "factor"), [("Mul", 1e9), ("Div", 1e-9)])
def test_a_tiny_scale_that_is_undone_survives_being_stored(both, op, factor):
    graph = f"""(float[1,4] x) => (float[1,4] y) {{
        t = MatMul(x, w) small = Mul(t, tiny) kept = Relu(small) y = {op}(kept, factor) }}"""
    weights = {"w": np.eye(4, dtype=np.float32), "tiny": floats(1e-9), "factor": floats(factor)}
    run = both(graph, weights, precision="fp16", disable_pass="fuse")
    ours, theirs = run(x=floats([[2, -1, 0.5, 3]]))
    np.testing.assert_allclose(ours[0], theirs[0], rtol=1e-2)


ENLARGERS = {
    "logarithm": "y = Log(tail)",
    "floored logarithm": "safe = Max(tail, tiny) y = Log(safe)",
    "division": "y = Reciprocal(tail)",
    "root": "root = Sqrt(tail) y = Reciprocal(root)",
}


@pytest.mark.parametrize("precision", NARROW[:2])
@pytest.mark.parametrize("reader", ENLARGERS)
def test_small_probabilities_survive(both, precision, reader):
    graph = f"""(float[1,4] x) => (float[1,3] y) {{
        t = MatMul(x, w) p = Softmax(t) tail = Slice(p, one, four, one) {ENLARGERS[reader]} }}"""
    weights = {"w": np.eye(4, dtype=np.float32), "one": [1], "four": [4], "tiny": floats(1e-20)}
    ours, theirs = both(graph, weights, precision=precision)(x=floats([[20, 0, 1, 19]]))
    np.testing.assert_allclose(ours[0], theirs[0], rtol=1e-2)


POSITION_READERS = {
    "angle": "both = Concat<axis = 1>(t, t) y = Cos(both)",
    "index": "i = Cast<to = 7>(t) g = Gather(table, i) y = Concat<axis = 1>(g, g)",
    "floor": "f = Floor(t) y = Concat<axis = 1>(f, f)",
}


@pytest.mark.parametrize("precision", NARROW)
@pytest.mark.parametrize("reader", POSITION_READERS)
def test_positions_survive_a_product(both, precision, reader):
    graph = f"""(float[64,32] x) => (float[64,64] y) {{
        moved = Add(x, start) t = MatMul(moved, w) {POSITION_READERS[reader]} }}"""
    weights = {
        "w": np.eye(32, dtype=np.float32),
        "start": floats(4000),
        "table": np.arange(8000, dtype=np.float32),
    }
    run = both(graph, weights, precision=precision, target="H100" if precision == "tf32" else None)
    ours, theirs = run(x=floats(np.arange(2048).reshape(64, 32)))
    np.testing.assert_allclose(ours[0], theirs[0], atol=1e-5)


@pytest.mark.parametrize("length", [16, 20, 400, 1200])
def test_the_phase_of_a_negative_mean_is_on_onnxruntimes_side(both, length):
    """PyTorch exports atan2 with a test for an imaginary part above 0."""
    graph = """(float[1,n] x) => (spectrum, is_above) <float zero = {0}> {
        spectrum = STFT(x, step, window)
        is_above = Greater(spectrum, zero)
    }"""
    run = both(graph, {"step": np.array(5), "window": floats(np.hanning(length))})
    ours, theirs = run(x=floats(RANDOM.normal(-0.03, 0.02, (1, length + 50))))
    assert relative_l2(ours[0], theirs[0]) < 1e-3
    np.testing.assert_array_equal(ours[1][0, :, 0], theirs[1][0, :, 0])
    assert not run(x=np.zeros((1, length), np.float32))[0][0].any()
