"""compare --fix, and the precision file that it writes."""

import itertools

import numpy as np
import onnx
import pytest
from text_models import save_model

RANDOM = np.random.default_rng(0)
LAYERS = 8
X = RANDOM.normal(size=(4, 16)).astype(np.float32)


def chain(path, scales=(), offset_after=None):
    """Rotations, of which some are scaled. An offset that the next one cancels costs precision."""
    weights, lines = {"offset": np.float32(500)}, []
    for i in range(LAYERS):
        w = np.linalg.qr(RANDOM.normal(size=(16, 16)))[0] * dict(scales).get(i, 1)
        weights[f"w{i}"] = np.float32(w - w.mean(0) if i - 1 == offset_after else w)
        last = f"t{i + 1} = Add(p{i}, offset)" if i == offset_after else f"t{i + 1} = Neg(p{i})"
        lines.append(f'["block{i}/product"] p{i} = MatMul(t{i}, w{i}) ["block{i}/last"] {last}')
    graph = f"(float[4,16] t0) => (float[4,16] t{LAYERS}) {{ {' '.join(lines)} }}"
    return save_model(path, graph, **weights)


@pytest.fixture
def overflowing(tmp_path):
    return chain(tmp_path / "model.onnx", {1: 1e3, 2: 1e3, 3: 1e-3})


def blocks(result):
    return {name.split("/")[0] for name in result["fix"]["fp32_nodes"]}


@pytest.mark.parametrize("precision", ["fp16", pytest.param("fp16-fast", marks=pytest.mark.full)])
def test_fixes_overflow_and_lost_precision_together(compare, tmp_path, precision):
    model = chain(tmp_path / "model.onnx", {1: 1e3, 2: 1e3, 3: 1e-3, 4: 1e-3}, offset_after=5)
    file = tmp_path / "model.precision"
    result = compare(model, "--precision", precision, "--fix", file)
    assert {"block3", "block6"} <= blocks(result) <= {"block2", "block3", "block5", "block6"}
    fix = result["fix"]
    assert fix["narrow_share_of_multiply_adds"] == 1 - len(blocks(result)) / LAYERS
    assert min(fix["narrow_ms"], fix["fixed_ms"], fix["fp32_ms"]) > 0
    assert file.read_text().startswith("onnxcl precision 1\n")
    again = compare(model, "--precision-file", file)
    assert again["precision"] == precision and again["outputs"] == result["outputs"]


def test_measured_ranges_replace_the_guess_that_an_exponential_is_large(compare, tmp_path):
    graph = """(float[4,16] x) => (float[4,16] y) {
        a = MatMul(x, w) b = Add(a, offset) c = MatMul(b, centred) grown = Exp(c)
        d = MatMul(grown, w) e = MatMul(d, w) f = MatMul(e, w) g = MatMul(f, w) y = MatMul(g, w)
    }"""
    w = np.float32(np.linalg.qr(RANDOM.normal(size=(16, 16)))[0])
    model = save_model(
        tmp_path / "m.onnx", graph, w=w, centred=w - w.mean(0), offset=np.float32(500)
    )
    flags = ["--precision", "fp16", "--fix", tmp_path / "file", "--save", tmp_path / "saved"]
    result = compare(model, *flags)
    assert result["fix"]["narrow_share_of_multiply_adds"] > 0.5
    assert "products-fit-half" in (tmp_path / "file").read_text()
    assert compare(model, "--precision-file", tmp_path / "file")["outputs"] == result["outputs"]
    assert compare(tmp_path / "saved")["outputs"] == result["outputs"]


def test_no_budget_still_gives_a_file_that_passes(compare, tmp_path):
    model = chain(tmp_path / "model.onnx", offset_after=5)
    result = compare(model, "--precision", "fp16", "--fix", tmp_path / "file", "--budget", 0)
    assert result["fix"]["ran_out_of_time"] and len(blocks(result)) == LAYERS
    # A scope that is kept whole takes one line.
    proto = onnx.load(model)
    for node in proto.graph.node:
        node.name = "net[0]/" + node.name
    onnx.save(proto, model)
    result = compare(model, "--precision", "fp16", "--fix", tmp_path / "file", "--budget", 0)
    assert result["fix"]["fp32_nodes"] == [r"net\[0]/*"]


def test_writes_nothing_that_cannot_help_or_would_destroy(compare, overflowing, tmp_path):
    other = chain(tmp_path / "other.onnx")
    flags = ["--precision", "fp16", "--fix"]
    result = compare(overflowing, "--reference", other, *flags, tmp_path / "file", status=1)
    assert not result["fix"]["succeeded"] and not (tmp_path / "file").exists()
    assert result["precision"] == "fp32" and result["verdict"]["cause"] == "models_differ"
    before = other.read_bytes()
    assert "not a precision file" in compare(overflowing, *flags, other, status=2)["error"]
    assert other.read_bytes() == before
    assert "narrow" in compare(overflowing, "--fix", tmp_path / "file", status=2)["error"]


def test_nan_points_to_the_fix_and_patterns_cure_it(onnx_run, overflowing):
    run = [overflowing, "--precision", "fp16"]
    assert "--precision fp16 --fix FILE" in onnx_run(*run).stderr
    assert "NaN" not in onnx_run(*run, "--fp32-node", "block[23]/*").stderr
    assert "no node named 'head/*'" in onnx_run(*run, "--fp32-node", "head/*", status=2).stderr


def test_python_and_the_command_line_read_an_edited_file(onnx_run, onnxcl, overflowing, tmp_path):
    file = tmp_path / "file"
    text = (
        "\ufeffonnxcl precision 1\n\n# Edited.\n precision\tfp16\nfp32  block2/product \nfp32 *3/p*"
    )
    file.write_text(text, encoding="utf-8", newline="\r\n")
    np.save(tmp_path / "x.npy", X)
    onnx_run(overflowing, "-i", tmp_path / "x.npy", "--precision-file", file, "-o", tmp_path)

    def run(**options):
        return onnxcl.InferenceSession(overflowing, **options).run(None, {"t0": X})[0]

    fixed, exact = run(precision_file=file), run()
    assert np.array_equal(fixed, np.load(tmp_path / "output_0.npy"))
    assert 1e-5 < np.linalg.norm(fixed - exact) / np.linalg.norm(exact) < 1e-2
    assert np.array_equal(run(precision_file=file, precision="fp32"), exact)


def test_a_bad_file_says_why(onnx_run, overflowing, tmp_path):
    cases = {
        b"": "does not begin with 'onnxcl precision 1'",
        b"onnxcl precision 2\n": "version 2",
        b"onnxcl precision 1\nfp32 block1/last\n": "no line 'precision NAME'",
        b"onnxcl precision 1\nprecision fp8\n": "line 2: 'fp8' is not one of",
        b"onnxcl precision 1\nprecision fp16\nblock1/last\n": "line 3: expected",
        b"onnxcl precision 1\nprecision fp16\nfp32 absent\n": "no node named 'absent'",
        "onnxcl precision 1\n".encode("utf-16"): "UTF-16",
    }
    file = tmp_path / "file"
    for contents, message in itertools.chain([(None, "cannot be read")], cases.items()):
        if contents is not None:
            file.write_bytes(contents)
        result = onnx_run(overflowing, "--device", "reference", "--precision-file", file, status=2)
        assert message in result.stderr
