"""The tree depends on the rows alone: not on their order or partitions, the route or the hand-off."""

import logging
from itertools import pairwise

import numpy as np
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from spark_cgdt import CGDTClassifier
from spark_cgdt.sklearn import CGDTClassifier as InProcessClassifier
from tests.helpers import categorical_rows, mixed_table, table_of
from tests.oracle import Oracle, nested
from tests.spark.tables import write


@settings(max_examples=15, phases=[Phase.generate])
@given(rows=categorical_rows(), seed=st.integers(0, 2**32))
def test_any_layout_route_and_handoff_give_the_oracles_tree(spark, tmp_path_factory, taking, rows, seed):
    # Drawn by NumPy, as so few of Hypothesis's own examples would crowd around the simplest choice.
    random, folder = np.random.default_rng([seed, len(rows)]), tmp_path_factory.mktemp("parts")
    criterion = str(random.choice(["gce", "gain", "gain_ratio", "gini", "iggi"]))
    algorithm, route = str(random.choice(["cgdt", "cgdidt"])), random.choice(["spark", "files"])
    handoff_rows = [0, len(rows) // 2, None][random.integers(3)]
    table = table_of(rows).take(random.permutation(len(rows)))
    ends = sorted([0, *random.integers(0, len(rows) + 1, random.integers(3)), len(rows)])
    ends += [len(rows)] * random.integers(2)  # an empty part
    for part, (start, stop) in enumerate(pairwise(ends)):
        write(table.slice(start, stop - start), folder / f"{part}.parquet")

    classifier = CGDTClassifier(algorithm=algorithm, criterion=criterion, handoffRows=handoff_rows)
    with taking(route):
        if route == "files":
            model = classifier.fit_parquet(spark, folder)
        else:
            model = classifier.fit(spark.read.parquet(str(folder)).repartition(len(ends), "c0"))
    assert nested(model.tree) == Oracle(rows, criterion, lookahead=algorithm == "cgdidt").tree


def test_auto_with_fractional_weights_gives_one_tree_everywhere(spark, tmp_path, taking, caplog):
    table = mixed_table(3000)
    in_process = InProcessClassifier().fit(table.drop_columns(["w", "label"]), table["label"], table["w"])
    assert in_process.tree_.n_nodes > 10
    for part, start in enumerate((2000, 0, 1000)):
        write(table.slice(start, 1000), tmp_path / f"{part}.parquet")
    frame = spark.read.parquet(str(tmp_path))
    with taking("spark"):
        trees = [CGDTClassifier(weightCol="w").fit(frame.repartition(3)).tree]
    with taking("files"), caplog.at_level(logging.INFO, "spark_cgdt"):
        trees.append(CGDTClassifier(weightCol="w").fit_parquet(spark, tmp_path).tree)
        caplog.clear()
        trees.append(CGDTClassifier(weightCol="w", handoffRows=900).fit_parquet(spark, tmp_path).tree)
    assert "level 1:" in caplog.text
    assert "subtrees:" in caplog.text
    assert [tree.fingerprint for tree in trees] == [in_process.tree_.fingerprint] * 3
