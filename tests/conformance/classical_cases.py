"""The trees, support vector machines and encoders of ai.onnx.ml."""

from itertools import product

import numpy as np
from case_tools import ML, Case, floats, ints, rng

FEATURES = 4
NO_KERNEL = {"kernel_params": [0.0, 0.0, 0.0]}
TRANSFORMS = ["NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO"]


def ml(op, inputs, outputs=1, **attributes):
    return Case(op, inputs, attributes, domain=ML, outputs=outputs, tolerance={"rel_l2": 1e-4})


def forest(prefix, targets, weights=floats):
    """Three trees of 7 nodes and one that is only a leaf. Each leaf votes for `targets`."""
    nodes = [(tree, node) for tree in range(3) for node in range(7)] + [(3, 0)]
    is_leaf = [node >= 3 or tree == 3 for tree, node in nodes]
    tests = rng.choice(["BRANCH_LEQ", "BRANCH_LT", "BRANCH_GTE", "BRANCH_GT"], len(nodes))
    votes = [
        (*node, target)
        for node, leaf in zip(nodes, is_leaf, strict=True)
        if leaf
        for target in targets
    ]
    lists = {
        "nodes_treeids": [tree for tree, _ in nodes],
        "nodes_nodeids": [node for _, node in nodes],
        "nodes_modes": np.where(is_leaf, "LEAF", tests),
        "nodes_featureids": rng.integers(0, FEATURES, len(nodes)),
        "nodes_values": floats(len(nodes), scale=0.5),
        "nodes_missing_value_tracks_true": rng.integers(0, 2, len(nodes)),
        "nodes_truenodeids": np.where(is_leaf, 0, [2 * node + 1 for _, node in nodes]),
        "nodes_falsenodeids": np.where(is_leaf, 0, [2 * node + 2 for _, node in nodes]),
        f"{prefix}_weights": weights(len(votes)),
    }
    names = [f"{prefix}_{name}" for name in ("treeids", "nodeids", "ids")]
    lists |= zip(names, zip(*votes, strict=True), strict=True)
    return {name: np.asarray(values).tolist() for name, values in lists.items()}


def tree_cases():
    def shares(count):
        return rng.uniform(0, 0.25, count)

    x = np.where(floats(30, FEATURES) > 1.3, np.nan, floats(30, FEATURES))
    for aggregate, targets in product(["SUM", "AVERAGE", "MIN", "MAX"], [1, 3]):
        attributes = {"aggregate_function": aggregate, "base_values": floats(targets).tolist()}
        yield ml(
            "TreeEnsembleRegressor",
            [x],
            n_targets=targets,
            **attributes,
            **forest("target", range(targets)),
        )
    yield ml(
        "TreeEnsembleRegressor",
        [x],
        n_targets=1,
        post_transform="PROBIT",
        **forest("target", [0], shares),
    )
    yield ml(
        "TreeEnsembleRegressor",
        [x.astype(np.float64)],
        n_targets=1,
        **forest("target", [0]),
    )
    for transform in TRANSFORMS:
        attributes = {"classlabels_strings": ["a", "b", "c"], "post_transform": transform}
        yield ml("TreeEnsembleClassifier", [x], 2, **attributes, **forest("class", [0, 2], shares))
    two = {"classlabels_int64s": [7, 3]}
    yield ml("TreeEnsembleClassifier", [x], 2, **two, **forest("class", [0], shares))
    # With two base values, onnxruntime leaves out the first class's probability.
    case = ml(
        "TreeEnsembleClassifier", [np.nan_to_num(x)], 2, **two, **forest("class", [0], shares)
    )
    case.attributes["base_values"] = [0.1, 0.4]
    case.by_onnx = True
    yield case
    for transform, base in product(["NONE", "LOGISTIC"], [{}, {"base_values": [0.3]}]):
        yield ml(
            "TreeEnsembleClassifier",
            [x],
            2,
            post_transform=transform,
            **two,
            **base,
            **forest("class", [0]),
        )


def support_vector_cases():
    x = floats(20, FEATURES)

    def machine(kernel, vectors, rows, offsets):
        return {
            "kernel_type": kernel,
            "kernel_params": [0.3, 0.5, 3.0],
            "support_vectors": floats(vectors * FEATURES).tolist(),
            "coefficients": floats(vectors * rows).tolist(),
            "rho": floats(offsets).tolist(),
        }

    for kernel in ("LINEAR", "POLY", "RBF", "SIGMOID"):
        yield ml("SVMRegressor", [x], n_supports=5, **machine(kernel, 5, 1, 1))
    yield ml("SVMRegressor", [x], n_supports=5, one_class=1, **machine("SIGMOID", 5, 1, 1))
    yield ml("SVMRegressor", [x], coefficients=floats(FEATURES).tolist(), rho=[0.5], **NO_KERNEL)
    for counts, has_probabilities in product([[2, 3], [1, 3, 2], [2, 1, 3, 2]], [False, True]):
        classes = len(counts)
        pairs = classes * (classes - 1) // 2
        attributes = machine("RBF", sum(counts), classes - 1, pairs) | {"vectors_per_class": counts}
        attributes |= {"classlabels_ints": [5, 1, 8, 2][:classes]}
        if has_probabilities:
            attributes |= {"prob_a": floats(pairs).tolist(), "prob_b": floats(pairs).tolist()}
        yield ml("SVMClassifier", [x], 2, **attributes)
    linear = {"coefficients": floats(3 * FEATURES).tolist(), "classlabels_strings": ["a", "b", "c"]}
    yield ml("SVMClassifier", [x], 2, rho=[0.5], post_transform="SOFTMAX", **linear, **NO_KERNEL)
    for transform in TRANSFORMS:
        yield ml(
            "LinearClassifier",
            [x],
            2,
            intercepts=[0.1, 0.0, -1.0],
            post_transform=transform,
            **linear,
        )
    small = {"coefficients": floats(FEATURES, scale=0.05).tolist(), "intercepts": [0.5]}
    yield ml("LinearRegressor", [x], post_transform="PROBIT", **small)


def encoder_cases():
    yield ml(
        "OneHotEncoder", [np.array([["b", "x"], ["a", "b"]], object)], cats_strings=["a", "b", "c"]
    )
    yield ml(
        "OneHotEncoder", [np.array([4.0, -1.0, 2.0], np.float32)], cats_int64s=[2, -1, 4], zeros=0
    )
    yield ml("OneHotEncoder", [ints([[3], [9]])], cats_int64s=[3])
    yield ml(
        "FeatureVectorizer", [floats(3, 2), floats(3, 4), floats(3, 1)], inputdimensions=[2, 3, 2]
    )
