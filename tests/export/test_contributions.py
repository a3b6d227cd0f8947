import itertools
import math

import numpy as np
import pandas as pd
import pytest

from tests.export import trees

THREE_CLASSES = trees.feature("label", "integer", [1, 2, 3])


def expected_output(tree, bins, known, node=0):
    """The mean probabilities when only the `known` features of a row are given."""
    nodes = tree.nodes
    if nodes.feature[node] < 0:
        return tree.node_probabilities[node]
    name = tree.features[nodes.feature[node]].name
    children = range(nodes.first_child[node], nodes.first_child[node + 1])
    if name in known:
        branch = [branch for start, branch in zip(*nodes.runs_of(node), strict=True) if start <= bins[name]][
            -1
        ]
        return (
            tree.node_probabilities[node]
            if branch < 0
            else expected_output(tree, bins, known, children[branch])
        )
    total = sum(nodes.counts[child].sum() * expected_output(tree, bins, known, child) for child in children)
    return total / nodes.counts[node].sum()


def shapley_by_definition(tree, bins):
    names = list(bins)
    subsets = [
        frozenset(own) for size in range(len(names) + 1) for own in itertools.combinations(names, size)
    ]
    worth = {subset: expected_output(tree, bins, subset) for subset in subsets}
    values = [
        sum(
            (worth[subset | {name}] - worth[subset]) / (len(names) * math.comb(len(names) - 1, len(subset)))
            for subset in subsets
            if name not in subset
        )
        for name in names
    ]
    return np.array([*values, worth[frozenset()]])


@pytest.mark.parametrize("seed", range(12))
def test_contributions_equal_the_shapley_values_over_all_subsets(seed):
    types = dict(list(trees.EVERY_KIND.items())[: 1 + seed % 6])
    tree, rows = (
        trees.random_tree(types, seed, 2 + 2 * seed, THREE_CLASSES),
        trees.probing_rows(types, seed, 8),
    )
    bins = {feature.name: feature.bins(rows[feature.name].combine_chunks()) for feature in tree.used_features}

    found = tree.contributions(rows)

    for row in range(len(rows)):
        expected = shapley_by_definition(tree, {name: own[row] for name, own in bins.items()})
        np.testing.assert_allclose([found[label].iloc[row] for label in tree.classes], expected.T, atol=1e-12)


def test_both_inputs_of_an_and_share_the_credit():
    table = pd.DataFrame(
        {"a": [False, False, True, True], "b": [False, True, False, True]}, index=list("wxyz")
    )
    tree = trees.fit(table.assign(label=table.a & table.b).to_dict("list"), algorithm="id3")
    assert tree.contributions(table)[True].loc["z"].to_dict() == pytest.approx(
        {"a": 0.375, "b": 0.375, "(base)": 0.25}
    )


def random_case():
    return trees.random_tree(trees.EVERY_KIND, 0, 150), trees.probing_rows(trees.EVERY_KIND, 0, 2500)


@pytest.mark.parametrize("case", [random_case, trees.chain_case, trees.wide_case])
def test_base_and_contributions_add_up_to_the_probability(case):
    tree, rows = case()
    found = tree.contributions(rows)
    totals = np.transpose([found[label].sum(axis=1) for label in tree.classes])
    np.testing.assert_allclose(totals, tree.predict_proba(rows), atol=1e-12)


def test_an_uncovered_row_adds_up_to_its_inner_node(loans):
    row = {"age": [20.0], "home region": ["west"]}
    assert loans.predict_leaf(row) == [1]
    assert loans.contributions(row)["yes"].sum(axis=1)[0] == pytest.approx(5 / 8)


def test_a_tree_without_splits_has_only_a_base():
    tree = trees.fit({"x": [1, 2, 3, 4], "label": list("aaab")}, max_depth=0)
    assert tree.contributions({"x": [9]}).iloc[0].to_dict() == {("a", "(base)"): 0.75, ("b", "(base)"): 0.25}


def test_no_rows_give_an_empty_frame(loans):
    assert loans.contributions({"age": [], "home region": []}).shape == (0, 6)
