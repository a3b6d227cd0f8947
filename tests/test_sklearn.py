"""The scikit-learn classifier."""

import inspect
import pickle

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from sklearn.model_selection import GridSearchCV
from sklearn.utils.estimator_checks import parametrize_with_checks

from spark_cgdt.core.errors import DataError, ParamError
from spark_cgdt.core.params import PARAM_SPECS
from spark_cgdt.sklearn import CGDTClassifier, CGDTForestClassifier, CGDTForestRegressor, CGDTRegressor
from tests.helpers import fit, mixed_table

TABLE = mixed_table(400)
X = TABLE.drop_columns(["w", "label"])


@parametrize_with_checks(
    [CGDTClassifier(), CGDTRegressor(), CGDTForestClassifier(num_trees=5), CGDTForestRegressor(num_trees=5)]
)
def test_estimator_checks(estimator, check):
    check(estimator)


def test_the_signature_has_every_parameter_with_its_default():
    found = {name: own.default for name, own in inspect.signature(CGDTForestClassifier).parameters.items()}
    expected = {name: spec.default for name, spec in PARAM_SPECS.items()}
    del expected["label_col"], expected["weight_col"], expected["task"]  # the arguments of fit, and the class
    assert found == {**expected, "num_trees": 100, "n_jobs": None}


@pytest.mark.parametrize(
    "convert",
    [
        lambda table: table,
        pa.Table.to_pandas,
        lambda table: table.to_pandas(strings_to_categorical=True),
        lambda table: table.to_pandas(types_mapper=pd.ArrowDtype),
    ],
    ids=["arrow", "pandas", "categories", "arrow-backed"],
)
def test_the_same_tree_as_the_engine(convert):
    table, expected = convert(TABLE), fit(TABLE, weight_col="w")
    model = CGDTClassifier().fit(convert(X), table["label"], table["w"])
    assert model.tree_.fingerprint == expected.fingerprint
    assert pickle.loads(pickle.dumps(model)).predict(table).tolist() == expected.predict(TABLE).tolist()
    assert model.feature_names_in_.tolist() == X.column_names


@pytest.mark.parametrize(
    "labels",
    [
        np.array([False, True] * 20),
        np.array([3, 7] * 20, np.uint8),
        np.array([1.0, 2.0] * 20),
        np.array(["no", "yes"] * 20),
        pd.Series([3, 7] * 20, dtype="category"),
        pd.Series([3, 7] * 20, dtype="Int64"),
    ],
    ids=lambda labels: str(labels.dtype),
)
def test_labels_keep_their_type(labels):
    rows = [[0], [1]] * 20
    predicted = CGDTClassifier().fit(rows, labels).predict(rows)
    assert (predicted.tolist(), predicted.dtype) == (
        list(labels),
        np.asarray(list(labels) if str(labels.dtype) == "Int64" else labels).dtype,
    )


def test_a_mixed_list_keeps_its_numbers():
    model = CGDTClassifier().fit([["a", 1.0], ["a", 9.0]] * 20, [0, 1] * 20)
    assert model.predict([["b", 2.0], ["b", 10.0]]).tolist() == [0, 1]


def test_features_may_be_named_label_and_weight():
    frame = pd.DataFrame({"Label": [0, 1] * 20, "weight": 1})
    model = CGDTClassifier().fit(frame, [5, 6] * 20, np.ones(40))
    assert model.feature_importances_.tolist() == [1, 0]
    with pytest.warns(UserWarning, match="feature names"):
        assert model.predict(frame.to_numpy()[:2]).tolist() == [5, 6]


def test_a_second_fit_forgets_the_names():
    model = CGDTClassifier().fit(pd.DataFrame({"a": [0, 1] * 20}), [0, 1] * 20)
    assert model.fit([[0], [1]] * 20, [1, 0] * 20).predict([[0]]).tolist() == [1]
    assert not hasattr(model, "feature_names_in_")


def test_a_grid_search():
    search = GridSearchCV(CGDTClassifier(), {"max_depth": np.array([0, 4])}, cv=2)
    assert search.fit(X.to_pandas(), TABLE["label"].to_pandas()).best_params_ == {"max_depth": 4}


@pytest.mark.parametrize("n_jobs", [1, -1, np.int64(2)])
def test_threads_do_not_change_the_tree(n_jobs):
    model = CGDTClassifier(n_jobs=n_jobs).fit(X, TABLE["label"])
    assert model.tree_.fingerprint == fit(TABLE.drop_columns("w")).fingerprint


def test_mistakes_are_named():
    with pytest.raises(DataError, match="400 rows, but y has 2"):
        CGDTClassifier().fit(X, [0, 1])
    with pytest.raises(ParamError, match="n_jobs"):
        CGDTClassifier(n_jobs=0).fit(X, TABLE["label"])


def test_a_refit_keeps_no_attribute_of_the_previous_fit():
    frame = pd.DataFrame({"x": np.arange(100)})
    forest = CGDTForestClassifier(num_trees=5).fit(frame, frame.x > 50)
    assert forest.oob_score_ > 0.9
    forest.set_params(bootstrap=False).fit(frame.to_numpy(), frame.x > 50)
    assert not hasattr(forest, "oob_score_")
    assert not hasattr(forest, "feature_names_in_")
