"""A monotone constraint holds for every row, wherever its column is moved."""

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from spark_cgdt.core.errors import ParamError, SchemaError
from tests.helpers import UNPRUNED, fit, fit_in_parts, mixed_table

WAYS = [
    {},
    UNPRUNED,
    {"num_trees": 5},
    {"max_leaves": 12, "smoothing": 30, "weight_col": "w"},
    {"criterion": "gce"},
]


def wavy(n_rows, seed, task):
    random = np.random.default_rng(seed)
    up, down, free = random.integers(0, 25, n_rows), random.normal(size=n_rows), random.integers(0, 3, n_rows)
    score = up / 8 + np.sin(up) - down * (free - 0.5) + random.normal(size=n_rows)
    return pa.table(
        {
            "up": pa.array(up, mask=random.random(n_rows) < 0.1),
            "down": down,
            "free": free.astype(str),
            "w": random.uniform(1, 3, n_rows),
            "label": score if task == "regression" else score > 2,
        }
    )


@given(
    st.integers(0, 2**32),
    st.sampled_from(WAYS),
    st.sampled_from(["classification", "regression"]),
    st.booleans(),
)
@settings(max_examples=40)
def test_moving_a_column_never_moves_an_answer_the_wrong_way(seed, way, task, balanced):
    task = "classification" if "criterion" in way else task
    params = {"task": task, "monotone_constraints": {"UP": 1, "down": -1}, **way}
    params |= {"class_weight": "balanced"} if balanced and task == "classification" else {}
    table = wavy(400, seed, task)
    model = fit(table, **params)
    answer = model.predict if task == "regression" else lambda rows: model.predict_proba(rows)[:, 1]
    for name, sign, values in (("up", 1, np.arange(-1, 26)), ("down", -1, np.linspace(-3, 3, 40))):
        rows = table.take(np.tile(np.arange(len(table)), len(values))).drop_columns(name)
        answers = answer(rows.append_column(name, [values.repeat(len(table))])).reshape(len(values), -1)
        assert (sign * np.diff(answers, axis=0) >= 0).all()
    assert len(set(answer(table))) > 1
    assert fit_in_parts(table, 2, seed, handoff_rows=60, **params).fingerprint == model.fingerprint


def test_a_true_constraint_costs_nothing():
    random = np.random.default_rng(0)
    x = random.normal(size=(3, 6000))
    table = pa.table(
        {"a": x[0], "b": x[1], "c": x[2], "label": x[0] - x[1] + x[2] ** 2 + random.logistic(size=6000) > 1}
    )
    free, held = (
        fit(table[:2000], monotone_constraints=own).evaluate(table[2000:])
        for own in (None, {"a": 1, "b": -1})
    )
    assert held.log_loss < 1.01 * free.log_loss


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"monotone_constraints": {"count": 1}}, "needs two classes or a number"),
        ({"monotone_constraints": {"kind": 1}}, "has categories"),
        ({"monotone_constraints": {"cuont": 1}}, "no column 'cuont'"),
        ({"monotone_constraints": {"count": 2}}, "column to 1 or -1"),
        ({"monotone_constraints": {"count": 1}, "algorithm": "cgdt"}, "two-way splits"),
    ],
)
def test_mistakes_are_named(params, message):
    with pytest.raises((ParamError, SchemaError), match=message):
        fit(mixed_table(50), **params)
