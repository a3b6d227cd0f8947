import numpy as np
import pyarrow as pa
import pytest

from spark_cgdt.cli.compare import compare
from spark_cgdt.core.errors import DataError, ParamError, SchemaError
from spark_cgdt.core.learn.table_folds import split_into_folds
from spark_cgdt.core.params import PRESETS, TreeParams


@pytest.fixture
def exclusive_or():
    noise, a, b = (np.arange(400) >> np.arange(3)[:, None]) % 2 == 1
    return pa.table({"noise": noise, "a": a, "b": b, "label": a ^ b})


def test_every_preset_is_measured(exclusive_or):
    results = {result.algorithm: result for result in compare(exclusive_or, TreeParams())}
    assert list(results) == list(PRESETS)
    assert [(results[name].accuracy, results[name].deviation) for name in ("id3", "cgdidt")] == [(1, 0)] * 2
    assert (results["cgdidt"].size, results["cgdidt"].leaves) == (7, 4)


def test_test_rows_are_not_trained_on():
    # An identifier fits its training rows perfectly, and leaves new rows to the majority.
    table = pa.table({"id": [f"row {n}" for n in range(100)], "label": [0, 0, 0, 1] * 25})
    (result,) = compare(table, TreeParams(), ["ID3"])
    assert (result.algorithm, result.accuracy, result.size) == ("id3", 0.75, 81)


def test_parameters_override_every_preset(exclusive_or):
    assert [result.size for result in compare(exclusive_or, TreeParams(max_depth=0), folds=2)] == [1] * len(
        PRESETS
    )


def list_test_rows(table, seed, **params):
    return [split.test["x"].to_pylist() for split in split_into_folds(table, TreeParams(**params), 4, seed)]


def test_folds_are_stratified_and_follow_the_seed():
    labels = np.repeat([0, 1, 2], [50, 7, 3])
    table = pa.table({"x": np.arange(60), "label": labels})
    folds = list_test_rows(table, 0)
    class_counts = np.array([np.bincount(labels[rows], minlength=3) for rows in folds])
    assert sorted(row for rows in folds for row in rows) == list(range(60))
    assert np.ptp(class_counts, axis=0).max() <= 1
    assert folds == list_test_rows(table, 0) != list_test_rows(table, -1)


def test_a_group_stays_in_one_fold():
    table = pa.table({"x": np.arange(60), "customer": np.arange(60) // 5, "label": np.arange(60) % 2})
    customers = [{row // 5 for row in rows} for rows in list_test_rows(table, 0, group_col="customer")]
    assert sorted(customer for fold in customers for customer in fold) == list(range(12))


@pytest.mark.parametrize("task", ["classification", "regression"])
def test_copies_of_a_row_do_not_make_random_labels_predictable(task):
    random = np.random.default_rng(0)
    table = pa.table(
        {**{name: random.normal(size=800) for name in "abcde"}, "label": random.integers(0, 2, 800)}
    )
    table = table.take(np.repeat(np.arange(800), random.integers(2, 6, 800)))
    (result,) = compare(table, TreeParams(task=task, num_trees=10), ["forest"])
    assert result.figures.get("accuracy", 0) < 0.56
    assert result.figures.get("r2", 0) < 0.03


def test_grouped_rows_with_counts_are_divided_among_folds():
    table = pa.table({"x": list("aabb"), "label": [0, 1, 0, 1], "count": [900, 100, 300, 700]})
    (result,) = compare(table, TreeParams(weight_col="count"), ["id3"], folds=4)
    assert result.accuracy == pytest.approx((900 + 700) / 2000, abs=0.005)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"folds": 1}, ParamError, "at least 2"),
        ({"folds": 401}, DataError, "too few"),
        ({"algorithms": ["c45"]}, ParamError, "algorithm must be"),
        ({"params": TreeParams(label_col="lable")}, SchemaError, "Did you mean 'label'"),
    ],
)
def test_mistakes_are_named(exclusive_or, options, error, message):
    with pytest.raises(error, match=message):
        compare(exclusive_or, **{"params": TreeParams(), **options})
