"""Forests: the draws, the average, and one forest however it is grown."""

import functools
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics import log_loss, roc_auc_score

from spark_cgdt.core.errors import ParamError
from spark_cgdt.core.grow.observer import Observer
from spark_cgdt.core.learn.local import fit_table
from spark_cgdt.core.model import scores
from spark_cgdt.core.model.file_format import from_json, to_json
from spark_cgdt.core.params import PRESETS, TreeParams
from tests.helpers import fit, fit_in_parts, mixed_table

TABLE, NEW = mixed_table(1500).drop_columns("w"), mixed_table(3000, seed=1)


@functools.cache
def forest():
    return fit(TABLE, num_trees=30)


@pytest.mark.parametrize(
    "params",
    [
        *({"algorithm": name, "max_depth": 4} for name in PRESETS),
        {"lookahead": "impurity", "search_penalty": 1, "pruning": "auto", "max_depth": 6},
        {"criterion": "gini", "weight_col": "w", "class_weight": "balanced", "feature_subset_strategy": "1"},
        {"group_col": "shop", "bootstrap": False, "subsampling_rate": 0.5, "max_leaves": 9},
        {"task": "regression", "label_col": "w", "feature_subset_strategy": "all", "max_depth": 6},
    ],
    ids=lambda params: "-".join(map(str, params.values())),
)
def test_the_same_forest_whatever_the_order_the_parts_and_the_hand_off(params):
    table, params = mixed_table(500), {"num_trees": 4, **params}
    expected = fit(table, **params)
    for seed, handoff_rows in enumerate((0, 90, None)):
        found = fit_in_parts(table, 3, seed, handoff_rows=handoff_rows, max_memory_in_mb=1, **params)
        assert (found.fingerprint, found.out_of_bag) == (expected.fingerprint, expected.out_of_bag)
    assert expected.n_nodes > 12
    assert fit(table, **params, seed=1).fingerprint != expected.fingerprint


@given(st.integers(1, 40), st.integers(0, 2**32))
@settings(max_examples=25)
def test_tiny_tables_with_repeats_and_constant_columns(n_rows, seed):
    random = np.random.default_rng(seed)
    table = pa.table(
        {
            name: random.integers(0, size, n_rows)
            for name, size in zip(("a", "b", "c", "d", "label"), (1, 1, 2, 3, 3), strict=True)
        }
    )
    params = {"num_trees": 5, "feature_subset_strategy": "1", "seed": seed}
    found = fit(table, **params)
    assert found.fingerprint == fit_in_parts(table, 2, seed, handoff_rows=0, **params).fingerprint
    assert found.predict_proba(table).sum(axis=1) == pytest.approx(1)


@pytest.mark.parametrize("algorithm", ["id3", "cgdidt"])
def test_without_draws_every_tree_is_the_single_tree(algorithm):
    found = fit(TABLE, algorithm=algorithm, num_trees=2, bootstrap=False, feature_subset_strategy="all")
    assert {tree.fingerprint for tree in found.trees} == {fit(TABLE, algorithm=algorithm).fingerprint}
    assert found.out_of_bag is None


def test_a_forests_answer_is_the_mean_of_its_trees():
    trees = forest().trees
    assert forest().predict_proba(NEW) == pytest.approx(
        np.mean([one.predict_proba(NEW) for one in trees], axis=0)
    )
    assert (forest().predict_leaf(NEW) == np.transpose([one.predict_leaf(NEW) for one in trees])).all()
    rows = NEW.slice(0, 20)
    assert list(map(forest().predict_record, rows.to_pylist())) == forest().predict(rows).tolist()
    found = forest().contributions(rows)
    by_tree = [one.contributions(rows).reindex(columns=found.columns, fill_value=0) for one in trees]
    assert found.to_numpy() == pytest.approx(np.mean(by_tree, axis=0))
    assert found["low"].sum(axis=1).to_numpy() == pytest.approx(forest().predict_proba(rows)[:, 1])


@pytest.mark.parametrize(
    ("bootstrap", "rate", "variance"), [(True, 1, 1), (True, 0.3, 0.3), (False, 0.3, 0.21)]
)
def test_rows_are_drawn_at_their_rate(bootstrap, rate, variance):
    found = fit(TABLE, num_trees=300, max_depth=0, bootstrap=bootstrap, subsampling_rate=rate)
    sizes = found.nodes.counts.sum(axis=1)
    assert sizes.mean() == pytest.approx(rate * len(TABLE), rel=0.01)
    assert sizes.var() == pytest.approx(variance * len(TABLE), rel=0.25)


@pytest.mark.parametrize(
    ("strategy", "share"), [("1", 1 / 9), ("sqrt", 3 / 9), ("log2", 4 / 9), (0.7, 7 / 9), ("1.0", 1)]
)
def test_a_node_sees_its_share_of_the_columns(strategy, share):
    columns = np.random.default_rng(0).integers(0, 2, (9, 200))
    table = {**{f"c{place}": own for place, own in enumerate(columns)}, "label": columns[4]}
    found = fit(table, num_trees=400, max_depth=1, feature_subset_strategy=strategy)
    assert np.mean(found.nodes.feature[:400] == 4) == pytest.approx(share, abs=0.07)


def test_a_forest_beats_the_tree_and_knows_how_good_it_is():
    tested, own = forest().evaluate(NEW), forest().out_of_bag
    assert tested.log_loss < fit(TABLE).evaluate(NEW).log_loss
    assert own["rows"] == len(TABLE)
    assert (own["accuracy"], own["auc"]) == pytest.approx((tested.accuracy, tested.auc), abs=0.04)


def test_copies_and_groups_leave_the_bag_together():
    random = np.random.default_rng(0)
    entities = np.repeat(np.arange(400), 5)
    noise = {
        "x": random.normal(size=400)[entities],
        "y": random.normal(size=400)[entities],
        "label": random.integers(0, 2, 400)[entities],
    }
    visits = {**noise, "visit": np.tile(np.arange(5), 400), "who": entities}
    assert fit(noise, num_trees=30).out_of_bag["auc"] < 0.6
    assert fit(visits, num_trees=30, group_col="who").out_of_bag["auc"] < 0.6
    assert fit(visits, num_trees=30, exclude_cols=["who"]).out_of_bag["auc"] > 0.9


def test_a_cell_of_many_observations_is_in_every_tree():
    cells = {
        "a": list("xxyyxxyy"),
        "b": list("uuuuvvvv"),
        "label": [0, 1] * 4,
        "n": [900, 100, 200, 800, 300, 700, 990, 10],
    }
    grouped = fit(cells, num_trees=30, weight_col="n")
    assert grouped.predict_proba(pa.table(cells))[::2, 1] == pytest.approx([0.1, 0.8, 0.7, 0.01], abs=0.015)
    assert grouped.out_of_bag["accuracy"] == pytest.approx((900 + 800 + 700 + 990) / 4000)
    spelled_out = pa.table(cells).take(np.repeat(np.arange(8), cells["n"])).drop_columns("n")
    assert fit(spelled_out, num_trees=30).fingerprint == grouped.fingerprint


def test_metrics_equal_scikit_learns_also_where_scores_are_joined(monkeypatch):
    truth, shares = NEW["label"].to_numpy(), forest().predict_proba(NEW)
    expected = roc_auc_score(truth, shares, multi_class="ovr"), log_loss(truth, shares)
    found = forest().evaluate(NEW)
    assert (found.auc, found.log_loss) == pytest.approx(expected, rel=1e-9)
    monkeypatch.setattr(scores, "_MOST_SCORES", 1000)
    in_batches = (pa.Table.from_batches(NEW.to_batches(size)) for size in (200, 1700))
    first, second = map(forest().evaluate, in_batches)
    assert first == second != found
    assert (first.auc, first.log_loss) == pytest.approx(expected, rel=1e-3)


def test_a_packed_file_gives_the_forest_back():
    text = to_json(forest())
    loaded = from_json(text, "here")
    assert '"zlib"' in text
    assert (loaded.fingerprint, loaded.out_of_bag, to_json(loaded)) == (
        forest().fingerprint,
        forest().out_of_bag,
        text,
    )


def test_consecutive_seeds_share_no_tree():
    first, second = (
        {tree.fingerprint for tree in fit(TABLE, num_trees=5, seed=seed).trees} for seed in (0, 1)
    )
    assert not first & second


def test_progress_counts_trees_and_a_fit_resumes_after_any_wave(monkeypatch):
    monkeypatch.setattr("spark_cgdt.core.grow.handoff._WAVE_ROWS_AT_HAND", 1)
    steps, saved = [], []

    class Watcher(Observer):
        on_step, on_level = steps.append, saved.append

    class Resumer(Observer):
        def resume(self, store, binner):
            return saved[0]

    params = TreeParams(num_trees=6)
    expected = fit_table(TABLE, params, 2, Watcher()).fingerprint
    assert [step.trees_done for step in steps if step.n_trees] == [2, 4, 6]
    assert "2 of 6 trees done, about" in str(steps[-3])
    assert fit_table(TABLE, replace(params, handoff_rows=0), 2, Resumer()).fingerprint == expected


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"subsampling_rate": 0.5}, "subsamplingRate is for a forest. Set numTrees"),
        ({"num_trees": 2, "feature_subset_strategy": "1.5"}, "a share or a number of columns"),
        ({"num_trees": 2, "subsampling_rate": 1e-12}, "leaves a tree no rows"),
        ({"num_trees": 10_001}, "from 1 to 10,000"),
    ],
)
def test_mistakes_are_named(params, message):
    with pytest.raises(ParamError, match=message):
        fit(TABLE, **params)
