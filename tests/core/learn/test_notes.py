"""Columns that leak are left out or named, and what the tree says of itself is true."""

import logging

import numpy as np
import pandas as pd
import pytest

from spark_cgdt.core.errors import SchemaError
from spark_cgdt.sklearn import CGDTClassifier
from tests.helpers import fit

RANDOM = np.random.default_rng(0)
NOISE, SORTED_LABELS = RANDOM.random(400), np.arange(400) >= 200


@pytest.mark.parametrize("name", ["__index_level_0__", "Unnamed: 0", "_c0"])
def test_a_saved_index_is_a_feature_only_on_request(name):
    table = {name: np.arange(400), "x": NOISE, "label": SORTED_LABELS}
    tree = fit(table)
    assert [feature.name for feature in tree.features] == ["x"]
    assert f"Ignored column {name!r}" in tree.notes[0]
    assert fit(table, feature_cols=[name]).evaluate(table).accuracy == 1


def test_the_first_column_of_a_file_without_a_header_is_a_feature():
    assert len(fit({"_c0": NOISE, "_c1": NOISE, "label": SORTED_LABELS}).features) == 2


def test_excluded_columns_must_exist():
    table = {"Leak": SORTED_LABELS, "x": NOISE, "label": SORTED_LABELS}
    assert [feature.name for feature in fit(table, exclude_cols=["leak"]).features] == ["x"]
    with pytest.raises(SchemaError, match="Did you mean 'Leak'"):
        fit(table, exclude_cols=["leek"])
    with pytest.raises(SchemaError, match=r"to exclude\. The choices are 'Leak', 'x', 'label'"):
        fit(table, exclude_cols=["zzz"])


@pytest.mark.parametrize(
    ("values", "params", "said"),
    [
        (np.arange(400), {}, "looks like a row number"),
        (np.arange(400).astype(str), {"algorithm": "id3"}, "looks like an entity's code"),
        ((np.arange(400) // 5).astype(str), {}, "looks like an entity's code"),
        (np.where(SORTED_LABELS, "closed", "open"), {}, "gives the label outright"),
        (np.append(np.arange(399), 999_999), {"algorithm": "cgdt"}, "One bin of"),
    ],
)
def test_a_suspect_column_is_named(values, params, said):
    notes = fit({"suspect": values, "x": NOISE, "label": SORTED_LABELS}, **params).notes
    assert [note for note in notes if said in note and "'suspect'" in note]


@pytest.mark.parametrize("row_count", [150, 5000])
@pytest.mark.parametrize("tree_count", [None, 10], ids=["tree", "forest"])
def test_a_column_that_determines_a_long_tailed_target_is_named(row_count, tree_count):
    random = np.random.default_rng(0)
    exponent, noise, other = random.normal(size=(3, row_count))
    params = {"task": "regression", "num_trees": tree_count}
    leaking = fit({"suspect": exponent, "x": other, "label": np.exp(exponent)}, **params)
    assert any("'suspect' gives the label outright" in note for note in leaking.notes)
    honest = fit({"suspect": exponent, "x": other, "label": exponent + noise}, **params)
    assert honest.notes == ()
    assert (
        fit({"suspect": exponent, "x": other, "label": exponent + noise > 0}, num_trees=tree_count).notes
        == ()
    )


@pytest.mark.parametrize("task", ["classification", "regression"])
@pytest.mark.parametrize("tree_count", [None, 5], ids=["tree", "forest"])
def test_only_a_monotone_constraint_against_the_data_is_named(task, tree_count):
    random = np.random.default_rng(0)
    debt, age, unrelated, noise = random.normal(size=(4, 2000))
    table = {"debt": debt, "age": age, "unrelated": unrelated, "label": (age - debt + noise > 0).astype(int)}
    constraints = {"debt": 1, "age": 1, "unrelated": -1}
    (note,) = fit(table, task=task, num_trees=tree_count, monotone_constraints=constraints).notes
    assert "falls as 'debt' rises" in note
    assert "set debt=-1" in note


def test_an_honest_table_gets_no_note():
    assert fit({"x": NOISE, "y": NOISE[::-1], "label": NOISE + RANDOM.random(400) > 1}).notes == ()


@pytest.mark.parametrize(
    ("table", "params", "said"),
    [
        ({"x": NOISE, "label": ["a"] * 400}, {}, "every row has the label 'a'"),
        ({"x": [1] * 400, "label": SORTED_LABELS}, {}, "no feature varies"),
        ({"x": NOISE, "label": SORTED_LABELS}, {"max_depth": 0}, "maxDepth allowed no split"),
        ({"x": NOISE, "label": SORTED_LABELS}, {"algorithm": "id3", "min_info_gain": 0.5}, "minInfoGain"),
    ],
)
def test_one_leaf_says_why(table, params, said):
    assert said in fit(table, **params).notes[-1]


def test_scikit_learn_warns_of_ignored_columns_and_of_limits(caplog):
    frame = pd.DataFrame({"x": np.arange(400) % 4, "list": [[1]] * 400})
    with caplog.at_level(logging.WARNING, "spark_cgdt"):
        CGDTClassifier(max_leaves=2).fit(frame, frame.x)
    assert caplog.messages[0] == "Growth was stopped by maxLeaves."
    assert "Ignored column 'list'" in caplog.messages[1]


def test_text_has_rows_beside_weights_and_only_values_that_training_had():
    table = {"s": ["a"] * 900 + ["b"] * 100, "label": [0] * 891 + [1] * 9 + [0] * 70 + [1] * 30}
    tree = fit(table, class_weight={1: 10}, smoothing=0)
    assert tree.to_text().splitlines()[1:] == [
        '├─ s is "a": 0 90.8%, 1 9.2% (900 rows, weight 981)',
        '└─ s is "b": 1 81.1%, 0 18.9% (100 rows, weight 370)',
    ]
    assert tree.rules()[["rows", "weight"]].to_numpy().tolist() == [[900, 981], [100, 370]]
    assert tree.reasons({"s": ["a", None, "new"]}).tolist() == ['s is "a"', *['s is not "b"'] * 2]
    by_number = fit({"x": [1, 1, 5] * 30, "label": [0, 0, 1] * 30})
    assert by_number.reasons({"x": [1, None]}).tolist() == ["x < 3", "x < 3 or missing"]


def test_a_branch_names_only_the_categories_that_reach_it():
    lines = fit({"zone": list("abc") * 99, "label": [0, 1, 2] * 99}).to_text().splitlines()
    assert sorted(line.split("─ ")[1].partition(":")[0] for line in lines if "(99 rows)" in line) == [
        f'zone is "{zone}"' for zone in "abc"
    ]
