"""The drift test stays silent on healthy batches and finds broken columns. It needs no Spark session."""

import json

import numpy as np
import pyarrow as pa
import pytest

from spark_cgdt.core.model.drift import DriftMeter
from spark_cgdt.spark.score.outputs import Scorer
from tests.helpers import fit, mixed_table, prices

BATCH_SIZES = [25, 25, 30, 50, 100, 100, 300, 300, 1000, 1000, 10_000, 100_000]


def generate_sparse_table(row_count, seed):
    """40% of the rows are one all-zero profile, `amount` is mostly zero, and codes have a long tail."""
    random = np.random.default_rng(seed)
    is_active = random.random(row_count) > 0.4
    usage = random.gamma(2, 1, row_count) * is_active
    amount = random.gamma(2, 50, row_count) * (random.random(row_count) < 0.12) * is_active
    code = random.zipf(1.2, row_count) % 5000 * is_active
    label = usage + amount / 40 + code % 4 + random.logistic(size=row_count) > 5
    return pa.table({"usage": usage, "amount": amount, "code": code.astype(str), "label": label})


CASES = [
    (generate_table, {**task, **model})
    for generate_table, task in [
        (mixed_table, {"exclude_cols": ["w"]}),
        (mixed_table, {"weight_col": "w", "class_weight": {"high": 30}}),
        (generate_sparse_table, {}),
        (prices, {"task": "regression", "exclude_cols": ["w"]}),
    ]
    for model in [{}, {"num_trees": 20}, {"algorithm": "cgdt"}]
    if not ("task" in task and "algorithm" in model)
]


def measure_drift(model, table):
    scorer = Scorer(model, tuple(model.locate(table.schema)), pa.string())
    summary = scorer.summary(*scorer.walk(table.combine_chunks().to_batches()[0]))
    return {drift.column: drift for drift in DriftMeter(model, model.baseline).drifts(summary.tally)}


def raises_alarm(model, table):
    return any(drift.is_large for drift in measure_drift(model, table).values())


@pytest.fixture(scope="module")
def models():
    return [
        (generate_table, row_count, fit(generate_table(row_count, 0), **params))
        for generate_table, params in CASES
        for row_count in (1000, 20_000)
    ]


def test_at_most_one_percent_of_healthy_batches_raise_an_alarm(models):
    alarms = [
        raises_alarm(model, generate_table(size, seed))
        for generate_table, _, model in models
        for seed, size in enumerate(BATCH_SIZES, 1)
    ]
    assert len(alarms) >= 200
    assert np.mean(alarms) <= 0.01


def test_the_training_table_raises_no_alarm(models):
    assert not any(raises_alarm(model, generate_table(size, 0)) for generate_table, size, model in models)


def corrupt_column(values, corruption):
    if corruption == "nulled":
        return pa.nulls(len(values), values.type)
    if corruption == "recoded" and pa.types.is_string(values.type):
        return pa.array([value and value.upper() + "-new" for value in values.to_pylist()])
    if corruption == "recoded" or not (pa.types.is_floating(values.type) or pa.types.is_integer(values.type)):
        return None
    numbers = values.to_numpy().astype(float)
    return pa.array(numbers * 100 if corruption == "scaled" else numbers + np.nanstd(numbers))


@pytest.mark.parametrize("corruption", ["scaled", "shifted", "nulled", "recoded"])
def test_a_corrupt_column_raises_an_alarm_in_95_percent_of_batches(models, corruption):
    alarms = []
    for seed, (generate_table, _, model) in enumerate(models, 1):
        if corruption == "shifted" and model.params.algorithm == "cgdt":
            continue  # on a long tail, one standard deviation is less than the papers' bin width
        batch = generate_table(1000, seed)
        for feature in model.used_features:
            if (values := corrupt_column(batch[feature.name], corruption)) is not None:
                corrupt = batch.drop_columns(feature.name).append_column(feature.name, values)
                alarms.append(raises_alarm(model, corrupt))
    assert len(alarms) >= 20
    assert np.mean(alarms) >= 0.95


def test_the_psi_is_the_usual_sum():
    model = fit({"x": ["a"] * 500 + ["b"] * 500, "label": [0] * 500 + [1] * 500}, smoothing=0)
    drifts = measure_drift(model, pa.table({"x": ["a"] * 800 + ["b"] * 200}))
    expected = 0.3 * np.log(0.8 / 0.5) - 0.3 * np.log(0.2 / 0.5)
    assert (drifts["x"].psi, drifts[None].psi) == pytest.approx((expected, expected))
    assert (drifts[None].found, drifts[None].in_training, drifts[None].is_large) == (0.2, 0.5, True)
    assert json.loads(json.dumps(vars(drifts["x"])))["is_significant"] is True
