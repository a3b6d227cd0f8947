"""What the default tree finds, and what it leaves alone."""

import numpy as np
import pyarrow as pa
import pytest

from tests.helpers import UNPRUNED, fit


def used(tree):
    return [feature.name for feature in tree.used_features]


def text(numbers):
    return pa.array(numbers).cast(pa.string())


@pytest.mark.parametrize("with_the_high", [False, True])
@pytest.mark.parametrize("missing", [None, np.nan])
def test_where_missing_numbers_go_is_learned(missing, with_the_high):
    labels = [False, False, True, True, with_the_high]
    tree = fit({"x": [1.0, 2.0, 8.0, 9.0, missing] * 40, "label": labels * 40})
    assert tree.n_nodes == 3
    assert tree.predict({"x": [None, np.nan, 0.0, 10.0]}).tolist() == [*[with_the_high] * 2, False, True]


@pytest.mark.parametrize("values", [[1.0, 2.0, 3.0], ["a", "b", "c"]])
def test_missing_may_be_a_split_of_its_own(values):
    tree = fit({"x": [*values, None] * 40, "label": [0, 0, 0, 1] * 40})
    assert tree.n_nodes == 3
    assert tree.predict({"x": [*values, None]}).tolist() == [0, 0, 0, 1]


@pytest.mark.parametrize("heavier", [0, 1])
@pytest.mark.parametrize(("values", "strangers"), [([1.0, 2.0], [None, np.nan]), (["a", "b"], [None, "new"])])
def test_what_training_never_met_takes_the_heavier_branch(values, strangers, heavier):
    labels = [0, 1, heavier] * 40
    tree = fit({"x": [values[label] for label in labels], "label": labels})
    assert tree.predict({"x": strangers}).tolist() == [heavier, heavier]


def test_infinities_and_extremes_are_values():
    values = [-np.inf, -1.7e308, -5e-324, 0.0, 5e-324, 1.7e308, np.inf]
    tree = fit({"x": values * 30, "label": list(range(7)) * 30})
    assert tree.predict({"x": values}).tolist() == list(range(7))


@pytest.mark.parametrize("params", [{}, {"categorical_cols": ["x"]}, {"algorithm": "id3"}])
def test_negative_zero_is_zero(params):
    assert fit({"x": [0.0, -0.0] * 50, "label": [0, 1] * 50}, **params).n_nodes == 1
    tree = fit({"x": [0.0, -1.0, -1.0] * 50, "label": [1, 0, 0] * 50}, **params)
    assert tree.predict({"x": [-0.0]}).tolist() == [1]


def test_thresholds_are_readable():
    assert fit({"x": [0.1234, 0.8765] * 50, "label": [0, 1] * 50}).features[0].values == (0.5,)


def one_signal_among_noise(seed):
    random, n_rows = np.random.default_rng(seed), 4000
    signal = random.random(n_rows) < 0.5
    return {
        "id": text(np.arange(n_rows)),
        "serial": np.arange(n_rows),
        "noise": random.random(n_rows),
        **{f"codes {size}": text(random.integers(0, size, n_rows)) for size in (5, 30, 400)},
        "signal": signal,
        "label": signal ^ (random.random(n_rows) < 0.3),
    }


@pytest.mark.parametrize("seed", range(4))
def test_identifiers_and_noise_never_win(seed):
    tree = fit(one_signal_among_noise(seed))
    assert used(tree) == ["signal"]
    assert any("Ignored" in note and "'id'" in note for note in tree.notes)


@pytest.mark.parametrize("seed", range(12))
def test_noise_alone_gives_one_leaf(seed):
    table = one_signal_among_noise(seed)
    del table["signal"]
    tree = fit(table)
    assert tree.n_nodes == 1
    assert "no better than chance" in tree.notes[-1]


def test_thousands_of_values_help_where_they_carry_signal():
    random = np.random.default_rng(0)
    shop = random.integers(0, 2000, 30_000)
    table = pa.table({"shop": text(shop), "label": (shop % 2 == 0) ^ (random.random(len(shop)) < 0.1)})
    tree = fit(table[:24_000])
    assert tree.evaluate(table[24_000:]).accuracy > 0.88  # of a possible 0.9


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("numeric", [False, True])
def test_xor_among_ten_noise_columns(numeric, seed):
    cells = np.random.default_rng(seed).normal(size=(12, 4000))
    columns = {f"c{place}": own if numeric else text(own > 0) for place, own in enumerate(cells)}
    table = pa.table({**columns, "label": (cells[10] > 0) ^ (cells[11] > 0)})
    tree = fit(table[:2000])
    assert set(tree.nodes.feature[:3]) == {10, 11}
    assert tree.evaluate(table[2000:]).accuracy > 0.98


@pytest.mark.parametrize("size", [2000, 5000, 30_000])
def test_segments_that_differ_only_in_risk_stay_apart(size):
    random, risks = np.random.default_rng(0), np.array([0.01, 0.05, 0.3])
    segment = np.repeat([0, 1, 2], size)
    label = np.tile(np.arange(size), 3) < size * risks[segment]
    tree = fit({"segment": text(segment), "noise": random.random(len(segment)), "label": label})
    assert tree.n_leaves == 3
    assert tree.predict_proba({"segment": ["0", "1", "2"]})[:, 1] == pytest.approx(risks, abs=0.005)


def test_smoothing_draws_leaves_toward_their_parent():
    # Eight rows and a smoothing of 8 move the shares half way, from 1/2 to 1.
    tree = fit({"x": ["a", "b"] * 4, "label": [0, 1] * 4}, smoothing=8, **UNPRUNED)
    assert tree.predict_proba({"x": ["a", "b"]}).tolist() == [[0.75, 0.25], [0.25, 0.75]]


def test_pruning_combines_with_the_papers_presets():
    random = np.random.default_rng(0)
    cells = random.integers(0, 2, (6, 1500))
    table = {f"c{place}": text(column) for place, column in enumerate(cells)}
    table["label"] = cells[3] ^ (random.random(1500) < 0.1)
    assert len(used(fit(table, algorithm="cgdidt"))) == 6
    assert used(fit(table, algorithm="cgdidt", pruning="auto")) == ["c3"]


def test_validation_finds_an_interaction_however_small_a_share_of_the_table_its_sample_is(monkeypatch):
    monkeypatch.setattr("spark_cgdt.core.grow.settings._SHARE_TO_WIDEN", 0.3)
    monkeypatch.setattr("spark_cgdt.core.profile.profiler._SAMPLE_ROWS", 5000)
    columns = np.random.default_rng(0).integers(0, 2, (30, 30_000))
    table = pa.table(
        {**{f"c{place}": own for place, own in enumerate(columns)}, "label": columns[7] ^ columns[22]}
    )
    tree = fit(table)
    assert (tree.n_nodes, tree.evaluate(table).accuracy) == (7, 1)
