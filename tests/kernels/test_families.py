"""Kernels that differ only in their endings are built as one, as on NVIDIA's driver."""

import re

import numpy as np
from text_models import save_model

ENDINGS = {
    "plain": "{y} = Identity({x})",
    "relu": "{y} = Relu({x})",
    "swish": "{y} = HardSwish({x})",
    "sigmoid": "{y} = Sigmoid({x})",
    "sloped": "{y} = PRelu({x}, slopes)",
}
LAYERS = {
    "product": ("Conv(x, {w})", (8, 8, 1, 1)),
    "window": ("Conv<pads=[1,1,1,1]>(x, {w})", (8, 8, 3, 3)),
    "depthwise": ("Conv<group=8, pads=[1,1,1,1]>(x, {w})", (8, 1, 3, 3)),
    "strided": ("Conv<group=8, strides=[2,2], dilations=[2,1]>(x, {w})", (8, 1, 3, 3)),
    "vector": ("Conv(pixel, {w})", (8, 8, 1, 1)),
}


def every_layer_with_every_ending(path):
    random = np.random.default_rng(0)
    weights = {"slopes": random.standard_normal((8, 1, 1), np.float32)}
    nodes, outputs = [], []
    for layer, (call, shape) in LAYERS.items():
        for ending, formula in ENDINGS.items():
            name = f"{layer}_{ending}"
            weights[f"{name}_w"] = random.standard_normal(shape, np.float32)
            nodes += [f"{name}_sum = " + call.format(w=f"{name}_w")]
            nodes += [formula.format(x=f"{name}_sum", y=f"{name}_nchw")]
            nodes += [f"{name} = Transpose<perm=[0,2,3,1]>({name}_nchw)"]
            outputs.append(f"float[1,?,?,8] {name}")
    graph = f"""(float[1,9,7,8] image, float[1,8,1,1] pixel) => ({", ".join(outputs)}) {{
        x = Transpose<perm=[0,3,1,2]>(image) {" ".join(nodes)} }}"""
    return save_model(path, graph, **weights)


def test_each_launch_gets_its_own_ending(onnx_run, shim, tmp_path):
    model = every_layer_with_every_ending(tmp_path / "model.onnx")
    onnx_run("run", model, "--device=reference", "-o", tmp_path / "host")
    flags = ("--target=H100", "--cache-dir", tmp_path / "cache")
    for folder in ("built", "loaded"):
        result = onnx_run(
            "run", model, *flags, "-o", tmp_path / folder, env=shim(platform="NVIDIA CUDA")
        )
        assert "warning" not in result.stderr
        expected = sorted((tmp_path / "host").glob("*.npy"))
        assert len(expected) == len(LAYERS) * len(ENDINGS)
        for path in expected:
            np.testing.assert_allclose(
                np.load(tmp_path / folder / path.name), np.load(path), atol=1e-5, err_msg=path.name
            )

    # Each program's small file names its kernel in the bundle.
    files = [path.read_bytes() for path in (tmp_path / "cache/programs").iterdir()]
    kernels = [found[1] for text in files if (found := re.search(rb" (run_\w+)$", text))]
    for template in (b"run_gemm_tiled", b"run_gemm_matvec", b"run_window_blocks"):
        own = [name for name in kernels if name.startswith(template)]
        assert len(own) >= 4 and len(set(own)) == 1, own
