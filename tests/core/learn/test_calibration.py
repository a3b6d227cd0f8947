"""On untidy tables that outgrow the sample, models predict the true mean and report their true quality."""

import numpy as np
import pyarrow as pa
import pytest

from spark_cgdt.core.data import duplicates
from spark_cgdt.core.profile import profiler
from tests.helpers import fit, fit_in_parts, fit_with_cross_validation

TRAINING_ROWS, TEST_ROWS, SAMPLE_ROWS = 40_000, 100_000, 4000


@pytest.fixture(autouse=True)
def small_sample(monkeypatch):
    monkeypatch.setattr(profiler, "_SAMPLE_ROWS", SAMPLE_ROWS)
    monkeypatch.setattr(profiler, "_FEWEST_SAMPLE_ROWS", SAMPLE_ROWS)


def generate_counts(random, row_count):
    """Small counts as features, so rows repeat by chance, and a positive class of a few percent."""
    counts = random.geometric(0.55, (10, row_count)) - 1
    probabilities = 1 / (1 + np.exp(3.5 - 0.6 * counts[0] - 0.4 * counts[1] + 0.3 * counts[2]))
    return {
        **{f"c{index}": column for index, column in enumerate(counts)},
        "label": random.random(row_count) < probabilities,
    }


def generate_zero_inflated(random, row_count):
    a, b, c = (random.integers(0, size, row_count) for size in (5, 4, 6))
    is_positive = random.random(row_count) < 0.1 + 0.15 * a
    return {"a": a, "b": b, "c": c, "label": is_positive * random.gamma(4, 20 + 30 * b + 5 * c)}


def generate_one_hot_zero_inflated(random, row_count):
    """Redundant columns make every row look too unlikely to repeat by chance."""
    table = generate_zero_inflated(random, row_count)
    cells = table["a"] * 4 + table["b"]
    return {**table, **{f"is_{cell}": (cells == cell).astype(float) for cell in range(20)}}


def generate_sparse_zero_inflated(random, row_count):
    """About five rows for each combination of features, so repeated rows are many and light."""
    a, b, c = random.integers(0, 20, (3, row_count))
    is_positive = random.random(row_count) < 0.05 + 0.03 * a
    return {"a": a, "b": b, "c": c, "label": is_positive * random.gamma(4, 20 + 5 * b)}


def generate_default_row(random, row_count):
    """A third of the table is one row of sentinels, whose label differs from its neighbours'."""
    features = random.normal(size=(4, row_count))
    label = random.random(row_count) < 1 / (1 + np.exp(features[0]))
    is_default = random.random(row_count) < 1 / 3
    features[:, is_default] = -999
    return {**dict(zip("abcd", features, strict=True)), "label": label & ~is_default}


def generate_join_copies(random, row_count):
    features = random.normal(size=(5, row_count))
    label = random.random(row_count) < 1 / (1 + np.exp(1 - 1.5 * features[0]))
    indices = np.repeat(np.arange(row_count), random.integers(1, 5, row_count))[:row_count]
    return {**dict(zip("abcde", features[:, indices], strict=True)), "label": label[indices]}


def generate_many_classes(random, row_count):
    """40 classes whose frequencies fall from 23% to 0.6%."""
    frequencies = 1 / np.arange(1, 41)
    segments = random.choice(40, row_count, p=frequencies / frequencies.sum())
    labels = np.where(random.random(row_count) < 0.8, segments, random.permutation(segments))
    return {"segment": segments.astype(str), "noise": random.normal(size=row_count), "label": labels}


GENERATORS = [
    generate_counts,
    generate_zero_inflated,
    generate_one_hot_zero_inflated,
    generate_sparse_zero_inflated,
    generate_default_row,
    generate_join_copies,
    generate_many_classes,
]


def get_task(table):
    return "regression" if pa.types.is_floating(table["label"].type) else "classification"


@pytest.mark.parametrize("seed", [0, 1])
@pytest.mark.parametrize("tree_count", [None, 30], ids=["tree", "forest"])
@pytest.mark.parametrize("generate", GENERATORS)
def test_the_mean_prediction_and_the_reported_quality_are_true(generate, tree_count, seed):
    random = np.random.default_rng(seed)
    training, test = (pa.table(generate(random, count)) for count in (TRAINING_ROWS, TEST_ROWS))
    labels = training["label"].to_numpy()

    model = fit_with_cross_validation(training, task=get_task(training), num_trees=tree_count, seed=seed)

    reported, actual = model.out_of_bag or model.cross_validated, model.evaluate(test)
    assert reported["rows"] < 1.1 * SAMPLE_ROWS
    if model.is_regression:
        assert model.predict(test).mean() == pytest.approx(labels.mean(), rel=0.02)
        assert reported["r2"] == pytest.approx(actual.r2, abs=0.05)
        assert reported["rmse"] == pytest.approx(actual.rmse, rel=0.1)
    else:
        class_fractions = np.unique(labels, return_counts=True)[1] / len(labels)
        means = model.predict_proba(test).mean(axis=0)
        if len(means) == 2:
            assert means == pytest.approx(class_fractions, rel=0.02)
        else:  # a rare class's frequency differs by more than that between the two tables
            standard_errors = np.sqrt(class_fractions * (1 / TRAINING_ROWS + 1 / TEST_ROWS))
            assert np.all(np.abs(means - class_fractions) < 3.5 * standard_errors)
        assert reported["accuracy"] == pytest.approx(actual.accuracy, abs=0.025)
        assert reported["auc"] == pytest.approx(actual.auc, abs=0.03)
        # A tree is cross-validated by trees of the sample alone, which learn less about many classes.
        assert 0.92 < reported["log_loss"] / actual.log_loss < (1.08 if tree_count else 1.2)


@pytest.mark.parametrize("generate", [generate_counts, generate_sparse_zero_inflated])
def test_shards_and_a_full_list_of_repeated_rows_do_not_depend_on_partitioning(generate, monkeypatch):
    monkeypatch.setattr(duplicates, "_SHARD_ROWS", 7000)
    monkeypatch.setattr(duplicates, "_MAX_REPEATED_ROWS", 900)
    table = pa.table(generate(np.random.default_rng(0), 20_000))
    params = {"task": get_task(table), "num_trees": 3}
    expected, actual = fit(table, **params), fit_in_parts(table, 5, 0, **params)
    assert (actual.fingerprint, actual.out_of_bag) == (expected.fingerprint, expected.out_of_bag)
    assert actual.feature_importances == expected.feature_importances
