"""The memory that the other tests bound must be onnx-run's own."""

from measuring import measured_run
from text_models import save_model

MIB = 2**20


def test_peak_memory_is_the_childs_alone(build_dir, tmp_path):
    ballast = b"x" * (256 * MIB)
    model = save_model(tmp_path / "model.onnx", "(float[n] x) => (float[n] y) { y = Neg(x) }")
    small, large = (
        measured_run(build_dir, model, "--device", "reference", "--dim", f"n={count}")
        for count in (2, 8 * MIB)
    )
    assert small.status == large.status == 0
    assert small.peak_bytes < len(ballast) / 4
    assert large.peak_bytes > 64 * MIB
