"""The papers' results and worked examples, with every level grown from Spark's counts."""

import itertools
from concurrent.futures import ThreadPoolExecutor

import pytest

from spark_cgdt import CGDTClassifier
from tests.helpers import table_of
from tests.oracle import entropy
from tests.papers import ALGORITHMS, EXPECTED, WORKED, needs_data, paper_split
from tests.spark.tables import stored


def trees_from_counts(frame, settings):
    """Fit side by side, as a tuner does: a job on one partition leaves a core idle."""
    with ThreadPoolExecutor(len(settings)) as pool:
        return list(pool.map(lambda own: CGDTClassifier(handoffRows=0, **own).fit(frame).tree, settings))


@needs_data
@pytest.mark.parametrize("name", EXPECTED)
def test_sizes_and_accuracies_are_those_of_an_independent_implementation(spark, tmp_path, name):
    train, test = paper_split(name)
    settings = [{"algorithm": algorithm, "labelCol": "class"} for algorithm in ALGORITHMS]
    trees = trees_from_counts(stored(spark, train, tmp_path)[0], settings)
    found = [(tree.n_nodes, round(100 * tree.evaluate(test).paper_accuracy, 2)) for tree in trees]
    assert found == EXPECTED[name]


def test_lookahead_sees_through_xor(spark, tmp_path):
    rows = [(noise, a, b, str(a != b)) for noise, a, b in itertools.product("01", repeat=3)]
    frame, _ = stored(spark, table_of(rows), tmp_path)
    greedy, looking = trees_from_counts(frame, [{"algorithm": "cgdt"}, {"algorithm": "cgdidt"}])
    assert (greedy.n_nodes, greedy.nodes.feature[0]) == (15, 0)
    assert (looking.n_nodes, looking.nodes.feature[0]) == (7, 1)


@pytest.mark.parametrize(("counts", "scores"), WORKED)
def test_criteria_give_the_worked_scores(spark, tmp_path, counts, scores):
    rows = [
        (f"v{value}", f"k{label}")
        for value, branch in enumerate(counts)
        for label, n_rows in enumerate(branch)
        for _ in range(n_rows)
    ]
    settings = [
        {"algorithm": "cgdt", "peak": 1 / 2},
        {"algorithm": "cgdt", "peak": 1 / 3},
        {"algorithm": "id3"},
        {"algorithm": "id3", "criterion": "gini"},
        {"algorithm": "iggi"},
    ]
    trees = trees_from_counts(stored(spark, table_of(rows), tmp_path)[0], settings)
    gce_2, gce_3, entropy_left, gini, iggi_cost = (tree.nodes.why[0, 0]["cost"] for tree in trees)
    gain = entropy([sum(column) for column in zip(*counts, strict=True)]) - entropy_left
    assert [gce_2, gce_3, gain, gini, -iggi_cost] == pytest.approx(scores, abs=1e-6)
