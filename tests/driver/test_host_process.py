"""What a driver would do to the application's process. Each script has a process of its own."""

import os
import subprocess
import sys
import textwrap

import pytest
from text_models import save_model

NEGATION = "(float[3] x) => (float[3] y) { y = Neg(x) }"
PRELUDE = """
import multiprocessing, resource, signal
import numpy as np, onnxcl
feed = {"x": np.ones(3, np.float32)}
"""


@pytest.fixture
def run_script(root, build_dir, tmp_path):
    def run(script, graph=NEGATION):
        save_model(tmp_path / "model.onnx", graph)
        env = {
            **os.environ,
            "PYTHONPATH": str(root / "runtime/bindings/python"),
            "ONNXCL_LIBRARY": str(build_dir / "libonnxcl.so"),
        }
        command = [sys.executable, "-c", PRELUDE + textwrap.dedent(script)]
        result = subprocess.run(
            command, cwd=tmp_path, env=env, capture_output=True, text=True, timeout=120, check=False
        )
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout

    return run


def test_a_forked_child_gets_an_error_and_the_parent_goes_on(run_script):
    output = run_script("""
        session = onnxcl.InferenceSession("model.onnx")
        session.run(None, feed)
        def child():
            for load in (lambda _: session, onnxcl.InferenceSession):
                try:
                    load("model.onnx").run(None, feed)
                except onnxcl.Error as error:
                    print(error, flush=True)
        process = multiprocessing.get_context("fork").Process(target=child, daemon=True)
        process.start()
        process.join(30)
        assert process.exitcode == 0
        assert session.run(None, feed)[0][0] == -1
    """)
    assert output.count("forked") == 2


def test_the_applications_signal_handlers_stay(run_script):
    run_script("""
        seen = []
        signals = [signal.SIGUSR1, signal.SIGTERM, signal.SIGFPE, signal.SIGABRT] * 2
        for number in signals:
            signal.signal(number, lambda number, _: seen.append(number))
        onnxcl.InferenceSession("model.onnx", cache_dir="cache").run(None, feed)
        for number in signals:
            signal.raise_signal(number)
        assert seen == signals
    """)


def test_running_out_of_memory_is_an_error(run_script):
    graph = "(float[1] x, int64[1] n) => (float[m] y) { y = Expand(x, n) }"
    script = """
        session = onnxcl.InferenceSession("model.onnx")
        session.run(None, {"x": [1.0], "n": [8]})
        used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (used + 2**29, used + 2**29))
        try:
            session.run(None, {"x": [1.0], "n": [2**28]})
        except onnxcl.Error as error:
            print(error)
        assert len(session.run(None, {"x": [1.0], "n": [8]})[0]) == 8
    """
    assert "memory" in run_script(script, graph).lower()


def test_the_process_may_fork_and_end_while_chains_are_built(run_script):
    graph = """(float[3] x) => (float[3] y) {
        a = Softmax(x)  b = CumSum(a, axis)  c = LogSoftmax(b)  y = CumSum(c, axis) }"""
    graph = graph.replace(" {", " <int64 axis = {0}> {", 1)
    script = """
        import ctypes, os, time
        session = onnxcl.InferenceSession("model.onnx", cache_dir="cache")
        for _ in range(40):
            session.run(None, feed)
        time.sleep(0.2)
        # Not by Python's own way out, which would close the device first.
        leave = ctypes.CDLL(None).exit
        if (child := os.fork()) == 0:
            leave(7)
        assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 7
        leave(0)
    """
    run_script(script, graph)
