"""What the importer accepts, and how it refuses the rest."""

import numpy as np
import onnx
import onnx.parser
import pytest
from onnx import helper, numpy_helper
from text_models import save_data_set, save_model

ADD = "(float[512] x) => (float[512] y) { y = Add(x, w) }"
WEIGHTS = np.arange(512, dtype=np.float32)
FUNCTIONS = '<ir_version: 10, opset_import: ["" : 21, "local" : 1]>'
FUNCTION = '<domain: "local", opset_import: ["" : 21, "local" : 1]>'


@pytest.fixture
def refusal(onnx_run):
    def run(path, *flags):
        message = onnx_run(path, "--device", "reference", *flags, status=2, timeout=20).stderr
        assert path.name in message or "unsupported" in message
        return message

    return run


@pytest.fixture
def check(onnx_run):
    def run(folder, inputs, outputs):
        save_data_set(folder, inputs, outputs)
        onnx_run("test", "--device", "reference", folder)

    return run


def save_external(folder, location, **entries):
    path = save_model(folder / "model.onnx", ADD, w=WEIGHTS)
    model = onnx.load(path)
    tensor = model.graph.initializer[0]
    tensor.ClearField("raw_data")
    tensor.data_location = onnx.TensorProto.EXTERNAL
    for key, value in {"location": location, **entries}.items():
        tensor.external_data.add(key=key, value=str(value))
    path.write_bytes(model.SerializeToString())
    return path


@pytest.mark.parametrize(
    ("start", "named"),
    [
        (b"", "empty"),
        (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS"),
        (b"\n<!DOCTYPE html><html>", "HTML"),
        (b"PK\x03\x04archive/data.pkl", "PyTorch"),
        (b"\x80\x02\x8a\x0a", "PyTorch"),
        (b"\x1c\0\0\0TFL3", "TFLite"),
        (b"\x14\0\0\0ORTM", "use the .onnx file"),
        (b'\x40\0\0\0\0\0\0\0{"weight"', "safetensors"),
        (b"\x08\x07", "no graph"),
    ],
)
def test_other_files_are_named(refusal, tmp_path, start, named):
    (tmp_path / "model.onnx").write_bytes(start)
    assert named in refusal(tmp_path / "model.onnx")


def test_truncated_weights(refusal, tmp_path):
    path = save_model(tmp_path / "model.onnx", ADD, w=WEIGHTS)
    path.write_bytes(path.read_bytes()[:1500])
    assert "truncated" in refusal(path)


def test_external_weights_at_an_odd_offset(check, tmp_path):
    save_external(tmp_path, "parts/w.bin", offset=3)
    (tmp_path / "parts").mkdir()
    (tmp_path / "parts/w.bin").write_bytes(b"pad" + WEIGHTS.tobytes())
    check(tmp_path, [WEIGHTS], [2 * WEIGHTS])


def test_hugging_face_cache_layout(check, tmp_path):
    save_external(tmp_path / "blobs", "model.onnx.data").rename(tmp_path / "blobs/a")
    (tmp_path / "blobs/b").write_bytes(WEIGHTS.tobytes())
    snapshot = tmp_path / "snapshots/main"
    snapshot.mkdir(parents=True)
    (snapshot / "model.onnx").symlink_to("../../blobs/a")
    (snapshot / "model.onnx.data").symlink_to("../../blobs/b")
    check(snapshot, [WEIGHTS], [2 * WEIGHTS])


@pytest.mark.parametrize("location", ["../w.bin", "{outside}", "link", "folder_link/w.bin"])
def test_external_weights_stay_in_the_folder(refusal, tmp_path, location):
    outside = tmp_path / "w.bin"
    outside.write_bytes(WEIGHTS.tobytes())
    path = save_external(tmp_path / "model", location.format(outside=outside))
    (path.parent / "link").symlink_to(outside)
    (path.parent / "folder_link").symlink_to(tmp_path)
    assert "outside the model's folder" in refusal(path)


@pytest.mark.parametrize(
    ("entries", "named"),
    [
        ({"offset": 4}, "past the end"),
        ({"offset": -4}, "past the end"),
        ({"offset": 2**63 - 1}, "past the end"),
        ({"length": 8}, "needs 2048"),
        ({"offset": "x"}, "not a number"),
    ],
)
def test_external_ranges(refusal, tmp_path, entries, named):
    (tmp_path / "w.bin").write_bytes(WEIGHTS.tobytes())
    assert named in refusal(save_external(tmp_path, "w.bin", **entries))


@pytest.mark.parametrize(
    ("body", "named"),
    [
        ("y = Relu<slope=2>(x)", "attribute 'slope'"),
        ('y = Gelu<approximate="fast">(x)', "unsupported node 'y' (Gelu): attribute 'approximate'"),
        ('y = RNN<activations=["Soft"]>(x, x, x)', "unsupported node 'y' (RNN): unknown activat"),
        ('y = GRU<activations=["Tanh"]>(x, x, x)', "unsupported node 'y' (GRU): expected 2 activ"),
        ('y = Conv<auto_pad="SAME">(x, x)', "unsupported node 'y' (Conv): attribute 'auto_pad'"),
        ("y = Cast<to=14>(x)", "element type 14"),
        ("y = Elu<alpha=2>(x)", "wrong type"),
        ("y = Relu(z) z = Neg(y)", "cycle"),
        ("y = Identity(z) z = Identity(y)", "cycle"),
        ("y = Relu(x) y = Neg(x)", "defined twice"),
        ("y = Add(x)", "input 1 is missing"),
        ("y = Transpose<perm=[1]>(x)", "node 'y' (Transpose): axis 1"),
        ("i = Constant<value_ints=[0, 2]>() y = Gather(x, i)", "index out of range"),
    ],
)
def test_bad_nodes(refusal, tmp_path, body, named):
    path = save_model(tmp_path / "model.onnx", f"(float[2] x) => (float[2] y) {{ {body} }}")
    assert named in refusal(path)


@pytest.mark.parametrize(
    ("body", "named"),
    [
        ("y = Relu(x, x)", "input 1"),
        ("z, y = Relu(x)", "output 1"),
        ("y = com.microsoft.MoE<use_sparse_mixer=1>(x, x, x)", "use_sparse_mixer"),
        ("y = com.microsoft.nchwc.ReorderInput(x)", "ORT_ENABLE_EXTENDED"),
    ],
)
def test_inspect_lists_what_is_not_implemented(onnx_run, tmp_path, body, named):
    path = save_model(tmp_path / "model.onnx", f"(float[2] x) => (float[2] y) {{ {body} }}")
    assert named in onnx_run("inspect", path, status=2).stdout


def test_a_newer_opset_needs_the_option(onnx_run, refusal, tmp_path):
    newer = onnx.defs.onnx_opset_version() + 1
    path = save_model(tmp_path / "model.onnx", ADD, newer, w=WEIGHTS)
    assert "--allow-newer-opsets" in refusal(path)
    save_data_set(tmp_path, [WEIGHTS], [2 * WEIGHTS])
    result = onnx_run("test", tmp_path, "--allow-newer-opsets")
    assert f"opset {newer} runs as opset {newer - 1}" in result.stderr


def test_unsorted_nodes(check, tmp_path):
    save_model(tmp_path / "model.onnx", "(float[512] x) => (float[512] y) { y=Neg(z) z=Add(x,x) }")
    check(tmp_path, [WEIGHTS], [-2 * WEIGHTS])


def test_sparse_initializer(check, tmp_path):
    path = save_model(tmp_path / "model.onnx", "(float[2,2] x) => (float[2,2] y) { y = Add(x, w) }")
    model = onnx.load(path)
    values = numpy_helper.from_array(np.float32([5, 7]), "w")
    indices = numpy_helper.from_array(np.int64([[0, 1], [1, 0]]))
    model.graph.sparse_initializer.append(helper.make_sparse_tensor(values, indices, [2, 2]))
    onnx.save(model, path)
    check(tmp_path, [np.ones((2, 2), np.float32)], [np.float32([[1, 6], [8, 1]])])


def save_with_functions(folder, call, functions):
    graph = f"g (float[2] x) => (float[2] y) {{ {call} }}"
    text = " ".join([FUNCTIONS, graph, *(FUNCTION + function for function in functions)])
    onnx.save(onnx.parser.parse_model(text), folder / "model.onnx")
    return folder / "model.onnx"


def test_functions_pass_attributes_on(check, tmp_path):
    functions = [
        "Leak <slope: float = 0.5> (a, low) => (b) "
        "{ c = LeakyRelu<alpha: float = @slope>(a) b = Clip(c, low) }",
        "Twice <first> (a) => (b) { c = local.Leak<slope: float = @first>(a) b = local.Leak(c) }",
    ]
    save_with_functions(tmp_path, "y = local.Twice<first=0.25>(x)", functions)
    check(tmp_path, [np.float32([-8, 3])], [np.float32([-1, 3])])


def test_fp32_nodes_must_exist(onnx_run, tmp_path):
    call = """yes = Constant<value = bool {1}>() z = local.F(x) y = If(yes) <
      then_branch = t () => (float[2] kept) { kept = Abs(z) },
      else_branch = e () => (float[2] other) { other = Neg(z) }>"""
    path = save_with_functions(tmp_path, call, ["F (a) => (b) { b = Neg(a) }"])
    run = [path, "--device", "reference", "--precision", "fp16", "--fp32-node", "kept"]
    onnx_run(*run, "--fp32-node", "z/b", "--fp32-node", "other")
    assert "no node named 'z/c'" in onnx_run(*run, "--fp32-node", "z/c", status=2).stderr


def test_recursive_function(refusal, tmp_path):
    path = save_with_functions(tmp_path, "y = local.F(x)", ["F (a) => (b) { b = local.F(a) }"])
    assert "nested deeper than the limit of 64" in refusal(path)


def test_functions_that_multiply(refusal, tmp_path):
    doubling = "F{0} (a) => (b) {{ c = local.F{1}(a) b = local.F{1}(c) }}"
    functions = [doubling.format(i, i + 1) for i in range(40)] + ["F40 (a) => (b) { b = Neg(a) }"]
    path = save_with_functions(tmp_path, "y = local.F0(x)", functions)
    assert "more nodes than the limit" in refusal(path)


def test_size_limit_holds_for_a_reused_graph(onnx_run, tmp_path):
    save_model(tmp_path / "model.onnx", "(float[n] x) => (float[n] y) { y = Neg(x) }")
    for index, size in enumerate([100, 101]):
        save_data_set(tmp_path, [WEIGHTS[:size]], [-WEIGHTS[:size]], index)
    result = onnx_run(
        "test", "--device", "reference", "--max-tensor-bytes", 400, tmp_path, status=1
    )
    assert "404 bytes, over the limit of 400" in result.stdout


def test_endless_loop_is_capped(refusal, tmp_path):
    graph = """(float[2] x) => (float[2] y) {
      y = Loop("", "", x) <body = b (int64 i, bool c, float[2] p) => (bool d, float[2] q) {
        d = Identity(c) q = Neg(p) }> }"""
    path = save_model(tmp_path / "model.onnx", graph)
    assert "limit of 50 iterations" in refusal(path, "--max-loop-iterations", 50)
