"""Cut-offs, the metrics of ranking, and the threshold that acts on them."""

import pickle

import numpy as np
import pyarrow.compute as pc
import pytest
from scipy.stats import ks_2samp
from sklearn import metrics

from spark_cgdt import load_model
from spark_cgdt.core.errors import ParamError, PathError
from tests.helpers import fit, mixed_table


def two_classes(n_rows, seed):
    table = mixed_table(n_rows, seed)
    return table.drop_columns("label").append_column(
        "label", pc.if_else(pc.equal(table["label"], "high"), "yes", "no")
    )


TABLE, NEW = two_classes(1500, 0), two_classes(800, 1)
TRUTH = NEW["label"].to_numpy() == "yes"


@pytest.fixture(scope="module", params=[None, 10], ids=["tree", "forest"])
def model(request):
    return fit(TABLE, num_trees=request.param)


def test_the_metrics_are_scikit_learns(model):
    found, shares = model.evaluate(NEW), model.predict_proba(NEW)
    for place, truth in enumerate((~TRUTH, TRUTH)):
        own = shares[:, place]
        assert found.average_precision[place] == pytest.approx(metrics.average_precision_score(truth, own))
        assert found.brier[place] == pytest.approx(metrics.brier_score_loss(truth, own))
        assert found.ks[place] == pytest.approx(ks_2samp(own[truth], own[~truth]).statistic)
    precision, recall, thresholds = metrics.precision_recall_curve(TRUTH, shares[:, 1])
    table = found.cutoffs("yes")[::-1]
    assert table.threshold.tolist() == thresholds.tolist()
    assert (
        pytest.approx(np.array([precision[:-1], recall[:-1]])) == table[["precision", "recall"]].to_numpy().T
    )
    assert table.lift.to_numpy() == pytest.approx(precision[:-1] / TRUTH.mean())
    assert found.to_dict()["cutoffs"][1]["rows"] == [(shares[:, 1] >= one).sum() for one in thresholds[::-1]]


@pytest.mark.parametrize("label", ["no", "yes"])
def test_a_cutoff_as_a_threshold_selects_its_rows(model, label):
    table = model.evaluate(NEW).cutoffs(label).query("threshold > 0")
    for cutoff in table[:: 1 + len(table) // 25].itertuples():
        assert (model.with_threshold(label, cutoff.threshold).predict(NEW) == label).sum() == cutoff.rows


def test_a_threshold_is_saved_and_pickled_through_the_model_format(model, tmp_path):
    strict = model.with_threshold("yes", 0.15)
    strict.save(tmp_path / "model")
    with pytest.raises(PathError, match="exists"):
        model.save(tmp_path / "model")
    pickled = pickle.dumps(strict)
    assert b"spark_cgdt.core" not in pickled
    for again in (
        load_model(tmp_path / "model"),
        pickle.loads(pickled),
        fit(TABLE, num_trees=model.params.num_trees, threshold={"yes": 0.15}),
    ):
        assert (type(again), again.fingerprint) == (type(model), strict.fingerprint)
    assert strict.fingerprint != model.fingerprint


def test_rules_set_the_evaluation_beside_training():
    tree = fit(TABLE, max_leaves=6)
    rules = tree.rules(tree.evaluate(NEW)).set_index("leaf").sort_index()
    for name, table in (("training", TABLE), ("evaluation", NEW)):
        by_leaf = (table["label"].to_pandas() == "yes").groupby(tree.predict_leaf(table))
        assert rules[f"{name}_rate(yes)"].to_numpy() == pytest.approx(
            by_leaf.mean().to_numpy(), abs=0.03 * (name == "training") + 1e-12
        )
    assert rules.evaluation_rows.tolist() == by_leaf.size().tolist()


def test_mistakes_are_named(model):
    for label, share, message in (("ja", 0.1, "no class 'ja'"), ("yes", 15, "a probability above 0")):
        with pytest.raises(ParamError, match=message):
            model.with_threshold(label, share)
    with pytest.raises(ParamError, match="needs two classes"):
        fit(mixed_table(50), threshold="high=0.2")
