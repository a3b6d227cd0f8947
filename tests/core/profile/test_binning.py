"""Bins find a threshold wherever it lies, and their edges are readable."""

import math

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from spark_cgdt.core.profile.roundness import roundest_between
from spark_cgdt.core.table.columns import Column
from tests.helpers import fit, fit_in_parts

FLOAT, INTEGER, MOMENT = (Column("x", kind, False) for kind in ("float", "integer", "timestamp"))
RANDOM, N_ROWS = np.random.default_rng(0), 150_000  # more than the sample holds
SHAPES = {
    "a long tail": RANDOM.lognormal(4, 1, N_ROWS).round(2),
    "one city": np.where(
        RANDOM.random(N_ROWS) < 0.8, RANDOM.uniform(40.7, 40.8, N_ROWS), RANDOM.uniform(-55, 70, N_ROWS)
    ),
    "12-digit codes": 400_000_000_000 + RANDOM.integers(0, 10_000, N_ROWS),
    "epoch milliseconds": 1_700_000_000_000 + RANDOM.integers(0, 3_600_000, N_ROWS),
    "past what doubles hold": 2**62 + RANDOM.integers(0, 900, N_ROWS),
}


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("share", [0.45, 0.998])
def test_one_threshold_is_found_exactly(shape, share):
    values = SHAPES[shape]
    table = pa.table({"x": values, "label": values > np.sort(values)[int(share * N_ROWS)]})
    tree = fit(table)
    assert (tree.n_nodes, tree.evaluate(table).accuracy) == (3, 1)
    assert np.bincount(tree.features[0].bins(pa.array(values))).max() < 0.02 * N_ROWS


def test_a_noisy_threshold_in_the_tail_is_found_whatever_the_order():
    values = SHAPES["a long tail"]
    table = pa.table(
        {"x": values, "label": (values > 1000) ^ (np.random.default_rng(1).random(N_ROWS) < 0.01)}
    )
    tree = fit(table)
    assert tree.predict({"x": [990.0, 1010.0]}).tolist() == [False, True]
    assert fit_in_parts(table, 6, 0).fingerprint == tree.fingerprint


@pytest.mark.parametrize("training_type", [np.float32, np.float64])
@pytest.mark.parametrize(
    "generate",
    [
        lambda random, count: random.integers(0, 200, count) / 10,
        lambda random, count: random.integers(-3000, 3000, count) / 100,
        lambda random, count: random.lognormal(4, 1, count).round(2),
        lambda random, count: random.integers(1, 60, count) / random.integers(1, 60, count),
    ],
    ids=["a bin for each", "prices", "more prices than rows", "ratios"],
)
def test_values_get_the_same_bin_as_float32_and_as_float64(generate, training_type):
    random = np.random.default_rng(0)
    values, new_values = generate(random, 20_000), generate(random, 500_000)
    table = {"x": values.astype(training_type), "label": np.sin(values) > random.normal(size=len(values))}
    (feature,) = fit(table, max_depth=0).features
    assert not np.isin(feature.values, new_values).any()
    assert np.array_equal(
        feature.bins(pa.array(new_values)), feature.bins(pa.array(new_values, pa.float32()))
    )


def test_whole_numbers_get_one_tree_as_integers_and_as_floats():
    random = np.random.default_rng(0)
    x = random.integers(0, 50_000, 4000)
    label = random.random(len(x)) < x / 50_000
    assert (
        fit({"x": x, "label": label}).fingerprint == fit({"x": x.astype(float), "label": label}).fingerprint
    )


@pytest.mark.parametrize(
    ("column", "low", "high", "edge"),
    [
        (FLOAT, 0.1234, 0.8765, 0.5),
        (FLOAT, -3.19, -3.01, -3.1),
        (INTEGER, 1234, 2890, 2000),
        (INTEGER, 4, 5, 5),
    ],
)
def test_an_edge_has_few_digits(column, low, high, edge):
    assert roundest_between(np.array([low]), np.array([high]), column, False) == [edge]


@settings(max_examples=300)
@given(st.lists(st.floats(allow_nan=False), min_size=2, max_size=2, unique=True).map(sorted))
def test_an_edge_parts_two_floats(pair):
    whole = all(math.isinf(value) or value.is_integer() for value in pair)
    assert pair[0] < roundest_between(*np.array(pair)[:, None], FLOAT, whole)[0] <= pair[1]


@given(
    st.lists(st.integers(-(2**63), 2**63 - 1), min_size=2, max_size=2, unique=True).map(sorted),
    st.sampled_from([INTEGER, MOMENT]),
)
def test_an_edge_parts_two_whole_numbers(pair, column):
    assert pair[0] < roundest_between(*np.array(pair)[:, None], column, True)[0] <= pair[1]
