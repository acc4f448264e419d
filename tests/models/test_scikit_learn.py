"""scikit-learn's models as skl2onnx exports them by default, against onnxruntime."""

import importlib

import numpy as np
import onnx
import onnxruntime
import pytest
from text_models import save_data_set

pytestmark = pytest.mark.full

CLASSIFIERS = {
    "ensemble.RandomForestClassifier": {"n_estimators": 9},
    "ensemble.GradientBoostingClassifier": {"n_estimators": 9},
    "ensemble.AdaBoostClassifier": {"n_estimators": 3},
    "linear_model.LogisticRegression": {},
    "naive_bayes.GaussianNB": {},
    "neighbors.KNeighborsClassifier": {},
    "neural_network.MLPClassifier": {"max_iter": 5},
    "svm.LinearSVC": {},
    "svm.NuSVC": {"probability": True},
    "svm.SVC": {},
    "tree.DecisionTreeClassifier": {},
}
OTHERS = {
    "cluster.KMeans": {},
    "ensemble.GradientBoostingRegressor": {"n_estimators": 9},
    "ensemble.RandomForestRegressor": {"n_estimators": 9},
    "linear_model.Ridge": {},
    "preprocessing.KBinsDiscretizer": {"encode": "onehot-dense"},
    "preprocessing.OneHotEncoder": {"handle_unknown": "ignore"},
    "preprocessing.OrdinalEncoder": {},
    "svm.OneClassSVM": {},
    "svm.SVR": {},
}
LABELS = {"two": [3, 8], "three": [0, 1, 2], "strings": ["cat", "dog", "eel"]}
CASES = [(name, labels) for name in CLASSIFIERS for labels in LABELS]
CASES += [(name, "three") for name in OTHERS]


def save_case(name, labels, folder):
    from skl2onnx import to_onnx

    x = np.random.default_rng(0).standard_normal((120, 4)).astype(np.float32)
    y = np.array(LABELS[labels])[x[:, : len(LABELS[labels])].argmax(1)]
    if "Encoder" in name:
        x = x.astype(np.int64)
    module, kind = name.split(".")
    estimator = getattr(importlib.import_module(f"sklearn.{module}"), kind)
    model = to_onnx(estimator(**(CLASSIFIERS | OTHERS)[name]).fit(x[:90], y[:90]), x)
    session = onnxruntime.InferenceSession(model.SerializeToString())
    outputs = session.run(None, {"X": x[80:]})
    for output in outputs:
        if isinstance(output, list):
            output[:] = [{k: np.float32(v) for k, v in row.items()} for row in output]
    save_data_set(folder, [x[80:]], outputs, tolerance={"rel_l2": 1e-4})
    onnx.save(model, folder / "model.onnx")


@pytest.mark.parametrize(("name", "labels"), CASES)
def test_default_export(onnx_run, tmp_path, name, labels):
    save_case(name, labels, tmp_path)
    onnx_run("test", tmp_path)
