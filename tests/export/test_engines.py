"""Every engine gives every row the model's own answer."""

import functools

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.export import trees
from tests.export.engines import THOROUGH, assert_agrees
from tests.papers import DATA, needs_data

REAL = ["adult", "connect4", "credit_a", "credit_g", "flights", "kr_vs_kp", "letter", "nursery", "poker"]


@pytest.mark.parametrize("seed", range(3))
def test_random_trees_over_every_kind_of_column(engine, seed):
    tree = trees.random_tree(trees.EVERY_KIND, seed, n_splits=80)
    assert_agrees(engine, tree, trees.probing_rows(trees.EVERY_KIND, seed, 3000))


@pytest.mark.parametrize("feature", trees.EVERY_KIND, ids=lambda feature: feature.name)
def test_each_bin_of_a_column_is_told_from_the_others(engine, feature):
    leaves = [[place + 1, 2] for place in range(feature.n_bins)]
    tree = trees.build([feature], [(0, range(feature.n_bins)), *leaves])
    assert_agrees(
        engine, tree, pa.table({feature.name: trees.probing_values(feature, trees.EVERY_KIND[feature])})
    )


def test_minus_zero_is_found_in_a_long_list(engine):
    level = trees.feature("level", "float", [*map(float, range(40))], categorical=True)
    tree = trees.build([level], [(0, np.arange(level.n_bins) > 20), [9, 1], [1, 9]])
    assert_agrees(engine, tree, pa.table({"level": [-0.0, 0.0, 25.0, np.nan, None]}))


def test_awkward_names_values_and_classes_stay_text(engine):
    assert_agrees(engine, *trees.awkward_case())


def test_a_chain_60_deep(engine):
    tree, rows = trees.chain_case()
    assert tree.depth == 60
    assert len(set(tree.predict_leaf(rows))) == 61
    assert_agrees(engine, tree, rows)


def test_a_node_with_2000_branches(engine):
    tree, rows = trees.wide_case()
    assert tree.nodes.n_children[0] == 2000
    assert_agrees(engine, tree, rows)


@pytest.mark.slow
def test_15000_leaves(engine, large):
    tree, rows = large
    assert tree.n_leaves >= 15_000
    assert_agrees(engine, tree, rows)


def test_a_tree_without_splits(engine):
    table = pa.table({"x": [1, 2, 3], "label": [-7, -7, 4]})
    assert_agrees(engine, trees.fit(table, max_depth=0), table)


@pytest.mark.parametrize(
    "labels", [[False, True], [-3, 2**40], [0.0, 7.0]], ids=["boolean", "integer", "double"]
)
def test_labels_keep_their_type(engine, labels):
    table = pa.table({"x": [1.5, 2.5], "label": labels})
    assert_agrees(engine, trees.fit(table, algorithm="id3"), table)


@functools.cache
def real_case(name, algorithm):
    table = pq.read_table(DATA / "real" / f"{name}.parquet")
    table = table.take(np.random.default_rng(0).permutation(len(table))[: None if THOROUGH else 3000])
    return trees.fit(table.slice(0, len(table) * 7 // 10), label_col="class", algorithm=algorithm), table


@needs_data
@pytest.mark.parametrize(
    ("name", "algorithm"),
    [*((name, "auto") for name in REAL), *((name, "cgdidt") for name in ("adult", "credit_a", "nursery"))],
)
def test_real_tables(engine, name, algorithm):
    assert_agrees(engine, *real_case(name, algorithm))


def test_a_collation_in_spark_does_not_merge_categories(spark):
    if spark.version < "4":
        pytest.skip("collations came with Spark 4")
    tree = trees.fit({"x": ["a", "A"], "label": [1, 2]}, algorithm="id3")
    rows = "SELECT explode(array('a', 'A')) AS raw"
    scored = spark.sql(f"SELECT {tree.to_sql()} FROM (SELECT raw COLLATE UTF8_LCASE AS x FROM ({rows}))")
    assert [row[0] for row in scored.collect()] == [1, 2]


def test_integers_may_stand_in_for_floats_and_dictionaries_for_text(engine, loans):
    regions = pa.array(["north", "west", None, "north"]).dictionary_encode()
    assert_agrees(engine, loans, pa.table({"age": [30, 20, None, 31], "home region": regions}))
