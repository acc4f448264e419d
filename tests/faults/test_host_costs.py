"""Models that are long, deep or wide must not need a large stack, nor time beyond their size."""

import os
import subprocess
import sys
import time

import numpy as np
import pytest
from text_models import save_model

# In a process of its own, since an overflow ends it.
ON_A_SMALL_STACK = """
import sys, threading, numpy, onnxcl
def run():
    session = onnxcl.InferenceSession(sys.argv[1], device=sys.argv[2])
    for size in (3, 70):
        print(session.run(None, {"x": numpy.ones((1, 1, size), numpy.float32)})[0].sum())
threading.stack_size(256 << 10)
threading.Thread(target=run).start()
"""
ONE = np.array([1])


def chain(start, step, count, end):
    steps = "\n".join(step.format(last=f"v{i}", next=f"v{i + 1}") for i in range(count))
    return f"{start}\n{steps}\n{end.format(last=f'v{count}')}"


def nested_ifs(depth):
    body = "r0 = Neg(x)"
    for level in range(depth):
        body = f"""r{level + 1} = If(yes)<
            then_branch = t() => (float[1,1,n] r{level}) {{ {body} }},
            else_branch = e() => (float[1,1,n] e{level}) {{ e{level} = Neg(x) }}>"""
    return f"{body}\ny = Neg(r{depth})"


RESHAPE = "y = Reshape(x, {last})"
# Each with the sums for 3 and for 70 ones.
DEEP_BODIES = {
    "shapes": (chain("v0 = Shape(x)", "{next} = Mul({last}, one)", 3000, RESHAPE), 3, 70),
    "quotients": (
        chain(
            "v0 = Shape(x)",
            "a{next} = Add({last}, one) b{next} = Div(a{next}, two) {next} = Max(b{next}, one)",
            1000,
            "c = Cast<to = 1>({last}) s = ReduceSum<keepdims = 0>(c) y = Mul(x, s)",
        ),
        9,
        210,
    ),
    "constants": (
        chain(
            "s = Shape(x) v0 = Cast<to = 1>(s)",
            "{next} = Round({last})",
            2000,
            "t = Cast<to = 7>({last}) y = Reshape(x, t)",
        ),
        3,
        70,
    ),
    "concatenations": (
        chain("v0 = Abs(x)", "{next} = Concat<axis = 2>({last}, x)", 1000, "y = Abs({last})"),
        3003,
        70070,
    ),
    "views": (
        chain(
            "v0 = Abs(x)",
            "t{next} = Transpose({last}) {next} = Reshape(t{next}, row)",
            1000,
            "y = Abs({last})",
        ),
        3,
        70,
    ),
    "branches": (nested_ifs(30), 3, 70),
}


@pytest.mark.parametrize("kind", DEEP_BODIES)
def test_a_small_stack_is_enough(root, build_dir, tmp_path, kind):
    body, *sums = DEEP_BODIES[kind]
    model = save_model(
        tmp_path / "model.onnx",
        f"(float[1,1,n] x) => (float[1,1,m] y) {{ {body} }}",
        one=ONE,
        two=2 * ONE,
        row=np.array([1, 1, -1]),
        yes=True,
    )
    settings = {"PYTHONPATH": root / "runtime/bindings/python", "ONNXCL_BUILD": build_dir}
    command = [sys.executable, "-c", ON_A_SMALL_STACK, model, "cpu"]
    result = subprocess.run(command, env=os.environ | settings, capture_output=True, text=True)
    assert (result.returncode, [*map(float, result.stdout.split())]) == (0, sums), result.stderr


def loop(state, body):
    return f"""Loop(n, yes, start)<body = b(int64 i, bool c, {state} a) => (bool d, {state} e) {{
        d = Identity(c) {body} }}>"""


ROWS = "seq(float[256])"
APPEND = "row = Gather(x, i) {} = SequenceInsert(a, row)"
COUNT = "count = SequenceLength(all) y = Cast<to = 1>(count)"
LOOPS = {
    "outer input": f"""start = Gather(x, zero)
        all = {loop("float[256]", "row = Gather(x, i) e = Add(a, row)")}
        top = ReduceMax<keepdims = 0>(all) y = Sub(top, unit)""",
    "append": f"start = SequenceEmpty() all = {loop(ROWS, APPEND.format('e'))} {COUNT}",
    "append in a branch": "start = SequenceEmpty() all = "
    + loop(
        ROWS,
        f"""k = Mod(i, ten) keep = Greater(k, zero) e = If(keep)<
            then_branch = t() => ({ROWS} longer) {{ {APPEND.format("longer")} }},
            else_branch = f() => ({ROWS} same) {{ same = Identity(a) }}>""",
    )
    + " kept = SequenceLength(all) tenth = Div(n, ten) total = Add(kept, tenth)"
    + " y = Cast<to = 1>(total)",
    "outer sequence": f"""empty = SequenceEmpty()
        rows = {loop(ROWS, APPEND.format("e")).replace("start", "empty")}
        start = Gather(x, zero)
        all = {loop("float[256]", "row = SequenceAt(rows, i) e = Add(a, row)")}
        top = ReduceMax<keepdims = 0>(all) y = Sub(top, unit)""",
}


def quickest(work):
    times = []
    for _ in range(3):
        start = time.process_time()
        work()
        times.append(time.process_time() - start)
    return min(times)


@pytest.mark.parametrize("kind", LOOPS)
def test_loops_take_linear_time(onnxcl, tmp_path, kind):
    graph = f"(float[t,256] x, int64 n) => (float y) {{ {LOOPS[kind]} }}"
    model = save_model(tmp_path / "m.onnx", graph, yes=True, zero=0, ten=10, unit=np.float32(1))
    session = onnxcl.InferenceSession(model)

    def seconds(trips):
        feed = {"x": np.ones((trips, 256), np.float32), "n": trips}
        assert session.run(None, feed)[0] == trips
        return quickest(lambda: session.run(None, feed))

    assert seconds(3000) < 30 * seconds(300)


def test_a_sequence_that_is_read_later_is_not_changed(onnxcl, tmp_path):
    body = """longer = SequenceInsert(a, x) e = SequenceInsert(a, x)
              was = SequenceLength(a) is = SequenceLength(longer) sizes = Mul(was, is)"""
    graph = f"""(float[2] x, int64 n) => (int64[n] y, int64 first) {{
        start = SequenceConstruct(x)
        all, y = Loop(n, yes, start)<body = b(int64 i, bool c, seq(float[2]) a) =>
            (bool d, seq(float[2]) e, int64 sizes) {{ d = Identity(c) {body} }}>
        first = SequenceLength(start) }}"""
    session = onnxcl.InferenceSession(save_model(tmp_path / "m.onnx", graph, yes=True))
    sizes, first = session.run(None, {"x": np.ones(2, np.float32), "n": 3})
    assert (sizes.tolist(), first) == ([2, 6, 12], 1)


def test_a_loop_is_stopped_when_its_output_passes_the_limit(onnx_run, tmp_path):
    graph = """(float[100] x, int64 n) => (float[t,100] y) {
        y = Loop(n, yes)<body = b(int64 i, bool c) => (bool d, float[100] e) {
            d = Identity(c) e = Neg(x) }> }"""
    model = save_model(tmp_path / "m.onnx", graph, yes=True)
    flags = ["--input", "n=90000000", "--max-tensor-bytes", "4000", "--device", "reference"]
    assert "11x100" in onnx_run(model, *flags, status=2, timeout=60).stderr


def test_a_wide_concatenation_is_planned_in_linear_time(onnxcl, tmp_path):
    def seconds(count):
        parts = "\n".join(f"t{i} = Add(x, c{i})" for i in range(count))
        names = ", ".join(f"t{i}" for i in range(count))
        graph = f"(float[n,8] x) => (float[m,8] y) {{ {parts} y = Concat<axis = 0>({names}) }}"
        addends = {f"c{i}": np.float32(i) for i in range(count)}
        model = save_model(tmp_path / "m.onnx", graph, **addends)
        feed = {"x": np.zeros((3, 8), np.float32)}
        assert onnxcl.InferenceSession(model).run(None, feed)[0][-1, -1] == count - 1
        return quickest(lambda: onnxcl.InferenceSession(model).run(None, feed))

    assert seconds(2000) < 30 * seconds(200)


@pytest.mark.parametrize("target", ["CPU", "Mali-G610"])
@pytest.mark.parametrize(("length", "k"), [(40_001, 10), (16_385, 128), (2_000, 700), (5, 5)])
def test_top_k_keeps_ties_in_order(onnxcl, tmp_path, target, length, k):
    graph = f"(float[2,n] x) => (float[2,{k}] y, int64[2,{k}] i) {{ y, i = TopK(x, k) }}"
    model = save_model(tmp_path / "m.onnx", graph, k=np.array([k]))
    ties = np.random.default_rng(0).integers(0, 1000, length)
    x = np.stack([ties, np.arange(length)]).astype(np.float32)
    _, indices = onnxcl.InferenceSession(model, target=target).run(None, {"x": x})
    np.testing.assert_array_equal(indices, np.argsort(-x, axis=1, kind="stable")[:, :k])


def test_a_small_top_k_costs_far_less_than_a_sort(onnxcl, tmp_path):
    graph = "(float[n] x) => (float[10] y, int64[10] i) { y, i = TopK(x, k) }"
    session = onnxcl.InferenceSession(save_model(tmp_path / "m.onnx", graph, k=np.array([10])))
    x = np.random.default_rng(0).normal(size=2_000_000).astype(np.float32)
    assert quickest(lambda: session.run(None, {"x": x})) < quickest(x.argsort)
