"""The criteria and the lookahead on examples worked by hand."""

import itertools

import pytest

from tests.helpers import fit, table_of
from tests.papers import WORKED

XOR = table_of([(*map(str, row), str(row[1] ^ row[2])) for row in itertools.product((0, 1), repeat=3)])


def root_cost(counts, **params):
    rows = [
        (f"branch {branch}", f"class {label}")
        for branch, by_class in enumerate(counts)
        for label, count in enumerate(by_class)
        for _ in range(count)
    ]
    return fit(table_of(rows), algorithm="id3", **params).nodes.why[0, 0]["cost"]


@pytest.mark.parametrize(("counts", "expected"), WORKED)
def test_worked_examples(counts, expected):
    totals = [sum(column) for column in zip(*counts, strict=True)]
    # Gain is recorded as the entropy left, and a split into two like halves leaves all of it.
    gain = root_cost([totals, totals]) - root_cost(counts)
    found = (
        root_cost(counts, criterion="gce", peak=1 / 2),
        root_cost(counts, criterion="gce", peak=1 / 3),
        gain,
        root_cost(counts, criterion="gini"),
        -root_cost(counts, criterion="iggi"),
    )
    assert found == pytest.approx(expected, abs=1e-6)


def test_gce_splits_even_where_it_scores_worse_than_the_parent():
    parent = root_cost([[19, 1], [19, 1]], criterion="gce", peak=1 / 3)
    assert parent == pytest.approx(0.123333, abs=1e-6)
    assert root_cost([[9, 1], [10, 0]], criterion="gce", peak=1 / 3) > parent


def test_pure_branches_cost_exactly_nothing():
    assert root_cost([[7, 0], [0, 3]], criterion="gce", peak=1 / 3) == 0


def test_lookahead_sees_through_xor():
    greedy, looking = fit(XOR, algorithm="cgdt"), fit(XOR, algorithm="cgdidt")
    assert (greedy.n_nodes, looking.n_nodes) == (15, 7)
    assert looking.nodes.why[0, :3].tolist() == [(1, 1, 4, 6), (0, 1, 0, 6), (2, 1, 4, 6)]
