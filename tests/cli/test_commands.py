"""Each command of onnx-run: its output, its JSON and its exit status."""

import json

import numpy as np
import onnx
import pytest
from text_models import save_data_set, save_model

HOST = ("--device", "reference")
WEIGHTS = np.random.default_rng(0).normal(size=(4, 3)).astype(np.float32)


@pytest.fixture
def dense(tmp_path):
    graph = "(float[N,4] x) => (float[N,3] y) { [fc] h = MatMul(x, w) [act] y = Relu(h) }"
    return save_model(tmp_path / "dense" / "model.onnx", graph, w=WEIGHTS)


def identity_case(folder, declared, given, wanted, **options):
    save_model(folder / "model.onnx", f"({declared} x) => ({declared} y) {{ y = Identity(x) }}")
    save_data_set(folder, [given], [wanted], **options)


def test_help_version_and_bad_usage(onnx_run, dense):
    assert all(name in onnx_run("--help").stdout for name in ("bench", "compare", "--precision"))
    assert "--runs" in onnx_run("bench", "--help").stdout
    assert onnx_run("--version").stdout.startswith("onnx-run ")
    assert "MODEL" in onnx_run(status=2).stderr
    assert "no such file or command" in onnx_run("bnech", status=2).stderr
    for flags in (["--nonsense"], ["--precision", "fp8"], ["--top", "0"]):
        assert flags[0] in onnx_run(dense, *flags, status=2).stderr


def test_run_on_the_device(onnx_run, dense, tmp_path):
    result = onnx_run(dense, "--input", "1,2,3,4", "--output-dir", tmp_path / "out", "--top", 1)
    wanted = np.maximum(np.float32([[1, 2, 3, 4]]) @ WEIGHTS, 0)
    np.testing.assert_allclose(np.load(tmp_path / "out/output_0.npy"), wanted, rtol=1e-6)
    assert "y: float32 1x3" in result.stdout and f"class {wanted.argmax()}" in result.stdout
    onnx_run(dense, "-i", "1,2,3,4", "-o", tmp_path / "pb", "--output-format", "pb", *HOST)
    proto = onnx.load_tensor(tmp_path / "pb/output_0.pb")
    np.testing.assert_allclose(onnx.numpy_helper.to_array(proto), wanted, rtol=1e-6)


def test_generated_indices_stay_in_their_table(onnx_run, tmp_path):
    graph = "(int64[200] ids) => (float[200] y) { y = Gather(table, ids) }"
    model = save_model(tmp_path / "m.onnx", graph, table=np.float32([0, 1, 2, 3, 4]))
    output = json.loads(onnx_run(model, "--json", *HOST).stdout)["outputs"][0]
    assert (output["min"], output["max"]) == (0, 4)


def test_a_failure_on_generated_inputs_names_the_flag(onnx_run, tmp_path):
    graph = "(float[N] x) => (float[2,2] y) { [fold] y = Reshape(x, shape) }"
    model = save_model(tmp_path / "m.onnx", graph, shape=np.int64([2, 2]))
    error = json.loads(onnx_run(model, "--json", *HOST, status=2).stdout)["error"]
    assert all(part in error for part in ("m.onnx", "fold", "Reshape", "--dim N="))


def test_a_failed_write_leaves_no_output(onnx_run, tmp_path):
    graph = "(float[2] x) => (float[2] a, float[2] b) { a = Neg(x) b = Abs(x) }"
    model = save_model(tmp_path / "m.onnx", graph)
    (tmp_path / "out/output_1.npy").mkdir(parents=True)
    assert "output_1.npy" in onnx_run(model, "-o", tmp_path / "out", *HOST, status=2).stderr
    assert [path.name for path in (tmp_path / "out").iterdir()] == ["output_1.npy"]


def test_missing_and_broken_files(onnx_run, dense, tmp_path):
    (tmp_path / "cut.onnx").write_bytes(dense.read_bytes()[:-30])
    for name in ("cut.onnx", "absent.onnx"):
        for command in ("run", "inspect", "bench", "compare"):
            assert name in onnx_run(command, tmp_path / name, *HOST, status=2).stderr
    assert "absent.npy" in onnx_run(dense, "-i", tmp_path / "absent.npy", *HOST, status=2).stderr


def test_devices(onnx_run):
    listing = json.loads(onnx_run("--json", "devices").stdout)
    chosen = [device for device in listing["devices"] if device["default"]]
    assert [device["index"] for device in chosen] == [listing["default"]]
    assert chosen[0]["name"] in onnx_run("devices").stdout


def test_no_such_device(onnx_run, dense):
    result = onnx_run(dense, "--device", "no such device", status=None)
    assert result.returncode in (2, 3) and "no such device" in result.stderr


def test_inspect_lists_every_unsupported_node(onnx_run, tmp_path):
    graph = "(float[N,?] x) => (float[N,?] y) { [a] h = example.One(x) [b] y = example.Two(h) }"
    model = save_model(tmp_path / "m.onnx", graph)
    listing = json.loads(onnx_run("inspect", model, "--json", status=2).stdout)
    assert [node["name"] for node in listing["unsupported"]] == ["a", "b"]
    assert listing["inputs"] == [{"name": "x", "type": "float32", "shape": ["N", None]}]
    assert listing["opsets"]["ai.onnx"] == 21
    assert "One" in onnx_run(model, *HOST, status=2).stderr


def test_inspect_plan(onnx_run, dense):
    command = ["inspect", dense, "--plan", "--dim", "N=8", "--no-cache"]
    plan = json.loads(onnx_run(*command, "--json").stdout)
    assert [[node["name"] for node in step["nodes"]] for step in plan["plan"]] == [["fc", "act"]]
    assert plan["programs_built"] == 0
    assert "fc (MatMul) + act (Relu)" in onnx_run(*command).stdout
    unfused = json.loads(onnx_run(*command, "--json", "--disable-pass", "all").stdout)
    assert unfused["launches"] > plan["launches"]


def test_bench(onnx_run, dense, tmp_path):
    command = ["bench", dense, "--runs", 3, "--cache-dir", tmp_path / "cache", "--no-transfer"]
    trace = tmp_path / "trace.json"
    first = json.loads(onnx_run(*command, "--json", "--profile", "--trace", trace).stdout)
    assert 0 < first["median_ms"] <= first["p90_ms"] and first["compile_ms"] < first["first_run_ms"]
    assert first["programs_built"] > 0 and first["host_nodes"] == first["steady_allocations"] == 0
    assert first["device_bytes"] >= first["weight_bytes"] >= WEIGHTS.nbytes
    assert first["arena_bytes"] >= first["arena_lower_bound_bytes"]
    events = json.loads(trace.read_text())["traceEvents"]
    assert len(events) == len(first["profile"]) == first["launches"]
    second = onnx_run(*command, "--profile", "--output-dir", tmp_path / "out").stdout
    assert "programs: 0 built" in second and "GFLOP/s" in second
    assert np.load(tmp_path / "out/output_0.npy").shape == (1, 3)


def test_test_judges_every_kind_of_value(onnx_run, tmp_path):
    ones = np.ones(2, np.float32)
    special = np.float32([np.nan, np.inf])
    large = np.int64([2**60, 1])
    words = np.array(["a", "b"], object)
    cases = {
        "good_close": ("float[2]", ones, ones * 1.0005, None),
        "good_special": ("float[2]", special, special, {"rel_l2": 0}),
        "good_rel_l2": ("float[2]", ones, ones * 1.05, {"rel_l2": 0.1}),
        "good_atol": ("float[2]", ones, ones + 1, {"atol": 1}),
        "good_strings": ("string[2]", words, words, None),
        "good_sequence": ("seq(float[2])", [ones, ones], [ones, ones], None),
        "bad_far": ("float[2]", ones, ones * 1.002, {}),
        "bad_nan": ("float[2]", special, ones, {"rel_l2": 1e9}),
        "bad_nan_atol": ("float[2]", special, ones, {"atol": 1e9}),
        "bad_sign": ("float[2]", special, -special, None),
        "bad_rel_l2": ("float[2]", ones, ones * 1.0005, {"rel_l2": 1e-4}),
        "bad_zero": ("float[2]", ones, ones * 0, {"rel_l2": 1}),
        "bad_shape": ("float[2]", ones, ones[None], None),
        "bad_type": ("float[2]", ones, ones.astype(np.float64), None),
        "bad_integer": ("int64[2]", large, large + np.int64([1, 0]), None),
        "bad_strings": ("string[2]", words, words[::-1], None),
        "bad_sequence": ("seq(float[2])", [ones, ones], [ones], None),
        "bad_tolerance": ("float[2]", ones, ones, {"rel_l2": "loose"}),
        "bad_flags": ("float[2]", ones, ones, {"flags": ["--nonsense"]}),
        "bad_model": ("float[2]", ones, ones, None),
        "bad_second_set": ("float[2]", ones, ones, None),
        "good_data_json": ("float[2]", ones, ones * 1.05, None),
    }
    for name, (declared, given, wanted, tolerance) in cases.items():
        identity_case(tmp_path / "deep" / name, declared, given, wanted, tolerance=tolerance)
    (tmp_path / "deep/bad_model/model.onnx").write_bytes(b"\xff" * 9)
    (tmp_path / "deep/good_data_json/data.json").write_text('{"rtol": 0.1, "atol": 0}')
    save_data_set(tmp_path / "deep/bad_second_set", [ones], [-ones], index=1)

    report = json.loads(onnx_run("test", tmp_path, "--json", *HOST, status=1).stdout)
    verdicts = {case["name"]: case["verdict"] == "passed" for case in report["cases"]}
    assert verdicts == {name: name.startswith("good") for name in cases}
    assert onnx_run(*HOST, "test", tmp_path, status=1).stdout.endswith("7 passed, 15 failed\n")


def test_test_applies_a_folders_flags(onnx_run, tmp_path):
    ones = np.ones((1, 2), np.float32)
    identity_case(tmp_path, "float[1,2]", ones, ones, tolerance={"flags": ["--max-nodes", "0"]})
    assert "limit of 0" in onnx_run("test", tmp_path, *HOST, status=1).stdout


def test_test_refuses_to_pass_on_nothing(onnx_run, tmp_path):
    assert "no test data" in onnx_run("test", tmp_path, status=2).stderr
