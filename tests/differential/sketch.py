"""A model under construction, evaluated node by node with ONNX's reference evaluator."""

import json
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
from onnx import TensorProto, helper, numpy_helper
from onnx.reference import ReferenceEvaluator

OPSET = 21
MOST_ELEMENTS = 2000
LARGEST_VALUE = 300
# Nearer than this to a jump, float32 rounding could decide which side a value falls on.
JUMP_MARGIN = 2e-4


class UnusableError(Exception):
    """The pattern does not suit its operands, or its result would be ill-conditioned."""


def require(condition):
    if not condition:
        raise UnusableError


@dataclass(eq=False)
class Value:
    """A tensor with its contents in each data set."""

    name: str
    arrays: list

    @property
    def rank(self):
        return self.arrays[0].ndim

    @property
    def shape(self):
        """An int for each fixed axis, and a tuple of the data sets' extents for the others."""
        axes = zip(*(array.shape for array in self.arrays), strict=True)
        return [extents[0] if len(set(extents)) == 1 else extents for extents in axes]

    def fixed(self, axis):
        require(isinstance(self.shape[axis], int) and self.shape[axis] > 0)
        return self.shape[axis]

    def info(self):
        names = [e if isinstance(e, int) else "n" + "_".join(map(str, e)) for e in self.shape]
        dtype = helper.np_dtype_to_tensor_dtype(self.arrays[0].dtype)
        return helper.make_tensor_value_info(self.name, dtype, names)


def require_clear_of_jumps(positions):
    """Jumps lie at the whole numbers of each array."""
    for position in positions:
        require(np.all(np.abs(position - np.round(position)) > JUMP_MARGIN))


def require_moderate(arrays):
    for array in arrays:
        require(array.dtype != np.float32 or np.all(np.abs(array) < LARGEST_VALUE))


class Sketch:
    def __init__(self, seed, data_sets):
        self.random = np.random.default_rng(seed)
        self.data_sets = data_sets
        self.nodes = []
        self.inputs = []
        self.initializers = []
        # The float32 results that later patterns may build on.
        self.pool = []
        self.limits_size = True

    def chance(self, probability):
        return self.random.random() < probability

    def between(self, low, high):
        return int(self.random.integers(low, high + 1))

    def choice(self, items):
        require(len(items) > 0)
        return items[self.between(0, len(items) - 1)]

    def attempt(self, pattern, operand):
        """Adds the pattern's result to the pool, or undoes the pattern."""
        lists = (self.nodes, self.inputs, self.initializers, self.pool)
        lengths = [len(items) for items in lists]
        try:
            result = pattern(self, operand)
            require_moderate(result.arrays)
            self.pool.append(result)
        except UnusableError:
            for items, length in zip(lists, lengths, strict=True):
                del items[length:]
            return False
        return True

    @contextmanager
    def any_size(self):
        """Lets nodes give huge numbers, infinities and NaN."""
        outer, self.limits_size = self.limits_size, False
        try:
            yield
        finally:
            self.limits_size = outer

    def input(self, shape):
        return self.made_input(shape, lambda e: self.random.uniform(-2, 2, e).astype(np.float32))

    def made_input(self, shape, make):
        """`make` gives one data set's array from its extents."""
        arrays = []
        for index in range(self.data_sets):
            extents = [e if isinstance(e, int) else e[index] for e in shape]
            require(np.prod(extents) <= MOST_ELEMENTS)
            arrays.append(np.asarray(make(extents)))
        self.inputs.append(Value(f"input{len(self.inputs)}", arrays))
        return self.inputs[-1]

    def constant(self, contents, dtype=np.float32):
        array = np.asarray(contents).astype(dtype)
        name = f"constant{len(self.initializers)}"
        self.initializers.append(numpy_helper.from_array(array, name))
        return Value(name, [array] * self.data_sets)

    def integers(self, contents):
        return self.constant(contents, np.int64)

    def weights(self, shape, low=-1.0, high=1.0):
        return self.constant(self.random.uniform(low, high, shape))

    def op(self, op_type, *operands, **attributes):
        name = f"{op_type}{len(self.nodes)}"
        node = helper.make_node(op_type, [x.name for x in operands], [name], name, **attributes)
        evaluator = ReferenceEvaluator(node, opsets={"": OPSET})
        arrays = []
        for index in range(self.data_sets):
            feeds = {x.name: x.arrays[index] for x in operands}
            try:
                array = np.asarray(evaluator.run(None, feeds)[0])
            except (ValueError, TypeError, IndexError, RuntimeError, ZeroDivisionError) as error:
                # The operands do not fit, or the evaluator cannot take an empty tensor here.
                raise UnusableError from error
            require(array.size <= MOST_ELEMENTS and array.ndim <= 6)
            arrays.append(array)
        if self.limits_size:
            require_moderate(arrays)
        self.nodes.append(node)
        return Value(name, arrays)

    def cast(self, x, to=TensorProto.FLOAT):
        return self.op("Cast", x, to=to)

    def extent(self, x, axis):
        """A vector of one element, computed at run time if the axis is dynamic."""
        axis %= x.rank
        if isinstance(x.shape[axis], int):
            return self.integers([x.shape[axis]])
        return self.op("Shape", x, start=axis, end=axis + 1)

    def reshape(self, x, extents):
        parts = [self.integers([e]) if isinstance(e, int) else e for e in extents]
        return self.op("Reshape", x, self.op("Concat", *parts, axis=0), allowzero=1)

    def save(self, folder, outputs, tolerance, flags=()):
        """Writes ONNX's test-data layout. `tolerance` is relative to the largest value in play."""
        graph = helper.make_graph(
            self.nodes,
            folder.name,
            [x.info() for x in self.inputs],
            [x.info() for x in outputs],
            self.initializers,
        )
        model = helper.make_model(
            graph, opset_imports=[helper.make_opsetid("", OPSET)], ir_version=10
        )
        folder.mkdir(parents=True)
        (folder / "model.onnx").write_bytes(model.SerializeToString())
        largest = max(np.abs(a).max(initial=1) for x in self.pool for a in x.arrays)
        bounds = {"atol": tolerance * float(largest), "rtol": tolerance, "flags": list(flags)}
        (folder / "tolerance.json").write_text(json.dumps(bounds))
        for index in range(self.data_sets):
            data_set = folder / f"test_data_set_{index}"
            data_set.mkdir()
            for stem, values in (("input", self.inputs), ("output", outputs)):
                for position, x in enumerate(values):
                    proto = numpy_helper.from_array(x.arrays[index], x.name)
                    (data_set / f"{stem}_{position}.pb").write_bytes(proto.SerializeToString())
