"""A small model for each cause that compare tells apart."""

import sys

import numpy as np
import onnx
import pytest
from onnx import helper
from text_models import save_model

RANDOM = np.random.default_rng(0)
W1, W2, W3 = RANDOM.normal(0, 0.25, (3, 16, 16)).astype(np.float32)


def blamed(result):
    return [node["name"] for node in result["verdict"]["nodes"]]


def test_the_suspect_with_the_largest_effect_leads(compare, tmp_path):
    # The first layer is further off, but hardly reaches the output.
    graph = """(float[4,16] x) => (float[4,16] y) {
        [faint] a = MatMul(x, w1) [loud] b = MatMul(x, w2) c = MatMul(a, w3) y = Add(b, c)
    }"""
    good = save_model(tmp_path / "good.onnx", graph, w1=W1, w2=W2, w3=W3 * 1e-5)
    bad = save_model(tmp_path / "bad.onnx", graph, w1=W1 * 1.5, w2=W2 * 1.01, w3=W3 * 1e-5)
    result = compare(bad, "--reference", good, "--disable-pass", "all", status=1)
    assert result["verdict"]["cause"] == "models_differ" and blamed(result) == ["loud"]
    assert [suspect["tensor"] for suspect in result["suspects"]] == ["b", "a"]
    assert result["suspects"][0]["effect"] == pytest.approx(0.01, rel=0.01)
    assert result["substitution"]["confirms"] and result["substitution"]["first_suspect"] < 1e-4


# Each sum is 0 but for rounding, which depends on the order of its terms.
NOISY_SIGNS = """(float[8,512] x) => (float[8,16] y) {
    twice = Concat<axis=1>(x, x)
    [sums] noise = MatMul(twice, w)
    [sign] positive = Greater(noise, zero)
    signs = Where(positive, one, zero)
    y = MatMul(signs, w3)
}"""


@pytest.mark.parametrize("flags", [[], ["--disable-pass", "fuse"]], ids=["fused", "apart"])
def test_a_branch_on_rounding_noise(compare, tmp_path, flags):
    half = RANDOM.normal(size=(512, 16)).astype(np.float32)
    weights = {"w": np.vstack([half, -half]), "zero": np.float32(0), "one": np.float32(1)}
    model = save_model(tmp_path / "m.onnx", NOISY_SIGNS, w3=W3, **weights)
    verdict = compare(model, *flags, status=1)["verdict"]
    assert verdict["cause"] == "branches_on_noise"
    assert (verdict["branch"]["name"], verdict["branch"]["tensor"]) == ("sign", "noise")


def test_a_phase_that_branches_on_an_imaginary_part_of_zero(compare, tmp_path):
    # A smooth signal has nearly all its energy in the first bin, which is real.
    graph = """(float[1,400,1] x) => (float[1,77,11] y) {
        smooth = Sub(x, level)
        spectra = STFT(smooth, hop, window)
        real = Gather<axis=3>(spectra, first)
        imaginary = Gather<axis=3>(spectra, second)
        ratio = Div(imaginary, real)
        angle = Atan(ratio)
        [sign] above = Greater(imaginary, zero)
        turn = Where(above, pi, zero)
        y = Add(angle, turn)
    }"""
    window = np.float32(np.sin(np.pi * np.arange(20) / 20) ** 2)
    numbers = {"hop": np.int64(5), "first": np.int64(0), "second": np.int64(1)}
    numbers |= {"level": np.float32(12), "zero": np.float32(0), "pi": np.float32(np.pi)}
    model = save_model(tmp_path / "m.onnx", graph, window=window, **numbers)
    verdict = compare(model, status=1)["verdict"]
    assert (verdict["cause"], verdict["branch"]["name"]) == ("branches_on_noise", "sign")


def test_a_branch_is_no_excuse_for_a_wrong_layer(compare, tmp_path):
    graph = NOISY_SIGNS.replace("Concat<axis=1>(x, x)", "Neg(x)")
    w = RANDOM.normal(size=(512, 16)).astype(np.float32)
    others = {"w3": W3, "zero": np.float32(0), "one": np.float32(1)}
    good = save_model(tmp_path / "good.onnx", graph, w=w, **others)
    bad = save_model(tmp_path / "bad.onnx", graph, w=w + np.float32(0.1), **others)
    result = compare(bad, "--reference", good, status=1)
    assert result["verdict"]["cause"] == "models_differ" and "sums" in blamed(result)


def test_lost_precision_is_not_blamed_on_a_muted_random_op(onnx_run, compare, tmp_path):
    graph = """(float[4,16] x) => (float[4,16] y) {
        [draw] noise = RandomNormalLike(x)
        muted = Mul(noise, zero)
        noisy = Add(x, muted)
        a = MatMul(noisy, w1)
        [shift] shifted = Add(a, offset)
        [cancel] y = MatMul(shifted, centred)
    }"""
    weights = {"w1": W1, "centred": W2 - W2.mean(0), "offset": np.float32(500)}
    model = save_model(tmp_path / "m.onnx", graph, zero=np.zeros(16, np.float32), **weights)
    result = compare(model, "--precision", "fp16", status=1)
    assert result["verdict"]["cause"] == "lost_precision" and "cancel" in blamed(result)
    env = {"ONNXCL_PYTHON": sys.executable}
    lines = onnx_run("compare", model, "--precision", "fp16", status=1, env=env).stdout.splitlines()
    assert lines[0].startswith("FAILED: fp16 loses too much precision")
    assert lines[1].startswith("Next: Add --fix FILE") and lines[-1] == "FAILED"


@pytest.mark.parametrize("opset", [13, 21])
def test_both_sides_get_the_same_draws(compare, onnx_run, tmp_path, opset):
    coins = "coins = Bernoulli(chances)" if opset >= 15 else "coins = Identity(chances)"
    graph = f"""(float[n,500] x) => (float[n,500] a, float[2,500] b, float[n,500] coins,
                                    int32[n,9] picks, float[n,500] kept, float[n,500] inner) {{
        a = RandomNormalLike<mean=3.0, scale=2.0>(x)
        b = RandomUniform<shape=[2,500], low=-4.0, high=-2.0>()
        chances = Sigmoid(x)
        {coins}
        picks = Multinomial<sample_size=9>(x)
        kept = Dropout(x, ratio, yes)
        inner = If(yes) <then_branch = t () => (float[n,500] u) {{ u = RandomUniformLike(x) }},
                         else_branch = e () => (float[n,500] v) {{ v = Identity(x) }}>
    }}"""
    model = save_model(tmp_path / "m.onnx", graph, opset, ratio=np.float32(0.25), yes=np.True_)
    saved = tmp_path / "saved"
    result = compare(model, "--dim", "n=4", "--device", "reference", "--save", saved)
    assert result["reference_edits"]["fixed_draws"] == (6 if opset >= 15 else 5)
    files = (saved / f"test_data_set_0/output_{index}.pb" for index in range(6))
    a, b, _, picks, kept, _ = (onnx.numpy_helper.to_array(onnx.load_tensor(str(x))) for x in files)
    assert (a.mean(), a.std(), b.mean()) == pytest.approx((3, 2, -3), abs=0.15)
    assert (kept == 0).mean() == pytest.approx(0.25, abs=0.05) and len(np.unique(picks)) > 25
    onnx_run("test", saved, "--device", "reference")


def test_the_reference_runs_without_its_int8_shortcut(compare, tmp_path):
    graph = "(float[4,64] x) => (float[4,16] y) { y = Identity(x) }"
    packed = RANDOM.integers(0, 256, (16, 2, 16), np.uint8)
    path = save_model(tmp_path / "m.onnx", graph, b=packed, scales=np.full(32, 0.1, np.float32))
    model = onnx.load(path)
    sizes = {"K": 64, "N": 16, "bits": 4, "block_size": 32, "accuracy_level": 4}
    node = helper.make_node("MatMulNBits", ["x", "b", "scales"], ["y"], **sizes)
    node.domain = "com.microsoft"
    model.graph.node[0].CopyFrom(node)
    model.opset_import.append(helper.make_opsetid("com.microsoft", 1))
    onnx.save(model, path)
    result = compare(path, "--device", "reference")
    assert result["reference_edits"]["shortcuts"] == 1
    assert "accuracy_level" in result["verdict"]["reason"]
    # Only some CPUs have the shortcut.
    assert not 0 < result["reference_edits"]["shortcut_rel_l2"] < 1e-4


def quantized_network(path, damage=1.0):
    """Sums of equal steps are halved, so that half of them lie on a rounding boundary."""
    random = np.random.default_rng(1)
    lines = ["q0 = QuantizeLinear(x, step, zero) x0 = DequantizeLinear(q0, step, zero)"]
    weights = {"step": np.float32(0.009), "zero": np.int8(0), "half": np.float32(0.5)}
    for i in range(3):
        weights[f"w{i}"] = random.integers(-100, 100, (64, 64), np.int8)
        weights[f"s{i}"] = np.float32(0.002 * (damage if i == 1 else 1))
        lines.append(f"""f{i} = DequantizeLinear(w{i}, s{i}, zero)
            [product{i}] p{i} = MatMul(x{i}, f{i})
            pq{i} = QuantizeLinear(p{i}, step, zero) pd{i} = DequantizeLinear(pq{i}, step, zero)
            sum{i} = Add(pd{i}, x{i}) mean{i} = Mul(sum{i}, half)
            q{i + 1} = QuantizeLinear(mean{i}, step, zero)
            x{i + 1} = DequantizeLinear(q{i + 1}, step, zero)""")
    graph = f"(float[64,64] x) => (float[64,64] y) {{ {' '.join(lines)} y = Tanh(x3) }}"
    return save_model(path, graph, 17, **weights)


def test_a_quantized_model_is_judged_by_its_layers(compare, onnx_run, tmp_path):
    good = quantized_network(tmp_path / "good.onnx")
    result = compare(good, "--save", tmp_path / "saved", "--layers")
    assert result["judged_by_layers"] and result["outputs"][0]["rel_l2"] > 1e-4
    onnx_run("test", tmp_path / "saved", "--layers")

    result = compare(quantized_network(tmp_path / "bad.onnx", 1.03), "--reference", good, status=1)
    # The outputs alone would let it pass.
    assert result["outputs"][0]["passed"] and "product1" in blamed(result)
    assert result["verdict"]["cause"] == "models_differ" and result["arbitration"]["supports"]


def test_rounding_that_is_small_in_every_layer_is_ranked_too(compare, tmp_path):
    # Each of three steps removes three quarters of the offset, and so multiplies the error by 4.
    graph = """(float[64,16] x) => (float[64,16] y) {
        a = MatMul(x, w1)
        [shift] b = Add(a, offset)
        c = MatMul(b, shrink) d = MatMul(c, shrink) y = MatMul(d, shrink)
    }"""
    weights = {"w1": W1, "shrink": np.float32(np.eye(16) - 0.75 / 16), "offset": np.float32(200)}
    result = compare(
        save_model(tmp_path / "m.onnx", graph, **weights), "--precision", "fp16", status=1
    )
    assert not any(layer["diverges"] for layer in result["layers"])
    # The reference's b is rounded too when it is stored, so its rounding counts for its reader.
    assert result["verdict"]["cause"] == "lost_precision" and result["suspects"][0]["tensor"] == "c"
