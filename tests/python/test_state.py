"""State, last-position logits, and what the host does for each token."""

import copy
import importlib
import threading

import numpy as np
import onnxruntime
import pytest
from cache_models import FixedGroupQuery, Growing, parse

SIZES = {"hidden": 64, "heads": 4, "key_heads": 2, "head_size": 16, "intermediate": 96}
TOKENS = np.random.default_rng(0).integers(0, 200, (1, 1100))
ROW = np.arange(4, dtype=np.float32).reshape(1, 4)


class Text:
    """A small decoder, and onnxruntime's logits for each position of a text."""

    def __init__(self, decoder, path):
        self.decoder, self.path = decoder, decoder.save(path)
        self.oracle = onnxruntime.InferenceSession(self.path)

    def feeds(self, first, end, tokens=TOKENS):
        return self.decoder.token_feeds(tokens[:, first:end], first)

    def expected(self, end, tokens=TOKENS):
        feeds = {**self.decoder.feeds(end, 0), **self.feeds(0, end, tokens)}
        return self.oracle.run(["logits"], feeds)[0]

    def check(self, session, state, first, end, tokens=TOKENS, tolerance=1e-4):
        (logits,) = session.run(None, self.feeds(first, end, tokens), state=state)
        expected = self.expected(end, tokens)[:, end - logits.shape[1] :]
        assert np.linalg.norm(logits - expected) <= tolerance * np.linalg.norm(expected)
        assert state.length == end
        return logits


@pytest.fixture(scope="module", params=["genai", pytest.param("pytorch", marks=pytest.mark.full)])
def text(request, root, tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(root / "models")
        make = importlib.import_module("decoder").Decoder
    rest = {"vocabulary": 200, "positions": 1100, "dtype": "float32", "bits": 0}
    decoder = make(layers=2, form=request.param, **SIZES, **rest)
    return Text(decoder, tmp_path_factory.mktemp("decoder") / "model.onnx")


@pytest.fixture(scope="module")
def session(onnxcl, text):
    return onnxcl.InferenceSession(text.path, last_position="logits")


@pytest.mark.parametrize("options", [{}, {"disable_pass": "append"}])
def test_reset_truncate_and_copy(onnxcl, text, options):
    session = onnxcl.InferenceSession(text.path, last_position="logits", **options)
    state = session.new_state()
    assert state.pairs == text.decoder.cache_names()
    assert state["past_key_values.0.key"] is None
    text.check(session, state, 0, 14)
    for end in range(15, 19):
        text.check(session, state, end - 1, end)
    held = state["past_key_values.1.value"]
    before = np.asarray(held)
    branch = copy.copy(state)

    other = np.concatenate([TOKENS[:, :15], TOKENS[:, 50:]], 1)
    state.truncate(15)
    text.check(session, state, 15, 16, other)
    text.check(session, branch, 18, 19)
    text.check(session, state, 16, 20, other)
    np.testing.assert_array_equal(np.asarray(held), before)
    with pytest.raises(onnxcl.InvalidArgument, match="cannot keep 21 of the 20"):
        state.truncate(21)
    state.truncate(0)
    text.check(session, state, 0, 14, other)
    branch.reset()
    assert branch.length == 0
    text.check(session, branch, 0, 14)


def test_a_failed_run_leaves_the_state(onnxcl, text, session):
    state = session.new_state()
    text.check(session, state, 0, 14)
    # Only the device finds this, after it has appended.
    with pytest.raises(onnxcl.InvalidArgument, match="index out of range"):
        session.run(None, text.feeds(14, 15, TOKENS + 1000), state=state)
    assert state.length == 14
    text.check(session, state, 14, 15)


def test_cancelled_runs_leave_the_state(onnxcl, text, session):
    state = session.new_state()
    text.check(session, state, 0, 14)
    text.check(session, state, 14, 15)
    done = threading.Event()

    def cancel_now_and_then():
        while not done.wait(0.0005):
            session.cancel()

    thread = threading.Thread(target=cancel_now_and_then)
    thread.start()
    cancelled = 0
    while cancelled < 5 and state.length < 1000:
        length = state.length
        try:
            session.run(None, text.feeds(length, length + 1), state=state)
        except onnxcl.Cancelled:
            cancelled += 1
            assert state.length == length
    done.set()
    thread.join()
    assert cancelled == 5
    text.check(session, state, state.length, state.length + 1)


def test_a_thousand_tokens_allocate_only_when_the_cache_doubles(text, session):
    state = session.new_state()
    seen = session.run_with_statistics(None, text.feeds(0, 14), state=state)[1]
    allocating, compiling = set(), set()
    for end in range(15, 1015):
        now = session.run_with_statistics(None, text.feeds(end - 1, end), state=state)[1]
        if now.allocations > seen.allocations:
            allocating.add(end)
        if now.compile_ms > 0:
            compiling.add(end)
        seen = now
    assert compiling <= {15}
    assert allocating <= {15, 17, 33, 65, 129, 257, 513}
    text.check(session, state, 1014, 1015)


def test_the_best_k_of_the_last_position(onnxcl, text):
    session = onnxcl.InferenceSession(text.path, last_position="logits", top_k=5)
    outputs = {output.name: output.shape for output in session.get_outputs()}
    assert outputs["logits"] == outputs["logits_indices"] == ["batch_size", 1, 5]
    values, indices = session.run(None, text.feeds(0, 14), state=session.new_state())
    expected = text.expected(14)[0, -1]
    np.testing.assert_array_equal(indices[0, 0], np.argsort(-expected)[:5])
    np.testing.assert_allclose(values[0, 0], expected[indices[0, 0]], rtol=1e-4)


def test_other_positions_are_not_computed(onnxcl):
    model = parse("""(float[1,n,4] x, float[4,4096] w) => (float[1,n,4096] y) {
        product = MatMul(x, w) y = Softmax(product) }""")
    random = np.random.default_rng(0)
    feeds = {"x": random.random((1, 64, 4), np.float32), "w": random.random((4, 4096), np.float32)}
    session = onnxcl.InferenceSession(model, last_position="y")
    (last,), statistics = session.run_with_statistics(None, feeds)
    assert statistics.arena_bytes <= 4096 * 4
    expected = onnxruntime.InferenceSession(model).run(None, feeds)[0][:, -1:]
    np.testing.assert_allclose(last, expected, rtol=1e-4)
    for options in ({"last_position": "z"}, {"top_k": 3}):
        with pytest.raises(onnxcl.InvalidArgument, match="last_position"):
            onnxcl.InferenceSession(model, **options)


@pytest.mark.full
@pytest.mark.parametrize("text", ["genai"], indirect=True)
def test_fp16_keeps_the_cache_in_halves(onnxcl, text):
    session = onnxcl.InferenceSession(text.path, last_position="logits", precision="fp16")
    state = session.new_state()
    text.check(session, state, 0, 14, tolerance=5e-3)
    text.check(session, state, 14, 15, tolerance=5e-3)
    caches = {name: np.asarray(state[name]) for name in state.pairs}
    for cache in caches.values():
        assert cache.dtype == np.float32
        np.testing.assert_array_equal(cache, cache.astype(np.float16))
    # From the host's float32 copies.
    (expected,) = session.run(None, text.feeds(15, 16), state=state)
    (got,) = session.run(None, {**text.feeds(15, 16), **caches}, state=session.new_state())
    np.testing.assert_array_equal(got, expected)


def test_a_cache_of_fixed_size_is_truncated_in_place(onnxcl):
    form = FixedGroupQuery(1, np.random.default_rng(0))
    form.starts = lambda lengths, room: lengths
    session = onnxcl.InferenceSession(parse(form.graph))
    state = session.new_state()
    feeds, _ = form.step(24, np.array([0]), 9)
    session.run(None, {**feeds, **dict(zip(form.caches, form.first(), strict=True))}, state=state)
    expected = np.asarray(state["past_key"])
    state.truncate(4)
    feeds, _ = form.step(24, np.array([4]), 1)
    (present,) = session.run(["present_key"], feeds, state=state)
    expected[:, :, 4] = -feeds["x"].reshape(1, 2, 8)
    expected[:, :, 5:] = 0
    np.testing.assert_array_equal(present, expected)
    assert state.length == 5


def test_pairs_can_be_named(onnxcl):
    session = onnxcl.InferenceSession(
        parse("""(float[n,4] x, float[n,4] sum) => (float[n,4] total, float[n,4] y) {
            total = Add(sum, x) y = Neg(total) }""")
    )
    with pytest.raises(onnxcl.InvalidArgument, match="usual names"):
        session.new_state()
    with pytest.raises(onnxcl.InvalidArgument, match="no output 'all'"):
        session.new_state({"sum": "all"})
    state = session.new_state({"sum": "total"})
    for count in (1, 2, 3):
        np.testing.assert_array_equal(session.run(None, {"x": ROW}, state=state), [-count * ROW])
    with pytest.raises(onnxcl.InvalidArgument, match="'sum' is no cache"):
        state.truncate(1)
    other = onnxcl.InferenceSession(parse(Growing.graph))
    with pytest.raises(onnxcl.InvalidArgument, match="another model"):
        other.run(None, {"x": np.zeros((1, 2, 1, 8), np.float32)}, state=state)


@pytest.mark.full
@pytest.mark.parametrize(
    ("name", "frame", "others", "zeros"),
    [
        ("silero-vad", ("input", (1, 512)), {"sr": np.array(16000)}, [(2, 1, 128)]),
        (
            "gtcrn",
            ("mix", (1, 257, 1, 2)),
            {},
            [(2, 1, 16, 16, 33), (2, 3, 1, 1, 16), (2, 1, 33, 16)],
        ),
    ],
)
def test_recurrent_models(onnxcl, shared, name, frame, others, zeros):
    path = shared / "models" / name / "model.onnx"
    session, oracle = onnxcl.InferenceSession(path), onnxruntime.InferenceSession(path)
    state = session.new_state()
    carried = [np.zeros(shape, np.float32) for shape in zeros]
    random = np.random.default_rng(0)
    for _ in range(4):
        feeds = {frame[0]: random.standard_normal(frame[1], np.float32) / 4, **others}
        expected, *carried = oracle.run(None, feeds | dict(zip(state.pairs, carried, strict=True)))
        (got,) = session.run(None, feeds, state=state)
        np.testing.assert_allclose(got, expected, rtol=1e-3, atol=1e-4)
