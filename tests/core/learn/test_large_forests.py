"""Forests with many classes, rare classes or many trees: their size, smoothing, tuning and importances."""

import functools
import pickle

import numpy as np
import pyarrow as pa
import pytest

from spark_cgdt.core import limits
from spark_cgdt.core.learn import forest_size, forests
from spark_cgdt.core.model import base
from spark_cgdt.core.model.file_format import from_json, to_json
from spark_cgdt.core.model.sparse_counts import MAX_DENSE_CLASSES
from spark_cgdt.model import for_users
from tests.helpers import fit, fit_in_parts, mixed_table


def generate_clusters(class_count, row_count, seed=0, noise=0.25):
    random = np.random.default_rng(seed)
    labels = random.integers(0, class_count, row_count)
    points = np.random.default_rng(0).normal(size=(class_count, 6))[labels] + random.normal(
        0, noise, (row_count, 6)
    )
    return pa.table({**dict(zip("abcdef", points.T, strict=True)), "label": labels})


def generate_rare_class(row_count, seed):
    """Two noisy classes, and a noise-free one in 0.1% of the rows."""
    random = np.random.default_rng(seed)
    a, b, c = random.random((3, row_count))
    code = random.integers(0, 10, row_count)
    labels = np.where((code == 7) & (b > 0.9) & (c < 0.1), 2, random.random(row_count) < 0.2 + 0.6 * a)
    return pa.table({"a": a, "b": b, "c": c, "code": code, "label": labels})


def list_fingerprints(forest):
    return [tree.fingerprint for tree in forest.trees]


def test_the_size_of_a_tree_is_bounded_and_the_bound_is_named(monkeypatch):
    monkeypatch.setattr(forest_size, "_TREE_NODES", 300)
    tiny, small, large = (fit(mixed_table(row_count), num_trees=3) for row_count in (200, 3000, 20_000))
    assert tiny.stopped_by == ()
    assert small.stopped_by == large.stopped_by == (forest_size.TREE_SIZE_BOUND,)
    assert 100 < small.n_nodes / 3 < 400
    assert 100 < large.n_nodes / 3 < 400


def test_more_trees_extend_the_forest_and_never_shrink_its_trees(monkeypatch):
    monkeypatch.setattr(forest_size, "_TREE_NODES", 100)
    table = mixed_table(1000)
    few, many = (fit(table, num_trees=count, smoothing=0) for count in (5, 300))
    assert list_fingerprints(many)[:5] == list_fingerprints(few)

    monkeypatch.setattr(limits, "MAX_NODES", 20 * few.n_nodes // 5)
    limited = fit(table, num_trees=300, smoothing=0)
    assert 12 < limited.n_trees <= 20
    assert list_fingerprints(limited) == list_fingerprints(many)[: limited.n_trees]
    assert forest_size.FOREST_SIZE_BOUND in limited.stopped_by
    assert f"{limited.n_trees} of numTrees=300" in limited.notes[0]
    assert from_json(to_json(limited), "here").n_trees == limited.n_trees


def test_many_classes_are_learned_without_a_bound():
    forest = fit(generate_clusters(300, 4000, noise=0.1), num_trees=5)
    assert forest.evaluate(generate_clusters(300, 1000, seed=1, noise=0.1)).accuracy > 0.9
    assert forest.stopped_by == ()
    assert forest.nodes.stored_counts.size < 0.05 * 300 * forest.n_nodes


def test_noisy_classes_bound_the_stored_counts(monkeypatch):
    monkeypatch.setattr(forest_size, "_TREE_COUNTS", 4000)
    forest = fit(generate_clusters(50, 4000, noise=100), num_trees=4)
    assert 1000 < forest.nodes.stored_counts.size / 4 < 4400
    assert forest.stopped_by == (forest_size.TREE_SIZE_BOUND,)


@pytest.mark.parametrize("class_count", [MAX_DENSE_CLASSES, MAX_DENSE_CLASSES + 1])
@pytest.mark.parametrize(
    "params",
    [
        {},
        {"class_weight": {0: 7}, "smoothing": 5},
        {"algorithm": "id3"},
        {"pruning": "auto", "max_leaves": 12},
    ],
    ids=str,
)
def test_sparse_counts_change_no_result(class_count, params, monkeypatch):
    table, test = (generate_clusters(class_count, count, count, noise=1) for count in (600, 50))
    forest = fit(table, num_trees=3, **params)
    assert forest.nodes.is_sparse == (class_count > MAX_DENSE_CLASSES)
    assert fit_in_parts(table, 3, 0, num_trees=3, handoff_rows=40, **params).fingerprint == forest.fingerprint
    expected = np.mean([tree.predict_proba(test) for tree in forest.trees], axis=0)
    expected_contributions = forest.contributions(test).to_numpy()
    expected_coverage = forest.evaluate(test).coverage

    monkeypatch.setattr(base, "_MAX_DENSE_VALUES", 0)
    for copy in (
        pickle.loads(pickle.dumps(forest)),
        for_users(pickle.loads(pickle.dumps(forest.as_a(base.Model)))),
    ):
        assert copy.fingerprint == forest.fingerprint
        assert copy.predict_proba(test) == pytest.approx(expected, abs=1e-12)
        assert copy.contributions(test).to_numpy() == pytest.approx(expected_contributions, abs=1e-12)
        assert copy.evaluate(test).coverage == expected_coverage


@functools.cache
def fit_rare_class():
    return fit(generate_rare_class(60_000, 0), num_trees=10)


def test_smoothing_for_noisy_classes_does_not_erase_a_rare_class():
    forest, test = fit_rare_class(), generate_rare_class(200_000, 1)
    assert forest.class_smoothing[2] < forest.params.smoothing / 10
    assert forest.evaluate(test).recall[2] > 0.75
    probabilities = for_users(from_json(to_json(forest), "here")).predict_proba(test)
    assert probabilities == pytest.approx(
        np.mean([tree.predict_proba(test) for tree in forest.trees], axis=0)
    )
    assert probabilities.sum(axis=1) == pytest.approx(1)


def test_the_size_bound_leaves_nodes_for_a_rare_class(monkeypatch):
    monkeypatch.setattr(forest_size, "_TREE_NODES", 800)
    forest = fit(generate_rare_class(60_000, 0), num_trees=10)
    assert forest.evaluate(generate_rare_class(200_000, 1)).recall[2] > 0.8
    assert forest.n_nodes / 10 < 1100


@pytest.mark.parametrize("task", ["classification", "regression"])
def test_noise_has_no_importance_and_a_target_encoded_column_keeps_its_own(task):
    random = np.random.default_rng(0)
    flag, shop = random.integers(0, 2, 8000), random.integers(0, 100, 8000)
    table = {
        "flag": flag,
        "shop": shop.astype(str),
        "noise": random.normal(size=8000),
        "noise_category": random.integers(0, 50, 8000).astype(str),
        "label": (random.random(8000) < 0.1 + 0.5 * flag + 0.3 * (shop % 2)).astype(int),
    }
    forest = fit(table, task=task, num_trees=20)
    # The two effects explain variances in the ratio 0.5^2 to 0.3^2.
    expected = {"flag": 25 / 34, "shop": 9 / 34, "noise": 0, "noise_category": 0}
    assert forest.feature_importances == pytest.approx(expected, abs=0.06)
    assert pickle.loads(pickle.dumps(forest)).feature_importances == forest.feature_importances


def generate_interaction(row_count, seed):
    """The label depends on pairs of a month and a day, beside six columns of noise."""
    random = np.random.default_rng(seed)
    month, day = random.integers(0, 12, (2, row_count))
    rates = np.random.default_rng(0).choice([0.15, 0.85], (12, 12))
    noise = {f"noise{index}": random.integers(0, 30, row_count).astype(str) for index in range(6)}
    return pa.table(
        {"month": month, "day": day, **noise, "label": random.random(row_count) < rates[month, day]}
    )


def test_pilot_trees_choose_all_features_for_an_interaction_among_noise():
    table, test = generate_interaction(forests._MIN_PILOT_ROWS + 100, 0), generate_interaction(10_000, 1)
    tuned, fixed = (fit(table, num_trees=10, **params) for params in ({}, {"search_penalty": 1}))
    assert (tuned.params.feature_subset_strategy, tuned.params.search_penalty) == ("all", 3)
    assert (fixed.params.feature_subset_strategy, fixed.params.search_penalty) == ("auto", 1)
    assert tuned.evaluate(test).log_loss < 0.9 * fixed.evaluate(test).log_loss
    assert fit_in_parts(table, 4, 0, num_trees=10).fingerprint == tuned.fingerprint


@pytest.mark.parametrize(
    "table",
    [generate_interaction(forests._MIN_PILOT_ROWS - 100, 0), generate_clusters(20, 12_000, noise=0.6)],
    ids=["too few rows", "redundant features"],
)
def test_half_of_the_features_remain_the_default(table):
    params = fit(table, num_trees=2).params
    assert (params.feature_subset_strategy, params.search_penalty) == ("auto", 1)
