"""An evaluation with weights equals one of the table with repeated rows, and matches the training rates."""

import json
import pickle

import numpy as np
import pytest
from sklearn import metrics

from spark_cgdt.cli.reports import of_evaluation
from spark_cgdt.core.errors import DataError, SchemaError
from tests.helpers import fit, mixed_table, prices

TASKS = {"classification": mixed_table(1200), "regression": prices(1200)}
COPIES = np.random.default_rng(0).integers(0, 4, 1200)


def round_floats(document):
    return json.loads(json.dumps(document), parse_float=lambda text: round(float(text), 8))


@pytest.mark.parametrize("tree_count", [None, 5], ids=["tree", "forest"])
@pytest.mark.parametrize("task", TASKS)
def test_an_integer_weight_equals_that_many_copies(task, tree_count):
    table = TASKS[task]
    model = fit(table, task=task, num_trees=tree_count)

    actual = model.evaluate(table.append_column("copies", [COPIES]), weight_col="COPIES").to_dict()

    expected = model.evaluate(table.take(np.repeat(np.arange(len(table)), COPIES))).to_dict()
    assert (actual.pop("weight_col"), actual.pop("rows")) == ("copies", np.count_nonzero(COPIES))
    assert (expected.pop("weight_col"), expected.pop("rows")) == (None, COPIES.sum())
    assert round_floats(actual) == round_floats(expected)


def test_the_models_weight_column_is_used_if_the_table_has_it():
    table = TASKS["classification"]
    model = fit(table, weight_col="w")
    labels, weights = table["label"].to_numpy(), table["w"].to_numpy()
    predictions = model.predict(table)

    weighted = model.evaluate(table)

    assert weighted.precision == pytest.approx(
        metrics.precision_score(labels, predictions, average=None, sample_weight=weights)
    )
    assert weighted.log_loss == pytest.approx(
        metrics.log_loss(labels, model.predict_proba(table), sample_weight=weights)
    )
    assert weighted.cutoffs("low").iloc[-1][["rows", "lift"]].tolist() == pytest.approx([weights.sum(), 1])
    assert "weighted by w" in of_evaluation(weighted, as_json=False)
    assert "weighted by w" in model.to_html(weighted)
    for unweighted in (model.evaluate(table, weight_col=""), model.evaluate(table.drop_columns("w"))):
        assert unweighted.accuracy == pytest.approx(np.mean(labels == predictions))
        assert "weighted" not in of_evaluation(unweighted, as_json=False)


@pytest.mark.parametrize(
    ("weights", "name", "error", "message"),
    [
        ([1, 1], "wieght", SchemaError, "no column 'wieght'"),
        (["1", "1"], "weight", SchemaError, "must be numbers"),
        ([1, None], "weight", DataError, "null"),
        ([1, -1], "weight", DataError, "the value -1"),
        ([0, 0], "weight", DataError, "no rows"),
    ],
)
def test_invalid_weights_are_named(weights, name, error, message):
    table = {"x": [0, 1], "label": [0, 1]}
    with pytest.raises(error, match=message):
        fit(table).evaluate({**table, "weight": weights}, weight_col=name)


@pytest.mark.parametrize(
    "params",
    [
        {"class_weight": "balanced", "exclude_cols": ["shop"]},
        {"class_weight": {"low": 9}, "weight_col": "w"},
        {"class_weight": {"low": 9}, "algorithm": "id3", "max_depth": 2},
        {"task": "regression", "weight_col": "w"},
    ],
    ids=str,
)
def test_on_the_training_table_each_rule_has_its_training_rate(params):
    table = prices(5000) if "task" in params else mixed_table(5000)
    tree = pickle.loads(pickle.dumps(fit(table, **params)))
    rules = tree.rules(tree.evaluate(table))
    training = rules.filter(regex="^training_").to_numpy()
    evaluation = rules.filter(regex="^evaluation_(rate|mean)").to_numpy()
    assert training == pytest.approx(evaluation, rel=1e-5, nan_ok=True)
    assert rules["evaluation_rows"].tolist() == rules["rows"].tolist()
