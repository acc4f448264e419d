"""Caches that stay on the device grow in place, and every tensor that is held keeps its values."""

import ctypes
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
import onnxruntime
import pytest
from cache_models import FORMS, Circular, FixedGroupQuery, GroupQuery, Growing, Scatter, parse

BATCH = 2


@dataclass
class Version:
    tensors: list
    expected: list
    lengths: np.ndarray

    def check(self):
        for tensor, expected in zip(self.tensors, self.expected, strict=True):
            np.testing.assert_allclose(np.asarray(tensor), expected, rtol=1e-5, atol=1e-5)


class Walker:
    """Takes each step twice: in place on the device, and by copies on the oracle."""

    def __init__(self, onnxcl, kind, seed=0, batch=BATCH, session=None, **options):
        self.form = kind(batch, np.random.default_rng(seed))
        model = parse(self.form.graph)
        self.session = session or onnxcl.InferenceSession(model, **options)
        self.oracle = onnxcl.InferenceSession(model, device="cpu", disable_pass="append")
        self.kept = [output.name for output in self.session.get_outputs()[1:]]

    def first(self):
        arrays = self.form.first()
        return Version(arrays, arrays, np.full(self.form.batch, 2))

    def step(self, version, count=1):
        extent = version.expected[0].shape[self.form.axis]
        feeds, lengths = self.form.step(extent, version.lengths, count)
        given, known = (
            {**feeds, **dict(zip(self.form.caches, caches, strict=True))}
            for caches in (version.tensors, version.expected)
        )
        (y, *tensors), self.statistics = self.session.run_with_statistics(
            None, given, keep_on_device=self.kept
        )
        expected_y, *expected = self.oracle.run(None, known)
        np.testing.assert_allclose(y, expected_y, rtol=1e-4, atol=1e-4)
        return Version(tensors, expected, lengths)

    def wander(self, held, steps):
        """Mostly goes on from the latest version, but also forks, and lets go of versions."""
        random = self.form.random
        for _ in range(steps):
            source = held[-1] if random.random() < 0.7 else held[random.integers(len(held))]
            held.append(self.step(source, int(random.choice([1, 1, 2, 3]))))
            del source
            while len(held) > 1 and random.random() < 0.45:
                held.pop(random.integers(len(held))).check()
        for version in held:
            version.check()


@pytest.mark.parametrize("kind", FORMS)
def test_any_order_of_steps_agrees_with_copying(onnxcl, kind):
    walker = Walker(onnxcl, kind)
    for _ in range(4):
        walker.wander([walker.first()], 40)


@pytest.mark.parametrize("kind", FORMS)
def test_a_cache_is_copied_only_when_it_is_fed_twice(onnxcl, kind):
    walker = Walker(onnxcl, kind)
    walker.form.starts = lambda lengths, room: lengths
    held = [walker.step(walker.step(walker.first()))]
    launches = []
    for _ in range(5):
        held.append(walker.step(held[-1]))
        launches.append(walker.statistics.launches)
    assert len(set(launches)) == 1
    held.append(walker.step(held[-2]))
    assert walker.statistics.launches == launches[0] + len(walker.kept)
    # Once nothing holds the later versions, their entries may be written again.
    del held[2:]
    held.append(walker.step(held[-1]))
    assert walker.statistics.launches <= launches[0] + len(walker.kept)
    for version in held:
        version.check()


@pytest.mark.parametrize("kind", [GroupQuery, FixedGroupQuery, Scatter, Circular])
def test_agrees_with_onnxruntime(onnxcl, kind):
    walker = Walker(onnxcl, kind, batch=1)
    walker.oracle = onnxruntime.InferenceSession(parse(walker.form.graph))
    walker.wander([walker.first()], 40)


@pytest.mark.parametrize("kind", [Growing, Scatter, FixedGroupQuery])
def test_threads_share_one_prefix(onnxcl, kind):
    walker = Walker(onnxcl, kind)
    others = [Walker(onnxcl, kind, seed, session=walker.session) for seed in range(1, 5)]
    with ThreadPoolExecutor(len(others)) as pool:
        for _ in range(8):
            prefix = walker.step(walker.first())
            list(pool.map(lambda other, first=prefix: other.wander([first], 5), others))
            prefix.check()


@pytest.mark.parametrize(("kind", "name"), [(Scatter, "at"), (FixedGroupQuery, "last")])
def test_a_place_outside_the_cache_is_refused_before_any_write(onnxcl, kind, name):
    walker = Walker(onnxcl, kind)
    version = walker.step(walker.first())
    feeds, _ = walker.form.step(24, version.lengths, 1)
    feeds[name][1] = 24
    feeds.update(zip(walker.form.caches, version.tensors, strict=True))
    with pytest.raises(onnxcl.InvalidArgument, match="index out of range"):
        walker.session.run(None, feeds, keep_on_device=walker.kept)
    version.check()
    walker.step(version).check()


def test_a_cache_serves_as_any_other_input(onnxcl):
    walker = Walker(onnxcl, Growing)
    version = walker.step(walker.first(), 3)
    later = walker.step(version)
    other = onnxcl.InferenceSession(parse("(float[a,b,c,d] x) => (float[a,b,c,d] y) {y = Neg(x)}"))
    (negated,) = other.run(None, {"x": version.tensors[0]})
    np.testing.assert_array_equal(negated, -version.expected[0])
    # As the new entries of its own successor, and with the result wanted on the host.
    feeds = {"past": later.tensors[0], "x": later.tensors[0]}
    for keep in (True, False):
        (present,) = walker.session.run(["present"], feeds, keep_on_device=keep)
        expected = np.concatenate([later.expected[0], -later.expected[0]], 2)
        np.testing.assert_array_equal(np.asarray(present), expected)


def test_the_cl_mem_of_a_cache_is_dense(onnxcl):
    walker = Walker(onnxcl, Growing)
    version = walker.step(walker.first(), 3)
    (tensor,) = version.tensors
    api = ctypes.CDLL(str(onnxcl._library.find_library()))
    api.onnxcl_tensor_cl_mem.restype = ctypes.c_void_p
    memory = ctypes.c_void_p(api.onnxcl_tensor_cl_mem(tensor._handle))
    shape = (ctypes.c_int64 * 4)(*tensor.shape)
    described = (walker.session._device, 1, shape, ctypes.c_size_t(4), memory)
    handle = onnxcl._library.Handle.create("value", api.onnxcl_tensor_wrap_cl_mem, *described)
    wrapped = onnxcl.DeviceTensor(handle, walker.session._contexts)
    Version([wrapped], version.expected, version.lengths).check()
    walker.step(version).check()
    version.check()
