"""Random ops have no single right answer, so their distributions are checked."""

import numpy as np
import pytest
from conformance_tools import DEVICES
from text_models import save_model

COUNT = 40_000
GRAPH = f"""() => (float[{COUNT}] uniform, float[{COUNT}] twin, float[{COUNT}] normal,
                   float[{COUNT}] coins, int32[1, {COUNT}] classes) {{
    uniform = RandomUniform<shape = [{COUNT}], low = 2.0, high = 6.0>()
    twin = RandomUniformLike(uniform)
    normal = RandomNormal<shape = [{COUNT}], mean = 1.0, scale = 3.0, seed = 5.0>()
    coins = Bernoulli<seed = 6.0>(chances)
    classes = Multinomial<sample_size = {COUNT}, seed = 7.0>(logits)
}}"""


@pytest.fixture(scope="module")
def draws(onnx_run, tmp_path_factory):
    """The outputs of one run on each device."""
    folder = tmp_path_factory.mktemp("random")
    logits = np.array([[np.log(0.2), -np.inf, np.log(0.8), -np.inf]], np.float32)
    chances = np.full(COUNT, 0.3, np.float32)
    model = save_model(folder / "model.onnx", GRAPH, chances=chances, logits=logits)
    for device, flags in DEVICES.items():
        onnx_run(model, *flags, "--output-dir", folder / device)
    return {
        device: [np.load(folder / device / f"output_{i}.npy") for i in range(5)]
        for device in DEVICES
    }


@pytest.mark.parametrize("device", DEVICES)
def test_distributions(draws, device):
    """The bounds are six or more standard errors wide."""
    uniform, twin, normal, coins, classes = draws[device]
    assert uniform.min() >= 2 and uniform.max() <= 6
    assert np.histogram(uniform, 4, (2, 6))[0] / COUNT == pytest.approx([0.25] * 4, abs=0.015)
    assert abs(np.corrcoef(uniform, twin)[0, 1]) < 0.03
    assert abs(np.corrcoef(uniform[1:], uniform[:-1])[0, 1]) < 0.03
    assert (normal.mean(), normal.std()) == pytest.approx((1, 3), abs=0.1)
    assert np.mean(abs(normal - 1) < 3) == pytest.approx(0.6827, abs=0.015)
    assert set(coins) == {0, 1} and coins.mean() == pytest.approx(0.3, abs=0.015)
    assert set(classes[0]) == {0, 2} and np.mean(classes == 0) == pytest.approx(0.2, abs=0.015)


def test_only_a_seed_repeats_the_numbers(draws):
    first, second = draws.values()
    assert not np.array_equal(first[0], second[0])
    np.testing.assert_allclose(first[2], second[2], atol=1e-4)
    np.testing.assert_array_equal(first[3], second[3])


POSITIONS = 64
RUNS = 1000
# Each with its mean and standard deviation.
DRAWS = {
    "RandomUniformLike{}(x)": (0.5, 12**-0.5),
    "RandomNormalLike{}(x)": (0, 1),
    "Bernoulli{}(x)": (0.3, 0.21**0.5),
    "Multinomial{}(logits)": (1.5, 1.25**0.5),
}


def check_every_position(samples, draw):
    """`samples` is [runs, positions]. The bounds are six or more standard errors wide."""
    mean, deviation = DRAWS[draw]
    standard = (samples.reshape(RUNS, POSITIONS) - mean) / deviation
    bound = 6.5 / RUNS**0.5
    assert abs(standard.mean(axis=0)).max() < bound
    assert abs(standard.std(axis=0) - 1).max() < bound
    between_positions = np.corrcoef(standard.T) - np.eye(POSITIONS)
    assert abs(between_positions).max() < bound
    between_runs = (standard[1:] * standard[:-1]).mean(axis=0)
    assert abs(between_runs).max() < bound


OPERANDS = {
    "x": np.full((POSITIONS, 1), 0.3, np.float32),
    "logits": np.zeros((POSITIONS, 4), np.float32),
}


@pytest.mark.parametrize("draw", DRAWS)
def test_every_position_varies_across_runs(onnxcl, tmp_path, draw):
    graph = (
        f"() => (float[{POSITIONS},1] y) {{ drawn = {draw.format('')} y = Cast<to = 1>(drawn) }}"
    )
    session = onnxcl.InferenceSession(save_model(tmp_path / "m.onnx", graph, **OPERANDS))
    check_every_position(np.stack([session.run(None, {})[0] for _ in range(RUNS)]), draw)


@pytest.mark.parametrize("seed", ["", "<seed = 0.0>"])
@pytest.mark.parametrize("draw", DRAWS)
def test_every_position_varies_across_iterations(onnxcl, tmp_path, draw, seed):
    graph = f"""() => (float[{RUNS},{POSITIONS},1] all) {{
        all = Loop(runs, yes)<body = b(int64 i, bool c) => (bool d, float[{POSITIONS},1] y) {{
            d = Identity(c) drawn = {draw.format(seed)} y = Cast<to = 1>(drawn) }}> }}"""
    model = save_model(tmp_path / "m.onnx", graph, runs=RUNS, yes=True, **OPERANDS)
    session = onnxcl.InferenceSession(model)
    first, second = (session.run(None, {})[0] for _ in range(2))
    check_every_position(first, draw)
    assert np.array_equal(first, second) == bool(seed)
