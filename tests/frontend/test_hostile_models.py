"""Models of the kinds that crash, hang or pass a limit unless they are checked for."""

import numpy as np
import onnx
import onnx.parser
import pytest
from text_models import save_data_set, save_model

REFUSED = {
    "zero_points_for_a_scalar": (
        """(float x) => (float8e5m2 y) <float s={1}, int8[2] codes={0, 0}> {
          z = Cast<to=19>(codes) y = QuantizeLinear(x, s, z) }""",
        "a single zero point",
    ),
    "quantizing_to_bool": (
        "(float[2] x) => (bool[2] y) <float s={1}, bool z={0}> { y = QuantizeLinear(x, s, z) }",
        "cannot quantize to bool",
    ),
    "stride_that_wraps_to_zero": (
        """(float[1,1,1] x) => (float[] y) <int64[1] image={4}, int64[1] block={1}> {
          y = Col2Im<strides=[4294967296]>(x, image, block) }""",
        "too large",
    ),
    "window_with_too_many_taps": (
        """(float[1,1,1,1] x) => (float[] y) {
          y = MaxPool<kernel_shape=[65536, 65536], auto_pad="SAME_UPPER">(x) }""",
        "too many elements",
    ),
    "endless_search_for_a_factor": (
        f"(float[1,2,1] x) => (float[] y) <int64 n={{{2**63 - 25}}}> {{ y = DFT(x, n) }}",
        "overflows",
    ),
    "scaled_extent_overflows": (
        f"""(float[0,{2**55}] x) => (float[] y) <float[2] scales={{1, 1000.1}}> {{
          y = Resize(x, "", scales) }}""",
        "overflows",
    ),
    "pattern_deeper_than_the_stack": (
        """() => (bool[1] y) <string[1] x={"a"}> {
          y = RegexFullMatch<pattern="((a?){1000}){15}">(x) }""",
        "unsupported node 'y'",
    ),
}
OVER_1000_BYTES = {
    "host_result": "(float[300,0,0] x) => (float[300] y) { y = Det(x) }",
    "numbers_as_strings": "(uint8[300] x) => (string[300] y) { y = Cast<to=8>(x) }",
    "joined_text": f"""() => (string[1] y) <string[1] x={{"{"a" * 600}"}}> {{
      y = StringConcat(x, x) }}""",
    "repeated_text": f"""() => (string[2] y) <string[1] x={{"{"a" * 600}"}}, int64[1] n={{2}}> {{
      y = Expand(x, n) }}""",
    "stacked_iterations": """(float[100] x) => (float[] y) <int64 n={3}> {
      y = Loop(n, "") <body = b (int64 i, bool c) => (bool d, float[100] q) {
        d = Identity(c) q = Neg(x) }> }""",
}


def refusal_of(onnx_run, folder, graph, *flags):
    path = save_model(folder / "model.onnx", graph)
    return onnx_run(path, "--device", "reference", *flags, status=2, timeout=20).stderr


@pytest.mark.parametrize("name", REFUSED)
def test_refused(onnx_run, tmp_path, name):
    graph, named = REFUSED[name]
    assert named in refusal_of(onnx_run, tmp_path, graph)


@pytest.mark.parametrize("name", OVER_1000_BYTES)
def test_size_limit_holds_outside_compiled_graphs(onnx_run, tmp_path, name):
    message = refusal_of(onnx_run, tmp_path, OVER_1000_BYTES[name], "--max-tensor-bytes", 1000)
    assert "limit of 1000" in message


@pytest.mark.parametrize("mask", ["2,5", "3,4", "2,3,4"])
def test_attention_mask_of_another_size(onnx_run, tmp_path, mask):
    header = '<ir_version: 10, opset_import: ["" : 21, "com.microsoft" : 1]>'
    graph = f"""g (float[2,4,8] x, float[8,24] w, float[24] bias, int32[{mask}] mask)
      => (float[] y) {{ y = com.microsoft.Attention<num_heads=2>(x, w, bias, mask) }}"""
    onnx.save(onnx.parser.parse_model(header + graph), tmp_path / "model.onnx")
    result = onnx_run(tmp_path / "model.onnx", "--device", "reference", status=2)
    assert "does not fit queries of" in result.stderr


def test_rank_limit_holds_for_an_input_that_is_an_output(onnx_run, tmp_path):
    graph = "(float[1,2,3] x) => (float[1,2,3] x) {}"
    assert "input 'x': rank 3 is over the limit of 2" in refusal_of(
        onnx_run, tmp_path, graph, "--max-rank", 2
    )


def test_default_attributes_that_multiply(onnx_run, tmp_path):
    header = '<ir_version: 10, domain: "local", opset_import: ["" : 21, "local" : 1]>'
    model = onnx.parser.parse_model(header + "g (float x) => (float y) { y = local.F0(x) }")
    for i in range(30):
        calls = [onnx.helper.make_node(f"F{i + 1}", [], [], domain="local")] * 3
        default = onnx.helper.make_attribute("g", onnx.helper.make_graph(calls, "g", [], []))
        model.functions.add(domain="local", name=f"F{i}", attribute_proto=[default])
    model.functions.add(domain="local", name="F30")
    model.functions[0].input.append("a")
    model.functions[0].output.append("a")
    onnx.save(model, tmp_path / "model.onnx")
    result = onnx_run("inspect", tmp_path / "model.onnx", status=2, timeout=20)
    assert "more nodes than the limit" in result.stderr


def test_constant_pool_far_wider_than_its_input(onnx_run, tmp_path):
    graph = """() => (float[1,1,4096] y) {
      y = MaxPool<kernel_shape=[268435456], auto_pad="SAME_UPPER">(x) }"""
    x = np.arange(4096, dtype=np.float32).reshape(1, 1, -1)
    save_model(tmp_path / "model.onnx", graph, x=x)
    save_data_set(tmp_path, [], [np.full_like(x, 4095)])
    onnx_run("test", "--device", "reference", tmp_path, timeout=60)


def test_compressed_strings(onnx_run, tmp_path):
    graph = "(string[3] x, bool[3] keep) => (string[n] y) { y = Compress(x, keep) }"
    save_model(tmp_path / "model.onnx", graph)
    words, keep = np.array(["a", "bc", "d"], object), np.array([False, True, True])
    save_data_set(tmp_path, [words, keep], [words[keep]])
    onnx_run("test", "--device", "reference", tmp_path)
