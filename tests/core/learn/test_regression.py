"""Regression trees and forests."""

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn import metrics
from sklearn.tree import DecisionTreeRegressor

from spark_cgdt.core.errors import DataError, LimitError, ParamError, SchemaError
from spark_cgdt.core.model.file_format import from_json, to_json
from tests.helpers import UNPRUNED, fit, fit_in_parts, prices

TABLE, NEW = prices(1200), prices(2000, seed=1)
TARGET = TABLE["label"].to_numpy()


def regress(table, **params):
    return fit(table, task="regression", **params)


def with_target(target, table=TABLE):
    return table.drop_columns("label").append_column("label", [target])


def splits(model):
    return [getattr(model.nodes, name).tolist() for name in ("feature", "run_start", "run_branch")]


@given(st.integers(0, 2**32), st.sampled_from([1, 3, 6, None]), st.booleans())
@settings(max_examples=25)
def test_the_plain_tree_is_scikit_learns(seed, depth, weighted):
    random = np.random.default_rng(seed)
    x, weights = (
        random.normal(size=(150, 3)).astype(np.float32),
        random.uniform(1, 3, 150) if weighted else np.ones(150),
    )
    y = np.sin(3 * x[:, 0]) + x[:, 1] * x[:, 2] + random.normal(size=150)
    table = pa.table({"a": x[:, 0], "b": x[:, 1], "c": x[:, 2], "w": weights, "label": y})
    theirs = DecisionTreeRegressor(max_depth=depth).fit(x, y, weights)
    ours = regress(table, weight_col="w", max_depth=depth, **UNPRUNED)
    assert ours.predict(table) == pytest.approx(theirs.predict(x), abs=1e-6)
    variances = ours.node_variances[ours.predict_leaf(table)]
    assert variances == pytest.approx(theirs.tree_.impurity[theirs.apply(x)], abs=1e-6)


@pytest.mark.parametrize(
    "params", [{}, {"weight_col": "w"}, {"max_leaves": 7, **UNPRUNED}, {"group_col": "street"}], ids=str
)
def test_the_same_tree_whatever_the_order_the_parts_and_the_hand_off(params):
    expected = regress(TABLE, **params)
    assert expected.n_nodes > 10
    for seed, rows in enumerate((0, 100, None)):
        assert (
            fit_in_parts(TABLE, 4, seed, task="regression", handoff_rows=rows, **params).fingerprint
            == expected.fingerprint
        )


@pytest.mark.parametrize("params", [{}, {"num_trees": 3}, {"max_depth": 6, **UNPRUNED}], ids=str)
@pytest.mark.parametrize(("factor", "shift"), [(1e-9, 0), (1e15, 0), (3.7, -1000.5), (1, 1e15)])
def test_the_targets_unit_changes_no_split(params, factor, shift):
    target = np.rint(TARGET * 100)  # whole, so that it survives a shift of 10^15
    plain, moved = (regress(with_target(own), **params) for own in (target, target * factor + shift))
    assert splits(moved) == splits(plain)
    assert moved.predict(NEW) == pytest.approx(
        plain.predict(NEW) * factor + shift, rel=1e-9, abs=1e-6 * factor
    )


def test_targets_that_travel_in_32_bits_arrive_as_they_were():
    heavy = TABLE.append_column("n", [np.full(len(TABLE), 5000)])
    found = (regress(heavy, weight_col="n", max_depth=4, handoff_rows=rows, **UNPRUNED) for rows in (0, None))
    assert len({model.fingerprint for model in found}) == 1


def test_a_mirrored_target_gives_mirrored_answers():
    plain, mirrored = (
        regress(with_target(own), exclude_cols=["street"]).predict(TABLE) for own in (TARGET, -TARGET)
    )
    assert mirrored == pytest.approx(-plain, abs=1e-6)


@pytest.mark.parametrize("params", [{}, {"num_trees": 3}, UNPRUNED], ids=str)
def test_a_constant_target_is_one_leaf(params):
    model = regress(table := with_target(np.full(len(TABLE), 0.1)), **params)
    assert model.n_nodes == model.n_trees
    assert model.predict(NEW) == pytest.approx(0.1)
    assert "every row has the label 0.1" in model.notes[-1]
    assert model.evaluate(table).r2 is None


def test_a_pure_node_is_not_split():
    steps = np.array([0.1, 0.7, 0.3])[np.digitize(TABLE["rooms"].to_numpy(), [2, 4])]
    for params in ({}, UNPRUNED, {**UNPRUNED, "weight_col": "w"}):
        assert regress(with_target(steps), **params).n_leaves == 3


@pytest.mark.parametrize("params", [{}, {"num_trees": 30}], ids=str)
@pytest.mark.parametrize("far", [1e7, -1e7])
def test_one_far_off_value_leaves_the_other_rows_alone(params, far):
    clean, spoilt = (regress(with_target(own), **params) for own in (TARGET, np.append(far, TARGET[1:])))
    errors = [np.abs(model.predict(NEW) - NEW["label"].to_numpy()) for model in (clean, spoilt)]
    assert np.median(errors[1]) < 1.3 * np.median(errors[0])


def test_a_long_tail_is_learned_and_noise_is_not():
    random = np.random.default_rng(0)
    tailed = [
        with_target(np.exp(one["label"].to_numpy() / 3 + random.normal(0, 0.5, len(one))), one)
        for one in (TABLE, NEW)
    ]
    assert regress(tailed[0]).evaluate(tailed[1]).r2 > 0.2
    assert regress(with_target(random.lognormal(0, 1.5, len(TABLE)))).n_nodes == 1


def test_the_lookahead_finds_an_interaction():
    a, b, *others = np.random.default_rng(0).integers(0, 2, (8, 600))
    table = pa.table(
        {**{f"c{place}": own for place, own in enumerate(others)}, "a": a, "b": b, "label": (a ^ b) * 2.5}
    )
    assert regress(table).n_leaves == 4


def test_copies_add_no_evidence_and_a_weight_is_copies():
    copies = TABLE.take(np.repeat(np.arange(len(TABLE)), 3))
    weighted = TABLE.append_column("n", [np.full(len(TABLE), 3)])
    assert regress(copies).fingerprint == regress(weighted, weight_col="n").fingerprint
    assert regress(copies).n_nodes == pytest.approx(regress(TABLE).n_nodes, rel=0.2)


def test_a_column_that_gives_the_target_away_is_named():
    assert (
        "'total' gives the label outright" in regress(TABLE.append_column("total", [TARGET * 1.2])).notes[-1]
    )


def test_the_least_gain_is_a_variance():
    table = {"x": [0, 0, 1, 1], "label": [10.0, 10, 14, 14]}
    assert [regress(table, min_info_gain=gain, **UNPRUNED).n_nodes for gain in (3.99, 4.01)] == [3, 1]


@pytest.mark.parametrize("params", [{}, {"num_trees": 10}], ids=str)
def test_metrics_contributions_records_and_the_file(params):
    model = regress(TABLE, **params)
    pair, found = (
        (NEW["label"].to_numpy(), model.predict(NEW)),
        model.evaluate(pa.Table.from_batches(NEW.to_batches(300))),
    )
    expected = (
        metrics.root_mean_squared_error(*pair),
        metrics.mean_absolute_error(*pair),
        metrics.r2_score(*pair),
    )
    assert (found.rmse, found.mae, found.r2) == pytest.approx(expected)
    assert found.r2 > 0.75
    assert sum(rows for *_, rows in found.points) == len(NEW)
    rows = NEW.slice(0, 30)
    assert model.contributions(rows).sum(axis=1).to_numpy() == pytest.approx(pair[1][:30])
    assert list(map(model.predict_record, rows.to_pylist())) == pair[1][:30].tolist()
    assert from_json(to_json(model), "here").fingerprint == model.fingerprint


def test_text_and_rules_give_the_mean_the_spread_and_the_rows():
    model = regress({"x": [0, 0, 1, 1], "label": [10.0, 12, 100, 104]}, **UNPRUNED)
    assert model.to_text().splitlines()[1:] == [
        "├─ x < 1: 11.00 ± 1.00 (2 rows)",
        "└─ x >= 1: 102.00 ± 2.00 (2 rows)",
    ]
    assert model.rules()[["prediction", "spread", "rows"]].to_numpy() == pytest.approx(
        np.array([[11, 1, 2], [102, 2, 2]])
    )


def test_mistakes_are_named():
    bad = pa.table({"x": range(6), "label": [1.0, None, np.nan, np.inf, -np.inf, 2.0]})
    with pytest.raises(DataError, match=r"null, NaN or infinite .* in 4 rows"):
        fit_in_parts(bad, 3, 0, task="regression")
    with pytest.raises(DataError, match="in 4 rows"):
        regress(bad.slice(0, 1)).evaluate(bad)
    with pytest.raises(SchemaError, match="regression predicts a number"):
        regress({"x": [1], "label": ["a"]})
    for params in (
        {"algorithm": "cgdt"},
        {"criterion": "iggi"},
        {"splits": "multiway"},
        {"class_weight": "balanced"},
    ):
        with pytest.raises(ParamError, match="is for class"):
            regress(TABLE, **params)
    with pytest.raises(ParamError, match="predicts a number"):
        regress(TABLE).predict_proba(NEW)


def test_a_classifier_points_to_regression():
    with pytest.raises(DataError, match="use CGDTRegressor"):
        fit(TABLE)
    with pytest.raises(LimitError, match="use CGDTRegressor"):
        fit(with_target(np.arange(len(TABLE))))
    assert "use CGDTRegressor" in fit(with_target(np.rint(TARGET * 10))).notes[-1]
